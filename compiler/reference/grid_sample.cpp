#include <cmath>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "compiler/reference/taps.hpp"

namespace warpweld::reference {
namespace {

using ww::Interpolation;
using ww::SamplePadding;

template <typename Real>
Real toPixels(Real point, int64_t extent, bool alignCorners) {
  const Real shifted = point + 1;
  if (alignCorners) return shifted * (static_cast<Real>(extent - 1) / 2);
  return shifted * (static_cast<Real>(extent) / 2) - static_cast<Real>(0.5);
}

/// One spatial axis of the sampled image.
struct SampledAxis {
  int64_t extent;
  Interpolation mode;
  SamplePadding padding;
  bool alignCorners;

  double last() const { return static_cast<double>(extent - 1); }

  /// Adds the pixel at the whole number `index`, unless the padding makes it 0.
  void addPadded(Taps& taps, double index, double weight) const {
    if (index >= 0 && index <= last()) {
      taps.push_back({.index = static_cast<int64_t>(index), .weight = weight});
    } else if (padding == SamplePadding::Border) {
      taps.push_back({.index = index > 0 ? extent - 1 : 0, .weight = weight});
    } else if (padding == SamplePadding::Reflection) {
      taps.push_back(
          {.index = std::isfinite(index) ? mirror(index, extent, alignCorners) : 0, .weight = weight});
    }
  }

  double reflected(double x) const {
    if (!std::isfinite(x) || extent == 1) return 0;
    if (x >= 0 && x <= last()) return x;
    const double low = alignCorners ? 0 : -0.5;
    const double length = last() - 2 * low;
    const double place = std::fabs(std::fmod(x, 2 * length) - low);
    return low + std::fabs(place > length ? 2 * length - place : place);
  }

  void addLinear(Taps& taps, double x) const {
    if (padding == SamplePadding::Reflection) x = reflected(x);
    if (padding != SamplePadding::Zeros) x = std::isnan(x) ? 0 : std::clamp(x, 0.0, last());
    const double left = std::floor(x);
    if (left >= 0 && left <= last()) addPadded(taps, left, 1 - (x - left));
    if (left >= -1 && left < last()) addPadded(taps, left + 1, x - left);
  }

  Taps tapsAt(double x) const {
    Taps taps;
    if (extent == 0) return taps;
    if (mode == Interpolation::Cubic && padding == SamplePadding::Reflection) {
      // Reflection is periodic. Reduce x first, since a huge x would round x - 1 and x + 1 to itself.
      x = std::isfinite(x) ? std::fmod(x, std::max(2 * (alignCorners ? last() : last() + 1), 1.0)) : 0;
    }
    if (mode == Interpolation::Linear) {
      addLinear(taps, x);
    } else if (mode == Interpolation::Nearest || !std::isfinite(x)) {
      addPadded(taps, std::nearbyint(x), 1);
    } else {
      const double left = std::floor(x);
      for (int k = -1; k <= 2; ++k) addPadded(taps, left + k, cubicWeight(x - left - k, -0.75));
    }
    return taps;
  }
};

/// Sets `taps` to those of one point, as offsets into a plane. `position` has the innermost axis first.
void findTaps(std::span<const SampledAxis> axes, const double* position, Taps& taps) {
  taps.assign(1, {.index = 0, .weight = 1});
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Taps inner = axes[axis].tapsAt(position[axes.size() - 1 - axis]);
    const size_t outer = taps.size();
    taps.resize_for_overwrite(outer * inner.size());
    // Backwards, so that the taps of the outer axes are replaced last.
    for (size_t k = inner.size(); k-- > 0;) {
      for (size_t i = 0; i < outer; ++i) {
        taps[k * outer + i] = {.index = taps[i].index * axes[axis].extent + inner[k].index,
                               .weight = taps[i].weight * inner[k].weight};
      }
    }
  }
}

}  // namespace

Tensor pixelPositions(ww::GridSampleOp op, const Tensor& grid) {
  const auto extents = ww::shapeOf(op.getInput()).drop_front(2);
  const bool alignCorners = op.getAlignCorners();
  std::vector<double> values = toVector<double>(grid);
  for (size_t i = 0; i < values.size() && !op.getInPixels(); ++i) {
    const int64_t extent = extents[extents.size() - 1 - i % extents.size()];
    values[i] = grid.type() == DataType::F64 ? toPixels(values[i], extent, alignCorners)
                                             : toPixels(static_cast<float>(values[i]), extent, alignCorners);
  }
  return fromVector(DataType::F64, grid.shape(), values);
}

Tensor sample(ww::GridSampleOp op, const Tensor& input, const Tensor& positions, Weights weights) {
  std::vector<SampledAxis> axes;
  for (const int64_t extent : ww::shapeOf(op.getInput()).drop_front(2)) {
    axes.push_back({.extent = extent,
                    .mode = op.getMode(),
                    .padding = op.getPadding(),
                    .alignCorners = op.getAlignCorners()});
  }
  Tensor result = Tensor::allocate(input.type(), ww::shapeOf(op).vec());
  const AxisSplit image(input.shape(), 1);
  const int64_t points = AxisSplit(result.shape(), 1).inner;
  std::vector<double> planes(image.extent * image.inner);
  std::vector<double> places(points * axes.size());
  std::vector<Taps> taps(std::min(chunkSize, points));
  std::vector<double> sums(taps.size());
  for (int64_t batch = 0; batch < image.outer; ++batch) {
    read<double>(input, batch * std::ssize(planes), planes);
    read<double>(positions, batch * std::ssize(places), places);
    forEachChunk(points, [&](int64_t first, size_t count) {
      for (size_t i = 0; i < count; ++i) {
        findTaps(axes, &places[(first + i) * axes.size()], taps[i]);
        if (weights == Weights::Envelope) makeEnvelope(taps[i]);
      }
      for (int64_t channel = 0; channel < image.extent; ++channel) {
        for (size_t i = 0; i < count; ++i) {
          // -0 is the identity of addition: starting from +0 would lose the sign of a -0 pixel.
          double sum = taps[i].empty() ? 0.0 : -0.0;
          for (const Tap& tap : taps[i]) sum += tap.weight * planes[channel * image.inner + tap.index];
          sums[i] = sum;
        }
        write<double>(result, (batch * image.extent + channel) * points + first,
                      std::span(sums).first(count));
      }
    });
  }
  return result;
}

}  // namespace warpweld::reference
