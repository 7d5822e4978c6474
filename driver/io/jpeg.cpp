#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <jpeglib.h>

#include <jerror.h>

#include "driver/io/codecs.hpp"
#include "runtime/base/files.hpp"

namespace warpweld::io {
namespace {

[[noreturn]] void cutShort() { refuse("is a JPEG file that is cut short"); }

/// Whether libjpeg has run out of bytes. It then supplies an end marker itself, and goes on.
bool& ranOut(j_common_ptr state) { return *static_cast<bool*>(state->client_data); }

std::string messageOf(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  return message.data();
}

/// libjpeg's error handler. The exception unwinds through libjpeg, as the usual longjmp would.
[[noreturn]] void fail(j_common_ptr state) {
  if (ranOut(state)) cutShort();
  refuse("is a JPEG file that cannot be decoded: " + messageOf(state));
}

/// libjpeg only warns of lost pixels, and fills in grey. Its other warnings are of harmless oddities.
void failIfPixelsAreLost(j_common_ptr state, int level) {
  if (level >= 0) return;
  const int code = state->err->msg_code;
  if (code == JWRN_JPEG_EOF) ranOut(state) = true;
  if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) fail(state);
}

/// Whether a file with no end marker has all of its scans. A cut within a Huffman-coded scan has failed
/// already, but one between two scans gives no warning, and nor does any in an arithmetic-coded file.
bool hasEveryScan(const jpeg_decompress_struct& state) {
  if (state.arith_code != 0) return false;
  for (int component = 0; component < state.num_components; ++component) {
    // libjpeg sets a component's table at its first scan.
    if (state.comp_info[component].quant_table == nullptr) return false;
    // In a progressive file, this counts the low bits that each coefficient still lacks.
    if (state.coef_bits != nullptr &&
        std::ranges::any_of(state.coef_bits[component], [](int missing) { return missing != 0; }))
      return false;
  }
  return true;
}

std::string_view exifOf(const jpeg_decompress_struct& state) {
  constexpr std::string_view prefix("Exif\0\0", 6);
  for (jpeg_saved_marker_ptr marker = state.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(prefix)) return data.substr(prefix.size());
  }
  return {};
}

/// JPEG files hold CMYK inverted, as Adobe's programs write it.
Tensor rgbOfCmyk(const Tensor& cmyk) {
  Tensor rgb = allocatePicture(DataType::U8, cmyk.shape()[0], cmyk.shape()[1], 3);
  const auto* from = cmyk.data<uint8_t>();
  auto* to = rgb.mutableData<uint8_t>();
  for (int64_t pixel = 0; pixel < rgb.shape()[0] * rgb.shape()[1]; ++pixel, from += 4) {
    for (int channel = 0; channel < 3; ++channel)
      *to++ = static_cast<uint8_t>((from[channel] * from[3] + 127) / 255);
  }
  return rgb;
}

/// Has libjpeg write into a string, which is freed also if libjpeg fails.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr state) { grow(state); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr /*state*/) {};
  }

  static boolean grow(j_compress_ptr state) {
    auto& self = *static_cast<Destination*>(state->dest);
    const size_t used = self.bytes.size();
    self.bytes.resize(std::max<size_t>(2 * used, 1 << 16));
    self.next_output_byte = reinterpret_cast<JOCTET*>(self.bytes.data() + used);
    self.free_in_buffer = self.bytes.size() - used;
    return TRUE;
  }

  std::string bytes;
};

}  // namespace

Picture decodeJpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct state{};
  bool lacksEnd = false;
  state.client_data = &lacksEnd;
  state.err = jpeg_std_error(&errors);
  errors.error_exit = fail;
  errors.emit_message = failIfPixelsAreLost;
  jpeg_create_decompress(&state);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanUp(&state,
                                                                                    jpeg_destroy_decompress);
  jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&state, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&state, TRUE);
  jpeg_calc_output_dimensions(&state);
  const Tensor picture =
      allocatePicture(DataType::U8, state.output_height, state.output_width, state.output_components);
  jpeg_start_decompress(&state);
  while (state.output_scanline < state.output_height) {
    JSAMPROW row = picture.mutableData<uint8_t>() + state.output_scanline * picture.strides()[0];
    jpeg_read_scanlines(&state, &row, 1);
  }
  if (lacksEnd && !hasEveryScan(state)) cutShort();
  return {.pixels = upright(state.out_color_space == JCS_CMYK ? rgbOfCmyk(picture) : picture, exifOf(state)),
          .isLossy = true};
}

std::string encodeJpeg(const Tensor& picture) {
  constexpr int quality = 95;
  const Shape& shape = picture.shape();
  if (picture.type() != DataType::U8) refuse("cannot be written: a JPEG file has 8 bits\n  write it as .png");
  if (shape[2] % 2 == 0) refuse("cannot be written: a JPEG file has no alpha channel\n  write it as .png");
  jpeg_error_mgr errors{};
  jpeg_compress_struct state{};
  state.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr failed) { refuse("cannot be written as JPEG: " + messageOf(failed)); };
  jpeg_create_compress(&state);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> cleanUp(&state,
                                                                                jpeg_destroy_compress);
  Destination destination;
  state.dest = &destination;
  state.image_height = static_cast<JDIMENSION>(shape[0]);
  state.image_width = static_cast<JDIMENSION>(shape[1]);
  state.input_components = static_cast<int>(shape[2]);
  state.in_color_space = shape[2] == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, quality, TRUE);
  // Colour keeps its full resolution.
  state.comp_info[0].h_samp_factor = state.comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(&state, TRUE);
  const Tensor dense = picture.dense();
  while (state.next_scanline < state.image_height) {
    auto* row = const_cast<JSAMPROW>(dense.data<uint8_t>() + state.next_scanline * shape[1] * shape[2]);
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
  destination.bytes.resize(destination.bytes.size() - destination.free_in_buffer);
  return std::move(destination.bytes);
}

}  // namespace warpweld::io
