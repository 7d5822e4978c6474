#include "driver/io/codecs.hpp"

#include <format>

#include "runtime/base/files.hpp"

namespace warpweld::io {
namespace {

/// The EXIF orientation, from 1 to 8, where 1 is upright.
uint32_t orientationOf(std::string_view exif) {
  const auto number = [&](size_t offset, size_t length) {
    uint32_t value = 0;
    for (size_t i = 0; i < length && offset + length <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[offset + (exif.starts_with("MM") ? i : length - 1 - i)]);
    return value;
  };
  constexpr uint32_t orientationTag = 0x112;
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + entry * 12;
    if (number(at, 2) == orientationTag) return number(at + 8, 2);
  }
  return 1;
}

}  // namespace

Tensor allocatePicture(DataType type, int64_t height, int64_t width, int64_t channels) {
  constexpr int64_t mostPixels = int64_t{1} << 28;
  if (height > mostPixels || width > mostPixels || height * width > mostPixels)
    refuse(std::format("is {}x{} pixels, and the limit is {} in all", width, height, mostPixels));
  return Tensor::allocate(type, {height, width, channels});
}

Tensor upright(const Tensor& picture, std::string_view exif) { return upright(picture, orientationOf(exif)); }

Tensor upright(const Tensor& picture, uint32_t orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  Shape shape = picture.shape();
  Shape strides = picture.strides();
  if (orientation >= 5) {
    std::swap(shape[0], shape[1]);
    std::swap(strides[0], strides[1]);
  }
  int64_t offset = 0;
  const auto flip = [&](size_t axis) {
    offset += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  };
  if (orientation % 4 == 3 || orientation % 4 == 0) flip(0);
  if (orientation % 4 == 2 || orientation % 4 == 3) flip(1);
  return picture.strided(shape, strides, offset);
}

}  // namespace warpweld::io
