// The loops of Reduce nodes. Long float sums are taken in blocks, as codegen/kernel/long_sums.hpp explains.

#include "codegen/cpu/emit/function.hpp"
#include "codegen/kernel/long_sums.hpp"
#include "runtime/base/division.hpp"

namespace warpweld::cpu {
namespace {

using kernel::blocksPerBlock;
using kernel::Expr;
using kernel::longestPlainSum;
using kernel::Op;
using kernel::termsPerBlock;
using llvm::Value;
using Kind = Scopes::Kind;
using Reductions = llvm::ArrayRef<kernel::Reduction>;

size_t mostTerms(Reductions reductions) {
  size_t terms = 0;
  for (const kernel::Reduction& reduction : reductions) terms = std::max(terms, reduction.terms.size());
  return terms;
}

/// Whether a loop inside the first of `variables` has a symbolic count that may be long. The loops inside are
/// then a sum of their own, which the first loop takes as one term.
bool hasOpenEndedInner(llvm::ArrayRef<Expr> variables) {
  return llvm::any_of(variables.drop_front(), [](Expr variable) {
    return !variable.operands().empty() && variable.operand(0).isSymbolic() &&
           variable.range().high >= termsPerBlock;
  });
}

/// How many terms an accumulator receives in one iteration of the loop over the first of `variables`.
int64_t termsPerValue(Reductions reductions, llvm::ArrayRef<Expr> variables) {
  if (hasOpenEndedInner(variables)) return 1;
  int64_t terms = std::min<int64_t>(mostTerms(reductions), termsPerBlock);
  for (const Expr variable : variables.drop_front()) terms *= variable.range().high + 1;
  return terms;
}

bool isFloatSum(const kernel::Reduction& reduction) {
  return reduction.combiner == Op::Add && reduction.initial.type() == kernel::Type::F32;
}

}  // namespace

std::vector<std::pair<Expr, int>> reductionsIn(llvm::ArrayRef<Expr> roots) {
  llvm::DenseMap<const kernel::Node*, int> depths;
  std::vector<std::pair<Expr, int>> reductions;
  for (const Expr node : kernel::reachable(roots)) {
    int depth = 0;
    for (const Expr operand : node.operands()) depth = std::max(depth, depths.lookup(operand.node()));
    if (node.op() == Op::Reduce) reductions.emplace_back(node, depth++);
    if (depth > 0) depths[node.node()] = depth;
  }
  return reductions;
}

Value* FunctionEmitter::accumulate(Op combiner, Value* total, Expr term) {
  const int64_t lanes = laneOf(term) ? lanesOf(term) : VectorBuilder::lengthOf(total);
  if (combiner == Op::Add && term.op() == Op::Dot) {
    Value* weight = operandOf(term.operand(1), lanes);
    return builder_.dot(static_cast<kernel::DotProduct>(term.integer()), operandOf(term.operand(0), lanes),
                        weight, total);
  }
  if (combiner == Op::Add && term.op() == Op::Mul && isFloat(term.type())) {
    return builder_.apply(Op::Fma, term.type(),
                          {operandOf(term.operand(0), lanes), operandOf(term.operand(1), lanes), total});
  }
  return builder_.apply(combiner, term.type(), {total, operandOf(term, lanes)});
}

/// Emits the Reduce node `first`, and in the same loops the other pending reductions over the same variables.
/// Only reductions of equal nesting depth are grouped, since those cannot depend on each other.
Value* FunctionEmitter::computeReductions(Expr first) {
  const kernel::Reduction model = reductionOf(first);
  const auto own = llvm::find_if(reductions_, [&](const auto& entry) { return entry.first == first; });
  llvm::SmallVector<Expr> group{first};
  for (const auto& [other, depth] : own == reductions_.end() ? decltype(reductions_)() : reductions_) {
    if (other != first && depth == own->second && reductionOf(other).variables == model.variables &&
        scopes_.isBound(other) && scopes_.levelOf(other) == scopes_.levelOf(first) &&
        !scopes_.has(Scopes::key(Kind::Node, other.id()))) {
      group.push_back(other);
    }
  }
  const auto parts = llvm::map_to_vector(group, kernel::reductionOf);
  const Expr lane = model.variables.back().isLane() ? model.variables.back() : Expr();
  Values totals;
  for (const auto [node, part] : llvm::zip(group, parts)) {
    totals.push_back(lane ? builder_.identity(part.combiner, node.type(), lane.extent())
                          : operandOf(part.initial, lanesOf(node)));
  }
  const auto variables = llvm::ArrayRef(model.variables).drop_back(lane ? 1 : 0);
  totals = variables.empty() ? accumulateTerms(parts, totals)
                             : emitSteps(parts, variables, boundsOf(variables.front()), totals);
  for (const auto [node, part, total] : llvm::zip(group, parts, totals)) {
    if (lane) {
      Value* combined = builder_.reduceLanes(part.combiner, node.type(), total, lane.extent());
      total = accumulate(part.combiner, builder_.broadcast(combined, lanesOf(node)), part.initial);
    }
    scopes_.remember(Scopes::key(Kind::Node, node.id()), total);
  }
  return totals.front();
}

Values FunctionEmitter::accumulateTerms(Reductions reductions, Values totals) {
  for (size_t term = 0; term < mostTerms(reductions); ++term) {
    for (const auto [total, reduction] : llvm::zip(totals, reductions)) {
      if (term < reduction.terms.size()) total = accumulate(reduction.combiner, total, reduction.terms[term]);
    }
  }
  return totals;
}

Values FunctionEmitter::identities(Reductions reductions, const Values& totals) {
  Values values;
  for (const auto [reduction, total] : llvm::zip(reductions, totals))
    values.push_back(
        builder_.identity(reduction.combiner, reduction.initial.type(), VectorBuilder::lengthOf(total)));
  return values;
}

Values FunctionEmitter::combined(Reductions reductions, Values parts, const Values& totals) {
  for (const auto [reduction, part, total] : llvm::zip(reductions, parts, totals))
    part = builder_.apply(reduction.combiner, reduction.initial.type(), {part, total});
  return parts;
}

Values FunctionEmitter::emitSteps(Reductions reductions, llvm::ArrayRef<Expr> variables, const Bounds& first,
                                  const Values& totals) {
  const int64_t terms = first.mostValues * termsPerValue(reductions, variables);
  if (terms > longestPlainSum && llvm::any_of(reductions, isFloatSum)) {
    int64_t blockTerms = termsPerBlock;
    // Symbolic tensors are small enough for three levels.
    const int64_t covered =
        first.isSymbolic ? std::min(terms, termsPerBlock * blocksPerBlock * blocksPerBlock) : terms;
    while (covered > blockTerms * blocksPerBlock) blockTerms *= blocksPerBlock;
    return emitBlocks(reductions, variables, first, blockTerms, totals);
  }
  return emitLoop(variables.front(), first, totals, [&](const Values& outer) {
    if (hasOpenEndedInner(variables) && llvm::any_of(reductions, isFloatSum)) {
      return combined(reductions,
                      emitSteps(reductions, variables.drop_front(), boundsOf(variables[1]),
                                identities(reductions, outer)),
                      outer);
    }
    return emitLoops(variables.drop_front(), outer,
                     [&](const Values& inner) { return accumulateTerms(reductions, inner); });
  });
}

Values FunctionEmitter::emitBlocks(Reductions reductions, llvm::ArrayRef<Expr> variables, const Bounds& first,
                                   int64_t blockTerms, const Values& totals) {
  const Expr variable = variables.front();
  const int64_t termsEach = termsPerValue(reductions, variables);
  if (termsEach > blockTerms) {
    return emitLoop(variable, first, totals, [&](const Values& carried) {
      return emitBlocks(reductions, variables.drop_front(), boundsOf(variables[1]), blockTerms, carried);
    });
  }
  const int64_t blocks = ceilDiv(first.mostValues, blockTerms / termsEach);
  const int64_t valuesEach = ceilDiv(first.mostValues, blocks);
  const Bounds starts{.begin = first.begin, .end = first.end, .mayBeEmpty = true, .step = valuesEach};
  // The loop within a block binds the variable again, so nothing that depends on it is computed here.
  return emitLoop(variable, starts, totals, [&](const Values& carried) {
    Value* begin = valueOf(variable);
    Value* next = builder_.apply(Op::Add, kernel::Type::Index, {begin, builder_.index(valuesEach)});
    Value* end = builder_.apply(Op::Min, kernel::Type::Index, {next, first.end});
    return combined(
        reductions,
        emitSteps(reductions, variables, {begin, end, valuesEach}, identities(reductions, totals)), carried);
  });
}

}  // namespace warpweld::cpu
