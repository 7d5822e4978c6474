#pragma once

#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// Chooses the vectors, tiles and tasks of a kernel without a contraction, from how it indexes memory.
Nest scheduleStages(kernel::Kernel& kernel, const Machine& machine);

}  // namespace warpweld::cpu
