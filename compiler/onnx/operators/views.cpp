// Operators that rearrange elements in a way that is known when compiling.

#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

Shape required(const Node& node, std::string_view name, size_t index) {
  auto list = node.integers(name, index);
  if (!list) invalid(std::format("its {} is missing", name));
  return *std::move(list);
}

Value reshapeNode(const Node& node) {
  const Value x = node.input(0);
  Shape shape = required(node, "shape", 1);
  const std::string misfit = std::format("{} cannot take the shape {}", x.describe(), describe(shape));
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == 0 && !node.flag("allowzero")) extent = x.dim(static_cast<int64_t>(axis));
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    if (std::ranges::min(shape) <= 0 || x.size() % elementCount(shape) != 0) invalid(misfit);
    *open = x.size() / elementCount(shape);
  }
  return reshape(x, shape);
}

Value flatten(const Node& node) {
  const Value x = node.input(0);
  const Shape shape = x.shape();
  const int64_t given = node.attr("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return reshape(x,
                 {elementCount(std::span(shape).first(axis)), elementCount(std::span(shape).subspan(axis))});
}

Value squeezeNode(const Node& node) {
  const Value x = node.input(0);
  const Shape axes = distinctAxes(node.integers("axes", 1).value_or(Shape()), x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool listed = llvm::is_contained(axes, axis);
    if (listed && x.dim(axis) != 1)
      invalid(std::format("axis {} of {} does not have the extent 1", axis, x.describe()));
    if (axes.empty() ? x.dim(axis) != 1 : !listed) shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Value unsqueezeNode(const Node& node) {
  Shape shape = node.input(0).shape();
  Shape axes = required(node, "axes", 1);
  axes = distinctAxes(axes, std::ssize(shape) + std::ssize(axes));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(node.input(0), shape);
}

Value transposeNode(const Node& node) {
  Shape reversed = axisRange(0, node.input(0).rank());
  std::ranges::reverse(reversed);
  return transpose(node.input(0), node.attr("perm", reversed));
}

Value expand(const Node& node) {
  return broadcast(node.input(0), broadcastShape(node.input(0).shape(), node.integers(1)));
}

Value tile(const Node& node) {
  const Value x = node.input(0);
  Shape repeats(x.rank(), 1);
  if (node.opset() < 6) {
    repeats[x.axis(node.integer(2))] = node.integer(1);
  } else {
    repeats = node.integers(1);
  }
  if (std::ssize(repeats) != x.rank())
    invalid(std::format("{} cannot repeat {}", describe(repeats), x.describe()));
  Shape single;
  Shape repeated;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) single.push_back(1);
    if (repeats[axis] != 1) repeated.push_back(repeats[axis]);
    if (repeats[axis] != 1 && x.dim(axis) == 1) continue;
    single.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
  }
  const Value copies = broadcast(reshape(x, single), repeated);
  Shape shape = x.shape();
  for (auto [extent, count] : llvm::zip(shape, repeats)) extent *= count;
  return reshape(copies, shape);
}

Value sliceNode(const Node& node) {
  const Value x = node.input(0);
  const Shape starts = required(node, "starts", 1);
  const Shape ends = required(node, "ends", 2);
  const Shape axes =
      distinctAxes(node.integers("axes", 3).value_or(axisRange(0, std::ssize(starts))), x.rank());
  const Shape steps = node.has(4) ? node.integers(4) : Shape(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()})) {
    invalid("its starts, ends, axes and steps differ in length");
  }
  Shape first(x.rank(), 0);
  Shape strides(x.rank(), 1);
  Shape shape = x.shape();
  for (auto [axis, start, end, givenStep] : llvm::zip(axes, starts, ends, steps)) {
    if (givenStep == 0) invalid("it has a step of 0");
    const int64_t extent = shape[axis];
    if (extent == 0) continue;
    const int64_t step = std::clamp(givenStep, -extent, extent);
    const int64_t back = step < 0 ? 1 : 0;
    first[axis] = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, extent - back);
    const int64_t last = std::clamp(end < 0 ? end + extent : end, -back, extent - back);
    shape[axis] =
        std::max<int64_t>(ceilDiv(step < 0 ? first[axis] - last : last - first[axis], std::abs(step)), 0);
    strides[axis] = shape[axis] > 1 ? step : 1;
  }
  return slice(x, first, strides, shape);
}

