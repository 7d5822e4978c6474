#include "runtime/extent/symbols.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "runtime/extent/saturating.hpp"

namespace warpweld {
namespace {

using Kind = Atom::Kind;

bool isUnbounded(int64_t bound) { return bound == saturating::most || bound == -saturating::most; }

/// A bound that has saturated stands for any value, so nothing added to it brings it back.
Range sumOfRanges(Range a, Range b) {
  const auto add = [](int64_t x, int64_t y, int64_t unbounded) {
    return x == unbounded || y == unbounded ? unbounded : saturating::add(x, y);
  };
  return {add(a.low, b.low, -saturating::most), add(a.high, b.high, saturating::most)};
}

Range productOfRanges(Range a, Range b) {
  using saturating::multiply;
  const auto [low, high] = std::minmax(
      {multiply(a.low, b.low), multiply(a.low, b.high), multiply(a.high, b.low), multiply(a.high, b.high)});
  return {low, high};
}

int64_t valueOf(Kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case Kind::Quotient: return floorDiv(a, std::max<int64_t>(b, 1));
    case Kind::Min: return std::min(a, b);
    case Kind::Max: return std::max(a, b);
    case Kind::Broadcast: return a == 1 ? b : a;
    default: return saturating::scaleInF32(a, std::bit_cast<float>(static_cast<uint32_t>(b)));
  }
}

Range rangeOf(Kind kind, Range a, Range b) {
  if (kind == Kind::Broadcast) return {std::min(a.low, b.low), std::max(a.high, b.high)};
  // The other functions are monotonic in each operand, so their bounds lie at the corners.
  const auto at = [kind](int64_t x, int64_t y) {
    const bool divides = kind == Kind::Quotient || kind == Kind::ScaledInF32;
    return divides && isUnbounded(x) ? x : valueOf(kind, x, y);
  };
  const auto [low, high] =
      std::minmax({at(a.low, b.low), at(a.low, b.high), at(a.high, b.low), at(a.high, b.high)});
  return {low, high};
}

void collectAtoms(const Extent& extent, std::vector<const Atom*>& seen) {
  if (extent.isConstant()) return;
  for (const auto& [monomial, coefficient] : extent.polynomial()->terms) {
    for (const uint16_t number : monomial) {
      if (number == 0) break;
      const Atom& atom = extent.polynomial()->symbols->atom(number);
      if (std::ranges::find(seen, &atom) != seen.end()) continue;
      seen.push_back(&atom);
      collectAtoms(atom.a, seen);
      collectAtoms(atom.b, seen);
    }
  }
}

}  // namespace

Range Extent::range() const {
  return sumOfRanges(isConstant() ? Range() : polynomial_->range, {offset_, offset_});
}

Extent Symbols::add(const Symbol& symbol) {
  return addAtom({.a = static_cast<int64_t>(symbol.number),
                  .range = symbol.range,
                  .nominal = symbol.nominal,
                  .actual = symbol.actual,
                  .name = symbol.name});
}

Extent Symbols::addDataSymbol(size_t number, std::string name, Range range, bool isLocal) {
  const int64_t nominal = std::clamp(nominalDataSize, range.low, range.high);
  return addAtom({.kind = Kind::DataSymbol,
                  .a = static_cast<int64_t>(number),
                  .range = range,
                  .nominal = nominal,
                  .actual = nominal,
                  .name = std::move(name),
                  .dataSymbolsEnd = number + 1,
                  .readRange = range,
                  .isLocal = isLocal});
}

Shape Symbols::dataValues() const {
  Shape values;
  // A graph that was imported again has the same numbers, and comes later.
  for (const Atom& atom : atoms_) {
    if (atom.kind != Kind::DataSymbol) continue;
    values.resize(std::max(values.size(), atom.dataSymbolsEnd));
    values[numberOf(atom)] = atom.actual;
  }
  return values;
}

void bind(const Extent& symbol, int64_t value) {
  Symbols& symbols = *symbol.polynomial()->symbols;
  Atom& atom = symbols.atoms_[symbol.polynomial()->terms.front().first.front() - 1];
  atom.actual = std::clamp(value, atom.readRange.low, atom.readRange.high);
  symbols.actuals_.clear();
}

int64_t Symbols::actualOf(const Polynomial& polynomial) {
  if (polynomial.dataSymbolsEnd == 0) return polynomial.actual;
  if (const auto found = actuals_.find(&polynomial); found != actuals_.end()) return found->second;
  int64_t sum = 0;
  for (auto [monomial, product] : polynomial.terms) {
    for (const uint16_t number : monomial) {
      if (number == 0) break;
      const Atom& factor = atom(number);
      const bool isStale = factor.dataSymbolsEnd > 0 && factor.kind != Kind::DataSymbol;
      product = saturating::multiply(
          product, isStale ? valueOf(factor.kind, factor.a.actual(), factor.b.actual()) : factor.actual);
    }
    sum = saturating::add(sum, product);
  }
  return actuals_[&polynomial] = sum;
}

