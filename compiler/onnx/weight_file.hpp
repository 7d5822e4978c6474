#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <warpweld/tensor.hpp>

namespace warpweld::importer {

/// An ONNX model whose large tensors were turned into external data.
struct SplitModel {
  /// What `message` calls `weights`. No real file has such a name.
  static constexpr std::string_view location{"\0weights", 8};

  std::string message;
  Tensor weights;
};

/// Copies a large model's weights into a nameless temporary file, and maps that.
///
/// A model must keep its weights for later shapes, beside the packed ones that kernels read. In a file they
/// take no memory of the process while they wait. The model's own file would not do: it may be overwritten,
/// and its tensors are not aligned.
///
/// Gives nothing if the model is small or malformed, or if no disk has room. Then it is to be read whole.
std::optional<SplitModel> splitOffWeights(const std::filesystem::path& path);

}  // namespace warpweld::importer
