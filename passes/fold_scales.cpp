#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

/// Divides a value by a positive constant at no cost, by dividing the constants that it is computed with.
class Divider {
 public:
  Divider(ww::QuantizeOp op, double divisor) : rewriter_(op), divisor_(divisor) {}

  /// Null if that cannot be done. What was built until then is dead code.
  mlir::Value divide(mlir::Value value) {
    constexpr int mostOps = 32;
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || ++visited_ > mostOps) return {};
    if (isConstant(value)) return divideConstant(value);
    if (mlir::isa<ww::DequantizeOp>(op)) return withDividedOperand(op, 1);
    if (!value.hasOneUse()) return {};
    if (mlir::isa<ww::MulOp>(op)) {
      auto sum = op->getOperand(0).getDefiningOp<ww::CastOp>();
      return sum && ww::dataType(sum.getInput()) == DataType::I32 ? withDividedOperand(op, 1) : mlir::Value();
    }
    if (!mlir::isa<ww::AddOp, ww::SubOp, ww::MinOp, ww::MaxOp>(op) && !isPermutation(op)) return {};
    const auto operands =
        llvm::map_to_vector(op->getOperands(), [&](mlir::Value operand) { return divide(operand); });
    return llvm::is_contained(operands, mlir::Value()) ? mlir::Value() : rewriter_.repeat(op, operands);
  }

 private:
  mlir::Value divideConstant(mlir::Value value) {
    const mlir::Value small = isConstant(value) ? rewriter_.compact(value) : mlir::Value();
    if (!small) return {};
    const mlir::Value divisor = rewriter_.number(ww::dataType(value), ww::rankOf(value), divisor_);
    return rewriter_.broadcast(rewriter_.binary<ww::DivOp>(small, divisor), ww::extentsOf(value));
  }

  mlir::Value withDividedOperand(mlir::Operation* op, size_t position) {
    llvm::SmallVector<mlir::Value> operands(op->getOperands());
    operands[position] = divideConstant(operands[position]);
    if (!operands[position]) return {};
    mlir::Value result = rewriter_.repeat(op, operands);
    result.setType(op->getResult(0).getType());
    return result;
  }

  Rewriter rewriter_;
  double divisor_;
  int visited_ = 0;
};

}  // namespace

void foldScales(mlir::func::FuncOp function, Notes& notes) {
  // Uses that are dead would make a value look shared.
  eliminateDeadCode(function, notes);
  for (ww::QuantizeOp op : function.front().getOps<ww::QuantizeOp>()) {
    const double scale = splatOf(op.getScale()).value_or(1);
    // A mere change of scale meets exact ties often, so it keeps its division.
    const bool onlyRescales = sourceOf(op.getInput()).getDefiningOp<ww::DequantizeOp>() != nullptr;
    if (scale == 1 || !(scale > 0x1p-40 && scale < 0x1p40) || onlyRescales) continue;
    const mlir::Value steps = Divider(op, scale).divide(op.getInput());
    if (!steps) continue;
    Rewriter rewriter(op);
    op.getInputMutable().assign(steps);
    op.getScaleMutable().assign(
        rewriter.broadcast(rewriter.number(ww::dataType(steps), ww::rankOf(steps), 1), ww::extentsOf(steps)));
  }
}

}  // namespace warpweld::passes
