#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include <warpweld/warpweld.hpp>

#include "tools/cli/model_file.hpp"
#include "tools/cli/picture_options.hpp"

/// Loads the tensor files that the command line names, and matches them to the model's inputs.
namespace warpweld::cli {

/// False also for a path that cannot be examined.
bool isFolder(const std::filesystem::path& path);

struct NamedFile {
  std::optional<std::string> name;
  std::filesystem::path path;
};

/// Splits `NAME=FILE` after the longest of `known` that matches. With no match, text that has `=` is split at
/// the last one, unless it is a path: an existing file, or a name in an existing folder.
NamedFile splitName(const std::string& text, std::span<const ValueInfo> known);

/// The files of a test folder's data set that are called `ROLE_0.pb`, `ROLE_1.pb` and so on.
std::vector<std::string> numberedFiles(const std::filesystem::path& dataSet, std::string_view role);

/// If MODEL is a test folder and there is no `-i`, adds the files of its first data set as the inputs.
Arguments withTestData(Arguments arguments);

/// Loads the tensors of the `-i` options, and records in `pictures` which of them were pictures. `frame` is
/// what `-i -` stands for.
NamedTensors loadInputs(const ModelFile& model, const Arguments& arguments, PictureOptions& pictures,
                        const std::optional<StoredTensor>& frame = {});

/// As above, for a command that has no pictures besides its inputs.
NamedTensors loadInputs(const ModelFile& model, const Arguments& arguments);

}  // namespace warpweld::cli
