#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// The schedule of a depthwise conv, or another whose groups are narrower than a vector. The lanes run over
/// the groups.
///
///     for slice of the groups, row, piece of the row       the tasks
///       for tile of pixels                                 those at the row's ends have code of their own
///         for vector of groups
///           for the rows of taps that lie inside the input
///             tile += input * weights                      the taps along the row are unrolled
///           epilogue
struct DepthwiseSchedule {
  int64_t tilePixels = 1;
  /// The most slices that the groups are divided into, for separate tasks.
  int64_t groupSlices = 1;
  /// Whether each filter of a group takes a lane of its own.
  bool flattensGroups = false;
  /// Whether a launch beforehand copies the input with its padding, so that no tile is at a border.
  bool copiesInput = false;
};

/// The likeliest to be fastest first. Empty unless the groups are adjacent in the input, and fill at least
/// half a vector.
std::vector<DepthwiseSchedule> depthwiseCandidates(const Machine& machine, int64_t threads,
                                                   const Problem& problem);

std::string describe(const DepthwiseSchedule& schedule);

void apply(Launches& launches, Problem problem, const DepthwiseSchedule& schedule);

}  // namespace warpweld::cpu::contraction
