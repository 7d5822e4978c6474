#pragma once

#include <mlir/IR/Operation.h>

#include "codegen/kernel/expr.hpp"

/// What the graph's pointwise ops mean, in the kernel IR's plainer ops.
namespace warpweld::kernel {

/// The type that elements of a tensor are computed in.
Type computeType(DataType type);

/// A stored element as its compute type, and the reverse, which rounds.
Expr widen(Expr stored);
Expr narrow(Expr value, DataType type);

/// `ww.cast` to `type`, giving its compute type.
Expr convert(Expr value, DataType type);

/// The element of a pointwise op, from its operands' elements.
Expr lowerPointwise(mlir::Operation* op, llvm::ArrayRef<Expr> operands);

/// The first element of `tensor`.
Expr constantOf(Context& context, const Tensor& tensor);

}  // namespace warpweld::kernel
