#include "compiler/ir/sampling_grids.hpp"

#include "compiler/ir/graph.hpp"

namespace warpweld::ww {
namespace {

/// Whether `value` is a constant, or a view of one.
bool isFixed(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (op != nullptr && op->hasTrait<View>()) op = op->getOperand(0).getDefiningOp();
  return mlir::isa_and_present<ConstantOp>(op);
}

bool isLinear(mlir::Operation* op) {
  if (mlir::isa<MulOp>(op)) return llvm::any_of(op->getOperands(), isFixed);
  if (mlir::isa<DivOp>(op)) return isFixed(op->getOperand(1));
  return op->hasTrait<View>() ||
         mlir::isa<ConvOp, MatmulOp, AddOp, SubOp, NegOp, CastOp, PadOp, ConcatOp, ResizeOp>(op);
}

llvm::DenseSet<mlir::Operation*> backToLayers(std::vector<mlir::Value> pending) {
  llvm::DenseSet<mlir::Operation*> producers;
  while (!pending.empty()) {
    const mlir::Value value = pending.back();
    pending.pop_back();
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
      if (auto fusion = mlir::dyn_cast<FusionOp>(argument.getOwner()->getParentOp()))
        pending.push_back(fusion.getOperand(argument.getArgNumber()));
    } else if (auto fusion = value.getDefiningOp<FusionOp>()) {
      pending.push_back(
          fusion.getBody()->getTerminator()->getOperand(mlir::cast<mlir::OpResult>(value).getResultNumber()));
    } else if (mlir::Operation* op = value.getDefiningOp(); producers.insert(op).second && !isLayer(op)) {
      llvm::append_range(pending, op->getOperands());
    }
  }
  return producers;
}

}  // namespace

bool isLayer(mlir::Operation* op) {
  // The inner extent of a transform of three-dimensional points in homogeneous coordinates.
  constexpr int64_t deepestTransform = 4;
  auto product = mlir::dyn_cast<MatmulOp>(op);
  return product ? extentsOf(product.getLhs()).back().range().high > deepestTransform : mlir::isa<ConvOp>(op);
}

llvm::DenseSet<mlir::Operation*> gridProducers(mlir::func::FuncOp function) {
  std::vector<mlir::Value> grids;
  function.walk([&](GridSampleOp sampler) { grids.push_back(sampler.getGrid()); });
  return backToLayers(std::move(grids));
}

llvm::DenseSet<mlir::Operation*> coordinateProducers(mlir::func::FuncOp function) {
  std::vector<mlir::Value> coordinates;
  function.walk([&](mlir::Operation* op) {
    if (mlir::isa<GridSampleOp, RoiAlignOp, GatherOp>(op))
      llvm::append_range(coordinates, op->getOperands().drop_front());
  });
  llvm::DenseSet<mlir::Operation*> producers = backToLayers(std::move(coordinates));
  llvm::SmallVector<mlir::Operation*> pending;
  llvm::copy_if(producers, std::back_inserter(pending), isLayer);
  while (!pending.empty()) {
    for (const mlir::Value operand : pending.pop_back_val()->getOperands()) {
      mlir::Operation* op = operand.getDefiningOp();
      if (op != nullptr && isLinear(op) && producers.insert(op).second) pending.push_back(op);
    }
  }
  return producers;
}

}  // namespace warpweld::ww
