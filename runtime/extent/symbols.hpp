#pragma once

// The storage behind symbolic extents. Code that only computes with extents needs extent.hpp alone.

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <tuple>
#include <unordered_map>

#include "runtime/extent/extent.hpp"

namespace warpweld {

/// A factor that cannot be multiplied out: a symbol, or a function of two extents.
struct Atom {
  enum class Kind : uint8_t { Symbol, Quotient, Min, Max, ScaledInF32, Broadcast, DataSymbol };
  Kind kind = Kind::Symbol;
  /// Both kinds of symbol have their number in `a`. ScaledInF32 has the bits of its factor in `b`.
  Extent a;
  Extent b;
  Range range;
  int64_t nominal = 0;
  int64_t actual = 0;
  std::string name;
  /// As in Extent.
  size_t dataSymbolsEnd = 0;
  /// Only for a DataSymbol: the range before any check narrowed it, and whether a loop's body defines it.
  Range readRange;
  bool isLocal = false;
};

/// A product of atoms, by their numbers from 1 on: the greatest first, and then zeros.
using Monomial = std::array<uint16_t, 12>;

/// A sum of monomials with coefficients, the greatest monomial first. The constant term has the monomial {}.
using Terms = std::vector<std::pair<Monomial, int64_t>>;

/// An extent without its constant term. Equal polynomials are one object.
struct Polynomial {
  Symbols* symbols = nullptr;
  Terms terms;
  /// Polynomials are numbered as they are made.
  size_t id = 0;
  int64_t nominal = 0;
  int64_t actual = 0;
  /// As in Extent. If it is not 0, `actual` is unused.
  size_t dataSymbolsEnd = 0;
  /// The best bounds known so far. Guards and proofs narrow them.
  mutable Range range;
  /// How deep a proof has searched for a better `range.low`.
  mutable int searched = 0;
};

/// The symbols of one compilation, the expressions over them, and the guards that it has recorded. Several
/// threads may read extents, but only one may compute with them.
class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  struct Symbol {
    /// What a ShapeProgram's inputs, `PinSymbols` and `MergeSymbols` know the symbol by.
    size_t number = 0;
    /// An identifier that no other symbol has.
    std::string name;
    Range range;
    int64_t nominal = 0;
    int64_t actual = 0;
  };
  Extent add(const Symbol& symbol);
  /// Data symbols have numbers of their own, in the order in which a run defines them.
  Extent addDataSymbol(size_t number, std::string name, Range range, bool isLocal);

  /// The actual value of each data symbol, by its number.
  Shape dataValues() const;

  /// Receives what `requireAtLeast` and `requireEqual` leave for a run to check. It returns whether the check
  /// holds wherever its symbols are defined, so that proofs may use it. Without a receiver they record
  /// nothing.
  std::function<bool(SizeCheck)> onCheck;

  /// A run may use the compiled code if none of these is negative.
  const std::vector<Extent>& guards() const { return guards_; }
  /// Records that the symbolic `extent` is not negative.
  void guard(const Extent& extent);
  /// Lets later proofs assume as much, without a guard.
  void assume(const Extent& extent);

  const Atom& atom(uint16_t number) const { return atoms_[number - 1]; }
  /// The atom with that kind and operands, as an extent. It is not simplified.
  Extent atomOf(Atom::Kind kind, const Extent& a, const Extent& b);
  /// The sum of `terms`, which may be in any order and repeat monomials.
  Extent sumOf(Terms terms);

 private:
  friend void bind(const Extent& symbol, int64_t value);
  friend class Extent;

  Extent addAtom(Atom atom);
  int64_t actualOf(const Polynomial& polynomial);

  std::deque<Atom> atoms_;
  std::map<std::tuple<Atom::Kind, const Polynomial*, int64_t, const Polynomial*, int64_t>, Extent> functions_;
  std::map<Terms, Polynomial> polynomials_;
  std::vector<Extent> guards_;
  /// The actual values of the polynomials that depend on the data, since the last `bind`.
  std::unordered_map<const Polynomial*, int64_t> actuals_;
};

/// The terms of `extent`, with its constant term unless that is 0.
Terms termsOf(const Extent& extent);

/// The atom, if `extent` is just one.
const Atom* atomIn(const Extent& extent);

/// The symbols in `extent`, of both kinds, each once.
std::vector<const Atom*> symbolsIn(const Extent& extent);

inline size_t numberOf(const Atom& symbol) { return static_cast<size_t>(symbol.a.offset()); }

/// The best bounds on `extent` that a short search can prove, which may be tighter than `range()`.
Range provedRange(const Extent& extent);

}  // namespace warpweld
