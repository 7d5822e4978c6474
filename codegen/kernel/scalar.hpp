#pragma once

#include <mlir/IR/Operation.h>

#include "codegen/kernel/expr.hpp"

/// Lowers the graph's pointwise ops and type conversions to scalar expressions of the kernel IR.
namespace warpweld::kernel {

/// The type that arithmetic on a tensor's elements is done in: F32 for F16 and BF16, else the type itself.
Type computeType(DataType type);

/// `widen` converts a stored element to its compute type. `narrow` rounds it back to the stored `type`.
Expr widen(Expr stored);
/// Undoes `widen`. Any other value is returned as it is.
Expr withoutWidening(Expr value);
Expr narrow(Expr value, DataType type);

/// Lowers `ww.cast`. The result is rounded to `type`, but held in the compute type of `type`.
Expr convert(Expr value, DataType type);

/// The element of a pointwise op, from its operands' elements.
Expr lowerPointwise(mlir::Operation* op, llvm::ArrayRef<Expr> operands);

/// The first element of `tensor`, as a constant of its compute type.
Expr constantOf(Context& context, const Tensor& tensor);

}  // namespace warpweld::kernel
