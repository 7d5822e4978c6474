#include "runtime/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "runtime/shape.hpp"

namespace warpweld {
namespace {

/// Having no quota reads as "max" in version 2, and as -1 in version 1.
std::optional<int> quotaOf(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(ceilDiv(quota, period), 1 << 20));
}

}  // namespace

std::optional<int> cgroupCores(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / controllers;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto cores = quotaOf(mount / group)) tightest = std::min(*cores, tightest.value_or(*cores));
      if (group.empty()) break;
    }
  }
  return tightest;
}

int availableCores() {
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return 1;
  const int cores = CPU_COUNT_S(sizeof(mask), mask.data());
  return std::max(1, std::min(cores, cgroupCores().value_or(cores)));
}

}  // namespace warpweld
