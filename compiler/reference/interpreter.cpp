#include "compiler/reference/interpreter.hpp"

#include <llvm/ADT/TypeSwitch.h>

#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/operations.hpp"
#include "compiler/reference/walk.hpp"
#include "runtime/base/stop.hpp"

namespace warpweld::reference {
namespace {

Tensor evaluateOne(mlir::Operation* op, std::span<const Tensor> operands) {
  const mlir::Value result = op->getResult(0);
  if (ww::sizeOf(result) == 0) return Tensor::allocate(ww::dataType(result), ww::shapeOf(result).vec());
  if (mlir::isa<ww::BitcastOp>(op)) {
    const Tensor& bits = operands[0];
    return Tensor::view(ww::dataType(result), bits.rawData(), bits.shape(), bits.strides(),
                        std::make_shared<Tensor>(bits));
  }
  if (op->hasTrait<ww::Pointwise>()) return pointwise(op, operands);
  if (op->hasTrait<ww::View>()) return view(op, operands[0]);
  const auto lhs = [&] {
    return asSummand(operands[0], ww::dataType(result), operands.size() > 2 ? operands[2] : Tensor());
  };
  return llvm::TypeSwitch<mlir::Operation*, Tensor>(op)
      .Case([](ww::ConstantOp constant) { return ww::constantValue(constant); })
      .Case([](ww::IotaOp source) { return iota(source); })
      .Case([](ww::ExtentsOp list) {
        return fromVector(DataType::I64, ww::shapeOf(list).vec(), ww::extentsIn(list.getValues()).fixed());
      })
      .Case([&](ww::PadOp padding) { return pad(padding, operands[0], operands[1]); })
      .Case([&](ww::ConcatOp joining) { return concat(joining, operands); })
      .Case([&](ww::GatherOp gathering) { return gather(gathering, operands[0], operands.subspan(1)); })
      .Case<ww::ReduceOp, ww::WindowReduceOp>(
          [&](auto reduction) { return reduce(operands[0], reduction.getCombiner(), windowsOf(op)); })
      .Case([&](ww::MatmulOp) { return matmul(lhs(), operands[1]); })
      .Case([&](ww::ConvOp convolution) { return conv(convolution, lhs(), operands[1]); })
      .Case([&](ww::GridSampleOp sampler) {
        return sample(sampler, operands[0], pixelPositions(sampler, operands[1]));
      })
      .Case([&](ww::ResizeOp sampler) { return resize(sampler, operands[0]); })
      .Case([&](ww::RoiAlignOp sampler) { return roiAlign(sampler, operands[0], operands[1], operands[2]); })
      .Case([&](ww::SortOp sorting) { return sort(sorting, operands[0]); })
      .Case([&](ww::ScatterOp update) { return scatter(update, operands[0], operands[1], operands[2]); })
      .Case(
          [&](ww::NmsOp choice) { return nonMaxSuppression(choice, operands[0], operands[1], operands[2]); })
      .Default([](mlir::Operation* other) -> Tensor {
        throw Error(ErrorKind::Internal,
                    "the reference cannot evaluate " + other->getName().getStringRef().str());
      });
}

void enforceChecks(mlir::Operation* op) {
  for (const SizeCheck& check : ww::checksOf(op))
    enforce(check.kind, check.a.actual(), check.b.actual(), check.failure, check.a.dataSymbolsEnd() - 1);
}

/// Binds each of `symbols` that is an extent of `value` to that extent of `shape`.
void bindExtents(mlir::Value value, const Shape& shape, const Extents& symbols) {
  for (const auto [extent, actual] : llvm::zip_equal(ww::extentsOf(value), shape)) {
    if (llvm::is_contained(symbols, extent)) bind(extent, actual);
  }
}

/// The symbols that the body's arguments have for the extents that change from turn to turn.
Extents varyingExtents(ww::LoopOp loop) {
  Extents symbols;
  for (const auto [argument, input] : llvm::zip_equal(ww::bodyOf(loop).getArguments(), loop.getInputs())) {
    for (const auto [inside, outside] : llvm::zip_equal(ww::extentsOf(argument), ww::extentsOf(input))) {
      if (inside != outside) symbols.push_back(inside);
    }
  }
  return symbols;
}

/// The loop's `result` from its pieces, which are joined along their first axis.
Tensor joinPieces(mlir::OpResult result, std::span<const Tensor> pieces) {
  Shape shape = pieces.empty() ? Shape(ww::rankOf(result)) : pieces.front().shape();
  shape.front() = 0;
  for (const Tensor& piece : pieces) {
    if (!llvm::equal(llvm::drop_begin(piece.shape()), llvm::drop_begin(shape)))
      throw Error(ErrorKind::InvalidInput, ww::unevenPiecesOf(mlir::cast<ww::LoopOp>(result.getOwner())));
    shape.front() += piece.shape().front();
  }
  bindExtents(result, shape, ww::symbolsDefinedBy(result.getOwner()));
  Tensor whole = Tensor::allocate(ww::dataType(result), ww::shapeOf(result).vec());
  int64_t offset = 0;
  for (const Tensor& piece : pieces) {
    if (piece.size() > 0) whole.strided(piece.shape(), whole.strides(), offset).copyFrom(piece);
    offset += piece.size();
  }
  return whole;
}

}  // namespace

std::vector<Tensor> evaluate(mlir::Operation* op, std::span<const Tensor> operands) {
  throwIfStopped();
  if (auto fusion = mlir::dyn_cast<ww::FusionOp>(op)) return runBlock(*fusion.getBody(), operands, evaluate);
  if (auto loop = mlir::dyn_cast<ww::LoopOp>(op))
    return iterate(loop, operands, [&](auto inputs) { return interpret(ww::bodyOf(loop), inputs); });
  if (!mlir::isa<ww::ReadOp>(op)) return {evaluateOne(op, operands)};
  for (const auto [symbol, value] : llvm::zip_equal(ww::symbolsDefinedBy(op), toVector<int64_t>(operands[0])))
    bind(symbol, value);
  enforceChecks(op);
  return {};
}

std::vector<Tensor> iterate(ww::LoopOp loop, std::span<const Tensor> operands, const Turn& turn) {
  const size_t carried = loop.getCarried();
  const ww::LoopCounts counts = ww::countsOf(loop);
  const Extents varying = varyingExtents(loop);
  mlir::func::FuncOp body = ww::bodyOf(loop);
  std::vector<Tensor> inputs(operands.begin(), operands.end());
  std::vector<std::vector<Tensor>> pieces(loop.getNumResults() - carried);
  for (int64_t number = 0; number < counts.turns.actual(); ++number) {
    throwIfStopped();
    if (!counts.turn.isConstant()) bind(counts.turn, number);
    for (size_t i = 0; i < carried; ++i) bindExtents(body.getArgument(i), inputs[i].shape(), varying);
    enforceChecks(body);
    const std::vector<Tensor> returned = turn(inputs);
    std::copy_n(returned.begin(), carried, inputs.begin());
    for (const auto [list, piece] : llvm::zip_equal(pieces, llvm::drop_begin(returned, carried)))
      list.push_back(piece);
    if (counts.goesOn.actual() == 0) break;
  }
  inputs.resize(carried);
  for (size_t i = 0; i < carried; ++i)
    bindExtents(loop->getResult(i), inputs[i].shape(), ww::symbolsDefinedBy(loop));
  for (const std::vector<Tensor>& list : pieces)
    inputs.push_back(joinPieces(loop->getResult(inputs.size()), list));
  enforceChecks(loop);
  return inputs;
}

std::vector<Tensor> interpret(mlir::func::FuncOp function, std::span<const Tensor> inputs) {
  return runBlock(function.front(), inputs, evaluate);
}

}  // namespace warpweld::reference
