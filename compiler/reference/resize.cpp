#include <cmath>
#include <map>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "compiler/reference/taps.hpp"

namespace warpweld::reference {
namespace {

using ww::Coordinates;
using ww::Rounding;

bool isFixedPoint(ww::ResizeOp op) { return op.getAntialias() && sizeOf(ww::dataType(op)) == 1; }

double roundedToInteger(ww::ResizeOp op, double x) {
  return isFixedPoint(op) ? std::floor(x + 0.5) : std::nearbyint(x);
}

/// Removes the rounding error from a number that should be a multiple of a half.
double withoutNoise(double x) {
  const double error = std::remainder(x, 0.5);
  return std::fabs(error) < 1e-8 ? x - error : x;
}

/// One axis of a `ww.resize`: finds the input pixels and weights for each output index.
class ResizedAxis {
 public:
  ResizedAxis(ww::ResizeOp op, size_t axis)
      : op_(op),
        axis_(axis),
        from_(static_cast<double>(ww::shapeOf(op.getInput())[axis])),
        to_(static_cast<double>(ww::shapeOf(op)[axis])),
        numerator_(ww::scaleOf(op, axis).first),
        denominator_(ww::scaleOf(op, axis).second) {}

  /// The element that each result copies, or -1 for the extrapolation value.
  std::vector<int64_t> nearest() {
    std::vector<int64_t> indices(static_cast<size_t>(to_));
    for (size_t i = 0; i < indices.size(); ++i) {
      const auto result = static_cast<double>(i);
      indices[i] = isExtrapolated(position(result)) ? -1 : clamped(nearestPixel(result));
    }
    return indices;
  }

  /// The taps of each result. An extrapolated one has none.
  std::vector<Taps> taps() {
    std::vector<Taps> all(static_cast<size_t>(to_));
    for (size_t i = 0; i < all.size(); ++i) {
      const auto result = static_cast<double>(i);
      if (isExtrapolated(position(result))) continue;
      all[i] = isFixedPoint(op_) ? fixedPointTapsAt(positionInF32(result)) : tapsAt(position(result));
    }
    return all;
  }

  /// Each result's own index, or -1 where it is extrapolated.
  std::vector<int64_t> inside() {
    std::vector<int64_t> indices = nearest();
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      if (indices[i] >= 0) indices[i] = i;
    }
    return indices;
  }

 private:
  bool isUntouched() {
    return op_.getCoordinates() != Coordinates::TfCropAndResize && numerator_ == denominator_ && from_ == to_;
  }

  /// Where result `i` lies among the inputs.
  double position(double i) {
    if (isUntouched()) return i;
    const double centre = (2 * i + 1) * denominator_;
    switch (op_.getCoordinates()) {
      case Coordinates::HalfPixel: return (centre - numerator_) / (2 * numerator_);
      case Coordinates::HalfPixelSymmetric:
        return ((2 * i + 1 - to_) * denominator_ + (from_ - 1) * numerator_) / (2 * numerator_);
      case Coordinates::PytorchHalfPixel: return to_ == 1 ? 0 : (centre - numerator_) / (2 * numerator_);
      case Coordinates::AlignCorners: return to_ == 1 ? 0 : i * (from_ - 1) / (to_ - 1);
      case Coordinates::Asymmetric: return i * denominator_ / numerator_;
      case Coordinates::TfHalfPixelForNn: return centre / (2 * numerator_);
      case Coordinates::TfCropAndResize: break;
    }
    const double start = op_.getRoi()[axis_];
    const double end = op_.getRoi()[op_.getRoi().size() / 2 + axis_];
    if (to_ == 1) return withoutNoise((start + end) * (from_ - 1) / 2);
    return withoutNoise((start * (to_ - 1) + i * (end - start)) * (from_ - 1) / (to_ - 1));
  }

