// Proves bounds on extents, and records a guard or a check where a question has no proof.

#include <algorithm>
#include <format>

#include "runtime/extent/saturating.hpp"
#include "runtime/extent/symbols.hpp"

namespace warpweld {
namespace {

/// How many atoms a proof may replace by their bounds, one after the other.
constexpr int searchDepth = 6;
/// A quotient is not multiplied out if that would make a coefficient larger than this.
constexpr int64_t largestCoefficient = int64_t{1} << 40U;

int64_t lowestValue(const Extent& extent, int depth);

/// A polynomial as `atom * slope + rest`, for its newest atom. The operands of an atom are older than it, so
/// putting a bound in its place makes progress.
struct Expansion {
  explicit Expansion(const Polynomial& polynomial) {
    const uint16_t newest = polynomial.terms[0].first[0];
    atom = &polynomial.symbols->atom(newest);
    Terms with;
    Terms without;
    for (auto [monomial, coefficient] : polynomial.terms) {
      if (monomial[0] != newest) {
        without.emplace_back(monomial, coefficient);
        continue;
      }
      std::shift_left(monomial.begin(), monomial.end(), 1);
      monomial.back() = 0;
      with.emplace_back(monomial, coefficient);
    }
    slope = polynomial.symbols->sumOf(std::move(with));
    rest = polynomial.symbols->sumOf(std::move(without));
  }

