#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#if !defined(__x86_64__) && !defined(__aarch64__)
#error "Warpweld runs on x86-64 and AArch64"
#endif

/// What depends on the instruction set. x86_64.cpp and aarch64.cpp each define all of it.
namespace warpweld::platform {

/// The instruction set and its extensions, in the form of `hostCpuFeatures`.
std::vector<std::string> detectCpuFeatures();

/// The calling thread's floating-point control registers: how it rounds, flushes subnormals and traps.
uint64_t readFloatMode();
void writeFloatMode(uint64_t mode);
/// Rounds to nearest, keeps subnormals, and traps nothing.
uint64_t defaultFloatMode();
bool isDefaultFloatMode(uint64_t mode);

/// Tells the processor that this is one turn of a spin-wait.
void pauseSpin();

/// Returns a stack pointer such that switching to it calls `function`, which must never return. The stack
/// grows down from `end`, a multiple of 16.
void* prepareStack(std::byte* end, void (*function)());

/// Suspends the running code, leaving its stack pointer in `save`, and resumes the code of `restore`. This
/// stands in for swapcontext, which makes two system calls.
extern "C" void warpweldSwitchStacks(void** save, void* restore);

}  // namespace warpweld::platform
