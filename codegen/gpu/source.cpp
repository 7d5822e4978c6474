#include "codegen/gpu/source.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>

#include "codegen/gpu/prelude/prelude.hpp"
#include "runtime/gpu/emulator/abi.hpp"

namespace warpweld::gpu {
namespace {

std::string definitionOf(const KernelSource& kernel) {
  std::string parameters;
  for (size_t i = 0; i < kernel.parameterTypes.size(); ++i)
    parameters += std::format("{}\n    {} __restrict__ {}", i == 0 ? "" : ",", kernel.parameterTypes[i],
                              parameterName(i));
  if (kernel.scalars > 0)
    parameters += std::format(",\n    const ww_extents<{}> {}", kernel.scalars,
                              parameterName(kernel.parameterTypes.size()));
  return std::format("\n// {}\nextern \"C\" __global__ void __launch_bounds__({}{}) {}({}) {{\n{}}}\n",
                     kernel.schedule, kernel.threads, kernel.takesAllRegisters ? ", 1" : "", kernel.name,
                     parameters, kernel.body);
}

/// `code` with a call of `ww_counted` around each subscript of one of the `arrays`.
std::string withCountedSubscripts(std::string_view code, const std::set<std::string, std::less<>>& arrays) {
  std::string text;
  // For each open bracket, whether it is that of such a subscript.
  std::vector<bool> brackets;
  size_t word = 0;
  for (const char c : code) {
    if (c == '[') {
      brackets.push_back(arrays.contains(std::string_view(text).substr(word)));
      if (brackets.back()) text.insert(word, "ww_counted(");
    }
    text += c;
    if (c == ']') {
      if (brackets.back()) text += ')';
      brackets.pop_back();
    }
    if (!llvm::isAlnum(c) && c != '_') word = text.size();
  }
  return text;
}

/// A kernel's shared memory gets a section of its own, whose ends the linker names.
std::string emulatedDefinitionOf(KernelSource kernel, const Architecture& arch) {
  std::string text;
  std::string shared = "nullptr, nullptr";
  if (kernel.sharedBytes > 0) {
    text = std::format(
        "\n#undef __shared__\n#define __shared__ static __attribute__((section(\"shared_{0}\")))\n"
        "extern \"C\" char __start_shared_{0}[], __stop_shared_{0}[];",
        kernel.name);
    shared = std::format("__start_shared_{0}, __stop_shared_{0}", kernel.name);
  }
  if (kernel.isCounted) {
    std::set<std::string, std::less<>> arrays = kernel.sharedArrays;
    for (size_t i = 0; i < kernel.parameterTypes.size(); ++i) arrays.insert(parameterName(i));
    kernel.body = withCountedSubscripts(kernel.body, arrays);
    text += std::format(
        "\nextern \"C\" __attribute__((visibility(\"default\"))) ww_counter* const {}{} = &ww_counting;",
        emulator::counterPrefix, kernel.name);
  }
  std::string arguments;
  for (size_t i = 0; i < kernel.parameterTypes.size(); ++i)
    arguments += std::format("{}({})a[{}]", i == 0 ? "" : ", ", kernel.parameterTypes[i], i);
  if (kernel.scalars > 0)
    arguments += std::format(", *(const ww_extents<{}>*)a[{}]", kernel.scalars, kernel.parameterTypes.size());
  const bool waits = mentions(kernel.body, "__syncthreads") || mentions(kernel.body, "ww_shuffle_xor");
  return std::format(
      "{0}{1}extern \"C\" __attribute__((visibility(\"default\"))) const ww_entry {2}{3} = {{\n"
      "    [](void* const* a) {{ {3}({4}); }}, &ww, {5}, {6}, {7}, {8}, {9}}};\n",
      text, definitionOf(kernel), emulator::entryPrefix, kernel.name, arguments, shared,
      kernel.parameterTypes.size(), kernel.threads, waits ? arch.warpSize : 0, kernel.scalars);
}

}  // namespace

std::string parameterName(size_t position) { return std::format("p{:04}", position); }

std::string programSource(std::span<const KernelSource* const> kernels, const Architecture& arch) {
  std::string code;
  for (const KernelSource* kernel : kernels) code += definitionOf(*kernel);
  return std::format("// For {}. Every FMA is written out: compile with {}.\n{}{}", arch.name,
                     arch.isCuda() ? "--fmad=false" : "-ffp-contract=off",
                     preludeFor(code, arch.isCuda() ? Dialect::Cuda : Dialect::Hip), code);
}

std::string emulatedSource(std::span<const KernelSource* const> kernels, const Architecture& arch) {
  std::string code;
  for (const KernelSource* kernel : kernels) code += emulatedDefinitionOf(*kernel, arch);
  const std::string prelude = preludeFor(code, Dialect::Emulated);
  std::string traits;
  if (mentions(prelude, "ww_warp"))
    traits += std::format("constexpr unsigned ww_warp = {};\n", arch.warpSize);
  if (mentions(prelude, "ww_flushes_halves"))
    traits += std::format("constexpr bool ww_flushes_halves = {};\n", arch.flushesHalvesInMatrices());
  return std::format("{}\nstatic ww_machine ww;\nstatic ww_counter ww_counting = {{nullptr, {}}};\n{}{}{}",
                     emulator::abiSource, arch.warpSize, traits, prelude, code);
}

}  // namespace warpweld::gpu
