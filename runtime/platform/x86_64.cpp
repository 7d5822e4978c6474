#ifdef __x86_64__

#include <cpuinfo_x86.h>

#include <array>
#include <utility>

#include "runtime/platform/processor.hpp"

asm(R"(
  .pushsection .text
  .globl warpweldSwitchStacks
  .hidden warpweldSwitchStacks
  .type warpweldSwitchStacks, @function
warpweldSwitchStacks:
  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp
  ret
  .popsection
)");

namespace warpweld::platform {

/// The cpu_features library uses only CPUID and XGETBV, so it needs neither /proc nor /sys.
std::vector<std::string> detectCpuFeatures() {
  const cpu_features::X86Features has = cpu_features::GetX86Info().features;
  const auto byName = std::to_array<std::pair<const char*, bool>>({
      {"sse3", has.sse3 != 0},
      {"ssse3", has.ssse3 != 0},
      {"sse4.1", has.sse4_1 != 0},
      {"sse4.2", has.sse4_2 != 0},
      {"popcnt", has.popcnt != 0},
      {"movbe", has.movbe != 0},
      {"lzcnt", has.lzcnt != 0},
      {"bmi", has.bmi1 != 0},
      {"bmi2", has.bmi2 != 0},
      {"avx", has.avx != 0},
      // F16C uses AVX's registers, and the library checks that the system saves those only for AVX itself.
      {"f16c", has.f16c != 0 && has.avx != 0},
      {"fma", has.fma3 != 0},
      {"avx2", has.avx2 != 0},
      {"avxvnni", has.avx_vnni != 0},
      {"avx512f", has.avx512f != 0},
      {"avx512dq", has.avx512dq != 0},
      {"avx512cd", has.avx512cd != 0},
      {"avx512bw", has.avx512bw != 0},
      {"avx512vl", has.avx512vl != 0},
      {"avx512vbmi", has.avx512vbmi != 0},
      {"avx512vbmi2", has.avx512vbmi2 != 0},
      {"avx512vnni", has.avx512vnni != 0},
      {"avx512bf16", has.avx512_bf16 != 0},
      {"avx512fp16", has.avx512_fp16 != 0},
      {"amx-tile", has.amx_tile != 0},
      {"amx-int8", has.amx_int8 != 0},
      {"amx-bf16", has.amx_bf16 != 0},
      {"amx-fp16", has.amx_fp16 != 0},
  });
  std::vector<std::string> names{"x86-64"};
  for (const auto& [name, isPresent] : byName) {
    if (isPresent) names.emplace_back(name);
  }
  return names;
}

// A mode holds MXCSR in its low half and the x87 control word in its high half. libc takes the rounding mode
// for parsing and printing numbers from the x87 word.
uint64_t readFloatMode() {
  uint32_t sse = 0;
  uint16_t x87 = 0;
  asm volatile("stmxcsr %0; fnstcw %1" : "=m"(sse), "=m"(x87));
  return uint64_t{x87} << 32 | sse;
}

void writeFloatMode(uint64_t mode) {
  const auto sse = static_cast<uint32_t>(mode);
  const auto x87 = static_cast<uint16_t>(mode >> 32);
  // An x87 exception that was recorded while masked would be raised as soon as it is unmasked.
  asm volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(sse), "m"(x87) : "memory");
}

uint64_t defaultFloatMode() { return uint64_t{0x037f} << 32 | 0x1f80; }

bool isDefaultFloatMode(uint64_t mode) {
  // MXCSR also records the exceptions that have occurred.
  constexpr uint64_t statusBits = 0x3f;
  return (mode & ~statusBits) == defaultFloatMode();
}

void pauseSpin() { __builtin_ia32_pause(); }

// The sanitizer may still have the frames of the stack's last use marked.
__attribute__((no_sanitize("address"))) void* prepareStack(std::byte* end, void (*function)()) {
  // From the top: a null return address, `function` for the switch to return into, and six saved registers.
  void** top = reinterpret_cast<void**>(end);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(function);
  return static_cast<void*>(top - 8);
}

}  // namespace warpweld::platform

#endif
