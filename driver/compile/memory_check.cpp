#include "driver/compile/memory_check.hpp"

#include <format>

#include "compiler/ir/graph.hpp"
#include "passes/groups.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::pipeline {
namespace {

bool runsHere(const CompileOptions& options) {
  const bool isNative = options.target == Target::Cpu && (options.arch.empty() || options.arch == "native");
  return isNative || options.emulate || options.target == Target::Reference;
}

/// Each instance of a symbolic plan checks its own sizes, and so does a run those from the data.
int64_t actualBytesOf(mlir::Value value) {
  if (ww::countOf(value).dependsOnData()) return 0;
  return ww::countOf(value).actual() * static_cast<int64_t>(sizeOf(ww::dataType(value)));
}

[[noreturn]] void refuse(mlir::OpResult value, double neededBytes) {
  mlir::Operation* maker = value.getOwner();
  if (auto fusion = mlir::dyn_cast<ww::FusionOp>(maker)) {
    const mlir::Value inner = fusion.getBody()->getTerminator()->getOperand(value.getResultNumber());
    if (inner.getDefiningOp() != nullptr) maker = inner.getDefiningOp();
  }
  const std::vector<std::string> nodes = ww::nodeNames(maker);
  throw Error(ErrorKind::InvalidInput,
              std::format("{} {}, for which a run needs {:.1f} GB of memory; this process may use {:.1f} GB",
                          nodes.empty() ? "an output is" : std::format("node \"{}\" gives", nodes.front()),
                          describe(ww::dataType(value), ww::extentsOf(value).actual()), neededBytes / 1e9,
                          static_cast<double>(memoryLimit()) / 1e9));
}

void checkFunction(mlir::func::FuncOp function, int64_t limit) {
  llvm::DenseMap<mlir::Value, int64_t> usesLeft;
  int64_t alive = 0;
  const auto release = [&](mlir::Operation& op) {
    for (const mlir::Value operand : op.getOperands()) {
      const auto entry = usesLeft.find(operand);
      if (entry != usesLeft.end() && --entry->second == 0) alive -= actualBytesOf(operand);
    }
  };
  for (mlir::Operation& op : function.front().without_terminator()) {
    // A concat may share the memory of its operands.
    const bool isConcat = mlir::isa<ww::ConcatOp>(op);
    if (isConcat) release(op);
    for (const mlir::OpResult result : op.getResults()) {
      if (!passes::needsKernel(&op) && llvm::none_of(result.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>))
        continue;
      if (alive + actualBytesOf(result) > limit)
        refuse(result, static_cast<double>(alive + actualBytesOf(result)));
      if (result.use_empty()) continue;
      alive += actualBytesOf(result);
      usesLeft[result] = std::distance(result.use_begin(), result.use_end());
    }
    if (!isConcat) release(op);
  }
}

}  // namespace

void checkMemory(mlir::ModuleOp module, const CompileOptions& options) {
  if (!runsHere(options)) return;
  for (const mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>())
    checkFunction(function, memoryLimit());
}

void checkMemory(ww::FusionOp fusion, const kernel::Kernel& kernel, const CompileOptions& options) {
  double bytes = 0;
  for (const kernel::Buffer& buffer : kernel.buffers) {
    if (buffer.bounds.high.dependsOnData()) continue;
    if (buffer.kind == kernel::Buffer::Kind::Temporary || buffer.kind == kernel::Buffer::Kind::Local)
      bytes += static_cast<double>(buffer.bounds.high.actual() + 1) * kernel::bitsOf(buffer.type) / 8;
  }
  if (runsHere(options) && bytes > static_cast<double>(memoryLimit())) refuse(fusion->getResult(0), bytes);
}

}  // namespace warpweld::pipeline
