#include "codegen/gpu/schedule/gemm.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "codegen/gpu/fields.hpp"
#include "codegen/gpu/schedule/main_loop.hpp"
#include "codegen/kernel/zero_point.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

using kernel::Store;

/// The global memory in which the blocks of a split sum meet.
struct Meeting {
  /// For each tile and part, the sums of all threads, interleaved in vectors of 4.
  int parts = 0;
  /// For each tile, how many of its blocks have stored their sums.
  int counters = 0;
};

/// Only the block that finishes last goes on, with the whole sums. It adds the parts in their order, its own
/// among them, so the result does not depend on which block that is.
void writeMeeting(Writer& writer, const Multiplier& multiplier, const Meeting& meeting, Expr tile,
                  Expr split) {
  const int64_t size = multiplier.tile().rows * multiplier.tile().columns;
  const Expr splits = writer.context().index(split.length());
  const std::string isLast = writer.nameOf(writer.addShared("isLast", Type::I32, 1));
  const std::string count = writer.value(splits);
  const std::string number = writer.value(tile);
  const std::string own = writer.value(split);
  const std::string vector = std::format("{{number}} * {}", writer.threads());
  writer.openIf(splits > 1);
  writer.line(std::format("auto* const parts = {} + {} * {} * {} + thread * 4;",
                          writer.nameOfWritten(meeting.parts), number, count, size));
  multiplier.forEachSum(writer,
                        std::format("ww_publish(parts + {} * {} + {}, &sums{{at}});", own, size, vector), 4);
  writer.line("__threadfence();");
  writer.barrier();
  // The last increment wraps to zero, ready for the next launch.
  writer.line(
      fillIn("if (thread == 0) *{isLast} = atomicInc({counters} + {tile}, {count} - 1) == {count} - 1;",
             {{"isLast", isLast},
              {"counters", writer.nameOfWritten(meeting.counters)},
              {"tile", number},
              {"count", count}}));
  writer.barrier();
  writer.line(std::format("if (!*{}) return;\n__threadfence();", isLast));
  multiplier.forEachSum(writer, "sums{at} = 0;");
  writer.open(std::format("#pragma unroll 2\nfor (int part = 0; part < {}; ++part)", count));
  multiplier.forEachSum(writer, std::format("ww_collect(&sums{{at}}, parts + part * {} + {});", size, vector),
                        4);
  writer.close(2);
}

}  // namespace

void writeEpilogue(Writer& writer, const kernel::Kernel& kernel, const Gemm& gemm,
                   const Multiplier& multiplier, const BlockPlace& block, int64_t widest) {
  const Tile& tile = multiplier.tile();
  kernel::Context& context = writer.context();
  const bool byColumns = gemm.alongColumns;
  const auto [slowSide, fastSide] =
      byColumns ? std::pair(tile.rows, tile.columns) : std::pair(tile.columns, tile.rows);
  const auto [slowExtent, fastExtent] =
      byColumns ? std::pair(gemm.rows, gemm.columns) : std::pair(gemm.columns, gemm.rows);
  // A large tile passes in bands, so that it needs no more shared memory than the main loop. Padding spreads
  // the writes over the banks.
  const int64_t bandSide = std::min(slowSide, tuning::sumsEachBand / fastSide);
  const int64_t pitch = fastSide + 4;
  const int sums = writer.addShared("result", multiplier.sumType(), bandSide * pitch);
  const Expr band = context.variable("band", slowSide / bandSide);
  writer.openLoop(band);
  if (!band.isConstant()) writer.forbidUnrolling();
  const std::string slowOfSum = byColumns ? "{row}" : "{column}";
  multiplier.forEachSum(
      writer, std::format("{}{}[{} % {} * {} + {}] = sums{{at}};",
                          band.isConstant()
                              ? ""
                              : std::format("if ({} / {} == {}) ", slowOfSum, bandSide, writer.value(band)),
                          writer.nameOf(sums), slowOfSum, bandSide, pitch, byColumns ? "{column}" : "{row}"));
  writer.barrier();

  const int64_t width = writer.known().widthFor(fastExtent, widest);
  const Expr number = context.variable("i", bandSide * fastSide / width);
  const Expr slowInBand = floorDiv(number, fastSide / width);
  const Expr fastInTile = floorMod(number, fastSide / width);
  const Expr slowAt =
      (byColumns ? block.rowTile : block.columnTile) * slowSide + band * bandSide + slowInBand;
  const Expr fastAt = (byColumns ? block.columnTile : block.rowTile) * (fastSide / width) + fastInTile;
  const Expr slow = context.variable(byColumns ? "row" : "column", slowExtent);
  const Expr fast = context.variable(byColumns ? "column" : "row", floorDiv(fastExtent, width));

  const Stage epilogue = withoutLookups(kernel.stages.front());
  std::vector<Store> stores;
  Expr inside;
  for (int64_t i = 0; i < width; ++i) {
    const Gemm::Place place = byColumns ? gemm.place(block.batch, slow, fast * width + i)
                                        : gemm.place(block.batch, fast * width + i, slow);
    kernel::Substitution substitution(
        kernel.contraction->accumulator,
        load(multiplier.sumType(), sums, slowInBand * pitch + fastInTile * width + i));
    for (const auto [variable, coordinate] : llvm::zip_equal(kernel.contraction->variables, place.index))
      substitution.set(variable, coordinate);
    Stage copy = epilogue;
    rewrite(copy, substitution);
    llvm::append_range(stores, copy.stores);
    inside = place.inside;
  }
  writer.openLoop(number, writer.thread());
  writer.openIf((slowAt < slow.length()) & (fastAt < fast.length()));
  writer.bind(slow, slowAt);
  writer.bind(fast, fastAt);
  writer.openIf(inside);
  writer.openPinned();
  writer.store(stores);
  writer.close(4);
  if (!band.isConstant()) writer.barrier();
  writer.close();
}

