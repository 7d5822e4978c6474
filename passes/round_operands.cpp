#include "compiler/ir/sampling_grids.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

/// Whether narrower operands would make `op` faster. A depthwise conv has no sum over channels to do in
/// pairs.
bool gainsFromRounding(mlir::Operation* op) {
  if (!isContraction(op) || !ww::isLayer(op)) return false;
  if (auto conv = mlir::dyn_cast<ww::ConvOp>(op);
      conv && ww::extentsOf(conv.getInput())[1] == static_cast<int64_t>(conv.getGroups()))
    return false;
  return !sourceOf(op->getOperand(1)).getDefiningOp<ww::DequantizeOp>();
}

/// Rounds values where they are computed, so that the kernel that does so stores the narrow type.
class Rounder {
 public:
  Rounder(DataType type, mlir::Location location) : type_(type), location_(location) {}

  mlir::Value round(mlir::Value value, mlir::Operation* user) {
    return Rewriter(user).viewLike(value, roundSource(sourceOf(value)));
  }

 private:
  mlir::Value roundSource(mlir::Value source) {
    if (const mlir::Value known = rounded_.lookup(source)) return known;
    mlir::Operation* op = source.getDefiningOp();
    Rewriter rewriter(source, op != nullptr ? op->getLoc() : location_);
    if (mlir::isa_and_present<ww::ConcatOp>(op) && !ww::isOpaque(op) && source.hasOneUse()) {
      const auto parts =
          llvm::map_to_vector(op->getOperands(), [&](mlir::Value part) { return round(part, op); });
      return rounded_[source] = rewriter.repeat(op, parts);
    }
    mlir::Value input = source;
    if (auto widening = source.getDefiningOp<ww::CastOp>(); widening && decodesWeights(op))
      input = widening.getInput();
    const mlir::Value narrow = rewriter.cast(input, type_);
    if (narrow != input && !isConstant(input))
      narrow.getDefiningOp()->setAttr(ww::roundsOperandAttribute, mlir::UnitAttr::get(source.getContext()));
    return rounded_[source] = narrow;
  }

  DataType type_;
  mlir::Location location_;
  llvm::DenseMap<mlir::Value, mlir::Value> rounded_;
};

}  // namespace

void roundOperands(mlir::func::FuncOp function, const Settings& settings) {
  if (settings.precision == Precision::F32) return;
  const llvm::DenseSet<mlir::Operation*> exact = ww::coordinateProducers(function);
  const auto isKept = [&](const std::string& node) { return llvm::is_contained(settings.keepF32, node); };
  const DataType narrow = settings.precision == Precision::BF16 ? DataType::BF16 : DataType::F16;
  Rounder rounder(narrow, function.getLoc());
  for (mlir::Operation& op : function.front()) {
    if (!gainsFromRounding(&op) || exact.contains(&op) || llvm::any_of(ww::nodeNames(&op), isKept)) continue;
    mlir::Value sum = op.getResult(0);
    const bool isTf32 = settings.precision == Precision::Tf32;
    if (ww::dataType(sum) == DataType::F32) {
      if (isTf32) op.setAttr(ww::tf32Attribute, mlir::UnitAttr::get(op.getContext()));
      for (mlir::OpOperand& use : op.getOpOperands().take_front(isTf32 ? 0 : 2))
        use.set(rounder.round(use.get(), &op));
    } else if (ww::dataType(sum) == narrow && !isTf32) {
      // The operands are narrow already. A sum in f32 tells the back end that the user chose that precision.
      sum.setType(ww::tensorType(op.getContext(), DataType::F32, ww::extentsOf(sum)));
      const mlir::Value stored = Rewriter(sum, op.getLoc()).cast(sum, narrow);
      sum.replaceAllUsesExcept(stored, stored.getDefiningOp());
    }
  }
}

}  // namespace warpweld::passes
