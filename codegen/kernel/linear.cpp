#include "codegen/kernel/linear.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/recombine.hpp"

namespace warpweld::kernel {
namespace {

Bounds scaled(const Bounds& bounds, const Extent& factor) {
  if (factor.range().low >= 0) return {bounds.low * factor, bounds.high * factor};
  return {bounds.high * factor, bounds.low * factor};
}

Bounds deriveBounds(Expr index) {
  const auto operand = [&](size_t i) { return index.operand(i).bounds(); };
  switch (index.op()) {
    case Op::Affine: {
      Bounds total(index.integer(), index.integer());
      for (const auto [term, coefficient] : llvm::zip(index.operands(), index.coefficients())) {
        const Bounds part = scaled(term.bounds(), coefficient);
        total = {total.low + part.low, total.high + part.high};
      }
      return total;
    }
    case Op::Mul: {
      const Range factor = index.operand(1).range();
      const bool hasSign = factor.low >= 0 || factor.high <= 0;
      if (!isScaled(index) || !hasSign) return index.range();
      const Extent by = index.operand(1).scalar();
      return factor.low >= 0 ? Bounds(operand(0).low * by, operand(0).high * by)
                             : Bounds(operand(0).high * by, operand(0).low * by);
    }
    case Op::FloorDiv:
      return {floorDiv(operand(0).low, index.integer()), floorDiv(operand(0).high, index.integer())};
    case Op::Div: return {0, floorDiv(operand(0).high, index.operand(1).scalar())};
    case Op::Rem: return {0, index.operand(1).scalar() - 1};
    case Op::Min: return {min(operand(0).low, operand(1).low), min(operand(0).high, operand(1).high)};
    case Op::Max: return {max(operand(0).low, operand(1).low), max(operand(0).high, operand(1).high)};
    case Op::Select:
    case Op::Likely: return {min(operand(1).low, operand(2).low), max(operand(1).high, operand(2).high)};
    case Op::Check:
    case Op::Prefetch: return operand(0);
    default: return index.range();
  }
}

std::optional<Extent> modulusOf(Expr value) {
  if (value.op() == Op::Rem) return value.operand(1).scalar();
  return value.op() == Op::FloorMod ? std::optional<Extent>(value.integer()) : std::nullopt;
}

/// An Index as `quotient * divisor + rest`, with every term that divides evenly in the quotient.
struct Separated {
  Expr quotient;
  Expr rest;
};

Separated separate(Expr index, const Extent& divisor) {
  const Linear sum(index);
  Linear quotient;
  Linear rest;
  for (const auto& [value, coefficient] : sum.terms) {
    const std::optional<Extent> times = exactQuotient(coefficient, divisor);
    (times ? quotient : rest).terms.push_back({value, times.value_or(coefficient)});
  }
  const Extent whole = sum.constant - sum.constant.offset();
  quotient.constant =
      exactQuotient(sum.constant, divisor).value_or(exactQuotient(whole, divisor).value_or(0));
  rest.constant = sum.constant - quotient.constant * divisor;
  return {quotient.build(index.context()), rest.build(index.context())};
}

bool isBelow(Expr index, const Extent& end) { return staysAbove(index, 0) && staysBelow(index, end - 1); }

/// The quotient and the remainder by a symbolic divisor.
Separated divide(Expr index, const Extent& divisor) {
  Context& context = index.context();
  auto [quotient, rest] = separate(index, divisor);
  if (isBelow(rest, divisor)) return {quotient, rest};
  // Such as `width - 1 - x`, whose constant went into the quotient.
  if (isBelow(rest + divisor, divisor)) return {quotient - 1, rest + divisor};
  if (const std::optional<Extent> known = extentIn(rest))
    return {quotient + floorDiv(*known, divisor), context.index(floorMod(*known, divisor))};

  // (high * f + low) / (d * f) is high / d, if low is from 0 to f - 1.
  for (const auto& [value, factor] : Linear(rest).terms) {
    const std::optional<Extent> smaller = factor == 1 ? std::nullopt : exactQuotient(divisor, factor);
    if (!smaller || !isAtLeast(factor, 1) || !isAtLeast(*smaller, 1)) continue;
    const auto [high, low] = separate(rest, factor);
    if (isBelow(low, factor))
      return {quotient + floorDiv(high, *smaller), floorMod(high, *smaller) * factor + low};
  }

  const Expr by = context.scalar(max(divisor, 1));
  const Extent below = staysAbove(rest, 0) ? 0 : max(-rest.bounds().low, 0);
  if (below.nominal() >= maxSymbolicElements / 2) {
    // This is no real bound, and a shift by it would push the dividend out of an index's range. So a negative
    // dividend is mirrored, and then its quotient and remainder.
    const Expr mirrored = max(max(rest, context.index(-1) - rest), context.index(0));
    const Expr times = makeIndex({.op = Op::Div, .operands = {mirrored, by}});
    const Expr left = makeIndex({.op = Op::Rem, .operands = {mirrored, by}});
    return {quotient + select(rest < 0, context.index(-1) - times, times),
            select(rest < 0, by - 1 - left, left)};
  }
  const Extent shift = ceilDiv(below, divisor);
  const Expr dividend = rest + shift * divisor;
  return {quotient - shift + makeIndex({.op = Op::Div, .operands = {dividend, by}}),
          makeIndex({.op = Op::Rem, .operands = {dividend, by}})};
}

}  // namespace

Bounds Expr::bounds() const {
  if (!isSymbolic()) return range();
  if (!node_->bounds) node_->bounds = deriveBounds(*this);
  return node_->bounds.value_or(Bounds());
}

void Linear::add(Expr index, const Extent& factor) {
  if (index.isConstant() || index.op() == Op::Affine) {
    constant += factor * index.integer();
    for (const auto [operand, coefficient] : llvm::zip(index.operands(), index.coefficients()))
      add(operand, factor * coefficient);
  } else if (index.op() == Op::Scalar) {
    constant += factor * index.scalar();
  } else if (isScaled(index)) {
    add(index.operand(0), factor * index.operand(1).scalar());
  } else {
    auto* place =
        llvm::partition_point(terms, [&](const Term& term) { return term.value.id() < index.id(); });
    if (place == terms.end() || place->value != index) place = terms.insert(place, {index, 0});
    place->coefficient += factor;
    if (place->coefficient == 0) terms.erase(place);
  }
}

Extent Linear::coefficientOf(Expr value) const {
  const auto* term = llvm::find_if(terms, [&](const Term& other) { return other.value == value; });
  return term == terms.end() ? 0 : term->coefficient;
}

Expr Linear::build(Context& context) const {
  Linear linear = *this;
  while (recombine(linear, modulusOf)) {
  }
  // The constant factor of a coefficient stays outside its Scalar, so that equal products are one node.
  const auto primitive = [&](const Extent& extent) {
    return context.scalar(exactQuotient(extent, extent.content()).value_or(extent));
  };
  Sum sum;
  for (const auto& [value, coefficient] : linear.terms) {
    const bool isPlain = coefficient.isConstant();
    sum.add(isPlain ? value : makeIndex({.op = Op::Mul, .operands = {value, primitive(coefficient)}}),
            coefficient.content());
  }
  // A Scalar is taken to lie within `maxSymbolicIndex`. So a large offset stays inside it if the two cancel,
  // as they do in a product of sums.
  constexpr int64_t largeOffset = int64_t{1} << 24U;
  const int64_t offset = linear.constant.offset();
  const bool cancels =
      std::abs(offset) > largeOffset && std::abs(linear.constant.nominal()) < std::abs(offset) / 2;
  if (!cancels) sum.constant += offset;
  if (const Extent rest = linear.constant - (cancels ? 0 : offset); rest != 0)
    sum.add(primitive(rest), rest.content());
  return sum.assemble(context);
}

std::optional<Extent> extentIn(Expr index) {
  if (!index.variables().empty() || index.type() != Type::Index) return std::nullopt;
  const Linear sum(index);
  return sum.terms.empty() ? std::optional(sum.constant) : std::nullopt;
}

bool staysAbove(Expr index, const Extent& low) {
  if (index.range().low >= low.range().high) return true;
  return (index.isSymbolic() || !low.isConstant()) && isAtLeast(index.bounds().low, low);
}

bool staysBelow(Expr index, const Extent& high) {
  if (index.range().high <= high.range().low) return true;
  return (index.isSymbolic() || !high.isConstant()) && isAtLeast(high, index.bounds().high);
}

Expr floorDiv(Expr index, const Extent& divisor) {
  return divisor.isConstant() ? floorDiv(index, divisor.fixed()) : divide(index, divisor).quotient;
}

Expr floorMod(Expr index, const Extent& divisor) {
  return divisor.isConstant() ? floorMod(index, divisor.fixed()) : divide(index, divisor).rest;
}

}  // namespace warpweld::kernel
