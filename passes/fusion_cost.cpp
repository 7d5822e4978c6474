#include "passes/fusion_cost.hpp"

#include <cmath>

#include "compiler/ir/graph.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::passes {
namespace {

/// The constants here are estimates, and serve every target. A core does about four operations in the time
/// that it moves a byte to its outer caches.
constexpr double costOfByte = 4;
constexpr double costOfLaunch = 20000;

double elementsOf(mlir::Value value) {
  return static_cast<double>(std::max<int64_t>(nominalSize(ww::countOf(value)), 1));
}

double tapsOf(ww::Interpolation mode, size_t axes) {
  if (mode == ww::Interpolation::Nearest) return 1;
  const int tapsPerAxis = mode == ww::Interpolation::Linear ? 2 : 4;
  return std::pow(tapsPerAxis, axes);
}

/// Equal views of one value give equal paths, so that a kernel computes their element once.
Access accessThroughView(mlir::OpOperand& use, const Access& result) {
  mlir::Operation* view = use.getOwner();
  Access operand = result;
  operand.path = llvm::hash_combine(result.path, view->getName(), view->getAttrDictionary(),
                                    use.get().getType(), view->getResult(0).getType());
  operand.oneToOne = result.oneToOne && isPermutation(view);
  if (result.oneToOne) {
    // Null unless this view is the first broadcast on the way.
    operand.repeatedBy = mlir::dyn_cast<ww::BroadcastOp>(view);
  } else if (!isPermutation(view)) {
    operand.repeatedBy = {};
  }
  return operand;
}

}  // namespace

Access accessThrough(mlir::OpOperand& use, Access result) {
  mlir::Operation* op = use.getOwner();
  if (op->hasTrait<ww::Pointwise>()) return result;
  if (op->hasTrait<ww::View>()) return accessThroughView(use, result);

  // A gather reads all its index operands at one index. Any other operand has an index of its own.
  const unsigned indexGroup =
      mlir::isa<ww::GatherOp>(op) ? std::min(use.getOperandNumber(), 1U) : use.getOperandNumber();
  Access operand{.path = llvm::hash_combine(result.path, op, indexGroup),
                 .evaluations = result.evaluations,
                 .oneToOne = false,
                 .sampled = result.sampled};
  const bool isGrid = mlir::isa<ww::GridSampleOp>(op) && use.getOperandNumber() == 1;
  if (auto window = mlir::dyn_cast<ww::WindowReduceOp>(op)) {
    operand.evaluations *= static_cast<double>(elementCount(window.getWindow()));
  } else if (isContraction(op) || mlir::isa<ww::ReduceOp, ww::ConcatOp>(op) || isGrid) {
    // These compute each operand element once: a concat's loop is split between its parts, a sampler shares
    // coordinates among channels, and a contraction copies its input to a buffer first.
    operand.evaluations *= elementsOf(use.get()) / elementsOf(op->getResult(0));
    // A reduction that is broadcast back, as in a softmax, is hoisted out of the loops that repeat it.
    operand.oneToOne = mlir::isa<ww::ReduceOp>(op) && (result.oneToOne || result.repeatedBy);
  } else if (mlir::isa<ww::GridSampleOp, ww::ResizeOp, ww::RoiAlignOp>(op)) {
    operand.sampled = true;
  }
  return operand;
}

double workOf(mlir::Operation* op) {
  if (mlir::isa<ww::ExpOp, ww::LogOp, ww::TanhOp, ww::SigmoidOp, ww::ErfOp, ww::SinOp, ww::CosOp>(op))
    return 14;
  if (mlir::isa<ww::PowOp, ww::RemOp>(op)) return 40;
  if (mlir::isa<ww::DivOp, ww::SqrtOp, ww::QuantizeOp>(op)) return 5;
  if (mlir::isa<ww::GatherOp>(op)) return 20;
  if (mlir::isa<ww::ReduceOp>(op)) return 2 * elementsOf(op->getOperand(0)) / elementsOf(op->getResult(0));
  if (auto window = mlir::dyn_cast<ww::WindowReduceOp>(op))
    return 2 * static_cast<double>(elementCount(window.getWindow()));
  if (auto sampler = mlir::dyn_cast<ww::GridSampleOp>(op))
    return 20 + 12 * tapsOf(sampler.getMode(), ww::rankOf(sampler) - 2);
  if (auto pool = mlir::dyn_cast<ww::RoiAlignOp>(op)) {
    // An adaptive ratio depends on the boxes, so assume that of a medium-sized box.
    const double ratio = pool.getSamplingRatio() == 0 ? 4 : static_cast<double>(pool.getSamplingRatio());
    return 20 + 12 * tapsOf(ww::Interpolation::Linear, 2) * ratio * ratio;
  }
  if (auto resize = mlir::dyn_cast<ww::ResizeOp>(op)) {
    const double shrink =
        resize.getAntialias() ? std::max(1.0, elementsOf(resize.getInput()) / elementsOf(resize)) : 1;
    return 4 * tapsOf(resize.getMode(), 2) * shrink;
  }
  return 1;
}

int64_t codeSizeOf(mlir::Operation* op) {
  if (mlir::isa<ww::ReduceOp, ww::WindowReduceOp>(op)) return 20;
  if (mlir::isa<ww::ConcatOp>(op)) return op->getNumOperands();
  return static_cast<int64_t>(std::min(workOf(op), 300.0));
}

double storingCost(mlir::Value value) {
  // A narrow type is priced as f32.
  return costOfLaunch + 2 * costOfByte * elementsOf(value) *
                            static_cast<double>(std::max<size_t>(warpweld::sizeOf(ww::dataType(value)), 4));
}

}  // namespace warpweld::passes
