#pragma once

#include <warpweld/tune.hpp>

#include "driver/tune/trial.hpp"

namespace warpweld::tuner {

/// `warpweld::tune`, with hooks for tests. If they make up the times, the GPU may be emulated.
TuneReport tuneWith(const Model& model, const CompileOptions& options, const TuneOptions& tuning,
                    const TuneHooks& hooks);

}  // namespace warpweld::tuner
