#pragma once

#include "compiler/ir/dialect.hpp"

namespace warpweld::passes {

/// Whether `op` is a view, an iota or a splat: one that is never stored, but repeated in each kernel that
/// uses it. `op` may be null.
bool isFree(mlir::Operation* op);

/// The value that `value` is a view of, or else itself.
mlir::Value sourceOf(mlir::Value value);

/// Whether `op` only reorders elements.
inline bool isPermutation(mlir::Operation* op) { return mlir::isa<ww::ReshapeOp, ww::TransposeOp>(op); }

/// Whether `value` has to lie in row-major order: it is returned, or an opaque op reads or writes it.
bool staysRowMajor(mlir::Value value);

inline bool isContraction(mlir::Operation* op) { return mlir::isa<ww::ConvOp, ww::MatmulOp>(op); }

}  // namespace warpweld::passes
