#pragma once

#include <cstdint>
#include <limits>

#include "runtime/gpu/driver.hpp"

/// A driver for two emulated GPUs, which run on the host. A module is a shared object that the host's C++
/// compiler built from the kernels' source. Work on a stream is deferred until something waits for it, so a
/// missing wait reads stale data, as it might on hardware.
namespace warpweld::gpu::emulator {

const Driver& driver(Target target);

/// Settings with which tests vary the emulated GPUs and inject failures.
struct Settings {
  /// Reverses the order in which the blocks run, and the warps and lanes of each.
  bool reverseThreads = false;
  /// Puts the start of each allocation against its guard pages, rather than the end.
  bool guardStarts = false;
  int64_t memoryBytes = std::numeric_limits<int64_t>::max();
  /// The version that the driver reports. 0 stands for one that is recent enough for anything.
  int driverVersion = 0;
  /// A pitched copy is refused unless its pitches are multiples of this. cuMemAllocPitch gives multiples of
  /// 512, and CUDA promises no more of its 2D copy. A pitch of 2^31 or more is always refused.
  size_t pitchAlignment = 1;
  /// Fails one driver call after this many more have succeeded, not counting calls that free. -1 is never.
  int64_t callsUntilFailure = -1;
};

void configure(const Settings& settings);

struct Counters {
  /// Allocations, modules, streams, events and graphs that were made and not yet freed.
  int64_t liveResources = 0;
  /// The device memory that is allocated now.
  int64_t deviceBytes = 0;
  /// How often device or pinned memory was allocated.
  int64_t allocations = 0;
  int64_t loadedModules = 0;
  int64_t uploadedBytes = 0;
  int64_t downloadedBytes = 0;
  int64_t copiesOnDevice = 0;
  int64_t instantiatedGraphs = 0;
  /// The updates of HIP graphs that still exist. In ROCm each holds memory until its graph is destroyed.
  int64_t leakedUpdates = 0;
  int64_t graphLaunches = 0;
  int64_t executedKernels = 0;
  int64_t injectedFailures = 0;
};

Counters counters();

}  // namespace warpweld::gpu::emulator
