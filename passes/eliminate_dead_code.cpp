#include "compiler/ir/data_sizes.hpp"
#include "passes/passes.hpp"

namespace warpweld::passes {

void eliminateDeadCode(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    if (op.use_empty() && !mlir::isa<mlir::func::ReturnOp>(op) && !ww::definesSymbols(&op)) op.erase();
  }
}

}  // namespace warpweld::passes
