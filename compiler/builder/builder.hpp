#pragma once

// Builds graph IR from formulas. Operands broadcast as in NumPy, a number takes the type of the tensor beside
// it, and an operation that does not fit its operands throws an Error.
//
// Extents may be symbolic. Code that reads one as a number, through `shape`, `dim` or `size`, is still right:
// it pins the symbols, and the model is then compiled for each of their values.
//
// An extent may also depend on the data, and then be 0. The operations here are right for that too.

#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/builder/errors.hpp"
#include "compiler/ir/graph.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::builder {

class Graph;
class DataSymbols;

/// A tensor of the graph that is being built.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, mlir::Value ir) : graph_(&graph), ir_(ir) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const { return *graph_; }
  mlir::Value ir() const { return ir_; }

  DataType type() const { return ww::dataType(ir_); }
  int64_t rank() const { return static_cast<int64_t>(ww::rankOf(ir_)); }
  Extents extents() const { return ww::extentsOf(ir_); }
  Extent count() const { return ww::countOf(ir_); }
  bool isEmpty() const { return ww::isEmpty(ir_); }
  /// These count a negative axis from the end, and throw for one that is out of range.
  int64_t axis(int64_t axis) const;
  Extent extent(int64_t axis) const { return extents()[this->axis(axis)]; }

  /// `extents`, `count` and `extent` as numbers.
  Shape shape() const { return ww::shapeOf(ir_).vec(); }
  int64_t size() const { return ww::sizeOf(ir_); }
  int64_t dim(int64_t axis) const { return extent(axis).fixed(); }

  /// Such as "float32[?,4]", where the first extent depends on the data.
  std::string describe() const;

 private:
  Graph* graph_ = nullptr;
  mlir::Value ir_;
};

using Values = std::vector<Value>;

/// An argument of a formula: a tensor, or a number that takes the other argument's type.
struct Operand {
  Operand(Value tensor) : value(tensor) {}  // NOLINT(*-explicit-*): this is what lets formulas mix the two.
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T literal) : number(static_cast<double>(literal)) {}  // NOLINT(*-explicit-*)

  Operand(const Extent& integer)  // NOLINT(*-explicit-*)
      : number(static_cast<double>(integer.offset())), symbolic(integer.isConstant() ? 0 : integer) {}

  /// The operand as a tensor of that type, broadcast to `extents`.
  Value spread(Graph& graph, DataType type, const Extents& extents) const;

  Value value;
  double number = 0;
  /// Takes the place of `number`, unless it is constant.
  Extent symbolic;
};

/// The builder of a graph: appends ops to a block, verifies each one, and folds small ops on constants.
class Graph {
 public:
  /// `dataSymbols` must outlive the builder.
  Graph(mlir::Block& block, mlir::Location location, DataSymbols& dataSymbols);
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Sets the source location, such as an ONNX node's name, of the ops that are built from now on.
  void setLocation(mlir::Location location) { location_ = location; }

  Value constant(const Tensor& value);
  /// A constant of int8 or uint8 whose elements fit in four bits. Compiled code keeps it in four bits.
  Value fourBitConstant(const Tensor& value);
  Value constant(DataType type, const Shape& shape, std::span<const double> numbers);
  /// An int64 of rank 0, and a list of them.
  Value integer(const Extent& number);
  Value integers(const Extents& list);
  Value splat(DataType type, const Extents& shape, double number);
  /// Each element's index along `axis`.
  Value iota(DataType type, const Extents& shape, int64_t axis);

  template <typename Op, typename... Arguments>
  Value create(DataType type, const Extents& shape, Arguments&&... arguments) {
    return finish(
        builder_.create<Op>(location_, tensorType(type, shape), std::forward<Arguments>(arguments)...));
  }
  /// As `create`, for an op whose `ww::offsetsOf` may be symbolic. `arguments` hold their `constantOffsets`.
  template <typename Op, typename... Arguments>
  Value createAt(const Extents& offsets, DataType type, const Extents& shape, Arguments&&... arguments) {
    auto op = builder_.create<Op>(location_, tensorType(type, shape), std::forward<Arguments>(arguments)...);
    ww::setOffsets(op, offsets);
    return finish(op);
  }
  /// Builds an op that has no attributes, given its name, such as "ww.add".
  Value create(llvm::StringRef name, DataType type, const Extents& shape, std::span<const Value> operands);

