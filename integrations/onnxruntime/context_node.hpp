#pragma once

// EPContext nodes, in which ONNX Runtime saves what a provider has compiled.

#include <filesystem>
#include <string>

#include "integrations/onnxruntime/settings.hpp"

namespace warpweld::provider {

/// Whether this is an EPContext node that Warpweld wrote.
bool isContextNode(Ort::ConstNode node);

/// The bytes that the node holds, or those of the file that it names. `model` is empty if the model came
/// from memory.
std::string readContext(Ort::ConstNode node, const std::filesystem::path& model, const Settings& settings);

/// An EPContext node in the place of `fused`. It holds `bytes`, or they are written beside the new model.
Ort::Node writeContext(Ort::ConstNode fused, const std::string& bytes, const std::filesystem::path& model,
                       const Settings& settings);

}  // namespace warpweld::provider
