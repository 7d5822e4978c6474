// The sampling plug-ins of MMCV, MMDeploy and TensorRT, as the standard operators that they stand for.

#include <cmath>
#include <format>

#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer::plugins {
namespace {

/// The name of a mode that the attribute gives as PyTorch's number for it.
std::string numberedMode(const Node& node, std::string_view attribute,
                         const std::array<const char*, 3>& names) {
  const int64_t number = node.attr(attribute, 0);
  if (number < 0 || number >= std::ssize(names))
    invalid(std::format("{} is {}, but must be from 0 to 2", attribute, number));
  return names.at(number);
}

/// A GridSample that a script has only renamed keeps its modes as text.
Value gridSampler(const Node& node) {
  Attributes attributes = node.definition().attributes;
  if (!node.hasAttr("mode"))
    attributes["mode"] = numberedMode(node, "interpolation_mode", {"linear", "nearest", "cubic"});
  if (!std::holds_alternative<std::string>(attributes["padding_mode"]))
    attributes["padding_mode"] = numberedMode(node, "padding_mode", {"zeros", "border", "reflection"});
  return node.call("GridSample", {node.input(0), node.input(1)}, attributes);
}

/// An attribute with a number for the height and one for the width, or one for both.
Shape pairOf(const Node& node, const std::string& name, int64_t otherwise) {
  const Attributes& attributes = node.definition().attributes;
  const bool isList = node.hasAttr(name) && std::holds_alternative<Shape>(attributes.at(name));
  const Shape list = isList ? node.attr<Shape>(name) : Shape{node.attr<int64_t>(name, otherwise)};
  // MMDeploy writes a deformable conv's padding as (height, height, width, width).
  if (list.size() == 4 && list[0] == list[1] && list[2] == list[3]) return {list[0], list[2]};
  if (list.size() != 1 && list.size() != 2)
    invalid(std::format("{} is {}, but must have 2 entries", name, describe(list)));
  return {list.front(), list.back()};
}

/// The plug-ins' documents and their exporters spell the two numbers of groups differently. `im2col_step`
/// only tunes their kernels, and `bias` repeats whether there is one.
Value deformConv(const Node& node, Value filter, Value bias, Value mask) {
  if (node.flag("bias") && !bias) invalid("bias is set, but it has no such input");
  const Shape padding = pairOf(node, "padding", 0);
  const int64_t offsetGroups =
      node.attr("deform_groups", node.attr("deformable_groups", node.attr("deformable_group", 1)));
  return node.call("DeformConv", {node.input(0, 4), filter, node.input(1), bias, mask},
                   {{"strides", pairOf(node, "stride", 1)},
                    {"dilations", pairOf(node, "dilation", 1)},
                    {"pads", joined(padding, padding)},
                    {"group", node.attr("groups", node.attr("group", 1))},
                    {"offset_group", offsetGroups}});
}

/// Deformable DETR's attention, as [batch, queries, heads, depth]: for each head of each query, a weighted
/// sum of a few points on each level of a pyramid. The levels lie one after the other in the first input.
Value deformableAttention(const Node& node, Value features) {
  const Extents sizes = node.extents(1);
  const Extents starts = node.extents(2);
  const Value points = widen(node.input(3, 6));
  const Value shares = widen(node.input(4, 5));
  const int64_t levels = points.dim(3);
  if (features.rank() != 4 || levels == 0 || std::ssize(sizes) != 2 * levels ||
      std::ssize(starts) != levels ||
      !std::ranges::equal(points.extents(), joined(shares.extents(), Extents{2}), requireEqual)) {
    invalid(std::format("the points {} and the weights {} do not fit {} in the levels {}", points.describe(),
                        shares.describe(), features.describe(), describe(sizes)));
  }
  const Extent batch = features.extent(0);
  const Extent heads = features.extent(2);
  const Extent depth = features.extent(3);
  const Extent queries = points.extent(1);
  Value total;
  for (int64_t level = 0; level < levels; ++level) {
    const Extent height = sizes[2 * level];
    const Extent width = sizes[2 * level + 1];
    const std::string failure = "a level lies outside its features";
    if (!requireAtLeast(min(min(height, width) - 1, starts[level]), 0, failure) ||
        !requireAtLeast(features.extent(1), starts[level] + height * width, failure))
      invalid(failure);
    const Value pixels = transpose(slice(features, 1, starts[level], height * width), {0, 2, 3, 1});
    const Value grid = reshape(transpose(select(points, 3, level), {0, 2, 1, 3, 4}),
                               {batch * heads, queries, points.extent(4), 2});
    const Value samples =
        node.call("GridSample", {reshape(pixels, {batch * heads, depth, height, width}), 2 * grid - 1});
    const Value weights = reshape(transpose(select(shares, 3, level), {0, 2, 1, 3}),
                                  {batch * heads, 1, queries, points.extent(4)});
    const Value term = sum(samples * weights, {3});
    total = total ? total + term : term;
  }
  return transpose(reshape(total, {batch, heads, depth, queries}), {0, 3, 1, 2});
}

Value deformableAttentionWithJoinedHeads(const Node& node, Value features) {
  const Value y = deformableAttention(node, features);
  return reshape(y, {y.extent(0), y.extent(1), y.extent(2) * y.extent(3)});
}

/// The rows (image, x1, y1, x2, y2) of the input `index`, as boxes and the numbers of their images.
std::pair<Value, Value> regionsOf(const Node& node, size_t index) {
  const Value rows = node.input(index, 2);
  if (!requireEqual(rows.extent(1), 5)) invalid(rows.describe() + " must have five numbers for each region");
  return {slice(rows, 1, 1, 4), cast(select(rows, 1, 0), DataType::I64)};
}

/// MMCV's maximum is that of the interpolated samples, where ONNX's is that of their weighted pixels. So each
/// sample gets a bin of its own here, and those are pooled.
Value alignRegions(const Node& node, Value x, Value boxes, Value images, double scale, bool takesMaximum) {
  const int64_t ratio = node.attr("sampling_ratio", 0);
  if (takesMaximum && ratio <= 0)
    unsupported("it takes the maximum with sampling_ratio=0: export it with a fixed sampling_ratio");
  const int64_t split = takesMaximum ? std::min<int64_t>(ratio, INT16_MAX) : 1;
  const auto bins = [&](std::string_view name) {
    return std::clamp<int64_t>(node.attr<int64_t>(name), 0, INT32_MAX) * split;
  };
  const Value y = node.call(
      "RoiAlign", {x, boxes, images},
      {{"output_height", bins("output_height")},
       {"output_width", bins("output_width")},
       {"sampling_ratio", takesMaximum ? 1 : ratio},
       {"spatial_scale", scale},
       {"coordinate_transformation_mode", node.flag("aligned", true) ? "half_pixel" : "output_half_pixel"}});
  if (!takesMaximum) return y;
  return node.call("MaxPool", {y}, {{"kernel_shape", Shape{split, split}}, {"strides", Shape{split, split}}});
}

Value roiAlign(const Node& node) {
  const auto [boxes, images] = regionsOf(node, 1);
  return alignRegions(node, node.input(0), boxes, images, node.attr("spatial_scale", 1.0),
                      node.choice<bool>("mode", {{"avg", false}, {"max", true}}));
}

/// Pools each region from one level of a pyramid: the first up to twice `finest_scale`, and the next each
/// time that the root of its area doubles.
Value multiLevelRoiAlign(const Node& node) {
  const auto strides = node.attr<std::vector<double>>("featmap_strides");
  if (strides.size() + 1 != node.items().size()) invalid("it needs one of featmap_strides for each level");
  const auto [given, images] = regionsOf(node, 0);
  Value boxes = widen(given);
  const Value low = slice(boxes, 1, 0, 2);
  const Value high = slice(boxes, 1, 2, 2);
  const Value size =
      sqrt(slice(high - low, 1, 0, 1) * slice(high - low, 1, 1, 1)) / node.attr("finest_scale", 56) + 1e-6;
  if (const double factor = node.attr("roi_scale_factor", -1.0); factor > 0) {
    const Value reach = (high - low + 1) * (factor / 2) - 0.5;
    boxes = concat({(low + high) * 0.5 - reach, (low + high) * 0.5 + reach}, 1);
  }
  Value level = node.graph().splat(DataType::I32, size.extents(), 0);
  for (size_t index = 1; index < strides.size(); ++index)
    level = level + cast(size >= std::ldexp(1, static_cast<int>(index)), DataType::I32);
  Value y;
  for (const auto [index, stride] : llvm::enumerate(strides)) {
    // On the other levels, a region is a point outside the image, which reads nothing.
    const Value isHere = equal(level, index);
    const Value pooled = alignRegions(node, node.input(index + 1), where(isHere, boxes, -8 * stride), images,
                                      1 / stride, node.attr("pool_mode", 1) == 0);
    y = y ? where(placeAt(isHere, 0, 4), pooled, y) : pooled;
  }
  if (!y) invalid("it has no levels");
  return y;
}

}  // namespace

