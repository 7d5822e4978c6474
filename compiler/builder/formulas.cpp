// The operations on values that builder.hpp declares.

#include <format>

#include "compiler/builder/builder.hpp"
#include "compiler/builder/limits.hpp"

namespace warpweld::builder {
namespace {

/// Whether both are results of ops, and `a` is computed first.
bool isEarlier(Value a, Value b) {
  mlir::Operation* first = a.ir().getDefiningOp();
  mlir::Operation* second = b.ir().getDefiningOp();
  if (first == nullptr || second == nullptr) return second != nullptr;
  return first->getBlock() == second->getBlock() && first->isBeforeInBlock(second);
}

/// Turns both operands into tensors of one type, broadcast with each other and with `shape`.
std::array<Value, 2> unify(Operand a, Operand b, Extents shape = {}) {
  const Value like = a.value ? a.value : b.value;
  if (a.value && b.value && a.value.type() != b.value.type()) {
    invalid(std::format("{} and {} must have the same type", a.value.describe(), b.value.describe()));
  }
  if (a.value) shape = broadcastShape(shape, a.value.extents());
  if (b.value) {
    // Where extents are equal only by a guard, the other operand is sliced. The later one keeps its own, so
    // that a conv can still take this op as its epilogue.
    const bool leads =
        a.value && !shape.isConstant() && shape != b.value.extents() && isEarlier(a.value, b.value);
    shape = leads ? broadcastShape(b.value.extents(), shape) : broadcastShape(shape, b.value.extents());
  }
  return {a.spread(like.graph(), like.type(), shape), b.spread(like.graph(), like.type(), shape)};
}

template <typename Op>
Value unary(Value x) {
  return x.graph().create(Op::getOperationName(), x.type(), x.extents(), {&x, 1});
}

template <typename Op>
Value binary(Operand a, Operand b, std::optional<DataType> type = {}) {
  const auto operands = unify(a, b);
  const Value first = operands[0];
  return first.graph().create(Op::getOperationName(), type.value_or(first.type()), first.extents(), operands);
}

std::optional<double> knownScalar(Operand x) {
  if (!x.value) return x.symbolic.isConstant() ? std::optional(x.number) : std::nullopt;
  const auto numbers =
      x.value.count() == 1 && x.value.graph().isConstant(x.value) ? knownNumbers(x.value) : std::nullopt;
  return numbers ? std::optional(numbers->front()) : std::nullopt;
}

/// `x`, whose extent along `axis` is 1 or `wanted` as the data decide, with the extent `wanted`.
Value stretched(Value x, int64_t axis, const Extent& wanted) {
  return take(x, axis, min(positionsAlong(x.graph(), wanted, 0, 1), x.extent(axis) - 1));
}

llvm::SmallVector<mlir::Value> irOf(const Values& values) {
  return llvm::map_to_vector(values, [](Value value) { return value.ir(); });
}

}  // namespace

Value Operand::spread(Graph& graph, DataType type, const Extents& extents) const {
  if (value) return broadcast(value, extents);
  if (symbolic.isConstant()) return graph.splat(type, extents, number);
  return broadcast(cast(graph.integer(symbolic), type), extents);
}

Value abs(Value x) { return unary<ww::AbsOp>(x); }
Value floor(Value x) { return unary<ww::FloorOp>(x); }
Value ceil(Value x) { return unary<ww::CeilOp>(x); }
Value round(Value x) { return unary<ww::RoundOp>(x); }
Value sqrt(Value x) { return unary<ww::SqrtOp>(x); }
Value exp(Value x) { return unary<ww::ExpOp>(x); }
Value log(Value x) { return unary<ww::LogOp>(x); }
Value tanh(Value x) { return unary<ww::TanhOp>(x); }
Value sigmoid(Value x) { return unary<ww::SigmoidOp>(x); }
Value erf(Value x) { return unary<ww::ErfOp>(x); }
Value sin(Value x) { return unary<ww::SinOp>(x); }
Value cos(Value x) { return unary<ww::CosOp>(x); }
Value operator-(Value x) { return unary<ww::NegOp>(x); }
Value operator~(Value x) { return unary<ww::LogicalNotOp>(x); }

Value operator+(Operand a, Operand b) { return binary<ww::AddOp>(a, b); }
Value operator-(Operand a, Operand b) { return binary<ww::SubOp>(a, b); }
Value operator*(Operand a, Operand b) { return binary<ww::MulOp>(a, b); }
Value operator/(Operand a, Operand b) { return binary<ww::DivOp>(a, b); }
Value operator%(Operand a, Operand b) { return binary<ww::RemOp>(a, b); }
Value operator&(Operand a, Operand b) { return binary<ww::LogicalAndOp>(a, b); }
Value operator|(Operand a, Operand b) { return binary<ww::LogicalOrOp>(a, b); }
Value operator^(Operand a, Operand b) { return binary<ww::LogicalXorOp>(a, b); }
Value shiftLeft(Operand a, Operand b) { return binary<ww::ShiftLeftOp>(a, b); }
Value shiftRight(Operand a, Operand b) { return binary<ww::ShiftRightOp>(a, b); }
Value min(Operand a, Operand b) { return binary<ww::MinOp>(a, b); }
Value max(Operand a, Operand b) { return binary<ww::MaxOp>(a, b); }
Value clip(Value x, Operand low, Operand high) { return min(max(x, low), high); }

Value pow(Value x, Operand exponent) {
  const std::optional<double> power = knownScalar(exponent);
  if (exponent.value) x = broadcast(x, broadcastShape(x.extents(), exponent.value.extents()));
  if (power == 1) return x;
  if (power == 2) return x * x;
  if (power == 3) return x * x * x;
  if (power == 4) return pow(x * x, 2);
  if (power == -1) return 1 / x;
  if (power == 0.5) return where(equal(x, -infinity), infinity, abs(sqrt(x)));
  return binary<ww::PowOp>(x, exponent);
}

Value equal(Operand a, Operand b) { return binary<ww::EqualOp>(a, b, DataType::Bool); }
Value operator<(Operand a, Operand b) { return binary<ww::LessOp>(a, b, DataType::Bool); }
Value operator<=(Operand a, Operand b) { return binary<ww::LessEqualOp>(a, b, DataType::Bool); }
Value operator>(Operand a, Operand b) { return b < a; }
Value operator>=(Operand a, Operand b) { return b <= a; }
Value isNaN(Value x) { return ~equal(x, x); }

Value where(Value condition, Operand ifTrue, Operand ifFalse) {
  const auto [a, b] = unify(ifTrue, ifFalse, condition.extents());
  const std::array operands = {broadcast(condition, a.extents()), a, b};
  return a.graph().create(ww::WhereOp::getOperationName(), a.type(), a.extents(), operands);
}

Value cast(Value x, DataType type) {
  return x.type() == type ? x : x.graph().create(ww::CastOp::getOperationName(), type, x.extents(), {&x, 1});
}

Value widen(Value x) { return isHalf(x.type()) ? cast(x, DataType::F32) : x; }

// `x | x` forces a kernel to run, and every kernel stores bools as 0 and 1.
Value canonicalBools(Value x) { return x.type() == DataType::Bool ? x | x : x; }

Value quantize(Value x, Operand scale, Value zeroPoint) {
  const std::array operands{x, scale.spread(x.graph(), x.type(), x.extents()),
                            broadcast(zeroPoint, x.extents())};
  return x.graph().create(ww::QuantizeOp::getOperationName(), zeroPoint.type(), x.extents(), operands);
}

Value dequantize(Value x, Value scale, Operand zeroPoint) {
  const std::array operands{x, broadcast(scale, x.extents()),
                            zeroPoint.spread(x.graph(), x.type(), x.extents())};
  return x.graph().create(ww::DequantizeOp::getOperationName(), scale.type(), x.extents(), operands);
}

Value centred(Value x, Operand zeroPoint) {
  return dequantize(x, x.graph().splat(DataType::I32, {}, 1), zeroPoint);
}

Value reshape(Value x, const Extents& shape) {
  checkExtents(x.type(), shape);
  if (!requireEqual(shape.product(), x.count())) {
    invalid(std::format("{} cannot take the shape {}", x.describe(), describe(shape)));
  }
  unified(shape.product(), x.count());
  if (auto earlier = x.ir().getDefiningOp<ww::ReshapeOp>(); earlier && x.extents() != shape) {
    x = Value(x.graph(), earlier.getInput());
  }
  return x.extents() == shape ? x
                              : x.graph().create(ww::ReshapeOp::getOperationName(), x.type(), shape, {&x, 1});
}

Value placeAt(Value x, int64_t axis, int64_t rank) {
  if (axis < 0 || axis > rank - x.rank()) {
    invalid(std::format("{} does not fit at axis {} of {} axes", x.describe(), axis, rank));
  }
  Extents shape(rank, 1);
  std::ranges::copy(x.extents(), shape.begin() + axis);
  return reshape(x, shape);
}

Value unsqueeze(Value x, int64_t axis) {
  Extents shape = x.extents();
  shape.insert(shape.begin() + normalizeAxis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value squeeze(Value x, int64_t axis) {
  Extents shape = x.extents();
  shape.erase(shape.begin() + x.axis(axis));
  return reshape(x, shape);
}

Value transpose(Value x, const Shape& permutation) {
  const Shape identity = axisRange(0, x.rank());
  if (permutation == identity) return x;
  if (!std::ranges::is_permutation(permutation, identity)) {
    invalid(std::format("{} is not a permutation of the axes of {}", describe(permutation), x.describe()));
  }
  Extents shape;
  for (const int64_t axis : permutation) shape.push_back(x.extent(axis));
  return x.graph().create<ww::TransposeOp>(x.type(), shape, x.ir(), permutation);
}

Value broadcast(Value x, const Extents& shape) {
  if (x.extents() == shape) return x;
  const auto refuse = [&] {
    invalid(std::format("{} does not broadcast to {}", x.describe(), describe(shape)));
  };
  if (x.rank() > std::ssize(shape)) refuse();
  Extents own = x.extents();
  for (auto [axis, extent] : llvm::enumerate(own)) {
    const Extent wanted = shape[shape.size() - own.size() + axis];
    if (extent == 1) continue;
    if (!extent.dependsOnData() && !wanted.dependsOnData()) {
      if (!decideEqual(extent, wanted) && !decideEqual(extent, 1)) refuse();
      extent = decideEqual(extent, wanted) ? wanted : 1;
      continue;
    }
    if (!broadcastsTo(extent, wanted)) refuse();
    const bool isSame = isAtLeast(extent, wanted) && isAtLeast(wanted, extent);
    if (!isSame && wanted != 1 && extent != 0 && !isAtLeast(extent, 2))
      x = stretched(x, static_cast<int64_t>(axis), wanted);
    extent = wanted;
  }
  x = placeAt(conform(x, own), std::ssize(shape) - x.rank(), std::ssize(shape));
  return x.extents() == shape
             ? x
             : x.graph().create(ww::BroadcastOp::getOperationName(), x.type(), shape, {&x, 1});
}

Value conform(Value x, const Extents& shape) {
  const Extents own = x.extents();
  if (!std::ranges::equal(own, shape, requireEqual))
    invalid(std::format("{} must have the shape {}", x.describe(), describe(shape)));
  for (const auto [extent, wanted] : llvm::zip(own, shape)) unified(extent, wanted);
  return slice(x, Extents(x.rank()), Shape(x.rank(), 1), shape);
}

Value slice(Value x, const Extents& starts, const Shape& steps, const Extents& shape) {
  if (shape == x.extents() && starts == Extents(x.rank()) && steps == Shape(x.rank(), 1)) return x;
  return x.graph().createAt<ww::SliceOp>(starts, x.type(), shape, x.ir(), ww::constantOffsets(starts), steps);
}

Value slice(Value x, int64_t axis, const Extent& start, const Extent& count, int64_t step) {
  axis = x.axis(axis);
  Extents starts(x.rank());
  Shape steps(x.rank(), 1);
  Extents shape = x.extents();
  // Going backwards, an empty axis starts at -1.
  starts[axis] = step < 0 && start.dependsOnData() ? max(start, 0) : start;
  steps[axis] = isAtLeast(1, count) ? 1 : step;
  shape[axis] = count;
  return slice(x, starts, steps, shape);
}

Value select(Value x, int64_t axis, const Extent& index) { return squeeze(slice(x, axis, index, 1), axis); }

Value pad(Value x, const Extents& low, const Extents& high, ww::PadMode mode, Operand value) {
  const auto ifPositive = [](const Extent& amount) {
    if (amount.dependsOnData()) return max(amount, 0);
    return decideAtLeast(amount, 0) ? amount : 0;
  };
  Extents shape = x.extents();
  Extents kept = shape;
  Extents starts(x.rank());
  Extents added(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    for (const Extent& amount : {low[axis], high[axis]}) {
      const int64_t most = amount.dependsOnData() ? maxSymbolicElements : maxElements;
      constexpr std::string_view tooMuch = "a pad from the data is over the limit of 2^29 elements";
      if (!requireAtLeast(amount, -most, tooMuch) || !requireAtLeast(most, amount, tooMuch))
        invalid(std::format("it cannot pad by {}", amount.actual()));
    }
    shape[axis] += low[axis] + high[axis];
    added[axis] = ifPositive(low[axis]);
    starts[axis] = ifPositive(-low[axis]);
    if ((starts[axis] - kept[axis]).dependsOnData()) starts[axis] = min(starts[axis], kept[axis]);
    kept[axis] = ifPositive(kept[axis] - starts[axis] - ifPositive(-high[axis]));
  }
  x = slice(x, starts, Shape(x.rank(), 1), kept);
  if (kept == shape) return x;
  const Value fill = value.value ? reshape(value.value, {}) : value.spread(x.graph(), x.type(), {});
  if (x.isEmpty() && mode == ww::PadMode::Constant) return broadcast(fill, shape);
  return x.graph().createAt<ww::PadOp>(added, x.type(), shape, x.ir(), fill.ir(), ww::constantOffsets(added),
                                       mode);
}

Value concat(const Values& parts, int64_t axis) {
  // PyTorch lets an empty list join a tensor of any rank.
  Values kept = parts;
  std::erase_if(kept, [](Value part) { return part.extents() == Extents{0}; });
  if (kept.empty()) kept = {parts.front()};
  axis = kept.front().axis(axis);
  Extents shape = kept.front().extents();
  Extent total;
  for (Value& part : kept) {
    shape[axis] = part.extent(axis);
    total += shape[axis];
    if (!shape.isConstant() || !part.extents().isConstant()) part = conform(part, shape);
  }
  shape[axis] = total;
  if (total != 0) std::erase_if(kept, [&](Value part) { return part.extent(axis) == 0; });
  const Value first = kept.front();
  if (kept.size() == 1) return first;
  return first.graph().create<ww::ConcatOp>(first.type(), shape, irOf(kept), static_cast<uint64_t>(axis));
}

Value gather(Value x, const Values& indices) {
  Extents shape;
  for (const Value index : indices) shape = broadcastShape(shape, index.extents());
  Values operands = {x};
  for (const Value index : indices) operands.push_back(broadcast(index, shape));
  const std::string failure = "every index is out of range for " + x.describe();
  if (x.isEmpty() && !requireAtLeast(0, shape.product(), failure)) invalid(failure);
  if (x.isEmpty()) return x.graph().splat(x.type(), shape, 0);
  return x.graph().create(ww::GatherOp::getOperationName(), x.type(), shape, operands);
}

Value failingOutside(Value indices, const Extent& extent, const std::string& failure) {
  Graph& graph = indices.graph();
  indices = cast(indices, DataType::I64);
  // A gather would count a negative index from the end.
  const Value marked = where(indices < 0, extent, indices);
  return graph.create<ww::GatherOp>(DataType::I64, indices.extents(),
                                    graph.iota(DataType::I64, {extent}, 0).ir(), marked.ir(),
                                    mlir::StringAttr::get(indices.ir().getContext(), failure));
}

Value scatter(Value x, Value positions, Value updates, ww::Update update) {
  if (x.type() != updates.type())
    invalid(std::format("{} and {} must have the same type", x.describe(), updates.describe()));
  if (update != ww::Update::Replace && (isHalf(x.type()) || x.type() == DataType::Bool))
    return cast(scatter(cast(x, DataType::F32), positions, cast(updates, DataType::F32), update), x.type());
  if (updates.isEmpty()) return x;
  return x.graph().create<ww::ScatterOp>(x.type(), x.extents(), canonicalBools(x).ir(), positions.ir(),
                                         canonicalBools(updates).ir(), update);
}

Value indicesAlong(Graph& graph, const Extent& extent, int64_t axis, int64_t rank) {
  Extents shape(rank, 1);
  shape[axis] = extent;
  return graph.iota(requireAtLeast(INT32_MAX, extent) ? DataType::I32 : DataType::I64, shape, axis);
}

Value positionsAlong(Graph& graph, const Extent& extent, int64_t axis, int64_t rank) {
  Extents shape(rank, 1);
  shape[axis] = extent;
  return graph.iota(DataType::I64, shape, axis);
}

Value take(Value x, int64_t axis, Value positions) {
  Values indices;
  for (int64_t i = 0; i < x.rank(); ++i)
    indices.push_back(i == axis ? placeAt(positions, i, x.rank())
                                : indicesAlong(x.graph(), x.extent(i), i, x.rank()));
  return gather(x, indices);
}

Value reduce(Value x, ww::Combiner combiner, const Shape& axes) {
  Extents shape = x.extents();
  for (const int64_t axis : axes) shape[x.axis(axis)] = 1;
  Shape changed = axisRange(0, x.rank());
  std::erase_if(changed, [&](int64_t axis) { return shape[axis] == x.extent(axis); });
  return changed.empty() ? x : x.graph().create<ww::ReduceOp>(x.type(), shape, x.ir(), combiner, changed);
}

Value sum(Value x, const Shape& axes) { return reduce(x, ww::Combiner::Sum, axes); }

Value mean(Value x, const Shape& axes) {
  const Value total = sum(x, axes);
  Extent terms = 1;
  for (const auto [before, after] : llvm::zip_equal(x.extents(), total.extents())) {
    if (before != after) terms *= before;
  }
  return terms == 1 || total.isEmpty() ? total : total / terms;
}

// A blocked scan: a window reduction scans each run of 8 elements, the runs' totals are scanned recursively,
// and each element is combined with the total of the runs before its own.
Value cumulative(Value x, ww::Combiner combiner, int64_t axis) {
  const Extents shape = x.extents();
  const Extent length = x.extent(axis);
  // A symbolic length has longer runs, so that fewer variants cover its values.
  const int64_t run = length.isConstant() ? 8 : 32;
  if (isAtLeast(1, length) || x.isEmpty()) return x;
  const Extent outer = shape.slice(0, axis).product();
  const Extent inner = shape.slice(axis + 1, shape.size()).product();
  const bool isOneRun = proveOrGuard(run, length);
  const int64_t window = length.isConstant() ? std::min(length.fixed(), run) : run;
  const Extent runs = isOneRun ? 1 : ceilDiv(length, window);
  const int neutral = combiner == ww::Combiner::Sum ? 0 : 1;
  const Extents split = {outer, runs, window, inner};
  x = pad(reshape(x, {outer, length, inner}), {0, 0, 0}, {0, runs * window - length, 0},
          ww::PadMode::Constant, neutral);
  Value y = x.graph().create<ww::WindowReduceOp>(x.type(), split, reshape(x, split).ir(), combiner,
                                                 Shape{1, 1, window, 1}, Shape(4, 1), Shape(4, 1),
                                                 Shape{0, 0, window - 1, 0});
  if (!isOneRun) {
    const Value totals = cumulative(slice(y, 2, window - 1, 1), combiner, 1);
    const Value before =
        slice(pad(totals, {0, 1, 0, 0}, Extents(4), ww::PadMode::Constant, neutral), 1, 0, runs);
    y = neutral == 0 ? before + y : before * y;
  }
  return reshape(slice(reshape(y, {outer, runs * window, inner}), 1, 0, length), shape);
}

Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0 || !requireEqual(a.extent(-1), b.extent(b.rank() == 1 ? 0 : -2)) ||
      a.type() != b.type()) {
    invalid(std::format("{} cannot be multiplied by {}", a.describe(), b.describe()));
  }
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  auto batchOf = [](Value x) { return x.extents().slice(0, x.rank() - 2); };
  auto matrices = [batch = broadcastShape(batchOf(a), batchOf(b))](const Extent& rows,
                                                                   const Extent& columns) {
    Extents shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const Extent depth = unified(a.extent(-1), b.extent(-2));
  const auto operand = [&](Value x, const Extent& rows, const Extent& columns) {
    Extents shape = batchOf(x);
    shape.insert(shape.end(), {rows, columns});
    return broadcast(conform(x, shape), matrices(rows, columns));
  };
  const std::array operands = {operand(a, a.extent(-2), depth), operand(b, depth, b.extent(-1))};
  return a.graph().create(ww::MatmulOp::getOperationName(), a.type(), matrices(a.extent(-2), b.extent(-1)),
                          operands);
}

}  // namespace warpweld::builder