  const Atom* atom = nullptr;
  Extent slope;
  Extent rest;
};

bool hasSmallCoefficients(const Extent& extent, int64_t factor) {
  return std::ranges::all_of(termsOf(extent), [&](const auto& term) {
    return std::abs(saturating::multiply(term.second, factor)) < largestCoefficient;
  });
}

/// A lower bound on `polynomial` from replacing its newest atom, or `-saturating::most`.
int64_t lowestByExpansion(const Polynomial& polynomial, int depth) {
  constexpr int64_t unknown = -saturating::most;
  const Expansion parts(polynomial);
  const Atom& atom = *parts.atom;
  const Range slope = parts.slope.range();
  if (slope.low < 0 && slope.high > 0) return unknown;
  const bool rises = slope.low >= 0;
  const auto lowestWith = [&](const Extent& value) {
    const int64_t largest = std::max(std::abs(value.offset()), std::abs(value.content()));
    return hasSmallCoefficients(parts.slope, largest) ? lowestValue(value * parts.slope + parts.rest, depth)
                                                      : unknown;
  };
  int64_t best = lowestWith(rises ? atom.range.low : atom.range.high);

  if (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max) {
    const bool eitherBounds = rises == (atom.kind == Atom::Kind::Max);
    const int64_t first = lowestWith(atom.a);
    const int64_t second = lowestWith(atom.b);
    best = std::max(best, eitherBounds ? std::max(first, second) : std::min(first, second));
  } else if (atom.kind == Atom::Kind::Quotient) {
    // The quotient times its divisor lies between the dividend, and that less the divisor plus 1.
    const Extent product = rises ? atom.a - atom.b + 1 : atom.a;
    if (const std::optional<Extent> times = exactQuotient(parts.slope, atom.b)) {
      best = std::max(best, lowestValue(product * *times + parts.rest, depth));
    } else if (atom.b.isConstant() && hasSmallCoefficients(parts.rest, atom.b.offset())) {
      const int64_t scaled = lowestValue(product * parts.slope + parts.rest * atom.b, depth);
      if (scaled != unknown) best = std::max(best, ceilDiv(scaled, atom.b.offset()));
    }
  }
  return best;
}

int64_t lowestValue(const Extent& extent, int depth) {
  const Polynomial* polynomial = extent.polynomial();
  if (polynomial != nullptr && polynomial->searched < depth) {
    polynomial->searched = depth;
    // With one term, the product of the atoms' ranges is as good as a search.
    if (polynomial->terms.size() > 1)
      polynomial->range.low = std::max(polynomial->range.low, lowestByExpansion(*polynomial, depth - 1));
  }
  return extent.range().low;
}

/// Leaves a condition that depends on the data for a run to check.
void defer(const SizeCheck& check) {
  const Extent difference = check.a - check.b;
  Symbols& symbols = *difference.polynomial()->symbols;
  if (!symbols.onCheck || !symbols.onCheck(check)) return;
  symbols.assume(difference);
  if (check.kind == SizeCheck::Kind::Equal) symbols.assume(-difference);
}

}  // namespace

Range provedRange(const Extent& extent) {
  if (extent.isConstant()) return extent.range();
  const Extent whole(extent.polynomial(), 0);
  lowestValue(whole, searchDepth);
  whole.polynomial()->range.high = std::min(whole.range().high, -lowestValue(-whole, searchDepth));
  return extent.range();
}

bool isAtLeast(const Extent& a, const Extent& b) {
  if (a.polynomial() == b.polynomial()) return a.offset() >= b.offset();
  const Extent difference = a - b;
  if (difference.range().low >= 0) return true;
  // A nominal value below 0 is nearly always a counterexample, which saves the search.
  return (difference.nominal() >= 0 || difference.dependsOnData()) &&
         lowestValue(difference, searchDepth) >= 0;
}

bool decideAtLeast(const Extent& a, const Extent& b) {
  if (a.polynomial() == b.polynomial()) return a.offset() >= b.offset();
  const Extent difference = a - b;
  if (difference.dependsOnData()) {
    if (!isAtLeast(a, b) && !isAtLeast(b, a + 1)) pin(difference);
    return isAtLeast(a, b);
  }
  const bool holds = difference.actual() >= 0;
  const Extent condition = holds ? difference : -difference - 1;
  if (!isAtLeast(condition, 0)) condition.polynomial()->symbols->guard(condition);
  return holds;
}

bool decideEqual(const Extent& a, const Extent& b) {
  if (a.polynomial() == b.polynomial()) return a == b;
  if ((a - b).dependsOnData())
    return !isAtLeast(a, b + 1) && !isAtLeast(b, a + 1) && decideAtLeast(a, b) && decideAtLeast(b, a);
  if ((a - b).actual() == 0) return decideAtLeast(a, b) && decideAtLeast(b, a);
  // One guard for both sides, so that runs with `a` below and above `b` share their code.
  decideAtLeast(max(a - b, b - a), 1);
  return false;
}

bool proveOrGuard(const Extent& a, const Extent& b) {
  return (a - b).dependsOnData() ? isAtLeast(a, b) : decideAtLeast(a, b);
}

bool requireAtLeast(const Extent& a, const Extent& b, std::string_view failure) {
  if (!(a - b).dependsOnData()) return decideAtLeast(a, b);
  if (isAtLeast(a, b)) return true;
  if (isAtLeast(b, a + 1)) return false;
  defer(
      {failure.empty() ? SizeCheck::Kind::AtLeast : SizeCheck::Kind::Explained, a, b, std::string(failure)});
  return true;
}

bool requireEqual(const Extent& a, const Extent& b) {
  if (!(a - b).dependsOnData()) return decideEqual(a, b);
  if (isAtLeast(a, b) && isAtLeast(b, a)) return true;
  if (isAtLeast(a, b + 1) || isAtLeast(b, a + 1)) return false;
  defer({SizeCheck::Kind::Equal, a, b});
  return true;
}

void enforce(SizeCheck::Kind kind, int64_t a, int64_t b, const std::string& failure, size_t symbol) {
  using enum SizeCheck::Kind;
  if (kind == Equal || kind == Pinned ? a == b : a >= b) return;
  if (kind == Pinned) throw OtherSize{symbol, a};
  throw Error(ErrorKind::InvalidInput,
              kind == Explained
                  ? failure
                  : std::format("{}: {} is {} {}", failure, a, kind == Equal ? "not" : "less than", b));
}

void pin(const Extent& extent) {
  PinSymbols pinned;
  for (const Atom* symbol : symbolsIn(extent)) {
    if (symbol->isLocal)
      throw Error(ErrorKind::Unsupported,
                  "it needs a fixed size, where one depends on the data within a loop or a branch");
    if (symbol->kind == Atom::Kind::Symbol) {
      pinned.symbols.push_back(numberOf(*symbol));
    } else {
      pinned.dataSymbol = std::min(pinned.dataSymbol.value_or(SIZE_MAX), numberOf(*symbol));
    }
  }
  // Once the data symbols are constants, the others may not have to be.
  if (pinned.dataSymbol) pinned.symbols.clear();
  throw std::move(pinned);
}

void guardOrPin(const Extent& a, const Extent& b) {
  if (!requireAtLeast(a, b) && !(a.isConstant() && b.isConstant())) pin(a.isConstant() ? b : a);
}

Extent unified(const Extent& a, const Extent& b) {
  if (a == b) return a;
  const auto isSymbol = [](const Extent& extent) {
    return atomIn(extent) != nullptr && atomIn(extent)->kind == Atom::Kind::Symbol;
  };
  if (isSymbol(a) && isSymbol(b)) throw MergeSymbols{numberOf(*atomIn(a)), numberOf(*atomIn(b))};
  // A constant has few factors, so a product that equals one leaves its symbols little choice.
  const auto isProductOfSymbols = [](const Extent& extent) {
    const Polynomial& sum = *extent.polynomial();
    return sum.terms.size() == 1 && std::ranges::all_of(sum.terms.front().first, [&](uint16_t number) {
             return number == 0 || sum.symbols->atom(number).kind == Atom::Kind::Symbol;
           });
  };
  if (a.isConstant() != b.isConstant() && isProductOfSymbols(a.isConstant() ? b : a)) pin(a - b);
  return b.isConstant() || (a.dependsOnData() && !b.dependsOnData()) ? b : a;
}

}  // namespace warpweld
