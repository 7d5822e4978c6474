#pragma once

#include "codegen/gpu/schedule/tile_loader.hpp"

namespace warpweld::gpu {

/// The product that one block computes, in `steps` tiles along the depth, from number `firstStep` on.
struct BlockProduct {
  TileSource lhs;
  TileSource rhs;
  Extent depth;
  Expr firstStep;
  Extent steps;
  /// The buffers of an operand that is copied directly. 1 if the GPU has no such copies.
  int64_t stages = 1;
  /// If not 0, the sums are moved into totals after this many steps.
  int64_t stepsPerBlock = 0;
};

/// Declares `sums`, and writes the loop that computes them:
///
///     for each step, and a few turns before the first
///       store the registers that the last turn fetched into shared memory
///       wait for this step's direct copies; barrier
///       start the direct copies of the step that is `stages - 1` ahead
///       fetch the next step's other operands into registers
///       multiply this step's tiles
///     barrier
///
/// The loop's shared memory is free afterwards.
void writeMainLoop(Writer& writer, const Multiplier& multiplier, const BlockProduct& product);

}  // namespace warpweld::gpu
