#pragma once

#include <algorithm>

#include <warpweld/options.hpp>

#include "runtime/base/thread_pool.hpp"

namespace warpweld::cpu {

/// The number of threads that kernels are cut into tasks for. It may be more than this machine has, since a
/// saved program may run on a larger one. It never changes a result.
inline int64_t plannedThreads(const CompileOptions& options) {
  constexpr int largestPool = 256;
  return options.threads > 0 ? std::min(options.threads, largestPool) : threadCount();
}

/// With this many tasks each, threads finish at about the same time.
inline constexpr int64_t leastTasksPerThread = 4;

/// Whether so few tasks would leave many threads idle. For up to four threads, the smaller tiles and the
/// extra launch that make more tasks are not worth their cost.
inline bool areTooFewTasks(int64_t tasks, int64_t threads) {
  return threads > 4 && tasks < leastTasksPerThread * threads;
}

}  // namespace warpweld::cpu
