#pragma once

#include <string>
#include <variant>
#include <vector>

#include "codegen/gpu/schedule/attention.hpp"
#include "codegen/gpu/schedule/depthwise.hpp"
#include "codegen/gpu/schedule/gemm.hpp"
#include "codegen/gpu/schedule/opaque.hpp"
#include "codegen/gpu/schedule/stage.hpp"
#include "codegen/kernel/backend.hpp"

namespace warpweld::gpu {

/// A conv or matmul that is written out as a reduction, and scheduled as any other stage.
struct AsReduction {};

/// How a kernel's work is divided among launches, blocks and threads. It refers to the kernel's axes and
/// nodes by their positions, so it is valid for any copy of the kernel.
struct Schedule {
  /// The schedule of the kernel's conv, matmul or opaque op, if it has one.
  std::variant<std::monostate, GemmSchedule, AttentionSchedule, DepthwiseSchedule, AsReduction,
               OpaqueSchedule>
      anchor;
  /// Without an anchor, or with `AsReduction`: a schedule for each stage. The stages share the last launch.
  std::vector<StageSchedule> stages;
  /// The threads of a block. A GEMM's own launch has those of its tile.
  int threads = 0;
};

/// The schedules that can compute `kernel`, the likeliest to be fastest first. No two have the same text.
std::vector<Schedule> candidates(const kernel::Kernel& kernel, const Architecture& arch);

/// The first candidate, without the work of finding the others.
Schedule defaultSchedule(const kernel::Kernel& kernel, const Architecture& arch);

kernel::ScheduleSummary summarize(const Schedule& schedule);

/// Writes the launches of one of the kernel's candidates, and makes no choice. It rewrites the kernel, and
/// may add buffers.
std::vector<KernelSource> apply(kernel::Kernel& kernel, const Schedule& schedule, const Architecture& arch);

}  // namespace warpweld::gpu
