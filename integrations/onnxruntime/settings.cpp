#include "integrations/onnxruntime/settings.hpp"

#include <onnxruntime_session_options_config_keys.h>

#include <charconv>
#include <format>
#include <ranges>
#include <set>

#include <warpweld/graph.hpp>

namespace warpweld::provider {
namespace {

/// ONNX Runtime stores a provider's options among the session's entries, behind this.
constexpr std::string_view optionPrefix = "ep.warpweldexecutionprovider.";

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

template <typename T>
T parseNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0)
    refuse(std::format("\"{}\" is not a whole number from 0 up", text));
  return value;
}

template <typename T>
T parseChoice(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string spellings;
  for (const auto& [spelling, value] : choices) {
    if (spelling == text) return value;
    spellings += std::format("{}{}", spellings.empty() ? "" : ", ", spelling);
  }
  refuse(std::format("\"{}\" is none of {}", text, spellings));
}

bool parseFlag(std::string_view text) {
  return parseChoice<bool>(
      text, {{"0", false}, {"1", true}, {"false", false}, {"true", true}, {"False", false}, {"True", true}});
}

/// Parses `NAME=VALUE,NAME=VALUE`.
std::map<std::string, std::string> parseAssignments(std::string_view text) {
  std::map<std::string, std::string> values;
  for (const std::string& part : split(text, ',')) {
    const size_t equals = part.rfind('=');
    if (equals == std::string::npos) refuse(std::format("\"{}\" is not NAME=VALUE", part));
    values[part.substr(0, equals)] = part.substr(equals + 1);
  }
  return values;
}

void setDims(CompileOptions& options, std::string_view text) {
  for (const auto& [name, value] : parseAssignments(text)) {
    if (const size_t dots = value.find(".."); dots != std::string::npos) {
      options.dimRanges[name] = {parseNumber<int64_t>(value.substr(0, dots)),
                                 parseNumber<int64_t>(value.substr(dots + 2))};
    } else {
      options.dims[name] = parseNumber<int64_t>(value);
    }
  }
}

void setShapes(CompileOptions& options, std::string_view text) {
  for (const auto& [name, value] : parseAssignments(text)) {
    Shape& shape = options.shapes[name];
    for (const std::string& extent : split(value, 'x')) shape.push_back(parseNumber<int64_t>(extent));
  }
}

void setOption(CompileOptions& options, std::string_view name, std::string_view text) {
  using Set = std::function<void()>;
  const Set set =
      parseChoice<Set>(name, {{"target",
                               [&] {
                                 using enum Target;
                                 options.target = parseChoice<Target>(
                                     text, {{"cpu", Cpu}, {"cuda", Cuda}, {"hip", Hip}, {"ref", Reference}});
                               }},
                              {"precision",
                               [&] {
                                 using enum Precision;
                                 options.precision = parseChoice<Precision>(
                                     text, {{"f32", F32}, {"tf32", Tf32}, {"fp16", F16}, {"bf16", BF16}});
                               }},
                              {"arch", [&] { options.arch = text; }},
                              {"emulate", [&] { options.emulate = parseFlag(text); }},
                              {"device", [&] { options.device = parseNumber<int>(text); }},
                              {"keep_f32", [&] { options.keepF32 = split(text, ','); }},
                              {"threads", [&] { options.threads = parseNumber<int>(text); }},
                              {"spin", [&] { options.spin = parseFlag(text); }},
                              {"dims", [&] { setDims(options, text); }},
                              {"shapes", [&] { setShapes(options, text); }},
                              {"disabled_passes", [&] { options.disabledPasses = split(text, ','); }},
                              {"cache", [&] { options.cache = parseFlag(text); }},
                              {"dump", [&] { options.dumpFolder = text; }}});
  set();
}

/// The names that options can refer to.
struct Names {
  std::set<std::string> inputs;
  std::set<std::string> dims;
  std::set<std::string> nodes;
};

}  // namespace

Settings settingsOf(const OrtSessionOptions& session, const OrtLogger* logger) {
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &pairs));
  std::unordered_map<std::string, std::string> entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  Settings settings{.savesContext = entries[kOrtSessionOptionEpContextEnable] == "1",
                    .embedsContext = entries[kOrtSessionOptionEpContextEmbedMode] == "1",
                    .contextPath = entries[kOrtSessionOptionEpContextFilePath]};
  settings.compile.spin = entries[kOrtSessionOptionsConfigAllowIntraOpSpinning] != "0";
  settings.compile.onWarning = std::bind_front(log, logger, ORT_LOGGING_LEVEL_WARNING);
  for (const auto& [key, text] : entries) {
    if (!key.starts_with(optionPrefix)) continue;
    const std::string name = key.substr(optionPrefix.size());
    try {
      setOption(settings.compile, name, text);
    } catch (const Error& error) {
      refuse(std::format("the provider's option {}: {}", name, error.what()));
    }
  }
  return settings;
}

std::string unknownNameIn(const CompileOptions& options, Ort::ConstGraph graph) {
  Names names;
  for (const Ort::ConstValueInfo input : graph.GetInputs()) {
    names.inputs.insert(input.GetName());
    if (input.TypeInfo().GetONNXType() != ONNX_TYPE_TENSOR) continue;
    for (const char* dim : input.TypeInfo().GetTensorTypeAndShapeInfo().GetSymbolicDimensions())
      names.dims.insert(dim);
  }
  for (const Ort::ConstNode node : graph.GetNodes()) {
    names.nodes.insert(node.GetName());
    for (const Ort::ConstValueInfo output : node.GetOutputs()) {
      if (output != nullptr && node.GetName().empty()) names.nodes.insert(output.GetName());
    }
  }
  std::string message;
  const auto check = [&](const auto& wanted, const std::set<std::string>& known, std::string_view what) {
    for (const std::string& name : wanted) {
      if (!known.contains(name)) message = std::format("the model has no {} \"{}\"", what, name);
    }
  };
  check(std::views::keys(options.shapes), names.inputs, "input");
  check(std::views::keys(options.dims), names.dims, "dimension");
  check(std::views::keys(options.dimRanges), names.dims, "dimension");
  check(options.keepF32, names.nodes, "node");
  return message;
}

CompileOptions optionsFor(const Model& subgraph, CompileOptions options) {
  Names names;
  for (const ValueInfo& input : subgraph.inputs()) {
    names.inputs.insert(input.name);
    for (const Dimension& axis : input.shape) names.dims.insert(axis.name);
  }
  for (const ComputedValue& value : computedValues(subgraph)) names.nodes.insert(value.node);
  std::erase_if(options.shapes, [&](const auto& entry) { return !names.inputs.contains(entry.first); });
  std::erase_if(options.dims, [&](const auto& entry) { return !names.dims.contains(entry.first); });
  std::erase_if(options.dimRanges, [&](const auto& entry) { return !names.dims.contains(entry.first); });
  std::erase_if(options.keepF32, [&](const std::string& node) { return !names.nodes.contains(node); });

  // Ranges need every extent to be given. One that ONNX Runtime could not infer is compiled for when it is
  // met.
  const auto isOpen = [&](const ValueInfo& input) {
    const auto lacksValue = [&](const Dimension& axis) {
      return axis.extent < 0 && !options.dims.contains(axis.name) && !options.dimRanges.contains(axis.name);
    };
    return input.decidesShape || (!options.shapes.contains(input.name) &&
                                  (!input.hasShape || std::ranges::any_of(input.shape, lacksValue)));
  };
  if (std::ranges::any_of(subgraph.inputs(), isOpen)) options.dimRanges.clear();
  return options;
}

}  // namespace warpweld::provider
