#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// What the lanes of a vector run over. The other of the two is broadcast.
enum class Lanes : uint8_t { Filters, Pixels };

/// About the cycles that `scheduleDirect` takes, with those to change the layout of the input and the output.
double directCost(const Launches& launches, const Problem& problem, Lanes lanes);

/// Computes every product, in register tiles of pixels by filters. It suits any problem.
void scheduleDirect(Launches& launches, Problem problem, Lanes lanes);

}  // namespace warpweld::cpu::contraction
