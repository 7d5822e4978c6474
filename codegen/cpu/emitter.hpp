#pragma once

#include <llvm/IR/Module.h>

#include <map>
#include "codegen/cpu/machine.hpp"
#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

/// The arguments and the scratch memory of the function that is emitted for a nest.
struct Signature {
  /// The kernel's buffers that the function takes, in order.
  std::vector<int> buffers;
  /// Where the Local buffers lie in a thread's scratch memory.
  std::map<int, Extent> scratchOffsets;
  Extent scratchBytes;
};

/// Gives the kernel the scalars that the emitter needs for `nest` beyond those in its expressions. Call this
/// before the kernel gets its Scalars buffer.
void addScalarsFor(kernel::Kernel& kernel, const Nest& nest, const Machine& machine);

Signature signatureOf(const kernel::Kernel& kernel, const Nest& nest);

/// The nest as text. Nests with the same text have the same code.
std::string toString(const kernel::Kernel& kernel, const Nest& nest, const Signature& signature);

/// Emits the nest into `module` as a function with the signature of CpuKernel. The kernel is only read, so
/// several threads may emit nests of one kernel.
void emitFunction(llvm::Module& module, const std::string& name, const kernel::Kernel& kernel,
                  const Nest& nest, const Signature& signature, const Machine& machine);

}  // namespace warpweld::cpu
