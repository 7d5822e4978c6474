#include "integrations/onnxruntime/context_node.hpp"

#include <algorithm>
#include <format>
#include <fstream>
#include <sstream>

#include <warpweld/compile.hpp>
#include <warpweld/save_bytes.hpp>

namespace warpweld::provider {
namespace {

namespace fs = std::filesystem;

template <typename T>
T attributeOf(Ort::ConstNode node, const std::string& name, T otherwise) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr)
    Ort::ThrowOnError(attribute.GetValue(otherwise));
  return otherwise;
}

std::vector<std::string> namesOf(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo value : values) names.push_back(value.GetName());
  return names;
}

Ort::OpAttr textAttribute(const char* name, std::string_view text) {
  if (text.size() > INT32_MAX)
    refuse("a program of over 2 GB cannot be embedded: set ep.context_embed_mode to 0");
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its length goes with it.
  return {name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING};
}

/// Writes `bytes` beside the EPContext model, and gives the file's name. That holds a hash of the contents,
/// so that a save which fails later leaves an earlier model with its own files.
std::string writeBeside(const fs::path& model, const std::string& bytes) {
  if (model.empty()) refuse("the model has no path: set ep.context_file_path, or ep.context_embed_mode to 1");
  std::string name =
      std::format("{}_warpweld_{:016x}.bin", model.stem().string(), std::hash<std::string>()(bytes));
  saveBytes(model.parent_path() / name, bytes);
  return name;
}

}  // namespace

bool isContextNode(Ort::ConstNode node) {
  return node.GetOperatorType() == "EPContext" && node.GetDomain() == "com.microsoft" &&
         attributeOf<std::string>(node, "source", "") == providerName;
}

std::string readContext(Ort::ConstNode node, const fs::path& model, const Settings& settings) {
  std::string content = attributeOf<std::string>(node, "ep_cache_context", "");
  if (attributeOf<int64_t>(node, "embed_mode", 1) != 0) return content;
  const fs::path name = content;
  if (name.is_absolute() || std::ranges::count(name, "..") > 0)
    refuse(std::format("the EPContext node names {}, which lies outside the model's folder", content));
  const fs::path& beside = model.empty() ? settings.contextPath : model;
  if (beside.empty())
    refuse(std::format("the model came from memory, so set ep.context_file_path to find {} by", content));
  const fs::path path = beside.parent_path() / name;
  const std::ifstream file(path, std::ios::binary);
  if (!file)
    refuse(std::format("{} cannot be read: {}", path.string(), std::generic_category().message(errno)));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

Ort::Node writeContext(Ort::ConstNode fused, const std::string& bytes, const fs::path& model,
                       const Settings& settings) {
  const int64_t embeds = settings.embedsContext ? 1 : 0;
  const fs::path& beside = settings.contextPath.empty() ? model : settings.contextPath;
  std::vector<Ort::OpAttr> attributes;
  attributes.push_back(settings.embedsContext
                           ? textAttribute("ep_cache_context", bytes)
                           : textAttribute("ep_cache_context", writeBeside(beside, bytes)));
  attributes.emplace_back("embed_mode", &embeds, 1, ORT_OP_ATTR_INT);
  attributes.push_back(textAttribute("source", providerName));
  attributes.push_back(textAttribute("ep_sdk_version", version()));
  attributes.push_back(textAttribute("partition_name", fused.GetName()));
  return {
      "EPContext", "com.microsoft", fused.GetName(), namesOf(fused.GetInputs()), namesOf(fused.GetOutputs()),
      attributes};
}

}  // namespace warpweld::provider
