#pragma once

#include <cstdint>
#include <string>

#include <warpweld/options.hpp>

namespace warpweld::gpu {

/// The GPU that code is generated for.
struct Architecture {
  Target target = Target::Cuda;
  /// Such as "sm_90" or "gfx942".
  std::string name;
  /// 90 for sm_90, and 0x942 for gfx942.
  int version = 0;
  int warpSize = 32;

  bool isCuda() const { return target == Target::Cuda; }
  /// Whether `cp.async` copies from global to shared memory without registers.
  bool copiesDirectly() const { return isCuda() && version >= 80; }
  /// gfx90a's f16 matrix instructions take subnormal operands as zero. Other GPUs' do not.
  bool flushesHalvesInMatrices() const { return !isCuda() && version == 0x90a; }
};

/// The architecture that `options` name. If they name none, that of the installed GPU, or for the emulator
/// sm_90 or gfx942.
Architecture architectureFor(const CompileOptions& options);

/// The share of a multiprocessor's warps that a kernel's blocks can fill, from 0 to 1.
double occupancyOf(const Architecture& arch, int threads, int registers, int64_t sharedBytes);

}  // namespace warpweld::gpu
