#include "codegen/kernel/clone.hpp"

namespace warpweld::kernel {
namespace {

/// Every field of the kernel that holds an expression.
std::vector<Expr*> expressionsOf(Kernel& kernel) {
  std::vector<Expr*> fields;
  auto addAll = [&](std::vector<Expr>& list) {
    for (Expr& field : list) fields.push_back(&field);
  };
  for (Stage& stage : kernel.stages) {
    addAll(stage.variables);
    for (Store& store : stage.stores) fields.insert(fields.end(), {&store.index, &store.value});
  }
  if (kernel.contraction) {
    Contraction& contraction = *kernel.contraction;
    addAll(contraction.variables);
    fields.push_back(&contraction.accumulator);
    std::vector operands{&contraction.lhs, &contraction.rhs};
    if (contraction.scores)
      operands.insert(operands.end(), {&contraction.scores->queries, &contraction.scores->keys});
    for (Accessor* operand : operands) {
      addAll(operand->variables);
      fields.push_back(&operand->value);
      if (operand->narrow) fields.push_back(&operand->narrow);
    }
    for (Expr* field : {&contraction.zero, &contraction.padding}) {
      if (*field) fields.push_back(field);
    }
  }
  return fields;
}

/// Creates `node` in `context`, to which its operands already belong. A variable gets a new number.
Expr makeIn(Context& context, Node node) {
  if (node.op == Op::Scalar) return context.scalar(Expr(&node).scalar());
  if (node.op != Op::Variable) return context.intern(std::move(node));
  if (node.symbolic) return context.variable(node.name, Expr(&node).length());
  const int64_t extent = node.range.high + 1;
  if (node.lane) return context.lane(extent);
  return context.variable(node.name, extent, node.operands.empty() ? Expr() : node.operands.front());
}

}  // namespace

Kernel clone(const Kernel& kernel) {
  Kernel copy{.name = kernel.name,
              .buffers = kernel.buffers,
              .stages = kernel.stages,
              .contraction = kernel.contraction,
              .opaque = kernel.opaque,
              .opaqueSizes = kernel.opaqueSizes,
              .sites = kernel.sites,
              .flops = kernel.flops};
  const std::vector<Expr*> fields = expressionsOf(copy);
  std::vector<Expr> roots;
  roots.reserve(fields.size());
  for (const Expr* field : fields) roots.push_back(*field);

  llvm::DenseMap<const Node*, Expr> copies;
  for (const Expr original : reachable(roots)) {
    Node node = *original.node();
    for (Expr& operand : node.operands) operand = copies.at(operand.node());
    copies[original.node()] = makeIn(*copy.context, std::move(node));
  }
  for (Expr* field : fields) *field = copies.at(field->node());
  return copy;
}

}  // namespace warpweld::kernel
