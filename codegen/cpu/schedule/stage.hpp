#pragma once

#include "codegen/cpu/schedule/cost.hpp"
#include "codegen/cpu/schedule/stage_schedule.hpp"
#include "codegen/cpu/schedule/symbolic_loop.hpp"
#include "codegen/cpu/schedule/tables.hpp"

namespace warpweld::cpu {

/// Schedules one stage:
///
///     for outer...                  the first few are the tasks
///       fill the rows that a resize reads, the sums of a block of rows, or the coordinates of a block of
///       points for strip
///         for vector                what the inner loops share, such as a sampler's coordinates
///         for inner...              such as its channels
///           for vector
///             for block of four     where the stage transposes
///               stores
class StageScheduler {
 public:
  StageScheduler(kernel::Kernel& kernel, const Machine& machine, const StageSchedule& schedule,
                 kernel::Stage stage);

  /// If the vectorized loop is long and has borders, returns its interior and its borders as separate stages.
  /// Otherwise returns nothing.
  std::vector<kernel::Stage> cutAtBorders() const;

  /// Plans the loops, and returns the number of tasks.
  Extent plan();
  /// Whether the stage is too little work to wake a thread for.
  bool isSmall() const;
  /// Builds the code of task number `task`. Call `plan` first.
  Block build(kernel::Expr task);

 private:
  using Expr = kernel::Expr;

  CostModel cheapestModel(Expr excluded);
  void unrollNeighbours();
  void unroll(Expr variable);
  std::pair<Expr, Expr> split(Expr whole, const Extent& most);
  Expr blockPoints();
  Expr blockRows();
  void orderLoops();
  void unrollPlanes();

  bool rowSharesReduction() const;
  bool rowLooksUp() const;
  void chooseStrips();
  void chooseSymbolicStrips();
  void chooseTasks();
  Block buildStrip();
  Block buildPhases(Expr chunk, Expr start, Expr lane);

  kernel::Kernel* kernel_;
  const Machine* machine_;
  StageSchedule schedule_;
  kernel::Stage stage_;
  /// The vectorized variable, or null for scalar code.
  Expr along_;
  CostModel model_;
  int64_t lanes_ = 1;
  std::vector<Expr> outer_;
  std::vector<Expr> inner_;
  Expr blockOfFour_;
  /// The loop over a block of a sampler's points, if the vectors are its channels.
  Expr point_;
  /// The loop over a block of rows that share reductions.
  Expr row_;
  /// Whether each strip fills tables in a first pass: with values that its inner loops share, or with
  /// addresses, so that gathers need not wait for them.
  bool inPhases_ = false;
  Expr strip_;
  /// If `along_` is symbolic, this is a nominal length, and `stripVectors_` has the true one.
  int64_t stripLength_ = 1;
  Extent stripVectors_;
  std::vector<RowTable> rows_;
  /// How many of `outer_` are the tasks.
  size_t taskDepth_ = 0;
};

}  // namespace warpweld::cpu
