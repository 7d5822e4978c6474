#include <algorithm>
#include <deque>
#include <format>
#include <utility>

#include <warpweld/frames.hpp>
#include <warpweld/save_bytes.hpp>
#include <warpweld/tensor_file.hpp>

#include "compiler/onnx/source.hpp"
#include "compiler/onnx/tensor_proto.hpp"
#include "driver/io/codecs.hpp"
#include "driver/io/conversion.hpp"
#include "driver/io/npy.hpp"
#include "driver/io/npz.hpp"
#include "driver/io/pictures.hpp"
#include "runtime/base/files.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {

/// One of `array`, `picture` and `problem` is set.
struct StoredTensor::Impl {
  std::filesystem::path file;
  std::string name;
  Tensor array;
  std::optional<io::Picture> picture;
  std::string problem;
};

namespace {

using io::refuse;

/// Calls `work`, and puts the file's name in front of its error.
template <typename Work>
auto onFile(const std::filesystem::path& path, const Work& work) {
  const std::string prefix = path.string() + ": ";
  try {
    return work();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.starts_with(prefix) || message.starts_with(path.string() + " is ")) throw;
    throw Error(error.kind(), prefix + error.what());
  } catch (const std::bad_alloc&) {
    refuse(prefix + "does not fit in memory");
  }
}

FileOptions withNotesAbout(const std::string& subject, FileOptions options) {
  options.onNote = [subject, inner = std::move(options.onNote)](const std::string& text) {
    if (inner) inner(subject + ": " + text);
  };
  return options;
}

std::string extensionOf(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::string readContents(const std::filesystem::path& path) {
  std::string bytes = io::readFile(path);
  if (bytes.empty()) refuse("is empty");
  if (bytes.starts_with(importer::lfsMark)) refuse(std::format("is {}", importer::lfsDescription));
  return bytes;
}

StoredTensor stored(StoredTensor::Impl impl) {
  return StoredTensor(std::make_shared<const StoredTensor::Impl>(std::move(impl)));
}

std::vector<StoredTensor> decodeArchive(const std::filesystem::path& path, std::string_view bytes) {
  std::vector<StoredTensor> members;
  for (const io::ArchiveMember& member : io::parseNpz(bytes))
    members.push_back(
        stored({.file = path, .name = member.name, .array = member.array, .problem = member.problem}));
  return members;
}

/// Detects the format from the contents, since pictures are often saved under the wrong extension.
std::vector<StoredTensor> decode(const std::filesystem::path& path) {
  const std::string bytes = readContents(path);
  if (bytes.starts_with(io::zipMagic)) return decodeArchive(path, bytes);
  StoredTensor::Impl contents{.file = path};
  if (bytes.starts_with(io::npyMagic)) {
    contents.array = io::parseNpy(bytes);
  } else if (bytes.starts_with(io::pngMagic)) {
    contents.picture = io::decodePng(bytes);
  } else if (bytes.starts_with(io::jpegMagic)) {
    contents.picture = io::decodeJpeg(bytes);
  } else if (io::isTiff(bytes)) {
    contents.picture = io::decodeTiff(bytes);
  } else if (io::isPfm(bytes)) {
    contents.picture = io::decodePfm(bytes);
  } else if (extensionOf(path) == ".pb") {
    contents.array = importer::parseTensor(bytes, path.string(), &contents.name);
  } else {
    refuse(
        "is not a tensor file: its contents are not .npy, .npz, PNG, JPEG, TIFF or PFM, and its name does "
        "not end in .pb");
  }
  return {stored(std::move(contents))};
}

/// Converts an array to the input's type. One that may not be converted is left for the program to refuse.
Tensor adapt(const Tensor& tensor, const ValueInfo& input, const FileOptions& options) {
  const DataType from = tensor.type();
  if (from == input.type || !io::isConvertible(from, input.type)) return tensor;
  try {
    Tensor converted = io::convert(tensor, input.type);
    options.onNote(std::format("converted from {} to {} for input \"{}\"", nameOf(from), nameOf(input.type),
                               input.name));
    return converted;
  } catch (const Error& error) {
    refuse(std::format("{}, the type of input \"{}\"", error.what(), input.name));
  }
}

bool isJpeg(const std::string& extension) { return extension == ".jpg" || extension == ".jpeg"; }

void checkExtension(const std::filesystem::path& path) {
  const std::string extension = extensionOf(path);
  if (extension != ".npy" && extension != ".pb" && extension != ".png" && !isJpeg(extension))
    refuse("cannot be written: the name of an output file ends in .npy, .pb, .png or .jpg");
}

FileOptions optionsFor(const TensorFile& file, FileOptions shared) {
  if (file.options) return *file.options;
  if (file.tensor.defined() && !isFloat(file.tensor.type()) &&
      pictureChannels(file.tensor, shared.layout) == 1) {
    shared.mean.clear();
    shared.stddev.clear();
  }
  return shared;
}

std::string encode(const TensorFile& file, const FileOptions& options) {
  checkExtension(file.path);
  if (!file.tensor.defined()) refuse("cannot be written from an undefined tensor");
  const std::string extension = extensionOf(file.path);
  if (extension == ".pb") return importer::serializeTensor(file.tensor.dense(), file.name);
  if (extension == ".png") return io::encodePng(io::pictureOfTensor(file.tensor, options));
  if (isJpeg(extension)) {
    if (!isFloat(file.tensor.type()) && file.tensor.type() != DataType::U8)
      refuse(std::format("cannot be written: JPEG would change the values of {}\n  write it as .png",
                         file.tensor.describe()));
    return io::encodeJpeg(io::pictureOfTensor(file.tensor, options));
  }
  if (file.tensor.type() != DataType::BF16) return io::serializeNpy(file.tensor);
  options.onNote("written as float32, since NumPy has no bfloat16");
  return io::serializeNpy(io::convert(file.tensor, DataType::F32));
}

}  // namespace

