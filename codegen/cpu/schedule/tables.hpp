#pragma once

#include "codegen/cpu/schedule/vectorize.hpp"

/// Values that a task computes once into Local buffers, and reads many times.
namespace warpweld::cpu {

/// The stores that fill tables over one variable.
struct RowTable {
  kernel::Expr variable;
  /// How many of the stage's loops they stand in.
  size_t level = 0;
  Stores stores;
};

/// Writes out each Lookup whose position is the same in all lanes of `along`, since none gets a table.
Stores inlineScalarLookups(Stores stores, kernel::Expr along);

/// Turns each Lookup that a table pays for into a load, and writes the others out. `along` is the variable
/// of the vectors, and `outer` the loops outside it.
std::vector<RowTable> tabulateLookups(kernel::Kernel& kernel, Stores& stores, kernel::Expr along,
                                      llvm::ArrayRef<kernel::Expr> outer);

/// Where the costly terms of a reduction are computed again along `along`, as a softmax's exponentials are,
/// has both read them from a table. `outer` is all the other loops.
std::vector<RowTable> tabulateTerms(kernel::Kernel& kernel, Stores& stores, kernel::Expr along,
                                    llvm::ArrayRef<kernel::Expr> outer);

/// Whether `node` is a load whose index along `variable` is computed from data, as a sampler's is.
bool followsData(kernel::Expr node, kernel::Expr variable);

/// Takes the vectors that depend only on `outer` and the variables of `slot` out of `stores`, which then load
/// them from element `slot` of tables. Loads that follow data stay. Returns the stores that fill these, which
/// stand inside the loops over `outer`.
Stores tabulateInvariants(kernel::Kernel& kernel, Stores& stores, kernel::Expr slot,
                          llvm::ArrayRef<kernel::Expr> outer);

/// For a sampler whose vectors are its channels: takes what only depends on `point`, `outer` and short sums,
/// the coordinates and weights, into tables that are filled a vector of points at a time.
std::vector<RowTable> tabulatePoints(kernel::Kernel& kernel, Stores& stores, kernel::Expr point,
                                     llvm::ArrayRef<kernel::Expr> outer);

}  // namespace warpweld::cpu
