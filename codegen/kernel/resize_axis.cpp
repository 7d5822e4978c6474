#include "codegen/kernel/resize_axis.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/kernel/samplers.hpp"
#include "compiler/ir/graph.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::kernel {
namespace {

using Coordinates = ResizeAxis::Coordinates;
using Mode = ResizeAxis::Mode;

static_assert(static_cast<int>(Mode::Cubic) == static_cast<int>(ww::Interpolation::Cubic));
static_assert(static_cast<int>(Coordinates::TfCropAndResize) ==
              static_cast<int>(ww::Coordinates::TfCropAndResize));
static_assert(static_cast<int>(ResizeAxis::Rounding::Outward) == static_cast<int>(ww::Rounding::Outward));

/// The largest upscaling factor whose start positions come from a formula rather than a table. The factor has
/// to divide the length of a vector.
constexpr int64_t maxPeriod = 16;
/// The most taps of an antialiasing filter whose width follows symbolic extents.
constexpr int64_t maxSymbolicTaps = 512;

ResizeAxis axisOf(ww::ResizeOp op, size_t number) {
  const llvm::ArrayRef<double> roi = op.getRoi();
  return {.mode = static_cast<Mode>(op.getMode()),
          .coordinates = static_cast<Coordinates>(op.getCoordinates()),
          .rounding = static_cast<ResizeAxis::Rounding>(op.getRounding()),
          .numerator = op.getNumerators()[number],
          .denominator = op.getDenominators()[number],
          .roiStart = roi.empty() ? 0 : roi[number],
          .roiEnd = roi.empty() ? 1 : roi[roi.size() / 2 + number],
          .cubicCoefficient = op.getCubicCoefficient().convertToDouble(),
          .antialias = op.getAntialias(),
          .excludeOutside = op.getExcludeOutside(),
          .isFixedPoint = isFixedPoint(op)};
}

/// A number of taps that is enough at any extents.
Extent tapsFor(const ResizeAxis& axis, const Extent& inputs, const Extent& outputs) {
  if (axis.mode == Mode::Nearest) return 1;
  const int64_t width = axis.mode == Mode::Linear ? 2 : 4;
  if (!axis.antialias) return width;
  // Positions in f32 may take in one more input at each end.
  if (axis.denominator == 0) return max(ceilDiv(width * inputs, outputs), width) + 2;
  const double stretch = std::max(axis.denominator / axis.numerator, 1.0);
  return static_cast<int64_t>(std::min(std::ceil(static_cast<double>(width) * stretch), 0x1p30)) + 2;
}

}  // namespace

bool isFixedPoint(ww::ResizeOp op) { return op.getAntialias() && sizeOf(ww::dataType(op)) == 1; }

AxisReader::AxisReader(ww::ResizeOp op, size_t axis, Expr at, Type type, Kernel& kernel)
    : at_(at), type_(type), kernel_(&kernel), start_(at), inside_(at.context().boolean(true)) {
  const ResizeAxis resized = axisOf(op, axis);
  const Extent inputs = ww::extentsOf(op.getInput())[axis];
  const Extent outputs = ww::extentsOf(op)[axis];
  const bool crops = resized.coordinates == Coordinates::TfCropAndResize;
  const bool takesAll = resized.roiStart == 0 && resized.roiEnd == 1;
  const bool isUntouched = inputs == outputs && resized.numerator == resized.denominator && takesAll;
  if (Extents{inputs, outputs}.isConstant() || (crops && !isUntouched)) {
    const Shape lengths = Extents{inputs, outputs}.fixed();
    readFixed(resizeTable(resized, lengths[0], lengths[1]));
  } else if (!isUntouched) {
    for (const Extent& length : {inputs, outputs}) {
      if (!requireAtLeast(longestSampledAxis, length)) Extents{inputs, outputs}.fixed();
    }
    if (!readPeriodic(resized, inputs, outputs))
      readSymbolic({resized, inputs, outputs, tapsFor(resized, inputs, outputs)}, axis + 1 == ww::rankOf(op));
  }
}

void AxisReader::readFixed(ResizeTable table) {
  table_ = std::move(table);
  taps_ = table_.taps;
  start_ = startFormula();
  if (start_ == Expr()) start_ = startFromTable();
  if (!table_.weights.empty()) makeWeights();
  inside_ = (at_ >= table_.firstInside) & (at_ <= table_.lastInside);
}

/// With a scale that is a power of two, most modes give positions and weights that repeat and do not depend
/// on the extents. The formulas that fit a short axis then hold for all. Returns whether that is so.
bool AxisReader::readPeriodic(ResizeAxis axis, const Extent& inputs, const Extent& outputs) {
  if (axis.denominator == 0) {
    const std::optional<Extent> up = exactQuotient(outputs, inputs);
    const std::optional<Extent> down = exactQuotient(inputs, outputs);
    if (!(up && up->isConstant()) && !(down && down->isConstant())) return false;
    axis.numerator = up && up->isConstant() ? static_cast<double>(up->fixed()) : 1;
    axis.denominator = down && down->isConstant() ? static_cast<double>(down->fixed()) : 1;
  }
  const double scale = axis.numerator / axis.denominator;
  int exponent = 0;
  const bool isPowerOfTwo =
      std::frexp(scale, &exponent) == 0.5 && scale <= maxPeriod && scale * maxPeriod >= 1;
  const bool ignoresExtents = axis.coordinates == Coordinates::HalfPixel ||
                              axis.coordinates == Coordinates::Asymmetric ||
                              (axis.coordinates == Coordinates::PytorchHalfPixel && isAtLeast(outputs, 2));
  if (!isPowerOfTwo || !ignoresExtents || axis.antialias || axis.excludeOutside) return false;

  constexpr int64_t sampleInputs = 4 * maxPeriod;
  table_ = resizeTable(axis, sampleInputs, static_cast<int64_t>(sampleInputs * scale));
  const Expr formula = startFormula();
  if (!formula || (!table_.weights.empty() && !weightsRepeat())) return false;
  start_ = formula;
  taps_ = table_.taps;
  if (!table_.weights.empty()) makeWeights();
  return true;
}

