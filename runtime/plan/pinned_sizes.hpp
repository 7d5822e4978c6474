#pragma once

// Where a rank depends on a size from the data, or an operator needs that size as a constant, the model is
// compiled for each value of the data symbol. Only a run can tell the value, so the first plan ends where the
// symbol is defined, and its run throws `OtherSize`. So does a finished plan that meets another value than
// its own.

#include <functional>
#include <map>

#include "runtime/plan/plan_sizes.hpp"

namespace warpweld {

/// The values of the data symbols that a plan was compiled for as constants, by the symbols' numbers.
using PinnedSizes = std::map<size_t, int64_t>;

/// Whether the plan ends at a data symbol that has to be pinned.
inline bool isUnfinished(const Plan& plan) { return plan.stepwise && plan.stepwise->wanted; }

/// `pinned` with one more value. It drops those of later symbols, whose numbers may depend on this one.
PinnedSizes pinnedWith(PinnedSizes pinned, size_t symbol, int64_t value);

/// Calls `compile` for each value of the symbol at which `plan` ends, if that is a choice between two. Does
/// the same for the plans that it returns, up to a limit. A value that the model refuses is passed over,
/// unless all are.
void forEachFewPinnedSizes(const Plan& plan, const std::function<const Plan&(const PinnedSizes&)>& compile);

}  // namespace warpweld
