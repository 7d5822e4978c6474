#pragma once

#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// Replaces what the machine has no instruction for by inline arithmetic: Exp, Log, Tanh, Sigmoid, Erf, Sin,
/// Cos, Pow, Rem of floats and, where needed, casts of F16. It may add a table to the kernel.
/// docs/cpu-math.md gives the error bounds.
void expandMath(kernel::Kernel& kernel, Nest& nest, const Machine& machine);

}  // namespace warpweld::cpu
