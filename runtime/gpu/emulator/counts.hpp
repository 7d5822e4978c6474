#pragma once

#include <functional>
#include <string>
#include <vector>

#include <warpweld/program.hpp>

namespace warpweld::gpu::emulator {

struct CountedLaunch {
  std::string kernel;
  GpuCounts counts;
};

/// Does `work`, and returns the counts of the emulated launches that it waited for, in order.
std::vector<CountedLaunch> countLaunches(const std::function<void()>& work);

/// Gives each of a run's `kernels` the counts of its launch, or in a loop the sum of them.
void assignCounts(const std::vector<CountedLaunch>& launches, std::vector<KernelInfo>& kernels);

}  // namespace warpweld::gpu::emulator
