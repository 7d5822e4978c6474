// GridSample, AffineGrid, Resize and Upsample. docs/semantics.md gives the choices made here.

#include <cmath>
#include <format>

#include "compiler/onnx/limits.hpp"
#include "compiler/onnx/operators/gathered_resize.hpp"
#include "compiler/onnx/operators/window.hpp"
#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

using ww::Coordinates;
using ww::Interpolation;
using ww::Rounding;

constexpr double largestSymbolicScale = 1024;

Value gridSample(const Node& node) {
  using enum Interpolation;
  using enum ww::SamplePadding;
  const auto mode = node.choice<Interpolation>(
      "mode",
      {{"linear", Linear}, {"bilinear", Linear}, {"nearest", Nearest}, {"cubic", Cubic}, {"bicubic", Cubic}});
  const auto padding = node.choice<ww::SamplePadding>(
      "padding_mode", {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}});
  Value x = node.input(0);
  Value grid = node.input(1, x.rank());
  if (grid.dim(-1) != std::ssize(spatialExtents(x)) || !requireEqual(grid.extent(0), x.extent(0))) {
    invalid(std::format("the grid {} does not fit {}", grid.describe(), x.describe()));
  }
  if (!isFloat(x.type())) x = cast(x, sizeOf(x.type()) <= 2 ? DataType::F32 : DataType::F64);
  grid = conform(grid, joined({x.extent(0)}, grid.extents().slice(1, grid.rank())));
  const Extents shape = joined({x.extent(0), x.extent(1)}, grid.extents().slice(1, grid.rank() - 1));
  const Value y = node.graph().create<ww::GridSampleOp>(x.type(), shape, x.ir(), grid.ir(), mode, padding,
                                                        node.flag("align_corners"));
  return cast(y, node.input(0).type());
}

/// A sum of products rather than a matmul, so that it fuses into the sampler and is never stored.
Value affineGrid(const Node& node) {
  const Value theta = widen(node.input(0, 3));
  const Extents size = node.extents(1);
  const int64_t axes = std::ssize(size) - 2;
  if ((axes != 2 && axes != 3) ||
      !std::ranges::equal(theta.extents(), Extents{size[0], axes, axes + 1}, requireEqual)) {
    invalid(
        std::format("theta is {}, which does not fit the size {}", node.input(0).describe(), describe(size)));
  }
  Extents coefficients(axes + 2, 1);
  coefficients.front() = theta.extent(0);
  coefficients.back() = axes;
  auto column = [&](int64_t index) { return reshape(slice(theta, 2, index, 1), coefficients); };
  Value grid = column(axes);
  for (int64_t axis = 1; axis <= axes; ++axis) {
    const Extent extent = size[axis + 1];
    const Value index = placeAt(node.graph().iota(theta.type(), {extent}, 0), axis, axes + 2);
    const Extent span = node.flag("align_corners") ? max(extent - 1, 1) : extent;
    grid = grid + column(axes - axis) * ((2 * index - (extent - 1)) / span);
  }
  return cast(grid, node.input(0).type());
}

Interpolation interpolationOf(const Node& node) {
  using enum Interpolation;
  return node.choice<Interpolation>(
      "mode", {{"nearest", Nearest}, {"linear", Linear}, {"bilinear", Linear}, {"cubic", Cubic}});
}

/// What a Resize does to each axis: its new extent, and its scale as a fraction.
struct Scaling {
  explicit Scaling(Value x) : shape(x.extents()), numerators(x.rank(), 1), denominators(x.rank(), 1) {}

  Extents shape;
  /// As in `ww.resize`.
  std::vector<double> numerators;
  std::vector<double> denominators;
};

/// The fraction of small whole numbers that the f32 `number` was rounded from, such as 4 / 5 for 0.8.
/// If there is none, it is `number` / 1.
std::pair<double, double> intendedFraction(double number) {
  constexpr int largestDenominator = 1000;
  for (int denominator = 1; denominator <= largestDenominator; ++denominator) {
    const double numerator = std::round(number * denominator);
    if (static_cast<float>(numerator / denominator) == number) return {numerator, denominator};
  }
  return {number, 1};
}

