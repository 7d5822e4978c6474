// DataSymbols, and the methods of Graph that make sizes from the data and keep ops right for them.

#include "compiler/builder/data_symbols.hpp"

#include <format>

#include "compiler/builder/builder.hpp"
#include "compiler/ir/data_sizes.hpp"

namespace warpweld::builder {
namespace {

/// What a reduction gives for no elements, or a pad for no input. Nothing if that is 0.
std::optional<Operand> resultForNothing(Graph& graph, mlir::Operation* op) {
  if (auto padding = mlir::dyn_cast<ww::PadOp>(op)) return Value(graph, padding.getValue());
  const auto combiner = op->getAttrOfType<ww::CombinerAttr>("combiner");
  if (!combiner || combiner.getValue() == ww::Combiner::Sum) return std::nullopt;
  if (combiner.getValue() == ww::Combiner::Product) return 1;
  return combiner.getValue() == ww::Combiner::Min ? infinity : -infinity;
}

}  // namespace

Extent DataSymbols::add(Range range, bool isLocal) {
  definers_.push_back(nullptr);
  // No dimension of a model has such a name.
  const std::string name = std::format("?{}", context_->getLoadedDialect<ww::WWDialect>()->dataSymbolCount++);
  return symbols_->addDataSymbol(definers_.size() - 1, name, range, isLocal);
}

Extents DataSymbols::define(mlir::Operation* op, const Extents& symbols) {
  if (!mlir::isa<mlir::func::FuncOp>(op))
    op->setDiscardableAttr(ww::definesAttribute, ww::extentsAttribute(context_, symbols));
  Extents given = symbols;
  for (Extent& symbol : given) {
    const size_t number = symbol.dataSymbolsEnd() - 1;
    definers_.at(number) = op;
    if (number == wanted_) {
      // No run has this value.
      ww::addCheck(op, {SizeCheck::Kind::Pinned, symbol, symbol.range().low - 1});
      throw ReachedWantedSymbol();
    }
    const auto pinned = pinned_.find(number);
    if (pinned == pinned_.end()) continue;
    ww::addCheck(op, {SizeCheck::Kind::Pinned, symbol, pinned->second});
    symbols_->assume(symbol - pinned->second);
    symbols_->assume(pinned->second - symbol);
    symbol = pinned->second;
  }
  return given;
}

mlir::Operation* DataSymbols::pinAfter(const Extent& extent) const {
  for (const auto& [number, value] : llvm::reverse(pinned_)) {
    if (number < count()) return number >= extent.dataSymbolsEnd() ? definers_[number] : nullptr;
  }
  return nullptr;
}

void DataSymbols::abandonFrom(size_t first) {
  for (mlir::Operation* op : llvm::drop_begin(definers_, first)) {
    if (op != nullptr) op->removeDiscardableAttr(ww::definesAttribute);
  }
}

bool Graph::recordCheck(SizeCheck check) {
  check.failure =
      ww::aboutNode(location_, check.failure.empty() ? "the sizes that the data give do not fit its shapes"
                                                     : check.failure);
  mlir::Block* block = builder_.getInsertionBlock();
  mlir::Operation* definer = dataSymbols_->definerOf(check.a - check.b);
  if (mlir::Operation* pin = dataSymbols_->pinAfter(check.a - check.b); pin != nullptr && block == root_) {
    // The check may belong to this value of the pinned symbol alone, so it must not come before that is
    // known.
    ww::addCheck(pin, check);
    return false;
  }
  // A body may not run at all, so what it needs of the symbols around it is checked within it.
  const bool isOwn = definer->getBlock() == block || definer == block->getParentOp();
  ww::addCheck(isOwn ? definer : block->getParentOp(), check);
  return isOwn;
}

Extents Graph::read(Value value, Range range) {
  if (const auto found = read_.find({value.ir(), 0}); found != read_.end()) return found->second;
  const bool isBool = value.type() == DataType::Bool;
  auto op = builder_.create<ww::ReadOp>(location_, (isBool ? value : cast(value, DataType::I64)).ir());
  Extents symbols(value.size());
  for (Extent& symbol : symbols)
    symbol = dataSymbols_->add(isBool ? Range{0, 1} : range, builder_.getInsertionBlock() != root_);
  return read_[{value.ir(), 0}] = dataSymbols_->define(op, symbols);
}

Extent Graph::countNonZero(Value x) {
  if (const auto found = read_.find({x.ir(), 1}); found != read_.end()) return found->second.front();
  const int64_t most =
      x.extents().isConstant() ? x.size() : std::min(x.count().range().high, maxSymbolicElements);
  const Value count = sum(cast(cast(x, DataType::Bool), most > INT32_MAX ? DataType::I64 : DataType::I32),
                          axisRange(0, x.rank()));
  const Extent extent = isConstant(count) ? knownIntegers(count)->front() : read(count, {0, most}).front();
  read_[{x.ir(), 1}] = {extent};
  return extent;
}

bool Graph::decide(const Extent& condition) {
  if (!condition.dependsOnData() || isAtLeast(condition, 1) || isAtLeast(0, condition))
    return decideAtLeast(condition, 1);
  return read(integer(condition), {0, 1}).front().fixed() != 0;
}

bool Graph::tryOut(const std::function<bool()>& attempt) {
  const size_t first = dataSymbols_->count();
  auto earlier = read_;
  if (attempt()) return true;
  dataSymbols_->abandonFrom(first);
  read_ = std::move(earlier);
  return false;
}

/// Makes an op right for a run in which an operand is empty and its result is not.
Value Graph::finishMayBeEmpty(Value result) {
  mlir::Operation* op = result.ir().getDefiningOp();
  if (dataSymbols_->count() == 0) return result;
  if (ww::mayFillWithZeros(op)) {
    const std::optional<Operand> otherwise = resultForNothing(*this, op);
    return otherwise ? where(integer(ww::hasElements(op->getOperands())) > 0, result, *otherwise) : result;
  }
  if (!mlir::isa<ww::GatherOp, ww::PadOp, ww::GridSampleOp, ww::ResizeOp, ww::RoiAlignOp>(op) ||
      ww::operandsVanishWith(op, result.ir()))
    return result;
  auto gather = mlir::dyn_cast<ww::GatherOp>(op);
  const std::string failure = !gather               ? "its input has no elements to sample"
                              : gather.getFailure() ? gather.getFailure()->str()
                                                    : "an index is out of range for its axis";
  requireAtLeast(ww::hasElements(op->getOperand(0)), ww::hasElements(result.ir()), failure);
  return result;
}

}  // namespace warpweld::builder
