#include "compiler/ir/attention.hpp"

#include <limits>

#include "compiler/ir/graph.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::ww {
namespace {

constexpr int mostSteps = 24;

bool isSplatOf(mlir::Value value, float number) {
  while (mlir::isa_and_present<BroadcastOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant && isSplat(constant) && dataType(value) == DataType::F32 && !isEmpty(value) &&
         *constantValue(constant).data<float>() == number;
}

bool keepsRows(mlir::Operation* op) {
  return mlir::isa<ReshapeOp>(op) && rankOf(op->getOperand(0)) > 0 &&
         extentsOf(op->getOperand(0)).back() == extentsOf(op->getResult(0)).back();
}

bool sumsInF32(MatmulOp matmul) { return isFloat(dataType(matmul)) && dataType(matmul) != DataType::F64; }

/// Walks from a matmul's left operand back to the scores, and collects the ops on the way.
class Matcher {
 public:
  std::optional<Attention> match(MatmulOp matmul) {
    const mlir::Value operand = matmul.getLhs();
    if (!sumsInF32(matmul) || dataType(operand) != dataType(matmul.getRhs())) return std::nullopt;
    if (!takeSoftmax(takeEnding(operand)) || !takeSteps(found_.logits, 0)) return std::nullopt;
    const auto isInside = [&](mlir::Operation* user) {
      return user == matmul || llvm::is_contained(found_.softmax, user);
    };
    const bool isClosed = llvm::all_of(found_.softmax, [&](mlir::Operation* op) {
      return llvm::all_of(op->getUsers(), isInside) && op->getResult(0) != matmul.getRhs();
    });
    if (!isClosed || !llvm::all_of(found_.logits.getUsers(), isInside) || found_.logits == matmul.getRhs() ||
        extentsOf(found_.scores) != extentsOf(operand))
      return std::nullopt;
    llvm::sort(found_.softmax, [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); });
    return found_;
  }

 private:
  /// The op of that kind that defines `value`, which becomes part of the softmax. `value` may be null.
  template <typename Op>
  Op take(mlir::Value value) {
    const Op op = value ? value.getDefiningOp<Op>() : Op();
    if (op) found_.softmax.push_back(op);
    return op;
  }

  /// Passes the reshapes, the rounding and the removal of NaN that may follow a softmax.
  mlir::Value takeEnding(mlir::Value value) {
    const DataType rounded = dataType(value);
    while (mlir::Operation* op = value.getDefiningOp()) {
      if (keepsRows(op) || (mlir::isa<CastOp>(op) && dataType(value) == rounded)) {
        found_.softmax.push_back(op);
        value = op->getOperand(0);
        continue;
      }
      if (!take<WhereOp>(value)) break;
      const auto isNan = take<LogicalNotOp>(op->getOperand(0));
      const auto isNumber = take<EqualOp>(isNan ? isNan->getOperand(0) : nullptr);
      value = op->getOperand(2);
      if (!isNumber || isNumber->getOperand(0) != value || isNumber->getOperand(1) != value ||
          !isSplatOf(op->getOperand(1), 0))
        return nullptr;
      found_.zerosIfNan = true;
    }
    return value;
  }

  /// Passes `where(x == special, 0, other)` and returns `other` and `x`, or else returns `value` and null.
  std::pair<mlir::Value, mlir::Value> takeGuard(mlir::Value value, float special) {
    const auto guard = take<WhereOp>(value);
    if (!guard) return {value, nullptr};
    const auto test = take<EqualOp>(guard->getOperand(0));
    if (!test || !isSplatOf(test->getOperand(1), special) || !isSplatOf(guard->getOperand(1), 0)) return {};
    return {guard->getOperand(2), test->getOperand(0)};
  }

  mlir::Value takeBroadcast(mlir::Value value) {
    const auto broadcast = take<BroadcastOp>(value);
    return broadcast ? broadcast->getOperand(0) : nullptr;
  }

  bool takeReduction(mlir::Value value, Combiner combiner, mlir::Value input) {
    auto reduction = take<ReduceOp>(value);
    return reduction && reduction.getCombiner() == combiner && reduction.getInput() == input &&
           reduction.getAxes().size() == 1 &&
           reduction.getAxes().front() + 1 == static_cast<int64_t>(rankOf(input));
  }

  /// `exp(x - max(x)) * (1 / sum)`, with or without guards for a row of -inf.
  bool takeSoftmax(mlir::Value value) {
    const auto product = take<MulOp>(value);
    if (!product || dataType(value) != DataType::F32) return false;
    const mlir::Value powers = product->getOperand(0);
    const auto [inverse, testedSum] = takeGuard(takeBroadcast(product->getOperand(1)), 0);
    const auto division = take<DivOp>(inverse);
    const auto exponential = take<ExpOp>(powers);
    if (!division || !exponential || !isSplatOf(division->getOperand(0), 1)) return false;
    const auto difference = take<SubOp>(exponential->getOperand(0));
    if (!difference) return false;
    const mlir::Value sum = division->getOperand(1);
    const auto [largest, testedLargest] =
        takeGuard(takeBroadcast(difference->getOperand(1)), -std::numeric_limits<float>::infinity());
    found_.logits = difference->getOperand(0);
    found_.zerosIfMasked = testedSum != nullptr;
    const bool guardsAgree = testedSum ? testedSum == sum && testedLargest == largest : !testedLargest;
    return guardsAgree && takeReduction(sum, Combiner::Sum, powers) &&
           takeReduction(largest, Combiner::Max, found_.logits);
  }

  bool takeSteps(mlir::Value value, int depth) {
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || depth > mostSteps || (depth > 0 && !value.hasOneUse())) return false;
    if (auto scores = mlir::dyn_cast<MatmulOp>(op)) {
      found_.scores = scores;
      return sumsInF32(scores);
    }
    if (!op->hasTrait<Pointwise>() && !keepsRows(op)) return false;
    if (llvm::none_of(op->getOperands(), [&](mlir::Value operand) { return takeSteps(operand, depth + 1); }))
      return false;
    found_.steps.push_back(op);
    return true;
  }

  Attention found_;
};

}  // namespace

std::optional<Attention> matchAttention(MatmulOp matmul) { return Matcher().match(matmul); }

}  // namespace warpweld::ww
