#include "compiler/builder/shape_arithmetic.hpp"

#include <cmath>
#include <map>

#include "compiler/reference/elements.hpp"

namespace warpweld::builder {
namespace {

using mlir::isa;

/// Any shape or list of pads fits.
constexpr int64_t longestList = 64;
/// The limit on recursion through a value's producers.
constexpr int deepest = 200;
/// A larger constant, such as a Slice's "to the end", takes no part in arithmetic, which could wrap.
constexpr int64_t largestOperand = int64_t{1} << 40U;
/// Up to here, an f32 holds every integer.
constexpr int64_t exactInF32 = int64_t{1} << 23U;
/// A float is followed while it is a multiple of 1 over this.
constexpr int64_t finestFraction = 64;

/// An element's exact value. The denominator is a power of two, and 1 for an integer.
struct Fraction {
  Extent numerator;
  int64_t denominator = 1;

  Extent over(int64_t common) const { return numerator * (common / denominator); }
};
using Number = std::optional<Fraction>;

Extent isLess(const Extent& a, const Extent& b) { return max(min(b - a, 1), 0); }

/// C's division, which rounds towards zero.
Number truncatedQuotient(const Extent& a, const Extent& b) {
  if (!proveOrGuard(b, 1)) return std::nullopt;
  if (proveOrGuard(a, 0)) return Fraction{floorDiv(a, b)};
  return proveOrGuard(0, a) ? Number({-floorDiv(-a, b)}) : std::nullopt;
}

/// Maps a row-major position in a view's result to the row-major position in its operand.
int64_t positionBehind(mlir::Operation* view, int64_t position) {
  if (isa<ww::ReshapeOp>(view)) return position;
  const auto source = ww::shapeOf(view->getOperand(0));
  const Shape strides = denseStrides(source);
  int64_t behind = 0;
  for (const auto [axis, index] :
       llvm::enumerate(reference::unravel(position, ww::shapeOf(view->getResult(0))))) {
    if (auto transpose = mlir::dyn_cast<ww::TransposeOp>(view)) {
      behind += index * strides[transpose.getPermutation()[axis]];
    } else if (auto slice = mlir::dyn_cast<ww::SliceOp>(view)) {
      behind += (ww::offsetsOf(slice)[axis].fixed() + index * slice.getSteps()[axis]) * strides[axis];
    } else if (source[axis] > 1) {
      behind += index * strides[axis];
    }
  }
  return behind;
}

/// Follows the elements of values back through their producers.
class Tracer {
 public:
  explicit Tracer(Graph& graph) : graph_(&graph) {}

  Number elementOf(mlir::Value value, int64_t position) {
    const std::pair key(value.getAsOpaquePointer(), position);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (depth_ == deepest) return std::nullopt;
    ++depth_;
    Number number = derive(value, position);
    --depth_;
    if (number && !isExact(*number, ww::dataType(value))) number.reset();
    return known_[key] = number;
  }

  /// The element, which a run reads if it has to. Only the value that first holds it is read, so that lists
  /// that share an element get one symbol for it.
  Extent readElement(mlir::Value value, int64_t position) {
    if (const Number number = elementOf(value, position)) return number->numerator;
    const std::optional<Place> source = sourceOf(value, position);
    const bool isShort =
        source && ww::countOf(source->first).isConstant() && ww::sizeOf(source->first) <= longestList;
    return isShort ? readElement(source->first, source->second) : graph_->read({*graph_, value})[position];
  }

 private:
  using Place = std::pair<mlir::Value, int64_t>;

  /// Where the element comes from, if its op only moves it.
  std::optional<Place> sourceOf(mlir::Value value, int64_t position) {
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || ww::isSymbolic(op)) return std::nullopt;
    if (op->hasTrait<ww::View>()) return Place{op->getOperand(0), positionBehind(op, position)};
    if (auto concat = mlir::dyn_cast<ww::ConcatOp>(op); concat && concat.getAxis() == 0) {
      for (const mlir::Value part : op->getOperands()) {
        if (position < ww::sizeOf(part)) return Place{part, position};
        position -= ww::sizeOf(part);
      }
    }
    if (!isa<ww::GatherOp>(op) || op->getNumOperands() != 2) return std::nullopt;
    const Number index = elementOf(op->getOperand(1), position);
    const int64_t length = ww::sizeOf(op->getOperand(0));
    if (!index || !index->numerator.isConstant() || index->numerator.fixed() < -length ||
        index->numerator.fixed() >= length)
      return std::nullopt;
    return Place{op->getOperand(0), (index->numerator.fixed() + length) % length};
  }
  /// Whether `type` holds the number. That may take a guard.
  static bool isExact(const Fraction& number, DataType type) {
    if (type == DataType::I64 || type == DataType::Bool) return true;
    if (type != DataType::I32 && type != DataType::F32 && type != DataType::F64) return false;
    const int64_t limit = type == DataType::F32 ? exactInF32 : INT32_MAX;
    return number.denominator <= finestFraction && proveOrGuard(limit, number.numerator) &&
           proveOrGuard(number.numerator, -limit);
  }