Values split(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = node.attr("axis", 0);
  const auto count = static_cast<int64_t>(node.outputCount());
  if (count == 0 || node.attr("num_outputs", count) != count)
    invalid("num_outputs is not its number of outputs");
  Shape lengths = node.integers("split", 1).value_or(Shape());
  if (lengths.empty()) {
    const int64_t each = ceilDiv(x.dim(axis), count);
    for (int64_t i = 0; i < count; ++i)
      lengths.push_back(std::clamp<int64_t>(x.dim(axis) - i * each, 0, each));
  }
  if (std::ssize(lengths) != count || std::ranges::min(lengths) < 0 ||
      std::ranges::max(lengths) > x.dim(axis) || std::reduce(lengths.begin(), lengths.end()) != x.dim(axis)) {
    invalid(
        std::format("{} does not split axis {} of {} in {}", describe(lengths), axis, x.describe(), count));
  }
  Values parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start += length;
  }
  return parts;
}

Value padNode(const Node& node) {
  using enum ww::PadMode;
  const Value x = node.input(0);
  const Shape amounts = required(node, node.opset() < 2 ? "paddings" : "pads", 1);
  const Shape axes = node.has(3) ? distinctAxes(node.integers(3), x.rank()) : axisRange(0, x.rank());
  if (amounts.size() != 2 * axes.size()) {
    invalid(std::format("the pads {} do not fit {} axes", describe(amounts), axes.size()));
  }
  Shape low(x.rank());
  Shape high(x.rank());
  for (auto [i, axis] : llvm::enumerate(axes)) {
    low[axis] = amounts[i];
    high[axis] = amounts[axes.size() + i];
  }
  const auto mode = node.choice<ww::PadMode>(
      "mode", {{"constant", Constant}, {"edge", Edge}, {"reflect", Reflect}, {"wrap", Wrap}});
  const bool hasValue = node.has(2) && node.input(2).size() > 0;
  return pad(x, low, high, mode, hasValue ? Operand(node.input(2)) : Operand(node.attr("value", 0.0)));
}

int64_t blockSize(const Node& node) {
  const auto size = node.attr<int64_t>("blocksize");
  if (size <= 0 || size > maxWindowExtent) invalid(std::format("blocksize is {}", size));
  return size;
}

Value depthToSpace(const Node& node) {
  const Value x = node.input(0, 4);
  const int64_t b = blockSize(node);
  const int64_t channels = x.dim(1) / (b * b);
  const Value blocks =
      node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
          ? transpose(reshape(x, {x.dim(0), b, b, channels, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.dim(0), channels, b, b, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {x.dim(0), channels, x.dim(2) * b, x.dim(3) * b});
}

Value spaceToDepth(const Node& node) {
  const Value x = node.input(0, 4);
  const int64_t b = blockSize(node);
  const Value blocks = reshape(x, {x.dim(0), x.dim(1), x.dim(2) / b, b, x.dim(3) / b, b});
  return reshape(transpose(blocks, {0, 3, 5, 1, 2, 4}),
                 {x.dim(0), x.dim(1) * b * b, x.dim(2) / b, x.dim(3) / b});
}

}  // namespace

void addViews(Registry& registry) {
  registry.add("Reshape", reshapeNode, {.constant = {1}});
  registry.add("Flatten", flatten);
  registry.add("Squeeze", squeezeNode, {.constant = {1}});
  registry.add("Unsqueeze", unsqueezeNode, {.constant = {1}});
  registry.add("Transpose", transposeNode);
  registry.add("Expand", expand, {.constant = {1}});
  registry.add("Tile", tile, {.constant = {1, 2}});
  registry.add("Slice", sliceNode, {.constant = {1, 2, 3, 4}});
  registry.add("Split", split, {.constant = {1}});
  registry.add("Pad", padNode, {.constant = {1, 3}});
  registry.add("Concat", [](const Node& node) {
    return concat(node.inputs(), node.opset() < 4 ? node.attr("axis", 1) : node.attr<int64_t>("axis"));
  });
  registry.add("DepthToSpace", depthToSpace);
  registry.add("SpaceToDepth", spaceToDepth);
  registry.addFunctionBody("CenterCropPad", {.constant = {1}});
}

}  // namespace warpweld::importer
