#include "compiler/pipeline/memory_check.hpp"

#include <format>

#include "compiler/ir/graph.hpp"
#include "passes/groups.hpp"
#include "runtime/cores.hpp"
#include "runtime/shape.hpp"

namespace warpweld::pipeline {
namespace {

int64_t bytesOf(mlir::Value value) {
  return ww::sizeOf(value) * static_cast<int64_t>(sizeOf(ww::dataType(value)));
}

[[noreturn]] void refuse(mlir::OpResult value, int64_t needed) {
  mlir::Operation* maker = value.getOwner();
  if (auto fusion = mlir::dyn_cast<ww::FusionOp>(maker)) {
    const mlir::Value inner = fusion.getBody()->getTerminator()->getOperand(value.getResultNumber());
    if (inner.getDefiningOp() != nullptr) maker = inner.getDefiningOp();
  }
  const std::vector<std::string> nodes = ww::nodeNames(maker);
  throw Error(ErrorKind::InvalidInput,
              std::format("{} {}, with which a run needs {:.1f} GB of memory; this process may use {:.1f} GB",
                          nodes.empty() ? "an output is" : std::format("node \"{}\" gives", nodes.front()),
                          describe(ww::dataType(value), ww::shapeOf(value)),
                          static_cast<double>(needed) / 1e9, static_cast<double>(memoryLimit()) / 1e9));
}

void checkFunction(mlir::func::FuncOp function, int64_t limit) {
  llvm::DenseMap<mlir::Value, int64_t> usesLeft;
  int64_t alive = 0;
  const auto release = [&](mlir::Operation& op) {
    for (const mlir::Value operand : op.getOperands()) {
      const auto entry = usesLeft.find(operand);
      if (entry != usesLeft.end() && --entry->second == 0) alive -= bytesOf(operand);
    }
  };
  for (mlir::Operation& op : function.front().without_terminator()) {
    // A concat may lie where its parts do.
    const bool isConcat = mlir::isa<ww::ConcatOp>(op);
    if (isConcat) release(op);
    for (const mlir::OpResult result : op.getResults()) {
      if (!passes::needsKernel(&op) && llvm::none_of(result.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>))
        continue;
      if (alive + bytesOf(result) > limit) refuse(result, alive + bytesOf(result));
      if (result.use_empty()) continue;
      alive += bytesOf(result);
      usesLeft[result] = std::distance(result.use_begin(), result.use_end());
    }
    if (!isConcat) release(op);
  }
}

}  // namespace

void checkMemory(mlir::ModuleOp module, const CompileOptions& options) {
  const bool isNative = options.target == Target::Cpu && (options.arch.empty() || options.arch == "native");
  if (!isNative && !options.emulate && options.target != Target::Reference) return;
  for (const mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>())
    checkFunction(function, memoryLimit());
}

}  // namespace warpweld::pipeline
