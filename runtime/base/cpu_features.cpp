#include "runtime/base/cpu_features.hpp"

#include <algorithm>
#include <format>

#include <warpweld/error.hpp>

#include "runtime/platform/processor.hpp"

namespace warpweld {

const std::vector<std::string>& hostCpuFeatures() {
  static const std::vector<std::string> features = platform::detectCpuFeatures();
  return features;
}

std::string lackedFeatures(std::span<const std::string> needed, std::span<const std::string> present) {
  if (!needed.empty() && needed.front() != present.front()) return "this processor is " + present.front();
  std::string missing;
  for (const std::string& feature : needed)
    if (std::ranges::find(present, feature) == present.end())
      missing += (missing.empty() ? "" : ", ") + feature;
  return missing.empty() ? "" : "this processor lacks " + missing;
}

void requireCpuFeatures(const std::string& arch, std::span<const std::string> features) {
  const std::string lack = lackedFeatures(features, hostCpuFeatures());
  if (!lack.empty())
    throw Error(ErrorKind::Device, std::format("code compiled for {} cannot run here: {}", arch, lack));
}

}  // namespace warpweld
