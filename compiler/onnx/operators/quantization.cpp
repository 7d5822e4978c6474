// Quantised operators. Products are summed exactly, in int32.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/narrow_values.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

/// Makes a per-tensor, per-axis or blocked scale or zero point broadcast to `x`.
Value spreadOver(const Node& node, Value parameter, Value x) {
  if (parameter.count() == 1 || node.item(1).codes().rank() == 0) return reshape(parameter, {});
  const int64_t axis = x.axis(node.attr("axis", 1));
  const int64_t block = node.attr("block_size", 0);
  if (block == 0) return broadcast(placeAt(parameter, axis, x.rank()), x.extents());
  Extents blocks = x.extents();
  if (block > 0 && block <= maxElements) blocks[axis] = ceilDiv(x.extent(axis), block);
  if (block < 0 || !std::ranges::equal(parameter.extents(), blocks, requireEqual)) {
    invalid(std::format("{} does not fit {} in blocks of {}", parameter.describe(), x.describe(), block));
  }
  Extents repeated = blocks;
  repeated.insert(repeated.begin() + axis + 1, block);
  const Value copies = broadcast(unsqueeze(conform(parameter, blocks), axis + 1), repeated);
  blocks[axis] *= block;
  return slice(reshape(copies, blocks), axis, 0, x.extent(axis));
}

DataType typeAttribute(const Node& node, std::string_view name, DataType otherwise) {
  const int64_t code = node.attr(name, 0);
  return code == 0 ? otherwise : dataTypeFromOnnx(code);
}

Items quantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value given = numbersOf(node.item(1));
  const DataType precision =
      typeAttribute(node, "precision", isFloat(given.type()) ? given.type() : DataType::F32);
  const Value scale = spreadOver(node, widen(cast(given, precision)), x);
  const NarrowType* narrow =
      node.has(2) ? node.item(2).narrowType() : narrowTypeFromOnnx(node.attr("output_dtype", 0));
  const Value zeroPoint =
      node.has(2) ? spreadOver(node, numbersOf(node.item(2)), x)
                  : node.graph().splat(narrow != nullptr ? narrow->codeType()
                                                         : typeAttribute(node, "output_dtype", DataType::U8),
                                       {}, 0);
  const Value real = widen(cast(x, precision));
  const auto quotient = [&] { return widen(cast(real / scale, precision)); };
  if (narrow != nullptr && !narrow->isInteger())
    return {
        castToNarrow(node, node.has(2) ? quotient() + cast(zeroPoint, real.type()) : quotient(), *narrow)};
  const Value levels =
      isHalf(precision) ? quantize(quotient(), 1, zeroPoint) : quantize(real, scale, zeroPoint);
  if (narrow == nullptr) return {levels};
  const int lowest = narrow->kind == NarrowType::Kind::Signed ? -(1 << (narrow->bits - 1)) : 0;
  return {Item::narrow(clip(levels, lowest, lowest + (1 << narrow->bits) - 1), narrow)};
}

Value dequantizeLinear(const Node& node) {
  const Value x = numbersOf(node.item(0));
  const Value given = numbersOf(node.item(1));
  const Value scale = spreadOver(node, widen(given), x);
  const Operand zeroPoint = node.has(2) ? Operand(spreadOver(node, numbersOf(node.item(2)), x)) : 0;
  const Value y = isFloat(x.type()) ? (x - zeroPoint) * scale : dequantize(x, scale, zeroPoint);
  return cast(y, typeAttribute(node, "output_dtype", given.type()));
}

Values dynamicQuantizeLinear(const Node& node) {
  const Value x = node.input(0);
  auto extreme = [&](ww::Combiner combiner) {
    return reshape(reduce(x, combiner, axisRange(0, x.rank())), {});
  };
  const Value low = min(extreme(ww::Combiner::Min), 0);
  const Value high = max(extreme(ww::Combiner::Max), 0);
  const Value scale = where(equal(high, low), 1, (high - low) / 255);
  const Value zeroPoint = cast(round(-low / scale), DataType::U8);
  return {quantize(x, scale, zeroPoint), scale, zeroPoint};
}

/// Shapes a scale or zero point to broadcast to `rank` axes. One of rank 1 runs along `axis`.
Value along(Value parameter, int64_t axis, int64_t rank) {
  if (parameter.count() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? placeAt(parameter, normalizeAxis(axis, rank), rank) : parameter;
}

/// The input `index` minus the input `zeroPoint`, as int32.
Value centred(const Node& node, size_t index, size_t zeroPoint, int64_t axis) {
  const Value x = node.input(index);
  return centred(x, node.has(zeroPoint) ? Operand(along(node.input(zeroPoint), axis, x.rank())) : 0);
}

Value matMulInteger(const Node& node) { return matmul(centred(node, 0, 2, -2), centred(node, 1, 3, -1)); }

Value convInteger(const Node& node) { return convolve(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0)); }

/// Rescales the int32 `sums` of a QLinear operator to its quantized output. The first operand's scale may
/// vary along `firstAxis` of `sums`, and the second's along `secondAxis`.
Value requantize(const Node& node, Value sums, int64_t firstAxis, int64_t secondAxis) {
  auto scale = [&](size_t index, int64_t axis) { return along(widen(node.input(index)), axis, sums.rank()); };
  const Value factor = scale(1, firstAxis) * scale(4, secondAxis) / scale(6, firstAxis);
  return quantize(cast(sums, factor.type()) * factor, 1, along(node.input(7), firstAxis, sums.rank()));
}

Value qLinearMatMul(const Node& node) {
  return requantize(node, matmul(centred(node, 0, 2, -2), centred(node, 3, 5, -1)), -2, -1);
}

Value qLinearConv(const Node& node) {
  return requantize(node, addBias(node, 8, convolve(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0))), 1,
                    1);
}

}  // namespace

void addQuantization(Registry& registry) {
  registry.add("QuantizeLinear", quantizeLinear);
  registry.add("DequantizeLinear", dequantizeLinear);
  registry.add("DynamicQuantizeLinear", dynamicQuantizeLinear);
  registry.add("MatMulInteger", matMulInteger);
  registry.add("ConvInteger", convInteger);
  registry.add("QLinearMatMul", qLinearMatMul);
  registry.add("QLinearConv", qLinearConv);
}

}  // namespace warpweld::importer
