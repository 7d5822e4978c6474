#pragma once

// The largest graph that can be built. docs/semantics.md lists these limits.

#include <algorithm>
#include <span>

#include "compiler/builder/errors.hpp"
#include "runtime/extent/extent.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::builder {

inline constexpr size_t maxRank = 32;
inline constexpr int64_t maxElements = int64_t{1} << 40U;
/// The most ops in a graph, after functions are inlined and recurrent operators are unrolled.
inline constexpr size_t maxOps = 5'000'000;

/// Throws if the shape is invalid or over a limit. For the limit on elements, an extent of 0 counts as 1.
inline void checkLimits(DataType type, std::span<const int64_t> shape) {
  if (shape.size() > maxRank) {
    invalid("a tensor has " + std::to_string(shape.size()) + " axes, and the limit is " +
            std::to_string(maxRank));
  }
  int64_t room = maxElements;
  for (const int64_t extent : shape) {
    if (extent < 0) invalid(describe(type, shape) + " has a negative extent");
    room /= std::max<int64_t>(extent, 1);
  }
  if (room == 0) invalid(describe(type, shape) + " is over the limit of 2^40 elements");
}

/// As `checkLimits`. The extents of inputs' symbols are also guarded, or else pinned: each is at least 1. The
/// product of all is at most `maxSymbolicElements`, which a run checks if it depends on the data.
inline void checkExtents(DataType type, const Extents& extents) {
  // The guards come first, so that they tell which other sizes would be refused too.
  const auto isValid = [](const Extent& extent) {
    return requireAtLeast(extent, 0, "an extent is negative");
  };
  if (!extents.isConstant() && std::ranges::all_of(extents, isValid)) {
    constexpr std::string_view tooLarge =
        "a size from the data would take too much memory: its tensor is over the limit of 2^29 elements";
    Extent elements = 1;
    for (const Extent& extent : extents) {
      if (extent == 0) continue;
      if (extent.dependsOnData()) {
        requireAtLeast(maxSymbolicElements, extent, tooLarge);
      } else {
        guardOrPin(extent, 1);
      }
      elements *= extent;
    }
    if (!requireAtLeast(maxSymbolicElements, elements, tooLarge) && !elements.isConstant()) pin(elements);
  }
  Shape known;
  for (const Extent& extent : extents)
    known.push_back(extent.dependsOnData() ? std::min<int64_t>(extent.range().high, 1) : extent.actual());
  checkLimits(type, known);
}

/// Whether `extent` is 1 or `wanted`. If that depends on the data, a run checks it.
inline bool broadcastsTo(const Extent& extent, const Extent& wanted) {
  return extent == wanted || requireAtLeast(max(areEqual(extent, wanted), areEqual(extent, 1)), 1,
                                            "the shapes of its inputs do not broadcast");
}

}  // namespace warpweld::builder
