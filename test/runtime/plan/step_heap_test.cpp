#include "runtime/plan/step_heap.hpp"

#include <catch2/catch_test_macros.hpp>
#include <random>

namespace warpweld::test {

TEST_CASE("blocks of a step heap never overlap, and gaps are used again", "[plan]") {
  std::mt19937 random(1);
  StepHeap heap;
  std::map<int64_t, int64_t> taken;
  for (int turn = 0; turn < 5000; ++turn) {
    if (taken.size() == 8 || (!taken.empty() && random() % 2 == 0)) {
      const auto block = std::next(taken.begin(), static_cast<int64_t>(random() % taken.size()));
      heap.give(block->first, block->second);
      taken.erase(block);
      continue;
    }
    const auto bytes = static_cast<int64_t>(1 + random() % 4000);
    REQUIRE(taken.emplace(heap.take(bytes), bytes).second);
    int64_t end = 0;
    for (const auto& [offset, size] : taken) REQUIRE(std::exchange(end, offset + size) <= offset);
    REQUIRE(end <= heap.peak());
  }
  CHECK(heap.peak() < 16 * StepHeap::roomFor(4000));
  for (const auto& [offset, size] : taken) heap.give(offset, size);
  CHECK(heap.take(heap.peak()) == 0);
}

}  // namespace warpweld::test
