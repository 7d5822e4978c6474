#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <warpweld/tensor.hpp>

#include "runtime/extent/extent.hpp"

/// The kernel IR's values: pure scalar expressions over loop variables. They are simplified as they are
/// built, and equal ones are the same node. Where a value is computed follows from the variables that it
/// depends on, so a schedule only substitutes variables and orders their loops.
namespace warpweld::kernel {

/// The type of an expression: a DataType, or Index. An Index is a signed integer that never overflows, and a
/// back end picks its width from its range. Only Load, Cast, Bitcast, Select and stores handle F16 and BF16.
enum class Type : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Index };

constexpr Type typeOf(DataType type) { return static_cast<Type>(type); }
constexpr bool isFloat(Type type) { return type >= Type::F16 && type <= Type::F64; }
constexpr bool isUnsigned(Type type) { return type == Type::Bool || (type >= Type::U8 && type <= Type::U64); }
/// The width of an element in memory. An Index is stored as an int32.
int bitsOf(Type type);

/// The operation of a node. The comments name the accessors of Expr that hold each op's arguments.
enum class Op : uint8_t {
  /// `integer()` or `real()`.
  Constant,
  /// A loop variable: an Index from 0 to `length()` - 1. An optional operand is a trip count known only at
  /// run time: a symbolic length, or else a count of at most the length. Values that do not depend on the
  /// variable may be computed even if that count is 0.
  Variable,
  /// The value of the symbolic extent `scalar()`, which is entry `integer()` of the kernel's table of
  /// scalars.
  Scalar,
  /// `integer()` plus each operand times its entry of `coefficients()`. Every sum of Index values is an
  /// Affine. A term with a symbolic coefficient is a Mul by a Scalar.
  Affine,
  /// The quotient, rounded down, and the remainder of the Index operand by the positive `integer()`. With a
  /// symbolic
  /// divisor they are a Div and a Rem by a Scalar, whose dividend is never negative.
  FloorDiv,
  FloorMod,
  /// Element `operand(0)` of buffer `integer()`. The index is in bounds for all values of the variables. Any
  /// further operands are the variables of the loops that write the element, so that the load is not hoisted
  /// out of those loops.
  Load,
  /// See `Reduction`.
  Reduce,
  /// `operand(0)` with the variable `operand(1)` set to `operand(2)`. Neighbouring elements need the same
  /// values, so a schedule may precompute them in a table over the variable. `inlineLookups` removes the op.
  Lookup,
  /// A run-time check that yields `operand(0)`. If `operand(1)` is false, it writes the site number
  /// `integer()` to the kernel's status word.
  Check,
  /// A value with a fast path. The result is `operand(2)`, which equals the cheaper `operand(1)` wherever the
  /// usually true `operand(0)` holds. Both are safe to compute whatever the condition is.
  Likely,
  /// Yields `operand(0)`, and prefetches element `operand(1)` of buffer `integer()`, which may be out of
  /// bounds.
  Prefetch,
  /// In an epilogue, the result of the kernel's conv or matmul at `Contraction::variables`.
  Accumulator,
  /// As C++'s static_cast, so a float must be in the range of the integer type. F16 converts only to and from
  /// F32. BF16 is only a target, from F32, and a subnormal may then become 0.
  Cast,
  Bitcast,
  Select,
  /// The sum of the products of the narrow numbers that are packed in two words, as the DotProduct
  /// `integer()`
  /// says. A sum of these takes one instruction for each.
  Dot,
  Fma,
  // Unary. Not is logical on Bool and bitwise on integers, as And, Or and Xor are. Round goes to even.
  // clang-format off
  Abs, Neg, Floor, Ceil, Round, Sqrt, Exp, Log, Tanh, Sigmoid, Erf, Sin, Cos, Not,
  // Binary. Integers wrap. An integer divisor is neither 0 nor -1, and a shift is by less than the width;
  // ShiftRight keeps the sign of a signed type. Rem is C's. Min and Max give NaN if either side is.
  Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight,
  // Comparisons, false for NaN.
  Equal, Less, LessEqual,
  // clang-format on
};

