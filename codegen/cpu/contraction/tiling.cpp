#include "codegen/cpu/contraction/tiling.hpp"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <limits>

#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

/// The estimated cost of one step of a tile's loop. A vector comes from the L2 cache, and a broadcast from
/// L1.
double stepCost(int64_t rows, int64_t vectors) {
  if (vectors == 0) return 0;
  const int64_t bound = std::max({rows * vectors, rows + vectors, tuning::sumsInFlight});
  return static_cast<double>(bound) + 0.1 * static_cast<double>(rows) +
         0.5 * static_cast<double>(vectors + 1);
}

}  // namespace

double expectedTiles(int64_t length, int64_t tile) {
  return (static_cast<double>(length) + static_cast<double>(tile - 1) / 2) / static_cast<double>(tile);
}

Tile chooseTile(const Machine& machine, kernel::Type type, const Area& area) {
  const int64_t lanes = vectorLanes(machine, type);
  const int64_t total = ceilDiv(area.width, lanes);
  // Registers for broadcasts, and for a product where there is no FMA. With none to spare, LLVM spills sums.
  const int64_t spare = machine.vectorRegisters / 8;
  const bool aliases = area.rowBytes != 0 && area.rowBytes % tuning::aliasingBytes == 0;

  const int64_t streams = area.width < lanes ? tuning::mostShortTileRows : tuning::mostTileRows;
  const int64_t rowLimit = std::min(area.rows, aliases ? tuning::cacheWays : streams);
  const int64_t fewestRows = area.rowsVary ? std::min(rowLimit, tuning::fewestSymbolicRows) : 1;
  Tile best{.cost = std::numeric_limits<double>::infinity()};
  for (int64_t vectors = 1; vectors <= std::min(total, area.mostVectors); ++vectors) {
    for (int64_t rows = fewestRows;
         rows <= rowLimit && (rows + 1) * vectors + spare <= machine.vectorRegisters; ++rows) {
      const int64_t whole = area.narrowTail ? total / vectors : ceilDiv(total, vectors);
      const double tail = area.narrowTail ? stepCost(rows, total % vectors) : 0;
      const double across =
          area.widthVaries ? expectedTiles(area.width, vectors * lanes) : static_cast<double>(whole);
      const double down =
          area.rowsVary ? expectedTiles(area.rows, rows) : static_cast<double>(ceilDiv(area.rows, rows));
      const double cost = down * (across * stepCost(rows, vectors) + tail);
      if (cost < best.cost)
        best = {rows, area.widthVaries ? vectors * lanes : std::min(vectors * lanes, area.width), cost};
    }
  }
  return best;
}

Tile shrinkTile(const Tile& tile, int64_t lanes, const Area& area, int64_t areas, int64_t threads) {
  if (area.rowsVary || area.widthVaries) return tile;
  const auto timeOf = [&](const Tile& one) {
    const int64_t tasks = areas * ceilDiv(area.rows, one.rows) * ceilDiv(area.width, one.width);
    return static_cast<double>(ceilDiv(tasks, threads)) * stepCost(one.rows, ceilDiv(one.width, lanes));
  };
  Tile best = tile;
  for (int64_t vectors = ceilDiv(tile.width, lanes); vectors > 0; --vectors) {
    for (int64_t rows = tile.rows; rows > 0; --rows) {
      const Tile smaller{rows, std::min(vectors * lanes, tile.width), tile.cost};
      if (timeOf(smaller) < timeOf(best)) best = smaller;
    }
  }
  return best;
}

Exprs registersOver(kernel::Context& context, int64_t width, int64_t lanes) {
  Exprs offsets;
  const Expr lane = context.lane(lanes);
  for (int64_t at = 0; at < width; at += lanes)
    offsets.push_back((at + lanes <= width ? lane : context.lane(width - at)) + at);
  return offsets;
}

int64_t channelsPerTurn(const Machine& machine, int64_t channels) {
  // On AArch64, LLVM moves the loads of all unrolled steps to the front, where they spill. Without FMA, the
  // products spill.
  const bool wouldSpill = !machine.isX86 || !machine.hasFma;
  const bool suitsChannels = channels >= tuning::manyChannels && channels % tuning::channelsPerTurn == 0;
  return suitsChannels && !wouldSpill ? tuning::channelsPerTurn : 1;
}

