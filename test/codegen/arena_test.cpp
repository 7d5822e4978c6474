#include "compiler/pipeline/arena.hpp"

#include <catch2/catch_test_macros.hpp>
#include <random>

namespace warpweld::pipeline {
namespace {

TEST_CASE("allocations that are alive together never overlap", "[codegen]") {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<Allocation> allocations;
    for (size_t step = 0; step < 60; ++step)
      allocations.push_back({static_cast<int64_t>(random() % 9000), step, step + random() % 8});
    const int64_t size = planArena(allocations);
    int faults = 0;
    for (const Allocation& a : allocations) {
      faults += a.offset < 0 || a.offset % 64 != 0 || a.offset + a.bytes > size ? 1 : 0;
      for (const Allocation& b : allocations) {
        const bool together = &a != &b && a.firstStep <= b.lastStep && b.firstStep <= a.lastStep;
        faults += together && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes ? 1 : 0;
      }
    }
    CAPTURE(seed);
    CHECK(faults == 0);
  }
}

TEST_CASE("a chain of kernels takes turns with two buffers", "[codegen]") {
  std::vector<Allocation> allocations;
  for (size_t step = 0; step < 20; ++step) allocations.push_back({4096, step, step + 1});
  CHECK(planArena(allocations) == 2 * 4096);
}

}  // namespace
}  // namespace warpweld::pipeline
