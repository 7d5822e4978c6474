#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <optional>
#include <thread>

namespace warpweld::platform {

/// The machine's cores, within a quota if the process has one.
int64_t coreLimit(std::optional<int64_t> quota);

/// A set of cores, empty at first.
class CoreSet {
 public:
  /// Adds the cores that the main thread and the calling thread may run on.
  void addAllowed();
  int count() const;
  /// Lets `thread` run on these cores.
  void assignTo(std::thread::native_handle_type thread) const;

 private:
  std::array<cpu_set_t, 8> mask_{};
};

}  // namespace warpweld::platform
