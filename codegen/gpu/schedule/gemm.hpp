#pragma once

#include <optional>
#include <string>

#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/implicit_gemm.hpp"

namespace warpweld::gpu {

/// A conv or matmul as a matrix product, in tiles of shared memory and registers:
///
///     for block                     one of `splits` parts of the depth, a batch, and a tile of the result
///       the main loop               see main_loop.hpp
///       if there are several parts, store the sums. The tile's last block to do so adds all parts, in their
///       order, and the others end copy the sums to shared memory for turn, thread            the tile's
///       results, `width` at once
///         the epilogue's stores
struct GemmSchedule {
  Tile tile;
  /// Null for plain FMAs.
  const MatrixUnit* unit = nullptr;
  /// What the operands are rounded to. F32 if they keep their values.
  Precision operands = Precision::F32;
  /// 1 wherever the result has more than `tuning::mostBlocksToSplit` tiles.
  Extent splits = 1;
  Extent steps = 1;
  /// See BlockProduct.
  int64_t stages = 1;
  /// 0 if the depth is surely short enough to be summed in one run.
  int64_t stepsPerBlock = 0;
  int64_t width = 1;
  /// What wide accesses rely on. In runs where it is not true, other blocks work with narrower ones.
  Multiples wanted;
};

/// Nothing if the kernel's contraction is too thin for tiles, or is neither summed in f32 nor of bytes.
std::optional<GemmSchedule> chooseGemm(const kernel::Kernel& kernel, const Architecture& arch,
                                       const Variation& variation);

/// A schedule with only its matrix unit set, and the precision that the user chose for that. The sums are
/// floats.
GemmSchedule chooseUnit(const kernel::Accessor& lhs, const kernel::Accessor& rhs, Precision precision,
                        const Architecture& arch);

/// The results that a thread of the epilogue takes at once.
int64_t epilogueWidth(const kernel::Kernel& kernel, const GemmShape& shape, const Multiples& wanted);

std::string describe(const GemmSchedule& schedule);

KernelSource writeGemm(kernel::Kernel& kernel, const GemmSchedule& schedule, const Architecture& arch);

/// A block's batch, and its tile of the result.
struct BlockPlace {
  Expr batch;
  Expr rowTile;
  Expr columnTile;
};

/// Writes the kernel's epilogue for the block's `sums`. They pass through shared memory, so that it is one
/// short loop with coalesced accesses.
void writeEpilogue(Writer& writer, const kernel::Kernel& kernel, const Gemm& gemm,
                   const Multiplier& multiplier, const BlockPlace& block, int64_t widest);

}  // namespace warpweld::gpu
