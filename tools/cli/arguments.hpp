#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <warpweld/error.hpp>
#include <warpweld/options.hpp>
#include <warpweld/tensor_file.hpp>
#include <warpweld/verify.hpp>

#include "tools/cli/frame_format.hpp"

namespace warpweld::cli {

[[noreturn]] inline void refuse(const std::string& message) { throw Error(ErrorKind::InvalidInput, message); }

enum class Command : uint8_t { Read, Compile, Run, Verify, Bench, Tune };

/// The command line, parsed.
struct Arguments {
  Command command = Command::Read;
  /// A model file, or a test folder.
  std::filesystem::path model;
  /// The compiler's options, with the first value from each of `archs`, `shapes` and `dims`.
  CompileOptions compile;
  /// All values of `--arch`, `--shape` and `--dim`. Only the `compile` command takes several for one name.
  std::vector<std::string> archs;
  std::map<std::string, std::vector<Shape>> shapes;
  std::map<std::string, std::vector<int64_t>> dims;
  bool hasTarget = false;
  /// The picture options that were given with no name, and those given for one input or output.
  FileOptions files;
  std::map<std::string, FileOptions> filesByName;
  /// Each is `FILE` or `NAME=FILE`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool json = false;
  /// The seed of the inputs that `bench` generates.
  uint64_t seed = 0;

  // read
  bool printIr = false;

  // compile
  bool explain = false;
  std::optional<std::filesystem::path> savedProgram;

  // run
  std::optional<FrameFormat> frame;

  // verify
  VerifyOptions checks;
  /// Each is `FILE` or `NAME=FILE`.
  std::vector<std::string> expected;
  std::map<std::string, Shape> strides;

  // bench
  bool profile = false;
  std::filesystem::path trace;
  std::optional<int> runs;
  double seconds = 1;

  // tune
  double tuningSeconds = 60;
  bool forget = false;
};

/// Parses the command line. Gives nothing after printing the help or the version, and throws for bad usage.
std::optional<Arguments> parseArguments(int count, const char* const* words);

/// The options for each architecture and each set of shapes. The n-th values of all `--shape` and `--dim`
/// names make a set, and a name with one value has it in every set.
std::vector<CompileOptions> variantsOf(const Arguments& arguments);

/// The target's name, as `--target` spells it.
std::string nameOf(Target target);

}  // namespace warpweld::cli
