#include "compiler/builder/builder.hpp"

#include <llvm/ADT/APSInt.h>
#include <llvm/ADT/SetVector.h>

#include <cstring>
#include <format>
#include <set>

#include "compiler/builder/data_symbols.hpp"
#include "compiler/builder/limits.hpp"
#include "compiler/builder/shape_arithmetic.hpp"
#include "compiler/reference/interpreter.hpp"

namespace warpweld::builder {
namespace {

/// An op on constants is folded as it is built if its result has at most this many elements.
constexpr int64_t maxFoldedElements = 64;
/// The largest tensor that `evaluate` computes. Slices, transposes and broadcasts are exempt.
constexpr int64_t maxEvaluatedElements = int64_t{1} << 16U;
/// Resize's tables have an entry for each position on an axis.
constexpr int64_t maxResizedExtent = int64_t{1} << 24U;

bool isCheapToEvaluate(mlir::Operation* op) {
  if (mlir::isa<ww::SliceOp, ww::TransposeOp, ww::BroadcastOp>(op)) return true;
  auto isSmall = [](mlir::Value value) { return ww::sizeOf(value) <= maxEvaluatedElements; };
  return isSmall(op->getResult(0)) && llvm::all_of(op->getOperands(), isSmall);
}

/// Whether `op` is folded as it is built. f16 and bf16 arithmetic is not, since it may turn out to compute a
/// sampling grid, which `widenSamplingGrids` redoes in f32.
bool foldsAtOnce(mlir::Operation* op) {
  const mlir::Value result = op->getResult(0);
  return ww::sizeOf(result) <= maxFoldedElements &&
         (!isHalf(ww::dataType(result)) || op->hasTrait<ww::View>()) &&
         llvm::all_of(op->getOperands(),
                      [](mlir::Value value) { return value.getDefiningOp<ww::ConstantOp>(); });
}

/// An error message if a pool or a resize is over its limit on work, and else empty. The limit on a result's
/// size does not bound the work of these two.
std::string excessOf(mlir::Operation* op) {
  if (auto pool = mlir::dyn_cast<ww::WindowReduceOp>(op)) {
    int64_t mostResults = maxElements;
    for (const int64_t extent : pool.getWindow()) mostResults /= std::max<int64_t>(extent, 1);
    if (!requireAtLeast(mostResults, ww::countOf(pool)))
      return std::format("its windows of {} are over the limit of 2^40 taps in all",
                         describe(pool.getWindow().vec()));
  } else if (auto resize = mlir::dyn_cast<ww::ResizeOp>(op)) {
    for (const auto [from, to] : llvm::zip(ww::extentsOf(resize.getInput()), ww::extentsOf(resize))) {
      if (!requireAtLeast(maxResizedExtent, from) || !requireAtLeast(maxResizedExtent, to))
        return std::format("resizing an axis from {} to {} is over the limit of 2^24", from.actual(),
                           to.actual());
    }
  }
  return {};
}

/// Erases `op` and throws if it fails verification.
void verifyOrErase(mlir::Operation* op) {
  std::string rule;
  const mlir::ScopedDiagnosticHandler handler(op->getContext(),
                                              [&](mlir::Diagnostic& diagnostic) { rule = diagnostic.str(); });
  if (succeeded(op->getName().verifyInvariants(op))) return;
  std::string operands;
  for (const mlir::Value operand : op->getOperands()) {
    operands += (operands.empty() ? "" : " and ") + std::string(nameOf(ww::dataType(operand))) +
                describe(ww::extentsOf(operand));
  }
  op->erase();
  // Our verifiers' messages are fit for users. MLIR's own, which mention "tensor" types, are left out.
  const size_t text = rule.find("' op ");
  const bool readsWell = text != std::string::npos && rule.find("tensor") == std::string::npos;
  invalid(std::format("it cannot take {}{}", operands, readsWell ? ": it " + rule.substr(text + 5) : ""));
}

/// Stores `number` as an element of `type`, rounded or saturated as a cast would.
void storeNumber(double number, DataType type, void* place) {
  bool ignored = false;
  uint64_t bits = number != 0 ? 1 : 0;
  llvm::APFloat value(number);
  if (isFloat(type)) {
    const llvm::fltSemantics* format = &llvm::APFloat::IEEEdouble();
    if (type == DataType::F32) format = &llvm::APFloat::IEEEsingle();
    if (type == DataType::F16) format = &llvm::APFloat::IEEEhalf();
    if (type == DataType::BF16) format = &llvm::APFloat::BFloat();
    value.convert(*format, llvm::APFloat::rmNearestTiesToEven, &ignored);
    bits = value.bitcastToAPInt().getZExtValue();
  } else if (type != DataType::Bool) {
    llvm::APSInt integer(8 * sizeOf(type), isUnsigned(type));
    value.convertToInteger(integer, llvm::APFloat::rmTowardZero, &ignored);
    bits = integer.getZExtValue();
  }
  std::memcpy(place, &bits, sizeOf(type));
}

template <typename T>
std::optional<std::vector<T>> knownElements(Value value) {
  const Graph& graph = value.graph();
  if (!graph.isConstant(value) && !graph.dependsOnlyOnExtents(value)) return std::nullopt;
  if (value.size() > maxEvaluatedElements) return std::nullopt;
  if (!graph.isConstant(value))
    value = value.graph().constant(value.graph().evaluate(value).value_or(Tensor()));
  const Tensor tensor = value.graph().evaluate(cast(value, dataTypeOf<T>())).value_or(Tensor()).dense();
  return std::vector<T>(tensor.data<T>(), tensor.data<T>() + tensor.size());
}

}  // namespace

std::string describe(const Extents& list) {
  std::string text;
  for (const Extent& entry : list)
    text += (text.empty() ? "" : ",") + (entry.dependsOnData() ? "?" : std::to_string(entry.actual()));
  return "[" + text + "]";
}

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) invalid(std::format("axis {} is out of range for {} axes", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

Shape distinctAxes(Shape axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalizeAxis(axis, rank);
  if (std::set(axes.begin(), axes.end()).size() != axes.size())
    invalid("it repeats an axis in " + describe(axes));
  return axes;
}

Shape axisRange(int64_t first, int64_t end) {
  Shape axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Extents broadcastShape(const Extents& a, const Extents& b) {
  Extents shape = a.size() > b.size() ? a : b;
  for (auto [extent, first, second] : llvm::zip(llvm::reverse(shape), llvm::reverse(a), llvm::reverse(b))) {
    if (first == 1 || second == 1) {
      extent = first == 1 ? second : first;
    } else if (first.dependsOnData() || second.dependsOnData()) {
      extent = broadcastExtent(first, second);
      if (!broadcastsTo(first, extent) || !broadcastsTo(second, extent))
        invalid(std::format("the shapes {} and {} do not broadcast", describe(a), describe(b)));
    } else if (decideEqual(first, second)) {
      extent = unified(first, second);
    } else if (decideEqual(first, 1)) {
      extent = second;
    } else if (decideEqual(second, 1)) {
      extent = first;
    } else {
      invalid(std::format("the shapes {} and {} do not broadcast", describe(a), describe(b)));
    }
  }
  return shape;
}

std::string Value::describe() const { return std::string(nameOf(type())) + builder::describe(extents()); }

int64_t Value::axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) invalid(std::format("{} has no axis {}", describe(), axis));
  return normalizeAxis(axis, rank());
}

std::optional<Shape> knownIntegers(Value value) {
  if (isFloat(value.type()) && !value.isEmpty()) invalid("it needs integers, not " + value.describe());
  return knownElements<int64_t>(value);
}

std::optional<std::vector<double>> knownNumbers(Value value) { return knownElements<double>(value); }

std::optional<Extents> knownExtents(Value value) {
  if (value.graph().dependsOnlyOnExtents(value)) {
    if (std::optional<Extents> extents = asExtents(value)) return extents;
  }
  if (!value.graph().isKnownBeforeRun(value)) return std::nullopt;
  const std::optional<Shape> numbers = knownIntegers(value);
  return numbers ? std::optional<Extents>(*numbers) : std::nullopt;
}

std::optional<Extents> readExtents(Value value) {
  if (isFloat(value.type()) && !value.isEmpty()) invalid("it needs integers, not " + value.describe());
  // Float arithmetic on symbolic extents is read too, where no expression follows it. That beats compiling
  // for each shape.
  return value.graph().isConstant(value) ? knownExtents(value) : asExtents(value, Unknowns::Read);
}

Graph::Graph(mlir::Block& block, mlir::Location location, DataSymbols& dataSymbols)
    : builder_(mlir::OpBuilder::atBlockEnd(&block)),
      location_(location),
      root_(&block),
      dataSymbols_(&dataSymbols) {
  dataSymbols.symbols().onCheck = std::bind_front(&Graph::recordCheck, this);
}

Graph::~Graph() { dataSymbols_->symbols().onCheck = nullptr; }

mlir::RankedTensorType Graph::tensorType(DataType type, const Extents& shape) {
  checkExtents(type, shape);
  if (++opCount_ > maxOps) invalid(std::format("the model is over the limit of {} operations", maxOps));
  return ww::tensorType(builder_.getContext(), type, shape);
}

Value Graph::constant(const Tensor& value) {
  tensorType(value.type(), value.shape());
  auto builder = mlir::OpBuilder::atBlockEnd(root_);
  const mlir::Value result = ww::createConstant(builder, location_, value);
  known_[result] = value;
  return {*this, result};
}

Value Graph::fourBitConstant(const Tensor& value) {
  const Value result = constant(value);
  result.ir().getDefiningOp()->setAttr(ww::fourBitsAttribute, builder_.getUnitAttr());
  return result;
}

Value Graph::constant(DataType type, const Shape& shape, std::span<const double> numbers) {
  const Tensor tensor = Tensor::allocate(type, {std::ssize(numbers)});
  auto* bytes = static_cast<char*>(tensor.mutableRawData());
  for (size_t i = 0; i < numbers.size(); ++i) storeNumber(numbers[i], type, bytes + i * sizeOf(type));
  checkLimits(type, shape);
  return constant(tensor.strided(shape, numbers.size() == 1 ? Shape(shape.size()) : denseStrides(shape)));
}

Value Graph::integer(const Extent& number) { return reshape(integers({number}), {}); }

Value Graph::integers(const Extents& list) {
  if (!list.isConstant()) {
    for (const Extent& entry : list) {
      if (!entry.dependsOnData()) continue;
      guardOrPin(maxSymbolicElements, entry);
      guardOrPin(entry, -maxSymbolicElements);
    }
    return create<ww::ExtentsOp>(
        DataType::I64, {std::ssize(list)},
        mlir::cast<mlir::ArrayAttr>(ww::extentsAttribute(builder_.getContext(), list)));
  }
  const Tensor tensor = Tensor::allocate(DataType::I64, {std::ssize(list)});
  std::ranges::copy(list.fixed(), tensor.mutableData<int64_t>());
  return constant(tensor);
}

Value Graph::splat(DataType type, const Extents& shape, double number) {
  if (shape.isConstant()) return constant(type, shape.fixed(), {&number, 1});
  return broadcast(constant(type, Shape(shape.size(), 1), {&number, 1}), shape);
}

Value Graph::iota(DataType type, const Extents& shape, int64_t axis) {
  return create<ww::IotaOp>(type, shape, static_cast<uint64_t>(axis));
}

Value Graph::create(llvm::StringRef name, DataType type, const Extents& shape,
                    std::span<const Value> operands) {
  mlir::OperationState state(location_, name);
  state.addTypes(tensorType(type, shape));
  for (const Value operand : operands) state.addOperands(operand.ir());
  return finish(builder_.create(state));
}

Value Graph::finish(mlir::Operation* op) {
  verifyOrErase(op);
  if (const std::string excess = excessOf(op); !excess.empty()) {
    op->erase();
    invalid(excess);
  }
  const Value result(*this, op->getResult(0));
  const auto isFromExtents = [&](mlir::Value value) { return fromExtents_.contains(value); };
  if (result.isEmpty() && !result.extents().isConstant()) return finishEmpty(op);
  if (!result.isEmpty() && (ww::isSymbolic(op) || llvm::any_of(op->getOperands(), isFromExtents)))
    return finishMayBeEmpty(finishSymbolic(op));
  std::optional<Tensor> folded;
  auto source = op->hasTrait<ww::View>() ? op->getOperand(0).getDefiningOp<ww::ConstantOp>() : nullptr;
  if (result.size() == 0) {
    folded = Tensor::allocate(result.type(), result.shape());
  } else if (source && ww::isSplat(source)) {
    folded = known_[source].strided(result.shape(), Shape(result.rank()));
  } else if (isCheapToEvaluate(op) &&
             llvm::all_of(op->getOperands(), [&](mlir::Value value) { return known_.contains(value); })) {
    known_[result.ir()] = Tensor();
    // An iota is not folded to a table, so that code generation can simplify the index arithmetic on it.
    if (foldsAtOnce(op) && !mlir::isa<ww::IotaOp>(op) && !mlir::isa<ww::BroadcastOp>(op))
      folded = evaluate(result);
  }
  if (!folded) return result;
  known_.erase(result.ir());
  op->erase();
  return constant(*folded);
}

/// Replaces an op whose result has symbolic extents and no elements by a broadcast of an empty constant.
Value Graph::finishEmpty(mlir::Operation* op) {
  const Value result(*this, op->getResult(0));
  if (mlir::isa<ww::BroadcastOp>(op) && known_.contains(op->getOperand(0))) {
    fromExtents_[result.ir()] = llvm::any_of(result.extents(), std::mem_fn(&Extent::dependsOnData));
    return result;
  }
  const DataType type = result.type();
  const Extents extents = result.extents();
  op->erase();
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(extent.isConstant() ? extent.fixed() : 1);
  return broadcast(constant(Tensor::allocate(type, shape)), extents);
}

/// Notes an op on symbolic extents, and folds it if it is integer arithmetic on them.
Value Graph::finishSymbolic(mlir::Operation* op) {
  const Value result(*this, op->getResult(0));
  if (!llvm::all_of(op->getOperands(), [&](mlir::Value value) {
        return known_.contains(value) || fromExtents_.contains(value);
      }))
    return result;
  const bool needsData =
      llvm::any_of(ww::symbolicExtentsIn(op), std::mem_fn(&Extent::dependsOnData)) ||
      llvm::any_of(op->getOperands(), [&](mlir::Value value) { return fromExtents_.lookup(value); });
  fromExtents_[result.ir()] = needsData;
  // What a list of extents is reshaped and cast by is its folded form.
  const bool isFolded = mlir::isa<ww::ExtentsOp, ww::ReshapeOp, ww::CastOp>(op);
  const std::optional<Extents> list = isFloat(result.type()) ? std::nullopt : asExtents(result);
  if (!list || (isFolded && !list->isConstant())) return result;
  // A kernel computes in 64 bits what is too large for its table of extents.
  const auto mayBeLarge = [](const Extent& entry) {
    return entry.dependsOnData() &&
           !(isAtLeast(maxSymbolicElements, entry) && isAtLeast(entry, -maxSymbolicElements));
  };
  if (llvm::any_of(*list, mayBeLarge)) return result;
  const DataType type = result.type();
  const Extents shape = result.extents();
  fromExtents_.erase(result.ir());
  op->erase();
  return cast(reshape(integers(*list), shape), type);
}

void Graph::pinSourcesOf(mlir::Value value) const {
  Extents all;
  llvm::SetVector<mlir::Operation*> sources;
  sources.insert(value.getDefiningOp());
  for (size_t next = 0; next < sources.size(); ++next) {
    llvm::append_range(all, ww::symbolicExtentsIn(sources[next]));
    for (const mlir::Value operand : sources[next]->getOperands()) {
      if (fromExtents_.contains(operand)) sources.insert(operand.getDefiningOp());
    }
  }
  all.fixed();
  throw Error(ErrorKind::Internal, "a value depends on symbolic extents that it does not have");
}

std::optional<Tensor> Graph::evaluate(Value value) {
  if (dependsOnlyOnExtents(value)) {
    const auto conditions = value.type() == DataType::Bool ? asExtents(value) : std::nullopt;
    if (!conditions) pinSourcesOf(value.ir());
    Tensor decided = Tensor::allocate(DataType::Bool, value.shape());
    std::ranges::transform(*conditions, decided.mutableData<bool>(),
                           [](const Extent& condition) { return decideAtLeast(condition, 1); });
    return decided;
  }
  if (!known_.contains(value.ir())) return std::nullopt;
  std::vector<mlir::Value> pending = {value.ir()};
  while (!pending.empty()) {
    const mlir::Value next = pending.back();
    if (known_[next].defined()) {
      pending.pop_back();
      continue;
    }
    std::vector<Tensor> operands;
    for (const mlir::Value operand : next.getDefiningOp()->getOperands()) {
      operands.push_back(known_[operand]);
      if (!operands.back().defined()) pending.push_back(operand);
    }
    if (pending.back() == next) known_[next] = reference::evaluate(next.getDefiningOp(), operands).front();
  }
  return known_[value.ir()];
}

}  // namespace warpweld::builder