const std::string& StoredTensor::name() const { return impl_->name; }

bool StoredTensor::isNumeric() const { return impl_->problem.empty(); }

int StoredTensor::pictureBits() const {
  return impl_->picture ? 8 * static_cast<int>(sizeOf(impl_->picture->pixels.type())) : 0;
}

Tensor StoredTensor::load() const {
  return onFile(impl_->file, [&] {
    if (!isNumeric()) refuse(impl_->problem);
    return (impl_->picture ? impl_->picture->pixels : impl_->array).dense();
  });
}

Tensor StoredTensor::loadFor(const ValueInfo& input, const FileOptions& options) const {
  const FileOptions noted = withNotesAbout(impl_->file.string(), options);
  return onFile(impl_->file, [&] {
    if (!isNumeric()) refuse(impl_->problem);
    return impl_->picture ? io::tensorOfPicture(*impl_->picture, input, noted)
                          : adapt(impl_->array, input, noted);
  });
}

std::vector<StoredTensor> readTensors(const std::filesystem::path& path) {
  return onFile(path, [&] { return decode(path); });
}

StoredTensor readTensor(const std::filesystem::path& path, std::string_view name) {
  std::vector<StoredTensor> tensors = readTensors(path);
  if (const auto named = std::ranges::find(tensors, name, &StoredTensor::name); named != tensors.end())
    return *named;
  if (tensors.size() > 1)
    std::erase_if(tensors, [](const StoredTensor& tensor) { return !tensor.isNumeric(); });
  if (tensors.size() != 1)
    refuse(std::format("{}: holds {} arrays of numbers, where one is needed", path.string(), tensors.size()));
  return tensors[0];
}

Tensor loadTensor(const std::filesystem::path& path) { return readTensor(path).load(); }

Tensor loadInput(const std::filesystem::path& path, const ValueInfo& input, const FileOptions& options) {
  return readTensor(path, input.name).loadFor(input, options);
}

NamedTensors loadArchive(const std::filesystem::path& path, std::span<const ValueInfo> inputs,
                         const FileOptions& options) {
  NamedTensors arrays;
  for (const StoredTensor& member : onFile(path, [&] { return decodeArchive(path, readContents(path)); })) {
    if (const auto input = std::ranges::find(inputs, member.name(), &ValueInfo::name);
        input != inputs.end()) {
      arrays.add(member.name(), member.loadFor(*input, options));
    } else if (member.isNumeric()) {
      arrays.add(member.name(), member.load());
    } else if (options.onNote) {
      options.onNote(std::format("{}: its member \"{}\" holds no numbers, and was left out", path.string(),
                                 member.name()));
    }
  }
  return arrays;
}

void saveTensors(const std::vector<TensorFile>& files, const FileOptions& options) {
  std::deque<io::PendingFile> pending;
  for (const TensorFile& file : files) {
    onFile(file.path, [&] {
      const std::string bytes = encode(file, withNotesAbout(file.path.string(), optionsFor(file, options)));
      io::PendingFile& added = pending.emplace_back(file.path);
      if (std::ranges::count(pending, added.target(), &io::PendingFile::target) > 1)
        refuse("is named for two tensors");
      added.write(bytes);
    });
  }
  for (size_t at = 0; at < files.size(); ++at) onFile(files[at].path, [&] { pending[at].finish(); });
  for (size_t at = 0; at < files.size(); ++at) onFile(files[at].path, [&] { pending[at].commit(); });
}

void saveBytes(const std::filesystem::path& path, std::string_view bytes) {
  onFile(path, [&] {
    io::PendingFile file(path);
    file.write(bytes);
    file.finish();
    file.commit();
  });
}

StoredTensor storedFrame(const Tensor& pixels, const std::string& name) {
  if ((pixels.type() != DataType::U8 && pixels.type() != DataType::U16) || pixels.rank() != 3 ||
      pictureChannels(pixels, ImageLayout::ChannelsLast) == 0)
    refuse(std::format("{}: {} is no frame of 8 or 16 bits and 1 to 4 channels", name, pixels.describe()));
  // Video is lossy, so a dark frame is not taken for a mask.
  return stored({.file = name, .picture = io::Picture{.pixels = pixels, .isLossy = true}});
}

Tensor frameOf(const Tensor& tensor, const FileOptions& options) {
  return io::pictureOfTensor(tensor, options, /*isFrame=*/true);
}

void checkSavable(const std::filesystem::path& path) {
  onFile(path, [&] {
    checkExtension(path);
    const io::PendingFile trial(path);
  });
}

void checkNotSource(const std::filesystem::path& path, const Model& model) {
  for (const std::filesystem::path& source : model.impl().files) {
    if (std::error_code missing; std::filesystem::equivalent(path, source, missing))
      refuse(path.string() + ": cannot be written: the model was read from this file");
  }
}

}  // namespace warpweld
