// Operators that sort or choose elements by their values. Most give results whose size depends on the data.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// The positions of the first `count` elements along the last axis, in sorted order.
Value sortedPositions(Value keys, const Extent& count, bool descending = false) {
  Extents shape = keys.extents();
  shape.pop_back();
  const Extent rows = shape.product();
  shape.push_back(count);
  keys = canonicalBools(reshape(keys, {rows, keys.extent(-1)}));
  return reshape(keys.graph().create<ww::SortOp>(DataType::I32, {rows, count}, keys.ir(), descending), shape);
}

/// The first `count` elements of `x` in sorted order along `axis`, and their positions.
Values firstInOrder(Value x, int64_t axis, const Extent& count, bool descending) {
  Shape swap = axisRange(0, x.rank());
  std::swap(swap[axis], swap.back());
  const Value positions = transpose(sortedPositions(transpose(x, swap), count, descending), swap);
  Values indices;
  for (int64_t i = 0; i < x.rank(); ++i)
    indices.push_back(i == axis ? positions : indicesAlong(x.graph(), positions.extent(i), i, x.rank()));
  return {gather(x, indices), cast(positions, DataType::I64)};
}

Value flattened(Value x) { return reshape(x, {x.count()}); }

/// The row-major positions of the elements of `x` that are not 0, in order, as int32.
Value positionsOfTrue(Value x) {
  const Extent count = x.graph().countNonZero(x);
  return sortedPositions(flattened(cast(x, DataType::Bool)), count, /*descending=*/true);
}

Values topK(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = x.axis(node.attr("axis", -1));
  const Extent k = node.opset() < 10 ? node.attr<int64_t>("k") : node.extent(1);
  const std::string failure = std::format("k is out of range for axis {} of {}", axis, x.describe());
  if (!requireAtLeast(k, 0, failure) || !requireAtLeast(x.extent(axis), k, failure)) invalid(failure);
  return firstInOrder(x, axis, k, node.flag("largest", true));
}

/// Unravels row-major `positions` in a tensor of `shape` into coordinates, as [axes, positions].
Value coordinatesOf(Value positions, const Extents& shape) {
  if (shape.empty()) return positions.graph().splat(DataType::I64, {0, positions.count()}, 0);
  Values rows(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    rows[axis] = unsqueeze(cast(axis == 0 ? positions : positions % shape[axis], DataType::I64), 0);
    positions = positions / shape[axis];
  }
  return concat(rows, 0);
}

Value nonZero(const Node& node) {
  return coordinatesOf(positionsOfTrue(node.input(0)), node.input(0).extents());
}

Value compress(const Node& node) {
  const Value x = node.hasAttr("axis") ? node.input(0) : flattened(node.input(0));
  const int64_t axis = x.axis(node.attr("axis", 0));
  const Value condition = node.input(1);
  if (condition.rank() != 1 || condition.type() != DataType::Bool)
    invalid("its condition is " + condition.describe());
  return take(x, axis, positionsOfTrue(slice(condition, 0, 0, min(condition.count(), x.extent(axis)))));
}

/// The list with `values[i]` at `positions[i]`. `positions` must be a permutation.
Value placed(Value values, Value positions) {
  const Value column = unsqueeze(values, 1);
  return squeeze(scatter(column, positions, column, ww::Update::Replace), 1);
}

