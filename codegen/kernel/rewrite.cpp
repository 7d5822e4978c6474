#include "codegen/kernel/rewrite.hpp"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/linear.hpp"

namespace warpweld::kernel {

Expr rebuild(Expr node, llvm::ArrayRef<Expr> operands) {
  if (operands == node.operands()) return node;
  const int number = static_cast<int>(node.integer());
  switch (node.op()) {
    case Op::Variable: {
      Node copy = *node.node();
      copy.operands.assign(operands.begin(), operands.end());
      return node.context().intern(std::move(copy));
    }
    case Op::Affine: {
      Sum sum;
      sum.constant = node.integer();
      for (const auto [operand, coefficient] : llvm::zip(operands, node.coefficients()))
        sum.add(operand, coefficient);
      return sum.build(node.context());
    }
    case Op::FloorDiv: return floorDiv(operands[0], node.integer());
    case Op::FloorMod: return floorMod(operands[0], node.integer());
    case Op::Load: return load(node.type(), number, operands[0], operands.drop_front(), node.bounds());
    case Op::Reduce: {
      Reduction reduction = reductionOf(node);
      const size_t count = reduction.variables.size();
      reduction.initial = operands[0];
      reduction.variables.assign(operands.begin() + 1, operands.begin() + 1 + count);
      reduction.terms.assign(operands.begin() + 1 + count, operands.end());
      return reduce(reduction);
    }
    case Op::Lookup: return lookup(operands[0], operands[1], operands[2]);
    case Op::Check: return check(operands[0], operands[1], number);
    case Op::Prefetch: return prefetch(operands[0], number, operands[1]);
    case Op::Cast:
      return node.type() == Type::Index ? toIndex(operands[0], node.bounds())
                                        : cast(node.type(), operands[0]);
    case Op::Bitcast: return bitcast(node.type(), operands[0]);
    case Op::Dot: return dot(static_cast<DotProduct>(number), operands[0], operands[1]);
    default: return apply(node.op(), operands);
  }
}

std::vector<Expr> reachable(llvm::ArrayRef<Expr> roots) {
  llvm::DenseSet<const Node*> seen;
  std::vector<Expr> nodes;
  auto visit = [&](llvm::ArrayRef<Expr> list) {
    for (const Expr node : list) {
      if (seen.insert(node.node()).second) nodes.push_back(node);
    }
  };
  visit(roots);
  for (size_t next = 0; next < nodes.size();) visit(nodes[next++].operands());
  llvm::sort(nodes, ById());
  return nodes;
}

void Substitution::set(Expr from, Expr to) {
  if (!from.isConstant()) done_[from.node()] = to;
}

Expr Substitution::operator()(Expr expr) {
  if (auto found = done_.find(expr.node()); found != done_.end()) return found->second;
  llvm::SmallVector<Expr, 4> operands;
  for (const Expr operand : expr.operands()) operands.push_back((*this)(operand));
  Expr result = rebuild(expr, operands);
  if (rule_) result = rule_(result);
  done_[expr.node()] = result;
  return result;
}

Substitution inlineLookups() {
  return Substitution([](Expr node) {
    if (node.op() == Op::Lookup) return Substitution(node.operand(1), node.operand(2))(node.operand(0));
    return node.op() == Op::Likely ? node.operand(2) : node;
  });
}

std::optional<int64_t> strideOf(Expr index, Expr variable) {
  const Sum sum(index);
  for (const Sum::Term& term : sum.terms) {
    if (term.value != variable && term.value.dependsOn(variable)) return std::nullopt;
  }
  return sum.coefficientOf(variable);
}

std::optional<Extent> symbolicStrideOf(Expr index, Expr variable) {
  if (!index.isSymbolic()) return strideOf(index, variable);
  const Linear sum(index);
  for (const Linear::Term& term : sum.terms) {
    if (term.value != variable && term.value.dependsOn(variable)) return std::nullopt;
  }
  return sum.coefficientOf(variable);
}

std::optional<int64_t> nominalStrideOf(Expr index, Expr variable) {
  const std::optional<Extent> stride = symbolicStrideOf(index, variable);
  if (!stride) return std::nullopt;
  if (stride->isConstant()) return stride->fixed();
  return (std::max<int64_t>(std::abs(stride->nominal()), 2) | 1) * (stride->nominal() < 0 ? -1 : 1);
}

}  // namespace warpweld::kernel
