#include "driver/io/pixel_loops.hpp"

#include <vector>

namespace warpweld::io {
namespace {

/// `Bits` has the size of the table's elements.
template <typename Bits>
void lookUp(const Tensor& pixels, std::span<const int64_t> sources, const Tensor& table, const Tensor& to) {
  const int64_t width = pixels.shape()[1];
  const int64_t channels = std::ssize(sources);
  const int64_t fromStep = pixels.strides()[1];
  const int64_t toStep = to.strides()[1];
  for (int64_t y = 0; y < pixels.shape()[0]; ++y) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const uint8_t* levels =
          pixels.data<uint8_t>() + y * pixels.strides()[0] + sources[channel] * pixels.strides()[2];
      const Bits* values = static_cast<const Bits*>(table.rawData()) + channel;
      Bits* row = static_cast<Bits*>(to.mutableRawData()) + y * to.strides()[0] + channel * to.strides()[2];
      for (int64_t x = 0; x < width; ++x) row[x * toStep] = values[levels[x * fromStep] * channels];
    }
  }
}

}  // namespace

void lookUpPixels(const Tensor& pixels, std::span<const int64_t> sources, const Tensor& table,
                  const Tensor& to) {
  switch (sizeOf(table.type())) {
    case 1: return lookUp<uint8_t>(pixels, sources, table, to);
    case 2: return lookUp<uint16_t>(pixels, sources, table, to);
    case 4: return lookUp<uint32_t>(pixels, sources, table, to);
    default: return lookUp<uint64_t>(pixels, sources, table, to);
  }
}

int64_t quantizeChannel(const Tensor& values, int64_t from, double offset, double factor,
                        const Tensor& pixels, int64_t to) {
  // Adding this rounds to a whole number, ties to even, where std::nearbyint would be a call.
  constexpr double rounder = 0x1.8p52;
  const int64_t width = values.shape()[1];
  const int64_t fromStep = values.strides()[1];
  const int64_t toStep = pixels.strides()[1];
  std::vector<int32_t> levels(static_cast<size_t>(width));
  int64_t clipped = 0;
  for (int64_t y = 0; y < values.shape()[0]; ++y) {
    const float* row = values.data<float>() + y * values.strides()[0] + from * values.strides()[2];
    for (int64_t x = 0; x < width; ++x) {
      const double level = (row[x * fromStep] - offset) / factor + rounder - rounder;
      const double positive = level > 0 ? level : 0;
      const double kept = positive < 255 ? positive : 255;
      clipped += static_cast<int64_t>(kept != level);
      levels[x] = static_cast<int32_t>(kept);
    }
    uint8_t* written = pixels.mutableData<uint8_t>() + y * pixels.strides()[0] + to;
    for (int64_t x = 0; x < width; ++x) written[x * toStep] = static_cast<uint8_t>(levels[x]);
  }
  return clipped;
}

}  // namespace warpweld::io
