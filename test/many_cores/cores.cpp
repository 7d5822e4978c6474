// Takes the place of runtime/platform/cores.cpp, so that the pool starts 64 threads on any machine.

#include "runtime/platform/cores.hpp"

namespace warpweld::platform {

constexpr int cores = 64;

int64_t coreLimit(std::optional<int64_t> /*quota*/) { return cores; }

void CoreSet::addAllowed() {
  for (int core = 0; core < cores; ++core) CPU_SET(core, mask_.data());
}

int CoreSet::count() const { return CPU_COUNT(mask_.data()); }

void CoreSet::assignTo(std::thread::native_handle_type /*thread*/) const {}

}  // namespace warpweld::platform
