#include <array>

#include "codegen/kernel/samplers.hpp"
#include "codegen/kernel/scalar.hpp"
#include "compiler/ir/graph.hpp"

namespace warpweld::kernel {
namespace {

using ww::SamplePadding;

/// A coordinate below this is reflected exactly without the slow floating-point remainder.
constexpr double smallCoordinate = 1 << 22;
constexpr double cubicCoefficient = -0.75;

/// One pixel that a sample reads, along one axis. `index` is always in bounds. Where `used` is false, the tap
/// adds nothing.
struct Tap {
  Expr index;
  Expr weight;
  Expr used;
};
using Taps = llvm::SmallVector<Tap, 4>;

/// A point's coordinate along one axis of the image, in pixels.
class Axis {
 public:
  Axis(ww::GridSampleOp op, Expr grid, const Extent& extent)
      : padding_(op.getPadding()),
        aligned_(op.getAlignCorners()),
        extent_(extent),
        type_(computeType(ww::dataType(op))) {
    if (!extent.isConstant()) {
      // The fast code is for an axis that has a pixel for each tap.
      if (!extent.dependsOnData()) guardOrPin(extent, op.getMode() == ww::Interpolation::Cubic ? 4 : 2);
      guardOrPin(longestSampledAxis / 2, extent);
    }
    x_ = op.getInPixels() ? grid : (grid + 1) * fractionOfPeriod(grid, 0.25);
    if (!aligned_ && !op.getInPixels()) x_ = x_ - 0.5;
  }

  Tap nearest() const {
    const Expr x = moveInside(apply(Op::Round, {x_}));
    const Expr at = clampedIndex(x, -margin(), extent_ - 1 + margin());
    return {clamp(at, 0, extent_ - 1), x.context().real(type_, 1), within(at, extent_)};
  }

  /// Two neighbouring pixels, moved inwards at the edges so that they can be loaded as one.
  Taps linear() const {
    const Expr x = moveInside(x_);
    const Expr whole = apply(Op::Floor, {x});
    const Expr at = clampedIndex(whole, -margin(), extent_ - 1 + margin());
    const Expr right = cast(type_, x - whole);
    const Expr left = 1 - right;
    const Extent last = max(extent_ - 2, 0);
    const Expr first = clamp(at, 0, last);
    Taps taps{{first, select(at >= 0, left, right), (at >= -1) & (at <= last)}};
    const Expr weight = select(at <= last, right, left);
    if (isAtLeast(extent_, 2)) {
      taps.push_back({first + 1, weight, within(at, extent_)});
    } else if (extent_ != 1) {
      const Expr exists = first + 1 < extent_;
      taps.push_back({clamp(first + 1, 0, extent_ - 1), weight, within(at, extent_) & exists});
    }
    return taps;
  }

  /// As `linear` with a padding of zeros, for finite pixels. Those add nothing where their weight is 0, so no
  /// tap needs a condition.
  Taps linearByWeights() const {
    if (!isAtLeast(extent_, 2) || extent_.nominal() > longestSampledAxis) return linear();
    const Expr x = moveInside(x_);
    const Expr whole = clampReal(apply(Op::Floor, {x}), 0, extent_ - 2);
    const Expr first = clampedIndex(whole, 0, extent_ - 2);
    const Expr distance = cast(type_, x - whole);
    const auto positive = [](Expr weight) { return select(weight > 0, weight, like(weight, 0)); };
    const Expr always = x.context().boolean(true);
    return {{first, positive(1 - apply(Op::Abs, {distance})), always},
            {first + 1, positive(select(distance < 2 - distance, distance, 2 - distance)), always}};
  }

  /// The first of a cubic's four taps, before padding, and their weights.
  struct Cubic {
    Expr first;
    std::array<Expr, 4> weights;
  };

  Cubic cubic() const {
    const bool reflects = padding_ == SamplePadding::Reflection;
    const Extent low = reflects ? -max(period(), static_cast<int64_t>(smallCoordinate)) : -3;
    const Extent high = reflects ? -low : extent_ + 2;
    Expr x = clampReal(x_, low, high);
    if (reflects) {
      const Expr rest = binary(Op::Rem, x_, max(period(), 1));
      x = likely(isSmall(x_), x, select(isSmall(x_), x, select(equal(rest, rest), rest, like(x, 0))));
    }
    const Expr whole = apply(Op::Floor, {x});
    const Expr t = cast(type_, x - whole);
    const Expr a = like(t, cubicCoefficient);
    auto inner = [&](Expr d) {
      return fma(fma(like(t, cubicCoefficient + 2), d, like(t, -cubicCoefficient - 3)) * d, d, like(t, 1));
    };
    auto outer = [&](Expr d, Expr rest) { return a * d * (rest * rest); };
    return {clampedIndex(whole, low, high) - 1, {outer(t, 1 - t), inner(t), inner(1 - t), outer(1 - t, t)}};
  }

  /// The tap for position `at`, which may be outside the image, after applying the padding mode.
  Tap padded(Expr at, Expr weight) const {
    if (padding_ == SamplePadding::Reflection && extent_ != 1) {
      const Expr phase = floorMod(at, max(period(), 1));
      at = min(phase, period() - (aligned_ ? 0 : 1) - phase);
    }
    const Expr used = padding_ == SamplePadding::Zeros ? within(at, extent_) : at.context().boolean(true);
    return {clamp(at, 0, extent_ - 1), weight, used};
  }

  Extent extent() const { return extent_; }

