// Chooses a GEMM's matrix unit, tile and split.

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/gpu/schedule/gemm.hpp"
#include "codegen/gpu/schedule/implicit_gemm.hpp"
#include "codegen/gpu/schedule/packing.hpp"
#include "codegen/kernel/long_sums.hpp"
#include "codegen/kernel/scalar.hpp"
#include "codegen/kernel/zero_point.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

/// Rounding the operands costs 1e-3, so their sums may be this many times longer before their own error
/// shows.
constexpr int64_t slackOfRoundedOperands = 16;

bool isThin(const GemmShape& shape) {
  return nominalSize(shape.rows) < tuning::fewestRows || nominalSize(shape.columns) < tuning::fewestColumns ||
         nominalSize(shape.depth) < tuning::leastDepth;
}

/// Whether the integer contraction can be done in bytes. A transposed conv with a dilation visits taps of
/// other phases, which could not be told from the padding.
bool suitsByteUnits(const kernel::Kernel& kernel) {
  const kernel::Contraction& contraction = *kernel.contraction;
  const bool mixesPhases =
      contraction.kind == kernel::Contraction::Kind::TransposedConv &&
      llvm::any_of(llvm::zip_equal(contraction.strides, contraction.dilations),
                   [](const auto& axis) { return std::get<0>(axis) > 1 && std::get<1>(axis) > 1; });
  return multipliesBytes(kernel) && contraction.lhs.narrow.type() == Type::I8 &&
         !(mixesPhases && contraction.zero);
}

/// The blocks for one part of the depth.
Extent blocksOf(const GemmShape& shape, const Tile& tile) {
  return shape.batches * ceilDiv(shape.rows, tile.rows) * ceilDiv(shape.columns, tile.columns);
}

/// The schedule with its depth split into about `wanted` parts, none of them empty.
GemmSchedule withSplits(GemmSchedule schedule, const GemmShape& shape, const Extent& wanted) {
  const int64_t tileDepth = tileDepthOf(schedule.unit);
  const Extent allSteps = max(ceilDiv(shape.depth, tileDepth), 1);
  const int64_t slack = schedule.operands == Precision::F32 ? 1 : slackOfRoundedOperands;
  schedule.steps = ceilDiv(allSteps, wanted);
  schedule.splits = schedule.steps == allSteps ? 1 : ceilDiv(allSteps, max(schedule.steps, 1));
  const bool isExact = schedule.unit != nullptr && schedule.unit->type == Type::I8;
  const bool isShort = isExact || isAtLeast(slack * kernel::longestPlainSum, schedule.steps * tileDepth);
  schedule.stepsPerBlock = isShort ? 0 : slack * kernel::termsPerBlock / tileDepth;
  return schedule;
}

/// A rough model of the time. The blocks of one multiprocessor share its FMAs and loads, and each step waits
/// for memory. One block adds up all parts of a split sum. The extents are constants.
int64_t costOf(const GemmSchedule& schedule, const GemmShape& shape) {
  const Tile& tile = schedule.tile;
  const int64_t speed = schedule.unit != nullptr && schedule.unit->family != MatrixUnit::Family::Dot
                            ? tuning::speedOfMatrixUnit
                            : 1;
  const int64_t blockCost =
      tile.rows * tile.columns / speed + tuning::costOfLoad * (tile.rows + tile.columns);
  const int64_t blocksEach =
      ceilDiv((blocksOf(shape, tile) * schedule.splits).fixed(), tuning::multiprocessors);
  const int64_t stepCost = blocksEach * blockCost + tuning::costOfLatency;
  const int64_t partCost = tuning::costOfLoad * tile.rows * tile.columns * int64_t{sizeof(float)} / lineBytes;
  return (schedule.steps.fixed() + tuning::stepsOfOverhead) * stepCost +
         (schedule.splits != 1 ? tuning::costOfMeeting + schedule.splits.fixed() * partCost : 0);
}

/// Each tile with its best split, the cheapest first. The extents are constants.
std::vector<GemmSchedule> rankTiles(GemmSchedule schedule, const GemmShape& shape) {
  auto cost = [&](const GemmSchedule& other) { return costOf(other, shape); };
  std::vector<GemmSchedule> ranked;
  for (const Tile& tile : tuning::tiles) {
    // One thread's FMAs would gain nothing from a larger tile but more registers.
    if (tile.rows * tile.columns > tuning::largestTileOfThreads &&
        (schedule.unit == nullptr || schedule.unit->family == MatrixUnit::Family::Dot))
      continue;
    schedule.tile = tile;
    const int64_t mostSplits =
        blocksOf(shape, tile).fixed() < tuning::multiprocessors ? tuning::mostSplits : 1;
    GemmSchedule& best = ranked.emplace_back(withSplits(schedule, shape, 1));
    for (int64_t splits = 2; splits <= mostSplits; ++splits)
      best = std::ranges::min(best, withSplits(schedule, shape, splits), {}, cost);
  }
  std::ranges::stable_sort(ranked, {}, cost);
  return ranked;
}

