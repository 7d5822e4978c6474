#pragma once

#include "tools/cli/arguments.hpp"

namespace warpweld::cli {

class ModelFile;

enum class ExitStatus : uint8_t { Done = 0, Mismatch = 1, BadInput = 2, Failed = 3 };

ExitStatus readCommand(const Arguments& arguments);
ExitStatus compileCommand(const Arguments& arguments);
ExitStatus runCommand(const Arguments& arguments);
/// `run` over folders, patterns or raw frames.
ExitStatus runBatch(const ModelFile& model, const Arguments& arguments);
ExitStatus verifyCommand(const Arguments& arguments);
ExitStatus benchCommand(const Arguments& arguments);
ExitStatus tuneCommand(const Arguments& arguments);

}  // namespace warpweld::cli