 private:
  Extent period() const { return 2 * (aligned_ ? extent_ - 1 : extent_); }
  /// `period() * fraction` with the type of `model`. The fraction is a power of two.
  Expr fractionOfPeriod(Expr model, double fraction) const {
    return extent_.isConstant() ? like(model, static_cast<double>(period().fixed()) * fraction)
                                : like(model, period()) * fraction;
  }
  /// How far outside the image `moveInside` leaves a point.
  int64_t margin() const { return padding_ == SamplePadding::Zeros ? 2 : 0; }
  static Expr isSmall(Expr x) { return apply(Op::Abs, {x}) < smallCoordinate; }

  Expr reflect(Expr x) const {
    const Expr length = like(x, max(period(), 1));
    const Expr inverse =
        extent_.isConstant() ? like(x, 1 / static_cast<double>(period().fixed())) : 1 / length;
    const Expr start = aligned_ ? x : x + 0.5;
    const Expr phase = apply(Op::Abs, {start - apply(Op::Round, {start * inverse}) * length});
    const Expr folded = select(phase < length - phase, phase, length - phase);
    return aligned_ ? folded : folded - 0.5;
  }

  Expr moveInside(Expr x) const {
    if (padding_ == SamplePadding::Reflection && extent_ != 1) {
      x = likely(isSmall(x), reflect(x),
                 reflect(select(isSmall(x), x, binary(Op::Rem, x, max(period(), 1)))));
    }
    return clampReal(x, -margin(), extent_ - 1 + margin());
  }

  SamplePadding padding_;
  bool aligned_;
  Extent extent_;
  Type type_;
  Expr x_;
};

/// Builds the expression for one element of a GridSample's result.
class Sampler {
 public:
  Sampler(ww::GridSampleOp op, const Index& index, ElementAt elementAt)
      : op_(op), plane_{index[0], index[1]}, elementAt_(elementAt) {
    Index point{index[0]};
    point.append(index.begin() + 2, index.end());
    point.emplace_back();
    const auto image = ww::extentsOf(op.getInput()).slice(2, index.size());
    for (size_t axis = 0; axis < image.size(); ++axis) {
      point.back() = index[0].context().index(static_cast<int64_t>(image.size() - 1 - axis));
      axes_.emplace_back(op, elementAt(op.getGrid(), point), image[axis]);
    }
  }

  Expr sample() const {
    if (op_.getMode() == ww::Interpolation::Cubic) return cubic();
    const bool isLinear = op_.getMode() == ww::Interpolation::Linear;
    llvm::SmallVector<Taps> taps;
    for (const Axis& axis : axes_) taps.push_back(isLinear ? axis.linear() : Taps{axis.nearest()});
    if (!isLinear || op_.getPadding() != SamplePadding::Zeros || !hasFinitePixels(taps))
      return blend(taps, plane_);
    for (const auto [own, axis] : llvm::zip_equal(taps, axes_)) own = axis.linearByWeights();
    // Negative pixels with weights of 0 have to give 0, and not -0.
    return blend(taps, plane_, like(taps.front().front().weight, 0));
  }

 private:
  /// Whether the pixels are cast from integers, as those of an 8-bit picture are.
  bool hasFinitePixels(llvm::ArrayRef<Taps> axes) const {
    Index index = plane_;
    for (const Taps& taps : axes) index.push_back(taps.front().index);
    const Expr pixel = elementAt_(op_.getInput(), index);
    return pixel.op() == Op::Cast && !isFloat(pixel.operand(0).type()) && bitsOf(pixel.type()) >= 32;
  }

  /// The weighted sum over the axes that `index` does not have yet, one axis at a time, added to `total`.
  Expr blend(llvm::ArrayRef<Taps> axes, Index index, Expr total = {}) const {
    if (axes.empty()) return elementAt_(op_.getInput(), index);
    index.emplace_back();
    for (const Tap& tap : axes.front()) {
      index.back() = tap.index;
      const Expr value = blend(axes.drop_front(), index);
      total = total ? select(tap.used, fma(value, tap.weight, total), total)
                    : select(tap.used, value * tap.weight, like(value, 0));
    }
    return total;
  }

  /// Cubic interpolation. Away from the edges the taps are adjacent in memory, which is the fast path. Near
  /// the edges, a loop applies the padding to each tap.
  Expr cubic() const {
    Context& context = plane_[0].context();
    Expr inside = context.boolean(true);
    llvm::SmallVector<Taps> adjacent;
    llvm::SmallVector<Taps> padded;
    llvm::SmallVector<Expr> variables;
    for (const Axis& axis : axes_) {
      const auto [first, weights] = axis.cubic();
      inside =
          inside & (!isAtLeast(axis.extent(), 4) ? context.boolean(false) : within(first, axis.extent() - 3));
      adjacent.emplace_back();
      for (int k = 0; k < 4; ++k)
        adjacent.back().push_back(
            {clamp(first, 0, axis.extent() - 4) + k, weights[k], context.boolean(true)});

      const Expr k = variables.emplace_back(context.variable("k", 4));
      auto is = [&](int64_t value) { return equal(k, context.index(value)); };
      const Expr weight =
          select(is(0), weights[0], select(is(1), weights[1], select(is(2), weights[2], weights[3])));
      padded.push_back({axis.padded(first + k, weight)});
    }
    const Expr term = blend(padded, plane_);
    const Expr general = reduce({Op::Add, like(term, 0), variables, {term}});
    return inside.isConstant() ? general : likely(inside, blend(adjacent, plane_), general);
  }

  mutable ww::GridSampleOp op_;
  Index plane_;
  ElementAt elementAt_;
  std::vector<Axis> axes_;
};

}  // namespace

Expr lowerGridSample(ww::GridSampleOp op, const Index& index, ElementAt elementAt) {
  return Sampler(op, index, elementAt).sample();
}

}  // namespace warpweld::kernel
