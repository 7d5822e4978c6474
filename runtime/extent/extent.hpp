#pragma once

// Integer expressions over symbols, such as `(height + 1) / 2`. They are the extents of tensors whose sizes
// only a run knows. The compiler computes with them, and a ShapeProgram evaluates them.
//
// A symbol is an extent of an input, or else a "data symbol": a number that a run computes, such as how many
// boxes it keeps. Code for inputs' extents may rely on guards, which are tested before a run. Code for a data
// symbol has to be right for all its values, 0 included, or else make the run fail with a SizeCheck.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <warpweld/tensor.hpp>

#include "runtime/base/division.hpp"

namespace warpweld {

/// The values that an integer can take, both ends included.
struct Range {
  int64_t low = 0;
  int64_t high = 0;
};

/// The most elements in a tensor of a graph that has symbolic extents. Below it every index fits in 32 bits,
/// with room for the padding and the overshoot that schedules add.
inline constexpr int64_t maxSymbolicElements = int64_t{1} << 29U;

/// A number that is read from the data saturates at this distance from 0.
inline constexpr int64_t maxDataValue = int64_t{1} << 41U;

class Symbols;
struct Polynomial;

/// An integer: a constant, or an expression over the symbols of one `Symbols`, which must outlive it.
///
/// Expressions are kept in a normal form, and `==` compares that form. So extents that are `==` are equal in
/// every run, but others may be too. To ask about values, use the `is...` and `decide...` functions below.
class Extent {
 public:
  Extent() = default;
  Extent(int64_t constant) : offset_(constant) {}  // NOLINT(*-explicit-*): a constant is an extent.
  Extent(const Polynomial* polynomial, int64_t offset) : polynomial_(polynomial), offset_(offset) {}

  bool isConstant() const { return polynomial_ == nullptr; }
  /// The value of a constant. Code that has not learnt symbols calls this, and on a symbolic extent it throws
  /// `PinSymbols`, unless an `ActualExtents` is in force.
  int64_t fixed() const;
  /// One more than the highest number of a data symbol in the extent, or 0 if it has none.
  size_t dataSymbolsEnd() const;
  bool dependsOnData() const { return dataSymbolsEnd() > 0; }

  /// The extent is `polynomial()`, which has no constant term and is null for a constant, plus `offset()`.
  const Polynomial* polynomial() const { return polynomial_; }
  int64_t offset() const { return offset_; }
  /// The greatest common divisor of the coefficients and the offset, with the sign of the leading term.
  int64_t content() const;

  /// Bounds on the value in every run that passes the guards.
  Range range() const;
  /// The value when each symbol has its nominal size. For cost models, and never for correctness.
  int64_t nominal() const;
  /// The value for the inputs that caused the compilation. For messages and guards alone: code that depended
  /// on it would depend on the order of requests. A data symbol has the value that it was last bound to.
  int64_t actual() const;
  /// Such as "(height + 1) / 2". Different extents have different texts.
  std::string text() const;

  friend bool operator==(const Extent&, const Extent&) = default;
  friend Extent operator+(const Extent& a, const Extent& b) { return add(a, b); }
  friend Extent operator-(const Extent& a) { return multiply(a, -1); }
  friend Extent operator-(const Extent& a, const Extent& b) { return add(a, -b); }
  friend Extent operator*(const Extent& a, const Extent& b) { return multiply(a, b); }
  Extent& operator+=(const Extent& other) { return *this = *this + other; }
  Extent& operator-=(const Extent& other) { return *this = *this - other; }
  Extent& operator*=(const Extent& other) { return *this = *this * other; }

  // An order would have to guess. These also keep such an expression from becoming a formula on tensors.
  friend void operator<(const Extent&, const Extent&) = delete;
  friend void operator>(const Extent&, const Extent&) = delete;
  friend void operator<=(const Extent&, const Extent&) = delete;
  friend void operator>=(const Extent&, const Extent&) = delete;
  friend void operator/(const Extent&, const Extent&) = delete;
  friend void operator%(const Extent&, const Extent&) = delete;

 private:
  static Extent add(const Extent& a, const Extent& b);
  static Extent multiply(const Extent& a, const Extent& b);

