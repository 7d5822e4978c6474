#pragma once

#include "codegen/cpu/schedule/vectorize.hpp"

/// Values that a task computes once into Local buffers, and reads many times.
namespace warpweld::cpu {

/// The stores that fill the tables of the Lookups over one variable.
struct RowTable {
  kernel::Expr variable;
  /// How many of the stage's loops they stand in.
  size_t level = 0;
  Stores stores;
};

/// Turns each Lookup that a table pays for into a load, and writes the others out. `along` is the variable
/// of the vectors, and `outer` the loops outside it.
std::vector<RowTable> tabulateLookups(kernel::Kernel& kernel, Stores& stores, kernel::Expr along,
                                      llvm::ArrayRef<kernel::Expr> outer);

/// Takes the vectors that depend only on `outer` and the variables of `slot` out of `stores`, which then load
/// them from element `slot` of tables. Returns the stores that fill these, which stand inside the loops over
/// `outer`.
Stores tabulateInvariants(kernel::Kernel& kernel, Stores& stores, kernel::Expr slot,
                          llvm::ArrayRef<kernel::Expr> outer);

}  // namespace warpweld::cpu
