#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <warpweld/tensor.hpp>

#include "compiler/onnx/narrow_types.hpp"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace warpweld::importer {

/// The first bytes of a Git LFS pointer file, and the words for it in an error message.
inline constexpr std::string_view lfsMark = "version https://git-lfs";
inline constexpr std::string_view lfsDescription =
    "a Git LFS pointer: fetch the file itself with `git lfs pull`";

/// Reads a serialised TensorProto, as in a `.pb` file, and its name if asked. `source` names it in errors.
/// One of a narrow type gives its codes.
Tensor parseTensor(std::string_view bytes, const std::string& source, std::string* name = nullptr);

std::string serializeTensor(const Tensor& tensor, const std::string& name = {});

/// The type with ONNX's number `code`. Throws, naming the type, if Warpweld lacks it.
DataType dataTypeFromOnnx(int64_t code);
int32_t onnxCodeOf(DataType type);

/// Reads the external data files that hold a model's weights. Each file is copied when it is first read, so
/// changing or deleting it later does not affect the model.
class ExternalData {
 public:
  /// With no model file, external data is refused.
  explicit ExternalData(std::optional<std::filesystem::path> model = {}) : model_(std::move(model)) {}

  /// The bytes of the file `location`. Throws unless the file is within the model's folder. If the model is a
  /// symbolic link, the file may also be a link into the folder of the model's target.
  Tensor read(const std::string& location);

  /// The absolute paths of the model's file and of those that were read.
  std::vector<std::filesystem::path> files() const;

 private:
  std::optional<std::filesystem::path> model_;
  std::map<std::string, Tensor> byLocation_;
  std::map<std::filesystem::path, Tensor> snapshots_;
  int64_t bytesRead_ = 0;
};

/// Moves the elements out of `proto`, without a copy where they are raw or external.
Tensor takeTensor(onnx::TensorProto& proto, ExternalData& external);
Tensor takeTensor(onnx::SparseTensorProto& proto, ExternalData& external);
/// The same for a tensor whose type is the narrow `type`.
PackedTensor takePacked(onnx::TensorProto& proto, const NarrowType& type, ExternalData& external);

void writeTensor(const Tensor& tensor, onnx::TensorProto& proto);
void writeTensor(const PackedTensor& tensor, onnx::TensorProto& proto);

}  // namespace warpweld::importer