void addSamplers(Registry& registry) {
  for (const char* name : {"grid_sampler", "GridSample3D"})
    registry.add(name, gridSampler).takes(2, "align_corners interpolation_mode mode padding_mode");
  const std::string conv =
      "bias deform_groups deformable_group deformable_groups dilation group groups im2col_step padding "
      "stride";
  registry
      .add("MMCVDeformConv2d",
           [](const Node& node) { return deformConv(node, node.input(2), node.optional(3), {}); })
      .takes(4, conv);
  for (const char* name : {"MMCVModulatedDeformConv2d", "ModulatedDeformConv2d"}) {
    registry
        .add(
            name,
            [](const Node& node) { return deformConv(node, node.input(3), node.optional(4), node.input(2)); })
        .takes(5, conv);
  }
  registry.addFormula("MultiscaleDeformableAttnPlugin_TRT", deformableAttention).takes(5);
  registry.addFormula("MMCVMultiScaleDeformableAttention", deformableAttentionWithJoinedHeads)
      .takes(5, "im2col_step");
  for (const char* name : {"MMCVRoIAlign", "MMCVRoiAlign"})
    registry.add(name, roiAlign)
        .takes(2, "aligned mode output_height output_width sampling_ratio spatial_scale");
  registry.add("MMCVMultiLevelRoiAlign", multiLevelRoiAlign)
      .takes(anyNumber,
             "aligned featmap_strides finest_scale output_height output_width pool_mode roi_scale_factor "
             "sampling_ratio");
}

}  // namespace warpweld::importer::plugins