  std::optional<double> realConstant(mlir::Value value, int64_t position) const {
    const Value constant(*graph_, value);
    if (!graph_->isConstant(constant) || constant.size() > longestList) return std::nullopt;
    return reference::toVector<double>(graph_->evaluate(constant).value_or(Tensor()))[position];
  }

  Number constantAt(mlir::Value value, int64_t position) const {
    const std::optional<double> real = realConstant(value, position);
    if (!real) return std::nullopt;
    if (!isFloat(ww::dataType(value))) {
      const Tensor elements = graph_->evaluate({*graph_, value}).value_or(Tensor());
      return Fraction{reference::toVector<int64_t>(elements)[position]};
    }
    for (int64_t denominator = 1; denominator <= finestFraction; denominator *= 2) {
      const double numerator = *real * static_cast<double>(denominator);
      if (std::abs(numerator) <= exactInF32 && numerator == std::floor(numerator))
        return Fraction{static_cast<int64_t>(numerator), denominator};
    }
    return std::nullopt;
  }

  Number derive(mlir::Value value, int64_t position) {
    if (graph_->isConstant({*graph_, value})) return constantAt(value, position);
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr) return std::nullopt;
    if (auto list = mlir::dyn_cast<ww::ExtentsOp>(op))
      return Fraction{ww::extentsIn(list.getValues())[position]};
    if (ww::isSymbolic(op)) return std::nullopt;
    if (const std::optional<Place> source = sourceOf(value, position))
      return elementOf(source->first, source->second);
    if (op->hasTrait<ww::Pointwise>()) return pointwise(op, position);
    auto reduction = mlir::dyn_cast<ww::ReduceOp>(op);
    return reduction && ww::sizeOf(value) == 1 ? reduced(reduction) : std::nullopt;
  }

  Number reduced(ww::ReduceOp op) {
    const int64_t length = ww::sizeOf(op.getInput());
    if (isFloat(ww::dataType(op)) || length > longestList) return std::nullopt;
    Number total;
    for (int64_t i = 0; i < length; ++i) {
      const Number next = operandAt(op.getInput(), i);
      if (!next) return std::nullopt;
      const Extent b = next->numerator;
      const Extent a = total.value_or(*next).numerator;
      switch (op.getCombiner()) {
        case ww::Combiner::Sum: total = {total ? a + b : b}; break;
        case ww::Combiner::Product: total = {total ? a * b : b}; break;
        case ww::Combiner::Min: total = {min(a, b)}; break;
        case ww::Combiner::Max: total = {max(a, b)}; break;
      }
      if (!isModerate(total->numerator)) return std::nullopt;
    }
    return total;
  }

  static bool isModerate(const Extent& extent) {
    return proveOrGuard(largestOperand, extent) && proveOrGuard(extent, -largestOperand);
  }

  Number operandAt(mlir::Value value, int64_t position) {
    const Number number = elementOf(value, position);
    return number && isModerate(number->numerator) ? number : std::nullopt;
  }

  /// The floor or the ceiling of a float. That also exists for a product or a quotient that was rounded.
  Number rounded(mlir::Value value, int64_t position, bool up) {
    const auto divide = [up](const Extent& a, const Extent& b) {
      return Fraction{up ? ceilDiv(a, b) : floorDiv(a, b)};
    };
    if (const Number exact = elementOf(value, position)) return divide(exact->numerator, exact->denominator);
    mlir::Operation* op = value.getDefiningOp();
    if (!mlir::isa_and_present<ww::MulOp, ww::DivOp>(op) || ww::isSymbolic(op)) return std::nullopt;
    const Number a = elementOf(op->getOperand(0), position);
    if (!a || a->denominator != 1 || !proveOrGuard(a->numerator, 0)) return std::nullopt;
    if (isa<ww::DivOp>(op)) {
      // Rounding cannot carry the quotient of two such small integers to the next integer.
      const Number b = elementOf(op->getOperand(1), position);
      if (!b || b->denominator != 1 || !proveOrGuard(b->numerator, 1)) return std::nullopt;
      return divide(a->numerator, b->numerator);
    }
    const std::optional<double> factor = realConstant(op->getOperand(1), position);
    if (up || ww::dataType(value) != DataType::F32 || !factor || !(*factor > 0)) return std::nullopt;
    return Fraction{scaledInF32(a->numerator, static_cast<float>(*factor))};
  }

  Number converted(ww::CastOp op, int64_t position) {
    const mlir::Value input = op.getInput();
    if (ww::dataType(op) == DataType::Bool) {
      const Number a = operandAt(input, position);
      return a ? Number({min(max(a->numerator, -a->numerator), 1)}) : std::nullopt;
    }
    if (!isFloat(ww::dataType(input)) || isFloat(ww::dataType(op))) return elementOf(input, position);
    const Number down = rounded(input, position, /*up=*/false);
    if (!down || proveOrGuard(down->numerator, 0)) return down;
    return proveOrGuard(-1, down->numerator) ? rounded(input, position, /*up=*/true) : std::nullopt;
  }