/// What the two words of a Dot hold, the first number in the lowest bits.
enum class DotProduct : uint8_t {
  /// Four U8 in a U32 by four I8 in a U32, which gives an I32.
  Bytes,
  /// The same, where the sizes of each pair of the I8 add up to at most 128, so that its products fit 16
  /// bits.
  SmallBytes,
  /// Two I16 in a U32 by two I8 in a U16, which gives an I32.
  Shorts,
  /// Two BF16 in a U32 by two more, which gives an F32. Subnormals count as 0.
  BF16,
  /// Four I8 in a U32 by four more, which gives an I32.
  SignedBytes,
};

/// Whether `op` is a math function that takes tens of instructions: Exp, Log, Tanh, Sigmoid, Erf, Sin or Cos.
constexpr bool isTranscendental(Op op) { return op >= Op::Exp && op <= Op::Cos; }

using warpweld::Range;

/// A Range whose ends may be symbolic.
struct Bounds {
  Bounds() = default;
  Bounds(const Extent& first, const Extent& last) : low(first), high(last) {}
  Bounds(Range range) : low(range.low), high(range.high) {}  // NOLINT(*-explicit-*)
  bool isConstant() const { return low.isConstant() && high.isConstant(); }
  friend bool operator==(const Bounds&, const Bounds&) = default;

  Extent low;
  Extent high;
};

/// No Index that depends on symbolic extents lies further from 0, whatever its operands' ranges allow, since
/// guards keep every tensor and buffer within `maxSymbolicElements`.
inline constexpr int64_t maxSymbolicIndex = 2 * maxSymbolicElements - 1;

class Context;
struct Node;

/// An expression: a handle to an immutable node, or null. `==` compares handles; `equal` builds a comparison.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const Node* node) : node_(node) {}
  explicit operator bool() const { return node_ != nullptr; }
  friend bool operator==(Expr, Expr) = default;

  const Node* node() const { return node_; }
  inline Context& context() const;
  /// Nodes are numbered as they are created, so an operand's id is lower than its user's.
  inline uint32_t id() const;
  inline Op op() const;
  inline Type type() const;
  inline llvm::ArrayRef<Expr> operands() const;
  Expr operand(size_t i) const { return operands()[i]; }
  inline int64_t integer() const;
  double real() const;
  inline llvm::ArrayRef<int64_t> coefficients() const;
  /// The values that an expression of type Index can take.
  inline Range range() const;
  /// The same, in terms of symbolic extents where that is tighter. Only one thread may call it at a time.
  Bounds bounds() const;
  /// Whether `bounds()` may differ from `range()`.
  inline bool isSymbolic() const;
  /// Only for a Scalar.
  Extent scalar() const { return bounds().low; }
  /// The variables that the value depends on, by ascending id.
  inline llvm::ArrayRef<Expr> variables() const;
  bool dependsOn(Expr variable) const;
  bool isConstant() const { return op() == Op::Constant; }

  // Only for a Variable.
  inline Extent length() const;
  /// The length as a number, which pins it if it is symbolic.
  int64_t extent() const { return length().fixed(); }
  /// The length for a cost model.
  int64_t nominal() const { return nominalSize(length()); }
  /// Whether the loop has a trip count apart from its length, as one that comes from the data does.
  bool isCounted() const { return !operands().empty() && !isSymbolic(); }
  /// A hint for generated source, such as "x". Never a user's text, and not unique.
  inline const std::string& name() const;
  /// Whether this is a lane variable: one that has no loop, since its values are the lanes of a CPU vector.
  inline bool isLane() const;

 private:
  const Node* node_ = nullptr;
};

/// Orders by id, so that maps iterate the same way in every run.
struct ById {
  bool operator()(Expr a, Expr b) const { return a.id() < b.id(); }
};

/// The storage behind an Expr, whose accessors describe the fields.
struct Node {
  Op op = Op::Constant;
  Type type = Type::Index;
  bool lane = false;
  bool symbolic = false;
  uint32_t id = 0;
  Context* context = nullptr;
  int64_t integer = 0;
  Range range;
  /// Only in a symbolic node. A Variable, Scalar, Load or Cast is given them, and others find them on demand.
  mutable std::optional<Bounds> bounds;
  llvm::SmallVector<Expr, 3> operands;
  llvm::SmallVector<int64_t, 3> coefficients;
  llvm::SmallVector<Expr, 4> variables;
  std::string name;
};

