#include "passes/passes.hpp"

#include <array>

namespace warpweld::passes {

std::span<const Pass> pipeline() {
  static constexpr auto list = std::to_array<Pass>({
      {"fold_constants", foldConstants},
      {"simplify_algebra", simplifyAlgebra},
      {"eliminate_common_subexpressions", eliminateCommonSubexpressions},
      {"eliminate_dead_code", eliminateDeadCode},
      {.name = "tile_chains", .run = tileChains, .cpuOnly = true},
      {"split_reductions", splitReductions},
      {"insert_copies", insertCopies, true},
      {"fuse_pointwise", fusePointwise},
      {"outline_kernels", outlineKernels, true},
      {"assign_layouts", assignLayouts},
      {"place_concats", placeConcats},
  });
  return list;
}

}  // namespace warpweld::passes
