#include <cmath>

#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

/// The constant scale and zero point of a whole tensor.
struct PerTensor {
  DataType type;
  double scale;
  double zero;
  friend bool operator==(const PerTensor&, const PerTensor&) = default;
};

/// Those of a quantize or a dequantize, if its levels rise with its values.
std::optional<PerTensor> perTensorOf(mlir::Operation* op) {
  const std::optional<double> scale = splatOf(op->getOperand(1));
  const std::optional<double> zero = splatOf(op->getOperand(2));
  // Within these limits no level's value overflows or underflows.
  if (!scale || !zero || !(*scale > 0x1p-100 && *scale < 0x1p100)) return std::nullopt;
  return PerTensor{ww::dataType(op->getOperand(2)), *scale, *zero};
}

/// Whether each element of the result is one of the elements of the operands.
bool picksElements(mlir::Operation* op) {
  if (auto resize = mlir::dyn_cast<ww::ResizeOp>(op))
    return resize.getMode() == ww::Interpolation::Nearest && resize.getRoi().empty();
  if (auto pool = mlir::dyn_cast<ww::WindowReduceOp>(op)) return pool.getCombiner() == ww::Combiner::Max;
  return op->hasTrait<ww::View>() || mlir::isa<ww::ConcatOp, ww::PadOp>(op);
}

/// Whether `value` is made of dequantized levels and finite constants, which are only moved or compared.
bool isPickedFromLevels(mlir::Value value, int depth = 0) {
  constexpr int deepest = 16;
  mlir::Operation* op = value.getDefiningOp();
  if (const std::optional<double> splat = splatOf(value)) return std::isfinite(*splat);
  if (op == nullptr || depth == deepest || ww::isOpaque(op)) return false;
  if (mlir::isa<ww::DequantizeOp>(op)) return perTensorOf(op).has_value();
  return picksElements(op) && value.hasOneUse() && llvm::all_of(op->getOperands(), [&](mlir::Value operand) {
           return isPickedFromLevels(operand, depth + 1);
         });
}

mlir::Value levelsOf(mlir::Value value, const PerTensor& wanted, Rewriter& rewriter) {
  mlir::Operation* op = value.getDefiningOp();
  if (picksElements(op)) {
    return rewriter.repeat(op, llvm::map_to_vector(op->getOperands(), [&](mlir::Value operand) {
                             return levelsOf(operand, wanted, rewriter);
                           }));
  }
  if (mlir::isa<ww::DequantizeOp>(op) && perTensorOf(op) == wanted) return op->getOperand(0);
  const size_t rank = ww::rankOf(value);
  return rewriter.pointwise<ww::QuantizeOp>(wanted.type,
                                            {value, rewriter.number(ww::dataType(value), rank, wanted.scale),
                                             rewriter.number(wanted.type, rank, wanted.zero)});
}

}  // namespace

void hoistQuantization(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (ww::QuantizeOp op : llvm::make_early_inc_range(function.front().getOps<ww::QuantizeOp>())) {
    const std::optional<PerTensor> wanted = perTensorOf(op);
    if (!wanted || !isPickedFromLevels(op.getInput())) continue;
    Rewriter rewriter(op);
    op.replaceAllUsesWith(levelsOf(op.getInput(), *wanted, rewriter));
    op.erase();
  }
}

}  // namespace warpweld::passes
