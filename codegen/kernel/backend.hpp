#pragma once

#include <span>
#include <string>
#include <vector>

#include "codegen/kernel/kernel.hpp"
#include "runtime/plan/plan.hpp"

namespace warpweld::kernel {

/// One call of a compiled function. A Kernel may take several launches.
struct Launch {
  /// An index into the plan's kernels.
  uint32_t kernel = 0;
  /// The arguments, as positions in `Kernel::buffers`. A constant that no launch uses is left out of the
  /// plan.
  std::vector<int> buffers;
  /// Whether this launch only prepares or finishes the work of the main one, as packing weights does.
  /// `Kernel::flops` is counted for the main launch.
  bool isAuxiliary = false;
  /// Those of the KernelEntry, which holds their actual values. A GPU's tasks are blocks.
  Extent tasks;
  Extent scratchBytes;
};

/// A target-independent description of a schedule.
struct ScheduleSummary {
  /// What `--explain` prints.
  std::string text;
  /// Whether a convolution uses Winograd's algorithm, which mixes the rounding errors of neighbouring
  /// results.
  bool winograd = false;
  /// Into how many parts a conv's or matmul's sum is split, which are added up afterwards.
  int64_t sumParts = 1;
  /// What the f32 operands of a conv or matmul are rounded to.
  Precision operands = Precision::F32;
  /// Whether operands that are subnormal in f16 count as zero.
  bool flushesSubnormals = false;
};

struct ScheduledKernel {
  ScheduleSummary schedule;
  std::vector<Launch> launches;
};

/// A code generator for one target. Call `add` for each kernel of a plan, and then `finish`.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The schedules that can compute `kernel`, the likeliest to be fastest first. There is at least one.
  virtual std::vector<ScheduleSummary> candidates(const Kernel& kernel) const = 0;

  /// Applies the schedule at that position in `candidates(kernel)`, which may add buffers to the kernel. The
  /// kernel must stay alive until `finish` returns, unless all its launches reuse the code of earlier
  /// launches.
  virtual ScheduledKernel add(Kernel& kernel, size_t candidate = 0) = 0;

  /// Compiles what was added, and fills the plan's `arch`, `modules` and `kernels`.
  virtual void finish(Plan& plan) = 0;

  /// A compiled kernel's CUDA or HIP source or its assembly, and the extension for a file of it.
  virtual std::string source(uint32_t kernel) = 0;
  virtual std::string sourceExtension() const = 0;
};

}  // namespace warpweld::kernel
