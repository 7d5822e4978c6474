#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// Schedules a 2-D conv with a constant 3x3 filter as Winograd's F(4x4, 3x3) or F(2x2, 3x3), if that is
/// expected to take fewer than `cyclesToBeat`. `problem` is as `problemOf` gives it. Returns whether it did.
bool scheduleWinograd(Launches& launches, Problem problem, double cyclesToBeat);

}  // namespace warpweld::cpu::contraction
