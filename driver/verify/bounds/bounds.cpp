#include "driver/verify/bounds/bounds.hpp"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"
#include "driver/verify/bounds/rules.hpp"

namespace warpweld::verifier {
namespace {

bool anyInexact(std::span<const Bounded> operands) {
  return std::ranges::any_of(operands, [](const Bounded& operand) { return operand.error.defined(); });
}

/// The errors of an op that only moves elements move with them.
Tensor movedError(mlir::Operation* op, std::span<const Bounded> operands) {
  if (!anyInexact(operands)) return {};
  std::vector<Tensor> errors;
  for (const Bounded& operand : operands) errors.push_back(errorOf(operand));
  return reference::evaluate(op, errors)[0];
}

Tensor gatherError(mlir::Operation* op, std::span<const Bounded> operands) {
  if (!anyInexact(operands)) return {};
  std::vector<Tensor> sources{errorOf(operands[0])};
  for (const Bounded& index : operands.subspan(1)) sources.push_back(index.value);
  Tensor error = reference::evaluate(op, sources)[0];
  for (const Bounded& index : operands.subspan(1)) {
    if (index.error.defined())
      error =
          mapElements([](double e, double moved) { return moved > 0 ? anything : e; }, error, index.error);
  }
  return error;
}

std::vector<Bounded> runBounded(mlir::Block& block, std::span<const Bounded> arguments,
                                Arithmetic arithmetic) {
  return reference::runBlock(block, arguments, [&](mlir::Operation* inner, std::span<const Bounded> values) {
    return evaluateBounded(inner, values, arithmetic);
  });
}

Tensor errorAfter(mlir::Operation* op, std::span<const Bounded> operands, const Tensor& result,
                  Arithmetic arithmetic) {
  // An opaque op is exact, and has a kernel to itself, so its operands are too.
  if (result.size() == 0 || op->hasTrait<ww::Opaque>()) return {};
  if (mlir::isa<ww::BitcastOp>(op))
    return anyInexact(operands) ? anythingWhereInexact(operands[0].error) : Tensor();
  if (op->getNumOperands() == 3 && mlir::isa<ww::MatmulOp, ww::ConvOp>(op) && operands[2].error.defined())
    return reference::filled(DataType::F64, result.shape(), anything);
  if (op->hasTrait<ww::Pointwise>()) return pointwiseError(op, operands, result);
  return llvm::TypeSwitch<mlir::Operation*, Tensor>(op)
      .Case([&](ww::GatherOp) { return gatherError(op, operands); })
      .Case<ww::ReduceOp, ww::WindowReduceOp>(
          [&](auto) { return reductionError(op, operands[0], result, arithmetic); })
      .Case<ww::MatmulOp, ww::ConvOp>(
          [&](auto) { return contractionError(op, operands[0], operands[1], result, arithmetic); })
      .Case([&](ww::GridSampleOp sampler) {
        return gridSampleError(sampler, operands[0], operands[1], result);
      })
      .Case([&](ww::ResizeOp sampler) { return resizeError(sampler, operands[0], result); })
      .Case([&](ww::RoiAlignOp sampler) { return roiAlignError(sampler, operands, result); })
      .Default([&](mlir::Operation*) { return movedError(op, operands); });
}

}  // namespace

FloatFormat formatOf(DataType type) {
  using Float = std::numeric_limits<float>;
  using Double = std::numeric_limits<double>;
  switch (type) {
    case DataType::F16: return {.unit = 0x1p-24, .storeUnit = 0x1p-11, .tiny = 0x1p-24, .largest = 65504};
    case DataType::BF16:
      return {.unit = 0x1p-24, .storeUnit = 0x1p-8, .tiny = Float::min(), .largest = 0x1.fep127};
    case DataType::F32: return {.unit = 0x1p-24, .tiny = Float::min(), .largest = Float::max()};
    // Twice f64's own, since here the reference rounds as much as the target does.
    case DataType::F64: return {.unit = 0x1p-52, .tiny = Double::min(), .largest = Double::max()};
    default: return {};
  }
}

Tensor errorOf(const Bounded& bounded) {
  return bounded.error.defined() ? bounded.error : reference::filled(DataType::F64, bounded.value.shape(), 0);
}

Tensor anythingWhereInexact(const Tensor& error) {
  return mapElements([](double e) { return e == 0 ? 0 : anything; }, error);
}

std::vector<Bounded> evaluateBounded(mlir::Operation* op, std::span<const Bounded> operands,
                                     Arithmetic arithmetic) {
  if (auto fusion = mlir::dyn_cast<ww::FusionOp>(op))
    return runBounded(*fusion.getBody(), operands, arithmetic);

  std::vector<Tensor> values;
  for (const Bounded& operand : operands) values.push_back(operand.value);
  const Tensor result = reference::evaluate(op, values)[0];
  return {{.value = result, .error = errorAfter(op, operands, result, arithmetic)}};
}

}  // namespace warpweld::verifier
