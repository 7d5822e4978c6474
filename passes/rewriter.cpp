#include "passes/rewriter.hpp"

#include "compiler/reference/elements.hpp"
#include "compiler/reference/interpreter.hpp"
#include "passes/views.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::passes {
namespace {

/// How many ops `isConstant` looks at before it gives up.
constexpr int mostOps = 64;

bool isConstantWithin(mlir::Value value, int& budget) {
  mlir::Operation* op = value.getDefiningOp();
  if (op == nullptr || --budget < 0) return false;
  if (mlir::isa<ww::ConstantOp>(op)) return true;
  return (op->hasTrait<ww::View>() || op->hasTrait<ww::Pointwise>()) &&
         llvm::all_of(op->getOperands(),
                      [&](mlir::Value operand) { return isConstantWithin(operand, budget); });
}

Tensor evaluate(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  return reference::evaluate(op, llvm::map_to_vector(op->getOperands(), evaluate)).front();
}

/// The compact extents after a reshape, if each axis along which `small` varies stays an axis of its own.
std::optional<Extents> compactAfter(ww::ReshapeOp reshape, const Extents& small) {
  const Extents to = ww::extentsOf(reshape);
  const Extents fromStrides = stridesFor(ww::extentsOf(reshape.getInput()));
  const Extents toStrides = stridesFor(to);
  Extents extents(to.size(), 1);
  for (size_t axis = 0, other = 0; axis < small.size(); ++axis) {
    if (small[axis] == 1) continue;
    while (other < to.size() && (to[other] != small[axis] || toStrides[other] != fromStrides[axis])) ++other;
    if (other == to.size()) return std::nullopt;
    extents[other++] = small[axis];
  }
  return extents;
}

}  // namespace

Rewriter::Rewriter(mlir::Value value, mlir::Location location)
    : builder_(value.getContext()), location_(location) {
  builder_.setInsertionPointAfterValue(value);
}

Extents Rewriter::commonExtents(llvm::ArrayRef<mlir::Value> values) {
  Extents common(ww::rankOf(values.front()), 1);
  for (const mlir::Value value : values) {
    for (const auto [extent, own] : llvm::zip_equal(common, ww::extentsOf(value))) {
      if (own != 1) extent = own;
    }
  }
  return common;
}

mlir::Value Rewriter::number(DataType type, size_t rank, double value) {
  return ww::createConstant(builder_, location_, reference::filled(type, Shape(rank, 1), value));
}

mlir::Value Rewriter::cast(mlir::Value value, DataType type) {
  return ww::dataType(value) == type ? value : create<ww::CastOp>(type, ww::extentsOf(value), value);
}

mlir::Value Rewriter::reshape(mlir::Value value, const Extents& extents) {
  return ww::extentsOf(value) == extents ? value : create<ww::ReshapeOp>(ww::dataType(value), extents, value);
}

mlir::Value Rewriter::broadcast(mlir::Value value, const Extents& extents) {
  return ww::extentsOf(value) == extents ? value
                                         : create<ww::BroadcastOp>(ww::dataType(value), extents, value);
}

mlir::Value Rewriter::repeat(mlir::Operation* op, mlir::ValueRange operands) {
  mlir::Operation* copy = builder_.clone(*op);
  copy->setOperands(operands);
  mlir::Value result = copy->getResult(0);
  result.setType(ww::tensorType(op->getContext(), ww::dataType(operands.front()), ww::extentsOf(result)));
  return result;
}

mlir::Value Rewriter::viewLike(mlir::Value view, mlir::Value source) {
  for (mlir::Operation* op : viewsTo(view)) source = repeat(op, source);
  return source;
}

mlir::Value Rewriter::compact(mlir::Value value) {
  if (const std::optional<double> splat = splatOf(value))
    return number(ww::dataType(value), ww::rankOf(value), *splat);
  mlir::Value small = sourceOf(value);
  for (mlir::Operation* view : viewsTo(value)) small = compactThrough(view, small);
  return small;
}

mlir::Value Rewriter::compactThrough(mlir::Operation* view, mlir::Value small) {
  if (!small || mlir::isa<ww::BroadcastOp>(view)) return small;
  const Extents extents = ww::extentsOf(small);
  if (extents == ww::extentsOf(view->getOperand(0))) return repeat(view, small);
  if (auto reshaping = mlir::dyn_cast<ww::ReshapeOp>(view)) {
    const std::optional<Extents> after = compactAfter(reshaping, extents);
    return after ? reshape(small, *after) : mlir::Value();
  }
  Extents after = ww::extentsOf(view->getResult(0));
  Extents starts = mlir::isa<ww::SliceOp>(view) ? ww::offsetsOf(view) : Extents();
  for (size_t axis = 0; axis < after.size(); ++axis) {
    if (auto transpose = mlir::dyn_cast<ww::TransposeOp>(view)) {
      after[axis] = extents[transpose.getPermutation()[axis]];
    } else if (extents[axis] == 1) {
      after[axis] = 1;
      starts[axis] = 0;
    }
  }
  mlir::Value result = repeat(view, small);
  result.setType(ww::tensorType(view->getContext(), ww::dataType(small), after));
  if (!starts.empty()) ww::setOffsets(result.getDefiningOp(), starts);
  return result;
}

bool isConstant(mlir::Value value) {
  int budget = mostOps;
  return isConstantWithin(value, budget);
}

std::optional<std::vector<double>> numbersOf(mlir::Value value) {
  if (!isConstant(value) || !ww::extentsOf(value).isConstant()) return std::nullopt;
  return reference::toVector<double>(evaluate(value));
}

std::optional<double> splatOf(mlir::Value value) {
  auto constant = sourceOf(value).getDefiningOp<ww::ConstantOp>();
  if (!constant || !ww::isSplat(constant) || ww::isEmpty(constant)) return std::nullopt;
  return reference::toVector<double>(ww::constantValue(constant).strided({}, {})).front();
}

}  // namespace warpweld::passes
