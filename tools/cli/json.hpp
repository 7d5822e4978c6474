#pragma once

#include <string>
#include <vector>

#include "tools/cli/model_file.hpp"

/// What `--json` prints. Every key is promised, so all are here, but for those of `VerifyReport::json`.
namespace warpweld::cli {

/// In seconds, but for the last three.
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

std::string readJson(const ModelFile& file, const std::string& ir);
std::string compileJson(const std::vector<Compiled>& all, bool explain,
                        const std::optional<std::filesystem::path>& saved);
std::string runJson(const Compiled& compiled, double seconds, const NamedTensors& outputs,
                    const std::vector<TensorFile>& files);
std::string benchJson(const Compiled& compiled, const Timings& timings);
std::string errorJson(ErrorKind kind, const std::string& message);

}  // namespace warpweld::cli
