#include "compiler/ir/graph.hpp"
#include "passes/groups.hpp"
#include "passes/passes.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::passes {
namespace {

/// A longer chain of views is broken by a copy. That bounds the code and the recursion for each kernel.
constexpr int maxViewChain = 32;

void copy(mlir::OpOperand& use) {
  mlir::OpBuilder builder(use.getOwner());
  const mlir::Value value = use.get();
  use.set(builder.create<ww::CastOp>(value.getLoc(), value.getType(), value));
}

/// Whether some axis of the result spans two or more of the operand's.
bool mergesAxes(ww::ReshapeOp reshape) {
  auto products = [](mlir::Value value) {
    Extents list{1};
    for (const Extent& extent : ww::extentsOf(value)) list.push_back(list.back() * extent);
    return list;
  };
  const Extents after = products(reshape);
  return llvm::any_of(products(reshape.getInput()),
                      [&](const Extent& product) { return !llvm::is_contained(after, product); });
}

/// Whether a view merges axes after a transpose has moved them, so that its index needs a division.
bool needsDivision(mlir::Value value) {
  bool merged = false;
  for (mlir::Operation* op = value.getDefiningOp(); op != nullptr && op->hasTrait<ww::View>();
       op = op->getOperand(0).getDefiningOp()) {
    if (auto reshape = mlir::dyn_cast<ww::ReshapeOp>(op)) merged = merged || mergesAxes(reshape);
    if (merged && mlir::isa<ww::TransposeOp>(op)) return true;
  }
  return false;
}

void splitConcat(ww::ConcatOp concat) {
  while (concat.getInputs().size() > maxOperands) {
    mlir::OpBuilder builder(concat);
    llvm::SmallVector<mlir::Value> parts;
    for (size_t first = 0; first < concat.getInputs().size(); first += maxOperands) {
      const auto some = concat.getInputs().drop_front(first).take_front(maxOperands);
      Extents shape = ww::extentsOf(concat);
      shape[concat.getAxis()] = 0;
      for (const mlir::Value part : some) shape[concat.getAxis()] += ww::extentsOf(part)[concat.getAxis()];
      const auto type = ww::tensorType(concat.getContext(), ww::dataType(concat), shape);
      parts.push_back(builder.create<ww::ConcatOp>(concat.getLoc(), type, some, concat.getAxisAttr()));
    }
    concat.getInputsMutable().assign(parts);
  }
}

bool isDenseInMemory(mlir::Value value) {
  return !isFree(value.getDefiningOp()) && ww::layoutOf(value) == stridesFor(ww::extentsOf(value));
}

/// Puts an opaque op into a fusion whose operands are its own, in their order.
void isolate(mlir::Operation* op) {
  for (mlir::OpOperand& use : op->getOpOperands()) {
    if (!isDenseInMemory(use.get())) copy(use);
  }
  mlir::OpBuilder builder(op);
  const mlir::Location unknown = builder.getUnknownLoc();
  auto fusion =
      builder.create<ww::FusionOp>(unknown, op->getResultTypes(), op->getOperands(), mlir::ArrayAttr());
  op->replaceAllUsesWith(fusion);
  mlir::Block& body = fusion.getRegion().emplaceBlock();
  for (mlir::OpOperand& use : op->getOpOperands()) use.set(body.addArgument(use.get().getType(), unknown));
  op->moveBefore(&body, body.end());
  mlir::OpBuilder::atBlockEnd(&body).create<ww::YieldOp>(unknown, op->getResults());
}

}  // namespace

void insertCopies(mlir::func::FuncOp function, Notes& /*notes*/) {
  llvm::DenseMap<mlir::Value, int> chain;
  for (mlir::Operation& op : llvm::make_early_inc_range(function.front().without_terminator())) {
    if (ww::isOpaque(&op)) {
      isolate(&op);
      continue;
    }
    if (auto concat = mlir::dyn_cast<ww::ConcatOp>(op)) splitConcat(concat);
    if (op.hasTrait<ww::View>()) {
      if (chain.lookup(op.getOperand(0)) == maxViewChain) copy(op.getOpOperand(0));
      chain[op.getResult(0)] = chain.lookup(op.getOperand(0)) + 1;
    }
    if (!isContraction(&op)) continue;
    for (mlir::OpOperand& use : op.getOpOperands().take_front(2)) {
      if (needsDivision(use.get()) || isFree(sourceOf(use.get()).getDefiningOp())) copy(use);
    }
  }
  llvm::DenseSet<mlir::Value> returned;
  for (mlir::OpOperand& use : function.front().getTerminator()->getOpOperands()) {
    mlir::Operation* producer = use.get().getDefiningOp();
    if (producer == nullptr || isFree(producer) || mlir::isa<ww::ConstantOp>(producer) ||
        !returned.insert(use.get()).second)
      copy(use);
  }
}

}  // namespace warpweld::passes
