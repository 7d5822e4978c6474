#pragma once

#include <cstdint>
#include <map>

namespace warpweld {

/// Hands out offsets in a workspace that has no end, each at the lowest place where it fits.
class StepHeap {
 public:
  /// How much `take` sets aside for that many bytes. It keeps the alignment of a GPU's own allocations.
  static int64_t roomFor(int64_t bytes);

  int64_t take(int64_t bytes);
  void give(int64_t offset, int64_t bytes);

  /// The highest end that a block has had.
  int64_t peak() const { return peak_; }

 private:
  /// The length of each gap below `end_`, by its offset.
  std::map<int64_t, int64_t> gaps_;
  int64_t end_ = 0;
  int64_t peak_ = 0;
};

}  // namespace warpweld
