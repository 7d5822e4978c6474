#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <warpweld/program.hpp>

namespace warpweld {

enum class ImageLayout { Auto, ChannelsFirst, ChannelsLast };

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
  /// Told of each change to the data that the caller did not ask for, such as a converted type.
  std::function<void(const std::string&)> onNote;
};

/// Reads `.npy`, ONNX's `.pb`, PNG or JPEG. A picture is uint8 or uint16 [height,width,channels], turned
/// upright as its EXIF data says.
Tensor loadTensor(const std::filesystem::path& path);

/// Reads a file as a value for `input`. A picture is given the input's layout, channels and type. Other
/// data is converted unless whole values would be lost, but not between floats and 8- or 16-bit integers.
Tensor loadInput(const std::filesystem::path& path, const ValueInfo& input, const FileOptions& options = {});

/// Reads the arrays of a `.npz` file. One that is named like one of `inputs` is converted as by `loadInput`.
NamedTensors loadArchive(const std::filesystem::path& path, std::span<const ValueInfo> inputs = {},
                         const FileOptions& options = {});

struct TensorFile {
  /// Its extension decides the format: `.npy`, `.pb` or `.png`.
  std::filesystem::path path;
  Tensor tensor;
  /// Kept in a `.pb` file.
  std::string name;
};

/// Writes every file in full before it replaces any, so that a failure leaves the existing ones as they were.
void saveTensors(const std::vector<TensorFile>& files, const FileOptions& options = {});

/// Throws if `saveTensors` would refuse `path` whatever the tensor. For checking before long work.
void checkSavable(const std::filesystem::path& path);

}  // namespace warpweld
