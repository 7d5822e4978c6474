#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/plan/plan.hpp"

namespace warpweld {

/// One run of a stepwise plan.
struct StepwiseCall {
  /// With the ports' strides, unless they lie on a GPU.
  std::span<const Tensor> inputs;
  /// Gives the tensor for an output, once a run knows its shape. On the CPU it must be dense. On a GPU it is
  /// as for `GpuExecutable`.
  std::function<Tensor(size_t position, const Port&)> provide;
  /// A GPU's stream, if not the executable's own.
  std::optional<void*> stream;
  std::vector<double>* stepSeconds = nullptr;
};

/// A plan that is loaded on its device and ready to run.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Runs every step and waits. The addresses are of host tensors with the ports' strides. Safe to call
  /// from several threads. `stepSeconds`, if given, receives each step's time.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::vector<double>* stepSeconds) = 0;

  /// Takes the place of `run` for a stepwise plan, and waits too. Throws `OtherSize` if the plan is for
  /// another value of a pinned data symbol.
  virtual void runStepwise(const StepwiseCall& call) = 0;

  /// Host memory that stands in for one of a step's arguments: the kernel gets `memory.data() + origin`.
  struct Argument {
    std::span<std::byte> memory;
    int64_t origin = 0;
  };

  /// Runs one step on the caller's memory, so that its kernel can be checked alone. One thread at a time may
  /// call it, and may jump out of it if the kernel faults.
  virtual void runStep(size_t step, std::span<const Argument> arguments) = 0;
};

/// Loads a CPU plan. `threads` and `spin` are as in CompileOptions.
std::unique_ptr<Executable> loadOnCpu(std::shared_ptr<const Plan> plan, int threads, bool spin = true);

/// Loads a CUDA or HIP plan, real or emulated. `device` is as in CompileOptions.
std::unique_ptr<Executable> loadOnGpu(std::shared_ptr<const Plan> plan, int device = 0);

}  // namespace warpweld
