#include "tools/cli/picture_options.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <format>
#include <span>

#include "tools/cli/model_file.hpp"

namespace warpweld::cli {
namespace {

bool isFloat(DataType type) { return type >= DataType::F16; }

template <typename T>
bool allWhole(const Tensor& dense) {
  return std::ranges::all_of(std::span(dense.data<T>(), static_cast<size_t>(dense.size())),
                             [](T value) { return std::trunc(value) == value; });
}

/// The same for 16-bit floats, from their bits.
bool allWholeHalves(const Tensor& dense) {
  const int fractionBits = dense.type() == DataType::F16 ? 10 : 7;
  const int bias = dense.type() == DataType::F16 ? 15 : 127;
  const std::span halves(static_cast<const uint16_t*>(dense.rawData()), static_cast<size_t>(dense.size()));
  return std::ranges::all_of(halves, [&](uint16_t bits) {
    const int magnitude = bits & 0x7fff;
    const int exponent = (magnitude >> fractionBits) - bias;
    return magnitude == 0 || (exponent >= 0 && std::countr_zero(bits) + exponent >= fractionBits);
  });
}

/// Whether a picture has only black and one other level.
bool isMask(const StoredTensor& picture) {
  const Tensor pixels = picture.load().dense();
  if (pixels.type() != DataType::U8 && pixels.type() != DataType::U16) return false;
  const auto hasOneLevel = [&]<typename T>(const T* first) {
    const std::span levels(first, static_cast<size_t>(pixels.size()));
    const T white = levels.empty() ? 0 : std::ranges::max(levels);
    return std::ranges::all_of(levels, [&](T level) { return level == 0 || level == white; });
  };
  const void* data = pixels.rawData();
  return sizeOf(pixels.type()) == 1 ? hasOneLevel(static_cast<const uint8_t*>(data))
                                    : hasOneLevel(static_cast<const uint16_t*>(data));
}

/// Whether a tensor of floats looks like labels or a mask.
bool holdsWholeNumbers(const Tensor& tensor) {
  if (tensor.type() == DataType::F32) return allWhole<float>(tensor.dense());
  if (tensor.type() == DataType::F64) return allWhole<double>(tensor.dense());
  return isFloat(tensor.type()) && allWholeHalves(tensor.dense());
}

}  // namespace

FileOptions PictureOptions::merged(const std::string& name, bool isPhoto) const {
  const auto found = named_.find(name);
  FileOptions options = found == named_.end() ? FileOptions() : found->second;
  options.bgr = unnamed_.bgr;
  options.onNote = unnamed_.onNote;
  if (options.layout == ImageLayout::Auto) options.layout = unnamed_.layout;
  if (options.palette == PaletteUse::Auto) options.palette = unnamed_.palette;
  if (!isPhoto) return options;
  if (!options.scale) options.scale = unnamed_.scale;
  if (options.mean.empty()) options.mean = unnamed_.mean;
  if (options.stddev.empty()) options.stddev = unnamed_.stddev;
  return options;
}

bool PictureOptions::getsUnnamedMean(const std::string& name) const {
  const FileOptions own = merged(name, false);
  return (own.mean.empty() && !unnamed_.mean.empty()) || (own.stddev.empty() && !unnamed_.stddev.empty());
}

bool PictureOptions::isLikePhotos(DataType type, bool isColour) const {
  if (inputs_.empty()) return isFloat(type) || isColour;
  return std::ranges::any_of(inputs_, [&](const InputPicture& input) {
    if (!input.isPhoto) return false;
    if (isFloat(type)) return !isFloat(input.type) || input.isColour == isColour;
    return input.type == type && input.isColour && isColour;
  });
}

NamedTensors PictureOptions::loadInputs(const std::vector<AssignedInput>& inputs) {
  const auto hasPicture = [&](bool (*suits)(DataType)) {
    return std::ranges::any_of(inputs, [&](const AssignedInput& assigned) {
      return assigned.stored.pictureBits() > 0 && suits(assigned.input.type);
    });
  };
  // The photos are the pictures read as floats; failing that, as 8- or 16-bit integers; failing that, all.
  bool (*isPhotoType)(DataType) = isFloat;
  if (!hasPicture(isPhotoType))
    isPhotoType = [](DataType type) { return type != DataType::Bool && sizeOf(type) <= 2; };
  if (!hasPicture(isPhotoType)) isPhotoType = [](DataType /*type*/) { return true; };

  // Beside another photo, a picture of two levels for a one-channel input is a mask.
  std::set<std::string> photos;
  std::set<std::string> masks;
  for (const auto& [input, stored] : inputs) {
    if (stored.pictureBits() == 0 || !isPhotoType(input.type)) continue;
    const bool mayBeColour =
        input.shape.size() > 2 && std::ranges::count(input.shape, 3, &Dimension::extent) > 0;
    (inputs.size() > 1 && !mayBeColour && isMask(stored) ? masks : photos).insert(input.name);
  }
  if (photos.empty()) masks.clear();

  NamedTensors tensors;
  std::map<bool, std::string> normalisedByColour;
  for (const auto& [input, stored] : inputs) {
    const bool isPhoto = isPhotoType(input.type) && !masks.contains(input.name);
    const FileOptions options = merged(input.name, isPhoto);
    const Tensor tensor = stored.loadFor(input, options);
    tensors.add(input.name, tensor);
    if (stored.pictureBits() == 0) continue;
    const bool isColour = pictureChannels(tensor, options.layout) >= 3;
    pictureNames_.insert(input.name);
    inputs_.push_back(
        {.type = input.type, .isColour = isColour, .bits = stored.pictureBits(), .isPhoto = isPhoto});
    if (isPhoto && getsUnnamedMean(input.name)) normalisedByColour[isColour] = input.name;
  }
  if (normalisedByColour.size() > 1) {
    refuse(std::format(
        "--mean and --std with no name would change both the colours of \"{0}\" and the one channel "
        "of \"{1}\"\n  give them by name, as in --mean {0}=0.5",
        normalisedByColour[true], normalisedByColour[false]));
  }
  return tensors;
}

Tensor PictureOptions::loadExpected(const StoredTensor& picture, const ValueInfo& output) {
  addOutput(output.name);
  const bool isColour = picture.load().shape().back() >= 3;
  return picture.loadFor(output, merged(output.name, isLikePhotos(output.type, isColour)));
}

void PictureOptions::checkNames() const {
  for (const auto& [name, options] : named_) {
    if (!pictureNames_.contains(name))
      refuse(std::format("a picture option names \"{}\", but no picture is read or written for that name",
                         name));
  }
}

FileOptions PictureOptions::forWriting(const TensorFile& file) const {
  const std::string& name = file.name;
  const Tensor& tensor = file.tensor;
  const bool isColour = pictureChannels(tensor, merged(name, false).layout) >= 3;
  const bool isPhoto = isLikePhotos(tensor.type(), isColour);
  if (isPhoto && !isColour && getsUnnamedMean(name) && holdsWholeNumbers(tensor)) {
    refuse(std::format(
        "output \"{}\" holds whole numbers, like labels, which --mean and --std with no name would "
        "change\n  give them by name, as in --mean NAME=0.5, for each picture that they are for",
        name));
  }
  FileOptions options = merged(name, isPhoto);
  if (!options.bits) options.bits = unnamed_.bits;
  const bool isJpeg = hasExtension(file.path, ".jpg") || hasExtension(file.path, ".jpeg");
  if (options.bits || isJpeg || !isFloat(tensor.type())) return options;
  // A float output is written with 16 bits if an input of its kind, colour or grey, has 16. If there is no
  // input of its kind, any input counts.
  const bool hasLike = std::ranges::count(inputs_, isColour, &InputPicture::isColour) > 0;
  for (const InputPicture& input : inputs_) {
    if (input.bits == 16 && (input.isColour == isColour || !hasLike)) options.bits = 16;
  }
  return options;
}

}  // namespace warpweld::cli
