#include "tools/cli/output_files.hpp"

#include <algorithm>
#include <format>

#include "tools/cli/input_files.hpp"
#include "tools/cli/terminal.hpp"

namespace warpweld::cli {

std::vector<TensorFile> outputFiles(const ModelFile& model, const Arguments& arguments) {
  std::vector<TensorFile> files;
  std::vector<std::filesystem::path> unnamed;
  for (const std::string& text : arguments.outputs) {
    const auto [name, path] = splitName(text, model.outputs());
    if (name) {
      files.push_back({.path = path, .name = *name});
    } else {
      unnamed.push_back(path);
    }
  }
  for (const std::filesystem::path& path : unnamed) {
    const auto next = std::ranges::find_if(model.outputs(), [&](const ValueInfo& output) {
      return std::ranges::find(files, output.name, &TensorFile::name) == files.end();
    });
    if (next == model.outputs().end()) {
      refuse(std::format("{}: no output is left for this file; the model has {}", path.string(),
                         counted(model.outputs().size(), "output")));
    }
    files.push_back({.path = path, .name = next->name});
  }
  return files;
}

void checkOutput(const ModelFile& model, const std::filesystem::path& path) {
  checkSavable(path);
  if (model.model()) checkNotSource(path, *model.model());
}

bool isPicture(const std::filesystem::path& path) {
  return path == "-" || hasExtension(path, ".png") || hasExtension(path, ".jpg") ||
         hasExtension(path, ".jpeg");
}

}  // namespace warpweld::cli
