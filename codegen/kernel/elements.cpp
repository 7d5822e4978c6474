#include "codegen/kernel/elements.hpp"

#include <llvm/ADT/TypeSwitch.h>

#include "codegen/kernel/index.hpp"
#include "codegen/kernel/levels.hpp"
#include "codegen/kernel/linear.hpp"
#include "codegen/kernel/scalar.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/ir/unrolled.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::kernel {
namespace {

/// A pooling window's last axes are unrolled up to this many taps, so that the positions that a vector reads
/// at the borders are known at compile time.
constexpr int64_t maxUnrolledWindow = 9;

Op combinerOp(ww::Combiner combiner) {
  switch (combiner) {
    case ww::Combiner::Sum: return Op::Add;
    case ww::Combiner::Product: return Op::Mul;
    case ww::Combiner::Min: return Op::Min;
    case ww::Combiner::Max: return Op::Max;
  }
  return Op::Add;
}

/// The index into the operand of a view.
Index indexThroughView(Context& context, mlir::Operation* op, const Index& index) {
  const auto source = ww::extentsOf(op->getOperand(0));
  if (mlir::isa<ww::ReshapeOp>(op))
    return reshapeIndex(context, index, ww::extentsOf(op->getResult(0)), source);
  const Extents starts = mlir::isa<ww::SliceOp>(op) ? ww::offsetsOf(op) : Extents();
  Index result(index.size());
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (auto transpose = mlir::dyn_cast<ww::TransposeOp>(op)) {
      result[transpose.getPermutation()[axis]] = index[axis];
    } else if (auto slice = mlir::dyn_cast<ww::SliceOp>(op)) {
      const int64_t step = ww::extentsOf(slice)[axis] == 1 ? 0 : slice.getSteps()[axis];
      result[axis] = index[axis] * step + starts[axis];
    } else {
      result[axis] = source[axis] == 1 ? context.index(0) : index[axis];
    }
  }
  return result;
}

Expr padIndex(ww::PadMode mode, Expr at, const Extent& extent) {
  if (staysAbove(at, 0) && staysBelow(at, extent - 1)) return at;
  const Extent last = extent - 1;
  if (mode == ww::PadMode::Wrap) return floorMod(at, extent);
  if (mode == ww::PadMode::Reflect && (last.dependsOnData() || decideAtLeast(last, 1))) {
    const bool reflectsOnce =
        proveOrGuard(at.bounds().low, -last) && proveOrGuard(2 * last, at.bounds().high);
    const Expr phase = reflectsOnce ? max(at, -at) : floorMod(at, max(2 * last, 1));
    at = min(phase, 2 * last - phase);
  }
  return clamp(at, 0, last);
}

/// If `value` is loaded from a short constant whose entries all lie on an axis of `extent`: the load from a
/// table of them that needs no check, and that a schedule can look into. Else null.
Expr indexFromTable(Kernel& kernel, Expr value, const Extent& extent) {
  constexpr int64_t longestTable = 1 << 14;
  if (value.op() != Op::Load || value.type() != Type::I64) return {};
  const Tensor constant = kernel.buffers[value.integer()].data;
  if (!constant.defined() || constant.size() > longestTable || !constant.isDense()) return {};
  const std::span entries(constant.data<int64_t>(), constant.size());
  const auto [low, high] = std::ranges::minmax(entries);
  if (low < 0 || high >= INT32_MAX || !isAtLeast(extent - 1, high)) return {};
  const auto addTable = [&] {
    const Tensor table = Tensor::allocate(DataType::I32, {constant.size()});
    std::ranges::transform(entries, table.mutableData<int32_t>(),
                           [](int64_t entry) { return static_cast<int32_t>(entry); });
    return kernel.addTable(table);
  };
  const auto known = llvm::find_if(kernel.buffers, [&](const Buffer& buffer) {
    return buffer.kind == Buffer::Kind::Table && buffer.data.type() == DataType::I32 &&
           buffer.data.isDense() &&
           std::ranges::equal(std::span(buffer.data.data<int32_t>(), buffer.data.size()), entries);
  });
  const int number =
      known == kernel.buffers.end() ? addTable() : static_cast<int>(known - kernel.buffers.begin());
  return load(Type::Index, number, value.operand(0), {}, {low, high});
}

}  // namespace

