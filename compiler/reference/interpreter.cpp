#include "compiler/reference/interpreter.hpp"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/operations.hpp"
#include "compiler/reference/walk.hpp"

namespace warpweld::reference {
namespace {

Tensor evaluateOne(mlir::Operation* op, std::span<const Tensor> operands) {
  const mlir::Value result = op->getResult(0);
  if (ww::sizeOf(result) == 0) return Tensor::allocate(ww::dataType(result), ww::shapeOf(result).vec());
  if (op->hasTrait<ww::Pointwise>()) return pointwise(op, operands);
  if (op->hasTrait<ww::View>()) return view(op, operands[0]);
  return llvm::TypeSwitch<mlir::Operation*, Tensor>(op)
      .Case([](ww::ConstantOp constant) { return ww::constantValue(constant); })
      .Case([](ww::IotaOp source) { return iota(source); })
      .Case([&](ww::PadOp padding) { return pad(padding, operands[0], operands[1]); })
      .Case([&](ww::ConcatOp joining) { return concat(joining, operands); })
      .Case([&](ww::GatherOp gathering) { return gather(gathering, operands[0], operands.subspan(1)); })
      .Case<ww::ReduceOp, ww::WindowReduceOp>(
          [&](auto reduction) { return reduce(operands[0], reduction.getCombiner(), windowsOf(op)); })
      .Case([&](ww::MatmulOp) { return matmul(operands[0], operands[1]); })
      .Case([&](ww::ConvOp convolution) { return conv(convolution, operands[0], operands[1]); })
      .Case([&](ww::GridSampleOp sampler) {
        return sample(sampler, operands[0], pixelPositions(sampler, operands[1]));
      })
      .Case([&](ww::ResizeOp sampler) { return resize(sampler, operands[0]); })
      .Default([](mlir::Operation* other) -> Tensor {
        throw Error(ErrorKind::Internal,
                    "the reference cannot evaluate " + other->getName().getStringRef().str());
      });
}

}  // namespace

std::vector<Tensor> evaluate(mlir::Operation* op, std::span<const Tensor> operands) {
  if (auto fusion = mlir::dyn_cast<ww::FusionOp>(op)) return runBlock(*fusion.getBody(), operands, evaluate);
  return {evaluateOne(op, operands)};
}

std::vector<Tensor> interpret(mlir::func::FuncOp function, std::span<const Tensor> inputs,
                              const Observer& observer) {
  return runBlock(function.front(), inputs, [&](mlir::Operation* op, std::span<const Tensor> operands) {
    std::vector<Tensor> results = evaluate(op, operands);
    if (observer) observer(op, operands, results);
    return results;
  });
}

}  // namespace warpweld::reference
