#pragma once

#include <warpweld/tune.hpp>

#include "driver/tune/trial.hpp"

namespace warpweld::tuner {

/// Tunes one Subject, starting from the schedules that the user has.
///
/// The search goes in rounds, and each round tries the next candidate of every kernel at once:
///
///   1. The model is compiled with those candidates, and timed against the best code so far.
///   2. The kernels that are clearly faster are checked against the reference.
///   3. The model is compiled with just those changes, and timed again. If it gains, the changes are saved.
///
/// Once the default code is timed, this adds an entry to `report.code`, and keeps it up to date. So a stop,
/// which is thrown, loses only the round that it interrupts. `onProgress` counts rounds.
void search(const Subject& subject, TuneReport& report,
            const std::function<void(const Progress&)>& onProgress);

}  // namespace warpweld::tuner
