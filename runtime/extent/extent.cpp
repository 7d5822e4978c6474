// Arithmetic on extents, which keeps them in their normal form.

#include "runtime/extent/extent.hpp"

#include <algorithm>
#include <bit>
#include <format>
#include <functional>
#include <numeric>
#include <utility>

#include "runtime/extent/saturating.hpp"
#include "runtime/extent/symbols.hpp"

namespace warpweld {
namespace {

using Kind = Atom::Kind;

thread_local bool usesActualExtents = false;

/// At least one of the two is symbolic.
Symbols& symbolsOf(const Extent& a, const Extent& b) {
  return *(a.isConstant() ? b : a).polynomial()->symbols;
}

std::span<const uint16_t> factorsOf(const Monomial& monomial) {
  return {monomial.begin(), std::ranges::find(monomial, 0)};
}

/// Long division: `a` is `quotient * divisor + remainder`.
struct Division {
  Extent quotient;
  Extent remainder;
};

/// Divides each term that the leading term of the symbolic `divisor` goes into without a rest.
Division divide(const Extent& a, const Extent& divisor) {
  const auto& [leading, leadingCoefficient] = divisor.polynomial()->terms.front();
  const auto isMultiple = [&](const auto& term) {
    return term.second % leadingCoefficient == 0 &&
           std::ranges::includes(factorsOf(term.first), factorsOf(leading), std::greater());
  };
  Division result{0, a};
  while (!result.remainder.isConstant()) {
    const Terms& terms = result.remainder.polynomial()->terms;
    const auto term = std::ranges::find_if(terms, isMultiple);
    if (term == terms.end()) break;
    Monomial rest{};
    std::ranges::set_difference(factorsOf(term->first), factorsOf(leading), rest.begin(), std::greater());
    const Extent part = symbolsOf(a, divisor).sumOf({{rest, term->second / leadingCoefficient}});
    result = {result.quotient + part, result.remainder - part * divisor};
  }
  return result;
}

/// Takes out the terms that `divisor` goes into. The remainder's constant term is from 0 to `divisor` - 1.
Division divide(const Extent& a, int64_t divisor) {
  Terms quotient;
  Terms remainder;
  for (const auto& [monomial, coefficient] : a.polynomial()->terms) {
    const bool divides = coefficient % divisor == 0;
    (divides ? quotient : remainder).emplace_back(monomial, divides ? coefficient / divisor : coefficient);
  }
  const int64_t whole = floorDiv(a.offset(), divisor);
  Symbols& symbols = *a.polynomial()->symbols;
  return {symbols.sumOf(std::move(quotient)) + whole,
          symbols.sumOf(std::move(remainder)) + (a.offset() - whole * divisor)};
}

Extent divideByConstant(const Extent& a, int64_t divisor) {
  constexpr int64_t largestJoinedDivisor = int64_t{1} << 30U;
  const auto [quotient, remainder] = divide(a, divisor);
  if (remainder.isConstant()) return quotient;
  const Extent whole(remainder.polynomial(), 0);
  if (const int64_t common = std::gcd(whole.content(), divisor); common > 1)
    return quotient + floorDiv(floorDiv(whole, common) + remainder.offset() / common, divisor / common);
  // (x / c + k) / d is (x + k * c) / (c * d).
  const Atom* inner = atomIn(whole);
  if (inner != nullptr && inner->kind == Kind::Quotient && inner->b.isConstant() &&
      saturating::multiply(inner->b.offset(), divisor) <= largestJoinedDivisor)
    return quotient + floorDiv(inner->a + remainder.offset() * inner->b, inner->b * divisor);
  return quotient + whole.polynomial()->symbols->atomOf(Kind::Quotient, remainder, divisor);
}

Extent extreme(Kind kind, Extent a, Extent b) {
  if (isAtLeast(a, b)) return kind == Kind::Max ? a : b;
  if (isAtLeast(b, a)) return kind == Kind::Max ? b : a;
  if (a.isConstant() || (!b.isConstant() && b.polynomial()->id < a.polynomial()->id)) std::swap(a, b);
  return symbolsOf(a, b).atomOf(kind, a - a.offset(), b - a.offset()) + a.offset();
}

std::string textOf(const Atom& atom) {
  const auto operand = [](const Extent& extent) {
    const bool isPlain = extent.isConstant() || atomIn(extent) != nullptr;
    return isPlain ? extent.text() : "(" + extent.text() + ")";
  };
  switch (atom.kind) {
    case Kind::DataSymbol:
    case Kind::Symbol: return atom.name;
    case Kind::Broadcast: return std::format("broadcast({}, {})", atom.a.text(), atom.b.text());
    case Kind::Quotient: return std::format("({} / {})", operand(atom.a), operand(atom.b));
    case Kind::Min: return std::format("min({}, {})", atom.a.text(), atom.b.text());
    case Kind::Max: return std::format("max({}, {})", atom.a.text(), atom.b.text());
    case Kind::ScaledInF32: break;
  }
  return std::format("scale({}, {})", atom.a.text(),
                     std::bit_cast<float>(static_cast<uint32_t>(atom.b.offset())));
}

Shape eachOf(const Extents& extents, int64_t (*value)(const Extent&)) {
  Shape shape(extents.size());
  std::ranges::transform(extents, shape.begin(), value);
  return shape;
}

}  // namespace

ActualExtents::ActualExtents(bool inForce) : outer_(std::exchange(usesActualExtents, inForce)) {}

ActualExtents::~ActualExtents() { usesActualExtents = outer_; }

int64_t Extent::fixed() const {
  if (!isConstant() && !usesActualExtents) pin(*this);
  return actual();
}

size_t Extent::dataSymbolsEnd() const { return isConstant() ? 0 : polynomial_->dataSymbolsEnd; }

int64_t Extent::content() const {
  if (isConstant()) return offset_;
  int64_t common = offset_;
  for (const auto& term : polynomial_->terms) common = std::gcd(common, term.second);
  return polynomial_->terms.front().second < 0 ? -common : common;
}

int64_t Extent::nominal() const {
  return isConstant() ? offset_ : saturating::add(polynomial_->nominal, offset_);
}

int64_t Extent::actual() const {
  return isConstant() ? offset_ : saturating::add(polynomial_->symbols->actualOf(*polynomial_), offset_);
}

std::string Extent::text() const {
  if (isConstant()) return std::to_string(offset_);
  std::string text;
  for (const auto& [monomial, coefficient] : termsOf(*this)) {
    std::string product =
        std::abs(coefficient) == 1 && monomial[0] != 0 ? "" : std::to_string(std::abs(coefficient));
    for (const uint16_t number : factorsOf(monomial))
      product += (product.empty() ? "" : " * ") + textOf(polynomial_->symbols->atom(number));
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    text += (text.empty() && coefficient < 0 ? "-" : "") + product;
  }
  return text;
}

Extent Extent::add(const Extent& a, const Extent& b) {
  if (a.isConstant() || b.isConstant())
    return {a.isConstant() ? b.polynomial_ : a.polynomial_, saturating::add(a.offset_, b.offset_)};
  Terms terms = termsOf(a);
  for (const auto& term : termsOf(b)) terms.push_back(term);
  return symbolsOf(a, b).sumOf(std::move(terms));
}

Extent Extent::multiply(const Extent& a, const Extent& b) {
  if (a.isConstant() && b.isConstant()) return saturating::multiply(a.offset_, b.offset_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const Terms right = termsOf(b);
  Terms terms;
  for (const auto& [first, firstCoefficient] : termsOf(a)) {
    for (const auto& [second, secondCoefficient] : right) {
      Monomial product{};
      const int64_t coefficient = saturating::multiply(firstCoefficient, secondCoefficient);
      if (factorsOf(first).size() + factorsOf(second).size() > product.size() ||
          std::abs(coefficient) == saturating::most)
        pin(a.isConstant() ? b : a);
      std::ranges::merge(factorsOf(first), factorsOf(second), product.begin(), std::greater());
      terms.emplace_back(product, coefficient);
    }
  }
  return symbolsOf(a, b).sumOf(std::move(terms));
}

Extent floorDiv(const Extent& a, const Extent& divisor) {
  if (divisor == 1) return a;
  if (divisor.isConstant())
    return a.isConstant() ? floorDiv(a.offset(), divisor.offset()) : divideByConstant(a, divisor.offset());
  const auto [quotient, remainder] = divide(a, divisor);
  if (remainder == 0 || (isAtLeast(remainder, 0) && isAtLeast(divisor - 1, remainder))) return quotient;
  if (isAtLeast(-1, remainder) && isAtLeast(remainder, -divisor)) return quotient - 1;
  return symbolsOf(a, divisor).atomOf(Kind::Quotient, a, divisor);
}

std::optional<Extent> exactQuotient(const Extent& a, const Extent& divisor) {
  if (divisor == 0) return std::nullopt;
  if (divisor.isConstant()) {
    if (a.content() % divisor.offset() != 0) return std::nullopt;
    return divisor.offset() > 0 ? floorDiv(a, divisor) : floorDiv(-a, -divisor);
  }
  const auto [quotient, remainder] = divide(a, divisor);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

Extent min(const Extent& a, const Extent& b) { return extreme(Kind::Min, a, b); }
Extent max(const Extent& a, const Extent& b) { return extreme(Kind::Max, a, b); }

Extent broadcastExtent(const Extent& a, const Extent& b) {
  const auto holds = [](const Extent& whole, const Extent& part) {
    const Atom* atom = atomIn(whole);
    return atom != nullptr && atom->kind == Kind::Broadcast && (atom->a == part || atom->b == part);
  };
  const auto isNeverOne = [](const Extent& extent) { return extent == 0 || isAtLeast(extent, 2); };
  if (a == b || b == 1 || holds(a, b)) return a;
  if (a == 1 || holds(b, a) || (b.isConstant() && !a.isConstant())) return b;
  if (isNeverOne(a) || isNeverOne(b)) return isNeverOne(a) ? a : b;
  // Extents that fit give the same in either order.
  const bool isFirst = a.polynomial()->id <= b.polynomial()->id;
  return symbolsOf(a, b).atomOf(Kind::Broadcast, isFirst ? a : b, isFirst ? b : a);
}

Extent scaledInF32(const Extent& a, float factor) {
  if (a.isConstant()) return saturating::scaleInF32(a.offset(), factor);
  return a.polynomial()->symbols->atomOf(Kind::ScaledInF32, a, std::bit_cast<uint32_t>(factor));
}

int64_t nominalSize(const Extent& size) {
  if (size.isConstant() || size.nominal() > 0) return size.nominal();
  // The distance between two numbers from the data has the nominal value 0.
  return size.dependsOnData() ? std::clamp<int64_t>(size.range().high, 1, nominalDataSize) : 1;
}

bool Extents::isConstant() const { return std::ranges::all_of(*this, &Extent::isConstant); }

Shape Extents::fixed() const {
  if (usesActualExtents) return actual();
  PinSymbols all;
  for (const Extent& extent : *this) {
    if (extent.dependsOnData()) pin(extent);
    for (const Atom* symbol : symbolsIn(extent)) all.symbols.push_back(numberOf(*symbol));
  }
  if (!all.symbols.empty()) throw std::move(all);
  return actual();
}

Shape Extents::actual() const {
  return eachOf(*this, [](const Extent& extent) { return extent.actual(); });
}

Shape Extents::nominal() const { return eachOf(*this, nominalSize); }

Extents Extents::slice(size_t first, size_t end) const {
  return {begin() + static_cast<ptrdiff_t>(first), begin() + static_cast<ptrdiff_t>(end)};
}

Extent Extents::product() const { return std::accumulate(begin(), end(), Extent(1), std::multiplies()); }

Extents stridesFor(const Extents& extents, std::span<const int64_t> order) {
  Extents strides(extents.size());
  Extent stride = 1;
  for (size_t place = extents.size(); place-- > 0;) {
    const size_t axis = order.empty() ? place : static_cast<size_t>(order[place]);
    strides[axis] = stride;
    stride *= extents[axis];
  }
  return strides;
}

}  // namespace warpweld
