#include "compiler/onnx/signatures.hpp"

#include <onnx/defs/schema.h>

#include <format>

#include "compiler/onnx/registry.hpp"

namespace warpweld::importer {
namespace {

/// An attribute that the schemas of the ONNX library that we link do not have, in the opsets `first` to
/// `last`.
struct ExtraAttribute {
  std::string_view type;
  std::string_view name;
  int64_t first;
  int64_t last = newestOpset;
};

constexpr auto extraAttributes = std::to_array<ExtraAttribute>({
    {"Attention", "left_window_size", 25},
    {"Attention", "right_window_size", 25},
    {"CausalConvWithState", "dilation", 29},
    {"HammingWindow", "alpha", 29},
    {"HammingWindow", "beta", 29},
    {"MeanVarianceNormalization", "across_channels", 1, 8},
    {"MeanVarianceNormalization", "epsilon", 29},
    {"MeanVarianceNormalization", "normalize_variance", 1, 8},
    {"SpaceToDepth", "mode", 28},
});

/// ONNX Runtime's tools and early exporters write these into opsets that are older than their own.
constexpr auto usedEarly =
    std::to_array<std::string_view>({"GroupNormalization", "LayerNormalization", "MeanVarianceNormalization",
                                     "RMSNormalization", "ThresholdedRelu"});

/// Names that start with two underscores are notes of the tool that wrote the file.
bool isNote(std::string_view attribute) { return attribute.starts_with("__"); }

std::string checkOnnxSchema(const NodeDef& node, int64_t opset) {
  const onnx::OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(node.type, static_cast<int>(std::clamp<int64_t>(opset, 0, newestOpset)));
  if (schema == nullptr && llvm::is_contained(usedEarly, node.type))
    schema = onnx::OpSchemaRegistry::Schema(node.type);
  if (schema == nullptr) return std::format("ONNX has no such operator in opset {}", opset);
  for (const auto& [name, value] : node.attributes) {
    const auto isThis = [&](const ExtraAttribute& extra) {
      return extra.type == node.type && extra.name == name && opset >= extra.first && opset <= extra.last;
    };
    if (!schema->attributes().contains(name) && !isNote(name) && llvm::none_of(extraAttributes, isThis))
      return std::format("it has no attribute \"{}\" in opset {}", name, opset);
  }
  if (std::ssize(node.inputs) > schema->max_input() || std::ssize(node.outputs) > schema->max_output()) {
    return std::format("{} inputs and {} outputs are more than it has in opset {}", node.inputs.size(),
                       node.outputs.size(), opset);
  }
  return {};
}

}  // namespace

std::string checkSignature(const NodeDef& node, int64_t opset) {
  const Operator* known = Registry::get().find(node);
  if (known == nullptr) return {};
  if (!known->signature) return checkOnnxSchema(node, opset);
  const OperatorSignature& signature = *known->signature;
  if (!known->isPlugin && !node.domain.empty() && node.domainVersion != 1)
    return std::format("it is of version {} of its domain, and only version 1 is supported",
                       node.domainVersion);
  for (const auto& [name, value] : node.attributes) {
    if (!llvm::is_contained(signature.attributes, name) && !isNote(name))
      return std::format("it has no attribute \"{}\"", name);
  }
  if (node.inputs.size() > signature.mostInputs)
    return std::format("it has {} inputs, and takes at most {}", node.inputs.size(), signature.mostInputs);
  return {};
}

}  // namespace warpweld::importer
