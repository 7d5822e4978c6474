// Operators that write elements at given indices. Updates apply in order, so the last write wins.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

ww::Update updateOf(const Node& node) {
  using enum ww::Update;
  return node.choice<ww::Update>(
      "reduction",
      {{"none", Replace}, {"add", Add}, {"mul", Multiply}, {"min", Min}, {"max", Max}, {"mean", Add}});
}

/// As `scatter`, with the mean of each row and its updates. An integer mean is rounded down.
Value scatterMean(Value x, Value rows, Value updates) {
  const DataType wide = isFloat(x.type())      ? DataType::F64
                        : isUnsigned(x.type()) ? DataType::U64
                                               : DataType::I64;
  const auto ones = [&](const Extent& count) { return x.graph().splat(wide, {count, 1}, 1); };
  const Value sums = scatter(cast(x, wide), rows, cast(updates, wide), ww::Update::Add);
  const Value counts = scatter(ones(x.extent(0)), rows, ones(rows.count()), ww::Update::Add);
  return cast(wide == DataType::I64 ? sums / counts - cast(sums % counts < 0, wide) : sums / counts,
              x.type());
}

/// `indices` counted from the start. A run fails if one is out of range for `extent`.
Value checkedIndices(Value indices, const Extent& extent) {
  if (isFloat(indices.type()) || indices.type() == DataType::Bool)
    invalid(indices.describe() + " are no indices");
  return gather(indices.graph().iota(DataType::I64, {extent}, 0), {cast(indices, DataType::I64)});
}

/// The numbers of the slices of `x` at `indices`. These have a tensor for each of its leading axes, and
/// broadcast to `points`.
Value sliceNumbers(Value x, const Values& indices, const Extents& points) {
  Value number = x.graph().integer(0);
  for (const auto [index, extent] : llvm::zip(indices, x.extents())) number = number * extent + index;
  return broadcast(cast(number, DataType::I32), points);
}

/// `x` with those slices updated that `numbers` counts along its first `depth` axes.
Value scatterSlices(const Node& node, Value x, size_t depth, Value numbers, Value updates) {
  const Extents shape = x.extents();
  const Extent width = shape.slice(depth, shape.size()).product();
  const Value table = reshape(x, {shape.slice(0, depth).product(), width});
  const Value rows = reshape(numbers, {numbers.count()});
  updates = reshape(updates, {numbers.count(), width});
  const bool isMean = node.attr<std::string>("reduction", "") == "mean";
  return reshape(isMean ? scatterMean(table, rows, updates) : scatter(table, rows, updates, updateOf(node)),
                 shape);
}

std::string misfitOf(const Node& node) {
  return std::format("the indices {} and the updates {} do not fit {}", node.input(1).describe(),
                     node.input(2).describe(), node.input(0).describe());
}

/// Whether `indices` were expanded along `axis`. Along the last axes, such indices update whole rows.
bool isExpandedAlong(Value indices, size_t axis) {
  const auto expansion = indices.ir().getDefiningOp<ww::BroadcastOp>();
  return expansion && ww::extentsOf(expansion->getOperand(0))[axis] == 1;
}

Value scatterElements(const Node& node) {
  const Value x = node.input(0);
  const Value chosen = node.input(1);
  const Value updates = node.input(2);
  const int64_t axis = x.axis(node.attr("axis", 0));
  const std::string misfit = misfitOf(node);
  if (chosen.rank() != x.rank()) invalid(misfit);
  Extents points = chosen.extents();
  if (!std::ranges::equal(points, updates.extents(), requireEqual)) invalid(misfit);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i != axis && !requireAtLeast(x.extent(i), points[i])) invalid(misfit);
  }
  if (updates.isEmpty()) return x;
  Value indices = chosen;
  while (indices.rank() > axis + 1 && points.back() == x.extent(indices.rank() - 1) &&
         isExpandedAlong(chosen, points.size() - 1)) {
    points.pop_back();
    indices = select(indices, -1, 0);
  }
  Values all;
  for (int64_t i = 0; i < indices.rank(); ++i) {
    all.push_back(i == axis ? checkedIndices(indices, x.extent(i))
                            : positionsAlong(x.graph(), points[i], i, indices.rank()));
  }
  return scatterSlices(node, x, all.size(), sliceNumbers(x, all, points), updates);
}

