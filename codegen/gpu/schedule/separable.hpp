#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/gpu/schedule/map.hpp"

namespace warpweld::gpu {

/// A Resize, in two steps. A row is a line of the image along the last resized axis, into which the other
/// axes have been blended:
///
///     for block                     `rowsEachBlock` neighbouring rows
///       for each Resize
///         for thread                the elements of the rows
///           blend the other axes into shared memory
///       barrier
///       for thread                  the results
///         blend along the row, and store
struct SeparableSchedule {
  /// The rows of one Resize, which are kept in shared memory.
  struct Kept {
    /// Which of the distinct values that the stage's Lookup nodes read this is. Each Resize has one.
    size_t position = 0;
    /// The neighbouring elements that a thread blends at once.
    int64_t width = 1;
  };

  std::vector<Kept> kept;
  Extent rowsEachBlock = 1;
  /// If set, a block's rows are the channels of a picture of bytes, at this position among the stage's
  /// variables. A thread then blends all channels of two pixels, whose bytes it loads as words.
  std::optional<size_t> byteChannels;
  /// The neighbouring results that a thread stores at once.
  int64_t width = 1;
  /// 0 in the runs whose symbolic rows are too long for shared memory, and else 1. Those runs use `direct`.
  Extent fits = 1;
  MapSchedule direct;
};

/// Nothing if the stage has no rows that are worth keeping, or they do not fit. May add buffers to `kernel`.
std::optional<SeparableSchedule> chooseSeparable(kernel::Kernel& kernel, const Stage& stage,
                                                 const Variation& variation);

std::string describe(const SeparableSchedule& schedule);

/// Writes the stage as the next parts of a launch.
void writeSeparable(Writer& writer, const Stage& stage, const SeparableSchedule& schedule);

}  // namespace warpweld::gpu
