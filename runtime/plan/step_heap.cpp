#include "runtime/plan/step_heap.hpp"

#include <algorithm>

#include "runtime/base/division.hpp"

namespace warpweld {

int64_t StepHeap::roomFor(int64_t bytes) { return roundUp(std::max<int64_t>(bytes, 1), 256); }

int64_t StepHeap::take(int64_t bytes) {
  bytes = roomFor(bytes);
  const auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) { return entry.second >= bytes; });
  if (gap == gaps_.end()) {
    end_ += bytes;
    peak_ = std::max(peak_, end_);
    return end_ - bytes;
  }
  const auto [offset, length] = *gap;
  gaps_.erase(gap);
  if (length > bytes) gaps_[offset + bytes] = length - bytes;
  return offset;
}

void StepHeap::give(int64_t offset, int64_t bytes) {
  int64_t end = offset + roomFor(bytes);
  auto after = gaps_.lower_bound(offset);
  if (after != gaps_.end() && after->first == end) {
    end += after->second;
    after = gaps_.erase(after);
  }
  if (after != gaps_.begin() && std::prev(after)->first + std::prev(after)->second == offset) {
    offset = std::prev(after)->first;
    gaps_.erase(std::prev(after));
  }
  if (end == end_) {
    end_ = offset;
  } else {
    gaps_[offset] = end - offset;
  }
}

}  // namespace warpweld
