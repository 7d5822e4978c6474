// The ops that move elements and compute nothing.

#include <cmath>
#include <cstring>
#include <format>
#include <numeric>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"

namespace warpweld::reference {
namespace {

/// Strides that show `input` in `shape` without a copy, if there are any.
std::optional<Shape> reshapedStrides(const Tensor& input, const Shape& shape) {
  Shape strides(shape.size());
  size_t source = input.rank();
  // The result's axes are split off, innermost first, from a run of `run` input elements `stride` apart.
  int64_t run = 1;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    while (run % shape[axis] != 0) {
      --source;
      if (input.shape()[source] == 1) continue;
      if (run == 1) stride = input.strides()[source];
      if (input.strides()[source] != stride * run) return std::nullopt;
      run *= input.shape()[source];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

int64_t paddedIndex(int64_t index, int64_t extent, ww::PadMode mode) {
  if (index >= 0 && index < extent) return index;
  if (extent == 0) return -1;
  switch (mode) {
    case ww::PadMode::Constant: return -1;
    case ww::PadMode::Edge: return index < 0 ? 0 : extent - 1;
    case ww::PadMode::Reflect: return mirror(static_cast<double>(index), extent, true);
    case ww::PadMode::Wrap: return (index % extent + extent) % extent;
  }
  return -1;
}

[[noreturn]] void throwOutOfRange(ww::GatherOp op, const std::string& index, size_t axis, int64_t extent) {
  if (op.getFailure()) throw Error(ErrorKind::InvalidInput, ww::failureOf(op, extent));
  const std::vector<std::string> nodes = ww::nodeNames(op);
  throw Error(ErrorKind::InvalidInput,
              std::format("node \"{}\": index {} is out of range for axis {}, which has {} elements",
                          nodes.empty() ? "" : nodes.front(), index, axis, extent));
}

}  // namespace

int64_t mirror(double index, int64_t extent, bool atCentres) {
  if (extent == 1) return 0;
  const int64_t period = atCentres ? 2 * (extent - 1) : 2 * extent;
  auto place = static_cast<int64_t>(std::fmod(index, static_cast<double>(period)));
  if (place < 0) place += period;
  if (place < extent) return place;
  return atCentres ? period - place : period - 1 - place;
}

Tensor iota(ww::IotaOp op) {
  const Shape shape = ww::shapeOf(op).vec();
  std::vector<int64_t> values(shape[op.getAxis()]);
  std::iota(values.begin(), values.end(), int64_t{0});
  Shape strides(shape.size());
  strides[op.getAxis()] = 1;
  return fromVector(ww::dataType(op), {std::ssize(values)}, values).strided(shape, strides);
}

Tensor view(mlir::Operation* op, const Tensor& input) {
  const Shape shape = ww::shapeOf(op->getResult(0)).vec();
  if (mlir::isa<ww::ReshapeOp>(op)) {
    if (auto strides = reshapedStrides(input, shape)) return input.strided(shape, *strides);
    return input.dense().strided(shape, denseStrides(shape));
  }
  Shape strides = input.strides();
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (auto transpose = mlir::dyn_cast<ww::TransposeOp>(op)) {
      strides[axis] = input.strides()[transpose.getPermutation()[axis]];
    } else if (auto slice = mlir::dyn_cast<ww::SliceOp>(op)) {
      offset += ww::offsetsOf(slice)[axis].fixed() * strides[axis];
      if (shape[axis] > 1) strides[axis] *= slice.getSteps()[axis];
    } else if (input.shape()[axis] == 1) {
      strides[axis] = 0;
    }
  }
  return input.strided(shape, strides, offset);
}

Tensor take(const Tensor& input, size_t axis, std::span<const int64_t> indices, const Tensor& fill) {
  const AxisSplit split(input.shape(), axis);
  if (std::ranges::equal(indices, std::views::iota(int64_t{0}, split.extent))) return input;
  Shape shape = input.shape();
  shape[axis] = std::ssize(indices);
  Tensor result = Tensor::allocate(input.type(), shape);
  if (result.size() == 0) return result;

  const Tensor source = input.dense();
  const Tensor filler = fill.strided({split.inner}, {0}).dense();
  const size_t bytes = split.inner * sizeOf(input.type());
  auto* to = static_cast<std::byte*>(result.mutableRawData());
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    const auto* from = static_cast<const std::byte*>(source.rawData()) + outer * split.extent * bytes;
    for (const int64_t index : indices) {
      std::memcpy(to, index < 0 ? filler.rawData() : from + index * bytes, bytes);
      to += bytes;
    }
  }
  return result;
}

Tensor pad(ww::PadOp op, const Tensor& input, const Tensor& value) {
  Tensor result = input;
  for (size_t axis = 0; axis < input.rank(); ++axis) {
    const int64_t low = ww::offsetsOf(op)[axis].fixed();
    std::vector<int64_t> indices(ww::shapeOf(op)[axis]);
    for (int64_t i = 0; i < std::ssize(indices); ++i)
      indices[i] = paddedIndex(i - low, input.shape()[axis], op.getMode());
    result = take(result, axis, indices, value);
  }
  return result;
}

Tensor concat(ww::ConcatOp op, std::span<const Tensor> inputs) {
  Tensor result = Tensor::allocate(inputs[0].type(), ww::shapeOf(op).vec());
  int64_t offset = 0;
  for (const Tensor& input : inputs) {
    if (input.size() > 0) result.strided(input.shape(), result.strides(), offset).copyFrom(input);
    offset += input.shape()[op.getAxis()] * result.strides()[op.getAxis()];
  }
  return result;
}

Tensor gather(ww::GatherOp op, const Tensor& input, std::span<const Tensor> indices) {
  Tensor result = Tensor::allocate(input.type(), ww::shapeOf(op).vec());
  const auto width = static_cast<int64_t>(sizeOf(input.type()));
  const auto* from = static_cast<const std::byte*>(input.rawData());
  auto* to = static_cast<std::byte*>(result.mutableRawData());
  forEachChunk(result.size(), [&](int64_t first, size_t count) {
    std::vector<int64_t> offsets(count);
    std::vector<int64_t> values(count);
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t extent = input.shape()[axis];
      const bool hasSign = isSigned(indices[axis].type());
      read<int64_t>(indices[axis], first, values);
      for (size_t i = 0; i < count; ++i) {
        const int64_t index = values[i];
        if (index >= extent || index < (hasSign ? -extent : 0)) {
          throwOutOfRange(op, hasSign ? std::to_string(index) : std::to_string(static_cast<uint64_t>(index)),
                          axis, extent);
        }
        offsets[i] += (index < 0 ? index + extent : index) * input.strides()[axis];
      }
    }
    for (const int64_t offset : offsets) {
      std::memcpy(to, from + offset * width, width);
      to += width;
    }
  });
  return result;
}

}  // namespace warpweld::reference
