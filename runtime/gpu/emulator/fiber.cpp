#include "runtime/gpu/emulator/fiber.hpp"

#include "runtime/base/memory.hpp"
#include "runtime/platform/processor.hpp"

namespace warpweld::gpu::emulator {

void Fiber::reset(void (*function)()) {
  if (!stack_) {
    // Stacks that all ended on a page would compete for the same cache sets.
    static size_t made = 0;
    stackBytes_ = (size_t{512} << 10) - made++ % 64 * 5 * cacheLineBytes;
    stack_ = allocateGuarded(stackBytes_, GuardedEdge::Start);
  }
  top_ = platform::prepareStack(stack_.get() + stackBytes_, function);
}

void Fiber::switchTo(Fiber& other) { platform::warpweldSwitchStacks(&top_, other.top_); }

}  // namespace warpweld::gpu::emulator
