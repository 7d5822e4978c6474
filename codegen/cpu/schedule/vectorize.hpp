#pragma once

#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

using Stores = std::vector<kernel::Store>;

Stores substituted(Stores stores, kernel::Substitution substitution);
std::vector<kernel::Expr> rootsOf(const Stores& stores);

/// A copy of the stores for each of `count` values of `variable`, from `first` on.
Stores unrolled(const Stores& stores, kernel::Expr variable, kernel::Expr first, int64_t count);

/// The values [begin, end) of `variable` where every clamp and comparison of indices that depends on it alone
/// has one outcome: the part of a row that is away from the borders.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};
Interval interiorOf(const Stores& stores, kernel::Expr variable);

/// The stores for `length` values of `variable` from `start` on, in vectors of `lanes`, each inside the
/// loops over `inner`. If that is all of the variable's values, the borders get code of their own.
Block vectorLoop(const Stores& stores, kernel::Expr variable, kernel::Expr start, int64_t length,
                 int64_t lanes, llvm::ArrayRef<kernel::Expr> inner = {});

/// Cuts the loops of reductions over any of `variables` in vectors.
kernel::Substitution vectorizeReductions(llvm::ArrayRef<kernel::Expr> variables, int64_t lanes);

/// Gives a long reduction of one register several accumulators, so that it does not wait for each step.
kernel::Substitution interleaveReductions(int64_t lanes);

}  // namespace warpweld::cpu
