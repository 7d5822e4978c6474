// The random operators. docs/semantics.md says how they are seeded.

#include <cmath>
#include <format>
#include <numbers>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/random_bits.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

/// The start of the node's stream, with 64 bits for each element of `shape`.
Value draw(const Node& node, const Extents& shape) {
  const Value positions = reshape(node.graph().iota(DataType::I64, {shape.product()}, 0), shape);
  return randomBits(node.scope().randomKey(node.definition()), positions);
}

DataType workingType(DataType type) { return type == DataType::F64 ? type : DataType::F32; }

/// The top `count` of 64 `bits` as a fraction from 0 up to but not including 1.
Value fraction(Value bits, int count, DataType type) {
  const Value whole = cast(shiftRight(bits, 64 - count), count < 32 ? DataType::I32 : DataType::I64);
  return cast(whole, type) * std::ldexp(1, -count);
}

/// A fraction with as many bits as `type` holds exactly, so that it never rounds to 1.
Value uniformFraction(const Node& node, const Extents& shape, DataType type) {
  const int count = type == DataType::F64 ? 53 : type == DataType::F32 ? 24 : type == DataType::F16 ? 11 : 8;
  return fraction(draw(node, shape), count, workingType(type));
}

Value uniform(const Node& node, const Extents& shape, DataType type) {
  const double low = node.attr("low", 0.0);
  return uniformFraction(node, shape, type) * (node.attr("high", 1.0) - low) + low;
}

/// The Box-Muller transform. The radius comes from the high bits of a draw, and the angle from its low bits.
Value normal(const Node& node, const Extents& shape, DataType type) {
  const Value bits = draw(node, shape);
  const Value radius = sqrt(-2 * log(fraction(bits, 31, workingType(type)) + std::ldexp(1, -31)));
  const Value angle = fraction(shiftLeft(bits, 32), 24, workingType(type)) * (2 * std::numbers::pi);
  return radius * cos(angle) * node.attr("scale", 1.0) + node.attr("mean", 0.0);
}

/// An operator that takes its shape and type from its input if it has one, and else from its attributes.
template <Value (*Distribution)(const Node&, const Extents&, DataType)>
Value sample(const Node& node) {
  const DataType type =
      dataTypeFromOnnx(node.attr("dtype", onnxCodeOf(node.has(0) ? node.input(0).type() : DataType::F32)));
  if (!isFloat(type)) invalid(std::format("it cannot give {}", nameOf(type)));
  const Extents shape = node.has(0) ? node.input(0).extents() : Extents(node.attr<Shape>("shape"));
  checkExtents(type, shape);
  return cast(Distribution(node, shape, type), type);
}

Value bernoulli(const Node& node) {
  const Value chance = widen(node.input(0));
  return cast(uniformFraction(node, chance.extents(), chance.type()) < chance,
              dataTypeFromOnnx(node.attr("dtype", onnxCodeOf(node.input(0).type()))));
}

/// Each sample is the first class at which the running sum of the weights passes a uniform number. A binary
/// search finds it.
Value multinomial(const Node& node) {
  const Value logits = cast(node.input(0, 2), DataType::F64);
  const Extent classes = logits.extent(1);
  const Extents shape = {logits.extent(0), node.attr("sample_size", 1)};
  checkExtents(DataType::I64, shape);
  if (!requireAtLeast(classes, 1)) invalid("it has no classes");
  const Value sums = cumulative(exp(logits - reduce(logits, ww::Combiner::Max, {1})), ww::Combiner::Sum, 1);
  const Value target = uniformFraction(node, shape, DataType::F64) * slice(sums, 1, classes - 1, 1);
  int64_t step = 1;
  while (!proveOrGuard(2 * step, classes) && step < maxElements) step *= 2;
  const Value row = indicesAlong(node.graph(), shape[0], 0, 2);
  Value passed = node.graph().splat(DataType::I64, shape, 0);
  for (; step > 0; step /= 2) {
    const Value next = min(passed + step, classes);
    passed = where(gather(sums, {row, next - 1}) <= target, next, passed);
  }
  return cast(min(passed, classes - 1), dataTypeFromOnnx(node.attr("dtype", onnxCodeOf(DataType::I32))));
}

}  // namespace

void addRandom(Registry& registry) {
  registry.add("RandomUniform", sample<uniform>);
  registry.add("RandomNormal", sample<normal>);
  registry.add("RandomUniformLike", sample<uniform>, {.shapeOnly = {0}});
  registry.add("RandomNormalLike", sample<normal>, {.shapeOnly = {0}});
  registry.add("Bernoulli", bernoulli);
  registry.add("Multinomial", multinomial);
}

}  // namespace warpweld::importer