  Number selected(ww::WhereOp op, int64_t position) {
    const Number condition = elementOf(op.getCondition(), position);
    if (!condition) return std::nullopt;
    const Extent holds = condition->numerator;
    if (holds.isConstant()) return elementOf(holds == 0 ? op.getIfFalse() : op.getIfTrue(), position);
    const Number a = operandAt(op.getIfTrue(), position);
    const Number b = operandAt(op.getIfFalse(), position);
    if (!a || !b) return std::nullopt;
    const int64_t common = std::max(a->denominator, b->denominator);
    return Fraction{b->over(common) + holds * (a->over(common) - b->over(common)), common};
  }

  static Number logical(mlir::Operation* op, const Extent& a, const Extent& b) {
    if (isa<ww::LogicalNotOp>(op)) return Fraction{1 - a};
    if (isa<ww::LogicalAndOp>(op)) return Fraction{min(a, b)};
    if (isa<ww::LogicalOrOp>(op)) return Fraction{max(a, b)};
    return Fraction{max(a, b) - min(a, b)};
  }

  static Number quotient(const Fraction& a, const Fraction& b, bool isWhole) {
    if (isWhole) return truncatedQuotient(a.numerator, b.numerator);
    const bool halves =
        b.numerator.isConstant() && b.numerator.fixed() > 0 && llvm::isPowerOf2_64(b.numerator.fixed());
    if (halves) return Fraction{a.numerator * b.denominator, a.denominator * b.numerator.fixed()};
    const std::optional<Extent> whole = exactQuotient(a.numerator * b.denominator, b.numerator);
    return whole && proveOrGuard(b.numerator, 1) ? Number({*whole, a.denominator}) : std::nullopt;
  }

  Number pointwise(mlir::Operation* op, int64_t position) {
    if (auto cast = mlir::dyn_cast<ww::CastOp>(op)) return converted(cast, position);
    if (auto where = mlir::dyn_cast<ww::WhereOp>(op)) return selected(where, position);
    if (isa<ww::FloorOp, ww::CeilOp>(op)) return rounded(op->getOperand(0), position, isa<ww::CeilOp>(op));
    const Number first = operandAt(op->getOperand(0), position);
    const Number second = operandAt(op->getOperands().back(), position);
    if (!first || !second) return std::nullopt;
    const DataType type = ww::dataType(op->getOperand(0));
    const int64_t common = std::max(first->denominator, second->denominator);
    const Extent a = first->over(common);
    const Extent b = second->over(common);
    if (isa<ww::LogicalNotOp, ww::LogicalAndOp, ww::LogicalOrOp, ww::LogicalXorOp>(op))
      return type == DataType::Bool ? logical(op, a, b) : std::nullopt;
    if (isa<ww::NegOp>(op)) return Fraction{-a, common};
    if (isa<ww::AbsOp>(op)) return Fraction{max(a, -a), common};
    if (isa<ww::AddOp>(op)) return Fraction{a + b, common};
    if (isa<ww::SubOp>(op)) return Fraction{a - b, common};
    if (isa<ww::MinOp>(op)) return Fraction{min(a, b), common};
    if (isa<ww::MaxOp>(op)) return Fraction{max(a, b), common};
    if (isa<ww::LessOp>(op)) return Fraction{isLess(a, b)};
    if (isa<ww::LessEqualOp>(op)) return Fraction{isLess(a, b + 1)};
    if (isa<ww::EqualOp>(op)) return Fraction{areEqual(a, b)};
    if (isa<ww::DivOp>(op)) return quotient(*first, *second, !isFloat(type));
    if (isa<ww::MulOp>(op)) {
      const Extent product = first->numerator * second->numerator;
      return isModerate(product) ? Number({product, first->denominator * second->denominator}) : std::nullopt;
    }
    const Number times = isa<ww::RemOp>(op) ? truncatedQuotient(a, b) : std::nullopt;
    return times ? Number({a - times->numerator * b, common}) : std::nullopt;
  }

  Graph* graph_;
  std::map<std::pair<const void*, int64_t>, Number> known_;
  int depth_ = 0;
};

}  // namespace

std::optional<Extents> asExtents(Value value, Unknowns unknowns) {
  if (isFloat(value.type()) || (!value.count().isConstant() && unknowns == Unknowns::GiveUp) ||
      value.size() > longestList)
    return std::nullopt;
  Tracer tracer(value.graph());
  Extents extents;
  for (int64_t position = 0; position < value.size(); ++position) {
    const Number number = tracer.elementOf(value.ir(), position);
    if (!number && unknowns == Unknowns::GiveUp) return std::nullopt;
    extents.push_back(number ? number->numerator : tracer.readElement(value.ir(), position));
  }
  return extents;
}

}  // namespace warpweld::builder