/// A schedule that was chosen for the `nominal` shape, for every size of the symbolic `shape`. A split only
/// serves to fill the GPU, so a larger product has fewer parts, and its partial sums take little memory.
GemmSchedule forEverySize(const GemmSchedule& schedule, const GemmShape& nominal, const GemmShape& shape) {
  if (schedule.splits == 1) return withSplits(schedule, shape, 1);
  const Extent enough = min(schedule.splits * blocksOf(nominal, schedule.tile), tuning::mostBlocksToSplit);
  const Extent parts = ceilDiv(enough, max(blocksOf(shape, schedule.tile), 1));
  return withSplits(schedule, shape, max(min(parts, schedule.splits), 1));
}

/// What a matmul's symbolic depth and columns have to be multiples of, for its operands to be loaded in runs.
Multiples wantedBy(const kernel::Contraction& contraction, const GemmShape& shape) {
  const auto bitsOf = [](const kernel::Accessor& operand) {
    return kernel::bitsOf(storedElement(operand.value).type());
  };
  Multiples wanted{.factor = 128 / std::min({bitsOf(contraction.lhs), bitsOf(contraction.rhs), 32})};
  for (const Extent& length : {shape.depth, shape.columns}) {
    if (!length.isConstant() && wanted.widthFor(length, wanted.factor) < wanted.factor)
      wanted.lengths.push_back(length);
  }
  return wanted;
}

/// As many stages as are wanted, are of use, and fit into a block's shared memory.
int64_t stagesOf(const GemmSchedule& schedule, const Architecture& arch, const Variation& variation) {
  if (!arch.copiesDirectly()) return 1;
  const int64_t fitting =
      tuning::mostSharedBytes / ((schedule.tile.rows + schedule.tile.columns) * lineBytes);
  return std::min({variation.stages, fitting, std::max<int64_t>(nominalSize(schedule.steps), 2)});
}

}  // namespace

GemmSchedule chooseUnit(const kernel::Accessor& lhs, const kernel::Accessor& rhs, Precision precision,
                        const Architecture& arch) {
  // A model that is stored in halves gets their unit, if that is exact.
  const Type stored = lhs.narrow ? lhs.narrow.type() : withoutWidening(lhs.value).type();
  if (precision == Precision::F32 && isFloat(stored) && bitsOf(stored) == 16 &&
      stored == withoutWidening(rhs.value).type()) {
    const MatrixUnit* unit = matrixUnitOf(arch, stored == Type::F16 ? Precision::F16 : Precision::BF16);
    return {.unit = unit != nullptr && !unit->flushesSubnormals ? unit : nullptr};
  }
  const MatrixUnit* unit = matrixUnitOf(arch, precision);
  return {.unit = unit, .operands = unit != nullptr ? precision : Precision::F32};
}

int64_t epilogueWidth(const kernel::Kernel& kernel, const GemmShape& shape, const Multiples& wanted) {
  const bool strided =
      !shape.alongColumns && kernel.contraction->kind == kernel::Contraction::Kind::TransposedConv;
  const Stage epilogue = withoutLookups(kernel.stages.front());
  if (strided || vectorWidth(epilogue) < 4) return 1;
  // Narrow results get 16 bytes too, except bytes, whose 16 sums would be read from shared memory with
  // conflicts.
  const bool isNarrow = llvm::any_of(
      epilogue.stores, [](const kernel::Store& store) { return bitsOf(store.value.type()) <= 16; });
  return wanted.widthFor(shape.alongColumns ? shape.columns : shape.rows, isNarrow ? 8 : 4);
}

std::optional<GemmSchedule> chooseGemm(const kernel::Kernel& kernel, const Architecture& arch,
                                       const Variation& variation) {
  const GemmShape shape = gemmShapeOf(kernel);
  if ((kernel.contraction->accumulator.type() != Type::F32 && !suitsByteUnits(kernel)) || isThin(shape))
    return std::nullopt;
  const Extents extents{shape.batches, shape.rows, shape.columns, shape.depth};
  const Shape sizes = extents.nominal();
  const GemmShape nominal{sizes[0], sizes[1], sizes[2], sizes[3]};
  const kernel::Contraction& contraction = *kernel.contraction;
  GemmSchedule schedule = contraction.accumulator.type() == Type::I32
                              ? GemmSchedule{.unit = byteUnitOf(arch)}
                              : chooseUnit(contraction.lhs, contraction.rhs, contraction.precision, arch);
  schedule = rankTiles(schedule, nominal).at(variation.tileRank);
  // With blocks enough for several rounds, a split would only add traffic.
  if (variation.work != Variation::Work::Usual &&
      blocksOf(nominal, schedule.tile).fixed() < tuning::mostBlocksToSplit)
    schedule = withSplits(schedule, nominal, variation.scaleSharers(schedule.splits));
  schedule.stages = stagesOf(schedule, arch, variation);
  if (!extents.isConstant()) schedule = forEverySize(schedule, nominal, shape);
  schedule.wanted = wantedBy(*kernel.contraction, shape);
  schedule.width = epilogueWidth(kernel, shape, schedule.wanted);
  return schedule;
}

}  // namespace warpweld::gpu
