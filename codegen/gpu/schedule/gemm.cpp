#include "codegen/gpu/schedule/gemm.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "codegen/gpu/schedule/implicit_gemm.hpp"
#include "codegen/gpu/schedule/packing.hpp"
#include "codegen/kernel/zero_point.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

using kernel::Store;

/// `count` neighbouring coordinates, starting at run number `run`, held within [0, extent).
struct Run {
  Expr run;
  int64_t count = 1;
  Extent extent = 1;
  Multiples known;

  bool isWhole() const { return known.widthFor(extent, count) == count; }
  Expr inside(int64_t i) const {
    return isWhole() ? run < floorDiv(extent, count) : run * count + i < extent;
  }
  Expr at(int64_t i) const {
    // Clamping a whole run keeps it aligned.
    if (isWhole()) return clamp(run, 0, floorDiv(extent, count) - 1) * count + i;
    return clamp(run * count + i, 0, extent - 1);
  }
};

/// Brings one operand's tiles from global memory, through registers, into two shared buffers in turn.
class TileLoader {
 public:
  /// The tile is number `tile` of those of `lines` rows or columns, of which there are `extent`.
  struct Lines {
    Expr tile;
    int64_t lines = 0;
    Extent extent;
  };

  TileLoader(Writer& writer, const Multiplier& multiplier, std::string_view name, Lines lines)
      : writer_(writer),
        multiplier_(multiplier),
        lines_(lines),
        layout_(multiplier.layoutOf(lines.lines)),
        shared_(writer.addShared(name, multiplier.type(), 2 * layout_.size)) {}

  std::string address(Expr turn) {
    return std::format("{} + {}", writer_.nameOf(shared_), writer_.value(turn * layout_.size));
  }

  /// Works out what this thread moves of the tile number `step` along the depth.
  void plan(const Gemm::Operand& operand, Expr batch, Expr step, const Extent& depth) {
    const Expr zero = writer_.context().index(0);
    const Type stored = storedElement(operand.at(batch, zero, zero).value).type();
    // A run is what one access moves: 4 elements, or up to 16 bytes of narrow ones if that leaves no thread
    // idle.
    const int64_t elementsEachThread = lines_.lines * multiplier_.depth() / writer_.threads();
    const int64_t width = std::max<int64_t>(
        std::min<int64_t>({128 / kernel::bitsOf(stored), elementsEachThread, lines_.lines}), 4);
    const int64_t runsEachLine = (operand.alongDepth ? multiplier_.depth() : lines_.lines) / width;
    const int64_t runs = lines_.lines * multiplier_.depth() / width;
    active_ = writer_.thread() < runs;
    for (int64_t first = 0; first < runs; first += writer_.threads()) {
      const Expr number = writer_.thread() + first;
      const Expr fast = floorMod(number, runsEachLine);
      const Expr slow = floorDiv(number, runsEachLine);
      const Run line = operand.alongDepth
                           ? Run{lines_.tile * lines_.lines + slow, 1, lines_.extent}
                           : Run{lines_.tile * runsEachLine + fast, width, lines_.extent, writer_.known()};
      const Run along = operand.alongDepth ? Run{step * runsEachLine + fast, width, depth, writer_.known()}
                                           : Run{step * multiplier_.depth() + slow, 1, depth};
      for (int64_t i = 0; i < width; ++i) {
        const int64_t k = operand.alongDepth ? i : 0;
        const Gemm::Element element = operand.at(batch, line.at(i - k), along.at(k));
        const Expr offset = operand.alongDepth ? slow * layout_.line + (fast * width + i) * layout_.along
                                               : (fast * width + i) * layout_.line + slow * layout_.along;
        moves_.push_back({active_ & along.inside(k) & element.inside, element.value, offset});
      }
    }
    Type widest = storedElement(moves_.front().value).type();
    if (llvm::any_of(moves_, [&](const Move& move) { return storedElement(move.value).type() != widest; }))
      widest = Type::F32;
    registers_ = writer_.addRegisters("fetched", widest, std::ssize(moves_));
    type_ = widest;
    padding_ = operand.padding;
  }

  /// Only issues the loads, under their conditions: nothing waits for them until `stash`.
  void fetch() {
    if (padding_) {
      std::vector<Store> stores;
      for (size_t i = 0; i < moves_.size(); ++i) stores.push_back({registers_, slot(i), padding_});
      writer_.openPinned();
      writer_.store(stores);
      writer_.close();
    }
    std::map<Expr, std::vector<Store>, kernel::ById> byCondition;
    for (const auto [i, move] : llvm::enumerate(moves_))
      byCondition[move.inside].push_back({registers_, slot(i), fetched(move)});
    for (const auto& [condition, stores] : byCondition) {
      writer_.openIf(condition);
      if (const Expr first = stores.front().value; first.op() == Op::Load) writer_.value(first.operand(0));
      writer_.openPinned();
      writer_.store(stores);
      writer_.close(2);
    }
  }

