#include "compiler/ir/graph.hpp"
#include "compiler/reference/operations.hpp"
#include "driver/verify/bounds/rules.hpp"
#include "driver/verify/compare.hpp"

namespace warpweld::verifier {
namespace {

using reference::Weights;
using ww::Interpolation;

/// The roundings in a weight and its use. A cubic weight is a polynomial whose terms cancel.
double roundingsOf(Interpolation mode) { return mode == Interpolation::Cubic ? 48 : 8; }

Tensor widened(const Tensor& tensor) {
  return mapElements([](double x) { return x; }, tensor);
}

/// What each pixel can add to the error of a weighted sum.
Tensor tapErrors(const Bounded& input, Interpolation mode, double roundings, const FloatFormat& format) {
  if (mode == Interpolation::Nearest) return errorOf(input);
  const bool hasNegativeWeights = mode == Interpolation::Cubic;
  const auto bound = [&](double x, double e) {
    // Negative weights can overflow a partial sum, or cancel an infinity or not, depending on the order.
    if (hasNegativeWeights && std::fabs(x) + e > format.largest / 4) return anything;
    return e + roundings * format.unit * (finiteSize(x) + e);
  };
  return mapElements(bound, input.value, errorOf(input));
}

Tensor withStore(const Tensor& error, const Tensor& result) {
  const FloatFormat format = formatOf(result.type());
  const auto bound = [&](double e, double value) {
    return e == 0 ? 0 : settled(e + format.rounding(1, finiteSize(value) + e), value, format);
  };
  return mapElements(bound, error, result);
}

/// Bounds how far from the reference's position, in pixels, a correct kernel may sample.
class Drift {
 public:
  Drift(ww::GridSampleOp op, DataType gridType)
      : isNearest_(op.getMode() == Interpolation::Nearest),
        reflects_(op.getPadding() == ww::SamplePadding::Reflection),
        inPixels_(op.getInPixels()),
        unit_(formatOf(gridType).unit) {}

  double operator()(double x, double gridError, double extent) const {
    if (std::isinf(gridError)) return anything;
    if (!std::isfinite(x)) return 0;
    const double size = std::fabs(x);
    double drift = inPixels_ ? gridError : gridError * extent / 2;
    // The operations that lead to a nearest pixel are fixed, so equal grids give equal pixels.
    if (!isNearest_ || gridError > 0) drift += 2 * unit_ * (size + 1);
    if (!reflects_ && (x + drift < -3 || x - drift > extent + 2)) return 0;
    if (reflects_ && (x < 0 || x > extent - 1)) {
      const double reflection = 4 * unit_ * (size + extent);
      if (!isNearest_ || reflection > 1) drift += reflection;
    }
    // `movementError` samples only at the corners of the drift, which is unreliable for a larger one.
    return drift > 0.25 ? anything : drift;
  }

