#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/dialect.hpp"

namespace warpweld::passes {

/// What passes have to say for `compile --explain`, a sentence each.
using Notes = std::vector<std::string>;

/// Computes ops on constants with the reference, unless the result would be larger than what it is made of:
/// an iota or a broadcast is never expanded, and a view of a weight stays a view.
void foldConstants(mlir::func::FuncOp function, Notes& notes);

/// Removes ops that change nothing, and joins neighbouring views. No rewrite changes a bit of any result.
///
///   %t = ww.transpose %x [1, 0]
///   %y = ww.transpose %t [1, 0]   =>   %x
void simplifyAlgebra(mlir::func::FuncOp function, Notes& notes);

/// Merges ops with the same operands and attributes.
void eliminateCommonSubexpressions(mlir::func::FuncOp function, Notes& notes);

void eliminateDeadCode(mlir::func::FuncOp function, Notes& notes);

/// Does a long reduction with few results in two steps, so that threads can share the first, each reading
/// memory of its own. A softmax or a norm stays whole. The first step carries `storedAttribute`.
void splitReductions(mlir::func::FuncOp function, Notes& notes);

/// Runs a chain of light convs or matmuls in slabs, one after the other, where the values between them are
/// too large for the cache: a depthwise conv with its 1x1 neighbours, an MLP, or attention, whose scores then
/// never exist whole. The slabs' concat carries `storedAttribute`.
void tileChains(mlir::func::FuncOp function, Notes& notes);

/// Marks an op that must not be computed inside its users' kernel, and gives the reason.
inline constexpr llvm::StringLiteral storedAttribute = "ww.stored";

/// Adds a copy, written as a cast to the same type, wherever a value needs memory of its own: a result that
/// is a view, an input or another result, and a conv's or matmul's operand that strides cannot describe.
/// Splits a concat with more operands than a kernel takes, and gives each opaque op dense operands and a
/// fusion.
void insertCopies(mlir::func::FuncOp function, Notes& notes);

/// Merges pointwise ops, with the views, gathers, samplers and reductions between them and the conv or
/// matmul before them, into `ww.fusion` regions.
///
///   %m = ww.equal %a, %b            %y = ww.fusion(%a, %b, %x, %z) {
///   %y = ww.where %m, %x, %z   =>     ww.equal, ww.where
///                                   }
///
/// A producer with several users joins only if it can join them all, or becomes a further result.
void fusePointwise(mlir::func::FuncOp function, Notes& notes);

/// Gives each op that is still outside a fusion one of its own.
void outlineKernels(mlir::func::FuncOp function, Notes& notes);

/// Chooses the memory order of each stored value: channels last around convolutions, and elsewhere the
/// order of what it is computed from. The function's results stay row-major.
void assignLayouts(mlir::func::FuncOp function, Notes& notes);

/// Has the kernels before a concat write straight into its result. The concat then stands outside any fusion
/// and costs nothing; it and those kernels carry `ww.strides`, an array for each result.
void placeConcats(mlir::func::FuncOp function, Notes& notes);

struct Pass {
  std::string_view name;
  void (*run)(mlir::func::FuncOp, Notes&);
  /// Code generation relies on it, so it cannot be disabled.
  bool required = false;
  bool cpuOnly = false;
};

/// Every pass, in the order in which they run.
std::span<const Pass> pipeline();

}  // namespace warpweld::passes