Context& Expr::context() const { return *node_->context; }
uint32_t Expr::id() const { return node_->id; }
Op Expr::op() const { return node_->op; }
Type Expr::type() const { return node_->type; }
llvm::ArrayRef<Expr> Expr::operands() const { return node_->operands; }
int64_t Expr::integer() const { return node_->integer; }
llvm::ArrayRef<int64_t> Expr::coefficients() const { return node_->coefficients; }
Range Expr::range() const { return node_->range; }
bool Expr::isSymbolic() const { return node_->symbolic; }
Extent Expr::length() const { return (node_->bounds ? node_->bounds->high : range().high) + 1; }
llvm::ArrayRef<Expr> Expr::variables() const { return node_->variables; }
const std::string& Expr::name() const { return node_->name; }
bool Expr::isLane() const { return node_->lane; }

/// Owns the nodes of one kernel.
class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  Expr index(int64_t value) { return integer(Type::Index, value); }
  Expr index(const Extent& value);
  Expr boolean(bool value) { return integer(Type::Bool, value ? 1 : 0); }
  /// A constant of any type but F16 and BF16.
  Expr integer(Type type, int64_t value);
  Expr real(Type type, double value);
  /// A new variable. One with an extent of 1 and no `count` is the constant 0.
  Expr variable(std::string name, int64_t extent, Expr count = {});
  /// A new variable whose length is at least 1 in every run.
  Expr variable(std::string name, const Extent& length);
  /// A new variable that takes `count` values, which may be none. It has at least two values as far as
  /// simplification knows, so a sum that uses it keeps it.
  Expr counter(std::string name, Expr count);
  /// A new lane variable, or the constant 0 for an extent of 1. No vector with these lanes is hoisted out of
  /// the
  /// loop over `within`.
  Expr lane(int64_t extent, Expr within = {});
  Expr accumulator(Type type);

  /// The Scalar node for a symbolic extent. `findScalar` creates none, and gives null if there is none.
  Expr scalar(const Extent& value);
  Expr findScalar(const Extent& value) const;
  /// The kernel's table of scalars.
  const Extents& scalars() const;

  /// Returns the unique node with these fields, creating it if needed, without simplifying. The caller sets
  /// `range`; `variables` and `id` are filled in.
  Expr intern(Node node);

 private:
  struct Storage;
  std::unique_ptr<Storage> storage_;
};

/// A Reduce node's parts: starting from `initial`, for every value of `variables` (outermost first) each of
/// `terms` is combined in. The order is free, and a sum of products may use FMAs.
struct Reduction {
  /// Add, Mul, Min or Max.
  Op combiner = Op::Add;
  Expr initial;
  llvm::SmallVector<Expr> variables;
  llvm::SmallVector<Expr> terms;
};

/// Entries of `variables` that are constants are dropped; with none left, the result is plain arithmetic.
Expr reduce(const Reduction& reduction);
Reduction reductionOf(Expr node);
/// The identity element of `combiner`, such as 0 for Add.
Expr identityOf(Context& context, Op combiner, Type type);

/// Builds and simplifies any unary or binary op, comparison, Select, Fma or Likely.
Expr apply(Op op, llvm::ArrayRef<Expr> operands);
Expr cast(Type type, Expr value);
Expr bitcast(Type type, Expr value);
Expr dot(DotProduct kind, Expr a, Expr b);
/// The load counts as depending on the variables in `dependencies` too, so it is not hoisted out of their
/// loops. A buffer that those loops rewrite needs this. If `type` is Index, `bounds` must hold for the loaded
/// value.
Expr load(Type type, int buffer, Expr index, llvm::ArrayRef<Expr> dependencies = {},
          const Bounds& bounds = {});
