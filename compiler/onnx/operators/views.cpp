// Operators that rearrange elements in a way that their shapes decide.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Extents required(const Node& node, std::string_view name, size_t index) {
  auto list = node.extents(name, index);
  if (!list) invalid(std::format("its {} is missing", name));
  return *std::move(list);
}

/// Resolves the entries of a Reshape's target that the data give and that may be 0 or -1. Those that are
/// known to be counts stay as they are: a model that computes its number of rows means an empty axis by a 0.
void resolveFromData(const Node& node, Extents& shape) {
  const Value x = node.input(0);
  const auto isCoded = [](const Extent& entry) { return entry.dependsOnData() && !isAtLeast(entry, 0); };
  if (llvm::none_of(shape, isCoded)) return;
  Graph& graph = x.graph();
  Extents forZero(shape.size(), 0);
  for (int64_t axis = 0; axis < std::min(x.rank(), std::ssize(shape)); ++axis) {
    if (isCoded(shape[axis]) && !node.flag("allowzero")) forZero[axis] = x.extent(axis);
  }
  // A kernel works them out and they are read again, which keeps the extents simple.
  const Value given = graph.integers(shape);
  const Value copied = where(equal(given, 0), graph.integers(forZero), given);
  const Value others = reduce(where(equal(copied, -1), 1, copied), ww::Combiner::Product, {0});
  const Extents resolved =
      graph.read(where(equal(copied, -1), graph.integer(x.count()) / max(others, 1), copied));
  for (auto [entry, known] : llvm::zip_equal(shape, resolved)) {
    if (isCoded(entry) || entry == -1) entry = known;
  }
}

Value reshapeNode(const Node& node) {
  const Value x = node.input(0);
  Extents shape = required(node, "shape", 1);
  const auto misfit = [&, given = shape] {
    invalid(std::format("{} cannot take the shape {}", x.describe(), describe(given)));
  };
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (!extent.isConstant() && !extent.dependsOnData()) guardOrPin(extent, 1);
    if (extent == 0 && !node.flag("allowzero")) extent = x.extent(static_cast<int64_t>(axis));
  }
  resolveFromData(node, shape);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    if (llvm::any_of(shape, [](const Extent& extent) { return isAtLeast(0, extent); })) misfit();
    checkExtents(x.type(), shape);
    const Extent others = shape.product();
    *open = floorDiv(x.count(), others);
    if (!requireEqual(*open * others, x.count())) misfit();
  }
  return reshape(x, shape);
}

Value flatten(const Node& node) {
  const Value x = node.input(0);
  const Extents shape = x.extents();
  const int64_t given = node.attr("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return reshape(x, {shape.slice(0, axis).product(), shape.slice(axis, shape.size()).product()});
}

bool isOne(Graph& graph, const Extent& extent) {
  return extent.dependsOnData() ? graph.decide(areEqual(extent, 1)) : decideEqual(extent, 1);
}

Value squeezeNode(const Node& node) {
  const Value x = node.input(0);
  const Shape axes = distinctAxes(node.integers("axes", 1).value_or(Shape()), x.rank());
  Extents ones = x.extents();
  Extents shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool listed = llvm::is_contained(axes, axis);
    if (listed && !requireEqual(x.extent(axis), 1))
      invalid(std::format("axis {} of {} does not have the extent 1", axis, x.describe()));
    if (axes.empty() ? isOne(x.graph(), x.extent(axis)) : listed) {
      ones[axis] = 1;
    } else {
      shape.push_back(x.extent(axis));
    }
  }
  return reshape(conform(x, ones), shape);
}

Value unsqueezeNode(const Node& node) {
  Extents shape = node.input(0).extents();
  Shape axes = required(node, "axes", 1).fixed();
  axes = distinctAxes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(node.input(0), shape);
}