/// The output extent floor(extent * scale). Where f32 and f64 disagree, the shape that the file declares
/// decides, and otherwise f32 wins with a warning.
Extent scaledExtent(const Node& node, int64_t axis, double scale) {
  const ValueInfo* declared = node.wants(0) ? node.scope().declared(node.definition().outputs[0]) : nullptr;
  const int64_t stated = declared != nullptr && std::ssize(declared->shape) == node.input(0).rank()
                             ? declared->shape[axis].extent
                             : -1;
  const Extent given = node.input(0).extent(axis);
  if (!given.isConstant() && scale > 0 && scale <= largestSymbolicScale && (stated < 0 || scale == 1)) {
    guardOrPin(maxWindowExtent, given);
    const auto [numerator, denominator] = intendedFraction(scale);
    const bool isExact = denominator <= 2 || (numerator == 1 && 1 / scale == denominator);
    const Extent scaled =
        isExact && numerator / denominator == scale
            ? floorDiv(given * static_cast<int64_t>(numerator), static_cast<int64_t>(denominator))
            : scaledInF32(given, static_cast<float>(scale));
    guardOrPin(maxWindowExtent, scaled);
    return scaled;
  }
  const int64_t extent = given.fixed();
  const double exact = static_cast<double>(extent) * scale;
  if (!(scale > 0 && exact <= static_cast<double>(maxElements)))
    invalid(std::format("it has the scale {}", scale));
  const auto inDouble = static_cast<int64_t>(exact);
  const auto inFloat = static_cast<int64_t>(static_cast<float>(exact));
  if (inFloat == inDouble || exact == std::floor(exact)) return inDouble;
  if (stated == inFloat || stated == inDouble) return stated;
  node.warn(std::format(
      "{} times {} is taken as {}, as in PyTorch and ONNX Runtime, though ONNX's tools make it {}: "
      "give sizes rather than scales to settle it",
      extent, static_cast<float>(scale), inFloat, inDouble));
  return inFloat;
}

Scaling fromScales(const Node& node, const Shape& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size())
    invalid(std::format("it has {} scales for {} axes", scales.size(), axes.size()));
  Scaling scaling(node.input(0));
  for (auto [axis, scale] : llvm::zip(axes, scales)) {
    scaling.shape[axis] = scaledExtent(node, axis, scale);
    // Nearest divides by the f32 scale itself. An interpolation would turn the scale's rounding error into
    // a tiny weight for a pixel that it should not read.
    std::tie(scaling.numerators[axis], scaling.denominators[axis]) =
        interpolationOf(node) == Interpolation::Nearest ? std::pair(scale, 1.0) : intendedFraction(scale);
  }
  return scaling;
}

Scaling fromSizes(const Node& node, const Shape& axes, const Extents& sizes) {
  const Value x = node.input(0);
  if (sizes.size() != axes.size())
    invalid(std::format("it has {} sizes for {} axes", sizes.size(), axes.size()));
  checkExtents(x.type(), sizes);
  Scaling scaling(x);
  const int direction =
      node.choice<int>("keep_aspect_ratio_policy", {{"stretch", 0}, {"not_larger", 1}, {"not_smaller", -1}});
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    scaling.shape[axis] = size;
    const bool isFixed = direction != 0 || (size.isConstant() && x.extent(axis).isConstant());
    scaling.numerators[axis] = isFixed ? static_cast<double>(size.fixed()) : 0;
    scaling.denominators[axis] = isFixed ? static_cast<double>(x.dim(axis)) : 0;
  }
  if (direction == 0 || axes.empty() || x.isEmpty()) return scaling;
  const int64_t deciding = std::ranges::min(axes, {}, [&](int64_t axis) {
    return direction * scaling.numerators[axis] / scaling.denominators[axis];
  });
  const double numerator = scaling.numerators[deciding];
  const double denominator = scaling.denominators[deciding];
  for (const int64_t axis : axes) {
    const double extent = std::round(static_cast<double>(x.dim(axis)) * numerator / denominator);
    scaling.shape[axis] = static_cast<int64_t>(std::min(extent, 2.0 * maxElements));
    scaling.numerators[axis] = numerator;
    scaling.denominators[axis] = denominator;
  }
  return scaling;
}