  /// `position`, but by ONNX's formulas in f32 for the modes that divide by the scale.
  float positionInF32(double i) {
    using enum Coordinates;
    const Coordinates mode = op_.getCoordinates();
    if (isUntouched() || mode == AlignCorners || mode == TfCropAndResize ||
        (mode == PytorchHalfPixel && to_ == 1))
      return static_cast<float>(position(i));
    const auto scale = static_cast<float>(numerator_ / denominator_);
    if (mode == HalfPixelSymmetric) {
      const float adjustment = static_cast<float>(to_) / (scale * static_cast<float>(from_));
      const float offset = static_cast<float>(from_ / 2) * (1 - adjustment);
      return static_cast<float>(offset + (i + 0.5) / scale - 0.5);
    }
    const float quotient = static_cast<float>(mode == Asymmetric ? i : i + 0.5) / scale;
    return mode == Asymmetric || mode == TfHalfPixelForNn ? quotient : quotient - 0.5F;
  }

  bool isExtrapolated(double x) {
    const bool isInside = x >= 0 && x <= from_ - 1;
    return from_ == 0 || (op_.getCoordinates() == Coordinates::TfCropAndResize && !isInside);
  }

  int64_t clamped(double index) const { return static_cast<int64_t>(std::clamp(index, 0.0, from_ - 1)); }

  /// Rounds `x` by the op's rounding mode. A fraction within `slack` of a half counts as a tie.
  double rounded(double x, double slack) {
    const double below = std::floor(x);
    switch (op_.getRounding()) {
      case Rounding::HalfDown: return x - below <= 0.5 + slack ? below : below + 1;
      case Rounding::HalfUp: return x - below < 0.5 - slack ? below : below + 1;
      case Rounding::Floor: return below;
      case Rounding::Ceil: return std::ceil(x);
      case Rounding::Outward: break;
    }
    return numerator_ < denominator_ ? std::ceil(x) : below;
  }

  /// The pixel of PyTorch's "nearest" or "nearest-exact", if the op is one of those.
  std::optional<double> pytorchPixel(double i) {
    const auto step = static_cast<float>(denominator_ / numerator_);
    const std::pair mode(op_.getCoordinates(), op_.getRounding());
    if (mode == std::pair(Coordinates::Asymmetric, Rounding::Floor))
      return std::floor(static_cast<float>(i) * step);
    if (mode == std::pair(Coordinates::HalfPixel, Rounding::HalfUp))
      return std::floor(static_cast<float>(i + 0.5) * step);
    return std::nullopt;
  }

  double nearestPixel(double i) {
    const double inF32 = rounded(positionInF32(i), 1e-6);
    const bool fitsF32 = from_ <= 0x1p22 && to_ <= 0x1p22;
    const bool isScaleGiven = denominator_ == 1;
    return fitsF32 && (isScaleGiven || pytorchPixel(i) == inF32) ? inF32 : rounded(position(i), 0);
  }

  Taps tapsAt(double x) {
    const bool cubic = op_.getMode() == ww::Interpolation::Cubic;
    const double coefficient = op_.getCubicCoefficient().convertToDouble();
    const double scale = op_.getAntialias() ? std::min(numerator_ / denominator_, 1.0) : 1.0;
    const double radius = (cubic ? 2 : 1) / scale;
    Taps taps;
    double total = 0;
    const auto last = static_cast<int64_t>(std::floor(x + radius));
    for (auto index = static_cast<int64_t>(std::ceil(x - radius)); index <= last; ++index) {
      const auto place = static_cast<double>(index);
      const double distance = withoutNoise(std::fabs(place - x) * scale);
      const double weight = cubic ? cubicWeight(distance, coefficient) : std::max(1 - distance, 0.0);
      if (weight == 0 || (op_.getExcludeOutside() && (place < 0 || place >= from_))) continue;
      taps.push_back({.index = clamped(place), .weight = weight});
      total += weight;
    }
    if (total != 0 && (scale < 1 || op_.getExcludeOutside())) {
      for (Tap& tap : taps) tap.weight /= total;
    }
    return taps;
  }

