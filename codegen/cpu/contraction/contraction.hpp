#pragma once

#include <variant>

#include <warpweld/options.hpp>

#include "codegen/cpu/contraction/depthwise.hpp"
#include "codegen/cpu/contraction/direct.hpp"
#include "codegen/cpu/contraction/transposed.hpp"
#include "codegen/cpu/contraction/winograd.hpp"

namespace warpweld::cpu::contraction {

/// The schedule of one ordinary conv or matmul. With a StageSchedule it is expanded into plain reductions.
using ProblemSchedule = std::variant<DirectSchedule, DepthwiseSchedule, WinogradSchedule, StageSchedule>;

/// The schedule of a kernel that has a contraction.
struct ContractionSchedule {
  /// Set for a transposed conv that is split into ordinary ones.
  std::optional<PhaseForm> phases;
  /// One schedule for each conv that `phases` gives, or a single schedule if `phases` is not set.
  std::vector<ProblemSchedule> problems;
  /// Set if narrow operands are multiplied a word at a time. The problems' schedules are then direct.
  std::optional<kernel::DotProduct> dotProduct;
};

/// The schedules that can compute the kernel, the likeliest to be fastest first.
std::vector<ContractionSchedule> candidates(const kernel::Kernel& kernel, const Machine& machine,
                                            const CompileOptions& options);

std::string describe(const ContractionSchedule& schedule, const kernel::Kernel& kernel);

/// Builds the loop nests, one for each launch, in the order to run them. Adds buffers to the kernel. An
/// element may be stored twice, so no result may share memory with an operand.
std::vector<Nest> apply(kernel::Kernel& kernel, const Machine& machine, const ContractionSchedule& schedule);

}  // namespace warpweld::cpu::contraction
