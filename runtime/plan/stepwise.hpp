#pragma once

// Runs a plan step by step: it computes each step's sizes, finds memory for it, and follows loops.

#include <span>

#include "runtime/plan/plan_sizes.hpp"

namespace warpweld {

/// What one run needs from the CPU or GPU that holds its memory. The operations take effect in order.
class StepDevice {
 public:
  virtual ~StepDevice() = default;

  /// Memory that the run may use. What does not fit in it comes from `allocate`.
  virtual std::span<std::byte> workspace() = 0;
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;
  /// The address of an input, of a constant, or of the status words.
  virtual std::byte* baseOf(const BufferRef& buffer) = 0;
  /// Called once for each output, when its shape is known. Returns where the kernels write it, densely.
  virtual std::byte* bindOutput(size_t position, const Port& port) = 0;

  struct Launch {
    const Step* step = nullptr;
    KernelSizes sizes;
    /// An address for each of the step's arguments. That of `scalars` is on the host.
    std::span<void* const> arguments;
    std::span<const int64_t> scalars;
    /// The step's floating-point operations and bytes together.
    int64_t work = 0;
    std::byte* scratch = nullptr;
  };
  /// The bytes of scratch memory that a launch needs.
  virtual int64_t scratchFor(const KernelSizes& /*sizes*/) { return 0; }
  virtual void launch(const Launch& launch) = 0;

  virtual void copy(DataType type, const Shape& shape, std::byte* to, const Shape& toStrides,
                    const std::byte* from, const Shape& fromStrides) = 0;
  virtual void clear(std::byte* to, int64_t bytes) = 0;
  virtual void upload(std::byte* to, const Tensor& dense) = 0;
  /// These two wait for all that came before, and throw what its kernels reported.
  virtual void download(std::span<std::byte> to, const std::byte* from) = 0;
  virtual void wait() = 0;
};

/// A plan and its sizes, with what all their runs have in common. Any thread may run it.
class StepwisePlan {
 public:
  /// Both must outlive this object.
  StepwisePlan(const Plan& plan, const PlanSizes& sizes);

  /// Returns the size of the workspace that would have held the run. `stepSeconds`, if given, receives each
  /// step's time, summed over the turns of its loops.
  int64_t run(StepDevice& device, std::vector<double>* stepSeconds = nullptr) const;

  /// The results of the shape program, where the data symbols have these values.
  Shape valuesFor(std::span<const int64_t> dataSymbols) const;

 private:
  class Run;

  const Plan& plan_;
  const PlanSizes& sizes_;
  Shape firstValues_;
  std::vector<PlanSizes::Slots> dependents_;
  /// For each step, the allocations that it is the last to use.
  std::vector<std::vector<uint32_t>> released_;
  /// For each constant of the plan, what fills it, if anything does.
  std::vector<const PlanSizes::Scalars*> scalars_;
  std::vector<const PlanSizes::Resize*> resizes_;
};

}  // namespace warpweld
