#include "compiler/onnx/operators/window.hpp"

#include <format>

#include "compiler/onnx/limits.hpp"

namespace warpweld::importer {
namespace {

enum class AutoPad : uint8_t { Explicit, Valid, SameUpper, SameLower };

AutoPad autoPad(const Node& node) {
  using enum AutoPad;
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", Explicit},
                                           {"", Explicit},
                                           {"VALID", Valid},
                                           {"SAME_UPPER", SameUpper},
                                           {"SAME_LOWER", SameLower}});
}

Shape checked(std::string_view name, Shape list, size_t count, int64_t least) {
  if (list.size() != count)
    invalid(std::format("{} is {}, but must have {} entries", name, describe(list), count));
  if (llvm::any_of(list, [&](int64_t entry) { return entry < least || entry > maxWindowExtent; })) {
    invalid(std::format("{} is {}, but its entries must be from {} to {}", name, describe(list), least,
                        maxWindowExtent));
  }
  return list;
}

/// The attribute `name`: `count` integers, for which `least` is both the minimum and the default.
Shape listAttribute(const Node& node, std::string_view name, size_t count, int64_t least) {
  const Shape list = node.attr(name, Shape());
  return checked(name, list.empty() ? Shape(count, least) : list, count, least);
}

Window explicitWindow(const Node& node, size_t axes, const Shape& kernel) {
  const Shape pads =
      autoPad(node) == AutoPad::Explicit ? listAttribute(node, "pads", 2 * axes, 0) : Shape(2 * axes);
  return {.kernel = checked("the kernel's shape", kernel, axes, 1),
          .strides = listAttribute(node, "strides", axes, 1),
          .dilations = listAttribute(node, "dilations", axes, 1),
          .low = llvm::ArrayRef(pads).take_front(axes).vec(),
          .high = llvm::ArrayRef(pads).take_back(axes).vec()};
}

bool isSame(AutoPad mode) { return mode == AutoPad::SameUpper || mode == AutoPad::SameLower; }

/// Splits `total` padding between the ends of `axis`. An odd pixel goes last for SAME_UPPER, and else first.
void sharePadding(Window& window, size_t axis, Extent total, AutoPad mode) {
  total = max(total, 0);
  window.low[axis] = mode == AutoPad::SameUpper ? floorDiv(total, 2) : ceilDiv(total, 2);
  window.high[axis] = total - window.low[axis];
}

}  // namespace

Extents spatialExtents(Value image) {
  if (image.rank() < 3) invalid(image.describe() + " has no spatial axis after its batch and channels");
  return image.extents().slice(2, image.rank());
}

Window slidingWindow(const Node& node, const Extents& image, const Shape& kernel) {
  Window window = explicitWindow(node, image.size(), kernel);
  const AutoPad mode = autoPad(node);
  for (auto [axis, extent] : llvm::enumerate(image)) {
    const int64_t stride = window.strides[axis];
    if (isSame(mode)) {
      sharePadding(window, axis, (ceilDiv(extent, stride) - 1) * stride + window.reach(axis) - extent, mode);
    }
    const Extent travel = extent + window.low[axis] + window.high[axis] - window.reach(axis);
    Extent count = isSame(mode) ? ceilDiv(extent, stride) : floorDiv(travel, stride) + 1;
    // Rounding up adds no window that would start beyond the image.
    if (node.flag("ceil_mode") && mode == AutoPad::Explicit) {
      count = ceilDiv(travel, stride) + 1;
      count -= min(max((count - 1) * stride - extent - window.low[axis] + 1, 0), 1);
    }
    const std::string failure =
        std::format("the kernel {} is larger than the padded image {}", describe(kernel), describe(image));
    if (!requireAtLeast(mayBeZero(extent) ? max(count, 0) : count, min(extent, 1), failure) && extent != 0)
      invalid(failure);
    window.output.push_back(max(count, 0));
  }
  return window;
}

Window transposedWindow(const Node& node, const Extents& image, const Shape& kernel) {
  Window window = explicitWindow(node, image.size(), kernel);
  const AutoPad mode = autoPad(node);
  const Shape extra = listAttribute(node, "output_padding", image.size(), 0);
  Shape wanted = node.attr("output_shape", Shape());
  if (wanted.size() == image.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) checked("output_shape", wanted, image.size(), 0);
  for (auto [axis, extent] : llvm::enumerate(image)) {
    const Extent full = (extent - 1) * window.strides[axis] + window.reach(axis) + extra[axis];
    Extent count = full - window.low[axis] - window.high[axis];
    if (!wanted.empty() || isSame(mode)) {
      count = wanted.empty() ? extent * window.strides[axis] : wanted[axis];
      sharePadding(window, axis, full - count, mode);
    }
    window.output.push_back(count);
  }
  return window;
}

Value convolve(const Node& node, Value x, Value filter, bool transposed) {
  const int64_t groups = node.attr("group", 1);
  const Extents image = spatialExtents(x);
  if (filter.rank() != x.rank() || filter.type() != x.type() || groups <= 0 || groups > maxWindowExtent ||
      filter.dim(0) % groups != 0 ||
      !requireEqual(x.extent(1), transposed ? filter.dim(0) : filter.dim(1) * groups)) {
    invalid(
        std::format("the filter {} does not fit {} with group={}", filter.describe(), x.describe(), groups));
  }
  const Shape kernel = spatialExtents(filter).fixed();
  if (const Shape stated = node.attr("kernel_shape", kernel); stated != kernel) {
    invalid(std::format("kernel_shape is {}, but the filter is {}", describe(stated), filter.describe()));
  }
  Window window = transposed ? transposedWindow(node, image, kernel) : slidingWindow(node, image, kernel);
  if (!transposed && !window.low.isConstant()) {
    // SAME padding with a stride depends on the image's extent, and a conv's is a constant.
    x = pad(x, joined({0, 0}, window.low), joined({0, 0}, window.high), ww::PadMode::Constant, 0);
    window.low = Extents(image.size());
  }
  x = conform(x,
              joined({x.extent(0), transposed ? filter.dim(0) : filter.dim(1) * groups}, spatialExtents(x)));
  const Extents shape =
      joined({x.extent(0), transposed ? filter.dim(1) * groups : filter.dim(0)}, window.output);
  // A transposed conv's kernel takes each phase of its stride to have an output.
  Extents computed = shape;
  for (size_t axis = 0; transposed && axis < image.size(); ++axis) {
    const Extent shortest = window.output[axis] - (image[axis] - 1) * window.strides[axis];
    if (window.output[axis].dependsOnData() && !isAtLeast(shortest, window.strides[axis]))
      computed[axis + 2] = max(window.output[axis], window.strides[axis]);
  }
  const Value y = x.graph().create<ww::ConvOp>(x.type(), computed, x.ir(), filter.ir(),
                                               /*zero=*/mlir::Value(), window.strides, window.dilations,
                                               window.low.fixed(), static_cast<uint64_t>(groups), transposed);
  return slice(y, Extents(y.rank()), Shape(y.rank(), 1), shape);
}

Value addBias(const Node& node, size_t index, Value y) {
  if (!node.has(index)) return y;
  const Value bias = node.input(index, 1);
  if (!requireEqual(bias.count(), y.extent(1)))
    invalid(std::format("the bias {} does not fit {} channels", bias.describe(), y.dim(1)));
  return y + placeAt(bias, 1, y.rank());
}

}  // namespace warpweld::importer
