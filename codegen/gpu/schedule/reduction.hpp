#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/tuning.hpp"

namespace warpweld::gpu {

/// Teams of threads share reductions. A row is one value of the variables that the reductions depend on, such
/// as a row of a softmax, and a lane is a thread's place in its team:
///
///     for block, team               a row each
///       for each cooperative reduction
///         for turn, lane            `width` terms each
///           accumulate
///         combine the lanes, by shuffles within a warp and through shared memory beyond it
///       for turn, lane              the row's elements, `width` at once
///         stores
struct ReductionSchedule {
  struct Cooperative {
    /// Which of the stage's Reduce nodes this is.
    size_t position = 0;
    /// The neighbouring terms that a lane loads at once.
    int64_t width = 1;
  };

  /// The reductions that a team shares, each before those that use its result.
  std::vector<Cooperative> cooperative;
  /// The threads of a team, a power of two.
  int64_t lanes = 1;
  /// Whether neighbouring threads are in different teams. That suits a reduction over an axis that is not
  /// contiguous, such as a column sum.
  bool interleaved = false;
  /// A row's elements are dealt to this many blocks, each of which computes the reductions again.
  Extent slices = 1;
  /// The neighbouring results that a lane stores at once.
  int64_t width = 1;
  /// What the widths rely on. In runs where it is not true, other blocks work with narrower vectors.
  Multiples wanted;
};

/// Nothing if the stage has no reduction that is worth sharing.
std::optional<ReductionSchedule> chooseReduction(const Stage& stage, const Architecture& arch,
                                                 const Variation& variation);

std::string describe(const ReductionSchedule& schedule);

/// Writes the stage as the next parts of a launch.
void writeReduction(Writer& writer, const Stage& stage, const ReductionSchedule& schedule);

/// Moves the terms of one reduction to an earlier launch, so that several blocks share them:
///
///     earlier launch                last launch
///       for part, row                 for row
///         for term of the part          for part
///           accumulate                    accumulate partial[part, row]
///         store partial[part, row]      for the few terms that the parts leave over
///
/// The graph pass `split_reductions` cannot do this for a reduction whose result is used within its kernel,
/// for a conv or matmul, or for an extent with no divisor.
struct ReductionSplit {
  /// Which of the stage's Reduce nodes this is.
  size_t position = 0;
  Extent parts = 1;
};

/// The next reduction to split, if there is one.
std::optional<ReductionSplit> chooseSplit(const Stage& stage, const Variation& variation);

/// Returns the earlier launch's stage, and has `stage` combine its results.
Stage splitReduction(kernel::Kernel& kernel, Stage& stage, const ReductionSplit& split);

}  // namespace warpweld::gpu
