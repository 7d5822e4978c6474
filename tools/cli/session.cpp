#include "tools/cli/session.hpp"

#include <strings.h>

#include <algorithm>
#include <format>

#include "tools/cli/terminal.hpp"

namespace warpweld::cli {
namespace {

namespace fs = std::filesystem;

bool isFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool isPresent(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string namesOf(const std::vector<ValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueInfo& value : values) names.push_back('"' + value.name + '"');
  return names.empty() ? "none" : abridged(names, 12);
}

const ValueInfo& inputNamed(const ModelFile& model, const std::string& name, const fs::path& file) {
  const auto found = std::ranges::find(model.inputs(), name, &ValueInfo::name);
  if (found == model.inputs().end())
    refuse(std::format("{}: the model has no input \"{}\"; its inputs: {}", file.string(), name,
                       namesOf(model.inputs())));
  return *found;
}

/// Those that need a value come first.
const ValueInfo& nextInput(const ModelFile& model, const NamedTensors& given, const fs::path& file) {
  for (const bool hasDefault : {false, true}) {
    for (const ValueInfo& input : model.inputs()) {
      if (input.hasDefault == hasDefault && given.find(input.name) == nullptr) return input;
    }
  }
  refuse(std::format("{}: no input is left for this file; the model's inputs: {}", file.string(),
                     namesOf(model.inputs())));
}

/// Arrays go to the inputs of their names. A lone array, and those that NumPy called `arr_N`, go in order.
void addArchive(const ModelFile& model, const fs::path& path, const FileOptions& options,
                NamedTensors& tensors) {
  const NamedTensors arrays = loadArchive(path, model.inputs(), options);
  NamedTensors taken = tensors;
  std::vector<std::string> names;
  std::vector<ValueInfo> toConvert;
  for (const auto& [name, tensor] : arrays) {
    const bool isKnown = std::ranges::find(model.inputs(), name, &ValueInfo::name) != model.inputs().end();
    const bool goesByName = isKnown || (arrays.size() > 1 && !name.starts_with("arr_"));
    const ValueInfo& input = goesByName ? inputNamed(model, name, path) : nextInput(model, taken, path);
    taken.add(names.emplace_back(input.name), tensor);
    if (!goesByName && tensor.type() != input.type) toConvert.push_back({.name = name, .type = input.type});
  }
  const NamedTensors converted = toConvert.empty() ? NamedTensors() : loadArchive(path, toConvert, options);
  for (size_t at = 0; at < names.size(); ++at) {
    const bool isConverted = std::ranges::count(toConvert, arrays.begin()[at].name, &ValueInfo::name) > 0;
    tensors.add(names[at], (isConverted ? converted : arrays)[at]);
  }
}

void checkAgainstOptions(const ModelFile& model, const NamedTensors& tensors, const CompileOptions& options) {
  for (const ValueInfo& input : model.inputs()) {
    const Tensor* tensor = tensors.find(input.name);
    if (tensor == nullptr) continue;
    const auto shape = options.shapes.find(input.name);
    if (shape != options.shapes.end() && shape->second != tensor->shape())
      refuse(std::format("input \"{}\" is {}, which is not the shape that --shape gives it", input.name,
                         tensor->describe()));
    for (size_t axis = 0; axis < input.shape.size() && input.shape.size() == tensor->rank(); ++axis) {
      const auto dim = options.dims.find(input.shape[axis].name);
      if (dim != options.dims.end() && dim->second != tensor->shape()[axis])
        refuse(std::format("input \"{}\" is {}, but --dim makes {} {}", input.name, tensor->describe(),
                           dim->first, dim->second));
    }
  }
}

}  // namespace

NamedFile splitName(const std::string& text, std::span<const ValueInfo> known) {
  std::optional<size_t> length;
  for (const ValueInfo& value : known) {
    if (text.starts_with(value.name + "=")) length = std::max(length.value_or(0), value.name.size());
  }
  const fs::path folder = fs::path(text).parent_path();
  const bool isPath = isPresent(text) || (folder.has_relative_path() && isFolder(folder));
  if (!length && !isPath && text.find('=') != std::string::npos) length = text.rfind('=');
  if (!length) return {.path = text};
  if (*length + 1 == text.size()) refuse(std::format("\"{}\" names no file", text));
  return {.name = text.substr(0, *length), .path = text.substr(*length + 1)};
}

NamedTensors loadInputs(const ModelFile& model, const Arguments& arguments) {
  NamedTensors tensors;
  std::vector<fs::path> unnamed;
  for (const std::string& text : arguments.inputs) {
    const auto [name, path] = splitName(text, model.inputs());
    if (name) {
      tensors.add(*name, loadInput(path, inputNamed(model, *name, path), arguments.files));
    } else {
      unnamed.push_back(path);
    }
  }
  for (const fs::path& path : unnamed) {
    if (strcasecmp(path.extension().c_str(), ".npz") == 0) {
      addArchive(model, path, arguments.files, tensors);
    } else {
      const ValueInfo& input = nextInput(model, tensors, path);
      tensors.add(input.name, loadInput(path, input, arguments.files));
    }
  }
  checkAgainstOptions(model, tensors, arguments.compile);
  return tensors;
}

NamedTensors loadInputsOrTestData(const ModelFile& model, const Arguments& arguments) {
  if (!arguments.inputs.empty()) return loadInputs(model, arguments);
  Arguments withData = arguments;
  for (int number = 0;; ++number) {
    const fs::path file = arguments.model / "test_data_set_0" / std::format("input_{}.pb", number);
    if (!isPresent(file)) return loadInputs(model, withData);
    withData.inputs.push_back(fs::absolute(file).string());
  }
}

}  // namespace warpweld::cli
