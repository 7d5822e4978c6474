// Pack and Unpack. Codes are the digits of groups, and the groups lie in a stream of bits, the lowest bit
// first. With the attribute `bits`, a group is a single code.

#include <bit>
#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

struct Grouping {
  int64_t radix = 0;
  /// The worth of each digit of a group.
  Shape weights;
  /// The width of a group in the stream.
  int64_t bits = 0;

  int64_t size() const { return std::ssize(weights); }
};

Grouping groupingOf(const Node& node) {
  const bool hasBits = node.hasAttr("bits");
  if (hasBits == node.hasAttr("radix") || hasBits == node.hasAttr("group_size"))
    invalid("it needs either bits, or radix and group_size");
  Grouping grouping{.radix = hasBits ? 1 << std::clamp<int64_t>(node.attr<int64_t>("bits"), 0, 9)
                                     : node.attr<int64_t>("radix")};
  const int64_t size = node.attr("group_size", 1);
  if (grouping.radix < 2 || grouping.radix > 256 || size < 1)
    invalid("its bits, radix or group_size is out of range");
  int64_t power = 1;
  while (grouping.size() < size) {
    grouping.weights.push_back(power);
    if (__builtin_mul_overflow(power, grouping.radix, &power)) invalid("its groups are wider than 63 bits");
  }
  grouping.bits = std::bit_width(static_cast<uint64_t>(power - 1));
  return grouping;
}

int64_t wordBits(DataType type) {
  if (type != DataType::U8 && type != DataType::U32)
    invalid(std::format("its words cannot be {}", nameOf(type)));
  return type == DataType::U8 ? 8 : 32;
}

/// Exchanges the node's axis with the last.
Value swapAxes(const Node& node, Value x) {
  Shape order = axisRange(0, x.rank());
  std::swap(order[x.axis(node.attr("axis", -1))], order.back());
  return transpose(x, order);
}

Value padEnd(Value x, const Extent& amount) {
  Extents high(x.rank());
  high.back() = amount;
  return pad(x, Extents(x.rank()), high, ww::PadMode::Constant, 0);
}

/// Reads the last axis of `fields`, each `from` bits wide, as `count` fields of `to` bits. Both are int64.
Value recut(Value fields, int64_t from, int64_t to, const Extent& count) {
  const int64_t overlapping = ceilDiv(to + from - 1, from);
  const Value padded = padEnd(fields, overlapping);
  const Value firstBit = fields.graph().iota(DataType::I64, {count}, 0) * to;
  Value result = fields.graph().integer(0);
  for (int64_t k = 0; k < overlapping; ++k) {
    const Value field = take(padded, fields.rank() - 1, firstBit / from + k);
    // A shift by a negative count gives 0.
    const Value offset = k * from - firstBit % from;
    result = result | shiftLeft(field, offset) | shiftRight(field, -offset);
  }
  return result & fields.graph().integer(static_cast<int64_t>((uint64_t{1} << to) - 1));
}

Value pack(const Node& node) {
  const Grouping grouping = groupingOf(node);
  const DataType type = dataTypeFromOnnx(node.attr("output_type", onnxCodeOf(DataType::U8)));
  const Value codes = cast(swapAxes(node, node.input(0)), DataType::I64);
  const Extent groups = ceilDiv(codes.extent(-1), grouping.size());
  Extents shape = codes.extents();
  shape.back() = groups;
  shape.emplace_back(grouping.size());
  const Value digits = reshape(padEnd(codes, groups * grouping.size() - codes.extent(-1)), shape);
  const Value numbers = squeeze(sum(digits * node.graph().integers(grouping.weights), {-1}), -1);
  return swapAxes(node, cast(recut(numbers, grouping.bits, wordBits(type),
                                   ceilDiv(groups * grouping.bits, wordBits(type))),
                             type));
}

Value unpack(const Node& node) {
  const Grouping grouping = groupingOf(node);
  const Value words = swapAxes(node, node.input(0));
  const Extent count = node.extent(1);
  if (!requireAtLeast(count, 0) || !requireAtLeast(maxElements, count)) invalid("its count is out of range");
  const Extent groups = ceilDiv(count, grouping.size());
  if (!requireEqual(words.extent(-1), ceilDiv(groups * grouping.bits, wordBits(words.type()))))
    invalid(std::format("{} does not hold {} codes", node.input(0).describe(), count.actual()));
  const Value numbers = recut(cast(words, DataType::I64), wordBits(words.type()), grouping.bits, groups);
  Extents shape = words.extents();
  shape.back() = groups * grouping.size();
  const Value digits = unsqueeze(numbers, -1) / node.graph().integers(grouping.weights) % grouping.radix;
  return swapAxes(node, cast(slice(reshape(digits, shape), -1, 0, count), DataType::U8));
}

}  // namespace

void addPacking(Registry& registry) {
  registry.add("Pack", pack).takes(1, "axis bits group_size output_type radix");
  registry.add("Unpack", unpack, {.constant = {1}}).takes(2, "axis bits group_size radix");
}

}  // namespace warpweld::importer
