#pragma once

#include "codegen/cpu/schedule/cost.hpp"
#include "codegen/cpu/schedule/vectorize.hpp"

/// Tables: values that a task computes at run time into its thread's scratch memory, and then reads many
/// times. A Lookup (see `kernel::Op`) marks a value that may be worth a table, such as a row of a Resize.
/// Each `tabulate` function rewrites `stores` to load from new tables, and returns the stores that fill the
/// tables. `along` is the vectorized variable.
namespace warpweld::cpu {

/// The code that fills tables for one row of the stage: a loop over `variable`, with a store for each table.
/// The variable is null if each table has one value for the row.
struct RowTable {
  kernel::Expr variable;
  /// How many of the stage's outer loops enclose this loop.
  size_t level = 0;
  Stores stores;
  /// If set, the loop runs for each of these rows of a block before the rest of the stage does.
  kernel::Expr rows;
};

/// Inlines each Lookup whose position does not depend on `along`, since such a Lookup never gets a table.
Stores inlineScalarLookups(Stores stores, kernel::Expr along);

/// Turns each load of narrow elements that a sorted table picks from a row, as in a nearest Resize, into a
/// Lookup of 32-bit ones. Only those can be permuted cheaply.
Stores lookUpNarrowRows(const CostModel& model, Stores stores, kernel::Expr along);

/// Gives a table to each Lookup that is read often enough, and inlines the others. `outer` is the loops
/// outside `along`.
/// `block` is null, or the last of `outer`, whose rows are then all filled before the first is read.
std::vector<RowTable> tabulateLookups(kernel::Kernel& kernel, Stores& stores, kernel::Expr along,
                                      llvm::ArrayRef<kernel::Expr> outer, kernel::Expr block);

/// Whether `node` is a reduction that depends only on the loops `outer`.
bool isSharedByRow(kernel::Expr node, llvm::ArrayRef<kernel::Expr> outer);

/// For rows that share reductions, as in a softmax or a norm. Gives a table to a costly value that is
/// computed both as a reduction's term and for the stores, as a softmax's exponentials are. `outer` is all
/// the loops but `along`. If `rows` is set, it is the last of them, and each reduction gets a table and a
/// loop over the rows of its own. The processor can then overlap the rows, whereas the steps of one row wait
/// for each other.
std::vector<RowTable> tabulateReductions(kernel::Kernel& kernel, Stores& stores, kernel::Expr along,
                                         llvm::ArrayRef<kernel::Expr> outer, kernel::Expr rows);

/// Whether `node` is a load whose index along `variable` is computed from data, as a sampler's is.
bool followsData(kernel::Expr node, kernel::Expr variable);

/// Hoists vectors that depend only on `outer` and the variables of `slot` out of the inner loops, into tables
/// indexed by `slot`. Loads that follow data are not hoisted. The returned stores belong inside `outer`.
Stores tabulateInvariants(kernel::Kernel& kernel, Stores& stores, kernel::Expr slot,
                          llvm::ArrayRef<kernel::Expr> outer);

/// For a sampler that is vectorized over its channels: precomputes the coordinates and weights, which depend
/// only on `point`, `outer` and short reductions. The tables can then be filled a vector of points at a time.
std::vector<RowTable> tabulatePoints(kernel::Kernel& kernel, Stores& stores, kernel::Expr point,
                                     llvm::ArrayRef<kernel::Expr> outer);

}  // namespace warpweld::cpu