Index reshapeIndex(Context& context, const Index& index, const Extents& from, const Extents& to) {
  // The ends of the shortest runs of axes from `i` and `j` on that have equal products. Symbolic products may
  // be equal only by a guard, and the runs then take all the axes that are left.
  const auto endsOfRuns = [&](size_t i, size_t j) {
    Extent toSize = 1;
    for (size_t toEnd = j + 1; toEnd <= to.size(); ++toEnd) {
      toSize *= to[toEnd - 1];
      Extent fromSize = 1;
      for (size_t fromEnd = i; fromEnd <= from.size(); ++fromEnd) {
        if (fromEnd > i) fromSize *= from[fromEnd - 1];
        if (fromSize == toSize) return std::pair(fromEnd, toEnd);
      }
    }
    return std::pair(from.size(), to.size());
  };
  Index result;
  for (size_t i = 0, j = 0; j < to.size();) {
    const auto [fromEnd, toEnd] = endsOfRuns(i, j);
    const Expr position =
        linearize(context, llvm::ArrayRef(index).slice(i, fromEnd - i), from.slice(i, fromEnd));
    result.append(delinearize(position, to.slice(j, toEnd)));
    i = fromEnd;
    j = toEnd;
  }
  return result;
}

Expr offsetOf(Context& context, mlir::Value value, const Index& index) {
  return dot(context, index, ww::layoutOf(value));
}

Elements::Key Elements::keyOf(mlir::Value value, const Index& index) {
  return {value.getAsOpaquePointer(),
          llvm::map_to_vector(index, [](Expr coordinate) { return coordinate.id(); })};
}

Expr Elements::at(mlir::Value value, const Index& index) {
  if (ww::isEmpty(value)) return context_->integer(computeType(ww::dataType(value)), 0);
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value)) {
    const auto buffer = static_cast<int>(argument.getArgNumber());
    const Expr offset = offsetOf(*context_, value, index);
    if (ww::dataType(value) != DataType::Bool)
      return widen(load(typeOf(ww::dataType(value)), buffer, offset));
    // Any byte but 0 is true, whereas a GPU's compiler takes a `bool` in memory to be 0 or 1.
    kernel_->buffers[buffer].type = Type::U8;
    return cast(Type::Bool, load(Type::U8, buffer, offset));
  }
  Expr& element = known_[keyOf(value, index)];
  if (element == Expr()) element = lower(value.getDefiningOp(), index);
  return element;
}

Expr Elements::lower(mlir::Operation* op, const Index& index) {
  if (op->hasTrait<ww::View>()) return at(op->getOperand(0), indexThroughView(*context_, op, index));
  if (auto real = mlir::dyn_cast<ww::DequantizeOp>(op)) {
    auto level = real.getInput().getDefiningOp<ww::QuantizeOp>();
    const Expr zero = at(real.getZero(), index);
    if (level && at(level.getZero(), index) == zero && ww::dataType(level.getInput()) == ww::dataType(real))
      return centredLevel(at(level.getInput(), index), at(level.getScale(), index), zero) *
             at(real.getScale(), index);
  }
  if (op->hasTrait<ww::Pointwise>()) {
    llvm::SmallVector<Expr, 3> operands;
    for (const mlir::Value operand : op->getOperands()) operands.push_back(at(operand, index));
    return lowerPointwise(op, operands);
  }
  const DataType type = ww::dataType(op->getResult(0));
  auto elementAt = [this](mlir::Value value, const Index& where) { return at(value, where); };
  // A sampler, conv or matmul with an empty operand gives 0.
  if (mlir::isa<ww::GridSampleOp, ww::ResizeOp, ww::ConvOp, ww::MatmulOp>(op) &&
      llvm::any_of(op->getOperands(), [](mlir::Value operand) { return ww::isEmpty(operand); })) {
    return context_->integer(computeType(type), 0);
  }
  return llvm::TypeSwitch<mlir::Operation*, Expr>(op)
      .Case([&](ww::ConstantOp constant) {
        const Tensor value = ww::constantValue(constant);
        if (ww::isSplat(constant)) return constantOf(*context_, value);
        return widen(load(typeOf(type), kernel_->addTable(value), offsetOf(*context_, constant, index)));
      })
      .Case([&](ww::IotaOp iota) { return convert(index[iota.getAxis()], type); })
      .Case([&](ww::ExtentsOp list) { return lowerExtents(list, index); })
      .Case([&](ww::PadOp pad) { return lowerPad(pad, index); })
      .Case([&](ww::ConcatOp concat) { return lowerConcat(concat, index); })
      .Case([&](ww::GatherOp gather) { return lowerGather(gather, index); })
      .Case([&](ww::ReduceOp reduction) { return lowerReduce(reduction, index); })
      .Case([&](ww::MatmulOp product) {
        Index left = index;
        Index right = index;
        Expr sum;
        for (int64_t k = 0; k < ww::extentsOf(product.getLhs()).back().fixed(); ++k) {
          left.back() = right.end()[-2] = context_->index(k);
          const Expr a = at(product.getLhs(), left);
          const Expr b = at(product.getRhs(), right);
          sum = fma(a, b, sum ? sum : like(a, 0));
        }
        return sum;
      })
      .Case([&](ww::WindowReduceOp window) { return lowerWindowReduce(window, index); })
      .Case([&](ww::GridSampleOp sampler) { return lowerGridSample(sampler, index, elementAt); })
      .Case([&](ww::ResizeOp resize) { return lowerResize(resize, index, elementAt, *kernel_); })
      .Case([&](ww::RoiAlignOp sampler) { return lowerRoiAlign(sampler, index, elementAt); })
      .Default([](mlir::Operation* other) -> Expr {
        throw Error(ErrorKind::Internal,
                    other->getName().getStringRef().str() + " was fused where it cannot be computed");
      });
}

