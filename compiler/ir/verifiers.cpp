// The rules of the graph IR that TableGen cannot state. test/lit/ir/ has a case for each. Extents that
// have to be equal must have the same normal form. Other rules on symbolic extents may record guards or
// checks.

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>

#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::ww {
namespace {

using Numbers = llvm::ArrayRef<int64_t>;
using mlir::failure;
using mlir::LogicalResult;
using mlir::success;

bool isAxis(uint64_t axis, const Extents& shape) { return axis < shape.size(); }

bool isPermutation(Numbers order, size_t rank) {
  return order.size() == rank &&
         std::ranges::is_permutation(order, llvm::to_vector(llvm::seq(static_cast<int64_t>(rank))));
}

bool allPositive(Numbers values) {
  return llvm::all_of(values, [](int64_t value) { return value > 0; });
}

LogicalResult keepsRank(mlir::Operation* op) {
  if (rankOf(op->getOperand(0)) == rankOf(op->getResult(0))) return success();
  return op->emitOpError("must keep the rank");
}

/// Checks that each named list has `count` entries.
LogicalResult haveEntries(mlir::Operation* op, size_t count,
                          std::initializer_list<std::pair<const char*, size_t>> lists) {
  for (auto [name, size] : lists) {
    if (size != count) return op->emitOpError() << "needs " << count << " entries in '" << name << "'";
  }
  return success();
}

LogicalResult verifyContractionTypes(mlir::Operation* op) {
  const DataType sum = dataType(op->getResult(0));
  for (const mlir::Value operand : op->getOperands().take_front(2)) {
    const DataType type = dataType(operand);
    const bool widens = warpweld::sizeOf(type) < 4 && sum == (isFloat(type) ? DataType::F32 : DataType::I32);
    if (type != sum && !widens)
      return op->emitOpError("needs operands of the result's type, or narrower ones");
  }
  if (op->getNumOperands() == 2) return success();
  const DataType type = dataType(op->getOperand(0));
  const bool fits = sum == DataType::I32 && warpweld::sizeOf(type) == 1 &&
                    dataType(op->getOperand(2)) == type && rankOf(op->getOperand(2)) == 0;
  return fits ? success() : op->emitOpError("needs a zero of rank 0 and of its 8-bit left operand's type");
}

}  // namespace

LogicalResult IotaOp::verify() {
  return isAxis(getAxis(), extentsOf(*this)) ? success() : emitOpError("has an axis out of range");
}

LogicalResult ExtentsOp::verify() {
  return countOf(*this) == std::ssize(getValues()) ? success()
                                                   : emitOpError("needs a value for each element");
}

LogicalResult ReshapeOp::verify() {
  return requireEqual(countOf(getInput()), countOf(*this)) ? success()
                                                           : emitOpError("must keep the number of elements");
}

LogicalResult TransposeOp::verify() {
  if (failed(keepsRank(*this))) return failure();
  const Extents input = extentsOf(getInput());
  if (!isPermutation(getPermutation(), input.size())) return emitOpError("needs a permutation of the axes");
  for (auto [extent, axis] : llvm::zip(extentsOf(*this), getPermutation())) {
    if (extent != input[axis]) return emitOpError("must have the permuted extents");
  }
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (failed(keepsRank(*this))) return failure();
  for (auto [from, to] : llvm::zip(extentsOf(getInput()), extentsOf(*this))) {
    if (from != to && from != 1) return emitOpError("can only repeat an axis of extent 1");
  }
  return success();
}

LogicalResult SliceOp::verify() {
  const Extents input = extentsOf(getInput());
  if (failed(keepsRank(*this)) ||
      failed(
          haveEntries(*this, input.size(), {{"starts", getStarts().size()}, {"steps", getSteps().size()}}))) {
    return failure();
  }
  for (auto [extent, count, start, step] : llvm::zip(input, extentsOf(*this), offsetsOf(*this), getSteps())) {
    if (step == 0) return emitOpError("has a step of 0");
    if (count == 0) continue;
    const Extent last = start + (count - 1) * step;
    // An empty axis is sliced backwards from 0.
    const Extent end = step < 0 && count.dependsOnData() ? extent - min(count, 1) : extent - 1;
    if (!requireAtLeast(step > 0 ? start : last, 0) || !requireAtLeast(end, step > 0 ? last : start))
      return emitOpError("reaches outside its input");
  }
  return success();
}

