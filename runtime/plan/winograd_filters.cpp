#include "runtime/plan/winograd_filters.hpp"

#include <algorithm>
#include <vector>

#include "runtime/base/thread_pool.hpp"
#include "runtime/tensor/floats.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

constexpr int64_t taps = 3;
using FilterRow = std::array<double, taps>;

/// The matrix of the filter transform. A row holds one interpolation point's powers, divided by the product
/// of its differences from the other finite points.
std::vector<FilterRow> filterMatrix(int64_t outputs) {
  const auto [a, b] = winogradPoints;
  const std::vector<double> points =
      outputs == 2 ? std::vector<double>{0, 1, -1} : std::vector{0.0, a, -a, b, -b};
  std::vector<FilterRow> rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    rows.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

/// Transforms `count` neighbouring filters, whose taps lie `count` apart. Their points go `size` apart.
void transformRun(const std::vector<FilterRow>& matrix, const float* from, float* to, int64_t size,
                  int64_t count) {
  std::vector<double> half(taps * count);
  for (const FilterRow& down : matrix) {
    for (int64_t x = 0; x < taps; ++x) {
      const float* column = from + x * count;
      for (int64_t i = 0; i < count; ++i)
        half[x * count + i] =
            down[0] * column[i] + down[1] * column[taps * count + i] + down[2] * column[2 * taps * count + i];
    }
    for (const FilterRow across : matrix) {
      for (int64_t i = 0; i < count; ++i)
        to[i] = static_cast<float>(across[0] * half[i] + across[1] * half[count + i] +
                                   across[2] * half[2 * count + i]);
      to += size;
    }
  }
}

}  // namespace

Shape winogradShape(const Shape& filters, int64_t side, int64_t width) {
  return {1, ceilDiv(filters[0], width), (side + 2) * (side + 2) * filters[1], width};
}

std::optional<int64_t> winogradSide(const Shape& filters, const Shape& transformed) {
  if (filters.size() != 4 || filters[2] != taps || filters[3] != taps || transformed.size() != 4 ||
      elementCount(transformed) == 0)
    return std::nullopt;
  for (const int64_t side : {2, 4}) {
    if (winogradShape(filters, side, transformed.back()) == transformed) return side;
  }
  return std::nullopt;
}

void transformFilters(const Tensor& filters, const Tensor& transformed) {
  constexpr int64_t channelsPerTask = 16;
  const std::vector<FilterRow> matrix =
      filterMatrix(winogradSide(filters.shape(), transformed.shape()).value());
  const int64_t channels = filters.shape()[1];
  const int64_t width = transformed.shape().back();
  const int64_t chunks = ceilDiv(channels, channelsPerTask);
  const Shape& strides = filters.strides();
  parallelFor(transformed.shape()[1] * chunks, [&](int64_t begin, int64_t end) {
    std::vector<float> run;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t panel = task / chunks;
      const int64_t first = task % chunks * channelsPerTask;
      const int64_t depth = std::min(channelsPerTask, channels - first);
      const int64_t count = std::min(width, filters.shape()[0] - panel * width);
      const Tensor part = asFloats(filters.strided({count, depth, taps, taps}, strides,
                                                   panel * width * strides[0] + first * strides[1]));
      // From [filter][channel][tap] to [tap][channel][filter], with zeros past the last filter.
      run.assign(taps * taps * depth * width, 0);
      const auto* weight = part.data<float>();
      for (int64_t filter = 0; filter < count; ++filter) {
        for (int64_t channel = 0; channel < depth; ++channel) {
          for (int64_t tap = 0; tap < taps * taps; ++tap)
            run[(tap * depth + channel) * width + filter] = *weight++;
        }
      }
      float* to = transformed.mutableData<float>() + (panel * transformed.shape()[2] + first) * width;
      transformRun(matrix, run.data(), to, channels * width, depth * width);
    }
  });
}

}  // namespace warpweld
