// What ONNX Runtime's static and dynamic quantisers write. Products are summed exactly, in int32. Every other
// operator is its float form between a dequantisation and a quantisation.

#include <format>

#include "compiler/onnx/operators/microsoft/layouts.hpp"
#include "compiler/onnx/operators/recurrent.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::microsoft {
namespace {

Value scalar(const Node& node, size_t index) { return reshape(widen(node.input(index)), {}); }

/// The real values of the input `index`, whose scale and zero point are the two inputs after it.
Value real(const Node& node, size_t index) {
  return dequantize(node.input(index), scalar(node, index + 1),
                    node.has(index + 2) ? Operand(scalar(node, index + 2)) : 0);
}

/// Quantises `y` by the scale at the input `scale` and the zero point after it. Without a zero point, the
/// result has the type of the first input.
Value levels(const Node& node, Value y, size_t scale) {
  const Value zeroPoint =
      node.has(scale + 1) ? scalar(node, scale + 1) : node.graph().splat(node.input(0).type(), {}, 0);
  return quantize(y, scalar(node, scale), zeroPoint);
}

/// The operator `type`, with the node's attributes, on one quantised input.
Value unary(const Node& node, const std::string& type) {
  const auto apply = [&](Value x) { return node.as(type, {x}); };
  return levels(node, inLayout(node.flag("channels_last"), real(node, 0), apply), 3);
}

Value qLinearConcat(const Node& node) {
  if (node.items().size() % 3 != 2 || node.items().size() < 5)
    invalid("each of its tensors needs a scale and a zero point");
  // Each part is requantised before it is joined, so that the concat moves 8 bits.
  Values parts;
  for (size_t index = 2; index < node.items().size(); index += 3)
    parts.push_back(levels(node, real(node, index), 0));
  return concat(parts, node.attr<int64_t>("axis"));
}

Value qLinearSoftmax(const Node& node) {
  const Value x = real(node, 0);
  const int64_t axis = x.axis(node.attr("axis", -1));
  if (node.attr<int64_t>("opset") >= 13) return levels(node, node.call("Softmax", {x}, {{"axis", axis}}), 3);
  return levels(node,
                reshape(node.call("Softmax", {node.call("Flatten", {x}, {{"axis", axis}})}), x.extents()), 3);
}

Value qLinearConv(const Node& node) {
  return inLayout(node.flag("channels_last"), node.input(0), [&](Value x) {
    Items inputs = node.items();
    inputs.front() = x;
    return node.as("QLinearConv", inputs);
  });
}

Value nhwcMaxPool(const Node& node) {
  return toChannelsLast(node.as("MaxPool", {toChannelsFirst(node.input(0))}));
}

/// The int32 `sums` of a product, times the scales of its two operands.
Value rescaled(Value sums, Value firstScale, Value secondScale) {
  return cast(sums, DataType::F32) * broadcast(widen(firstScale) * widen(secondScale), sums.extents());
}

Value qGemm(const Node& node) {
  const Value a = node.flag("transA") ? transpose(node.input(0, 2), {1, 0}) : node.input(0, 2);
  const Value b = node.flag("transB") ? transpose(node.input(3, 2), {1, 0}) : node.input(3, 2);
  Value sums = node.call("MatMulInteger", {a, b, node.optional(2), node.optional(5)});
  if (node.has(6)) sums = sums + broadcast(node.input(6), sums.extents());
  const Value scale = scalar(node, 1) * node.attr("alpha", 1.0);
  if (!node.has(7)) return rescaled(sums, scale, node.input(4));
  const Value factor = scale * node.input(4) / scalar(node, 7);
  return quantize(cast(sums, factor.type()) * broadcast(factor, sums.extents()), 1,
                  node.has(8) ? scalar(node, 8) : node.graph().splat(a.type(), {}, 0));
}

/// A scale with one element as a tensor of rank 0, so that it adds no axis to what it multiplies.
Value compact(Value scale) { return scale.count() == 1 ? reshape(scale, {}) : scale; }

Value withBias(const Node& node, size_t bias, Value y) {
  return node.has(bias) ? y + broadcast(widen(node.input(bias)), y.extents()) : y;
}

Value matMulIntegerToFloat(const Node& node) {
  const Value sums =
      node.call("MatMulInteger", {node.input(0), node.input(1), node.optional(4), node.optional(5)});
  return cast(withBias(node, 6, rescaled(sums, compact(node.input(2)), compact(node.input(3)))),
              node.input(2).type());
}

/// Quantises `x` over its own range, and multiplies it by the quantised `weights`.
Value dynamicProduct(const Node& node, Value x, Value weights, Value scale, Value zeroPoint) {
  const Values own = tensorsOf(node.callAll("DynamicQuantizeLinear", {x}));
  return rescaled(node.call("MatMulInteger", {own[0], weights, own[2], zeroPoint}), own[1], compact(scale));
}

Value dynamicQuantizeMatMul(const Node& node) {
  return withBias(node, 4,
                  dynamicProduct(node, node.input(0), node.input(1), node.input(2), node.optional(3)));
}

/// The whole input sequence is quantised once, and the hidden state at each step.
Values dynamicQuantizeLstm(const Node& node) {
  return lstm(node, node.input(2, 3).dim(1), [&](Value x, size_t weights, int64_t direction) {
    const size_t scale = 6 + 2 * weights;
    const auto part = [&](size_t index) { return select(node.input(index), 0, direction); };
    if (node.input(weights, 3).dim(2) != 4 * node.input(2).dim(1))
      invalid(std::format("the weights {} do not have four gates", node.input(weights).describe()));
    return dynamicProduct(node, x, part(weights), part(scale), part(scale + 1));
  });
}

}  // namespace

