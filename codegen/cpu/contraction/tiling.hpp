#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "codegen/cpu/contraction/launches.hpp"

/// Register tiles, and the loops that cover a problem with them.
namespace warpweld::cpu::contraction {

/// A register tile: the `rows` by `width` sums that the innermost loop keeps in registers. Each step
/// multiplies one broadcast element for each row by vectors of `width` elements in all.
struct Tile {
  int64_t rows = 1;
  int64_t width = 1;
  /// The estimated cycles to cover the whole Area with this tile, for each step of the sums.
  double cost = 0;
};

/// The matrix of sums that is to be covered with tiles, and the limits on their shape.
struct Area {
  int64_t rows = 1;
  int64_t width = 1;
  /// Whether what remains of the width gets a narrower tile. Otherwise the last tile overlaps.
  bool narrowTail = true;
  /// The distance in memory from one row's broadcast element to the next row's.
  int64_t rowBytes = 0;
  int64_t mostVectors = 8;
  /// Whether `rows` or `width` is only the nominal value of a symbolic extent.
  bool rowsVary = false;
  bool widthVaries = false;
};

/// The mean number of tiles for a symbolic length whose nominal value is `length`.
double expectedTiles(int64_t length, int64_t tile);

Tile chooseTile(const Machine& machine, kernel::Type type, const Area& area);

/// The tile, no larger than `tile`, with which `threads` threads finish `areas` such Areas soonest, if each
/// tile is a task. A smaller tile is less efficient, but may leave fewer threads idle.
Tile shrinkTile(const Tile& tile, int64_t lanes, const Area& area, int64_t areas, int64_t threads);

/// Covers `width` elements with registers of `lanes`. Returns each register's offsets: a lane variable plus a
/// constant.
Exprs registersOver(kernel::Context& context, int64_t width, int64_t lanes);

/// The unroll factor for a tile's loop over `channels`. Without unrolling, counting and prefetching are a
/// fifth of the instructions, which shows on a core that is shared with another thread.
int64_t channelsPerTurn(const Machine& machine, int64_t channels);

/// Unrolls the sum of the products of `input` and `weight` over `step` into a loop over `turn`, whose extent
/// divides that of `step`. Returns the terms of one iteration. Only one prefetch for each cache line is kept.
llvm::SmallVector<Expr> unrolledProducts(const Problem& problem, Expr input, Expr weight, Expr step,
                                         Expr turn);

/// A loop variable with the trip count `count`, which is from 1 to `most` and may be known only at run time.
Expr countTo(Expr count, int64_t most);

/// A loop variable over the elements of piece number `piece`, when `total` elements are cut into pieces of
/// `size`. The last piece may be shorter.
Expr loopOverPiece(Expr piece, const Extent& size, const Extent& total);

/// Builds the loop over panels: groups of `width` of the `total` columns, the last of which may be narrower.
/// Calls `body(panel, width, loop)` once for the full panels and once for a narrower one. If `only` is set,
/// the code runs just that panel. `loop` is the variable of the loop around the body, or the constant 0. With
/// a symbolic total all panels are full, and overlap as `PanelOrder::firstColumn` says.
Block forPanels(kernel::Context& context, const Extent& total, int64_t width, Expr only,
                llvm::function_ref<Block(Expr panel, int64_t width, Expr loop)> body);

/// A partition of the output pixels into blocks, each the work of one task. A block is made of whole tiles,
/// and a tile is `tileLength` pixels along the last axis.
class Blocks {
 public:
  /// Where the last axis is symbolic, it may be shorter than a tile. Its one tile then starts at 0.
  /// A block gets about `pixels` pixels, and about `rows` or more
  /// along the axis before the last.
  Blocks(const Problem& problem, int64_t tileLength, int64_t pixels, int64_t rows);

  Extent count() const { return counts_.product(); }
  /// The trip counts of the loops of a full block.
  const Extents& sizes() const { return sizes_; }
  /// The largest extent of a block along each axis, in pixels.
  Shape extents() const;

  /// The loops over the tiles of one block.
  struct Walk {
    /// No pixel of the block lies before this.
    Exprs origin;
    /// The loop variables, and the first pixel of the current tile.
    Exprs loops;
    Exprs position;
    /// The pixels along each axis that the tiles cover, from `origin` on. Null where that axis is constant.
    Exprs covered;
  };
  Walk walk(Expr block) const;

 private:
  int64_t tileLength_;

  Extents pixels_;
  /// For each axis: its extent, a block's extent, and the number of blocks. The last axis counts in tiles.
  Extents totals_;
  Extents sizes_;
  Extents counts_;
};

}  // namespace warpweld::cpu::contraction
