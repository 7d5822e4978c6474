#pragma once

#include <vector>

#include "codegen/cpu/lanes.hpp"

namespace warpweld::cpu {

/// The nodes that `roots` reach without taking the rare side of a Likely, operands first.
std::vector<kernel::Expr> hotNodes(llvm::ArrayRef<kernel::Expr> roots);

/// Whether `op` is expanded into a polynomial of a dozen operations or more.
constexpr bool isTranscendental(kernel::Op op) { return op >= kernel::Op::Exp && op <= kernel::Op::Cos; }

/// Estimates the cycles that a stage takes with its vectors along one variable.
class CostModel {
 public:
  /// `along` is null for no vectors over the stage's own variables. Each reduction or table that does not
  /// depend on it gets the cheapest of its own variables.
  CostModel(const kernel::Kernel& kernel, const Machine& machine, const kernel::Stage& stage,
            kernel::Expr along);

  /// How many elements of the widest type in the stage fill a register.
  int64_t lanes() const { return lanes_; }

  /// The variables of reductions that are cut in vectors.
  llvm::ArrayRef<kernel::Expr> innerVariables() const { return llvm::ArrayRef(vectorized_).drop_front(); }

  /// If each value were computed only once.
  double ideal() const;

  /// With the stage's loops in `order`, and no value hoisted out of the first `depth` of them. Repeating a
  /// plain load counts for nothing here: keeping to the order of memory is worth more.
  double inOrder(llvm::ArrayRef<kernel::Expr> order, size_t depth) const;

  /// How `index` differs over a vector of lanes from the middle of `variable`.
  LaneIndex probe(kernel::Expr index, kernel::Type type, kernel::Expr variable) const;

 private:
  struct Item {
    llvm::SmallVector<kernel::Expr, 4> variables;
    double cycles = 0;
    bool isPlainLoad = false;
  };

  CostModel(const CostModel& outer, llvm::ArrayRef<kernel::Expr> roots, kernel::Expr along);
  void addNodes(llvm::ArrayRef<kernel::Expr> roots);
  void chooseInnerVariable(kernel::Expr binder);
  kernel::Expr vectorVariableOf(kernel::Expr node) const;
  double accessCycles(kernel::Expr index, kernel::Type type) const;
  double trips(kernel::Expr variable) const;

  const kernel::Kernel* kernel_;
  const Machine* machine_;
  std::vector<kernel::Expr> stageVariables_;
  int64_t lanes_ = 1;
  /// First the stage's, which may be null.
  llvm::SmallVector<kernel::Expr> vectorized_;
  std::vector<Item> items_;
};

}  // namespace warpweld::cpu
