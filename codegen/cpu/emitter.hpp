#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// What a caller needs to know of a nest's function.
struct Signature {
  /// The kernel's buffers that the function takes, in order.
  std::vector<int> buffers;
  int64_t scratchBytes = 0;
};

Signature signatureOf(const kernel::Kernel& kernel, const Nest& nest);

/// The nest as text. Nests with the same text have the same code.
std::string toString(const kernel::Kernel& kernel, const Nest& nest);

/// Appends a `func.func` with the signature of CpuKernel, in the arith, math, vector, scf and llvm dialects,
/// which are loaded. It only reads the kernel, so several threads may emit nests of one kernel.
void emitFunction(mlir::ModuleOp module, const std::string& name, const kernel::Kernel& kernel,
                  const Nest& nest, const Machine& machine);

}  // namespace warpweld::cpu
