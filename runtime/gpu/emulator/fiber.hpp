#pragma once

#include <cstddef>
#include <memory>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace warpweld::gpu::emulator {

/// A place where execution stopped, on a stack of its own or on the thread's.
class Fiber {
 public:
  /// Makes the next switch to this fiber call `function`, which never returns, on an empty stack.
  void reset(void (*function)());
  /// Saves the running code here, and goes on with `other`.
  void switchTo(Fiber& other);

 private:
  std::shared_ptr<std::byte> stack_;
  size_t stackBytes_ = 0;
#ifdef __x86_64__
  void* top_ = nullptr;
#else
  ucontext_t context_{};
#endif
};

}  // namespace warpweld::gpu::emulator