void addQuantized(Registry& registry) {
  registry
      .add("QuantizeLinear",
           [](const Node& node) {
             return node.callAll("QuantizeLinear", node.items(), node.definition().attributes);
           })
      .takes(3, "axis");
  registry.add("DequantizeLinear", [](const Node& node) { return node.as("DequantizeLinear", node.items()); })
      .takes(3, "axis");

  registry.add("QLinearAdd", [](const Node& node) { return levels(node, real(node, 0) + real(node, 3), 6); })
      .takes(8);
  registry.add("QLinearMul", [](const Node& node) { return levels(node, real(node, 0) * real(node, 3), 6); })
      .takes(8);
  registry
      .add("QLinearWhere",
           [](const Node& node) {
             return where(node.input(0), levels(node, real(node, 1), 7), levels(node, real(node, 4), 7));
           })
      .takes(9);
  registry.add("QLinearSigmoid", [](const Node& node) { return unary(node, "Sigmoid"); }).takes(5);
  registry.add("QLinearLeakyRelu", [](const Node& node) { return unary(node, "LeakyRelu"); })
      .takes(5, "alpha");
  registry.add("QLinearReduceMean", [](const Node& node) { return unary(node, "ReduceMean"); })
      .takes(5, "axes keepdims");
  registry.add("QLinearGlobalAveragePool", [](const Node& node) { return unary(node, "GlobalAveragePool"); })
      .takes(5, "channels_last");
  registry.add("QLinearAveragePool", [](const Node& node) { return unary(node, "AveragePool"); })
      .takes(5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides");
  registry.add("QLinearConcat", qLinearConcat).takes(anyNumber, "axis");
  registry.add("QLinearSoftmax", qLinearSoftmax).takes(5, "axis opset");
  registry.add("NhwcMaxPool", nhwcMaxPool).takes(1, "auto_pad ceil_mode dilations kernel_shape pads strides");

  registry.add("QLinearConv", qLinearConv)
      .takes(9, "auto_pad channels_last dilations group kernel_shape pads strides");
  registry.add("QGemm", qGemm).takes(9, "alpha transA transB");
  registry
      .add("MatMulInteger16",
           [](const Node& node) {
             const bool isSigned = !isUnsigned(node.input(0).type()) || !isUnsigned(node.input(1).type());
             const DataType type = isSigned ? DataType::I32 : DataType::U32;
             return matmul(cast(node.input(0), type), cast(node.input(1), type));
           })
      .takes(2);
  registry.add("MatMulIntegerToFloat", matMulIntegerToFloat).takes(7);
  registry.add("DynamicQuantizeMatMul", dynamicQuantizeMatMul).takes(5);
  registry.add("DynamicQuantizeLSTM", dynamicQuantizeLstm)
      .takes(12, "activation_alpha activation_beta activations clip direction hidden_size input_forget");
}

}  // namespace warpweld::importer::microsoft