std::string describe(const GemmSchedule& schedule) {
  std::string text =
      std::format("GEMM in tiles of {}x{}x{} on {}", schedule.tile.rows, schedule.tile.columns,
                  tileDepthOf(schedule.unit), schedule.unit != nullptr ? schedule.unit->name : "FMAs");
  if (schedule.stages > 1) text += std::format(", {} stages", schedule.stages);
  if (schedule.stepsPerBlock > 0) text += ", summed in blocks";
  if (schedule.splits != 1) text += std::format(", split {} ways", describe(schedule.splits));
  return text;
}

KernelSource writeGemm(kernel::Kernel& kernel, const GemmSchedule& schedule, const Architecture& arch) {
  kernel::Context& context = *kernel.context;
  takeZeroPoint(kernel);
  const Gemm gemm = asGemm(kernel);
  const Tile& tile = schedule.tile;
  const std::unique_ptr<Multiplier> multiplier = makeMultiplier(tile, schedule.unit, arch);
  const Expr split = context.variable("split", schedule.splits);
  const BlockPlace block{context.variable("batch", gemm.batches),
                         context.variable("rowTile", ceilDiv(gemm.rows, tile.rows)),
                         context.variable("columnTile", ceilDiv(gemm.columns, tile.columns))};
  const std::array<Expr, 4> digits{split, block.batch, block.rowTile, block.columnTile};
  const Extent tiles = tripsOf(llvm::ArrayRef(digits).drop_front());
  Meeting meeting;
  if (!split.isConstant()) {
    const Extent mostTiles = min(tiles, tuning::mostBlocksToSplit);
    meeting = {kernel.addBuffer(kernel::Buffer::Kind::Temporary, multiplier->sumType(),
                                mostTiles * schedule.splits * (tile.rows * tile.columns)),
               kernel.addBuffer(kernel::Buffer::Kind::Counters, Type::U32, tuning::mostBlocksToSplit)};
  }

  Writer writer(kernel, arch, tile.threads);
  for (const Condition& condition : Condition().splitBy(schedule.wanted)) {
    const Expr position = writer.beginPart(tripsOf(digits), describe(schedule), condition);
    writer.bindAll(digits, position);
    writeMainLoop(writer, *multiplier,
                  {.lhs = {gemm.lhs, block.batch, block.rowTile, tile.rows, gemm.rows},
                   .rhs = {gemm.rhs, block.batch, block.columnTile, tile.columns, gemm.columns},
                   .depth = gemm.depth,
                   .firstStep = split * schedule.steps,
                   .steps = schedule.steps,
                   .stages = schedule.stages,
                   .stepsPerBlock = schedule.stepsPerBlock});
    if (!split.isConstant()) writeMeeting(writer, *multiplier, meeting, floorMod(position, tiles), split);
    writeEpilogue(writer, kernel, gemm, *multiplier, block, schedule.width);
  }
  return writer.finish();
}

}  // namespace warpweld::gpu
