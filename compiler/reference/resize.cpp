#include <cmath>
#include <numeric>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "compiler/reference/taps.hpp"

namespace warpweld::reference {
namespace {

using ww::Coordinates;

class ResizedAxis {
 public:
  ResizedAxis(ww::ResizeOp op, size_t axis)
      : op_(op),
        axis_(axis),
        from_(static_cast<double>(ww::shapeOf(op.getInput())[axis])),
        to_(static_cast<double>(ww::shapeOf(op)[axis])),
        numerator_(op.getNumerators()[axis]),
        denominator_(op.getDenominators()[axis]) {}

  /// The element that each result copies, or -1 for the extrapolation value.
  std::vector<int64_t> nearest() {
    std::vector<int64_t> indices(static_cast<size_t>(to_));
    for (size_t i = 0; i < indices.size(); ++i) {
      const double x = position(static_cast<double>(i));
      indices[i] = isExtrapolated(x) ? -1 : clamped(rounded(x));
    }
    return indices;
  }

  /// The taps of each result. An extrapolated one has none.
  std::vector<Taps> taps() {
    std::vector<Taps> all(static_cast<size_t>(to_));
    for (size_t i = 0; i < all.size(); ++i) {
      const double x = position(static_cast<double>(i));
      if (!isExtrapolated(x)) all[i] = tapsAt(x);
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
  double position(double i) {
    const Coordinates coordinates = op_.getCoordinates();
    if (coordinates != Coordinates::TfCropAndResize && numerator_ == denominator_ && from_ == to_) return i;
    const double centre = (2 * i + 1) * denominator_;
    switch (coordinates) {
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
    if (to_ == 1) return (start + end) * (from_ - 1) / 2;
    return (start * (to_ - 1) + i * (end - start)) * (from_ - 1) / (to_ - 1);
  }

  bool isExtrapolated(double x) {
    const bool isInside = x >= 0 && x <= from_ - 1;
    return from_ == 0 || (op_.getCoordinates() == Coordinates::TfCropAndResize && !isInside);
  }

  int64_t clamped(double index) const { return static_cast<int64_t>(std::clamp(index, 0.0, from_ - 1)); }

  double rounded(double x) {
    const double below = std::floor(x);
    switch (op_.getRounding()) {
      case ww::Rounding::HalfDown: return x - below <= 0.5 ? below : below + 1;
      case ww::Rounding::HalfUp: return x - below < 0.5 ? below : below + 1;
      case ww::Rounding::Floor: return below;
      case ww::Rounding::Ceil: return std::ceil(x);
      case ww::Rounding::Outward: break;
    }
    return numerator_ < denominator_ ? std::ceil(x) : below;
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
      const double distance = std::fabs(place - x) * scale;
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
    for (double& value : values) value = std::nearbyint(value);
  }
  return fromVector(input.type(), shape, values);
}

}  // namespace

Tensor resize(ww::ResizeOp op, const Tensor& input, Weights weights) {
  const double outside = weights == Weights::Exact ? op.getExtrapolation().convertToDouble() : 0;
  const Tensor fill = filled(input.type(), {}, isFloat(input.type()) ? outside : std::nearbyint(outside));
  const bool copies = op.getMode() == ww::Interpolation::Nearest;
  Tensor result = copies ? input : interpolate(op, input, weights);
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    ResizedAxis resized(op, axis);
    result = take(result, axis, copies ? resized.nearest() : resized.inside(), fill);
  }
  return result;
}

}  // namespace warpweld::reference
