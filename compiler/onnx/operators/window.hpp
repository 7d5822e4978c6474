#pragma once

#include "compiler/onnx/node.hpp"

namespace warpweld::importer {

/// How a kernel slides over an image. Each list has an entry for each spatial axis.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape low;
  Shape high;
  Shape output;

  /// From the first tap to the last, inclusive.
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// The extents after N and C. Throws if there are none.
Shape spatialExtents(Value image);

/// `first`, and then `rest`.
Shape joined(Shape first, const Shape& rest);

/// Reads `strides`, `dilations`, `pads`, `auto_pad` and `ceil_mode`.
Window slidingWindow(const Node& node, const Shape& image, const Shape& kernel);

/// The same for a transposed convolution, with `output_padding` and `output_shape`.
Window transposedWindow(const Node& node, const Shape& image, const Shape& kernel);

/// The node's convolution of `x` by `filter`, without a bias.
Value convolve(const Node& node, Value x, Value filter, bool transposed = false);

/// `y` plus the node's input `index`, which has an entry for each channel, if it has that input.
Value addBias(const Node& node, size_t index, Value y);

}  // namespace warpweld::importer
