#pragma once

#include <optional>
#include <string>

#include "codegen/gpu/schedule/map.hpp"

namespace warpweld::gpu {

/// A conv whose outputs each read one channel. A thread computes a strip of outputs, whose windows overlap
/// and so share their loads:
///
///     for block, thread             as `map` says
///       for taps of the other axes
///         taps along `axis`, written out for each of the `length` outputs
///       stores
///
/// Where a symbolic axis is shorter than a strip, other blocks compute an output a thread.
struct DepthwiseSchedule {
  /// The axis of the conv's result that a strip runs along.
  size_t axis = 0;
  int64_t length = 1;
  MapSchedule map;
};

/// Returns nothing unless the kernel is a depthwise conv. May add buffers to `kernel`.
std::optional<DepthwiseSchedule> chooseDepthwise(kernel::Kernel& kernel, const Variation& variation);

std::string describe(const DepthwiseSchedule& schedule);

KernelSource writeDepthwise(kernel::Kernel& kernel, const DepthwiseSchedule& schedule,
                            const Architecture& arch, int threads);

}  // namespace warpweld::gpu
