#pragma once

#include <cstddef>
#include <memory>

namespace warpweld::gpu::emulator {

/// A coroutine that runs one emulated GPU thread. One that was never `reset` uses the host thread's stack.
class Fiber {
 public:
  /// Makes the next switch to this fiber call `function`, which never returns, on an empty stack.
  void reset(void (*function)());
  /// Suspends the running code into this fiber, and resumes `other`.
  void switchTo(Fiber& other);

 private:
  std::shared_ptr<std::byte> stack_;
  size_t stackBytes_ = 0;
  void* top_ = nullptr;
};

}  // namespace warpweld::gpu::emulator
