#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <warpweld/program.hpp>

namespace warpweld {

enum class ImageLayout { Auto, ChannelsFirst, ChannelsLast };

/// What is read from a picture with a palette.
enum class PaletteUse {
  Auto,     ///< Indices for a one-channel integer or bool input, an error for a float one, else colours.
  Indices,  ///< The numbers that stand for the colours, which in a label picture are the labels.
  Colours,
};

/// How files map to tensors. A pixel becomes `(pixel * scale - mean) / stddev`, and saving a picture undoes
/// that.
struct FileOptions {
  /// If not set, a float tensor spans 0 to 1 and an integer tensor holds the pixels as they are.
  std::optional<double> scale;
  /// None, one for all channels, or one for each, in the tensor's order.
  std::vector<double> mean;
  std::vector<double> stddev;
  /// The tensor's channels are blue, green, red.
  bool bgr = false;
  /// `Auto` takes the layout from the shape, and refuses one that could be either.
  ImageLayout layout = ImageLayout::Auto;
  /// Called for each change to the data that the caller did not ask for, such as a type conversion.
  std::function<void(const std::string&)> onNote;
  /// The bit depth, from 1 to 16, so that white is 2^bits - 1. If not set, reading uses the file's depth, and
  /// writing uses 8, or 16 if the values need them.
  std::optional<int> bits;
  PaletteUse palette = PaletteUse::Auto;
};

/// An array or a picture as read from a file, before it is converted for a model's input.
class StoredTensor {
 public:
  /// The tensor's name in a `.pb` file or an archive. May be empty.
  const std::string& name() const;
  /// False for an archive member that is not a numeric array, such as a string. Loading one throws.
  bool isNumeric() const;
  /// The bits of a sample for a picture, and 0 for an array.
  int pictureBits() const;

  /// These convert the contents as `loadTensor` and `loadInput` do.
  Tensor load() const;
  Tensor loadFor(const ValueInfo& input, const FileOptions& options = {}) const;

  struct Impl;
  explicit StoredTensor(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Reads every member of a `.npz` file, or the one tensor in a file of another format.
std::vector<StoredTensor> readTensors(const std::filesystem::path& path);
/// Reads the file's tensor called `name`, or else its only numeric tensor.
StoredTensor readTensor(const std::filesystem::path& path, std::string_view name = {});

/// Reads `.npy`, ONNX's `.pb`, PNG, JPEG, TIFF or PFM. A picture is [height,width,channels], turned upright
/// as its file says. It is uint8 or uint16, unless a TIFF or PFM file holds another type.
Tensor loadTensor(const std::filesystem::path& path);

/// Reads a file as a value for `input`. A picture is converted to the input's layout, channels and type. An
/// array is converted to the input's type, but never to or from bool, nor between floats and 8- or 16-bit
/// integers. Throws if a value does not fit, or if an array of whole numbers would be rounded.
Tensor loadInput(const std::filesystem::path& path, const ValueInfo& input, const FileOptions& options = {});

/// Reads the arrays of a `.npz` file. One that is named like one of `inputs` is converted as by `loadInput`.
/// Any other member that holds no numbers is left out, with a note.
NamedTensors loadArchive(const std::filesystem::path& path, std::span<const ValueInfo> inputs = {},
                         const FileOptions& options = {});

struct TensorFile {
  /// The extension decides the format: `.npy`, `.pb`, `.png` or `.jpg`.
  std::filesystem::path path;
  Tensor tensor;
  /// The tensor's name, which only a `.pb` file stores.
  std::string name;
  /// If set, used for this file instead of the options passed to `saveTensors`.
  std::optional<FileOptions> options;
};

/// Writes every file in full before it replaces any, so that a failure leaves the existing ones as they were.
/// The mean and `stddev` in `options` are not applied to labels and masks: integers or bools in one channel.
void saveTensors(const std::vector<TensorFile>& files, const FileOptions& options = {});

/// Throws if `saveTensors` would refuse `path` whatever the tensor. For checking before long work.
void checkSavable(const std::filesystem::path& path);

/// Throws if `path` is the file that `model` was read from, or one of its external data files, by any name.
void checkNotSource(const std::filesystem::path& path, const Model& model);

/// How many channels `tensor` has as a picture, or 0 if it is not one picture.
int64_t pictureChannels(const Tensor& tensor, ImageLayout layout = ImageLayout::Auto);

}  // namespace warpweld
