#include "codegen/kernel/resize_table.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/ir/graph.hpp"

namespace warpweld::kernel {
namespace {

using ww::Coordinates;

/// One axis of a resize.
struct Axis {
  ww::ResizeOp op;
  double inputs;
  double outputs;
  double numerator;
  double denominator;
  double roiStart = 0;
  double roiEnd = 1;

  /// Where output `o` lies among the inputs.
  double position(double o) {
    const bool keepsSize = numerator == denominator && inputs == outputs;
    if (keepsSize && op.getCoordinates() != Coordinates::TfCropAndResize) return o;
    const double halfPixel = ((2 * o + 1) * denominator - numerator) / (2 * numerator);
    switch (op.getCoordinates()) {
      case Coordinates::HalfPixel: return halfPixel;
      case Coordinates::PytorchHalfPixel: return outputs > 1 ? halfPixel : 0;
      case Coordinates::HalfPixelSymmetric:
        return ((inputs - 1) * numerator + (2 * o + 1 - outputs) * denominator) / (2 * numerator);
      case Coordinates::AlignCorners: return outputs > 1 ? o * (inputs - 1) / (outputs - 1) : 0;
      case Coordinates::Asymmetric: return o * denominator / numerator;
      case Coordinates::TfHalfPixelForNn:  // An axis that is not resized is not shifted either.
        return numerator == denominator ? o : (2 * o + 1) * denominator / (2 * numerator);
      case Coordinates::TfCropAndResize:
        if (outputs == 1) return (roiStart + roiEnd) * (inputs - 1) / 2;
        return (roiStart * (outputs - 1) + o * (roiEnd - roiStart)) * (inputs - 1) / (outputs - 1);
    }
    return 0;
  }

  double nearest(double x) {
    switch (op.getRounding()) {
      case ww::Rounding::HalfDown: return std::ceil(x - 0.5);
      case ww::Rounding::HalfUp: return std::floor(x + 0.5);
      case ww::Rounding::Floor: return std::floor(x);
      case ww::Rounding::Ceil: return std::ceil(x);
      case ww::Rounding::Outward: return numerator >= denominator ? std::floor(x) : std::ceil(x);
    }
    return 0;
  }

  double filter(double distance) {
    const double d = std::abs(distance);
    if (op.getMode() == ww::Interpolation::Linear) return std::max(1 - d, 0.0);
    const double a = op.getCubicCoefficient().convertToDouble();
    if (d == 1 || d >= 2) return 0;
    return d < 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
  }
};

/// The taps of one output, from its first to its last weight that is not 0.
struct Window {
  int64_t start = 0;
  std::vector<double> weights;
};

Window windowAt(Axis& axis, double x) {
  if (axis.op.getMode() == ww::Interpolation::Nearest)
    return {static_cast<int64_t>(std::clamp(axis.nearest(x), 0.0, axis.inputs - 1)), {1}};
  const bool widens = axis.op.getAntialias() && axis.numerator < axis.denominator;
  const double scale = widens ? axis.numerator / axis.denominator : 1;
  const double reach = (axis.op.getMode() == ww::Interpolation::Linear ? 1 : 2) / scale;
  Window window{static_cast<int64_t>(std::floor(x - reach))};
  for (int64_t i = window.start; static_cast<double>(i) <= x + reach; ++i) {
    const auto at = static_cast<double>(i);
    const bool excluded = axis.op.getExcludeOutside() && (at < 0 || at >= axis.inputs);
    window.weights.push_back(excluded ? 0 : axis.filter((at - x) * scale));
  }
  const double total = std::accumulate(window.weights.begin(), window.weights.end(), 0.0);
  if ((widens || axis.op.getExcludeOutside()) && total != 0) {
    for (double& weight : window.weights) weight /= total;
  }
  while (window.weights.size() > 1 && window.weights.back() == 0) window.weights.pop_back();
  const auto first = std::find_if(window.weights.begin(), window.weights.end() - 1,
                                  [](double weight) { return weight != 0; });
  window.start += first - window.weights.begin();
  window.weights.erase(window.weights.begin(), first);
  return window;
}

}  // namespace

ResizeTable resizeTable(ww::ResizeOp op, size_t axisNumber) {
  const int64_t inputs = ww::shapeOf(op.getInput())[axisNumber];
  const int64_t outputs = ww::shapeOf(op)[axisNumber];
  Axis axis{op, static_cast<double>(inputs), static_cast<double>(outputs), op.getNumerators()[axisNumber],
            op.getDenominators()[axisNumber]};
  const bool crops = op.getCoordinates() == Coordinates::TfCropAndResize;
  if (crops && !op.getRoi().empty()) {
    axis.roiStart = op.getRoi()[axisNumber];
    axis.roiEnd = op.getRoi()[op.getRoi().size() / 2 + axisNumber];
  }

  ResizeTable table{.firstInside = outputs, .lastInside = -1};
  std::vector<Window> windows;
  bool copies = true;
  for (int64_t o = 0; o < outputs; ++o) {
    double x = axis.position(static_cast<double>(o));
    if (crops && !(x >= 0 && x <= axis.inputs - 1)) {
      x = x > 0 ? axis.inputs - 1 : 0;
    } else {
      table.firstInside = std::min(table.firstInside, o);
      table.lastInside = o;
    }
    const Window& window = windows.emplace_back(windowAt(axis, x));
    table.taps = std::max(table.taps, static_cast<int64_t>(window.weights.size()));
    copies = copies && window.weights == std::vector{1.0};
  }

  // A short window may start earlier, which keeps the starts from falling: neighbours then load together.
  table.starts.resize(outputs);
  if (!copies) table.weights.resize(table.taps * outputs);
  for (int64_t o = outputs - 1; o >= 0; --o) {
    const Window& window = windows[o];
    const int64_t earliest = window.start + static_cast<int64_t>(window.weights.size()) - table.taps;
    table.starts[o] =
        o + 1 < outputs ? std::clamp(table.starts[o + 1], earliest, window.start) : window.start;
    for (size_t k = 0; k < window.weights.size() && !copies; ++k) {
      table.weights[(window.start - table.starts[o] + k) * outputs + o] = window.weights[k];
    }
  }
  return table;
}

}  // namespace warpweld::kernel
