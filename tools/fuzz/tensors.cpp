// libFuzzer's target for tensor files and pictures: each is read, fitted to some inputs, and written again.

#include <array>
#include <cstring>

#include "compiler/onnx/tensor_proto.hpp"
#include "driver/io/codecs.hpp"
#include "driver/io/conversion.hpp"
#include "driver/io/npy.hpp"
#include "driver/io/npz.hpp"
#include "driver/io/pictures.hpp"
#include "tools/fuzz/expect.hpp"

namespace warpweld::fuzz {
namespace {

/// Larger tensors take time and reach no other code.
constexpr int64_t mostElements = 1 << 12;

void requireSame(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape() ||
      std::memcmp(a.dense().rawData(), b.dense().rawData(), a.size() * sizeOf(a.type())) != 0)
    throw Error(ErrorKind::Internal, a.describe() + " changed when it was written and read again");
}

/// `choice` picks among the types and the options.
void useTensor(const Tensor& tensor, size_t choice) {
  if (tensor.size() > mostElements) return;
  if (tensor.type() != DataType::BF16) requireSame(tensor, io::parseNpy(io::serializeNpy(tensor)));
  accepts([&] { requireSame(tensor, importer::parseTensor(importer::serializeTensor(tensor), "x.pb")); });
  accepts([&] { io::encodePng(io::pictureOfTensor(tensor, {})); });
  const auto type = static_cast<DataType>(choice % (static_cast<size_t>(DataType::F64) + 1));
  if (io::isConvertible(tensor.type(), type)) accepts([&] { io::convert(tensor, type); });
}

void usePicture(const io::Picture& picture, size_t choice) {
  if (picture.pixels.size() > mostElements) return;
  if (picture.pixels.type() == DataType::U8 || picture.pixels.type() == DataType::U16)
    requireSame(picture.pixels, io::decodePng(io::encodePng(picture.pixels)).pixels);
  constexpr std::array types{DataType::F32, DataType::U8, DataType::I64, DataType::Bool, DataType::U16};
  const ValueInfo input{.type = types[choice % types.size()],
                        .shape = {{1}, {static_cast<int64_t>(choice / 2 % 4) + 1}, {}, {}}};
  accepts([&] { io::tensorOfPicture(picture, input, {.bgr = choice % 3 == 0}); });
}

void read(std::string_view bytes) {
  if (bytes.starts_with(io::npyMagic)) return useTensor(io::parseNpy(bytes), bytes.size());
  if (bytes.starts_with(io::pngMagic)) return usePicture(io::decodePng(bytes), bytes.size());
  if (bytes.starts_with(io::jpegMagic)) return usePicture(io::decodeJpeg(bytes), bytes.size());
  if (io::isTiff(bytes)) return usePicture(io::decodeTiff(bytes), bytes.size());
  if (io::isPfm(bytes)) return usePicture(io::decodePfm(bytes), bytes.size());
  if (!bytes.starts_with(io::zipMagic)) return useTensor(importer::parseTensor(bytes, "x.pb"), bytes.size());
  for (const io::ArchiveMember& member : io::parseNpz(bytes)) {
    if (member.array.defined()) useTensor(member.array, member.name.size());
  }
}

}  // namespace
}  // namespace warpweld::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  warpweld::fuzz::accepts([&] { warpweld::fuzz::read({data, size}); });
  return 0;
}