Value transposeNode(const Node& node) {
  Shape reversed = axisRange(0, node.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(node.input(0), node.attr("perm", reversed));
}

Value expand(const Node& node) {
  return broadcast(node.input(0), broadcastShape(node.input(0).extents(), node.extents(1)));
}

Value tile(const Node& node) {
  const Value x = node.input(0);
  Extents repeats(x.rank(), 1);
  if (node.opset() < 6) {
    repeats[x.axis(node.integer(2))] = node.integer(1);
  } else {
    repeats = node.extents(1);
  }
  if (std::ssize(repeats) != x.rank())
    invalid(std::format("{} cannot repeat {}", describe(repeats), x.describe()));
  Extents single;
  Extents repeated;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) single.push_back(1);
    if (repeats[axis] != 1) repeated.push_back(repeats[axis]);
    if (repeats[axis] != 1 && x.extent(axis) == 1) continue;
    single.push_back(x.extent(axis));
    repeated.push_back(x.extent(axis));
  }
  const Value copies = broadcast(reshape(x, single), repeated);
  Extents shape = x.extents();
  for (auto [extent, count] : llvm::zip(shape, repeats)) extent *= count;
  return reshape(copies, shape);
}

/// A Slice's start or end on an axis of `extent` elements: counted from the front, and kept from `low` to
/// `high`. Where they can, guards decide the clamps, which keeps the extents after the slice simple.
Extent slicePosition(const Extent& given, const Extent& extent, int64_t low, const Extent& high) {
  if (proveOrGuard(-maxElements, given)) return min(low, high);
  if (given.dependsOnData() || extent.dependsOnData()) {
    const Extent isNegative = given.dependsOnData()     ? min(max(-given, 0), 1)
                              : decideAtLeast(given, 0) ? 0
                                                        : 1;
    return min(max(given + isNegative * extent, low), high);
  }
  const Extent position = decideAtLeast(given, 0) ? given : given + extent;
  if (!decideAtLeast(position, low)) return low;
  return isAtLeast(position, high) || !decideAtLeast(high, position) ? high : position;
}

Value sliceNode(const Node& node) {
  const Value x = node.input(0);
  const Extents starts = required(node, "starts", 1);
  const Extents ends = required(node, "ends", 2);
  const Shape axes =
      distinctAxes(node.integers("axes", 3).value_or(axisRange(0, std::ssize(starts))), x.rank());
  const Shape steps = node.has(4) ? node.integers(4) : Shape(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()})) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  Extents first(x.rank());
  Shape strides(x.rank(), 1);
  Extents shape = x.extents();
  for (auto [axis, start, end, givenStep] : llvm::zip(axes, starts, ends, steps)) {
    if (givenStep == 0) invalid("it has a step of 0");
    const Extent extent = shape[axis];
    if (extent == 0) continue;
    const bool isShortStep = givenStep >= -maxWindowExtent && givenStep <= maxWindowExtent;
    const int64_t step = isShortStep ? givenStep : std::clamp(givenStep, -extent.fixed(), extent.fixed());
    const int64_t back = step < 0 ? 1 : 0;
    first[axis] = slicePosition(start, extent, 0, extent - back);
    const Extent last = slicePosition(end, extent, -back, extent - back);
    const Extent distance = step < 0 ? first[axis] - last : last - first[axis];
    shape[axis] = ceilDiv(distance.dependsOnData()     ? max(distance, 0)
                          : decideAtLeast(distance, 1) ? distance
                                                       : 0,
                          std::abs(step));
    strides[axis] = isAtLeast(1, shape[axis]) ? 1 : step;
    // Going backwards, an empty axis starts at -1.
    if (extent.dependsOnData()) first[axis] = max(first[axis], 0);
  }
  return slice(x, first, strides, shape);
}

Values split(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.attr("axis", 0);
  const auto count = static_cast<int64_t>(node.outputCount());
  if (count == 0 || node.attr("num_outputs", count) != count)
    invalid("num_outputs is not its number of outputs");
  const Extent extent = x.extent(axis);
  Extents lengths = node.extents("split", 1).value_or(Extents());
  if (lengths.empty()) {
    const Extent each = ceilDiv(extent, count);
    for (int64_t i = 0; i < count; ++i) {
      const Extent left = extent - i * each;
      lengths.push_back(i + 1 < count && proveOrGuard(left, each)
                            ? each
                            : max(left.dependsOnData() ? min(left, each) : left, 0));
    }
  }
  const auto fits = [&](const Extent& length) {
    return requireAtLeast(length, 0) && requireAtLeast(extent, length);
  };
  if (std::ssize(lengths) != count || !llvm::all_of(lengths, fits) ||
      !requireEqual(std::reduce(lengths.begin(), lengths.end()), extent)) {
    invalid(
        std::format("{} does not split axis {} of {} in {}", describe(lengths), axis, x.describe(), count));
  }
  Values parts;
  Extent start;
  for (const Extent& length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start += length;
  }
  return parts;
}

