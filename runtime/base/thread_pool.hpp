#pragma once

#include <cstdint>
#include <type_traits>

namespace warpweld {

struct Parallelism {
  /// The most threads to use, the caller among them. 0 means all.
  int threads = 0;
  /// Whether the helpers spin briefly afterwards, rather than sleep at once.
  bool spin = false;
};

/// How many threads a loop that asks for `threads` can get: no more than the process has cores. The
/// number never falls, but it grows when a caller that was pinned to fewer cores no longer is.
int threadCount(int threads = 0);

using RangeFunction = void (*)(const void* context, int64_t begin, int64_t end, int slot);

/// The form of `parallelFor` that is not a template.
void runParallel(int64_t tasks, Parallelism parallelism, RangeFunction function, const void* context);

/// A parallel loop: calls `body(begin, end)` or `body(begin, end, slot)` on disjoint ranges that cover [0,
/// tasks), and waits. Concurrent calls get different slots, below `parallelism.threads` unless that is 0.
///
/// The process has one pool. Each thread starts on a contiguous share, the same from loop to loop, and then
/// steals. A loop takes only idle helpers, so loops may nest, run on several threads, and follow a fork.
/// Loops that run at the same time get equal parts of the pool, or what the others have no use for.
/// The first exception is rethrown in the caller. Helpers work under the caller's StopScope, and in the
/// default floating-point mode. Allocates nothing.
template <typename Body>
void parallelFor(int64_t tasks, const Body& body, Parallelism parallelism = {}) {
  const RangeFunction call = [](const void* context, int64_t begin, int64_t end, [[maybe_unused]] int slot) {
    if constexpr (std::is_invocable_v<const Body&, int64_t, int64_t, int>) {
      (*static_cast<const Body*>(context))(begin, end, slot);
    } else {
      (*static_cast<const Body*>(context))(begin, end);
    }
  };
  runParallel(tasks, parallelism, call, &body);
}

}  // namespace warpweld
