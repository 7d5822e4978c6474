#pragma once

#include <vector>

#include "tools/cli/model_file.hpp"

namespace warpweld::cli {

/// The files of the `-o` options, each with the name of its value and no tensor yet.
std::vector<TensorFile> outputFiles(const ModelFile& model, const Arguments& arguments);

/// Throws if the file cannot be written, or is one that the model was read from.
void checkOutput(const ModelFile& model, const std::filesystem::path& path);

/// Whether the output is written as a picture, which standard output is too.
bool isPicture(const std::filesystem::path& path);

}  // namespace warpweld::cli
