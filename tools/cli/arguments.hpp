#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/options.hpp>
#include <warpweld/tensor_file.hpp>
#include <warpweld/verify.hpp>

namespace warpweld::cli {

enum class Command : uint8_t { Read, Compile, Run, Verify, Bench };

/// The command line, parsed.
struct Arguments {
  Command command = Command::Read;
  /// A model file, or a test folder.
  std::filesystem::path model;
  CompileOptions compile;
  FileOptions files;
  /// Each is `FILE` or `NAME=FILE`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool json = false;
  /// For made-up inputs.
  uint64_t seed = 0;

  // read
  bool printIr = false;

  // compile
  bool explain = false;

  // verify
  VerifyOptions checks;
  /// Each is `FILE` or `NAME=FILE`.
  std::vector<std::string> expected;
  std::map<std::string, Shape> strides;

  // bench
  bool profile = false;
  std::optional<int> runs;
  double seconds = 1;
};

/// Gives nothing if it has printed the help or the version. Throws an Error for bad usage.
std::optional<Arguments> parseArguments(int count, const char* const* words);

/// As `--target` spells it.
std::string nameOf(Target target);

}  // namespace warpweld::cli
