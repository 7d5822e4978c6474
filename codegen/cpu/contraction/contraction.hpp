#pragma once

#include <vector>

#include <warpweld/options.hpp>

#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// Schedules a kernel that has a contraction, as launches to run in order. It adds buffers to the kernel.
/// An element may be stored twice, with the same value, so no result may share memory with an operand.
std::vector<Nest> scheduleContraction(kernel::Kernel& kernel, const Machine& machine,
                                      const CompileOptions& options);

}  // namespace warpweld::cpu
