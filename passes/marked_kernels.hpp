#pragma once

#include "passes/groups.hpp"

namespace warpweld::passes {

/// The ops that `markSamplers` has put into the kernel of `matmul`, in order.
Group markedSamplersOf(ww::MatmulOp matmul);

/// The ops before `matmul` that are marked for its kernel, in order: those of an attention, or those that
/// sample its right operand. None for most.
Group prologueOf(ww::MatmulOp matmul);

/// The kernels of small geometry that `markKernels` has marked.
std::vector<Group> unrolledGroups(mlir::func::FuncOp function);

}  // namespace warpweld::passes
