#ifdef __aarch64__

#include <sys/auxv.h>

#include "runtime/platform/processor.hpp"

// A suspended stack holds the registers that a call preserves: x19 to x30 and d8 to d15. A new one starts in
// warpweldStartStack, with its function in x19.
asm(R"(
  .pushsection .text
  .balign 4
  .globl warpweldSwitchStacks, warpweldStartStack
  .hidden warpweldSwitchStacks, warpweldStartStack
  .type warpweldSwitchStacks, %function
warpweldSwitchStacks:
  stp x19, x20, [sp, -160]!
  stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]; stp x25, x26, [sp, 48]
  stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x25, x26, [sp, 48]
  ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]
  ldp x19, x20, [sp], 160
  ret
  .type warpweldStartStack, %function
warpweldStartStack:
  mov x30, xzr
  mov x16, x19
  br x16
  .popsection
)");
extern "C" void warpweldStartStack();

namespace warpweld::platform {

std::vector<std::string> detectCpuFeatures() {
  std::vector<std::string> names{"aarch64"};
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) names.emplace_back("dotprod");
  return names;
}

// A mode is the FPCR register.
uint64_t readFloatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

void writeFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

uint64_t defaultFloatMode() { return 0; }

bool isDefaultFloatMode(uint64_t mode) { return mode == defaultFloatMode(); }

// `yield` does nothing on a core that runs one thread, and this barrier takes about as long as x86's `pause`.
void pauseSpin() { asm volatile("isb"); }

void* prepareStack(std::byte* end, void (*function)()) {
  constexpr int savedRegisters = 20;
  void** saved = reinterpret_cast<void**>(end) - savedRegisters;
  saved[0] = reinterpret_cast<void*>(function);              // x19
  saved[10] = nullptr;                                       // x29, the frame pointer
  saved[11] = reinterpret_cast<void*>(&warpweldStartStack);  // x30, the return address
  return static_cast<void*>(saved);
}

}  // namespace warpweld::platform

#endif