  /// Copies the fetched registers into shared buffer number `turn`.
  void stash(Expr turn) {
    std::vector<Store> stores;
    for (const auto [i, move] : llvm::enumerate(moves_)) {
      const Expr held = load(type_, registers_, slot(i));
      const Expr value =
          fetched(move) == move.value ? held : kernel::Substitution(fetched(move), held)(move.value);
      stores.push_back(
          {shared_, turn * layout_.size + move.offset,
           type_ == multiplier_.type() && type_ != Type::F32 ? held : cast(multiplier_.type(), value)});
    }
    writer_.openIf(active_);
    writer_.openPinned();
    writer_.store(stores);
    writer_.close(2);
  }

 private:
  struct Move {
    Expr inside;
    Expr value;
    Expr offset;
  };

  Expr slot(size_t i) const { return writer_.context().index(static_cast<int64_t>(i)); }
  Expr fetched(const Move& move) const {
    return storedElement(move.value).type() == type_ ? storedElement(move.value) : move.value;
  }

  Writer& writer_;
  const Multiplier& multiplier_;
  Lines lines_;
  TileLayout layout_;
  int shared_;
  int registers_ = 0;
  Type type_ = Type::F32;
  Expr padding_;
  Expr active_;
  std::vector<Move> moves_;
};

/// A block's coordinates: its part of the depth, its batch and its tile.
struct BlockPlace {
  Expr split;
  Expr batch;
  Expr rowTile;
  Expr columnTile;
};

/// Each turn of the loop fetches one pair of tiles while it multiplies the pair before.
void writeMainLoop(Writer& writer, const Gemm& gemm, const GemmSchedule& schedule,
                   const Multiplier& multiplier, const BlockPlace& block) {
  TileLoader lhs(writer, multiplier, "lhs", {block.rowTile, schedule.tile.rows, gemm.rows});
  TileLoader rhs(writer, multiplier, "rhs", {block.columnTile, schedule.tile.columns, gemm.columns});
  multiplier.declareSums(writer);
  const bool inBlocks = schedule.stepsPerBlock > 0;
  if (inBlocks) multiplier.declareArray(writer, "totals");
  const Expr turn = writer.context().variable("turn", schedule.steps + 1);
  const Expr step = writer.context().variable("step", schedule.steps);
  writer.openLoop(turn);
  lhs.plan(gemm.lhs, block.batch, block.split * schedule.steps + step, gemm.depth);
  rhs.plan(gemm.rhs, block.batch, block.split * schedule.steps + step, gemm.depth);

  writer.openIf(turn < schedule.steps);
  writer.bind(step, turn);
  lhs.fetch();
  rhs.fetch();
  writer.close();

  writer.openIf(turn > 0);
  const std::string left = lhs.address(floorMod(turn + 1, 2));
  const std::string right = rhs.address(floorMod(turn + 1, 2));
  multiplier.multiply(writer, left, right);
  if (inBlocks) {
    writer.openIf(equal(floorMod(turn, schedule.stepsPerBlock), writer.context().index(0)));
    multiplier.moveInto(writer, "sums", "totals");
    writer.close();
  }
  writer.close();

  writer.openIf(turn < schedule.steps);
  lhs.stash(floorMod(turn, 2));
  rhs.stash(floorMod(turn, 2));
  writer.close();
  writer.barrier();
  writer.close();
  if (inBlocks) multiplier.moveInto(writer, "totals", "sums");
}