  const Polynomial* polynomial_ = nullptr;
  int64_t offset_ = 0;
};

/// Division by an extent that is positive in every run.
Extent floorDiv(const Extent& a, const Extent& divisor);
inline Extent ceilDiv(const Extent& a, const Extent& divisor) { return floorDiv(a + divisor - 1, divisor); }
inline Extent floorMod(const Extent& a, const Extent& divisor) { return a - floorDiv(a, divisor) * divisor; }
inline Extent roundUp(const Extent& a, const Extent& multiple) { return ceilDiv(a, multiple) * multiple; }
/// `a` over `divisor`, if their normal forms show that nothing remains.
std::optional<Extent> exactQuotient(const Extent& a, const Extent& divisor);

Extent min(const Extent& a, const Extent& b);
Extent max(const Extent& a, const Extent& b);
/// What two extents broadcast to: `b` if `a` is 1, and else `a`. It does not check that they fit.
Extent broadcastExtent(const Extent& a, const Extent& b);
/// 1 if `a == b`, and else 0.
inline Extent areEqual(const Extent& a, const Extent& b) { return 1 - min(max(a - b, b - a), 1); }
/// `a * factor`, rounded to f32 and then truncated, as PyTorch and ONNX Runtime scale a size. Neither may be
/// negative.
Extent scaledInF32(const Extent& a, float factor);

/// Whether `a >= b` can be proved for every run. False means that it is not known.
bool isAtLeast(const Extent& a, const Extent& b);

/// Whether a run may find the extent to be 0. That of an input's symbols is at least 1, by a guard.
inline bool mayBeZero(const Extent& extent) { return extent.dependsOnData() && !isAtLeast(extent, 1); }

/// These answer for the inputs that caused the compilation. Unless the answer can be proved, they record a
/// guard: the compiled code then serves only the runs that would have had the same answer. If the answer
/// depends on the data, they throw `PinSymbols`.
bool decideAtLeast(const Extent& a, const Extent& b);
bool decideEqual(const Extent& a, const Extent& b);

/// For a fast path. As `decideAtLeast`, but false if the answer depends on the data.
bool proveOrGuard(const Extent& a, const Extent& b);

/// For a rule of the model, whose caller throws on false. As the `decide...` functions, but if the answer
/// depends on the data it is true, and a run in which it is not fails. `failure` says why, if it is given.
bool requireAtLeast(const Extent& a, const Extent& b, std::string_view failure = {});
bool requireEqual(const Extent& a, const Extent& b);

/// A condition on data symbols that a run tests as soon as it has read them.
struct SizeCheck {
  enum class Kind : uint8_t {
    AtLeast,
    Equal,
    /// As AtLeast, where `failure` has no need of the two numbers.
    Explained,
    /// As Equal, for the data symbol `a` that was compiled as the constant `b`.
    Pinned,
  };
  Kind kind = Kind::AtLeast;
  Extent a;
  Extent b;
  std::string failure;
};

/// Thrown by a run that fails a Pinned check. It has to start again, with code for this value of the symbol.
struct OtherSize {
  size_t symbol = 0;
  int64_t value = 0;
};

/// Throws an Error or `OtherSize` if a check fails for these values. `symbol` is the number of a pinned one.
void enforce(SizeCheck::Kind kind, int64_t a, int64_t b, const std::string& failure, size_t symbol);

/// While one of these lives with `inForce`, this thread takes every extent as its actual value. So code that
/// knows only constants, such as the reference, can run a symbolic graph.
class ActualExtents {
 public:
  explicit ActualExtents(bool inForce = true);
  ~ActualExtents();
  ActualExtents(const ActualExtents&) = delete;
  ActualExtents& operator=(const ActualExtents&) = delete;

 private:
  bool outer_;
};

/// Sets the actual value of a data symbol, which is clamped to the range that it was made with.
void bind(const Extent& symbol, int64_t value);

/// Thrown where the compiler needs symbols to be constants. It then starts again with their actual values,
/// and the code serves only runs that have those. This is no `Error`, so nothing on the way catches it.
struct PinSymbols {
  std::vector<size_t> symbols;
  /// Set, in place of `symbols`, to the number of a data symbol. Only a run can tell its value.
  std::optional<size_t> dataSymbol;
  /// Who needed the constants, such as a node of the model.
  std::string cause;
};

/// Thrown where two symbols turn out to be equal. The compiler then starts again with one for both.
struct MergeSymbols {
  size_t first = 0;
  size_t second = 0;
};

/// Throws `PinSymbols` for the symbols of `extent`, which is not constant. A symbol of a loop's body cannot
/// be pinned, and gives an Error.
[[noreturn]] void pin(const Extent& extent);

/// For a limit of symbolic code. Requires that `a >= b`, or pins the symbols where that does not hold.
void guardOrPin(const Extent& a, const Extent& b);

/// One extent for two that were found equal: the one that is known sooner, or else `a`. Where the
/// equality fixes a symbol or joins two, it throws `PinSymbols` or `MergeSymbols`, since simpler code
/// follows.
Extent unified(const Extent& a, const Extent& b);

/// The extents of a tensor's axes, or its strides.
struct Extents : std::vector<Extent> {
  using std::vector<Extent>::vector;
  Extents(const Shape& shape) : std::vector<Extent>(shape.begin(), shape.end()) {}  // NOLINT(*-explicit-*)

  bool isConstant() const;
  /// Each extent's `fixed()`, `actual()` or `nominal()`. A nominal extent is at least 1 if it is symbolic.
  Shape fixed() const;
  Shape actual() const;
  Shape nominal() const;
  /// The extents from `first` up to but not including `end`.
  Extents slice(size_t first, size_t end) const;
  Extent product() const;

  friend bool operator==(const Extents& a, const Extents& b) {
    return static_cast<const std::vector<Extent>&>(a) == static_cast<const std::vector<Extent>&>(b);
  }
};

/// What cost models take a size from the data to be.
inline constexpr int64_t nominalDataSize = 256;

/// A size for a cost model: `size.nominal()`, and at least 1 if it is symbolic.
int64_t nominalSize(const Extent& size);

/// The strides of a gapless array whose axes lie in memory in `order`, outermost first, or else row-major.
Extents stridesFor(const Extents& extents, std::span<const int64_t> order = {});

}  // namespace warpweld