LogicalResult PadOp::verify() {
  if (failed(keepsRank(*this)) ||
      failed(haveEntries(*this, extentsOf(getInput()).size(), {{"low", getLow().size()}}))) {
    return failure();
  }
  if (!extentsOf(getValue()).empty()) return emitOpError("needs a value of rank 0");
  if (getMode() != PadMode::Constant && isEmpty(getInput()) && !isEmpty(*this)) {
    return emitOpError("has no elements to repeat");
  }
  return success();
}

LogicalResult ConcatOp::verify() {
  if (!isAxis(getAxis(), extentsOf(*this))) return emitOpError("has an axis out of range");
  Extents expected = extentsOf(*this);
  Extent total;
  for (const mlir::Value input : getInputs()) {
    const Extents shape = extentsOf(input);
    if (shape.size() == expected.size()) expected[getAxis()] = shape[getAxis()];
    if (shape != expected) return emitOpError("needs equal extents on the other axes");
    total += shape[getAxis()];
  }
  return total == extentsOf(*this)[getAxis()] ? success() : emitOpError("must have the sum of the extents");
}

LogicalResult GatherOp::verify() {
  if (getIndices().size() != extentsOf(getInput()).size()) return emitOpError("needs an index for each axis");
  for (const mlir::Value index : getIndices()) {
    if (extentsOf(index) != extentsOf(*this)) return emitOpError("needs indices of the result's shape");
  }
  return success();
}

LogicalResult BitcastOp::verify() {
  const bool fits = warpweld::sizeOf(dataType(getInput())) == warpweld::sizeOf(dataType(*this));
  return fits ? success() : emitOpError("must keep the width of an element");
}

LogicalResult SortOp::verify() {
  const Extents keys = extentsOf(getKeys());
  const Extents result = extentsOf(*this);
  if (keys.size() != 2 || result.size() != 2 || keys[0] != result[0] || !requireAtLeast(keys[1], result[1]))
    return emitOpError("needs [rows, n], and gives [rows, k] with k at most n");
  return requireAtLeast(INT32_MAX, keys[1]) ? success()
                                            : emitOpError("has rows of more than 2^31 - 1 elements");
}

LogicalResult ScatterOp::verify() {
  const Extents input = extentsOf(getInput());
  const Extents positions = extentsOf(getPositions());
  if (input.size() != 2 || positions.size() != 1 ||
      extentsOf(getUpdates()) != Extents{positions[0], input[1]})
    return emitOpError("needs [n, width], [count] and [count, width]");
  if (!requireAtLeast(INT32_MAX, input[0]) || !requireAtLeast(INT32_MAX, positions[0]))
    return emitOpError("has more than 2^31 - 1 rows");
  const DataType type = dataType(*this);
  if (getUpdate() != Update::Replace &&
      (type == DataType::Bool || type == DataType::F16 || type == DataType::BF16))
    return emitOpError("can only replace elements of this type");
  return success();
}

LogicalResult NmsOp::verify() {
  const Extents scores = extentsOf(getScores());
  const Extents result = extentsOf(*this);
  if (scores.size() != 3 || extentsOf(getBoxes()) != Extents{scores[0], 4, scores[2]} ||
      rankOf(getOverlap()) != 0)
    return emitOpError("needs [images, 4, n], [images, classes, n] and one number");
  if (result.size() != 3 || result.slice(0, 2) != scores.slice(0, 2) || !requireAtLeast(scores[2], result[2]))
    return emitOpError("gives [images, classes, k] with k at most n");
  return requireAtLeast(INT32_MAX, scores[2]) ? success() : emitOpError("has more than 2^31 - 1 boxes");
}

LogicalResult ReadOp::verify() {
  return countOf(getInput()) == std::ssize(symbolsDefinedBy(*this))
             ? success()
             : emitOpError("needs a symbol for each element");
}

