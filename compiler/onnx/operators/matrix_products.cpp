// MatMul, Gemm and GroupedMatMul.

#include <format>

#include "compiler/onnx/iteration.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return cast((isFloat(x.type()) ? x : cast(x, DataType::F64)) * factor, x.type());
}

Value gemm(const Node& node) {
  const double alpha = node.attr("alpha", 1.0);
  const double beta = node.attr("beta", 1.0);
  const bool addsBias = node.has(2) && beta != 0;
  // In f16, a term could overflow before its factor brings it back into range.
  const bool hasFactors = alpha != 1 || (addsBias && beta != 1);
  const auto working = [&](Value x) { return hasFactors ? widen(x) : x; };
  Value a = node.opset() < 29 ? node.input(0, 2) : node.input(0);
  if (node.flag("transA") && a.rank() > 1) {
    Shape order = axisRange(0, a.rank());
    std::swap(order[a.rank() - 2], order.back());
    a = transpose(a, order);
  }
  const Value b = node.flag("transB") ? transpose(node.input(1, 2), {1, 0}) : node.input(1, 2);
  Value y = scaled(matmul(working(a), working(b)), alpha);
  if (addsBias) y = y + broadcast(scaled(working(node.input(2)), beta), y.extents());
  return cast(y, a.type());
}

/// One matmul for each group, on the rows that chose it.
Value groupedMatMul(const Node& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0, 2);
  const Value weights = node.flag("transB") ? transpose(node.input(1, 3), {0, 2, 1}) : node.input(1, 3);
  const Value groups = node.input(2, 2);
  if (!requireEqual(groups.extent(0), x.extent(0)) || !requireEqual(weights.extent(1), x.extent(1)))
    invalid(std::format("the weights {} and the groups {} do not fit {}", weights.describe(),
                        groups.describe(), x.describe()));
  const Extents shape = {x.extent(0), groups.extent(1), weights.extent(2)};
  if (groups.isEmpty()) return graph.splat(x.type(), shape, 0);
  const Value choices =
      failingOutside(reshape(groups, {groups.count()}), weights.extent(0), "a group index is out of range");
  const Values joined =
      tensorsOf(iterate(graph, weights.extent(0), {}, [&](const Extent& group, const Items&) {
        const Value positions = squeeze(node.call("NonZero", {equal(choices, group)}), 0);
        const Value y =
            matmul(widen(take(x, 0, positions / groups.extent(1))), widen(rowAt(weights, 0, group)));
        const Value biased = node.has(3) ? y + widen(rowAt(node.input(3, 2), 0, group)) : y;
        return Turn{.pieces = {cast(positions, DataType::I32), cast(biased, x.type())}};
      }));
  if (joined.empty()) invalid("it has no groups");
  const Value rows = conform(joined[1], {joined[0].extent(0), shape[2]});
  return reshape(
      scatter(graph.splat(x.type(), {groups.count(), shape[2]}, 0), joined[0], rows, ww::Update::Replace),
      shape);
}

}  // namespace

void addMatrixProducts(Registry& registry) {
  registry.add("MatMul", [](const Node& node) { return matmul(node.input(0), node.input(1)); });
  registry.add("Gemm", gemm);
  registry.add("GroupedMatMul", groupedMatMul).takes(4, "transB");
}

}  // namespace warpweld::importer
