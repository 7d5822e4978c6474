#include "runtime/platform/cores.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

namespace warpweld::platform {

int64_t coreLimit(std::optional<int64_t> quota) {
  const int64_t cores = sysconf(_SC_NPROCESSORS_CONF);
  return std::min(cores, quota.value_or(cores));
}

void CoreSet::addAllowed() {
  constexpr pid_t callingThread = 0;
  for (const pid_t thread : {getpid(), callingThread}) {
    if (CoreSet own; sched_getaffinity(thread, sizeof mask_, own.mask_.data()) == 0)
      CPU_OR_S(sizeof mask_, mask_.data(), mask_.data(), own.mask_.data());
  }
}

int CoreSet::count() const { return CPU_COUNT_S(sizeof mask_, mask_.data()); }

void CoreSet::assignTo(std::thread::native_handle_type thread) const {
  pthread_setaffinity_np(thread, sizeof mask_, mask_.data());
}

}  // namespace warpweld::platform