LogicalResult LoopOp::verify() {
  mlir::func::FuncOp body = bodyOf(*this);
  if (!body) return emitOpError("has no such body");
  if (!mlir::isa<mlir::ArrayAttr, mlir::DenseI64ArrayAttr>(getCounts()) || extentsIn(getCounts()).size() != 3)
    return emitOpError("needs 3 entries in 'counts'");
  const size_t carried = getCarried();
  const auto hasForm = [](mlir::Value a, mlir::Value b) {
    return dataType(a) == dataType(b) &&
           llvm::equal(extentsOf(a), extentsOf(b),
                       [](const Extent& x, const Extent& y) { return x == y || x.dependsOnData(); });
  };
  if (!llvm::equal(body.getArguments(), getInputs(), hasForm))
    return emitOpError("needs the inputs that its body takes");
  const mlir::OperandRange returned = body.front().getTerminator()->getOperands();
  if (carried > std::min<size_t>(getInputs().size(), getNumResults()) || returned.size() != getNumResults())
    return emitOpError("needs a body that returns a value for each result");
  for (const auto [position, result, given] : llvm::enumerate(getResults(), returned)) {
    const bool fits =
        position < carried
            ? hasForm(result, given) && hasForm(body.getArgument(position), given)
            : dataType(result) == dataType(given) && rankOf(result) > 0 && rankOf(result) == rankOf(given);
    if (!fits) return emitOpError() << "has a result " << position << " that its body does not give";
  }
  return success();
}

LogicalResult ReduceOp::verify() {
  Extents expected = extentsOf(getInput());
  int64_t previous = -1;
  for (const int64_t axis : getAxes()) {
    if (axis <= previous || !isAxis(axis, expected)) return emitOpError("needs ascending axes in range");
    expected[axis] = 1;
    previous = axis;
  }
  if (extentsOf(*this) != expected) return emitOpError("must have the extent 1 on its axes alone");
  return success();
}

LogicalResult WindowReduceOp::verify() {
  if (failed(keepsRank(*this)) || failed(haveEntries(*this, extentsOf(getInput()).size(),
                                                     {{"window", getWindow().size()},
                                                      {"strides", getStrides().size()},
                                                      {"dilations", getDilations().size()},
                                                      {"low", getLow().size()}}))) {
    return failure();
  }
  if (!allPositive(getWindow()) || !allPositive(getStrides()) || !allPositive(getDilations())) {
    return emitOpError("needs a positive window, strides and dilations");
  }
  return success();
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyContractionTypes(*this))) return failure();
  const Extents lhs = extentsOf(getLhs());
  const Extents rhs = extentsOf(getRhs());
  const size_t rank = lhs.size();
  if (rank < 2 || rhs.size() != rank) return emitOpError("needs operands of one rank, at least 2");
  if (lhs.slice(0, rank - 2) != rhs.slice(0, rank - 2)) return emitOpError("needs equal leading extents");
  if (lhs.back() != rhs[rank - 2]) return emitOpError("needs equal inner extents");
  Extents expected = lhs;
  expected.back() = rhs.back();
  return extentsOf(*this) == expected ? success() : emitOpError("must have the shape [..., M, N]");
}

LogicalResult ConvOp::verify() {
  if (failed(keepsRank(*this)) || failed(verifyContractionTypes(*this))) return failure();
  const Extents input = extentsOf(getInput());
  const Extents filter = extentsOf(getFilter());
  const Extents result = extentsOf(*this);
  if (input.size() < 3 || filter.size() != input.size()) {
    return emitOpError("needs operands of one rank, at least 3");
  }
  if (failed(haveEntries(*this, input.size() - 2,
                         {{"strides", getStrides().size()},
                          {"dilations", getDilations().size()},
                          {"low", getLow().size()}}))) {
    return failure();
  }
  const auto groups = static_cast<int64_t>(getGroups());
  if (!allPositive(getStrides()) || !allPositive(getDilations()) || groups <= 0) {
    return emitOpError("needs positive strides, dilations and groups");
  }
  if (result[0] != input[0]) return emitOpError("must keep the batch");
  const int64_t whole = (getTransposed() ? input[1] : result[1]).fixed();
  const int64_t divided = (getTransposed() ? result[1] : input[1]).fixed();
  if (filter[0] != whole || whole % groups != 0 || divided % groups != 0 || filter[1] != divided / groups) {
    return emitOpError("has a filter that does not fit the channels and groups");
  }
  return success();
}

