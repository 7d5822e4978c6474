#pragma once

#include "codegen/cpu/nest.hpp"

namespace warpweld::cpu {

using Stores = std::vector<kernel::Store>;

Stores substituted(Stores stores, kernel::Substitution substitution);
std::vector<kernel::Expr> rootsOf(const Stores& stores);

/// Whether `roots` take a transcendental function of a value that varies with `along`.
bool hasMathFunction(llvm::ArrayRef<kernel::Expr> roots, kernel::Expr along);

/// A copy of the stores for each of `count` values of `variable`, from `first` on.
Stores unrolled(const Stores& stores, kernel::Expr variable, kernel::Expr first, int64_t count);

/// The values [begin, end) of a loop variable.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};
/// The part of a row that is away from its borders: the interval around the middle of `variable` in which
/// each clamp and comparison of indices keeps the outcome that it is known to have at the middle.
Interval interiorOf(const Stores& stores, kernel::Expr variable);

/// Builds a vectorized loop over `length` values of `variable` from `start` on, with `lanes` values to a
/// vector. The loops over `inner` go inside it. If the loop covers all of `variable`, the borders get
/// separate code.
Block vectorLoop(const Stores& stores, kernel::Expr variable, kernel::Expr start, int64_t length,
                 int64_t lanes, llvm::ArrayRef<kernel::Expr> inner = {});

/// A substitution that vectorizes each reduction over one of `variables`, along that variable.
kernel::Substitution vectorizeReductions(llvm::ArrayRef<kernel::Expr> variables, int64_t lanes);

/// A substitution that gives each long reduction of narrow vectors several accumulators, to hide latency.
kernel::Substitution interleaveReductions(int64_t lanes);

}  // namespace warpweld::cpu
