#include "passes/passes.hpp"

#include <array>

namespace warpweld::passes {

void Pass::run(mlir::func::FuncOp graph, const Settings& settings, Notes& notes) const {
  if (const auto* plain = std::get_if<0>(&function)) return (*plain)(graph, notes);
  std::get<1>(function)(graph, settings);
}

std::span<const Pass> pipeline() {
  static constexpr auto list = std::to_array<Pass>({
      {"fold_constants", foldConstants},
      {"hoist_quantization", hoistQuantization},
      {"quantize_contractions", quantizeContractions},
      {"fold_scales", foldScales},
      {.name = "widen_halves", .function = widenHalves, .cpuOnly = true},
      {"round_operands", roundOperands, true},
      {"fold_constants", foldConstants},
      {"simplify_algebra", simplifyAlgebra},
      {"eliminate_common_subexpressions", eliminateCommonSubexpressions},
      {"eliminate_dead_code", eliminateDeadCode},
      {.name = "tile_chains", .function = tileChains, .cpuOnly = true},
      {"split_reductions", splitReductions},
      {"insert_copies", insertCopies, true},
      {"mark_samplers", markSamplers},
      {.name = "mark_kernels", .function = markKernels, .gpuOnly = true},
      {"fuse_pointwise", fusePointwise},
      {"outline_kernels", outlineKernels, true},
      {"assign_layouts", assignLayouts},
      {"place_concats", placeConcats},
  });
  return list;
}

}  // namespace warpweld::passes
