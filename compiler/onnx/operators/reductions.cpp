// Reductions along axes.

#include <format>
#include <limits>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

using ww::Combiner;

Value dropAxes(const Node& node, Value reduced, const Shape& axes) {
  if (node.flag("keepdims", true)) return reduced;
  Extents shape;
  for (int64_t axis = 0; axis < reduced.rank(); ++axis) {
    if (!llvm::is_contained(axes, axis)) shape.push_back(reduced.extent(axis));
  }
  return reshape(reduced, shape);
}

/// A Reduce operator. With no axes and `noop_with_empty_axes`, the elementwise part of the formula, such as
/// ReduceSumSquare's square, still applies.
template <Value (*Formula)(Value, const Shape&)>
Value reduction(const Node& node) {
  const Value x = node.input(0);
  Shape axes = node.integers("axes", 1).value_or(Shape());
  for (int64_t& axis : axes) axis = x.axis(axis);
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axisRange(0, x.rank());
  return dropAxes(node, cast(Formula(widen(x), axes), x.type()), axes);
}

Value asFloat(Value x) { return isFloat(x.type()) ? x : cast(x, DataType::F64); }

template <Combiner Kind>
Value combine(Value x, const Shape& axes) {
  return reduce(x.type() == DataType::Bool ? cast(x, DataType::U8) : x, Kind, axes);
}

/// The sum of integers may not fit their type, though their mean does.
Value average(Value x, const Shape& axes) {
  if (isFloat(x.type())) return mean(x, axes);
  return mean(cast(x, isSigned(x.type()) ? DataType::I64 : DataType::U64), axes);
}

Value sumOfMagnitudes(Value x, const Shape& axes) { return sum(abs(x), axes); }
Value sumOfSquares(Value x, const Shape& axes) { return sum(x * x, axes); }
Value length(Value x, const Shape& axes) { return sqrt(sumOfSquares(asFloat(x), axes)); }
Value logSum(Value x, const Shape& axes) { return log(sum(asFloat(x), axes)); }

Value logSumExp(Value input, const Shape& axes) {
  const Value x = asFloat(input);
  const Value largest = reduce(x, Combiner::Max, axes);
  const Value shift = where(abs(largest) < infinity, largest, 0);
  return log(sum(exp(x - shift), axes)) + shift;
}

/// The index of the minimum or maximum along `axis`. As in NumPy, a NaN counts as both.
Value indexOfExtreme(Value x, Combiner extreme, int64_t axis, bool last) {
  Value isExtreme = equal(x, reduce(x, extreme, {axis}));
  if (isFloat(x.type())) isExtreme = isExtreme | isNaN(x);
  const Value index = indicesAlong(x.graph(), x.extent(axis), axis, x.rank());
  return reduce(where(isExtreme, index, last ? 0 : x.extent(axis) - 1), last ? Combiner::Max : Combiner::Min,
                {axis});
}

template <Combiner Extreme>
Value argExtreme(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = x.axis(node.attr("axis", 0));
  const std::string failure = std::format("axis {} of {} is empty", axis, x.describe());
  if (!requireAtLeast(x.extent(axis), 1, failure)) invalid(failure);
  const Value index = indexOfExtreme(x, Extreme, axis, node.flag("select_last_index"));
  return dropAxes(node, cast(index, DataType::I64), {axis});
}

Value hardmax(const Node& node) {
  Value x = node.input(0);
  const int64_t axis = x.axis(node.attr("axis", node.opset() < 13 ? 1 : -1));
  if (x.isEmpty()) return x;
  if (node.opset() < 13) {
    Extents rows = x.extents().slice(0, axis);
    rows.push_back(x.extents().slice(axis, x.rank()).product());
    x = reshape(x, rows);
  }
  const Value places = indicesAlong(node.graph(), x.extent(axis), axis, x.rank());
  const Value hot = equal(places, indexOfExtreme(x, Combiner::Max, axis, false));
  return reshape(cast(hot, x.type()), node.input(0).extents());
}

/// CumSum and CumProd.
template <Combiner Kind>
Value running(const Node& node) {
  constexpr int neutral = Kind == Combiner::Sum ? 0 : 1;
  const Value input = node.input(0);
  const int64_t axis = input.axis(node.integer(1));
  const Extent length = input.extent(axis);
  const auto turned = [&](Value x) {
    return node.flag("reverse") && length != 0 ? slice(x, axis, length - 1, length, -1) : x;
  };
  Value x = turned(widen(input));
  if (node.flag("exclusive") && length != 0) {
    Shape low(x.rank());
    low[axis] = 1;
    x = slice(pad(x, low, Shape(x.rank()), ww::PadMode::Constant, neutral), axis, 0, length);
  }
  return cast(turned(cumulative(x, Kind, axis)), input.type());
}

/// Gaussian elimination with partial pivoting, unrolled over the columns.
Value determinant(Value input) {
  const int64_t size = input.dim(-1);
  if (input.dim(-2) != size || !isFloat(input.type()))
    invalid(input.describe() + " are no square matrices of floats");
  if (size > maxDeterminantSize)
    unsupported(std::format("its matrices have more than {} rows", maxDeterminantSize));
  const Extents batch = input.extents().slice(0, input.rank() - 2);
  Graph& graph = input.graph();
  Value x = reshape(input, {batch.product(), size, size});
  Value product = graph.splat(x.type(), {x.extent(0), 1, 1}, 1);
  for (int64_t left = size; left > 0 && !x.isEmpty(); --left) {
    const Value best = indexOfExtreme(abs(slice(x, 2, 0, 1)), Combiner::Max, 1, false);
    const Value row = indicesAlong(graph, left, 1, 3);
    const Value swapped = where(equal(row, 0), best, where(equal(row, best), 0, row));
    x = gather(x, {indicesAlong(graph, x.extent(0), 0, 3), swapped, indicesAlong(graph, left, 2, 3)});
    const Value top = slice(x, 1, 0, 1);
    const Value pivot = slice(top, 2, 0, 1);
    product = product * where(equal(best, 0), pivot, -pivot);
    const Value below = slice(x, 1, 1, left - 1);
    x = slice(below - slice(below, 2, 0, 1) / where(equal(pivot, 0), 1, pivot) * top, 2, 1, left - 1);
  }
  return reshape(product, batch);
}

}  // namespace

void addReductions(Registry& registry) {
  const InputUses axes = {.constant = {1}};
  registry.add("ReduceSum", reduction<sum>, axes);
  registry.add("ReduceMean", reduction<average>, axes);
  registry.add("ReduceProd", reduction<combine<Combiner::Product>>, axes);
  registry.add("ReduceMin", reduction<combine<Combiner::Min>>, axes);
  registry.add("ReduceMax", reduction<combine<Combiner::Max>>, axes);
  registry.add("ReduceL1", reduction<sumOfMagnitudes>, axes);
  registry.add("ReduceL2", reduction<length>, axes);
  registry.add("ReduceSumSquare", reduction<sumOfSquares>, axes);
  registry.add("ReduceLogSum", reduction<logSum>, axes);
  registry.add("ReduceLogSumExp", reduction<logSumExp>, axes);
  registry.add("ArgMin", argExtreme<Combiner::Min>);
  registry.add("ArgMax", argExtreme<Combiner::Max>);
  registry.add("Hardmax", hardmax);
  registry.add("CumSum", running<Combiner::Sum>, axes);
  registry.add("CumProd", running<Combiner::Product>, axes);
  registry.addFormula("Det", determinant);
}

}  // namespace warpweld::importer
