#pragma once

#include <vector>

#include "runtime/extent/extent.hpp"

namespace warpweld::gpu {

/// The fact, or the wish, that some symbolic `lengths` are multiples of `factor`. The default says nothing.
struct Multiples {
  Extents lengths;
  int64_t factor = 1;

  /// The largest factor of `widest` that is known to divide `extent`.
  int64_t widthFor(const Extent& extent, int64_t widest) const;
};

/// Says in which runs a part of a launch has blocks. Code that suits only some sizes, such as code with
/// vectors, goes into one part, and code for the other sizes into the next.
struct Condition {
  /// 1 in those runs, and 0 in the others.
  Extent holds = 1;
  /// What is known in those runs.
  Multiples known;

  /// The runs in which `wanted` is true and those in which it is not, or all runs if it says nothing or
  /// is never true.
  std::vector<Condition> splitBy(const Multiples& wanted) const;
};

/// 1 where `a >= b`, and else 0.
inline Extent whetherAtLeast(const Extent& a, const Extent& b) { return min(max(a - b + 1, 0), 1); }

}  // namespace warpweld::gpu