  /// Computes `value` at compile time, with any strides. Gives nothing if the value depends on the model's
  /// inputs, or needs a large tensor to be computed. Pins the symbols that it depends on, except that a
  /// condition on the inputs' extents is decided with a guard.
  std::optional<Tensor> evaluate(Value value);
  /// Whether `evaluate` can compute `value` without a pin or a guard.
  bool isConstant(Value value) const { return known_.contains(value.ir()); }
  /// Whether `value` follows from constants and symbolic extents alone, and is no constant.
  bool dependsOnlyOnExtents(Value value) const { return fromExtents_.contains(value.ir()); }

  /// Whether `value` is known as soon as the inputs' extents are.
  bool isKnownBeforeRun(Value value) const {
    return isConstant(value) || (dependsOnlyOnExtents(value) && !fromExtents_.at(value.ir()));
  }

  /// The elements of a short tensor of integers or bools, in row-major order, as new data symbols. The caller
  /// may know a narrower `range` for them.
  Extents read(Value value, Range range = {-maxDataValue, maxDataValue});
  /// How many elements of `x` are not 0. The same value gives the same extent.
  Extent countNonZero(Value x);
  /// Whether `condition`, which is 0 or 1, holds. If that depends on the data, each answer gets its own code.
  bool decide(const Extent& condition);

  /// What one turn of a loop gives.
  struct Turn {
    /// 1 if another turn is wanted, and else 0.
    Extent goesOn = 1;
    Values carried;
    Values pieces;
  };
  using LoopBody = std::function<Turn(const Extent& turn, const Values& carried)>;

  /// Builds a `ww.loop` of at most `turns` turns, which must not be negative. Returns the carried values, and
  /// then the joined pieces. `body` may use any value from outside the loop. It is called again if an extent
  /// of a carried value turns out to change.
  Values loop(const Extent& turns, const Values& initial, const LoopBody& body);

  /// Calls `attempt`. If that gives false, a run leaves out all that it built, which must not be used.
  bool tryOut(const std::function<bool()>& attempt);

  DataSymbols& dataSymbols() { return *dataSymbols_; }

 private:
  mlir::RankedTensorType tensorType(DataType type, const Extents& shape);
  Value finish(mlir::Operation* op);
  Value finishEmpty(mlir::Operation* op);
  Value finishSymbolic(mlir::Operation* op);
  Value finishMayBeEmpty(Value result);
  [[noreturn]] void pinSourcesOf(mlir::Value value) const;
  bool recordCheck(SizeCheck check);
  /// `varies` has a flag for each axis of each carried value. Gives nothing if more of them have to be set.
  std::optional<Values> buildLoop(const Extent& turns, const Values& initial, const LoopBody& body,
                                  std::vector<std::vector<bool>>& varies);

  mlir::OpBuilder builder_;
  mlir::Location location_;
  /// The main function's block. All constants are created here, and loop bodies get copies.
  mlir::Block* root_;
  DataSymbols* dataSymbols_;
  /// What `read` and `countNonZero` have given for a value, in this function and those around it.
  llvm::DenseMap<std::pair<mlir::Value, /*isCount=*/int>, Extents> read_;
  size_t loopCount_ = 0;
  /// The values that `evaluate` can compute. A value's tensor is undefined until it has been computed.
  llvm::DenseMap<mlir::Value, Tensor> known_;
  /// The values that depend only on extents, and whether one of those depends on the data.
  llvm::DenseMap<mlir::Value, bool> fromExtents_;
  size_t opCount_ = 0;
};

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// Such as "[1,2]", with "?" for what depends on the data.
std::string describe(const Extents& list);

constexpr bool isHalf(DataType type) { return type == DataType::F16 || type == DataType::BF16; }

/// `axis` among `rank` axes, where a negative one counts from the end. Throws if it is out of range.
int64_t normalizeAxis(int64_t axis, int64_t rank);

/// The axes counted from the start, in the order given. Throws if one repeats.
Shape distinctAxes(Shape axes, int64_t rank);

/// The axes from `first` up to but not including `end`.
Shape axisRange(int64_t first, int64_t end);

/// Of two symbolic extents that are equal only by a guard, the result has that of `a`.
Extents broadcastShape(const Extents& a, const Extents& b);

/// The elements in row-major order, if the graph can evaluate them. `knownIntegers` throws for a float type.
std::optional<Shape> knownIntegers(Value value);
std::optional<std::vector<double>> knownNumbers(Value value);
/// As `knownIntegers`, but what a model computes from symbolic extents stays symbolic where it can.
std::optional<Extents> knownExtents(Value value);
/// As `knownExtents`, but a run reads those elements that only it can know. Nothing if there are too many.
std::optional<Extents> readExtents(Value value);