Expr Elements::lowerExtents(ww::ExtentsOp op, const Index& index) {
  const Expr position = linearize(*context_, index, ww::extentsOf(op));
  Expr element;
  for (const auto [place, extent] : llvm::enumerate(ww::extentsIn(op.getValues()))) {
    // The model's own arithmetic may reach further than an index does.
    if (!extent.isConstant()) {
      guardOrPin(maxSymbolicElements, extent);
      guardOrPin(extent, -maxSymbolicElements);
    }
    const Expr value = cast(Type::I64, context_->index(extent));
    element = element ? select(equal(position, context_->index(static_cast<int64_t>(place))), value, element)
                      : value;
  }
  return element;
}

Expr Elements::lowerPad(ww::PadOp op, const Index& index) {
  if (ww::isEmpty(op.getInput())) return at(op.getValue(), {});
  Index source;
  Expr inside = context_->boolean(true);
  for (const auto [coordinate, low, extent] :
       llvm::zip_equal(index, ww::offsetsOf(op), ww::extentsOf(op.getInput()))) {
    source.push_back(padIndex(op.getMode(), coordinate - low, extent));
    if (op.getMode() == ww::PadMode::Constant) inside = inside & within(coordinate - low, extent);
  }
  return select(inside, at(op.getInput(), source), at(op.getValue(), {}));
}

Expr Elements::lowerConcat(ww::ConcatOp op, const Index& index) {
  const size_t axis = op.getAxis();
  const Expr along = index[axis];
  Expr element;
  Extent end = ww::extentsOf(op)[axis];
  for (const mlir::Value part : llvm::reverse(op.getInputs())) {
    const Extent extent = ww::extentsOf(part)[axis];
    const Extent begin = end - extent;
    if (extent != 0 && !staysAbove(along, end) && !staysBelow(along, begin - 1)) {
      Index source = index;
      source[axis] = clamp(along - begin, 0, extent - 1);
      element = element ? select(along < end, at(part, source), element) : at(part, source);
    }
    end = begin;
  }
  return element;
}

Expr Elements::checkedIndex(ww::GatherOp op, Expr value, const Extent& extent) {
  if (value.isConstant() && isAtLeast(value.integer(), isUnsigned(value.type()) ? 0 : -extent) &&
      isAtLeast(extent - 1, value.integer())) {
    return context_->index(value.integer() + (value.integer() < 0 ? extent : 0));
  }
  if (value.op() == Op::Cast && value.operand(0).type() == Type::Index && bitsOf(value.type()) >= 32) {
    const Expr index = value.operand(0);
    if (staysAbove(index, 0) && staysBelow(index, extent - 1) && index.range().high < INT32_MAX) return index;
  }
  if (const Expr known = indexFromTable(*kernel_, value, extent)) return known;
  kernel_->sites.push_back(ww::failureOf(op, extent));
  const Expr wide = cast(Type::I64, value);
  const Expr counted = isUnsigned(value.type()) ? wide : select(wide < 0, wide + extent, wide);
  const Expr valid = cast(Type::U64, counted) < extent;
  return toIndex(check(select(valid, counted, like(wide, 0)), valid, static_cast<int>(kernel_->sites.size())),
                 {0, extent.isConstant() ? max(extent - 1, 1) : extent - 1});
}