/// ScatterND with constant indices, as exported for `x[a:b] = y`. The indices are inverted at compile time,
/// which turns the scatter into a gather and a select that can fuse.
Value replaceKnown(Value x, const Shape& points, int64_t depth, Value updates) {
  const Shape shape = x.shape();
  const int64_t places = elementCount(std::span(shape).first(depth));
  const int64_t length = elementCount(std::span(shape).subspan(depth));
  const int64_t count = std::ssize(points) / depth;
  const Tensor sources = Tensor::allocate(DataType::I32, {places, 1});
  std::fill_n(sources.mutableData<int32_t>(), places, -1);
  for (int32_t point = 0; point < count; ++point) {
    int64_t place = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t index = points[point * depth + axis];
      if (index < -shape[axis] || index >= shape[axis])
        invalid(std::format("the index {} is out of range for {}", index, x.describe()));
      place = place * shape[axis] + (index < 0 ? index + shape[axis] : index);
    }
    sources.mutableData<int32_t>()[place] = point;
  }
  const Value source = x.graph().constant(sources);
  const Value update =
      gather(reshape(updates, {count, length}), {source, indicesAlong(x.graph(), length, 1, 2)});
  return reshape(where(source < 0, reshape(x, {places, length}), update), shape);
}

Value scatterND(const Node& node) {
  const Value x = node.input(0);
  const Value chosen = node.input(1);
  const Value updates = node.input(2);
  const ww::Update update = updateOf(node);
  const std::string misfit = misfitOf(node);
  constexpr int64_t mostKnownPlaces = 1 << 16;
  const int64_t depth = chosen.dim(-1);
  if (depth > x.rank()) invalid(misfit);
  const Extents shape = x.extents();
  const Extents points = chosen.extents().slice(0, chosen.rank() - 1);
  if (!std::ranges::equal(joined(points, shape.slice(depth, shape.size())), updates.extents(), requireEqual))
    invalid(misfit);
  if (updates.isEmpty()) return x;
  if (update == ww::Update::Replace && depth > 0 && shape.isConstant() && points.isConstant() &&
      shape.slice(0, depth).product().fixed() <= mostKnownPlaces) {
    if (const auto known = x.graph().isConstant(chosen) ? knownIntegers(chosen) : std::nullopt)
      return replaceKnown(x, *known, depth, updates);
  }
  Values indices;
  for (int64_t i = 0; i < depth; ++i) indices.push_back(checkedIndices(select(chosen, -1, i), shape[i]));
  return scatterSlices(node, x, depth, sliceNumbers(x, indices, points), updates);
}

/// MaxUnpool's indices are flat positions in the whole result, batch and channels included. The result's
/// shape is `output_shape`, or else follows from the window.
Value maxUnpool(const Node& node) {
  const Value x = node.input(0);
  const Value chosen = node.input(1);
  const size_t axes = spatialExtents(x).size();
  const auto kernel = node.attr<Shape>("kernel_shape");
  const Shape strides = node.attr("strides", Shape(axes, 1));
  const Shape pads = node.attr("pads", Shape(2 * axes, 0));
  const auto isSane = [](int64_t value) { return value >= 0 && value <= maxWindowExtent; };
  if (!std::ranges::equal(chosen.extents(), x.extents(), requireEqual) || kernel.size() != axes ||
      strides.size() != axes || pads.size() != 2 * axes ||
      !llvm::all_of(joined(joined(kernel, strides), pads), isSane))
    invalid(std::format("its indices {} or its window do not fit {}", chosen.describe(), x.describe()));
  Extents shape = x.extents();
  for (size_t axis = 0; axis < axes; ++axis)
    shape[axis + 2] = (shape[axis + 2] - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[axes + axis];
  if (node.has(2)) shape = node.extents(2);
  if (std::ssize(shape) != x.rank())
    invalid(std::format("its output cannot have the shape {}", describe(shape)));
  checkExtents(x.type(), shape);
  const Extent places = shape.product();
  const std::string failure = std::format("an index is out of range for an output of {}", describe(shape));
  if (isFloat(chosen.type()) || (places == 0 && !requireAtLeast(0, x.count(), failure))) invalid(failure);
  const Value positions = cast(failingOutside(reshape(chosen, {x.count()}), places, failure), DataType::I32);
  const Value zeros = node.graph().splat(x.type(), {places, 1}, 0);
  return reshape(scatter(zeros, positions, reshape(x, {x.count(), 1}), ww::Update::Replace), shape);
}

}  // namespace

void addScatters(Registry& registry) {
  registry.add("Scatter", scatterElements);
  registry.add("ScatterElements", scatterElements);
  registry.add("ScatterND", scatterND);
  registry.add("MaxUnpool", maxUnpool, {.constant = {2}});
}

}  // namespace warpweld::importer
