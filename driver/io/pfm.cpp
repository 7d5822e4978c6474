// Portable float maps: three lines of text, and then the rows of floats from the bottom up.

#include <algorithm>
#include <bit>
#include <cstring>
#include <format>
#include <span>
#include <sstream>

#include "driver/io/codecs.hpp"
#include "runtime/base/files.hpp"

namespace warpweld::io {

bool isPfm(std::string_view bytes) {
  return bytes.size() > 2 && (bytes.starts_with("PF") || bytes.starts_with("Pf")) &&
         std::isspace(static_cast<unsigned char>(bytes[2])) != 0;
}

Picture decodePfm(std::string_view bytes) {
  constexpr size_t longestHeader = 256;
  std::istringstream header(std::string(bytes.substr(2, longestHeader)));
  header.imbue(std::locale::classic());
  int32_t width = 0;
  int32_t height = 0;
  // Only its sign is used, which gives the byte order.
  double scale = 0;
  header >> width >> height >> scale;
  if (header.peek() == '\r') header.get();
  if (std::isspace(header.get()) == 0 || width < 1 || height < 1 || scale == 0)
    refuse("is a PFM file with a damaged header");
  const std::string_view data = bytes.substr(2 + static_cast<size_t>(header.tellg()));
  const int64_t channels = bytes[1] == 'F' ? 3 : 1;
  const Tensor rows = allocatePicture(DataType::F32, height, width, channels);
  const size_t size = static_cast<size_t>(rows.size()) * sizeof(float);
  if (data.size() < size) refuse("is a PFM file that is cut short");
  if (data.size() > size) refuse(std::format("is a PFM file with {} bytes too many", data.size() - size));
  std::memcpy(rows.mutableRawData(), data.data(), size);
  if ((scale < 0) != (std::endian::native == std::endian::little)) {
    for (uint32_t& bits : std::span(static_cast<uint32_t*>(rows.mutableRawData()), size / sizeof(float)))
      bits = __builtin_bswap32(bits);
  }
  constexpr uint32_t upsideDown = 4;
  return {.pixels = upright(rows, upsideDown)};
}

}  // namespace warpweld::io
