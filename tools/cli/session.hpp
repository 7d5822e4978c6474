#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include <warpweld/warpweld.hpp>

#include "tools/cli/model_file.hpp"

/// What the commands share: the files that the command line names.
namespace warpweld::cli {

struct NamedFile {
  std::optional<std::string> name;
  std::filesystem::path path;
};

/// Splits `NAME=FILE` after the longest of `known` that matches. With no match, text that has `=` is split at
/// the last one, unless it is a path: an existing file, or a name in an existing folder.
NamedFile splitName(const std::string& text, std::span<const ValueInfo> known);

/// The tensors of the `-i` options.
NamedTensors loadInputs(const ModelFile& model, const Arguments& arguments);

/// The same, or with no `-i` and a test folder, the inputs of its first data set.
NamedTensors loadInputsOrTestData(const ModelFile& model, const Arguments& arguments);

}  // namespace warpweld::cli
