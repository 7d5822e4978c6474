#pragma once

#include "compiler/ir/graph.hpp"

namespace warpweld::passes {

/// Whether `op` is a view, an iota or a splat: one that is never stored, but repeated in each kernel that
/// uses it. `op` may be null.
bool isFree(mlir::Operation* op);

/// The value that `value` is a view of, or else itself.
mlir::Value sourceOf(mlir::Value value);

/// The views from `sourceOf(value)` to `value`, in that order.
llvm::SmallVector<mlir::Operation*> viewsTo(mlir::Value value);

/// Whether `op` gives the values of narrow weights: it is a dequantize or a cast of a constant, or of another
/// such op. Kernels do that as they read the weights. `op` may be null.
bool decodesWeights(mlir::Operation* op);

/// Whether `op` only reorders elements.
inline bool isPermutation(mlir::Operation* op) { return mlir::isa<ww::ReshapeOp, ww::TransposeOp>(op); }

/// Whether `value` has to lie in row-major order: it is returned, or an opaque op reads or writes it.
bool staysRowMajor(mlir::Value value);

inline bool isContraction(mlir::Operation* op) { return mlir::isa<ww::ConvOp, ww::MatmulOp>(op); }

/// The most products that a conv or matmul sums for one element of its result.
Extent termsOf(mlir::Operation* contraction);

}  // namespace warpweld::passes
