#include "runtime/extent/shape_program.hpp"

#include <algorithm>
#include <bit>

#include "runtime/extent/saturating.hpp"
#include "runtime/extent/symbols.hpp"

namespace warpweld {
namespace {

using Op = ShapeProgram::Op;
using Slot = ShapeProgram::Slot;

int64_t compute(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Add: return saturating::add(a, b);
    case Op::Multiply: return saturating::multiply(a, b);
    case Op::FloorDiv: return floorDiv(a, std::max<int64_t>(b, 1));
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Broadcast: return a == 1 ? b : a;
    default: return saturating::scaleInF32(a, std::bit_cast<float>(static_cast<uint32_t>(b)));
  }
}

Op opOf(Atom::Kind kind) {
  switch (kind) {
    case Atom::Kind::Symbol: return Op::Symbol;
    case Atom::Kind::Quotient: return Op::FloorDiv;
    case Atom::Kind::Min: return Op::Min;
    case Atom::Kind::Max: return Op::Max;
    case Atom::Kind::Broadcast: return Op::Broadcast;
    case Atom::Kind::DataSymbol: return Op::DataSymbol;
    case Atom::Kind::ScaledInF32: break;
  }
  return Op::ScaleInF32;
}

}  // namespace

std::optional<Shape> ShapeProgram::run(std::span<const int64_t> symbols) const {
  Shape results;
  results.reserve(instructions.size());
  for (const auto [op, a, b] : instructions) {
    if (op == Op::Constant || op == Op::Symbol) {
      results.push_back(op == Op::Constant ? a : symbols[a]);
    } else if (op == Op::DataSymbol) {
      results.push_back(0);
    } else {
      results.push_back(compute(op, results[a], results[b]));
    }
  }
  if (std::ranges::any_of(guards, [&](Slot guard) { return results[guard] < 0; })) return std::nullopt;
  return results;
}

std::vector<std::vector<Slot>> ShapeProgram::dependentsOfDataSymbols() const {
  std::vector<std::vector<Slot>> dependents;
  std::vector<size_t> ends;
  for (const auto [op, a, b] : instructions) {
    size_t end = 0;
    if (op == Op::DataSymbol) {
      end = static_cast<size_t>(a) + 1;
    } else if (op != Op::Constant && op != Op::Symbol) {
      end = std::max(ends[a], ends[b]);
    }
    dependents.resize(std::max(dependents.size(), end));
    if (end > 0) dependents[end - 1].push_back(ends.size());
    ends.push_back(end);
  }
  return dependents;
}

void ShapeProgram::define(std::span<const Slot> dependents, int64_t value, Shape& results) const {
  for (const Slot slot : dependents) {
    const auto [op, a, b] = instructions[slot];
    results[slot] = op == Op::DataSymbol ? value : compute(op, results[a], results[b]);
  }
}

Slot ShapeProgramBuilder::instruction(Op op, int64_t a, int64_t b) {
  const auto [entry, isNew] = known_.try_emplace({op, a, b}, program_.instructions.size());
  if (isNew) program_.instructions.push_back({op, a, b});
  return entry->second;
}

Slot ShapeProgramBuilder::add(const Polynomial& polynomial) {
  if (const auto found = polynomials_.find(&polynomial); found != polynomials_.end()) return found->second;
  std::optional<Slot> sum;
  for (const auto& [monomial, coefficient] : polynomial.terms) {
    std::optional<Slot> product;
    const auto multiplyBy = [&](Slot factor) {
      return *(product = product ? instruction(Op::Multiply, *product, factor) : factor);
    };
    Slot term = 0;
    for (const uint16_t number : monomial) {
      if (number == 0) break;
      const Atom& atom = polynomial.symbols->atom(number);
      const Op op = opOf(atom.kind);
      const bool isSymbol = op == Op::Symbol || op == Op::DataSymbol;
      const int64_t a = isSymbol ? atom.a.offset() : add(atom.a);
      term = multiplyBy(instruction(op, a, isSymbol ? 0 : add(atom.b)));
    }
    if (coefficient != 1) term = multiplyBy(add(coefficient));
    sum = sum ? instruction(Op::Add, *sum, term) : term;
  }
  return polynomials_[&polynomial] = sum.value_or(0);
}

Slot ShapeProgramBuilder::add(const Extent& extent) {
  if (extent.isConstant()) return instruction(Op::Constant, extent.offset());
  const Slot sum = add(*extent.polynomial());
  return extent.offset() == 0 ? sum : instruction(Op::Add, sum, add(extent.offset()));
}

std::vector<Slot> ShapeProgramBuilder::add(const Extents& extents) {
  std::vector<Slot> slots;
  for (const Extent& extent : extents) slots.push_back(add(extent));
  return slots;
}

void ShapeProgramBuilder::guard(const Extent& extent) {
  const Slot slot = add(extent);
  if (std::ranges::find(program_.guards, slot) == program_.guards.end()) program_.guards.push_back(slot);
}

}  // namespace warpweld
