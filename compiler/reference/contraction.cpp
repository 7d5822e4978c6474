// Matmul and conv, as rows of weights times a panel of a few columns. Integers wrap in uint64_t.

#include <array>
#include <cstring>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld::reference {
namespace {

constexpr int64_t panelWidth = 16;

/// One block of a matrix product: `weights`, which is [rows, depth], times `panel`, which is [depth,
/// panelWidth]. Only the first `columns` of each row of the product are written to `result`.
template <typename T>
struct Product {
  const T* weights;
  int64_t rows;
  int64_t depth;
  const T* panel;
  T* result;
  int64_t resultStride;
  int64_t columns;
};

/// The sums are written as vectors so that they stay in registers.
template <int Rows, typename T>
[[gnu::always_inline]] inline void multiplyRows(const Product<T>& product, int64_t firstRow) {
  constexpr int lanes = 4;
  constexpr int vectors = panelWidth / lanes;
  using Vector [[gnu::vector_size(lanes * sizeof(T))]] = T;
  Vector sums[Rows][vectors] = {};  // In a std::array, the attribute would be lost.
  const T* weights = product.weights + firstRow * product.depth;
  for (int64_t k = 0; k < product.depth; ++k) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < vectors; ++i) {
      Vector column;
      std::memcpy(&column, product.panel + k * panelWidth + i * lanes, sizeof column);
#pragma GCC unroll 4
      for (int row = 0; row < Rows; ++row) sums[row][i] += weights[row * product.depth + k] * column;
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    std::array<T, panelWidth> line{};
    std::memcpy(line.data(), sums[row], sizeof line);
    std::copy_n(line.begin(), product.columns, product.result + (firstRow + row) * product.resultStride);
  }
}

void multiply(const Product<uint64_t>& product) {
  for (int64_t row = 0; row < product.rows; ++row) multiplyRows<1>(product, row);
}

[[gnu::always_inline]] inline void multiplyInBlocks(const Product<double>& product) {
  int64_t row = 0;
  for (; row + 2 <= product.rows; row += 2) multiplyRows<2>(product, row);
  if (row < product.rows) multiplyRows<1>(product, row);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void multiplyWithAvx2(const Product<double>& product) { multiplyInBlocks(product); }
#endif

void multiply(const Product<double>& product) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return multiplyWithAvx2(product);
#endif
  multiplyInBlocks(product);
}

template <typename T>
Tensor multiplyMatrices(const Tensor& lhs, const Tensor& rhs) {
  Shape shape = lhs.shape();
  const int64_t rows = shape[shape.size() - 2];
  const int64_t depth = shape.back();
  const int64_t columns = shape.back() = rhs.shape().back();
  Tensor result = Tensor::allocate(lhs.type(), shape);
  std::vector<T> left(rows * depth);
  std::vector<T> right(depth * columns);
  std::vector<T> sums(rows * columns);
  std::vector<T> panel(depth * panelWidth);
  for (int64_t batch = 0; batch < result.size() / (rows * columns); ++batch) {
    read<T>(lhs, batch * rows * depth, left);
    read<T>(rhs, batch * depth * columns, right);
    for (int64_t first = 0; first < columns; first += panelWidth) {
      throwIfStopped();
      const int64_t count = std::min(panelWidth, columns - first);
      for (int64_t k = 0; k < depth; ++k)
        std::copy_n(&right[k * columns + first], count, &panel[k * panelWidth]);
      multiply(Product<T>{.weights = left.data(),
                          .rows = rows,
                          .depth = depth,
                          .panel = panel.data(),
                          .result = &sums[first],
                          .resultStride = columns,
                          .columns = count});
    }
    write<T>(result, batch * rows * columns, sums);
  }
  return result;
}

/// The input index that tap `k` joins with output `o` on a spatial axis. It may be outside the input.
int64_t joinedIndex(int64_t o, int64_t k, int64_t stride, int64_t dilation, int64_t low, bool transposed) {
  if (!transposed) return o * stride + k * dilation - low;
  const int64_t scaled = o + low - k * dilation;
  return scaled % stride == 0 ? scaled / stride : -1;
}

