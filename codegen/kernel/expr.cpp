#include "codegen/kernel/expr.hpp"

#include <llvm/ADT/STLExtras.h>

#include <limits>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/linear.hpp"

namespace warpweld::kernel {
namespace {

/// A Reduce node's `integer` holds its combiner, and above it the number of its variables.
constexpr int combinerBits = 8;

bool isInteger(Expr value, int64_t integer) {
  return value.isConstant() && !isFloat(value.type()) && value.integer() == integer;
}

/// Interns a node whose value, if it is an Index, lies within `bounds`.
Expr withBounds(Node node, const Bounds& bounds) {
  node.range = {bounds.low.range().low, bounds.high.range().high};
  if (!bounds.isConstant()) {
    node.symbolic = true;
    node.range = symbolicRange(node.range);
    node.bounds = bounds;
  }
  return node.operands.front().context().intern(std::move(node));
}

/// Applies the simplifications that hold for NaN and infinity too. Returns null if none applies.
Expr simplify(Op op, llvm::ArrayRef<Expr> operands) {
  const Expr a = operands.front();
  const Expr b = operands.back();
  const bool isBool = a.type() == Type::Bool;
  switch (op) {
    case Op::Select:
    case Op::Likely:
      if (a.isConstant()) return a.integer() != 0 ? operands[1] : b;
      return operands[1] == b ? b : Expr();
    case Op::Not:
      if (a.op() == Op::Not) return a.operand(0);
      return isBool && a.isConstant() ? a.context().boolean(a.integer() == 0) : Expr();
    case Op::And:
    case Op::Or: {
      const int64_t neutral = op == Op::And ? 1 : 0;
      if (isBool && a.isConstant()) return isInteger(a, neutral) ? b : a;
      if (isBool && b.isConstant()) return isInteger(b, neutral) ? a : b;
      return a == b ? a : Expr();
    }
    case Op::Mul:
      if (a == like(a, 1)) return b;
      return b == like(b, 1) ? a : Expr();
    default: return {};
  }
}

}  // namespace

Expr apply(Op op, llvm::ArrayRef<Expr> operands) {
  const Type type = operands.back().type();
  for (const Expr operand : operands.drop_front(op == Op::Select || op == Op::Likely ? 1 : 0)) {
    if (operand.type() != type)
      throw Error(ErrorKind::Internal, "a kernel's op has operands of different types");
  }
  if (const Expr simpler = simplify(op, operands)) return simpler;
  if (type == Type::Index) return applyToIndices(op, operands);
  const bool compares = op == Op::Equal || op == Op::Less || op == Op::LessEqual;
  return operands.front().context().intern(
      {.op = op, .type = compares ? Type::Bool : type, .operands = llvm::SmallVector<Expr, 3>(operands)});
}

Expr cast(Type type, Expr value) {
  Context& context = value.context();
  if (value.type() == type) return value;
  if (type == Type::Index) throw Error(ErrorKind::Internal, "a cast to an index needs a range");
  if (type == Type::Bool) return ~equal(value, like(value, 0));
  if (value.isConstant() && type != Type::F16 && type != Type::BF16) {
    if (isFloat(value.type()) && isFloat(type)) return context.real(type, value.real());
    if (!isFloat(value.type()) && (!isFloat(type) || value.type() == Type::Index))
      return context.integer(type, value.integer());
  }
  return context.intern({.op = Op::Cast, .type = type, .operands = {value}});
}

Expr toIndex(Expr value, const Bounds& bounds) {
  if (value.type() == Type::Index) return value;
  if (bounds.low == bounds.high) return value.context().index(bounds.low);
  return withBounds({.op = Op::Cast, .type = Type::Index, .operands = {value}}, bounds);
}

Expr bitcast(Type type, Expr value) {
  if (value.type() == type) return value;
  if (value.op() == Op::Bitcast) return bitcast(type, value.operand(0));
  return value.context().intern({.op = Op::Bitcast, .type = type, .operands = {value}});
}

Expr dot(DotProduct kind, Expr a, Expr b) {
  return a.context().intern({.op = Op::Dot,
                             .type = kind == DotProduct::BF16 ? Type::F32 : Type::I32,
                             .integer = static_cast<int64_t>(kind),
                             .operands = {a, b}});
}

Expr load(Type type, int buffer, Expr index, llvm::ArrayRef<Expr> dependencies, const Bounds& bounds) {
  if (type == Type::Index && bounds.low == bounds.high) return index.context().index(bounds.low);
  Node node{.op = Op::Load, .type = type, .integer = buffer, .operands = {index}};
  for (const Expr dependency : dependencies) {
    if (!dependency.isConstant()) node.operands.push_back(dependency);
  }
  return withBounds(std::move(node), bounds);
}

Expr lookup(Expr value, Expr variable, Expr at) {
  if (!value.dependsOn(variable)) return value;
  return value.context().intern({.op = Op::Lookup, .type = value.type(), .operands = {value, variable, at}});
}

Expr check(Expr value, Expr condition, int site) {
  if (isInteger(condition, 1)) return value;
  return value.context().intern({.op = Op::Check,
                                 .type = value.type(),
                                 .symbolic = value.isSymbolic(),
                                 .integer = site,
                                 .range = value.range(),
                                 .operands = {value, condition}});
}

Expr prefetch(Expr value, int buffer, Expr index) {
  return value.context().intern({.op = Op::Prefetch,
                                 .type = value.type(),
                                 .symbolic = value.isSymbolic(),
                                 .integer = buffer,
                                 .range = value.range(),
                                 .operands = {value, index}});
}

Expr identityOf(Context& context, Op combiner, Type type) {
  if (combiner == Op::Add || combiner == Op::Mul) return context.integer(type, combiner == Op::Mul ? 1 : 0);
  const bool highest = combiner == Op::Min;
  if (isFloat(type)) return context.real(type, (highest ? 1 : -1) * std::numeric_limits<double>::infinity());
  if (isUnsigned(type)) return context.integer(type, highest ? -1 : 0);
  const int64_t lowest = std::numeric_limits<int64_t>::min() >> (64 - bitsOf(type));
  return context.integer(type, highest ? ~lowest : lowest);
}

Expr reduce(const Reduction& reduction) {
  Context& context = reduction.initial.context();
  Node node{.op = Op::Reduce, .type = reduction.initial.type(), .operands = {reduction.initial}};
  for (const Expr variable : reduction.variables) {
    if (!variable.isConstant()) node.operands.push_back(variable);
  }
  const auto variables = static_cast<int64_t>(node.operands.size()) - 1;
  if (variables > 0 && !reduction.terms.empty()) {
    node.integer = variables << combinerBits | static_cast<int64_t>(reduction.combiner);
    llvm::append_range(node.operands, reduction.terms);
    return context.intern(std::move(node));
  }
  const Expr identity = identityOf(context, reduction.combiner, node.type);
  Expr total = reduction.initial;
  for (const Expr term : reduction.terms) {
    if (total == identity)
      total = term;
    else if (reduction.combiner == Op::Add && term.op() == Op::Mul && isFloat(node.type))
      total = fma(term.operand(0), term.operand(1), total);
    else
      total = apply(reduction.combiner, {total, term});
  }
  return total;
}

Reduction reductionOf(Expr node) {
  const auto variables = static_cast<size_t>(node.integer() >> combinerBits);
  return {.combiner = static_cast<Op>(node.integer() & ((1 << combinerBits) - 1)),
          .initial = node.operand(0),
          .variables = llvm::SmallVector<Expr>(node.operands().slice(1, variables)),
          .terms = llvm::SmallVector<Expr>(node.operands().drop_front(1 + variables))};
}

}  // namespace warpweld::kernel