Expr Elements::lowerGather(ww::GatherOp op, const Index& index) {
  Index source;
  for (const auto [indices, extent] : llvm::zip_equal(op.getIndices(), ww::extentsOf(op.getInput()))) {
    source.push_back(checkedIndex(op, at(indices, index), extent));
  }
  // The load may not depend on an index, as on an axis of extent 0 or 1. Such an index must still be checked,
  // so its Check is attached to the element.
  Index clamped = source;
  for (const auto [coordinate, extent] : llvm::zip_equal(clamped, ww::extentsOf(op.getInput())))
    coordinate = clamp(coordinate, 0, extent - 1);
  Expr element = at(op.getInput(), clamped);
  for (const auto [coordinate, extent] : llvm::zip_equal(source, ww::extentsOf(op.getInput()))) {
    if (coordinate.op() != Op::Cast || coordinate.operand(0).op() != Op::Check) continue;
    const Expr site = coordinate.operand(0);
    if (!llvm::is_contained(reachable(element), site))
      element = check(element, site.operand(1), static_cast<int>(site.integer()));
  }
  return element;
}

Expr Elements::lowerReduce(ww::ReduceOp op, const Index& index) {
  Reduction reduction{combinerOp(op.getCombiner())};
  reduction.initial = identityOf(*context_, reduction.combiner, computeType(ww::dataType(op)));
  if (ww::isEmpty(op.getInput())) return reduction.initial;
  Index source = index;
  for (const int64_t axis : op.getAxes()) {
    source[axis] =
        reduction.variables.emplace_back(context_->variable("r", ww::extentsOf(op.getInput())[axis]));
  }
  if (op->hasAttr(ww::unrolledAttribute)) {
    Shape extents;
    for (const Expr variable : std::exchange(reduction.variables, {}))
      extents.push_back(variable.length().fixed());
    for (int64_t term = 0; term < elementCount(extents); ++term) {
      for (const auto [axis, coordinate] :
           llvm::zip_equal(op.getAxes(), delinearize(context_->index(term), extents)))
        source[axis] = coordinate;
      reduction.terms.push_back(at(op.getInput(), source));
    }
    return reduce(reduction);
  }
  reduction.terms = {at(op.getInput(), source)};
  return reduce(reduction);
}

Expr Elements::lowerWindowReduce(ww::WindowReduceOp op, const Index& index) {
  Reduction reduction{combinerOp(op.getCombiner())};
  reduction.initial = identityOf(*context_, reduction.combiner, computeType(ww::dataType(op)));
  if (ww::isEmpty(op.getInput())) return reduction.initial;
  Index source;
  Expr inside = context_->boolean(true);
  const Extents low = ww::offsetsOf(op);
  for (const auto [axis, extent] : llvm::enumerate(ww::extentsOf(op.getInput()))) {
    const Expr tap = context_->variable("k", op.getWindow()[axis]);
    if (!tap.isConstant()) reduction.variables.push_back(tap);
    const Expr position = index[axis] * op.getStrides()[axis] + tap * op.getDilations()[axis] - low[axis];
    inside = inside & within(position, extent);
    source.push_back(clamp(position, 0, extent - 1));
  }
  reduction.terms = {select(inside, at(op.getInput(), source), reduction.initial)};
  while (!reduction.variables.empty() &&
         reduction.variables.back().extent() * std::ssize(reduction.terms) <= maxUnrolledWindow) {
    const Expr last = reduction.variables.pop_back_val();
    const auto terms = std::exchange(reduction.terms, {});
    for (int64_t k = 0; k < last.extent(); ++k)
      llvm::transform(terms, std::back_inserter(reduction.terms), Substitution(last, context_->index(k)));
  }
  return reduce(reduction);
}

}  // namespace warpweld::kernel
