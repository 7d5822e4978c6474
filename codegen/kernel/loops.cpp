#include "codegen/kernel/loops.hpp"

#include <llvm/ADT/STLExtras.h>

#include <set>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/linear.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::kernel {
namespace {

/// The most pieces that a stage is cut into. Only the first cut, as for one wide concat, may exceed this.
constexpr size_t maxPieces = 12;
/// An innermost axis this short is better unrolled than cut: its pieces share cache lines.
constexpr int64_t shortAxis = 16;

/// The loop variables of a stage or a reduction, and the expressions that are computed inside those loops.
struct Loops {
  std::vector<Expr> variables;
  std::vector<Expr> roots;

  void substitute(Substitution substitution) {
    for (Expr& root : roots) root = substitution(root);
  }
};

/// Splits one loop in two if an index takes its variable modulo an extent, and returns whether it did. A
/// division by a constant alone, as in an upscaling resize, causes a split only if a reduction could then be
/// hoisted.
bool splitOne(Loops& loops) {
  const std::vector<Expr> nodes = reachable(loops.roots);
  for (const Expr node : nodes) {
    const bool isSymbolic = node.type() == Type::Index && (node.op() == Op::Div || node.op() == Op::Rem);
    if (node.op() != Op::FloorMod && node.op() != Op::FloorDiv && !isSymbolic) continue;
    const Extent divisor = isSymbolic ? node.operand(1).scalar() : node.integer();
    for (const auto& [variable, coefficient] : Linear(node.operand(0)).terms) {
      const auto place = llvm::find(loops.variables, variable);
      if (place == loops.variables.end() || !isAtLeast(coefficient, 1)) continue;
      const Extent factor = exactQuotient(divisor, coefficient).value_or(0);
      const Extent pieces = exactQuotient(variable.length(), factor).value_or(0);
      if (pieces == 1 || !isAtLeast(pieces, 1) || (factor == 1 && variable.isSymbolic())) continue;
      auto reduces = [&](Expr other) { return other.op() == Op::Reduce && other.dependsOn(variable); };
      if (node.op() == Op::FloorDiv && llvm::none_of(nodes, reduces)) continue;
      const Expr outer = node.context().variable(variable.name(), pieces);
      const Expr inner = node.context().variable(variable.name(), factor);
      *place = inner;
      loops.variables.insert(place, outer);
      loops.substitute({variable, outer * factor + inner});
      return true;
    }
  }
  return false;
}

/// Whether the two variables are only ever used as `outer * inner.length() + inner`.
bool occurOnlyTogether(const Loops& loops, llvm::ArrayRef<Expr> nodes, Expr outer, Expr inner) {
  auto keepsThemTogether = [&](Expr value) {
    if (value.type() != Type::Index || (!value.dependsOn(outer) && !value.dependsOn(inner))) return true;
    const Linear sum(value);
    return sum.coefficientOf(outer) == sum.coefficientOf(inner) * inner.length();
  };
  return llvm::all_of(loops.roots, keepsThemTogether) && llvm::all_of(nodes, [&](Expr node) {
           return node.op() == Op::Affine || isScaled(node) ||
                  llvm::all_of(node.operands(), keepsThemTogether);
         });
}

/// Merges one pair of adjacent loops into a single loop, and returns whether it did.
bool mergeOne(Loops& loops) {
  const std::vector<Expr> nodes = reachable(loops.roots);
  for (size_t i = loops.variables.size(); i-- > 1;) {
    const Expr outer = loops.variables[i - 1];
    const Expr inner = loops.variables[i];
    if (!occurOnlyTogether(loops, nodes, outer, inner)) continue;
    loops.variables[i] = inner.context().variable(inner.name(), outer.length() * inner.length());
    Substitution substitution(inner, loops.variables[i]);
    substitution.set(outer, inner.context().index(0));
    loops.variables.erase(loops.variables.begin() + static_cast<ptrdiff_t>(i) - 1);
    loops.substitute(std::move(substitution));
    return true;
  }
  return false;
}

/// The seams of a loop: the values of `variable` at which its comparison with a constant changes outcome, as
/// between the inputs of a concat. Includes 0 and the extent.
std::set<int64_t> seamsOf(llvm::ArrayRef<Expr> nodes, Expr variable) {
  std::set<int64_t> seams{0, variable.extent()};
  for (const Expr node : nodes) {
    if (node.op() != Op::Less || node.operand(0).type() != Type::Index) continue;
    const bool boundFirst = node.operand(0).isConstant();
    const Expr bound = node.operand(boundFirst ? 0 : 1);
    const Sum side(node.operand(boundFirst ? 1 : 0));
    if (!bound.isConstant() || side.terms.size() != 1 || side.terms[0].value != variable) continue;
    seams.insert(ceilDiv(bound.integer() + (boundFirst ? 1 : 0), side.terms[0].coefficient));
  }
  return seams;
}

Loops restrictLoops(Loops loops, Expr variable, const Extent& begin, const Extent& end) {
  const Expr part = variable.context().variable(variable.name(), end - begin);
  llvm::replace(loops.variables, variable, part);
  llvm::erase_if(loops.variables, [](Expr other) { return other.isConstant(); });
  loops.substitute({variable, part + begin});
  return loops;
}

/// Splits loops, cuts them at their seams into about `budget` pieces at most, and merges the loops of each
/// piece. Appends the results to `pieces`.
void reshapeLoops(Loops loops, size_t budget, bool keepInnermost, std::vector<Loops>& pieces) {
  while (splitOne(loops)) {
  }
  const std::vector<Expr> nodes = reachable(loops.roots);
  for (const Expr variable : loops.variables) {
    if (variable.isSymbolic()) continue;
    const std::set<int64_t> seams = seamsOf(nodes, variable);
    const size_t count = seams.size() - 1;
    const bool isShort =
        keepInnermost && variable == loops.variables.back() && variable.extent() <= shortAxis;
    const bool isOverBudget = count > budget && budget < maxPieces;
    if (count == 1 || isShort || isOverBudget) continue;
    for (auto seam = seams.begin(); std::next(seam) != seams.end(); ++seam) {
      reshapeLoops(restrictLoops(loops, variable, *seam, *std::next(seam)), budget / count, keepInnermost,
                   pieces);
    }
    return;
  }
  while (mergeOne(loops)) {
  }
  pieces.push_back(std::move(loops));
}

/// Sorts a reduction's loops into memory order: the variable with the smallest stride in the loads is last.
void orderByStride(Loops& loops) {
  const std::vector<Expr> nodes = reachable(loops.roots);
  auto widestStride = [&](Expr variable) {
    int64_t widest = 0;
    for (const Expr node : nodes) {
      if (node.op() == Op::Load)
        widest = std::max(widest, std::abs(nominalStrideOf(node.operand(0), variable).value_or(INT64_MAX)));
    }
    return widest;
  };
  llvm::stable_sort(loops.variables, [&](Expr a, Expr b) { return widestStride(a) > widestStride(b); });
}

Expr reshapeReduction(Expr node) {
  if (node.op() != Op::Reduce) return node;
  Reduction reduction = reductionOf(node);
  Loops loops{{reduction.variables.begin(), reduction.variables.end()},
              {reduction.terms.begin(), reduction.terms.end()}};
  orderByStride(loops);
  std::vector<Loops> pieces;
  reshapeLoops(std::move(loops), maxPieces, false, pieces);
  for (const Loops& piece : pieces) {
    reduction.variables.assign(piece.variables.begin(), piece.variables.end());
    reduction.terms.assign(piece.roots.begin(), piece.roots.end());
    reduction.initial = reduce(reduction);
  }
  return reduction.initial;
}

/// Turns `loops`, whose roots are in the order of `rootsOf(model)`, into a stage that stores to the same
/// buffers as `model`.
Stage stageFrom(const Stage& model, const Loops& loops) {
  Stage stage{loops.variables, {}};
  for (size_t i = 0; i < model.stores.size(); ++i) {
    stage.stores.push_back({model.stores[i].buffer, loops.roots[2 * i], loops.roots[2 * i + 1]});
  }
  return stage;
}

}  // namespace

Stage restrictStage(const Stage& stage, Expr variable, const Extent& begin, const Extent& end) {
  return stageFrom(stage, restrictLoops({stage.variables, rootsOf(stage)}, variable, begin, end));
}

void simplifyLoops(Kernel& kernel) {
  std::vector<Stage> stages;
  for (const Stage& stage : kernel.stages) {
    std::vector<Loops> pieces;
    reshapeLoops({stage.variables, rootsOf(stage)}, maxPieces, true, pieces);
    for (Loops& piece : pieces) {
      piece.substitute(Substitution(reshapeReduction));
      while (splitOne(piece) || mergeOne(piece)) {
      }
      stages.push_back(stageFrom(stage, piece));
    }
  }
  kernel.stages = std::move(stages);
}

}  // namespace warpweld::kernel