void AxisReader::readSymbolic(SymbolicResize resize, bool isLast) {
  table_ = {};
  if (!resize.taps.dependsOnData() && !decideAtLeast(maxSymbolicTaps, resize.taps))
    Extents{resize.inputs, resize.outputs}.fixed();
  // A vector of outputs can permute its inputs out of two registers, if they are known to lie close together.
  const ResizeAxis& axis = resize.axis;
  constexpr double steepest = 1.5;
  if (isLast && !axis.antialias && axis.denominator != 0 && axis.coordinates != Coordinates::AlignCorners) {
    resize.slope = axis.denominator / axis.numerator;
  } else if (isLast && !axis.antialias && proveOrGuard(3 * (resize.outputs - 1), 2 * (resize.inputs - 1))) {
    resize.slope = steepest;
  }
  const auto addTable = [&, shared = std::make_shared<const SymbolicResize>(resize)](Type type,
                                                                                     const Extent& size) {
    const int number = kernel_->addBuffer(Buffer::Kind::ResizeTable, type, size);
    kernel_->buffers[number].resize = shared;
    return number;
  };
  taps_ = resize.taps;
  start_ = load(Type::Index, addTable(Type::I32, resize.outputs), at_, {}, {-taps_, resize.inputs});
  if (axis.mode == Mode::Nearest) return;
  columns_ = resize.outputs;
  column_ = at_;
  weights_ = addTable(type_, taps_ * columns_);
}

Expr AxisReader::blend(llvm::function_ref<Expr(Expr)> element, bool unrolled) const {
  Context& context = at_.context();
  const Expr zero = context.real(type_, 0);
  if (!unrolled) {
    const Expr k = context.variable("k", taps_);
    const Expr value = element(start_ + k);
    return reduce(
        {Op::Add, zero, {k}, {select(isSkipped(weight(k), 0, table_.taps), zero, value) * weight(k)}});
  }
  Expr total;
  for (int64_t k = 0; k < taps_.fixed(); ++k) {
    const Expr w = weight(context.index(k));
    const Expr value = element(start_ + k);
    total = select(isSkipped(w, k, k + 1), total ? total : zero, total ? fma(value, w, total) : value * w);
  }
  return total;
}

/// The first tap of output o as (o * step + phase) / period, or null if no such formula fits the table.
Expr AxisReader::startFormula() {
  const std::vector<int64_t>& starts = table_.starts;
  auto fits = [&](int64_t step, int64_t phase, int64_t period) {
    for (int64_t o = 0; o < outputs(); ++o) {
      if (starts[o] != warpweld::floorDiv(o * step + phase, period)) return false;
    }
    period_ = period;
    return true;
  };
  const int64_t step = outputs() > 1 ? starts[1] - starts[0] : 0;
  if (fits(step, starts[0], 1)) return at_ * step + starts[0];
  for (int64_t period = 2; period <= maxPeriod; period *= 2) {
    for (int64_t phase = starts[0] * period; phase < (starts[0] + 1) * period; ++phase) {
      if (fits(1, phase, period)) return floorDiv(at_ + phase, period);
    }
  }
  return {};
}

/// Loads the first tap from a table. The load's range covers only the outputs that `at_` can reach, so that a
/// crop after the resize shrinks the work.
Expr AxisReader::startFromTable() {
  if (std::ranges::max(table_.starts) > INT32_MAX - table_.taps)
    throw Error(ErrorKind::Unsupported, "a resized axis is longer than 2^31");
  const auto first = table_.starts.begin() + std::clamp<int64_t>(at_.range().low, 0, outputs() - 1);
  const auto last = table_.starts.begin() + std::clamp<int64_t>(at_.range().high, 0, outputs() - 1);
  const auto [low, high] = std::minmax_element(first, last + 1);
  return load(Type::Index, kernel_->addTable(table_.startsTensor()), at_, {}, {*low, *high});
}

bool AxisReader::weightsRepeat() const {
  bool repeats = period_ > 0 && period_ < outputs();
  for (size_t i = 0; repeats && i < table_.weights.size(); ++i) {
    const auto o = static_cast<int64_t>(i) % outputs();
    repeats = table_.weights[i] == table_.weights[i - o + o % period_];
  }
  return repeats;
}

/// Adds the table of weights to the kernel. If the weights are periodic, only one period is stored.
void AxisReader::makeWeights() {
  const bool repeats = weightsRepeat();
  columns_ = repeats ? period_ : outputs();
  // A floorMod here would make `simplifyLoops` split the loop at every period.
  column_ = repeats ? clamp(at_ - floorDiv(at_, period_) * period_, 0, period_ - 1) : at_;
  weights_ = kernel_->addTable(table_.weightsTensor(static_cast<DataType>(type_), columns_.fixed()));
}

Expr AxisReader::weight(Expr k) const { return load(type_, weights_.value_or(0), k * columns_ + column_); }

Expr AxisReader::isSkipped(Expr weight, int64_t firstTap, int64_t endTap) const {
  const auto hasZero = [&] {
    return llvm::is_contained(
        llvm::ArrayRef(table_.weights).slice(firstTap * outputs(), (endTap - firstTap) * outputs()), 0.0);
  };
  return table_.weights.empty() || hasZero() ? equal(weight, like(weight, 0)) : at_.context().boolean(false);
}

}  // namespace warpweld::kernel