/// The sums pass through shared memory, so that the epilogue is one short loop with coalesced accesses.
void writeEpilogue(Writer& writer, const Gemm& gemm, const GemmSchedule& schedule,
                   const Multiplier& multiplier, const BlockPlace& block,
                   const kernel::Contraction& contraction, const Stage& epilogue) {
  const Tile& tile = schedule.tile;
  kernel::Context& context = writer.context();
  const bool byColumns = gemm.alongColumns;
  const auto [slowSide, fastSide] =
      byColumns ? std::pair(tile.rows, tile.columns) : std::pair(tile.columns, tile.rows);
  const auto [slowExtent, fastExtent] =
      byColumns ? std::pair(gemm.rows, gemm.columns) : std::pair(gemm.columns, gemm.rows);
  // Padding spreads the writes over the banks. On AMD, two blocks with the largest tile fit into a compute
  // unit's 64 KiB only without it.
  const bool fillsHalfOfShared = slowSide * fastSide * int64_t{sizeof(float)} >= 32 << 10;
  const int64_t pitch = fastSide + (!writer.arch().isCuda() && fillsHalfOfShared ? 0 : 4);
  writer.reuseShared();
  const int sums = writer.addShared("result", multiplier.sumType(), slowSide * pitch);
  multiplier.storeSums(writer, writer.nameOf(sums), byColumns ? TileLayout{pitch, 1} : TileLayout{1, pitch});
  writer.barrier();

  const int64_t width = writer.known().widthFor(fastExtent, schedule.width);
  const Expr number = context.variable("i", slowSide * fastSide / width);
  const Expr slowInTile = floorDiv(number, fastSide / width);
  const Expr fastInTile = floorMod(number, fastSide / width);
  const Expr slowAt = (byColumns ? block.rowTile : block.columnTile) * slowSide + slowInTile;
  const Expr fastAt = (byColumns ? block.columnTile : block.rowTile) * (fastSide / width) + fastInTile;
  const Expr slow = context.variable(byColumns ? "row" : "column", slowExtent);
  const Expr fast = context.variable(byColumns ? "column" : "row", floorDiv(fastExtent, width));

  std::vector<Store> stores;
  Expr inside;
  for (int64_t i = 0; i < width; ++i) {
    const Gemm::Place place = byColumns ? gemm.place(block.batch, slow, fast * width + i)
                                        : gemm.place(block.batch, fast * width + i, slow);
    kernel::Substitution substitution(
        contraction.accumulator,
        load(multiplier.sumType(), sums, slowInTile * pitch + fastInTile * width + i));
    for (const auto [variable, coordinate] : llvm::zip_equal(contraction.variables, place.index))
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
}

}  // namespace

std::string describe(const GemmSchedule& schedule) {
  std::string text =
      std::format("GEMM in tiles of {}x{}x{} on {}", schedule.tile.rows, schedule.tile.columns,
                  tileDepthOf(schedule.unit), schedule.unit != nullptr ? schedule.unit->name : "FMAs");
  if (schedule.stepsPerBlock > 0) text += ", summed in blocks";
  if (schedule.splits != 1) text += std::format(", split {} ways", describe(schedule.splits));
  return text;
}

Stage takeEpilogue(kernel::Kernel& kernel, Expr split) {
  const Expr accumulator = std::exchange(kernel.contraction, std::nullopt)->accumulator;
  Stage& stage = kernel.stages.front();
  stage = withoutLookups(std::move(stage));
  if (split.isConstant()) return std::exchange(kernel.stages, {}).front();

  const Expr part = kernel.context->variable("part", split.length());
  Expr index = kernel.context->index(0);
  for (const Expr variable : stage.variables) index = index * variable.length() + variable;
  const Extent size = tripsOf(stage.variables);
  const int partial =
      kernel.addBuffer(kernel::Buffer::Kind::Temporary, accumulator.type(), split.length() * size);
  kernel::Substitution total(
      accumulator,
      kernel::reduce(
          {Op::Add, like(accumulator, 0), {part}, {load(accumulator.type(), partial, part * size + index)}}));
  rewrite(stage, total);
  return {stage.variables, {{partial, split * size + index, accumulator}}};
}

KernelSource writeGemm(kernel::Kernel& kernel, const GemmSchedule& schedule, const Architecture& arch) {
  kernel::Context& context = *kernel.context;
  takeZeroPoint(kernel);
  const Gemm gemm = asGemm(kernel, schedule.unit);
  const kernel::Contraction contraction = *kernel.contraction;
  const std::unique_ptr<Multiplier> multiplier = makeMultiplier(schedule.tile, schedule.unit, arch);
  const BlockPlace block{context.variable("split", schedule.splits), context.variable("batch", gemm.batches),
                         context.variable("rowTile", ceilDiv(gemm.rows, schedule.tile.rows)),
                         context.variable("columnTile", ceilDiv(gemm.columns, schedule.tile.columns))};
  const Stage epilogue = takeEpilogue(kernel, block.split);

  Writer writer(kernel, arch, schedule.tile.threads);
  const std::array<Expr, 4> digits{block.split, block.batch, block.rowTile, block.columnTile};
  for (const Condition& condition : Condition().splitBy(schedule.wanted)) {
    writer.bindAll(digits, writer.beginPart(tripsOf(digits), describe(schedule), condition));
    writeMainLoop(writer, gemm, schedule, *multiplier, block);
    writeEpilogue(writer, gemm, schedule, *multiplier, block, contraction, epilogue);
  }
  return writer.finish();
}

}  // namespace warpweld::gpu