  /// The taps of an antialiased 8-bit resize, bit for bit as in ONNX Runtime: every operation rounds to f32,
  /// in the same order, and each weight then rounds to a multiple of 2^-22.
  Taps fixedPointTapsAt(float x) {
    const bool cubic = op_.getMode() == ww::Interpolation::Cubic;
    const auto a = static_cast<float>(op_.getCubicCoefficient().convertToDouble());
    const float stretch = std::max(1 / static_cast<float>(numerator_ / denominator_), 1.0F);
    const float radius = cubic ? 2 * stretch : stretch;
    const float centre = x + 0.5F;
    std::map<int64_t, float> weights;
    std::vector<std::pair<int64_t, float>> beyondEdges;
    float total = 0;
    const auto end = static_cast<int64_t>(std::floor(centre + radius + 0.5));
    for (auto index = static_cast<int64_t>(std::floor(centre - radius + 0.5)); index < end; ++index) {
      const float d = std::fabs((static_cast<float>(index) - centre + 0.5F) * (1 / stretch));
      float weight = 0;
      if (d < 1) weight = cubic ? ((a + 2) * d - (a + 3)) * d * d + 1 : 1 - d;
      if (cubic && d >= 1 && d < 2) weight = (((d - 5) * d + 8) * d - 4) * a;
      const int64_t pixel = clamped(static_cast<double>(index));
      if (pixel != index && op_.getExcludeOutside()) continue;
      total += weight;
      if (pixel == index) weights[pixel] = weight;
      if (pixel != index) beyondEdges.emplace_back(pixel, weight);
    }
    for (const auto [pixel, weight] : beyondEdges) weights[pixel] += weight;
    Taps taps;
    for (const auto [pixel, weight] : weights) {
      const double steps = std::round(weight * (total == 0 ? 1 : 1 / total) * 0x1p22);
      if (steps != 0) taps.push_back({.index = pixel, .weight = steps * 0x1p-22});
    }
    return taps;
  }

  ww::ResizeOp op_;
  size_t axis_;
  double from_;
  double to_;
  double numerator_;
  double denominator_;
};

bool changesNothing(std::span<const Taps> taps, int64_t extent) {
  int64_t next = 0;
  return std::ssize(taps) == extent && std::ranges::all_of(taps, [&](const Taps& row) {
           return row.size() == 1 && row[0].weight == 1 && row[0].index == next++;
         });
}

std::vector<double> resample(const std::vector<double>& values, const AxisSplit& split,
                             std::span<const Taps> taps) {
  std::vector<double> sums(split.outer * taps.size() * split.inner);
  double* to = sums.data();
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const Taps& row : taps) {
      for (const Tap& tap : row) {
        const double* from = values.data() + (outer * split.extent + tap.index) * split.inner;
        for (int64_t i = 0; i < split.inner; ++i) to[i] += tap.weight * from[i];
      }
      to += split.inner;
    }
  }
  return sums;
}

Tensor interpolate(ww::ResizeOp op, const Tensor& input, Weights weights) {
  Shape shape = input.shape();
  std::vector<double> values = toVector<double>(input);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<Taps> taps = ResizedAxis(op, axis).taps();
    if (changesNothing(taps, shape[axis])) continue;
    if (weights == Weights::Envelope) std::ranges::for_each(taps, makeEnvelope);
    values = resample(values, AxisSplit(shape, axis), taps);
    shape[axis] = std::ssize(taps);
  }
  if (!isFloat(input.type())) {
    for (double& value : values) value = roundedToInteger(op, value);
  }
  return fromVector(input.type(), shape, values);
}

}  // namespace

Tensor resize(ww::ResizeOp op, const Tensor& input, Weights weights) {
  const double outside = weights == Weights::Exact ? op.getExtrapolation().convertToDouble() : 0;
  const Tensor fill =
      filled(input.type(), {}, isFloat(input.type()) ? outside : roundedToInteger(op, outside));
  const bool copies = op.getMode() == ww::Interpolation::Nearest;
  Tensor result = copies ? input : interpolate(op, input, weights);
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    ResizedAxis resized(op, axis);
    result = take(result, axis, copies ? resized.nearest() : resized.inside(), fill);
  }
  return result;
}

}  // namespace warpweld::reference
