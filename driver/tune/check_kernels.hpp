#pragma once

#include <set>

#include "driver/tune/trial.hpp"

namespace warpweld::tuner {

/// Checks the trial's kernels that have these keys as `verify` would: each runs between guard pages, on the
/// values that the model gives it, and is compared with the reference. Returns the keys of those that pass.
std::set<std::string> checkKernels(const Trial& trial, std::set<std::string> keys);

}  // namespace warpweld::tuner
