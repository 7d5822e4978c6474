// Lowers RoiAlign. Each result is two nested reductions over the samples of one bin. With an adaptive
// sampling ratio the trip counts are computed from the box, so a small box takes less time than a large one.

#include <array>

#include "codegen/kernel/samplers.hpp"
#include "codegen/kernel/scalar.hpp"
#include "compiler/ir/graph.hpp"

namespace warpweld::kernel {
namespace {

constexpr int64_t maxAdaptiveSamples = 1 << 22;
/// Up to this sampling ratio the samples are unrolled, so that all channels can share their coordinates.
constexpr int64_t maxUnrolledRatio = 2;
/// Adaptive samples are about a pixel apart, so a loop over the image's extent plus this many covers every
/// sample that is on the image, however large the bin is. If that loop skips any samples, it still visits one
/// that is off the image.
constexpr int64_t spareSamples = 5;

/// A sample along one axis of the image. It lies between the pixels `low` and `low` + 1.
struct Sample {
  Expr isOnImage;
  Expr low;
  /// Whether `low` is the last pixel, which is then used as both neighbours.
  Expr isAtEnd;
  std::array<Expr, 2> weights;
};

/// One bin of a box, along one axis of the image.
class BinAxis {
 public:
  /// `axis` is 2 for rows and 3 for columns. The box runs from `first` to `last`.
  BinAxis(ww::RoiAlignOp op, size_t axis, Expr first, Expr last, Expr bin)
      : extent_(ww::extentsOf(op.getInput())[axis]),
        ratio_(static_cast<int64_t>(op.getSamplingRatio())),
        type_(computeType(ww::dataType(op))) {
    if (!extent_.isConstant()) guardOrPin(longestSampledAxis, extent_);
    const auto inPixels = [&](Expr end) {
      const Expr scaled = end * op.getSpatialScale().convertToDouble();
      return op.getHalfPixel() ? scaled - 0.5 : scaled;
    };
    Expr length = inPixels(last) - inPixels(first);
    if (!op.getHalfPixel()) length = max(length, like(length, 1));
    size_ = length / ww::extentsOf(op)[axis].fixed();
    start_ = inPixels(first) + cast(size_.type(), bin) * size_;
    count_ = ratio_ > 0 ? like(size_, static_cast<double>(ratio_))
                        : clampReal(apply(Op::Ceil, {size_}), 0, maxAdaptiveSamples);
  }

  const Extent& extent() const { return extent_; }
  /// How many samples the bin has, on the image or not.
  Expr count() const { return cast(type_, count_); }

  /// The sum or the maximum of `term` over the samples. Some of those off the image may be left out.
  Expr combine(Op combiner, llvm::function_ref<Expr(const Sample&)> term) const {
    Context& context = size_.context();
    Reduction reduction{combiner, identityOf(context, combiner, type_)};
    if (ratio_ > maxUnrolledRatio) {
      reduction.variables = {context.variable("k", ratio_)};
      reduction.terms = {term(sample(cast(size_.type(), reduction.variables[0])))};
    } else if (ratio_ > 0) {
      for (int64_t k = 0; k < ratio_; ++k)
        reduction.terms.push_back(term(sample(like(size_, static_cast<double>(k)))));
    } else {
      const int64_t most = std::min(extent_.range().high, longestSampledAxis) + spareSamples;
      const Expr visited = clampReal(count_, 0, extent_ + spareSamples);
      const Expr beforeImage = apply(Op::Floor, {(-1 - start_) * count_ / size_ - 0.5});
      const Expr skipped = min(clampReal(beforeImage, 0, maxAdaptiveSamples), count_ - visited);
      reduction.variables = {context.variable("k", most, clampedIndex(visited, 0, most))};
      reduction.terms = {term(sample(skipped + cast(size_.type(), reduction.variables[0])))};
    }
    return reduce(reduction);
  }

 private:
  Sample sample(Expr number) const {
    const Expr place = start_ + (number + 0.5) * size_ / count_;
    const Expr inside = clampReal(place, 0, extent_ - 1);
    const Expr whole = apply(Op::Floor, {inside});
    const Expr fraction = cast(type_, inside - whole);
    return {.isOnImage = (place >= -1) & (place <= extent_),
            .low = clamp(clampedIndex(whole, 0, extent_ - 1), 0, extent_ - 1),
            .isAtEnd = whole >= extent_ - 1,
            .weights = {1 - fraction, fraction}};
  }

  Extent extent_;
  int64_t ratio_;
  Type type_;
  Expr start_;
  Expr size_;
  Expr count_;
};

}  // namespace

Expr lowerRoiAlign(ww::RoiAlignOp op, const Index& index, ElementAt elementAt) {
  Context& context = index[0].context();
  const auto corner = [&](int64_t i) { return elementAt(op.getBoxes(), {index[0], context.index(i)}); };
  const BinAxis rows(op, 2, corner(1), corner(3), index[2]);
  const BinAxis columns(op, 3, corner(0), corner(2), index[3]);
  const Expr image = clamp(toIndex(elementAt(op.getImages(), {index[0]}), {INT32_MIN, INT32_MAX}), 0,
                           ww::extentsOf(op.getInput())[0] - 1);
  const Expr zero = context.real(computeType(ww::dataType(op)), 0);

  // The two pixels of a row are always loaded as neighbours, which a CPU does in one access.
  const auto pixelsOf = [&](Expr y, const Sample& column) {
    const Extent last = columns.extent() - 1;
    const Expr x = clamp(column.low, 0, max(last - 1, 0));
    const Expr left = elementAt(op.getInput(), {image, index[1], y, x});
    const Expr right = elementAt(op.getInput(), {image, index[1], y, clamp(x + 1, 0, last)});
    return std::array{select(column.isAtEnd, right, left), right};
  };
  const Op combiner = op.getMaximum() ? Op::Max : Op::Add;
  const auto pool = [&](const Sample& row, const Sample& column) {
    Reduction corners{combiner, identityOf(context, combiner, zero.type())};
    for (const int down : {0, 1}) {
      const auto pixels = pixelsOf(clamp(row.low + down, 0, rows.extent() - 1), column);
      for (const int across : {0, 1})
        corners.terms.push_back(pixels[across] * (row.weights[down] * column.weights[across]));
    }
    return select(row.isOnImage & column.isOnImage, reduce(corners), zero);
  };
  const Expr total = rows.combine(combiner, [&](const Sample& row) {
    return columns.combine(combiner, [&](const Sample& column) { return pool(row, column); });
  });
  const Expr count = rows.count() * columns.count();
  return select(count > 0, op.getMaximum() ? total : total / count, zero);
}

}  // namespace warpweld::kernel
