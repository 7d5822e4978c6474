// Convolutions, products and activations that ONNX Runtime's optimiser has joined. They are taken apart here,
// and fuse again like any others.

#include <format>

#include "compiler/onnx/operators/microsoft/layouts.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

using Names = std::vector<std::string>;

/// The attributes of the activation that the node names, in the order of `activation_params`.
const Names& parametersOf(const std::string& activation) {
  static const std::map<std::string, Names> all = {{"Clip", {"min", "max"}},
                                                   {"Elu", {"alpha"}},
                                                   {"HardSigmoid", {"alpha", "beta"}},
                                                   {"HardSwish", {}},
                                                   {"LeakyRelu", {"alpha"}},
                                                   {"ParametricSoftplus", {"alpha", "beta"}},
                                                   {"Relu", {}},
                                                   {"ScaledTanh", {"alpha", "beta"}},
                                                   {"Selu", {"alpha", "gamma"}},
                                                   {"Sigmoid", {}},
                                                   {"Softplus", {}},
                                                   {"Softsign", {}},
                                                   {"Tanh", {}},
                                                   {"ThresholdedRelu", {"alpha"}}};
  const auto found = all.find(activation);
  if (found == all.end()) unsupported(std::format("there is no activation \"{}\"", activation));
  return found->second;
}

/// Applies the node's `activation`. A conv lists its parameters, and a product has an attribute for each.
Value activate(const Node& node, Value x) {
  const auto activation = node.attr<std::string>("activation", "");
  if (activation.empty()) return x;
  const Names& names = parametersOf(activation);
  Attributes attributes;
  for (const auto [name, value] : llvm::zip(names, node.attr("activation_params", std::vector<double>())))
    attributes[name] = value;
  for (const std::string& name : names) {
    if (node.hasAttr("activation_" + name)) attributes[name] = node.attr<double>("activation_" + name);
  }
  return node.call(activation, {x}, attributes);
}

Value fusedConv(const Node& node, bool isChannelsLast) {
  const Value y = inLayout(isChannelsLast, node.input(0),
                           [&](Value x) { return node.as("Conv", {x, node.input(1), node.optional(2)}); });
  return activate(node, node.has(3) ? y + broadcast(node.input(3), y.extents()) : y);
}

/// Its filter has its channels last too.
Value nhwcConv(const Node& node) {
  return toChannelsLast(
      node.as("Conv", {toChannelsFirst(node.input(0)), toChannelsFirst(node.input(1)), node.optional(2)}));
}

/// `transBatch` moves the first axis behind the batch axes, and then `trans` swaps the last two.
Value matrixOperand(const Node& node, size_t index, const std::string& letter) {
  const Value x = node.input(index);
  if (x.rank() < 2) return x;
  Shape order = axisRange(0, x.rank());
  if (node.flag("transBatch" + letter)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (node.flag("trans" + letter)) std::swap(order[x.rank() - 2], order.back());
  return transpose(x, order);
}

Value fusedMatMul(const Node& node) {
  const Value a = matrixOperand(node, 0, "A");
  const Value b = matrixOperand(node, 1, "B");
  const double alpha = node.attr("alpha", 1.0);
  // In f16, the product could overflow before its factor brings it back into range.
  return activate(node, alpha == 1 ? matmul(a, b) : cast(matmul(widen(a), widen(b)) * alpha, a.type()));
}

/// `x` plus the input `index`, if there is one.
Value biased(const Node& node, size_t index, Value x) {
  return node.has(index) ? x + broadcast(widen(node.input(index)), x.extents()) : x;
}

Value tanhGelu(const Node& node, Value x) { return node.call("Gelu", {x}, {{"approximate", "tanh"}}); }

Value biasGelu(const Node& node, Value x) { return node.call("Gelu", {biased(node, 1, x)}); }

Value fastGelu(const Node& node, Value x) { return tanhGelu(node, biased(node, 1, x)); }

Value quickGelu(const Node& node, Value x) {
  const double alpha = node.attr("alpha", 1.702);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

Value gemmFastGelu(const Node& node, Value x) {
  return tanhGelu(node, biased(node, 2, matmul(x, widen(node.input(1)))));
}

/// The first half of the last axis, gated by the GELU of the second.
Value biasSplitGelu(const Node& node, Value x) {
  if (x.dim(-1) % 2 != 0) invalid(x.describe() + " cannot be split in two");
  const Value both = biased(node, 1, x);
  const int64_t half = x.dim(-1) / 2;
  return slice(both, -1, 0, half) * node.call("Gelu", {slice(both, -1, half, half)});
}

Value biasAdd(const Node& node, Value x) { return biased(node, 2, biased(node, 1, x)); }

/// The softmax runs over all axes from `axis` on. The rows before those take the bias's rows in turn, or with
/// `is_inner_broadcast` in runs.
Value biasSoftmax(const Node& node, Value x) {
  const Extent width = x.extents().slice(x.axis(node.attr("axis", 1)), x.rank()).product();
  const Value bias = widen(node.input(1));
  const int64_t own = std::max<int64_t>(bias.rank() - x.rank() + x.axis(node.attr("axis", 1)), 0);
  const Extent rows = bias.extents().slice(0, own).product();
  const Extent repeats = floorDiv(x.extents().slice(0, x.axis(node.attr("axis", 1))).product(), max(rows, 1));
  const Value scores = node.flag("is_inner_broadcast")
                           ? reshape(x, {rows, repeats, width}) + reshape(bias, {rows, 1, width})
                           : reshape(x, {repeats, rows, width}) + reshape(bias, {rows, width});
  return reshape(node.call("Softmax", {scores}), x.extents());
}

}  // namespace

void addFused(Registry& registry) {
  const std::string conv = "auto_pad dilations group kernel_shape pads strides";
  const std::string listed = " activation activation_params";
  const std::string named = " activation activation_alpha activation_beta activation_gamma";
  const std::string product = "alpha transA transB transBatchA transBatchB";
  registry.add("FusedConv", [](const Node& node) { return fusedConv(node, false); }).takes(4, conv + listed);
  registry.add("NhwcFusedConv", [](const Node& node) { return fusedConv(node, true); })
      .takes(4, conv + listed);
  registry.add("NhwcConv", nhwcConv).takes(3, conv);
  registry.add("FusedGemm", [](const Node& node) { return activate(node, node.as("Gemm", node.items())); })
      .takes(3, "alpha beta transA transB" + named);
  registry.add("FusedMatMul", fusedMatMul).takes(2, product);
  registry.add("FusedMatMulActivation", fusedMatMul).takes(2, product + named);
  registry.add("TransposeMatMul", fusedMatMul).takes(2, "alpha transA transB");

  registry.addFormula("Gelu", biasGelu).takes(1);
  registry.addFormula("BiasGelu", biasGelu).takes(2);
  registry.addFormula("FastGelu", fastGelu).takes(2);
  registry.addFormula("QuickGelu", quickGelu).takes(1, "alpha");
  registry.addFormula("GemmFastGelu", gemmFastGelu).takes(3);
  registry.addFormula("BiasSplitGelu", biasSplitGelu).takes(2);
  registry.addFormula("BiasAdd", biasAdd).takes(3);
  registry.addFormula("BiasSoftmax", biasSoftmax).takes(2, "axis is_inner_broadcast");
}

}  // namespace warpweld::importer::microsoft
