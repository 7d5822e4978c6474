#pragma once

// What reading and writing a picture share: how pixels map to values, and loops for any element type.

#include <algorithm>
#include <cmath>
#include <format>

#include <warpweld/tensor_file.hpp>

#include "compiler/reference/elements.hpp"
#include "runtime/base/files.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::io {

inline void note(const FileOptions& options, const std::string& text) {
  if (options.onNote) options.onNote(text);
}

inline bool hasAlpha(int64_t channels) { return channels % 2 == 0; }
inline int64_t coloursOf(int64_t channels) { return channels < 3 ? 1 : 3; }
inline double whiteOf(int bits) { return std::exp2(bits) - 1; }
inline int bitsOf(DataType pixelType) { return pixelType == DataType::U16 ? 16 : 8; }
/// Pixels of other types are measurements, which are read as they are.
inline bool hasWhite(DataType pixelType) { return pixelType == DataType::U8 || pixelType == DataType::U16; }

/// Integers of 32 bits or more hold labels, since a model takes photos as floats, uint8 or uint16.
inline bool isLabelType(DataType type) { return !isFloat(type) && sizeOf(type) >= 4; }

inline void checkBits(const FileOptions& options) {
  if (options.bits && (*options.bits < 1 || *options.bits > 16))
    refuse(std::format("a picture has 1 to 16 bits, not {}", *options.bits));
}

/// value = pixel * factor + offset, for each channel of the tensor.
struct Mapping {
  std::vector<double> factor;
  std::vector<double> offset;

  bool isIdentity() const {
    return std::ranges::count(factor, 1.0) == std::ssize(factor) &&
           std::ranges::count(offset, 0.0) == std::ssize(offset);
  }
};

inline Mapping mappingFor(double usualScale, int64_t channels, const FileOptions& options) {
  const auto perChannel = [&](const std::vector<double>& values, double absent, std::string_view what) {
    if (values.size() > 1 && std::ssize(values) != channels)
      refuse(std::format("the {} has {} values, but the tensor has {} channel{}", what, values.size(),
                         channels, channels == 1 ? "" : "s"));
    return values.size() > 1
               ? values
               : std::vector<double>(static_cast<size_t>(channels), values.empty() ? absent : values[0]);
  };
  const double scale = options.scale.value_or(usualScale);
  const std::vector<double> mean = perChannel(options.mean, 0, "mean");
  const std::vector<double> stddev = perChannel(options.stddev, 1, "standard deviation");
  Mapping mapping;
  for (size_t channel = 0; channel < mean.size(); ++channel) {
    mapping.factor.push_back(scale / stddev[channel]);
    mapping.offset.push_back(-mean[channel] / stddev[channel]);
    if (!std::isnormal(mapping.factor.back()) || !std::isfinite(mapping.offset.back()))
      refuse("the scale and the standard deviation must be finite and not zero, and the mean finite");
  }
  return mapping;
}

/// The picture's channel that is channel number `channel` of a tensor.
inline int64_t ordered(int64_t channel, int64_t channels, const FileOptions& options) {
  return options.bgr && channels >= 3 && channel < 3 ? 2 - channel : channel;
}

/// One channel of `pixel` after conversion to `channels` channels: grey or RGB, with or without alpha.
inline double channelOf(std::span<const double> pixel, int64_t channel, int64_t channels, double white) {
  if (channel == coloursOf(channels)) return hasAlpha(std::ssize(pixel)) ? pixel.back() : white;
  if (pixel.size() < 3) return pixel[0];
  if (channels < 3) return 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2];
  return pixel[static_cast<size_t>(channel)];
}

/// Calls `visit(pixel)` with the channels of each pixel of a [height, width, channels] tensor.
template <typename Visit>
void forEachPixel(const Tensor& pixels, const Visit& visit) {
  const Shape& shape = pixels.shape();
  std::vector<double> row(static_cast<size_t>(shape[1] * shape[2]));
  for (int64_t y = 0; y < shape[0]; ++y) {
    reference::read<double>(pixels, y * std::ssize(row), row);
    for (int64_t x = 0; x < shape[1]; ++x)
      visit(std::span<const double>(row).subspan(x * shape[2], shape[2]));
  }
}

/// A dense [height, width, channels] tensor of `type`, with `convert(pixel, channel)` as its elements.
template <typename Convert>
Tensor mapPixels(const Tensor& from, DataType type, int64_t channels, const Convert& convert) {
  const Shape& shape = from.shape();
  Tensor to = Tensor::allocate(type, {shape[0], shape[1], channels});
  std::vector<double> row;
  int64_t written = 0;
  forEachPixel(from, [&](std::span<const double> pixel) {
    for (int64_t channel = 0; channel < channels; ++channel) row.push_back(convert(pixel, channel));
    if (std::ssize(row) < shape[1] * channels) return;
    reference::write<double>(to, written, row);
    written += std::ssize(row);
    row.clear();
  });
  return to;
}

}  // namespace warpweld::io
