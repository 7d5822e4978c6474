#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "passes/passes.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/mapped_file.hpp"

namespace warpweld::passes {
namespace {

/// An op on this few elements is folded even if the result is larger than its constants.
constexpr int64_t smallResult = 1024;

/// Like `sourceOf`, but gives up at a symbolic view, or after 64 views: following a longer chain for each
/// user takes quadratic time.
mlir::Value nearSourceOf(mlir::Value value) {
  constexpr int mostViews = 64;
  for (int views = 0; views < mostViews; ++views) {
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr || !op->hasTrait<ww::View>() || ww::isSymbolic(op)) break;
    value = op->getOperand(0);
  }
  return value;
}

bool isSplat(mlir::Value value) {
  auto constant = value.getDefiningOp<ww::ConstantOp>();
  return constant && ww::isSplat(constant);
}

/// Folds a view or a pointwise op on splats, and returns the result's one element. Undefined for other ops.
Tensor foldSplat(mlir::Operation* op) {
  if (op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), isSplat)) return {};
  std::vector<Tensor> elements;
  for (const mlir::Value operand : op->getOperands())
    elements.push_back(ww::constantValue(operand.getDefiningOp<ww::ConstantOp>()).strided({}, {}));
  if (op->hasTrait<ww::View>()) return elements.front();
  if (!op->hasTrait<ww::Pointwise>()) return {};

  mlir::Block block;
  auto scalarType = [&](mlir::Value value) {
    return ww::tensorType(op->getContext(), ww::dataType(value), {});
  };
  mlir::Operation* scalar = op->clone();
  block.push_back(scalar);
  for (mlir::OpOperand& operand : scalar->getOpOperands())
    operand.set(block.addArgument(scalarType(operand.get()), op->getLoc()));
  scalar->getResult(0).setType(scalarType(op->getResult(0)));
  return reference::evaluate(scalar, elements).front();
}

/// The elements of a constant or an iota, seen through views.
Tensor valueOf(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (auto constant = mlir::dyn_cast<ww::ConstantOp>(op)) return ww::constantValue(constant);
  std::vector<Tensor> operands;
  for (const mlir::Value operand : op->getOperands()) operands.push_back(valueOf(operand));
  return reference::evaluate(op, operands).front();
}

/// Whether only convs, matmuls and gathers read `value`, through views and casts.
bool isReadAsWeights(mlir::Value value) {
  return llvm::all_of(value.getUses(), [](mlir::OpOperand& use) {
    mlir::Operation* user = use.getOwner();
    if (user->hasTrait<ww::View>() || mlir::isa<ww::CastOp>(user)) return isReadAsWeights(user->getResult(0));
    return isContraction(user) || (mlir::isa<ww::GatherOp>(user) && use.getOperandNumber() == 0);
  });
}

/// Whether folding `op` would only make weights take more bytes.
bool widensWeights(mlir::Operation* op) {
  const mlir::Value result = op->getResult(0);
  const bool widens = mlir::isa<ww::DequantizeOp>(op) ||
                      (ww::dataType(result) == DataType::F32 && ww::sizeOf(result) > smallResult);
  return widens && decodesWeights(op) && isReadAsWeights(result);
}

/// The result of an op on constants, or an undefined tensor if the op should not be folded.
Tensor foldWhole(mlir::Operation* op) {
  if (isFree(op) || op->getNumOperands() == 0 || mlir::isa<ww::FusionOp, ww::LoopOp>(op)) return {};
  if (widensWeights(op)) return {};
  int64_t stored = 0;
  int64_t largest = ww::sizeOf(op->getResult(0));
  for (const mlir::Value operand : op->getOperands()) {
    const mlir::Value source = nearSourceOf(operand);
    if (!mlir::isa_and_present<ww::ConstantOp, ww::IotaOp>(source.getDefiningOp())) return {};
    if (ww::isSymbolic(source.getDefiningOp())) return {};
    if (!isFree(source.getDefiningOp())) stored += std::min(ww::sizeOf(source), ww::sizeOf(operand));
    if (!mlir::isa<ww::GatherOp>(op)) largest = std::max(largest, ww::sizeOf(operand));
  }
  if (largest > std::max(stored, smallResult)) return {};
  std::vector<Tensor> operands;
  for (const mlir::Value operand : op->getOperands()) operands.push_back(valueOf(operand));
  try {
    Tensor result = reference::evaluate(op, operands).front();
    for (const Tensor& operand : operands) releasePages(operand);
    return result;
  } catch (const Error& error) {
    // An index out of range must fail the run, not the compilation: the op may yet be removed as dead code.
    if (error.kind() != ErrorKind::InvalidInput) throw;
    return {};
  }
}

}  // namespace

void foldConstants(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (mlir::Operation& op : llvm::make_early_inc_range(function.front().without_terminator())) {
    if (ww::isSymbolic(&op) || op.getNumResults() == 0) continue;
    const auto shape = ww::shapeOf(op.getResult(0));
    Tensor value = foldSplat(&op);
    value = value.defined() ? value.strided(shape.vec(), Shape(shape.size())) : foldWhole(&op);
    if (!value.defined()) continue;
    mlir::OpBuilder builder(&op);
    op.replaceAllUsesWith(ww::createConstant(builder, op.getLoc(), value));
    op.erase();
  }
}

}  // namespace warpweld::passes
