#include "codegen/cpu/machine.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>
#include <unistd.h>

#include <array>
#include <format>

#include <warpweld/error.hpp>

#include "runtime/base/cpu_features.hpp"

namespace warpweld::cpu {
namespace {

/// The extensions that LLVM may use. `hostCpuFeatures` must be able to detect each. A saved program requires
/// all of them that its target has, so list an extension only if it makes some kernel faster.
constexpr auto usedX86Features = std::to_array<std::string_view>(
    {"sse3",     "ssse3",    "sse4.1",     "sse4.2",      "popcnt",     "movbe",   "lzcnt",     "bmi",
     "bmi2",     "avx",      "f16c",       "fma",         "avx2",       "avx512f", "avx512dq",  "avx512cd",
     "avx512bw", "avx512vl", "avx512vbmi", "avx512vbmi2", "avx512vnni", "avxvnni", "avx512bf16"});

Machine x86Machine(const std::string& cpu, llvm::ArrayRef<llvm::StringRef> available) {
  const auto has = [&](llvm::StringRef feature) { return llvm::is_contained(available, feature); };
  if (!has("sse4.2")) {
    throw Error(
        ErrorKind::Unsupported,
        std::format("the processor \"{}\" is too old: Warpweld needs x86-64-v2 (SSE4.2) or later", cpu));
  }
  const bool avx2 = has("avx") && has("avx2") && has("fma") && has("f16c");
  const bool avx512 = avx2 && has("avx512f") && has("avx512dq") && has("avx512bw") && has("avx512vl");

  Machine machine{.triple = "x86_64-unknown-linux-gnu", .cpu = cpu};
  for (const std::string_view feature : usedX86Features) {
    if (has(feature) && (avx512 ? feature != "avxvnni" : !feature.starts_with("avx512")))
      machine.features.append(machine.features.empty() ? "+" : ",+").append(feature);
  }
  machine.hasFma = has("fma");
  machine.hasHalfConversion = has("f16c");
  machine.hasVnni = avx512 ? has("avx512vnni") : avx2 && has("avxvnni");
  machine.hasBf16 = avx512 && has("avx512bf16");
  if (avx2) machine.vectorBytes = 32;
  if (avx512) {
    machine.vectorBytes = 64;
    machine.vectorRegisters = 32;
    machine.hasMasks = true;
    machine.l2Bytes = 1 << 20;
  }
  return machine;
}

Machine namedX86Machine(const std::string& cpu) {
  llvm::SmallVector<llvm::StringRef> features;
  llvm::X86::getFeaturesForCPU(cpu, features);
  llvm::StringMap<bool> implied;
  for (const llvm::StringRef feature : features) llvm::X86::updateImpliedFeatures(feature, true, implied);
  llvm::append_range(features, implied.keys());
  return x86Machine(cpu, features);
}

Machine armMachine(const std::string& cpu, bool hasSdot) {
  return {.triple = "aarch64-unknown-linux-gnu",
          .cpu = cpu,
          .features = hasSdot ? "+neon,+dotprod" : "+neon",
          .isX86 = false,
          .vectorRegisters = 32,
          .hasFma = true,
          .hasHalfConversion = true,
          .hasSdot = hasSdot};
}

Machine hostMachine() {
  const std::vector<std::string>& features = hostCpuFeatures();
  const std::string cpu = llvm::sys::getHostCPUName().str();
  Machine machine = features.front() == "aarch64"
                        ? armMachine(cpu, llvm::is_contained(features, "dotprod"))
                        : x86Machine(cpu, llvm::to_vector_of<llvm::StringRef>(features));
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes >= 128 << 10) machine.l2Bytes = bytes;
#endif
  return machine;
}

}  // namespace

Machine describeMachine(const std::string& arch) {
  if (arch.empty() || arch == "native") {
    static const Machine host = hostMachine();
    return host;
  }
  if (llvm::X86::parseArchX86(arch, /*Only64Bit=*/true) != llvm::X86::CK_None) {
    return namedX86Machine(arch);
  }
  if (arch == "aarch64" || arch == "arm64") return armMachine("generic", /*hasSdot=*/false);
  if (const auto arm = llvm::AArch64::parseCpu(arch); arm && arch != "generic")
    return armMachine(arch, arm->getImpliedExtensions().test(llvm::AArch64::AEK_DOTPROD));
  throw Error(
      ErrorKind::InvalidInput,
      std::format("\"{}\" is not a CPU architecture: use x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or "
                  "LLVM's name of a processor, such as znver4 or neoverse-n1",
                  arch));
}

std::vector<std::string> requiredFeatures(const Machine& machine) {
  if (machine.hasSdot) return {"aarch64", "dotprod"};
  if (!machine.isX86) return {"aarch64"};
  std::vector<std::string> names{"x86-64"};
  for (const llvm::StringRef feature : llvm::split(machine.features, ','))
    names.push_back(feature.drop_front().str());
  return names;
}

}  // namespace warpweld::cpu