 private:
  bool isNearest_;
  bool reflects_;
  bool inPixels_;
  double unit_;
};

/// Broadcasts `values`, one for each coordinate on the last axis, to the shape of `points`.
Tensor perCoordinate(const std::vector<double>& values, const Tensor& points) {
  Shape strides(points.rank());
  strides.back() = 1;
  return reference::fromVector(DataType::F64, {std::ssize(values)}, values).strided(points.shape(), strides);
}

/// The sum of each point's coordinates, repeated for each channel of `result`.
Tensor perPoint(const Tensor& points, const Tensor& result) {
  const Shape ones(points.rank(), 1);
  reference::Windows windows{.shape = points.shape(),
                             .extents = ones,
                             .strides = ones,
                             .dilations = ones,
                             .low = Shape(points.rank())};
  std::swap(windows.shape.back(), windows.extents.back());
  const Tensor sums = reference::reduce(points, ww::Combiner::Sum, windows);
  Shape strides(sums.strides().begin(), sums.strides().end() - 1);
  strides.insert(strides.begin() + 1, 0);
  return sums.strided(result.shape(), strides);
}

/// How much the samples change when their positions move by `drift`.
Tensor movementError(ww::GridSampleOp op, const Tensor& input, const Tensor& positions, const Tensor& drift) {
  const Tensor image = widened(input);
  const Tensor centre = reference::sample(op, image, positions);
  Tensor error =
      mapElements([](double total) { return std::isinf(total) ? anything : 0; }, perPoint(drift, centre));
  std::vector<double> signs(input.rank() - 2);
  for (size_t corner = 0; corner < size_t{1} << signs.size(); ++corner) {
    for (size_t axis = 0; axis < signs.size(); ++axis) signs[axis] = (corner >> axis) % 2 == 0 ? -1 : 1;
    const Tensor moved =
        mapElements([](double x, double by, double sign) { return x + sign * finiteSize(by); }, positions,
                    drift, perCoordinate(signs, positions));
    // Twice the change, since the largest may lie at a kink between the corners.
    error = mapElements([](double e, double a, double b) { return std::max(e, 2 * distance(a, b)); }, error,
                        centre, reference::sample(op, image, moved));
  }
  return error;
}

/// How much RoiAlign's results change when the corners of the boxes move by their errors.
Tensor boxMovementError(ww::RoiAlignOp op, const Tensor& input, const Bounded& boxes, const Tensor& images) {
  const Tensor image = widened(input);
  const Tensor centre = reference::roiAlign(op, image, boxes.value, images);
  // Twice the error, since both ends of a box may move, and the rounding of the positions that follow from
  // it.
  const double unit = formatOf(boxes.value.type()).unit;
  const Tensor reach =
      mapElements([&](double x, double e) { return e == 0 ? 0 : 2 * e + 8 * unit * (finiteSize(x) + 1); },
                  boxes.value, boxes.error);
  Tensor error = reference::filled(DataType::F64, centre.shape(), 0);
  const Tensor coordinate = perCoordinate({0, 1, 2, 3}, boxes.value);
  for (const int moving : {0, 1, 2, 3}) {
    const auto moved = [&](double sign) {
      const auto move = [&](double x, double by, double which) {
        return which == moving ? x + sign * finiteSize(by) : x;
      };
      return reference::roiAlign(op, image, mapElements(move, boxes.value, reach, coordinate), images);
    };
    const auto add = [](double e, double value, double below, double above) {
      return e + std::max(distance(value, below), distance(value, above));
    };
    error = mapElements(add, error, centre, moved(-1), moved(1));
  }
  const std::vector<double> reaches = reference::toVector<double>(reach);
  const int64_t resultsOfBox = error.size() / images.size();
  for (const auto [i, by] : llvm::enumerate(reaches)) {
    if (std::isinf(by))
      std::fill_n(error.mutableData<double>() + i / 4 * resultsOfBox, resultsOfBox, anything);
  }
  return error;
}

}  // namespace

Tensor gridSampleError(ww::GridSampleOp op, const Bounded& input, const Bounded& grid, const Tensor& result) {
  const Shape& shape = input.value.shape();
  const Tensor positions = reference::pixelPositions(op, grid.value);
  const Tensor drift = mapElements(Drift(op, grid.value.type()), positions, errorOf(grid),
                                   perCoordinate({shape.rbegin(), shape.rend() - 2}, positions));
  // The weights are as coarse as the grid.
  FloatFormat format = formatOf(result.type());
  format.unit = std::max(format.unit, formatOf(grid.value.type()).unit);
  const Tensor taps = tapErrors(input, op.getMode(), roundingsOf(op.getMode()), format);
  return withStore(mapElements(std::plus<>(), reference::sample(op, taps, positions, Weights::Envelope),
                               movementError(op, input.value, positions, drift)),
                   result);
}

Tensor resizeError(ww::ResizeOp op, const Bounded& input, const Tensor& result) {
  if (op.getMode() == Interpolation::Nearest)
    return input.error.defined() ? reference::resize(op, input.error, Weights::Envelope) : Tensor();
  const DataType type = result.type();
  // Sums in fixed point are exact.
  if (op.getAntialias() && sizeOf(type) == 1 && !input.error.defined()) return {};
  const DataType computed = sizeOf(type) <= 2 ? DataType::F32 : DataType::F64;
  const double shrinkage = static_cast<double>(input.value.size()) / static_cast<double>(result.size());
  const double roundings = roundingsOf(op.getMode()) + (op.getAntialias() ? 4 * std::sqrt(shrinkage) : 0);
  const Tensor taps = tapErrors(input, op.getMode(), roundings, formatOf(isFloat(type) ? type : computed));
  const Tensor error = reference::resize(op, taps, Weights::Envelope);
  if (isFloat(type)) return withStore(error, result);
  const auto flips = [](double x, double e) {
    return std::isinf(e) ? anything : distance(std::nearbyint(x + e), std::nearbyint(x - e));
  };
  return mapElements(flips, reference::resize(op, widened(input.value)), error);
}

Tensor roiAlignError(ww::RoiAlignOp op, std::span<const Bounded> operands, const Tensor& result) {
  const Bounded& input = operands[0];
  const Bounded& boxes = operands[1];
  const Bounded& images = operands[2];
  // The samples of a bin along an axis. An adaptive ratio is taken to be that of a box over the whole image.
  const auto samples = [&](size_t axis) {
    const auto ratio = static_cast<int64_t>(op.getSamplingRatio());
    return static_cast<double>(ratio > 0 ? ratio : ceilDiv(input.value.shape()[axis], result.shape()[axis]));
  };
  const double roundings = roundingsOf(Interpolation::Linear) + samples(2) + samples(3);
  FloatFormat format = formatOf(result.type() == DataType::F64 ? DataType::F64 : DataType::F32);
  format.unit = std::max(format.unit, formatOf(boxes.value.type()).unit);
  // The sum of a bin's samples may overflow where their mean does not.
  const double safe = op.getMaximum() ? anything : format.largest / (4 * samples(2) * samples(3));
  const Tensor taps = mapElements([&](double x, double e) { return finiteSize(x) > safe ? anything : e; },
                                  input.value, tapErrors(input, Interpolation::Linear, roundings, format));
  Tensor error = reference::roiAlign(op, taps, boxes.value, images.value, Weights::Envelope);
  if (boxes.error.defined())
    error = mapElements(std::plus<>(), error, boxMovementError(op, input.value, boxes, images.value));
  if (images.error.defined()) {
    const Tensor doubt = anythingWhereInexact(images.error).strided(result.shape(), {1, 0, 0, 0});
    error = mapElements(std::plus<>(), error, doubt);
  }
  return withStore(error, result);
}

}  // namespace warpweld::verifier
