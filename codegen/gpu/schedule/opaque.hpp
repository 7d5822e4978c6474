#pragma once

#include <string>
#include <vector>

#include "codegen/gpu/schedule/tuning.hpp"
#include "codegen/gpu/source.hpp"
#include "codegen/kernel/kernel.hpp"

namespace warpweld::gpu {

/// A sort, or a scatter or non-max suppression on top of one. None uses atomics, so every run gives the same
/// bits.
///
///     launch, for each element      count the elements of its run of `firstRun` that come before it
///     while a run is shorter than a row
///       launch, for each element    find its rank in each of `fanIn` neighbouring runs, by binary search
///
///     scatter: launch, for each element of the result      apply its updates, which are sorted by position
///     nms: launch, a block for each class                  take the boxes by falling score
struct OpaqueSchedule {
  OpaqueKernel::Kind kind = OpaqueKernel::Kind::Sort;
  int64_t firstRun = 0;
  int64_t fanIn = 0;
  /// The launches that merge runs: enough for the longest row that a symbolic extent allows. In a run with
  /// shorter rows the later ones have no blocks, and the last one that has some writes the result.
  int merges = 0;
};

OpaqueSchedule chooseOpaque(const kernel::Kernel& kernel, const Variation& variation);

std::string describe(const OpaqueSchedule& schedule);

std::vector<KernelSource> writeOpaque(kernel::Kernel& kernel, const OpaqueSchedule& schedule, int threads);

}  // namespace warpweld::gpu
