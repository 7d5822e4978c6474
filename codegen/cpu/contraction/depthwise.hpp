#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// Whether the groups are narrower than a vector, and enough lie side by side in the input to fill one.
bool suitsDepthwise(const Launches& launches, const Problem& problem);

/// Lanes run over the groups. The input is read in place: rows of taps in the padding are skipped, and the
/// tiles at the ends of a row have code of their own.
void scheduleDepthwise(Launches& launches, Problem problem);

}  // namespace warpweld::cpu::contraction
