#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/ir/sampling_grids.hpp"
#include "passes/marked_kernels.hpp"
#include "passes/passes.hpp"
#include "passes/views.hpp"

namespace warpweld::passes {
namespace {

constexpr llvm::StringLiteral samplesAttribute = "ww.samples";

/// The ops of the matmul's own node that compute its right operand, if they sample it, as in a deformable
/// conv. Nothing else uses their results.
Group samplersOf(ww::MatmulOp matmul) {
  const std::vector<std::string> names = ww::nodeNames(matmul);
  if (names.empty() || ww::dataType(matmul) != DataType::F32 || ww::isEmpty(matmul.getRhs()) ||
      ww::mayFillWithZeros(matmul))
    return {};
  llvm::SmallPtrSet<mlir::Operation*, 32> inside{matmul};
  const auto isInside = [&](mlir::OpOperand& use) {
    const bool staysInMemory =
        use.getOperandNumber() == 0 && mlir::isa<ww::GridSampleOp, ww::MatmulOp>(use.getOwner());
    return inside.contains(use.getOwner()) && !staysInMemory;
  };
  Group ops;
  // A node's ops are neighbours.
  for (mlir::Operation* op = matmul->getPrevNode(); op != nullptr; op = op->getPrevNode()) {
    if (mlir::isa<ww::ConstantOp>(op)) continue;
    if (!llvm::is_contained(ww::nodeNames(op), names.front())) break;
    const bool canJoin = op->hasTrait<ww::Pointwise>() || op->hasTrait<ww::View>() ||
                         mlir::isa<ww::GridSampleOp, ww::ConcatOp>(op);
    if (!canJoin || op->use_empty() || !llvm::all_of(op->getUses(), isInside) || ww::mayFillWithZeros(op))
      continue;
    inside.insert(op);
    if (needsKernel(op)) ops.insert(ops.begin(), op);
  }
  return llvm::any_of(ops, llvm::IsaPred<ww::GridSampleOp>) ? ops : Group();
}

}  // namespace

void markSamplers(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (const ww::MatmulOp matmul : function.front().getOps<ww::MatmulOp>()) {
    if (ww::isLayer(matmul) && !samplersOf(matmul).empty())
      matmul->setAttr(samplesAttribute, mlir::UnitAttr::get(function.getContext()));
  }
}

Group markedSamplersOf(ww::MatmulOp matmul) {
  return matmul->hasAttr(samplesAttribute) ? samplersOf(matmul) : Group();
}

}  // namespace warpweld::passes
