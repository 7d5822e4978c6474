// Conversions between element types.

#include "compiler/onnx/narrow_values.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

Items castNode(const Node& node) {
  const Value x = numbersOf(node.item(0));
  const auto code = node.attr<int64_t>("to");
  if (const NarrowType* narrow = narrowTypeFromOnnx(code)) return {castToNarrow(node, x, *narrow)};
  return {cast(x, dataTypeFromOnnx(code))};
}

Items castLike(const Node& node) {
  const Value x = numbersOf(node.item(0));
  if (const NarrowType* narrow = node.item(1).narrowType()) return {castToNarrow(node, x, *narrow)};
  return {cast(x, node.input(1).type())};
}

Items bitCast(const Node& node) {
  const auto asNumber = [](DataType type) { return type == DataType::Bool ? DataType::U8 : type; };
  const NarrowType* from = node.item(0).narrowType();
  const NarrowType* to = narrowTypeFromOnnx(node.attr<int64_t>("to"));
  if ((from != nullptr ? from->bits : 8) != (to != nullptr ? to->bits : 8))
    invalid("its types differ in width");
  const Value x = cast(node.item(0).codes(), asNumber(node.item(0).codes().type()));
  const DataType type = to != nullptr ? to->codeType() : dataTypeFromOnnx(node.attr<int64_t>("to"));
  const Value y =
      node.graph().create(ww::BitcastOp::getOperationName(), asNumber(type), x.extents(), {&x, 1});
  return {to != nullptr ? narrowInput(y, *to) : cast(y, type)};
}

}  // namespace

void addCasts(Registry& registry) {
  registry.add("BitCast", bitCast);
  registry.add("Cast", castNode);
  registry.add("CastLike", castLike, {.shapeOnly = {1}});
}

}  // namespace warpweld::importer
