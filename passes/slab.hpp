#pragma once

#include <llvm/ADT/MapVector.h>

#include <optional>

#include "compiler/ir/dialect.hpp"

namespace warpweld::passes {

/// Stands for an operand that is needed whole.
inline constexpr int64_t noAxis = -1;

/// The axis of `use`'s value that is cut when its owner's result is cut along `axis`. Nothing if the op
/// cannot be computed in slabs along that axis.
std::optional<int64_t> operandAxis(mlir::OpOperand& use, int64_t axis);

/// Ops that can be computed a slab at a time, last first, each with the axis that cuts its result. Only the
/// first one has users outside.
using Chain = llvm::MapVector<mlir::Operation*, int64_t>;

/// The part [begin, end) of an axis.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
};

/// What each op of the chain has to compute for `span` of the first one's result.
llvm::DenseMap<mlir::Operation*, Span> spansFor(const Chain& chain, Span span);

/// Repeats the chain for that span, and returns its part of the result.
mlir::Value computeSlab(const Chain& chain, Span span, mlir::OpBuilder& builder);

}  // namespace warpweld::passes