/// The start of the crop on every axis, and then its end on every axis.
std::vector<double> regionOfInterest(const Node& node, const Shape& axes) {
  const int64_t rank = node.input(0).rank();
  std::vector<double> region(rank, 0);
  region.resize(2 * rank, 1);
  const std::vector<double> given = node.has(1) ? node.numbers(1) : std::vector<double>();
  if (given.empty()) return region;
  if (given.size() != 2 * axes.size() ||
      !llvm::all_of(given, [](double bound) { return std::isfinite(bound); })) {
    invalid(std::format("roi must be {} finite numbers", 2 * axes.size()));
  }
  const auto intended = [](double bound) {
    const auto [numerator, denominator] = intendedFraction(bound);
    return numerator / denominator;
  };
  for (auto [i, axis] : llvm::enumerate(axes)) {
    region[axis] = intended(given[i]);
    region[rank + axis] = intended(given[axes.size() + i]);
  }
  return region;
}

void warnOfPytorchAntialias(const Node& node, Interpolation mode) {
  if (node.scope().model().metadata.producer != "pytorch") return;
  if (!node.flag("exclude_outside")) {
    node.warn(
        "it has antialias=1 and exclude_outside=0, so its borders will differ from PyTorch's: "
        "set exclude_outside=1 to match PyTorch");
  }
  if (mode == Interpolation::Cubic && node.attr("cubic_coeff_a", -0.75) != -0.5) {
    node.warn(
        "PyTorch's antialiased bicubic filter differs from this one: set cubic_coeff_a=-0.5 to match "
        "PyTorch");
  }
}

/// Builds the `ww.resize` ops for a Resize or an Upsample. `region` is empty unless the node crops.
Value resample(const Node& node, Scaling scaling, Coordinates coordinates, Rounding rounding,
               const std::vector<double>& region = {}) {
  Value x = node.input(0);
  const Interpolation mode = interpolationOf(node);
  // A scale near 1 may leave an extent as it is. The ratio of two extents needs no guard for that.
  const Shape axes = axisRange(0, x.rank());
  const auto kept = llvm::map_to_vector(axes, [&](int64_t axis) {
    const Extent change = scaling.shape[axis] - x.extent(axis);
    if (scaling.denominators[axis] == 0) return change == 0;
    if (!change.dependsOnData()) return decideEqual(change, 0);
    // Other scales keep only an extent of 0 or 1, for which a copy and a resize are the same.
    const double scale = scaling.numerators[axis] / scaling.denominators[axis];
    return scale > 1 && scale < 1.5 && node.graph().decide(areEqual(change, 0));
  });
  const auto keepsExtent = [&](int64_t axis) { return kept[axis]; };
  const auto followsExtents = [&](int64_t axis) {
    return scaling.denominators[axis] == 0 && !keepsExtent(axis);
  };
  if (region.empty() && llvm::none_of(axes, followsExtents) && llvm::all_of(axes, keepsExtent)) return x;
  const bool interpolates = mode != Interpolation::Nearest;
  const bool antialias = interpolates && node.flag("antialias");
  const auto resized = [&](const Scaling& by, const std::vector<double>& crop) {
    return node.graph().create<ww::ResizeOp>(x.type(), by.shape, x.ir(), mode, coordinates, rounding,
                                             by.numerators, by.denominators, crop,
                                             llvm::APFloat(node.attr("cubic_coeff_a", -0.75)),
                                             llvm::APFloat(node.attr("extrapolation_value", 0.0)), antialias,
                                             interpolates && node.flag("exclude_outside"));
  };
  if (!antialias) return resized(scaling, region);
  warnOfPytorchAntialias(node, mode);

  // ONNX Runtime, PyTorch and Pillow antialias in one pass for each resized axis, the last axis first.
  const int64_t rank = x.rank();
  Shape passes;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const bool crops = !region.empty() && (region[axis] != 0 || region[rank + axis] != 1);
    if (crops || !keepsExtent(axis)) {
      passes.push_back(axis);
    } else {
      scaling.numerators[axis] = scaling.denominators[axis] = 1;
    }
  }
  // Separate passes matter only for 8-bit types, where each pass rounds and saturates.
  if (sizeOf(x.type()) > 1 || scaling.shape.product() == 0) return resized(scaling, region);
  for (const int64_t axis : passes) {
    Scaling pass(x);
    pass.shape[axis] = scaling.shape[axis];
    pass.numerators[axis] = scaling.numerators[axis];
    pass.denominators[axis] = scaling.denominators[axis];
    std::vector<double> crop = region;
    for (int64_t other = 0; other < rank && !crop.empty(); ++other) {
      if (other != axis) std::tie(crop[other], crop[rank + other]) = std::pair(0, 1);
    }
    x = resized(pass, crop);
  }
  return x;
}

