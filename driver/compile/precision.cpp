#include "driver/compile/precision.hpp"

#include <array>
#include <format>

#include "codegen/cpu/machine.hpp"
#include "codegen/gpu/schedule/multiplier.hpp"
#include "compiler/ir/graph.hpp"

namespace warpweld::pipeline {

std::string_view nameOf(Precision precision) {
  constexpr std::array<std::string_view, 4> names{"f32", "tf32", "fp16", "bf16"};
  return names.at(static_cast<size_t>(precision));
}

void checkPrecision(mlir::ModuleOp module, const CompileOptions& options) {
  if (options.precision == Precision::Tf32 && options.target != Target::Cuda)
    throw Error(ErrorKind::InvalidInput, "the precision tf32 needs the cuda target");
  if (options.precision == Precision::F16 && options.target != Target::Cuda && options.target != Target::Hip)
    throw Error(ErrorKind::InvalidInput,
                "the precision fp16 needs the cuda or the hip target: on the CPU, use bf16");
  if (options.keepF32.empty()) return;
  const std::vector<std::string> nodes = ww::nodeNames(module);
  for (const std::string& name : options.keepF32) {
    if (!llvm::is_contained(nodes, name))
      throw Error(ErrorKind::InvalidInput,
                  std::format("cannot keep \"{}\" in f32: no node of that name computes anything", name));
  }
}

std::optional<std::string> lackOfPrecision(const CompileOptions& options) {
  if (options.precision == Precision::F32) return std::nullopt;
  std::string lack = "the reference does not round";
  if (options.target == Target::Cpu) {
    if (cpu::describeMachine(options.arch).hasBf16) return std::nullopt;
    lack = (options.arch.empty() ? "this processor" : options.arch) + " lacks AVX512-BF16";
  } else if (options.target != Target::Reference) {
    const gpu::Architecture arch = gpu::architectureFor(options);
    if (gpu::matrixUnitOf(arch, options.precision) != nullptr) return std::nullopt;
    lack = std::format("there are no such matrix instructions for {}", arch.name);
  }
  return std::format("the model runs in f32, not in {}: {}", nameOf(options.precision), lack);
}

}  // namespace warpweld::pipeline
