#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// A transposed conv as ordinary ones. The outputs that have the same remainder by the stride, a phase, use
/// the same taps, so no zero is multiplied but those of the padding.
struct Phases {
  std::vector<Problem> problems;
  /// What runs after them, if anything.
  std::vector<kernel::Stage> epilogue;
};

/// Nothing if the phases would need too many launches.
std::optional<Phases> splitPhases(const Launches& launches, const Problem& transposed);

}  // namespace warpweld::cpu::contraction
