#pragma once

#include <optional>

#include "compiler/ir/dialect.hpp"

namespace warpweld::ww {

/// On a matmul: `matchAttention` holds, and all of its ops belong in the matmul's kernel.
inline constexpr llvm::StringLiteral attentionAttribute = "ww.attention";

/// The ops that compute a matmul's left operand as the softmax of another matmul. Nothing else uses their
/// results.
struct Attention {
  MatmulOp scores;
  /// The pointwise ops and reshapes from `scores` to the softmax, in order. They scale and mask.
  llvm::SmallVector<mlir::Operation*> steps;
  /// The softmax's input.
  mlir::Value logits;
  /// The ops from `logits` to the operand.
  llvm::SmallVector<mlir::Operation*> softmax;
  /// Whether a row that is -inf throughout gives zeros. Else it gives NaN.
  bool zerosIfMasked = false;
  /// Whether every row that would be NaN gives zeros.
  bool zerosIfNan = false;
};

std::optional<Attention> matchAttention(MatmulOp matmul);

}  // namespace warpweld::ww