LogicalResult GridSampleOp::verify() {
  const Extents input = extentsOf(getInput());
  const Extents grid = extentsOf(getGrid());
  if (input.size() < 3 || grid.size() != input.size()) {
    return emitOpError("needs operands of one rank, at least 3");
  }
  if (grid[0] != input[0] || grid.back() != std::ssize(input) - 2) {
    return emitOpError("needs a grid of the shape [N, ..., rank - 2]");
  }
  Extents expected = input.slice(0, 2);
  llvm::append_range(expected, grid.slice(1, grid.size() - 1));
  if (extentsOf(*this) != expected) return emitOpError("must have the grid's extents after N and C");
  if (isEmpty(getInput()) && !isEmpty(*this)) return emitOpError("has no elements to sample");
  return success();
}

LogicalResult ResizeOp::verify() {
  const size_t rank = extentsOf(getInput()).size();
  const size_t roi = getCoordinates() == Coordinates::TfCropAndResize ? 2 * rank : 0;
  if (failed(keepsRank(*this)) ||
      failed(haveEntries(
          *this, rank,
          {{"numerators", getNumerators().size()}, {"denominators", getDenominators().size()}})) ||
      failed(haveEntries(*this, roi, {{"roi", getRoi().size()}}))) {
    return failure();
  }
  if (isEmpty(*this)) return success();
  if (isEmpty(getInput())) return emitOpError("has no elements to sample");
  auto usable = [](double value) { return std::isfinite(value) && value > 0; };
  for (const auto [numerator, denominator, from, to] :
       llvm::zip(getNumerators(), getDenominators(), extentsOf(getInput()), extentsOf(*this))) {
    const bool followsExtents = numerator == 0 && denominator == 0 && !(from.isConstant() && to.isConstant());
    if (!followsExtents && !(usable(numerator) && usable(denominator)))
      return emitOpError("needs positive, finite scales");
  }
  if (getMode() != Interpolation::Nearest && dataType(*this) == DataType::Bool) {
    return emitOpError("cannot interpolate bools");
  }
  return success();
}

LogicalResult RoiAlignOp::verify() {
  const Extents input = extentsOf(getInput());
  const Extents result = extentsOf(*this);
  if (input.size() != 4 || result.size() != 4 || result[1] != input[1])
    return emitOpError("needs an input and a result of rank 4, with the same channels");
  if (extentsOf(getBoxes()) != Extents{result[0], 4} || extentsOf(getImages()) != Extents{result[0]})
    return emitOpError("needs four coordinates and an image for each box");
  if (getSamplingRatio() > 1U << 22U) return emitOpError("needs a sampling ratio from 0 to 2^22");
  if (isEmpty(getInput()) && !isEmpty(*this)) return emitOpError("has no elements to sample");
  return success();
}

LogicalResult FusionOp::verifyRegions() {
  mlir::Block& body = getRegion().front();
  if (!llvm::equal(body.getArgumentTypes(), getInputs().getTypes())) {
    return emitOpError("needs block arguments of its operands' types");
  }
  auto yield = body.empty() ? nullptr : mlir::dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getValues().getTypes(), getOutputs().getTypes())) {
    return emitOpError("must yield its results' types");
  }
  if (!body.getOps<FusionOp>().empty()) return emitOpError("cannot hold another fusion");
  if (!getOrderAttr()) return success();
  if (failed(haveEntries(*this, getNumResults(), {{"order", getOrderAttr().size()}}))) return failure();
  for (auto [attribute, result] : llvm::zip(getOrderAttr(), getOutputs())) {
    auto order = mlir::dyn_cast<mlir::DenseI64ArrayAttr>(attribute);
    if (!order || !isPermutation(order.asArrayRef(), extentsOf(result).size())) {
      return emitOpError("needs a permutation of each result's axes in 'order'");
    }
  }
  return success();
}

}  // namespace warpweld::ww