Extent Symbols::addAtom(Atom atom) {
  if (atoms_.size() == UINT16_MAX) {
    if (atom.dataSymbolsEnd > 0)
      throw Error(ErrorKind::Unsupported, "the model has too many sizes that depend on the data");
    pin(atom.a.isConstant() ? atom.b : atom.a);
  }
  atoms_.push_back(std::move(atom));
  return sumOf({{Monomial{static_cast<uint16_t>(atoms_.size())}, 1}});
}

Extent Symbols::atomOf(Kind kind, const Extent& a, const Extent& b) {
  const std::tuple key{kind, a.polynomial(), a.offset(), b.polynomial(), b.offset()};
  if (const auto found = functions_.find(key); found != functions_.end()) return found->second;
  const Range range = rangeOf(kind, provedRange(a), provedRange(b));
  if (range.low == range.high && !isUnbounded(range.low)) return range.low;
  return functions_[key] = addAtom({.kind = kind,
                                    .a = a,
                                    .b = b,
                                    .range = range,
                                    .nominal = valueOf(kind, a.nominal(), b.nominal()),
                                    .actual = valueOf(kind, a.actual(), b.actual()),
                                    .dataSymbolsEnd = std::max(a.dataSymbolsEnd(), b.dataSymbolsEnd())});
}

Extent Symbols::sumOf(Terms terms) {
  std::ranges::sort(terms, std::greater());
  size_t count = 0;
  for (const auto& term : terms) {
    if (count > 0 && terms[count - 1].first == term.first) {
      terms[count - 1].second = saturating::add(terms[count - 1].second, term.second);
    } else {
      terms[count++] = term;
    }
  }
  terms.resize(count);
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  int64_t offset = 0;
  if (!terms.empty() && terms.back().first == Monomial{}) {
    offset = terms.back().second;
    terms.pop_back();
  }
  if (terms.empty()) return offset;

  const auto [entry, isNew] = polynomials_.try_emplace(terms);
  Polynomial& made = entry->second;
  if (!isNew) return {&made, offset};
  made = {.symbols = this, .terms = std::move(terms), .id = polynomials_.size()};
  for (const auto& [monomial, coefficient] : made.terms) {
    Range range{coefficient, coefficient};
    int64_t nominal = coefficient;
    int64_t actual = coefficient;
    for (const uint16_t number : monomial) {
      if (number == 0) break;
      range = productOfRanges(range, atom(number).range);
      nominal = saturating::multiply(nominal, atom(number).nominal);
      actual = saturating::multiply(actual, atom(number).actual);
      made.dataSymbolsEnd = std::max(made.dataSymbolsEnd, atom(number).dataSymbolsEnd);
    }
    made.range = sumOfRanges(made.range, range);
    made.nominal = saturating::add(made.nominal, nominal);
    made.actual = saturating::add(made.actual, actual);
  }
  return {&made, offset};
}

void Symbols::guard(const Extent& extent) {
  guards_.push_back(extent);
  assume(extent);
}

void Symbols::assume(const Extent& extent) {
  // Narrows the ranges of the polynomial, of its negative, and of both without their common factor.
  const Extent whole(extent.polynomial(), 0);
  for (const int64_t factor : {int64_t{1}, std::abs(whole.content())}) {
    const Extent part = floorDiv(whole, factor);
    const int64_t low = -floorDiv(extent.offset(), factor);
    part.polynomial()->range.low = std::max(part.polynomial()->range.low, low);
    const Polynomial* negative = (-part).polynomial();
    negative->range.high = std::min(negative->range.high, -low);
    for (const Polynomial* narrowed : {part.polynomial(), negative}) {
      if (atomIn({narrowed, 0}) != nullptr) atoms_[narrowed->terms[0].first[0] - 1].range = narrowed->range;
    }
  }
}

Terms termsOf(const Extent& extent) {
  Terms terms = extent.isConstant() ? Terms() : extent.polynomial()->terms;
  if (extent.offset() != 0) terms.emplace_back(Monomial{}, extent.offset());
  return terms;
}

const Atom* atomIn(const Extent& extent) {
  if (extent.isConstant() || extent.offset() != 0) return nullptr;
  const Terms& terms = extent.polynomial()->terms;
  const bool isOne = terms.size() == 1 && terms[0].second == 1 && terms[0].first[1] == 0;
  return isOne ? &extent.polynomial()->symbols->atom(terms[0].first[0]) : nullptr;
}

std::vector<const Atom*> symbolsIn(const Extent& extent) {
  std::vector<const Atom*> atoms;
  collectAtoms(extent, atoms);
  std::erase_if(
      atoms, [](const Atom* atom) { return atom->kind != Kind::Symbol && atom->kind != Kind::DataSymbol; });
  return atoms;
}

}  // namespace warpweld