Values unique(const Node& node) {
  const Value x = node.hasAttr("axis") ? node.input(0) : flattened(node.input(0));
  Graph& graph = x.graph();
  const int64_t axis = x.axis(node.attr("axis", 0));
  const Extent length = x.extent(axis);
  const Value none = graph.integers({});
  if (length == 0) return {x, none, none, none};
  Shape front = axisRange(0, x.rank());
  std::rotate(front.begin(), front.begin() + axis, front.begin() + axis + 1);
  const Value moved = transpose(x, front);
  const Value rows = reshape(moved, {length, moved.extents().slice(1, x.rank()).product()});
  if (rows.dim(1) > maxUniqueWidth)
    unsupported(std::format("its slices have more than {} elements", maxUniqueWidth));

  // Stable sorts by each column, from the last to the first.
  const Value place = graph.iota(DataType::I32, {length}, 0);
  Value order = place;
  for (int64_t column = rows.dim(1) - 1; column >= 0; --column)
    order = gather(order, {sortedPositions(gather(select(rows, 1, column), {order}), length)});

  const Value sorted = take(rows, 0, order);
  const Value previous = take(sorted, 0, max(place - 1, 0));
  const Value differs = squeeze(sum(cast(~equal(sorted, previous), DataType::I32), {1}), 1) > 0;
  const Value isFirst = differs | equal(place, 0);
  // Where each run of equal rows begins and ends.
  const Value begins = positionsOfTrue(isFirst);
  const Extent runs = begins.count();
  Value counts = slice(pad(begins, {0}, {1}, ww::PadMode::Constant, length), 0, 1, runs) - begins;
  Value firsts = gather(order, {begins});
  Value inverse = placed(cumulative(cast(isFirst, DataType::I32), ww::Combiner::Sum, 0) - 1, order);
  if (!node.flag("sorted", true)) {
    const Value byArrival = sortedPositions(firsts, runs);
    firsts = gather(firsts, {byArrival});
    counts = gather(counts, {byArrival});
    inverse = gather(placed(graph.iota(DataType::I32, {runs}, 0), byArrival), {inverse});
  }
  return {take(x, axis, firsts), cast(firsts, DataType::I64), cast(inverse, DataType::I64),
          cast(counts, DataType::I64)};
}

/// The boxes as `ww.nms` takes them: [images, 4, boxes], with the low corner before the high one.
Value cornersOf(const Node& node, Value boxes) {
  const Value planes = transpose(boxes, {0, 2, 1});
  const Value a = slice(planes, 1, 0, 2);
  const Value b = slice(planes, 1, 2, 2);
  return node.flag("center_point_box") ? concat({a - b / 2, a + b / 2}, 1)
                                       : concat({min(a, b), max(a, b)}, 1);
}

Value nonMaxSuppression(const Node& node) {
  Graph& graph = node.graph();
  const Value boxes = node.input(0);
  const Value scores = node.input(1);
  if (scores.rank() != 3 || !isFloat(scores.type()) ||
      !std::ranges::equal(boxes.extents(), Extents{scores.extent(0), scores.extent(2), 4}, requireEqual))
    invalid(std::format("the boxes {} do not fit the scores {}", boxes.describe(), scores.describe()));
  const auto scalar = [&](size_t index) {
    return node.has(index) ? reshape(cast(node.input(index), DataType::F32), {})
                           : graph.splat(DataType::F32, {}, 0);
  };
  Value candidates = cast(scores, DataType::F32);
  if (node.has(4)) candidates = where(candidates > scalar(4), candidates, nan);
  const Extent limit = node.has(2) ? max(min(node.extent(2), maxElements), 0) : 0;
  const Extents shape = {scores.extent(0), scores.extent(1), min(limit, scores.extent(2))};
  const Value corners =
      cornersOf(node, conform(cast(boxes, DataType::F32), {scores.extent(0), scores.extent(2), 4}));
  const Value chosen =
      graph.create<ww::NmsOp>(DataType::I32, shape, corners.ir(), candidates.ir(), scalar(3).ir());

  const Value positions = positionsOfTrue(chosen >= 0);
  const Value box = cast(gather(flattened(chosen), {positions}), DataType::I64);
  return transpose(concat({slice(coordinatesOf(positions, shape), 0, 0, 2), unsqueeze(box, 0)}, 0), {1, 0});
}

}  // namespace

void addOrdering(Registry& registry) {
  registry.add("TopK", topK, {.bestKnown = {1}});
  registry.add("NonZero", nonZero);
  registry.add("Compress", compress);
  registry.add("Unique", unique);
  registry.add("NonMaxSuppression", nonMaxSuppression);
}

}  // namespace warpweld::importer
