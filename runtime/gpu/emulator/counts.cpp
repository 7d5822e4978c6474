#include "runtime/gpu/emulator/counts.hpp"

#include <algorithm>

namespace warpweld::gpu::emulator {

void assignCounts(const std::vector<CountedLaunch>& launches, std::vector<KernelInfo>& kernels) {
  auto next = kernels.begin();
  for (const auto& [name, counts] : launches) {
    auto kernel = std::ranges::find(next, kernels.end(), name, &KernelInfo::name);
    // A loop has gone back to its start.
    if (kernel == kernels.end()) kernel = std::ranges::find(kernels, name, &KernelInfo::name);
    if (kernel == kernels.end()) continue;
    const GpuCounts earlier = kernel->counts.value_or(GpuCounts());
    kernel->counts = {.askedBytes = earlier.askedBytes + counts.askedBytes,
                      .sectorBytes = earlier.sectorBytes + counts.sectorBytes,
                      .requests = earlier.requests + counts.requests,
                      .worstConflict = std::max(earlier.worstConflict, counts.worstConflict),
                      .barriers = earlier.barriers + counts.barriers};
    next = kernel + 1;
  }
}

}  // namespace warpweld::gpu::emulator
