// Graph::loop. A body is built with free uses of outer values, which are then turned into arguments.

#include <llvm/ADT/ScopeExit.h>

#include <format>

#include "compiler/builder/builder.hpp"
#include "compiler/builder/data_symbols.hpp"
#include "compiler/builder/limits.hpp"

namespace warpweld::builder {
namespace {

/// Makes a body use no value from outside but through its arguments.
class Capturer {
 public:
  /// Each new argument's value is appended to `inputs`.
  Capturer(mlir::Block& block, llvm::SmallVector<mlir::Value>& inputs)
      : block_(&block), inputs_(&inputs), start_(mlir::OpBuilder::atBlockBegin(&block)) {}

  void run() {
    for (mlir::Operation& op : *block_) {
      for (mlir::OpOperand& use : op.getOpOperands()) {
        if (use.get().getParentBlock() != block_) use.set(inside(use.get()));
      }
    }
  }

 private:
  /// Whether the body should compute `value` itself: it is a constant, a list of extents, or a view or a cast
  /// of those. So a weight stays a constant, which can be packed.
  static bool isRepeated(mlir::Value value) {
    mlir::Operation* op = value.getDefiningOp();
    while (op != nullptr && (op->hasTrait<ww::View>() || mlir::isa<ww::CastOp>(op)))
      op = op->getOperand(0).getDefiningOp();
    return mlir::isa_and_present<ww::ConstantOp, ww::IotaOp, ww::ExtentsOp>(op);
  }

  mlir::Value inside(mlir::Value value) {
    if (own_.contains(value)) return own_.lookup(value);
    if (isRepeated(value)) {
      for (const mlir::Value operand : value.getDefiningOp()->getOperands()) inside(operand);
      start_.clone(*value.getDefiningOp(), own_);
    } else {
      own_.map(inputs_->emplace_back(value), block_->addArgument(value.getType(), value.getLoc()));
    }
    return own_.lookup(value);
  }

  mlir::Block* block_;
  llvm::SmallVector<mlir::Value>* inputs_;
  mlir::OpBuilder start_;
  mlir::IRMapping own_;
};

/// Flags the axes on which `next` differs from `given`, and returns whether any is new.
bool noteChanges(Value given, Value next, std::vector<bool>& varies) {
  if (given.type() != next.type() || given.rank() != next.rank())
    unsupported("the type or rank of one of its values changes from turn to turn");
  bool isNew = false;
  for (int64_t axis = 0; axis < given.rank(); ++axis) {
    if (given.extent(axis) == next.extent(axis) || varies[axis]) continue;
    varies[axis] = isNew = true;
  }
  return isNew;
}

}  // namespace

Values Graph::loop(const Extent& turns, const Values& initial, const LoopBody& body) {
  std::vector<std::vector<bool>> varies;
  for (const Value value : initial) varies.emplace_back(value.rank());
  while (true) {
    if (std::optional<Values> results = buildLoop(turns, initial, body, varies)) return *std::move(results);
  }
}

std::optional<Values> Graph::buildLoop(const Extent& turns, const Values& initial, const LoopBody& body,
                                       std::vector<std::vector<bool>>& varies) {
  constexpr Range anyExtent{0, maxSymbolicElements};
  auto function = mlir::func::FuncOp::create(location_, std::format("body_{}", loopCount_++),
                                             builder_.getFunctionType({}, {}));
  root_->getParentOp()->getParentOfType<mlir::ModuleOp>().push_back(function);
  mlir::Block& block = *function.addEntryBlock();
  llvm::SmallVector<mlir::Value> inputs;
  for (const Value value : initial) inputs.push_back(canonicalBools(value).ir());

  const size_t outerSymbols = dataSymbols_->count();
  const auto addLocal = [&](Range range) {
    return dataSymbols_->define(function, {dataSymbols_->add(range, /*isLocal=*/true)}).front();
  };
  const int64_t lastTurn = std::min(turns.range().high, maxSymbolicElements) - 1;
  const Extent number = lastTurn > 0 ? addLocal({0, lastTurn}) : 0;
  Turn turn;
  {
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    const auto restore = llvm::make_scope_exit([&, earlier = read_] { read_ = earlier; });
    builder_.setInsertionPointToEnd(&block);
    Values arguments;
    for (const auto [value, flags] : llvm::zip_equal(initial, varies)) {
      Extents extents = value.extents();
      for (size_t axis = 0; axis < extents.size(); ++axis) {
        if (flags[axis]) extents[axis] = addLocal(anyExtent);
      }
      arguments.emplace_back(*this, block.addArgument(tensorType(value.type(), extents), location_));
    }
    turn = body(number, arguments);
    bool hasChanged = false;
    for (const auto [given, next, flags] : llvm::zip_equal(arguments, turn.carried, varies))
      hasChanged = noteChanges(given, next, flags) || hasChanged;
    if (hasChanged) return std::nullopt;
    llvm::SmallVector<mlir::Value> returned;
    for (const Value value : llvm::concat<Value>(turn.carried, turn.pieces)) returned.push_back(value.ir());
    if (returned.empty()) invalid("it has no outputs");
    builder_.create<mlir::func::ReturnOp>(location_, returned);
  }
  Capturer(block, inputs).run();
  function.setFunctionType(
      builder_.getFunctionType(block.getArgumentTypes(), block.getTerminator()->getOperandTypes()));

  // The symbols have no definer yet, so the results' extents are checked once the loop exists.
  Extents symbols;
  const auto addResultSymbol = [&] {
    return symbols.emplace_back(dataSymbols_->add(anyExtent, builder_.getInsertionBlock() != root_));
  };
  const auto isOfBody = [&](const Extent& extent) { return extent.dataSymbolsEnd() > outerSymbols; };
  llvm::SmallVector<mlir::Type> types;
  for (const auto [position, value] : llvm::enumerate(llvm::concat<Value>(turn.carried, turn.pieces))) {
    const bool isPiece = position >= initial.size();
    Extents extents = value.extents();
    for (auto [axis, extent] : llvm::enumerate(extents)) {
      const bool isJoined = isPiece && axis == 0;
      if (isOfBody(extent) || (isJoined && turn.goesOn != 1) || (!isPiece && varies[position][axis])) {
        extent = addResultSymbol();
      } else if (isJoined) {
        extent *= turns;
      }
    }
    types.push_back(ww::tensorType(builder_.getContext(), value.type(), extents));
  }
  auto op =
      builder_.create<ww::LoopOp>(location_, types, inputs, function.getSymName(), initial.size(),
                                  ww::extentsAttribute(builder_.getContext(), {turns, number, turn.goesOn}));
  const Extents given = dataSymbols_->define(op, symbols);
  Values results;
  for (const mlir::Value result : op.getResults()) {
    Extents extents = ww::extentsOf(result);
    checkExtents(ww::dataType(result), extents);
    for (const auto [symbol, pinned] : llvm::zip_equal(symbols, given))
      llvm::replace(extents, symbol, pinned);
    results.push_back(conform({*this, result}, extents));
  }
  return results;
}

}  // namespace warpweld::builder
