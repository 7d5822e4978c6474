#include "driver/io/picture_layout.hpp"
#include "driver/io/pictures.hpp"
#include "driver/io/pixel_loops.hpp"
#include "driver/io/pixel_mapping.hpp"

namespace warpweld::io {
namespace {

/// Statistics of the pixel values that a tensor would be written as, at one bit depth.
struct Range {
  double least = 0;
  double largest = 0;
  /// How many levels would be clipped, and how many values are NaN.
  int64_t outside = 0;
  int64_t nans = 0;
  /// Every finite value is a whole number.
  bool isWhole = true;
};

double levelOf(std::span<const double> pixel, size_t channel, const Mapping& mapping) {
  return std::nearbyint((pixel[channel] - mapping.offset[channel]) / mapping.factor[channel]);
}

Range rangeOf(const Tensor& values, const Mapping& mapping, double white) {
  Range range;
  forEachPixel(values, [&](std::span<const double> pixel) {
    for (size_t channel = 0; channel < pixel.size(); ++channel) {
      const double level = levelOf(pixel, channel, mapping);
      if (std::isnan(level)) ++range.nans;
      if (level < 0 || level > white) ++range.outside;
      if (!std::isfinite(level)) continue;
      range.least = std::min(range.least, level);
      range.largest = std::max(range.largest, level);
      range.isWhole = range.isWhole && std::trunc(pixel[channel]) == pixel[channel];
    }
  });
  return range;
}

/// How a tensor is written with some number of bits.
struct Encoding {
  int bits;
  Mapping mapping;
  Range range;
  /// Clipping would lose more than a filter's overshoot: the values are labels, or on another scale.
  bool losesData = false;
};

Encoding encodingOf(const Tensor& values, int bits, const FileOptions& options) {
  constexpr double farBeyondWhite = 4;
  const DataType type = values.type();
  const int64_t channels = values.shape()[2];
  const double white = whiteOf(bits);
  Encoding encoding{
      .bits = bits,
      .mapping = mappingFor(isFloat(type) || type == DataType::Bool ? 1 / white : 1, channels, options)};
  const Range& range = encoding.range = rangeOf(values, encoding.mapping, white);
  const bool isMeasurement = channels == 1 && (range.isWhole || range.largest > farBeyondWhite * white);
  const bool leavesRange = range.least < 0 || range.largest > white;
  encoding.losesData = leavesRange && (!isFloat(type) || isMeasurement || 2 * range.outside > values.size());
  return encoding;
}

Encoding chooseEncoding(const Tensor& values, const FileOptions& options, bool isFrame) {
  Encoding encoding = encodingOf(values, options.bits.value_or(bitsOf(values.type())), options);
  if (!encoding.losesData || (isFrame && isFloat(values.type()))) return encoding;
  // Without a scale, floats span 0 to 1 whatever the bits, so more would not help.
  if (!isFrame && !options.bits && (options.scale || !isFloat(values.type()))) {
    encoding = encodingOf(values, 16, options);
    if (!encoding.losesData) {
      note(options, std::format("written with 16 bits, since its values reach {}", encoding.range.largest));
      return encoding;
    }
  }
  refuse(std::format(
      "its values would be pixels from {:g} to {:g}, but {} bits hold 0 to {}\n"
      "  write it as .npy, or give its --scale, --mean or --bits: --scale NAME=1 keeps labels as they are",
      encoding.range.least, encoding.range.largest, encoding.bits, whiteOf(encoding.bits)));
}

void noteClipped(int64_t clipped, const Tensor& values, const FileOptions& options) {
  if (clipped > 0)
    note(options, std::format("{} of {} values lay outside the picture's range, and were clipped", clipped,
                              values.size()));
}

/// The 8-bit pixels of an everyday result, in one pass. Undefined if `chooseEncoding` has to look at the
/// values.
Tensor everydayPixels(const Tensor& values, const FileOptions& options, bool isFrame) {
  const int64_t channels = values.shape()[2];
  if (options.bits.value_or(8) != 8) return {};
  if (values.type() == DataType::U8)
    return !options.bgr && mappingFor(1, channels, options).isIdentity() ? values.dense() : Tensor();
  if (values.type() != DataType::F32) return {};
  const Mapping mapping = mappingFor(1 / whiteOf(8), channels, options);
  Tensor pixels = Tensor::allocate(DataType::U8, values.shape());
  int64_t clipped = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t from = ordered(channel, channels, options);
    clipped += quantizeChannel(values, from, mapping.offset[from], mapping.factor[from], pixels, channel);
  }
  if (!isFrame && clipped > (channels == 1 ? 0 : values.size() / 2)) return {};
  noteClipped(clipped, values, options);
  return pixels;
}

}  // namespace

Tensor pictureOfTensor(const Tensor& tensor, const FileOptions& options, bool isFrame) {
  checkBits(options);
  const Placement placement = placementOf(tensor, options.layout);
  const Tensor values =
      tensor.strided(placement.collect(tensor.shape()), placement.collect(tensor.strides()));
  const int64_t channels = values.shape()[2];
  if (Tensor pixels = everydayPixels(values, options, isFrame); pixels.defined()) return pixels;
  const Encoding encoding = chooseEncoding(values, options, isFrame);
  noteClipped(encoding.range.outside + encoding.range.nans, values, options);
  const double white = whiteOf(encoding.bits);
  const auto convert = [&](std::span<const double> pixel, int64_t channel) {
    const double level =
        levelOf(pixel, static_cast<size_t>(ordered(channel, channels, options)), encoding.mapping);
    return level > 0 ? std::min(level, white) : 0.0;
  };
  return mapPixels(values, encoding.bits > 8 ? DataType::U16 : DataType::U8, channels, convert);
}

}  // namespace warpweld::io