llvm::SmallVector<Expr> unrolledProducts(const Problem& problem, Expr input, Expr weight, Expr step,
                                         Expr turn) {
  const int64_t count = step.extent() / turn.extent();
  llvm::SmallVector<Expr> terms;
  for (int64_t i = 0; i < count; ++i) {
    auto thinned = [&](Expr factor) {
      if (factor.op() != kernel::Op::Prefetch) return factor;
      const int64_t line = static_cast<int64_t>(cacheLineBytes) / bytesOf(factor.type());
      const int64_t stride = kernel::strideOf(factor.operand(1), step).value_or(0);
      return stride > 0 && stride < line && i % (line / stride) != 0 ? factor.operand(0) : factor;
    };
    terms.push_back(
        kernel::Substitution(step, turn * count + i)(problem.product(thinned(input), thinned(weight))));
  }
  return terms;
}

Expr countTo(Expr count, int64_t most) {
  return count.isConstant() ? count.context().variable("i", count.integer())
                            : count.context().variable("i", most, count);
}

Expr loopOverPiece(Expr piece, const Extent& size, const Extent& total) {
  if (size == 1) return piece.context().index(0);
  return countTo(binary(kernel::Op::Min, total - piece * size, size), size.range().high);
}

Block forPanels(kernel::Context& context, const Extent& columns, int64_t width, Expr only,
                llvm::function_ref<Block(Expr panel, int64_t width, Expr loop)> body) {
  const Expr none = context.index(0);
  if (!columns.isConstant()) {
    const Expr panel = only ? none : context.variable("panel", ceilDiv(columns, width));
    return loops(panel, body(only ? only : panel, width, panel));
  }
  const int64_t total = columns.fixed();
  const int64_t whole = total / width;
  const Expr loop = only ? none : context.variable("panel", whole);
  Block block = only ? when(only < whole, body(only, width, none)) : loops(loop, body(loop, width, loop));
  if (total % width != 0)
    append(block,
           when(only ? only >= whole : context.boolean(true), body(none + whole, total % width, none)));
  return block;
}

Blocks::Blocks(const Problem& problem, int64_t tileLength, int64_t pixels, int64_t rows)
    : tileLength_(tileLength), pixels_(lengthsOf(problem.outputs())), totals_(pixels_) {
  totals_.back() = ceilDiv(totals_.back(), tileLength);
  sizes_ = counts_ = totals_;
  const size_t last = totals_.size() - 1;
  rows = last > 0 ? std::min(rows, nominalSize(totals_[last - 1])) : 1;
  int64_t left = std::max(pixels / tileLength, rows);
  for (size_t i = last + 1; i-- > 0;) {
    int64_t wanted = std::max<int64_t>(i == last ? left / rows : left, 1);
    if (!totals_[i].isConstant()) wanted = std::min(wanted, tuning::blockHeadroom * nominalSize(totals_[i]));
    counts_[i] = ceilDiv(totals_[i], wanted);
    sizes_[i] = min(ceilDiv(totals_[i], counts_[i]), wanted);
    left /= nominalSize(sizes_[i]);
  }
}

Shape Blocks::extents() const {
  Shape extents;
  for (const Extent& size : sizes_) extents.push_back(size.range().high);
  extents.back() *= tileLength_;
  if (pixels_.back().isConstant()) extents.back() = std::min(extents.back(), pixels_.back().fixed());
  return extents;
}

Blocks::Walk Blocks::walk(Expr block) const {
  Walk walk;
  for (const auto [piece, size, total] :
       llvm::zip_equal(kernel::delinearize(block, counts_), sizes_, totals_)) {
    walk.origin.push_back(piece * size);
    walk.loops.push_back(loopOverPiece(piece, size, total));
    walk.position.push_back(walk.origin.back() + walk.loops.back());
    walk.covered.push_back(total.isConstant() ? Expr() : binary(kernel::Op::Min, total - piece * size, size));
  }
  const Extent row = pixels_.back();
  if (walk.covered.back()) walk.covered.back() = walk.covered.back() * tileLength_;
  const bool overlaps = !row.isConstant() || row.fixed() % tileLength_ != 0;
  for (Expr* tile : {&walk.origin.back(), &walk.position.back()})
    *tile = overlaps ? pieceStartFromZero(*tile, tileLength_, row) : *tile * tileLength_;
  return walk;
}

}  // namespace warpweld::cpu::contraction
