#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace warpweld::cpu {

/// The processor that code is generated for.
struct Machine {
  /// LLVM's names. Code is tuned for `cpu`, and uses only `features` beyond the triple's base.
  std::string triple;
  std::string cpu;
  std::string features;

  bool isX86 = true;
  int vectorBytes = 16;
  int vectorRegisters = 16;
  bool hasFma = false;
  /// Mask registers, as in AVX-512.
  bool hasMasks = false;
  /// Instructions that convert between f16 and f32.
  bool hasHalfConversion = false;
  /// Dot products of bytes, as AVX-VNNI and AVX-512 VNNI have, and of bf16.
  bool hasVnni = false;
  bool hasBf16 = false;
  /// AArch64's dot products of signed bytes.
  bool hasSdot = false;
  /// The size of one core's L2 cache.
  int64_t l2Bytes = 512 << 10;
};

/// `arch` is as in CompileOptions. Throws for a name that is not known.
Machine describeMachine(const std::string& arch);

/// The CPU features that the runtime checks for before it runs this machine's code: see `Plan::cpuFeatures`.
std::vector<std::string> requiredFeatures(const Machine& machine);

}  // namespace warpweld::cpu
