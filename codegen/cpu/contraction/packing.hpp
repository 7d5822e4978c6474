#pragma once

#include "codegen/cpu/contraction/launches.hpp"

namespace warpweld::cpu::contraction {

/// The layout of packed weights, in which a tile reads them as one stream: [outer][panel][steps...][width]. A
/// panel is `width` consecutive values of `column`, usually filters. `outer`, `column` and `steps` are
/// variables.
struct PanelOrder {
  Expr outer;
  Expr column;
  Exprs steps;
  int64_t width = 1;

  Extent panels() const { return ceilDiv(column.length(), width); }
  Extent panelSize() const { return tripsOf(steps) * width; }
  Extent size() const { return outer.length() * panels() * panelSize(); }
  /// With a symbolic number of columns the last panel moves back, and if they do not fill one panel, the last
  /// column is repeated.
  Expr firstColumn(Expr panel) const {
    return column.isSymbolic() ? pieceStartFromZero(panel, width, column.length()) : panel * width;
  }
  Expr columnAt(Expr panel, Expr offset) const {
    const Expr at = firstColumn(panel) + offset;
    return column.isSymbolic() ? binary(kernel::Op::Min, at, column.length() - 1) : at;
  }
  /// The place of a weight, at the current values of `steps`.
  Expr index(Expr atOuter, Expr panel, Expr offset) const;
};

/// Whether the weights can be packed at compile time.
bool isPackable(const Problem& problem);

/// The weights in a PanelOrder: in a Table if `isPackable`, and else in a Temporary that a new launch fills.
///
/// A table keeps the type that the weights are stored in, and a tile widens or dequantizes what it loads.
/// With `expands` that is done beforehand, which pays where many tiles read each weight. Quantised weights
/// are then expanded in each run, so that they stay small in memory.
class PackedWeights {
 public:
  PackedWeights(Launches& launches, const Problem& problem, PanelOrder order, bool expands);

  /// The weight at the current values of the order's steps.
  Expr at(Expr outer, Expr panel, Expr offset) const;
  /// The buffer, if it has one element for each weight.
  std::optional<int> buffer() const { return hasFourBits_ ? std::nullopt : std::optional(buffer_); }

 private:
  /// Adds a launch that fills a temporary with `weightAt(panel, offset)`, and makes that the packed weights.
  void packWhileRunning(Launches& launches, llvm::function_ref<Expr(Expr, Expr)> weightAt);

  PanelOrder order_;
  int buffer_ = 0;
  /// The weight, and the part of it that the buffer holds.
  Expr weight_;
  Expr stored_;
  bool hasFourBits_ = false;
};

/// Prefetches the next panel of weights, which starts at index `next`, a little at a time. The tiles make
/// `passes` passes over the current panel, of `steps` steps each; `pass` and `step` are the current ones.
struct PanelPrefetch {
  int buffer = 0;
  Expr next;
  Expr pass;
  int64_t passes = 1;
  Expr step;
  int64_t steps = 1;
  int64_t width = 1;

  /// Adds the prefetches to `row`, the loads of the weights for the current step.
  void attach(const Launches& launches, llvm::MutableArrayRef<Expr> row) const;
};

}  // namespace warpweld::cpu::contraction
