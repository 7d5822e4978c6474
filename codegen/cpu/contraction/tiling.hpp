#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "codegen/cpu/contraction/launches.hpp"

/// Register tiles, and the loops that cover a problem with them.
namespace warpweld::cpu::contraction {

/// The sums that one loop keeps in registers: `rows` broadcast elements times a row of `width` lanes.
struct Tile {
  int64_t rows = 1;
  int64_t width = 1;
  /// About the cycles that covering the whole area takes, for each step of the sums.
  double cost = 0;
};

/// What tiles are to cover.
struct Area {
  int64_t rows = 1;
  int64_t width = 1;
  /// Whether what remains of the width gets a narrower tile. Otherwise the last tile overlaps.
  bool narrowTail = true;
  /// The distance in memory from one row's broadcast element to the next row's.
  int64_t rowBytes = 0;
  int64_t mostVectors = 8;
};

Tile chooseTile(const Machine& machine, kernel::Type type, const Area& area);

/// The offsets that cover `width` elements, each with the lanes of at most one register.
Exprs registersOver(kernel::Context& context, int64_t width, int64_t lanes);

/// How many steps of a sum over `channels` one turn of a tile's loop should take. With one, counting and
/// prefetching are a fifth of the instructions, which shows on a core that is shared with another thread.
int64_t channelsPerTurn(const Machine& machine, int64_t channels);

/// The terms of the sum of `a * b` over `step`, as a sum over `turn`, whose extent divides that of `step`.
/// Of a factor's prefetches, one for each cache line remains.
llvm::SmallVector<Expr> unrolledProducts(Expr a, Expr b, Expr step, Expr turn);

/// A variable that stops before `count`, which is from 1 to `most`.
Expr countTo(Expr count, int64_t most);

/// A variable over the members of piece number `piece`, when `total` are cut into pieces of `size`.
Expr memberOf(Expr piece, int64_t size, int64_t total);

/// Cuts `total` columns into panels of `width` and a narrower last one, and calls `body(panel, width, loop)`
/// for each kind. With `only`, the code is for that panel. Without, it is for all, and `loop` is the variable
/// of the loop around the body.
Block forPanels(kernel::Context& context, int64_t total, int64_t width, Expr only,
                llvm::function_ref<Block(Expr panel, int64_t width, Expr loop)> body);

/// Cuts the pixels into blocks of whole tiles, which lie along the last axis.
class Blocks {
 public:
  /// A block has about `pixels`, and at least `rows` along the axis before the last if there are so many.
  Blocks(const Problem& problem, int64_t tileLength, int64_t pixels, int64_t rows);

  int64_t count() const;
  /// A block's most pixels along each axis.
  Shape extents() const;

  struct Walk {
    /// No pixel of the block lies before this.
    Exprs origin;
    /// The loops over the block's tiles, and the first pixel of each.
    Exprs loops;
    Exprs position;
  };
  Walk walk(Expr block) const;

 private:
  int64_t tileLength_;
  Shape pixels_;
  /// The last axis counts tiles.
  Shape totals_;
  Shape sizes_;
  Shape counts_;
};

}  // namespace warpweld::cpu::contraction