/// The offset in an input plane that each tap reads for each of `count` output pixels, as [taps, panelWidth].
/// A tap that reads no input has -1.
std::vector<int64_t> tapOffsets(ww::ConvOp op, int64_t firstPixel, int64_t count) {
  const auto input = ww::shapeOf(op.getInput()).drop_front(2);
  const auto window = ww::shapeOf(op.getFilter()).drop_front(2);
  const auto output = ww::shapeOf(op).drop_front(2);
  const auto strides = op.getStrides();
  const auto dilations = op.getDilations();
  const auto low = op.getLow();
  const bool transposed = op.getTransposed();
  std::vector<int64_t> offsets(elementCount(window) * panelWidth, -1);
  std::vector<Shape> pixels(count);
  for (int64_t i = 0; i < count; ++i) pixels[i] = unravel(firstPixel + i, output);
  for (int64_t tap = 0; tap < std::ssize(offsets) / panelWidth; ++tap) {
    const Shape k = unravel(tap, window);
    for (int64_t i = 0; i < count; ++i) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < input.size() && offset >= 0; ++axis) {
        const int64_t index =
            joinedIndex(pixels[i][axis], k[axis], strides[axis], dilations[axis], low[axis], transposed);
        offset = index >= 0 && index < input[axis] ? offset * input[axis] + index : -1;
      }
      offsets[tap * panelWidth + i] = offset;
    }
  }
  return offsets;
}

/// A transposed conv's filter as [groups, M / groups, C / groups, taps], the order of an ordinary one.
Tensor byResultChannel(const Tensor& filter, int64_t groups) {
  const AxisSplit split(filter.shape(), 1);
  const int64_t channels = split.outer / groups;
  return filter.dense().strided(
      {groups, split.extent, channels, split.inner},
      {channels * split.extent * split.inner, split.inner, split.extent * split.inner, 1});
}

template <typename T>
Tensor convolve(ww::ConvOp op, const Tensor& input, const Tensor& filter) {
  const auto groups = static_cast<int64_t>(op.getGroups());
  Shape shape = ww::shapeOf(op).vec();
  shape[1] = op.getTransposed() ? filter.shape()[1] * groups : filter.shape()[0];
  if (input.size() == 0 || filter.size() == 0) return filled(input.type(), shape, 0).dense();
  const int64_t channels = input.shape()[1] / groups;
  const int64_t rows = shape[1] / groups;
  const int64_t plane = AxisSplit(input.shape(), 1).inner;
  const int64_t pixels = AxisSplit(shape, 1).inner;
  const int64_t depth = channels * AxisSplit(filter.shape(), 1).inner;

  const std::vector<T> weights = toVector<T>(op.getTransposed() ? byResultChannel(filter, groups) : filter);
  const std::vector<T> image = toVector<T>(input);
  std::vector<T> sums(elementCount(shape));
  std::vector<T> panel(depth * panelWidth);
  for (int64_t first = 0; first < pixels; first += panelWidth) {
    const int64_t count = std::min(panelWidth, pixels - first);
    const std::vector<int64_t> offsets = tapOffsets(op, first, count);
    for (int64_t group = 0; group < shape[0] * groups; ++group) {
      throwIfStopped();
      T* to = panel.data();
      for (int64_t channel = group * channels; channel < (group + 1) * channels; ++channel) {
        for (const int64_t offset : offsets) *to++ = offset < 0 ? 0 : image[channel * plane + offset];
      }
      multiply(Product<T>{.weights = weights.data() + group % groups * rows * depth,
                          .rows = rows,
                          .depth = depth,
                          .panel = panel.data(),
                          .result = &sums[group * rows * pixels + first],
                          .resultStride = pixels,
                          .columns = count});
    }
  }
  return fromVector(input.type(), shape, sums);
}

}  // namespace

Tensor asSummand(const Tensor& operand, DataType sums, const Tensor& zero) {
  if (operand.type() == sums) return operand;
  std::vector<double> values = toVector<double>(operand);
  const double offset = zero.defined() ? toVector<double>(zero).front() : 0;
  for (double& value : values) value -= offset;
  return fromVector(sums, operand.shape(), values);
}

Tensor matmul(const Tensor& lhs, const Tensor& rhs) {
  return isFloat(lhs.type()) ? multiplyMatrices<double>(lhs, rhs) : multiplyMatrices<uint64_t>(lhs, rhs);
}

Tensor conv(ww::ConvOp op, const Tensor& input, const Tensor& filter) {
  return isFloat(input.type()) ? convolve<double>(op, input, filter) : convolve<uint64_t>(op, input, filter);
}

}  // namespace warpweld::reference
