// Matrix products, and what is built on them.

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value scaled(Value x, double factor) {
  if (factor == 1) return x;
  return cast((isFloat(x.type()) ? widen(x) : cast(x, DataType::F64)) * factor, x.type());
}

Value gemm(const Node& node) {
  const Value a = node.flag("transA") ? transpose(node.input(0, 2), {1, 0}) : node.input(0, 2);
  const Value b = node.flag("transB") ? transpose(node.input(1, 2), {1, 0}) : node.input(1, 2);
  const Value product = scaled(matmul(a, b), node.attr("alpha", 1.0));
  const double beta = node.attr("beta", 1.0);
  return node.has(2) && beta != 0 ? product + broadcast(scaled(node.input(2), beta), product.shape())
                                  : product;
}

}  // namespace

void addMatrixProducts(Registry& registry) {
  registry.add("MatMul", [](const Node& node) { return matmul(node.input(0), node.input(1)); });
  registry.add("Gemm", gemm);
  registry.addFunctionBody("Attention");
  registry.addFunctionBody("RotaryEmbedding");
}

}  // namespace warpweld::importer
