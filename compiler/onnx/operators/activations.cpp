// Activation functions.

#include <numbers>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Value leakyRelu(const Node& node, Value x) { return where(x < 0, x * node.attr("alpha", 0.01), x); }

Value pRelu(const Node& node) {
  const Value x = node.input(0);
  Value slope = node.input(1);
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = placeAt(slope, 1, x.rank());
  return where(x < 0, x * broadcast(slope, x.extents()), x);
}

Value thresholdedRelu(const Node& node, Value x) { return where(x > node.attr("alpha", 1.0), x, 0); }

Value elu(const Node& node, Value x) { return where(x < 0, node.attr("alpha", 1.0) * (exp(x) - 1), x); }

Value celu(const Node& node, Value x) {
  const double alpha = node.attr("alpha", 1.0);
  return where(x < 0, alpha * (exp(x / alpha) - 1), x);
}

Value selu(const Node& node, Value x) {
  const double alpha = node.attr("alpha", node.opset() < 6 ? 1.6732 : 1.6732632423543772);
  const double gamma = node.attr("gamma", node.opset() < 6 ? 1.0507 : 1.0507009873554805);
  return gamma * where(x < 0, alpha * (exp(x) - 1), x);
}

Value gelu(const Node& node, Value x) {
  if (node.choice<bool>("approximate", {{"none", false}, {"tanh", true}})) {
    return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * pow(x, 3))));
  }
  return 0.5 * x * (1 + erf(x * (std::numbers::sqrt2 / 2)));
}

Value hardSigmoid(const Node& node, Value x) {
  return clip(x * node.attr("alpha", 0.2) + node.attr("beta", 0.5), 0, 1);
}

Value swish(const Node& node, Value x) { return x * sigmoid(x * node.attr("alpha", 1.0)); }

/// x * tanh(log(1 + exp(x))), with one exponential. Past 40 the factor is 1 in any type.
Value mish(Value x) {
  const Value e = exp(min(x, 40));
  const Value n = e * (e + 2);
  return x * (n / (n + 2));
}

Value shrink(const Node& node, Value input) {
  const Value x = isFloat(input.type()) ? input : cast(input, DataType::F64);
  const double bound = node.attr("lambd", 0.5);
  const double bias = node.attr("bias", 0.0);
  return where(x < -bound, x + bias, where(x > bound, x - bias, 0));
}

/// `gate` times the second input, which must have its shape.
Value gating(const Node& node, Value gate) { return gate * conform(widen(node.input(1)), gate.extents()); }

}  // namespace

void addActivations(Registry& registry) {
  registry.add("Relu", [](Value x) { return max(x, 0); });
  registry.add("Sigmoid", sigmoid);
  registry.add("Tanh", tanh);
  registry.add("PRelu", pRelu);
  registry.addFormula("LeakyRelu", leakyRelu);
  registry.addFormula("ThresholdedRelu", thresholdedRelu);
  registry.addFormula("Elu", elu);
  registry.addFormula("Celu", celu);
  registry.addFormula("Selu", selu);
  registry.addFormula("Gelu", gelu);
  registry.addFormula("HardSigmoid", hardSigmoid);
  registry.addFormula("HardSwish", [](Value x) { return x * clip(x * (1.0 / 6) + 0.5, 0, 1); });
  registry.addFormula("Swish", swish);
  registry.addFormula("SwiGLU", [](const Node& node, Value x) { return gating(node, swish(node, x)); })
      .takes(2, "alpha");
  registry.addFormula("GeGLU", [](const Node& node, Value x) { return gating(node, gelu(node, x)); })
      .takes(2, "approximate");
  registry.addFormula("Mish", mish);
  registry.addFormula("Softsign", [](Value x) { return x / (1 + abs(x)); });
  registry.addFormula("Shrink", shrink);
}

}  // namespace warpweld::importer
