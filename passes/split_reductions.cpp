#include "compiler/ir/graph.hpp"
#include "passes/passes.hpp"

namespace warpweld::passes {
namespace {

constexpr int64_t longReduction = 2048;
constexpr int64_t minElements = 1 << 16;
/// With this many results, the threads and vectors have enough to share.
constexpr int64_t enoughResults = 512;
/// Each result is cut into at most `partsEach` parts, or more if that leaves fewer than `partsInAll`.
constexpr int64_t partsEach = 64;
constexpr int64_t partsInAll = 256;
constexpr int stepsOfNorm = 8;
constexpr llvm::StringLiteral reason = "threads share this step of a long reduction";

/// If what `step` gives is soon spread over `size` elements again, as in a softmax or a norm, returns the
/// last op that computes on it before. Otherwise returns null.
mlir::Operation* lastBeforeSpreading(mlir::Operation* step, mlir::Operation* computed, const Extent& size,
                                     int steps) {
  if (steps == 0) return nullptr;
  for (mlir::Operation* user : step->getUsers()) {
    if (mlir::isa<ww::BroadcastOp>(user) && ww::countOf(user->getResult(0)) == size) return computed;
    if (!user->hasTrait<ww::Pointwise>() && !user->hasTrait<ww::View>()) continue;
    if (mlir::Operation* last =
            lastBeforeSpreading(user, user->hasTrait<ww::View>() ? computed : user, size, steps - 1))
      return last;
  }
  return nullptr;
}

bool comesFromConv(mlir::Value value, int steps) {
  mlir::Operation* source = value.getDefiningOp();
  if (source == nullptr || steps == 0) return false;
  return mlir::isa<ww::ConvOp>(source) ||
         (source->hasTrait<ww::Pointwise>() && llvm::any_of(source->getOperands(), [&](mlir::Value operand) {
            return comesFromConv(operand, steps - 1);
          }));
}

/// Whether `op` is a step of an instance norm after a conv. The channels then lie last, so one kernel would
/// have only a task for each vector of them.
bool normalizesConv(ww::ReduceOp op) {
  return op.getAxes().front() >= 2 && op.getAxes().size() > 1 && comesFromConv(op.getInput(), stepsOfNorm);
}

/// A symbolic extent has no divisor to cut it by. Each position on the first axis is then a part.
void splitAtFirstAxis(ww::ReduceOp op) {
  const int64_t first = op.getAxes().front();
  Extents partial = ww::extentsOf(op);
  partial[first] = ww::extentsOf(op.getInput())[first];
  mlir::OpBuilder builder(op);
  auto step =
      builder.create<ww::ReduceOp>(op.getLoc(), ww::tensorType(op.getContext(), ww::dataType(op), partial),
                                   op.getInput(), op.getCombiner(), op.getAxes().drop_front());
  step->setAttr(storedAttribute, builder.getStringAttr(reason));
  op.getInputMutable().set(step);
  op.setAxes({first});
}

void split(ww::ReduceOp op, int64_t results) {
  const Extents shape = ww::extentsOf(op.getInput());
  const auto* axis = llvm::find_if(op.getAxes(), [&](int64_t candidate) { return shape[candidate] != 1; });
  if (!shape[*axis].isConstant()) {
    if (op.getAxes().size() > 1) splitAtFirstAxis(op);
    return;
  }
  // Each position on a short leading axis, such as a picture's channels, is a part as it is.
  Extents gathered = ww::extentsOf(op);
  int64_t leading = 1;
  while (axis + 1 != op.getAxes().end() && shape[axis[1]].isConstant() &&
         2 * results * leading * shape[*axis].fixed() < partsInAll) {
    leading *= shape[*axis].fixed();
    gathered[*axis] = shape[*axis];
    ++axis;
  }
  int64_t parts = std::max(partsEach / leading, partsInAll / (results * leading));
  while (shape[*axis].fixed() % parts != 0) --parts;
  if (leading * parts == 1) return;

  // The parts get an axis of their own, before the one that they come from.
  Extents cut = shape;
  cut[*axis] = floorDiv(cut[*axis], parts);
  cut.insert(cut.begin() + *axis, parts);
  Extents partial = cut;
  Shape axes;
  for (const int64_t reduced : llvm::ArrayRef(axis, op.getAxes().end()))
    partial[axes.emplace_back(reduced + (reduced >= *axis ? 1 : 0))] = 1;
  gathered[*axis] = parts;

  mlir::OpBuilder builder(op);
  auto typeOf = [&](const Extents& extents) {
    return ww::tensorType(op.getContext(), ww::dataType(op), extents);
  };
  mlir::Value value = builder.create<ww::ReshapeOp>(op.getLoc(), typeOf(cut), op.getInput());
  value = builder.create<ww::ReduceOp>(op.getLoc(), typeOf(partial), value, op.getCombiner(), axes);
  value.getDefiningOp()->setAttr(storedAttribute, builder.getStringAttr(reason));
  op.getInputMutable().set(builder.create<ww::ReshapeOp>(op.getLoc(), typeOf(gathered), value));
}

}  // namespace

void splitReductions(mlir::func::FuncOp function, Notes& /*notes*/) {
  for (ww::ReduceOp op : function.front().getOps<ww::ReduceOp>()) {
    const int64_t inputs = nominalSize(ww::countOf(op.getInput()));
    const int64_t results = nominalSize(ww::countOf(op));
    // A partial result of a narrower type would be rounded.
    const bool rounds = ww::dataType(op) == DataType::F16 || ww::dataType(op) == DataType::BF16;
    if (rounds || inputs < minElements || results >= enoughResults || inputs < results * longReduction)
      continue;
    // A softmax or a norm is usually one kernel.
    if (mlir::Operation* last = lastBeforeSpreading(op, op, ww::countOf(op.getInput()), stepsOfNorm)) {
      if (!normalizesConv(op)) continue;
      last->setAttr(storedAttribute,
                    mlir::StringAttr::get(op.getContext(), "threads share the rows of this norm"));
    }
    split(op, results);
  }
}

}  // namespace warpweld::passes
