#pragma once

// Sizes that depend on the data, in the graph IR.
//
// A `ww.read` or a `ww.loop` defines data symbols, which later ops use in their types. No SSA value shows
// that dependence, so a pass may move an op later, but never to before such a definition.
//
// These extents may be 0. A kernel is compiled as if none is, and a run skips it if any is. That is right for
// most ops, since an empty operand gives an empty result. The others are described below.

#include "compiler/ir/dialect.hpp"

namespace warpweld::ww {

inline constexpr llvm::StringLiteral definesAttribute = "ww.defines";
inline constexpr llvm::StringLiteral checksAttribute = "ww.checks";

/// The data symbols that `op`, or the opaque op in this fusion, defines for the ops after it.
Extents symbolsDefinedBy(mlir::Operation* op);
inline bool definesSymbols(mlir::Operation* op) { return !symbolsDefinedBy(op).empty(); }

/// What a run checks after a read or a loop, or before each turn of a function that is a loop's body.
std::vector<SizeCheck> checksOf(mlir::Operation* op);
void addCheck(mlir::Operation* op, const SizeCheck& check);

/// The entries of a loop's `counts`.
struct LoopCounts {
  Extent turns;
  Extent turn;
  Extent goesOn;
};
LoopCounts countsOf(LoopOp loop);

/// The error message for a loop whose pieces do not agree.
std::string unevenPiecesOf(LoopOp loop);

/// Whether the module has a loop or a size from the data, so that a run has to go step by step.
bool isStepwise(mlir::ModuleOp module);

/// An extent that is 1 if all `values` have elements in a run, and else 0. Constant extents are ignored.
Extent hasElements(mlir::ValueRange values);

/// Whether it can be proved that `value` is empty in each run in which an operand of `op` is.
bool operandsVanishWith(mlir::Operation* op, mlir::Value value);

/// Whether `op` is a reduction, a conv, a matmul or a pad that may have a result although an operand is
/// empty. That result then holds zeros, which a run writes in place of the kernel. So a kernel can go on to
/// compute something else from it only if that is empty too.
bool mayFillWithZeros(mlir::Operation* op);

}  // namespace warpweld::ww
