#include "compiler/pipeline/arena.hpp"

#include <algorithm>
#include <vector>

#include "runtime/shape.hpp"

namespace warpweld::pipeline {

int64_t planArena(std::span<Allocation> allocations) {
  // What a GPU's widest loads need, and a multiple of a cache line.
  constexpr int64_t alignment = 256;
  std::vector<Allocation*> bySize;
  size_t steps = 0;
  for (Allocation& allocation : allocations) {
    bySize.push_back(&allocation);
    steps = std::max(steps, allocation.lastStep + 1);
  }
  std::ranges::stable_sort(bySize, std::greater(), &Allocation::bytes);

  // Those that overlap an allocation are alive at its first step, or start during it.
  std::vector<std::vector<const Allocation*>> alive(steps);
  std::vector<std::vector<const Allocation*>> starting(steps);
  int64_t total = 0;
  for (Allocation* allocation : bySize) {
    std::vector<const Allocation*> others = alive[allocation->firstStep];
    for (size_t step = allocation->firstStep + 1; step <= allocation->lastStep; ++step) {
      others.insert(others.end(), starting[step].begin(), starting[step].end());
    }
    std::ranges::sort(others, {}, &Allocation::offset);
    allocation->offset = 0;
    for (const Allocation* other : others) {
      if (allocation->offset + allocation->bytes <= other->offset) break;
      allocation->offset = std::max(allocation->offset, roundUp(other->offset + other->bytes, alignment));
    }
    for (size_t step = allocation->firstStep; step <= allocation->lastStep; ++step)
      alive[step].push_back(allocation);
    starting[allocation->firstStep].push_back(allocation);
    total = std::max(total, allocation->offset + allocation->bytes);
  }
  return total;
}

}  // namespace warpweld::pipeline
