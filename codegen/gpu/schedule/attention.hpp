#pragma once

#include "codegen/gpu/schedule/gemm.hpp"

namespace warpweld::gpu {

/// Attention in one launch, whose scores never leave the chip:
///
///     for block                     a batch, a tile of queries, and a tile of a value's elements
///       for each tile of keys
///         multiply the queries by the keys, into shared memory
///         scale and mask them; update each query's largest logit and its sum of exponentials
///         turn the logits into weights, as if these keys were the last
///         multiply the weights by the values, and add the earlier tiles' totals at their new share
///       the epilogue
struct AttentionSchedule {
  /// The two products. They have the same tile, and no split.
  GemmSchedule scores;
  GemmSchedule values;
};

/// The kernel's contraction has `scores`.
AttentionSchedule chooseAttention(const kernel::Kernel& kernel, const Architecture& arch,
                                  const Variation& variation);

std::string describe(const AttentionSchedule& schedule);

KernelSource writeAttention(kernel::Kernel& kernel, const AttentionSchedule& schedule,
                            const Architecture& arch);

}  // namespace warpweld::gpu
