#pragma once

// Format 1 had no stepwise plans. An output whose size depends on the data had its largest shape, and a last,
// nameless output listed the true extents. A loop was a step with a plan of its own.

#include "runtime/plan/plan.hpp"

namespace warpweld::saved {

struct Format1Loop;

/// A plan as it is stored, with the parts that only format 1 has.
struct Format1Plan {
  Plan plan;
  /// For each output, the axes whose extents the last one lists.
  std::vector<Shape> openAxes;
  std::vector<Format1Loop> loops;
};

/// The step's arguments are the condition, the body's inputs, the results, and spare buffers. The body's
/// outputs are the next condition, the first `carried` inputs of the next turn, and a row of each further
/// result.
struct Format1Loop {
  size_t step = 0;
  size_t carried = 0;
  Format1Plan body;
};

/// The plan that does the same today. It is stepwise if the stored one has any of those parts.
Plan migrate(Format1Plan stored);

}  // namespace warpweld::saved
