#pragma once

#include <string>
#include <vector>

#include <warpweld/obstacles.hpp>

#include "tools/cli/model_file.hpp"

/// The output of `--json`. Its keys are a stable interface, so all are written in json.cpp, except those of
/// `VerifyReport::json`.
namespace warpweld::cli {

/// What `bench` measured. Times are in seconds.
struct Timings {
  double load = 0;
  double firstRun = 0;
  double least = 0;
  double median = 0;
  double percentile99 = 0;
  size_t runs = 0;
  int64_t peakMemoryBytes = 0;
  /// Empty without `--profile`.
  std::vector<KernelInfo> profile;
};

/// An item of a batch that failed. `message` starts with the file's name.
struct BatchFailure {
  std::string file;
  std::string message;
};

std::string readJson(const ModelFile& file, const Obstacles& obstacles, const std::string& ir);
std::string compileJson(const std::vector<Compiled>& all, bool explain,
                        const std::optional<std::filesystem::path>& saved);
std::string runJson(const Compiled& compiled, double seconds, const NamedTensors& outputs,
                    const std::vector<TensorFile>& files);
std::string batchJson(size_t succeeded, const std::vector<BatchFailure>& failures, double seconds);
std::string benchJson(const Compiled& compiled, const Timings& timings);
/// One run in the Trace Event Format, with each launch at its median time.
std::string traceJson(const Compiled& compiled, const std::vector<KernelInfo>& profile);
std::string errorJson(ErrorKind kind, const std::string& message);

}  // namespace warpweld::cli