bool isFromData(const Node& node, size_t index) {
  return node.has(index) && !node.input(index).isEmpty() && !node.graph().isKnownBeforeRun(node.input(index));
}

/// Upsample, and Resize in opset 10.
Value upsample(const Node& node) {
  if (node.opset() >= 9 && isFromData(node, 1))
    return resizeByGather(node, {.mode = interpolationOf(node),
                                 .coordinates = Coordinates::Asymmetric,
                                 .rounding = Rounding::Outward,
                                 .axes = axisRange(0, node.input(0).rank()),
                                 .scales = node.input(1)});
  std::vector<double> scales;
  if (node.opset() < 7) {
    scales = {1, 1, node.attr<double>("height_scale"), node.attr<double>("width_scale")};
  } else {
    scales = node.opset() < 9 ? node.attr<std::vector<double>>("scales") : node.numbers(1);
  }
  const Scaling scaling = fromScales(node, axisRange(0, node.input(0).rank()), scales);
  return resample(node, scaling, Coordinates::Asymmetric, Rounding::Outward);
}

Value resize(const Node& node) {
  using enum Coordinates;
  using enum Rounding;
  if (node.opset() < 11) return upsample(node);
  const Value x = node.input(0);
  Shape axes = node.attr("axes", Shape());
  if (axes.empty()) axes = axisRange(0, x.rank());
  for (int64_t& axis : axes) axis = x.axis(axis);
  axes = distinctAxes(axes, x.rank());
  const bool hasScales = node.has(2) && !node.input(2).isEmpty();
  const bool hasSizes = node.has(3) && !node.input(3).isEmpty();
  if (hasScales == hasSizes) invalid("it must have either scales or sizes");
  const auto coordinates = node.choice<Coordinates>("coordinate_transformation_mode",
                                                    {{"half_pixel", HalfPixel},
                                                     {"half_pixel_symmetric", HalfPixelSymmetric},
                                                     {"pytorch_half_pixel", PytorchHalfPixel},
                                                     {"align_corners", AlignCorners},
                                                     {"asymmetric", Asymmetric},
                                                     {"tf_half_pixel_for_nn", TfHalfPixelForNn},
                                                     {"tf_crop_and_resize", TfCropAndResize}});
  const auto rounding = node.choice<Rounding>(
      "nearest_mode",
      {{"round_prefer_floor", HalfDown}, {"round_prefer_ceil", HalfUp}, {"floor", Floor}, {"ceil", Ceil}});
  const bool crops = coordinates == TfCropAndResize;
  GatheredResize gathered{interpolationOf(node), coordinates, rounding, axes};
  if (crops && node.has(1) && !node.input(1).isEmpty()) gathered.roi = node.input(1);
  if (hasScales && isFromData(node, 2)) {
    gathered.scales = node.input(2);
    return resizeByGather(node, gathered);
  }
  const Scaling scaling =
      hasScales ? fromScales(node, axes, node.numbers(2)) : fromSizes(node, axes, node.extents(3));
  // A crop has tables only for constant extents.
  const bool isSymbolic = llvm::any_of(axes, [&](int64_t axis) {
    return (x.extent(axis).dependsOnData() || scaling.shape[axis].dependsOnData()) && !node.flag("antialias");
  });
  if (crops && (isFromData(node, 1) || isSymbolic)) {
    gathered.shape = scaling.shape;
    return resizeByGather(node, gathered);
  }
  return resample(node, scaling, coordinates, rounding,
                  crops ? regionOfInterest(node, axes) : std::vector<double>());
}

}  // namespace

void addSamplers(Registry& registry) {
  registry.add("GridSample", gridSample);
  registry.add("AffineGrid", affineGrid, {.constant = {1}});
  registry.add("Resize", resize, {.constant = {2, 3}});
  registry.add("Upsample", upsample, {.constant = {1}});
}

}  // namespace warpweld::importer
