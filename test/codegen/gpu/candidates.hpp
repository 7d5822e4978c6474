#pragma once

#include <string>
#include <vector>

#include <warpweld/warpweld.hpp>

#include "codegen/kernel/backend.hpp"

namespace warpweld::gpu::testing {

/// The candidates of each of a model's kernels.
using Candidates = std::vector<std::vector<kernel::ScheduleSummary>>;

/// Runs the model with the first candidate of every kernel, then with the second, and so on until all have
/// run. Each output element has to be within `absolute + relative * |expected|` of the reference's.
Candidates checkEveryCandidate(const Model& model, const CompileOptions& options, const NamedTensors& inputs,
                               double absolute, double relative);

/// The same for a model with symbolic dimensions. Each round compiles once, which must pin nothing, and that
/// code then has to serve every one of `runs`.
Candidates checkEveryCandidate(const Model& model, const CompileOptions& options,
                               const std::vector<NamedTensors>& runs, double tolerance);

/// The first candidate of each kernel.
std::vector<kernel::ScheduleSummary> defaultsOf(const Model& model, const CompileOptions& options,
                                                const NamedTensors& inputs);

}  // namespace warpweld::gpu::testing