Expr lookup(Expr value, Expr variable, Expr at);
Expr check(Expr value, Expr condition, int site);
Expr prefetch(Expr value, int buffer, Expr index);
Expr floorDiv(Expr index, int64_t divisor);
Expr floorMod(Expr index, int64_t divisor);
/// The divisor is positive in every run.
Expr floorDiv(Expr index, const Extent& divisor);
Expr floorMod(Expr index, const Extent& divisor);
/// Converts a float or an integer to an Index. The value must be a whole number within `bounds`.
Expr toIndex(Expr value, const Bounds& bounds);

/// A constant with the type of `model`.
inline Expr like(Expr model, double value) { return model.context().real(model.type(), value); }

/// An extent with the type of `model`.
inline Expr like(Expr model, const Extent& value) {
  Context& context = model.context();
  return value.isConstant() ? context.integer(model.type(), value.fixed())
                            : cast(model.type(), context.index(value));
}

inline Expr select(Expr condition, Expr a, Expr b) { return apply(Op::Select, {condition, a, b}); }
inline Expr likely(Expr condition, Expr fast, Expr general) {
  return apply(Op::Likely, {condition, fast, general});
}
inline Expr fma(Expr a, Expr b, Expr c) { return apply(Op::Fma, {a, b, c}); }
inline Expr min(Expr a, Expr b) { return apply(Op::Min, {a, b}); }
inline Expr max(Expr a, Expr b) { return apply(Op::Max, {a, b}); }
inline Expr equal(Expr a, Expr b) { return apply(Op::Equal, {a, b}); }
inline Expr operator-(Expr a) { return apply(Op::Neg, {a}); }
/// Op::Not. The operator `!` tests for a null handle instead.
inline Expr operator~(Expr a) { return apply(Op::Not, {a}); }
inline Expr operator&(Expr a, Expr b) { return apply(Op::And, {a, b}); }
inline Expr operator|(Expr a, Expr b) { return apply(Op::Or, {a, b}); }
inline Expr operator^(Expr a, Expr b) { return apply(Op::Xor, {a, b}); }

/// An Expr, or a number or an extent that takes the type of the other side.
template <typename T>
concept Term = std::same_as<T, Expr> || std::is_arithmetic_v<T> || std::same_as<T, Extent>;
template <typename A, typename B>
concept Terms = Term<A> && Term<B> && (std::same_as<A, Expr> || std::same_as<B, Expr>);

template <typename A, typename B>
  requires Terms<A, B>
Expr binary(Op op, A a, B b) {
  auto lift = []<typename T>(T value, Expr model) {
    if constexpr (std::is_integral_v<T>)
      return model.context().integer(model.type(), static_cast<int64_t>(value));
    else
      return like(model, value);
  };
  if constexpr (!std::same_as<A, Expr>)
    return apply(op, {lift(a, b), b});
  else if constexpr (!std::same_as<B, Expr>)
    return apply(op, {a, lift(b, a)});
  else
    return apply(op, {a, b});
}

// clang-format off
template <typename A, typename B> requires Terms<A, B> Expr operator+(A a, B b) { return binary(Op::Add, a, b); }
template <typename A, typename B> requires Terms<A, B> Expr operator-(A a, B b) { return binary(Op::Sub, a, b); }
template <typename A, typename B> requires Terms<A, B> Expr operator*(A a, B b) { return binary(Op::Mul, a, b); }
template <typename A, typename B> requires Terms<A, B> Expr operator/(A a, B b) { return binary(Op::Div, a, b); }
template <typename A, typename B> requires Terms<A, B> Expr operator<(A a, B b) { return binary(Op::Less, a, b); }
template <typename A, typename B> requires Terms<A, B> Expr operator>(A a, B b) { return binary(Op::Less, b, a); }
template <typename A, typename B> requires Terms<A, B> Expr operator<=(A a, B b) { return binary(Op::LessEqual, a, b); }
template <typename A, typename B> requires Terms<A, B> Expr operator>=(A a, B b) { return binary(Op::LessEqual, b, a); }
// clang-format on

/// Clamps an Index to [low, high].
inline Expr clamp(Expr index, const Extent& low, const Extent& high) {
  return binary(Op::Min, binary(Op::Max, index, low), high);
}
/// Whether an Index is in [0, extent).
inline Expr within(Expr index, const Extent& extent) { return (index >= 0) & (index < extent); }

}  // namespace warpweld::kernel
