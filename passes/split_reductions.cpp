#include "compiler/ir/graph.hpp"
#include "passes/passes.hpp"

namespace warpweld::passes {
namespace {

constexpr int64_t longReduction = 2048;
constexpr int64_t minElements = 1 << 16;
/// With this many results, the threads and vectors have enough to share.
constexpr int64_t enoughResults = 512;
constexpr int64_t mostParts = 32;
constexpr int stepsOfNorm = 8;

/// Whether `value` is soon spread over `size` elements again, as in a softmax or a norm: those are one
/// kernel.
bool isSpread(mlir::Value value, int64_t size, int steps) {
  return steps > 0 && llvm::any_of(value.getUsers(), [&](mlir::Operation* user) {
           if (mlir::isa<ww::BroadcastOp>(user) && ww::sizeOf(user->getResult(0)) == size) return true;
           return (user->hasTrait<ww::Pointwise>() || user->hasTrait<ww::View>()) &&
                  isSpread(user->getResult(0), size, steps - 1);
         });
}

void split(ww::ReduceOp op) {
  const auto shape = ww::shapeOf(op.getInput());
  const auto* axis = llvm::find_if(op.getAxes(), [&](int64_t candidate) { return shape[candidate] > 1; });
  int64_t parts = mostParts;
  while (shape[*axis] % parts != 0) --parts;
  if (parts == 1) return;

  // The parts get an axis of their own, before the one that they come from.
  Shape cut = shape.vec();
  cut[*axis] /= parts;
  cut.insert(cut.begin() + *axis, parts);
  Shape partial = cut;
  Shape axes;
  for (const int64_t reduced : op.getAxes())
    partial[axes.emplace_back(reduced + (reduced >= *axis ? 1 : 0))] = 1;
  Shape gathered = ww::shapeOf(op).vec();
  gathered[*axis] = parts;

  mlir::OpBuilder builder(op);
  auto typeOf = [&](const Shape& extents) {
    return ww::tensorType(op.getContext(), ww::dataType(op), extents);
  };
  mlir::Value value = builder.create<ww::ReshapeOp>(op.getLoc(), typeOf(cut), op.getInput());
  value = builder.create<ww::ReduceOp>(op.getLoc(), typeOf(partial), value, op.getCombiner(), axes);
  value.getDefiningOp()->setAttr(storedAttribute,
                                 builder.getStringAttr("threads share this step of a long reduction"));
  op.getInputMutable().set(builder.create<ww::ReshapeOp>(op.getLoc(), typeOf(gathered), value));
}

}  // namespace

void splitReductions(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (ww::ReduceOp op : function.front().getOps<ww::ReduceOp>()) {
    const int64_t inputs = ww::sizeOf(op.getInput());
    const int64_t results = ww::sizeOf(op);
    // A partial result of a narrower type would be rounded.
    const bool rounds = ww::dataType(op) == DataType::F16 || ww::dataType(op) == DataType::BF16;
    if (!rounds && inputs >= minElements && results < enoughResults && inputs >= results * longReduction &&
        !isSpread(op, inputs, stepsOfNorm))
      split(op);
  }
}

}  // namespace warpweld::passes
