#include "passes/groups.hpp"
#include "passes/passes.hpp"

namespace warpweld::passes {

void outlineKernels(mlir::func::FuncOp function, Notes& /*notes*/) {
  auto isDone = [](mlir::Operation& op) { return mlir::isa<ww::FusionOp, ww::ConstantOp>(op); };
  if (llvm::all_of(function.front().without_terminator(), isDone)) return;
  std::vector<Group> groups;
  for (mlir::Operation& op : function.front()) {
    if (needsKernel(&op)) groups.push_back({&op});
  }
  outlineGroups(function, std::move(groups));
}

}  // namespace warpweld::passes
