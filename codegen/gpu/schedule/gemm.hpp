#pragma once

#include <optional>
#include <string>

#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/multiplier.hpp"

namespace warpweld::gpu {

/// A conv or matmul as a matrix product, in tiles of shared memory and registers:
///
///     for block                     one of `splits` parts of the depth, a batch, and a tile of the result
///       for steps                   along the depth
///         fetch the operands' next tiles into registers
///         multiply the tiles in one shared buffer into the threads' sums
///         after `stepsPerBlock` steps, move the sums into their totals
///         copy the registers into the other shared buffer
///         barrier
///       copy the sums to shared memory
///       barrier
///       for turn, thread            the tile's results, `width` at once
///         the epilogue's stores
///
/// With several splits the blocks store their sums instead. A second launch adds those and does the epilogue.
struct GemmSchedule {
  Tile tile;
  /// Null for plain FMAs.
  const MatrixUnit* unit = nullptr;
  /// What the operands are rounded to. F32 if they keep their values.
  Precision operands = Precision::F32;
  Extent splits = 1;
  Extent steps = 1;
  /// 0 if the depth is surely short enough to be summed in one run.
  int64_t stepsPerBlock = 0;
  int64_t width = 1;
  /// What wide accesses rely on. In runs where it is not true, other blocks work with narrower ones.
  Multiples wanted;
};

/// Nothing if the kernel's contraction is too thin for tiles, or is neither summed in f32 nor of bytes.
std::optional<GemmSchedule> chooseGemm(const kernel::Kernel& kernel, const Architecture& arch,
                                       const Variation& variation);

std::string describe(const GemmSchedule& schedule);

/// Takes the contraction out of the kernel, and returns the stage that a block does with its sums. `split` is
/// the variable for a block's part of the depth. If there are several parts, the kernel keeps a stage that
/// adds them, and else it has none.
Stage takeEpilogue(kernel::Kernel& kernel, Expr split);

/// Writes the GEMM's launch. Calls `takeEpilogue`, so a split sum leaves a stage in `kernel` for the caller
/// to write.
KernelSource writeGemm(kernel::Kernel& kernel, const GemmSchedule& schedule, const Architecture& arch);

}  // namespace warpweld::gpu
