#pragma once

#include <string>
#include <vector>

#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// The schedule of a kernel without a conv or matmul. The loop nest, which `stage.hpp` shows, follows from
/// these parameters and from how the kernel indexes memory.
struct StageSchedule {
  /// Which loop is vectorized: 0 for the one that the cost model finds cheapest, 1 for the runner-up.
  int vectorLoopRank = 0;
  /// The most registers that one vector may span. Several side by side hide the latency of a reduction.
  int64_t mostRegisters = 4;
  /// The pixels of a row that a sampler takes at a time: few enough for reading the next strip's grid to
  /// overlap with sampling this one.
  int64_t stripLength = 256;
  /// The points whose coordinates a channels-last sampler computes at a time.
  int64_t pointsPerBlock = 32;
  /// Whether a sampler prefetches the rows below.
  bool prefetches = true;
  /// Whether a sampler of many channels with a planar image or result takes vectors of channels, and
  /// transposes.
  bool transposes = true;
  /// Outer loops become tasks until there are this many.
  int64_t tasks = 64;
};

/// The default schedule, followed by the variations of it that matter for this kernel.
std::vector<StageSchedule> stageCandidates(const kernel::Kernel& kernel);

/// The schedule as text, without the parameters that do not affect this kernel.
std::string describe(const StageSchedule& schedule, const kernel::Kernel& kernel);

/// Builds one loop nest that runs all the kernel's stages. Another may come before it, to copy the images
/// that they sample.
std::vector<Nest> scheduleStages(kernel::Kernel& kernel, const Machine& machine,
                                 const StageSchedule& schedule);

/// Builds the auxiliary nest for the copies that `interleavePlanes` asks for.
Nest scheduleCopies(kernel::Kernel& kernel, const Machine& machine, llvm::ArrayRef<kernel::Stage> copies);

}  // namespace warpweld::cpu
