#include "compiler/builder/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewriter.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

bool isHalf(mlir::Value value) { return builder::isHalf(ww::dataType(value)); }

/// Whether `op` has to keep the types of its operands and results.
bool keepsTypes(mlir::Operation* op) {
  return op->getNumResults() != 1 || op->getNumOperands() == 0 || ww::isOpaque(op) ||
         mlir::isa<ww::BitcastOp>(op);
}

}  // namespace

void widenHalves(mlir::func::FuncOp function, Notes& /*notes*/) {
  const auto ops = llvm::to_vector(llvm::make_pointer_range(function.front()));
  if (llvm::none_of(ops, [](mlir::Operation* op) { return isContraction(op) && isHalf(op->getResult(0)); }))
    return;
  llvm::DenseMap<mlir::Value, mlir::Value> wide;
  for (mlir::Operation* op : ops) {
    if (keepsTypes(op)) continue;
    // A cast reads what there is, and one to a half still rounds.
    const bool isCast = mlir::isa<ww::CastOp>(op);
    for (mlir::OpOperand& use : op->getOpOperands()) {
      const mlir::Value narrow = use.get();
      if (!isHalf(narrow) || (isCast && !wide.contains(narrow))) continue;
      if (!wide.contains(narrow))
        wide[narrow] = Rewriter(narrow, narrow.getLoc()).cast(narrow, DataType::F32);
      use.set(wide[narrow]);
    }
    mlir::Value result = op->getResult(0);
    if (isCast || !isHalf(result)) continue;
    const DataType half = ww::dataType(result);
    result.setType(ww::tensorType(op->getContext(), DataType::F32, ww::extentsOf(result)));
    const mlir::Value narrow = Rewriter(result, op->getLoc()).cast(result, half);
    result.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
    wide[narrow] = result;
  }
}

}  // namespace warpweld::passes
