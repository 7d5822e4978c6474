#pragma once

#include <string>

#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/tuning.hpp"

namespace warpweld::gpu {

/// The schedule in which threads do not cooperate: each computes a few elements. It can compute any stage.
///
///     for block, thread             all axes, flattened
///       what the loop shares, such as a sampler's coordinates
///       for loopLength              along `loopAxis`, such as the sampler's channels
///         stores of `width` neighbours along the last axis
struct MapSchedule {
  /// If a symbolic last axis is no multiple of this in some run, other blocks take it with narrower vectors.
  int64_t width = 1;
  /// The stage has one axis, which `width` may not divide. Further blocks take the rest, one element a
  /// thread.
  bool hasTail = false;
  /// A position among the stage's variables. `loopLength` is 1 if there is no loop. It divides a constant
  /// extent, but the last loop along a symbolic one may be shorter.
  size_t loopAxis = 0;
  Extent loopLength = 1;
  /// Whether the loop is written out, so that its loads can be merged.
  bool unrollsLoop = false;
  /// If not 0, a block takes a patch of the last two axes that is this wide, rather than a run along the
  /// last. A sampler's neighbouring rows read the same memory, and then find it in the cache.
  int64_t patchWidth = 0;
};

MapSchedule chooseMap(const Stage& stage, const Variation& variation);

std::string describe(const MapSchedule& schedule);

/// Writes the stage as the next parts of a launch. `description` goes into the source's comment.
void writeMap(Writer& writer, const Stage& stage, const MapSchedule& schedule, const std::string& description,
              const Condition& condition = {});

}  // namespace warpweld::gpu
