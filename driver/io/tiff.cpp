#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstring>
#include <format>
#include <memory>
#include <optional>
#include <span>

#include "driver/io/codecs.hpp"
#include "runtime/base/files.hpp"

namespace warpweld::io {
namespace {

/// libtiff's state for a file in memory.
class Tiff {
 public:
  explicit Tiff(std::string_view bytes) : bytes_(bytes) {
    constexpr tmsize_t largestAllocation = tmsize_t{1} << 32;
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), largestAllocation);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keepError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    state_.reset(TIFFClientOpenExt(
        "its data", "rm", this, read, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t self) { return toff_t{of(self).bytes_.size()}; }, nullptr,
        nullptr, options.get()));
    check(state_ != nullptr);
  }
  Tiff(const Tiff&) = delete;
  Tiff& operator=(const Tiff&) = delete;

  TIFF* state() const { return state_.get(); }

  template <typename T>
  T field(uint32_t tag) const {
    T value{};
    TIFFGetFieldDefaulted(state(), tag, &value);
    return value;
  }

  void check(bool succeeded) const {
    if (!succeeded) refuse("is a TIFF file that cannot be decoded: " + error_);
  }

 private:
  static Tiff& of(void* self) { return *static_cast<Tiff*>(self); }

  static int keepError(TIFF* /*state*/, void* self, const char* /*module*/, const char* format,
                       va_list list) {
    std::array<char, 256> text{};
    std::vsnprintf(text.data(), text.size(), format, list);
    of(self).error_ = text.data();
    return 1;
  }

  static tmsize_t read(thandle_t self, void* to, tmsize_t size) {
    Tiff& tiff = of(self);
    if (tiff.position_ > tiff.bytes_.size()) return 0;
    const size_t count = tiff.bytes_.copy(static_cast<char*>(to), static_cast<size_t>(size), tiff.position_);
    tiff.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t self, toff_t offset, int from) {
    Tiff& tiff = of(self);
    return tiff.position_ = offset + (from == SEEK_CUR   ? tiff.position_
                                      : from == SEEK_END ? tiff.bytes_.size()
                                                         : 0);
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::string error_ = "it is damaged";
  std::unique_ptr<TIFF, void (*)(TIFF*)> state_{nullptr, TIFFClose};
};

/// Throws if the file has more pictures than one and its thumbnails.
void checkOnePage(const Tiff& tiff) {
  while (TIFFReadDirectory(tiff.state()) != 0) {
    if ((tiff.field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0)
      refuse("is a TIFF file of several pages\n  save each as a file, or the whole stack as .npy");
  }
  tiff.check(TIFFSetDirectory(tiff.state(), 0) != 0);
}

std::optional<DataType> sampleType(uint16_t format, uint16_t bits) {
  using enum DataType;
  using Types = std::initializer_list<DataType>;
  const auto ofSize = [&](Types types) -> std::optional<DataType> {
    const DataType* found = std::ranges::find(types, bits, [](DataType type) { return 8 * sizeOf(type); });
    return found == types.end() ? std::nullopt : std::optional(*found);
  };
  if (format == SAMPLEFORMAT_IEEEFP) return ofSize({F16, F32, F64});
  if (format == SAMPLEFORMAT_INT) return ofSize({I8, I16, I32});
  return format == SAMPLEFORMAT_UINT ? ofSize({U8, U16, U32}) : std::nullopt;
}

/// The samples as they are stored: in strips or in tiles, with the channels together or apart.
Tensor readSamples(const Tiff& tiff, DataType type, int64_t height, int64_t width, int64_t channels) {
  Tensor picture = allocatePicture(type, height, width, channels);
  const bool isTiled = TIFFIsTiled(tiff.state()) != 0;
  const int64_t rows = isTiled ? tiff.field<uint32_t>(TIFFTAG_TILELENGTH)
                               : std::min<int64_t>(tiff.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
  const int64_t columns = isTiled ? tiff.field<uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const int64_t together = tiff.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1 : channels;
  tiff.check(rows > 0 && columns > 0);
  const Tensor block = allocatePicture(type, rows, columns, together);
  const auto readBlock = isTiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  uint32_t number = 0;
  for (int64_t channel = 0; channel < channels; channel += together) {
    for (int64_t y = 0; y < height; y += rows) {
      for (int64_t x = 0; x < width; x += columns) {
        const Shape used{std::min(rows, height - y), std::min(columns, width - x), together};
        const auto bytes = static_cast<tmsize_t>(used[0] * columns * together * sizeOf(type));
        tiff.check(readBlock(tiff.state(), number++, block.mutableRawData(), bytes) == bytes);
        picture.strided(used, picture.strides(), (y * width + x) * channels + channel)
            .copyFrom(block.strided(used, block.strides()));
      }
    }
  }
  return picture;
}

/// Has libtiff convert a palette, YCbCr, CMYK or fewer than 8 bits. Rows and columns stay as they are stored.
Tensor readConverted(const Tiff& tiff, int64_t height, int64_t width, bool isGrey) {
  const Tensor rgba = allocatePicture(DataType::U8, height, width, 4);
  tiff.check(TIFFReadRGBAImageOriented(tiff.state(), width, height,
                                       static_cast<uint32_t*>(rgba.mutableRawData()),
                                       tiff.field<uint16_t>(TIFFTAG_ORIENTATION), /*stop_on_error=*/1) != 0);
  return rgba.strided({height, width, isGrey ? 1 : 3}, rgba.strides());
}

}  // namespace

bool isTiff(std::string_view bytes) {
  using namespace std::string_view_literals;
  return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}, bytes.substr(0, 4)) > 0;
}

Picture decodeTiff(std::string_view bytes) {
  const Tiff tiff(bytes);
  checkOnePage(tiff);
  const int64_t height = tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const int64_t width = tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const int64_t channels = tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  const auto bits = tiff.field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const auto colours = tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  const auto orientation = tiff.field<uint16_t>(TIFFTAG_ORIENTATION);
  const auto compression = tiff.field<uint16_t>(TIFFTAG_COMPRESSION);
  const std::optional<DataType> type = sampleType(tiff.field<uint16_t>(TIFFTAG_SAMPLEFORMAT), bits);
  tiff.check(height > 0 && width > 0 && channels > 0);
  if (channels > 4)
    refuse(
        std::format("is a TIFF file of {} channels, and a picture has up to 4\n  save it as .npy", channels));

  Picture picture{.isLossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG};
  if (type && (colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_RGB)) {
    picture.pixels = upright(readSamples(tiff, *type, height, width, channels), orientation);
    return picture;
  }
  const bool isGrey = colours == PHOTOMETRIC_MINISBLACK || colours == PHOTOMETRIC_MINISWHITE;
  if (bits > 8 || (colours == PHOTOMETRIC_PALETTE && (bits != 8 || channels != 1))) {
    refuse(std::format(
        "is a TIFF file of {} bits with the photometric interpretation {}, which is not supported", bits,
        colours));
  }
  picture.pixels = upright(readConverted(tiff, height, width, isGrey), orientation);
  picture.narrowBits = isGrey && bits < 8 ? bits : 0;
  if (colours == PHOTOMETRIC_PALETTE)
    picture.indices = upright(readSamples(tiff, DataType::U8, height, width, 1), orientation);
  return picture;
}

}  // namespace warpweld::io
