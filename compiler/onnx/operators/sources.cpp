// Operators that make a tensor from attributes or shapes, or hand one on.

#include <cmath>
#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/narrow_values.hpp"
#include "compiler/onnx/registry.hpp"
#include "compiler/onnx/tensor_proto.hpp"

namespace warpweld::importer {
namespace {

Item tensorAttribute(const Node& node, const std::string& name) {
  if (node.hasAttr(name) && std::holds_alternative<PackedTensor>(node.definition().attributes.at(name)))
    return narrowConstant(node.graph(), node.attr<PackedTensor>(name));
  return node.graph().constant(node.attr<Tensor>(name));
}

Item constant(const Node& node) {
  Graph& graph = node.graph();
  if (node.hasAttr("value_int")) return graph.integer(node.attr<int64_t>("value_int"));
  if (node.hasAttr("value_ints")) return graph.integers(node.attr<Shape>("value_ints"));
  if (node.hasAttr("value_float")) return graph.splat(DataType::F32, {}, node.attr<double>("value_float"));
  if (node.hasAttr("value_floats")) {
    const auto numbers = node.attr<std::vector<double>>("value_floats");
    return graph.constant(DataType::F32, {std::ssize(numbers)}, numbers);
  }
  if (node.hasAttr("value_string") || node.hasAttr("value_strings")) unsupported("strings are not supported");
  return tensorAttribute(node, node.hasAttr("sparse_value") ? "sparse_value" : "value");
}

Items constantOfShape(const Node& node) {
  if (!node.hasAttr("value")) return {node.graph().splat(DataType::F32, node.extents(0), 0)};
  const Item value = tensorAttribute(node, "value");
  return {Item::narrow(broadcast(reshape(value.codes(), {}), node.extents(0)), value.narrowType())};
}

Value shape(const Node& node) {
  const Extents all = node.item(0).codes().extents();
  const int64_t rank = std::ssize(all);
  auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = place(node.attr("start", 0));
  const int64_t end = std::max(start, place(node.attr("end", rank)));
  return node.graph().integers(all.slice(start, end));
}

Value size(const Node& node) { return node.graph().integer(node.item(0).codes().count()); }

/// A scalar input as an extent, if it is a whole number. A float is one if it is only a cast of an integer.
std::optional<Extent> wholeNumber(const Node& node, size_t index) {
  Value value = node.input(index);
  if (value.count() != 1 || isHalf(value.type())) return std::nullopt;
  if (isFloat(value.type()) && node.graph().isConstant(value) &&
      node.number(index) != std::floor(node.number(index)))
    return std::nullopt;
  if (isFloat(value.type()) && !node.graph().isConstant(value)) {
    if (knownExtents(equal(floor(value), value)) != Extents{1}) return std::nullopt;
  }
  const std::optional<Extents> list = knownExtents(cast(value, DataType::I64));
  return list ? std::optional(list->front()) : std::nullopt;
}

/// The length of a range whose start or limit follows from symbolic extents, if it can stay symbolic.
std::optional<Extent> symbolicRangeLength(const Node& node) {
  const Graph& graph = node.graph();
  if (!graph.dependsOnlyOnExtents(node.input(0)) && !graph.dependsOnlyOnExtents(node.input(1)))
    return std::nullopt;
  const std::optional<Extent> start = wholeNumber(node, 0);
  const std::optional<Extent> limit = wholeNumber(node, 1);
  const std::optional<Extent> delta = wholeNumber(node, 2);
  if (!start || !limit || !delta || *delta == 0 || delta->dependsOnData()) return std::nullopt;
  const Extent distance = delta->fixed() > 0 ? *limit - *start : *start - *limit;
  if (!distance.dependsOnData() && !decideAtLeast(distance, 1)) return 0;
  return ceilDiv(max(distance, 0), max(*delta, -*delta));
}

/// The length of a range whose numbers come from the data.
Extent readRangeLength(const Node& node) {
  Graph& graph = node.graph();
  const bool isWhole = !isFloat(node.input(0).type());
  const auto scalar = [&](size_t i) {
    return reshape(isWhole ? cast(node.input(i), DataType::I64) : widen(node.input(i)), {});
  };
  if (isWhole && graph.isConstant(node.input(2)) && node.integer(2) == 1)
    return max(node.extent(1) - node.extent(0), 0);
  const Value delta = scalar(2);
  const Value span = scalar(1) - scalar(0);
  const Value length = isWhole ? (span + delta - where(delta < 0, -1, graph.integer(1))) / delta
                               : cast(ceil(span / delta), DataType::I64);
  const Extent read = graph.read(where(equal(delta, 0), -1, max(length, 0))).front();
  requireAtLeast(read, 0, "its step is 0");
  return read;
}

Extent rangeLength(const Node& node) {
  if (const std::optional<Extent> length = symbolicRangeLength(node)) return *length;
  if (!llvm::all_of(node.inputs(), [&](Value input) { return node.graph().isKnownBeforeRun(input); }))
    return readRangeLength(node);
  const double delta = node.number(2);
  double length = std::ceil((node.number(1) - node.number(0)) / delta);
  if (node.input(0).type() == DataType::F32) {
    length = std::ceil(static_cast<float>(node.number(1) - node.number(0)) / static_cast<float>(delta));
  } else if (int64_t span = 0; !isFloat(node.input(0).type()) &&
                               !__builtin_sub_overflow(node.integer(1), node.integer(0), &span)) {
    length = std::ceil(static_cast<double>(span) / delta);
  }
  if (delta == 0 || std::isnan(length) || length > static_cast<double>(maxElements)) {
    invalid(
        std::format("there is no range from {} to {} in steps of {}", node.number(0), node.number(1), delta));
  }
  return static_cast<int64_t>(std::max(length, 0.0));
}

Value range(const Node& node) {
  const Value start = reshape(widen(node.input(0)), {});
  Value values = node.graph().iota(start.type(), {rangeLength(node)}, 0);
  if (!node.graph().isConstant(node.input(2)) || node.number(2) != 1)
    values = values * reshape(widen(node.input(2)), {});
  if (!node.graph().isConstant(node.input(0)) || node.number(0) != 0) values = values + start;
  return cast(values, node.input(0).type());
}

Value eyeLike(const Node& node) {
  const Value x = node.input(0, 2);
  const Value diagonal =
      node.graph().iota(DataType::I64, x.extents(), 1) - node.graph().iota(DataType::I64, x.extents(), 0);
  return cast(equal(diagonal, node.attr("k", 0)), dataTypeFromOnnx(node.attr("dtype", onnxCodeOf(x.type()))));
}

Values dropout(const Node& node) {
  const Value x = node.input(0);
  const bool training = node.opset() < 7 ? !node.flag("is_test") : node.has(2) && node.integer(2) != 0;
  if (training && (node.has(1) ? node.number(1) : node.attr("ratio", 0.5)) != 0) {
    unsupported("it is in training mode, which is random: export the model in evaluation mode");
  }
  return {x, node.graph().splat(node.opset() < 10 ? x.type() : DataType::Bool, x.extents(), 1)};
}

}  // namespace

void addSources(Registry& registry) {
  registry.add("Constant", [](const Node& node) { return Items{constant(node)}; });
  registry.add("ConstantOfShape", constantOfShape, {.constant = {0}});
  registry.add("Shape", shape, {.shapeOnly = {0}});
  registry.add("Size", size, {.shapeOnly = {0}});
  registry.add("Range", range, {.constant = {0, 1, 2}});
  registry.add("EyeLike", eyeLike, {.shapeOnly = {0}});
  registry.add("Identity", [](const Node& node) { return Items{node.item(0)}; });
  registry.add("Dropout", dropout, {.constant = {1, 2}});
}

}  // namespace warpweld::importer
