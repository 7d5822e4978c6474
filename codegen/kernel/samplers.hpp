#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "codegen/kernel/kernel.hpp"
#include "compiler/ir/dialect.hpp"

namespace warpweld::kernel {

using Index = llvm::SmallVector<Expr>;

/// Asks for the element of an operand at an index that is in bounds.
using ElementAt = llvm::function_ref<Expr(mlir::Value, const Index&)>;

/// The element of a sampler at `index`.
Expr lowerGridSample(ww::GridSampleOp op, const Index& index, ElementAt elementAt);
Expr lowerResize(ww::ResizeOp op, const Index& index, ElementAt elementAt, Kernel& kernel);

}  // namespace warpweld::kernel