Value padNode(const Node& node) {
  using enum ww::PadMode;
  const Value x = node.input(0);
  const Extents amounts = required(node, node.opset() < 2 ? "paddings" : "pads", 1);
  const Shape axes = node.has(3) ? distinctAxes(node.integers(3), x.rank()) : axisRange(0, x.rank());
  if (amounts.size() != 2 * axes.size()) {
    invalid(std::format("the pads {} do not fit {} axes", describe(amounts), axes.size()));
  }
  Extents low(x.rank());
  Extents high(x.rank());
  for (auto [i, axis] : llvm::enumerate(axes)) {
    low[axis] = amounts[i];
    high[axis] = amounts[axes.size() + i];
  }
  const auto mode = node.choice<ww::PadMode>(
      "mode", {{"constant", Constant}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}});
  const bool hasValue = node.has(2) && !node.input(2).isEmpty();
  return pad(x, low, high, mode, hasValue ? Operand(node.input(2)) : Operand(node.attr("value", 0.0)));
}

int64_t blockSize(const Node& node) {
  const auto size = node.attr<int64_t>("blocksize");
  if (size <= 0 || size > maxWindowExtent) invalid(std::format("blocksize is {}", size));
  return size;
}

Value depthToSpace(const Node& node) {
  const Value x = node.input(0, 4);
  const int64_t b = blockSize(node);
  const int64_t channels = x.dim(1) / (b * b);
  const Value blocks =
      node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
          ? transpose(reshape(x, {x.extent(0), b, b, channels, x.extent(2), x.extent(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.extent(0), channels, b, b, x.extent(2), x.extent(3)}),
                      {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.extent(0), channels, x.extent(2) * b, x.extent(3) * b});
}

Value spaceToDepth(const Node& node) {
  const Value x = node.input(0, 4);
  const int64_t b = blockSize(node);
  const Extent rows = floorDiv(x.extent(2), b);
  const Extent columns = floorDiv(x.extent(3), b);
  const Value whole =
      x.extents().isConstant() ? x : conform(x, {x.extent(0), x.dim(1), rows * b, columns * b});
  const Value blocks = reshape(whole, {x.extent(0), x.dim(1), rows, b, columns, b});
  const auto order = node.choice<Shape>("mode", {{"DCR", {0, 3, 5, 1, 2, 4}}, {"CRD", {0, 1, 3, 5, 2, 4}}});
  return reshape(transpose(blocks, order), {x.extent(0), x.dim(1) * b * b, rows, columns});
}

}  // namespace

void addViews(Registry& registry) {
  registry.add("Reshape", reshapeNode, {.constant = {1}});
  registry.add("Flatten", flatten);
  registry.add("Squeeze", squeezeNode, {.constant = {1}});
  registry.add("Unsqueeze", unsqueezeNode, {.constant = {1}});
  registry.add("Transpose", transposeNode);
  registry.add("Expand", expand, {.constant = {1}});
  registry.add("Tile", tile, {.constant = {1, 2}});
  registry.add("Slice", sliceNode, {.constant = {1, 2, 3, 4}});
  registry.add("Split", split, {.constant = {1}});
  registry.add("Pad", padNode, {.constant = {1, 3}});
  registry.add("Concat", [](const Node& node) {
    return concat(node.inputs(), node.opset() < 4 ? node.attr("axis", 1) : node.attr<int64_t>("axis"));
  });
  registry.add("DepthToSpace", depthToSpace);
  registry.add("SpaceToDepth", spaceToDepth);
  registry.addFunctionBody("CenterCropPad", {.constant = {1}});
}

}  // namespace warpweld::importer
