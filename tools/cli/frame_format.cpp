#include "tools/cli/frame_format.hpp"

#include <algorithm>
#include <array>
#include <format>
#include <sstream>

namespace warpweld::cli {
namespace {

/// For 1 to 4 channels of 8 bits, and then of 16.
constexpr std::array<std::string_view, 8> pixelFormats{"gray",     "ya8",    "rgb24",   "rgba",
                                                       "gray16le", "ya16le", "rgb48le", "rgba64le"};

}  // namespace

FrameFormat FrameFormat::parse(std::string_view text) {
  constexpr int64_t mostPixels = int64_t{1} << 28;
  const size_t colon = std::min(text.find(':'), text.size());
  std::istringstream size(std::string(text.substr(0, colon)));
  int32_t width = 0;
  int32_t height = 0;
  char times = 0;
  if (!(size >> width >> times >> height) || !size.eof() || times != 'x' || width < 1 || height < 1 ||
      int64_t{width} * height > mostPixels) {
    throw Error(
        ErrorKind::InvalidInput,
        std::format("--frame needs a size such as 1920x1080, of up to 2^28 pixels, not \"{}\"", text));
  }
  const std::string_view name = colon < text.size() ? text.substr(colon + 1) : "rgb24";
  const int64_t position = std::ranges::find(pixelFormats, name) - pixelFormats.begin();
  if (position == std::ssize(pixelFormats)) {
    std::string known;
    for (const std::string_view format : pixelFormats) known += std::format(" {}", format);
    throw Error(ErrorKind::InvalidInput, std::format("--frame has no format \"{}\"; it has:{}", name, known));
  }
  return {.shape = {height, width, position % 4 + 1}, .type = position < 4 ? DataType::U8 : DataType::U16};
}

std::string FrameFormat::describe() const {
  const auto position = static_cast<size_t>(shape[2] - 1 + (type == DataType::U16 ? 4 : 0));
  return std::format("{}x{} {}", shape[1], shape[0], pixelFormats.at(position));
}

}  // namespace warpweld::cli
