#include "passes/views.hpp"

namespace warpweld::passes {

bool isFree(mlir::Operation* op) {
  if (auto constant = mlir::dyn_cast_if_present<ww::ConstantOp>(op)) return ww::isSplat(constant);
  return op != nullptr && (op->hasTrait<ww::View>() || mlir::isa<ww::IotaOp, ww::ExtentsOp>(op));
}

mlir::Value sourceOf(mlir::Value value) {
  while (value.getDefiningOp() != nullptr && value.getDefiningOp()->hasTrait<ww::View>())
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

llvm::SmallVector<mlir::Operation*> viewsTo(mlir::Value value) {
  llvm::SmallVector<mlir::Operation*> views;
  for (mlir::Operation* op = value.getDefiningOp(); op != nullptr && op->hasTrait<ww::View>();
       op = op->getOperand(0).getDefiningOp())
    views.push_back(op);
  std::ranges::reverse(views);
  return views;
}

bool decodesWeights(mlir::Operation* op) {
  while (mlir::isa_and_present<ww::DequantizeOp, ww::CastOp>(op)) {
    // A cast to the same type is a copy.
    if (op->getOperand(0).getType() == op->getResult(0).getType()) return false;
    op = sourceOf(op->getOperand(0)).getDefiningOp();
    if (auto weights = mlir::dyn_cast_if_present<ww::ConstantOp>(op))
      return !ww::isSplat(weights) && sizeOf(ww::dataType(weights)) < sizeof(float);
  }
  return false;
}

Extent termsOf(mlir::Operation* contraction) {
  const Extents right = ww::extentsOf(contraction->getOperand(1));
  auto conv = mlir::dyn_cast<ww::ConvOp>(contraction);
  if (!conv) return right[right.size() - 2];
  const Extent channels =
      conv.getTransposed() ? floorDiv(right[0], static_cast<int64_t>(conv.getGroups())) : right[1];
  return channels * right.slice(2, right.size()).product();
}

bool staysRowMajor(mlir::Value value) {
  const auto demandsIt = [](mlir::Operation* op) {
    auto fusion = mlir::dyn_cast<ww::FusionOp>(op);
    return fusion ? ww::opaqueIn(fusion) != nullptr : mlir::isa<mlir::func::ReturnOp>(op);
  };
  return demandsIt(value.getDefiningOp()) || llvm::any_of(value.getUsers(), demandsIt);
}

}  // namespace warpweld::passes
