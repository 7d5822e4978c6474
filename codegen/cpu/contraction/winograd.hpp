#pragma once

#include "codegen/cpu/contraction/tiling.hpp"

namespace warpweld::cpu::contraction {

/// A conv with a constant 3x3 filter (see winograd_planes.hpp) as Winograd's F(4x4, 3x3) or F(2x2, 3x3). The
/// output is cut into square patches. A linear transform turns a patch's inputs into "points", each of which
/// needs one product for a channel and a filter, and another turns the sums at the points into the outputs.
///
///     for block of patches, group         the tasks
///       for patch                         transform the input, and look for outliers
///       for panel of filters
///         for point, tile of patches
///           for channel
///             tile += input * weights
///         for patch                       transform the sums, and run the epilogue
///       for patch with an outlier         compute it again, as `winograd_outliers.hpp` explains
struct WinogradSchedule {
  /// A patch has `side` by `side` outputs.
  int64_t side = 4;
  Tile tile;
  int64_t blocks = 1;
  /// Unless this is 0, the blocks are as many as it takes to have at most this many tiles in each, rounded up
  /// to a multiple of `blocks`. A symbolic number of patches needs it.
  int64_t mostTiles = 0;
  /// Whether the weights are too large to stay in the cache, and so are prefetched.
  bool streams = false;
  /// Whether a launch beforehand transforms all the input, and the tasks take a panel of filters each.
  bool sharesInput = false;
  /// Whether the patches that read no padding have their own, shorter code to transform the input.
  bool separatesInterior = false;
  /// The estimated time, in the unit of `directCost`.
  double cost = 0;
};

/// The Winograd schedules, cheapest first, or none if the algorithm does not apply. `conv` must come
/// straight from `problemOf`, without `mergeAxes`.
std::vector<WinogradSchedule> winogradCandidates(const Machine& machine, int64_t threads,
                                                 const Problem& conv);

std::string describe(const WinogradSchedule& schedule);

void apply(Launches& launches, Problem problem, const WinogradSchedule& schedule);

}  // namespace warpweld::cpu::contraction
