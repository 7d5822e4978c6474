#pragma once

#include <string>
#include <string_view>

#include <warpweld/tensor.hpp>

namespace warpweld::io {

inline constexpr std::string_view pngMagic = "\x89PNG";
inline constexpr std::string_view jpegMagic = "\xff\xd8\xff";

/// A decoded picture file.
struct Picture {
  /// uint8 or uint16 [height,width,channels]: grey, grey and alpha, RGB or RGBA. White is the type's largest
  /// value. TIFF and PFM files may hold other types, which are measurements on no particular scale.
  Tensor pixels;
  /// For a file with a palette, each pixel's palette index, as uint8 [height,width,1]. Otherwise undefined.
  Tensor indices;
  /// The bits of a grey level in the file, if they are 1, 2 or 4 and were widened to 8. Else 0.
  int narrowBits = 0;
  /// The format changes values a little, so even a mask has levels between black and white.
  bool isLossy = false;
};

Picture decodePng(std::string_view bytes);
Picture decodeJpeg(std::string_view bytes);
bool isTiff(std::string_view bytes);
Picture decodeTiff(std::string_view bytes);
bool isPfm(std::string_view bytes);
Picture decodePfm(std::string_view bytes);
/// These encode a file. `picture` is uint8 or uint16 [height,width,channels].
std::string encodePng(const Tensor& picture);
std::string encodeJpeg(const Tensor& picture);

/// Allocates a [height,width,channels] tensor. Throws if it would have more than 2^28 pixels.
Tensor allocatePicture(DataType type, int64_t height, int64_t width, int64_t channels);

/// A view of `picture` rotated or flipped to the orientation in `exif`. Damaged EXIF data is ignored.
Tensor upright(const Tensor& picture, std::string_view exif);
/// The same for an orientation from 1 to 8, as EXIF and TIFF number them.
Tensor upright(const Tensor& picture, uint32_t orientation);

}  // namespace warpweld::io