//===- Pointwise -===//

Value abs(Value x);
Value floor(Value x);
Value ceil(Value x);
Value round(Value x);
Value sqrt(Value x);
Value exp(Value x);
Value log(Value x);
Value tanh(Value x);
Value sigmoid(Value x);
Value erf(Value x);
Value sin(Value x);
Value cos(Value x);
Value operator-(Value x);
Value operator~(Value x);

Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value operator%(Operand a, Operand b);
Value operator&(Operand a, Operand b);
Value operator|(Operand a, Operand b);
Value operator^(Operand a, Operand b);
Value shiftLeft(Operand a, Operand b);
Value shiftRight(Operand a, Operand b);
Value min(Operand a, Operand b);
Value max(Operand a, Operand b);
Value clip(Value x, Operand low, Operand high);
/// Small constant powers become multiplications and roots.
Value pow(Value x, Operand exponent);

Value equal(Operand a, Operand b);
Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value isNaN(Value x);
Value where(Value condition, Operand ifTrue, Operand ifFalse);

Value cast(Value x, DataType type);
/// f16 and bf16 as f32, for a formula of several steps; other types as they are.
Value widen(Value x);
/// Normalizes bools to the bytes 0 and 1, and leaves other types alone. A caller's true may be any nonzero
/// byte, and opaque ops copy and compare raw bytes.
Value canonicalBools(Value x);

/// As `ww.quantize` and `ww.dequantize`. The scale and the zero point broadcast to `x`.
Value quantize(Value x, Operand scale, Value zeroPoint);
Value dequantize(Value x, Value scale, Operand zeroPoint);
/// `x - zeroPoint` as int32. A conv or matmul of two such values runs on their 8 bits.
Value centred(Value x, Operand zeroPoint);

//===- Views. One that changes nothing returns its operand. -===//

Value reshape(Value x, const Extents& shape);
/// Reshapes `x` to `rank` axes, with its own starting at `axis`: `placeAt([C], 1, 4)` is [1, C, 1, 1].
Value placeAt(Value x, int64_t axis, int64_t rank);
Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, int64_t axis);
Value transpose(Value x, const Shape& permutation);
Value broadcast(Value x, const Extents& shape);
/// `x` with the extents `shape`, which must have the same values, though their expressions may differ.
Value conform(Value x, const Extents& shape);
Value slice(Value x, const Extents& starts, const Shape& steps, const Extents& shape);
Value slice(Value x, int64_t axis, const Extent& start, const Extent& count, int64_t step = 1);
/// The slice at `index`, without that axis.
Value select(Value x, int64_t axis, const Extent& index);
/// Adds `low` elements before and `high` after each axis. A negative amount crops.
Value pad(Value x, const Extents& low, const Extents& high, ww::PadMode mode, Operand value);
Value concat(const Values& parts, int64_t axis);
/// Reads `x` at `indices`, one tensor for each axis of `x`. They broadcast together into the result's shape.
Value gather(Value x, const Values& indices);
/// A bounds check: returns `indices` as int64, and fails the run with the message `failure` if one that is
/// used lies outside [0, extent).
Value failingOutside(Value indices, const Extent& extent, const std::string& failure);
/// As `ww.scatter`. f16 and bf16 are combined in f32, and bools as 0 and 1.
Value scatter(Value x, Value positions, Value updates, ww::Update update);
/// The indices 0 to `extent` - 1 along `axis` of `rank` axes, in a type that holds them.
Value indicesAlong(Graph& graph, const Extent& extent, int64_t axis, int64_t rank);
/// The same as int64.
Value positionsAlong(Graph& graph, const Extent& extent, int64_t axis, int64_t rank);
/// The slices of `x` along `axis` at the list `positions`.
Value take(Value x, int64_t axis, Value positions);

//===- Reductions. The reduced axes stay, with the extent 1. -===//

Value reduce(Value x, ww::Combiner combiner, const Shape& axes);
Value sum(Value x, const Shape& axes);
Value mean(Value x, const Shape& axes);
/// The running sum or product along `axis`, which keeps its extent.
Value cumulative(Value x, ww::Combiner combiner, int64_t axis);
/// NumPy's matmul.
Value matmul(Value a, Value b);

}  // namespace warpweld::builder
