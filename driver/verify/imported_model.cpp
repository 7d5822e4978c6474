#include "driver/verify/imported_model.hpp"

#include <cstring>

#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"
#include "driver/compile/compile.hpp"
#include "driver/compile/value_names.hpp"
#include "driver/verify/compare.hpp"
#include "runtime/plan/pinned_sizes.hpp"

namespace warpweld::verifier {
namespace {

/// The least precise float type that `op` rounds to, in its results or in its body.
DataType roundsTo(mlir::Operation& op) {
  DataType type = DataType::F64;
  if (op.hasTrait<ww::View>() || mlir::isa<ww::ConstantOp>(op)) return type;
  for (const mlir::Value result : op.getResults()) type = lessPrecise(type, ww::dataType(result));
  if (auto loop = mlir::dyn_cast<ww::LoopOp>(op)) {
    for (mlir::Operation& inner : ww::bodyOf(loop).front()) type = lessPrecise(type, roundsTo(inner));
  }
  return type;
}

}  // namespace

ImportedModel::ImportedModel(Model model, CompileOptions options, NamedTensors inputs)
    : model_(std::move(model)),
      options_(std::move(options)),
      inputs_(std::move(inputs)),
      specialization_(pipeline::specializeFor(model_, inputs_, options_)),
      context_(ww::createContext()) {
  for (const auto& input : specialization_.inputs) arguments_.push_back(inputs_[input.name]);
  graph_ = importWhole(specialization_);
  for (const auto& [name, value] : graph_.values) byName_[name] = value;
  for (const mlir::Value value : outputValues()) {
    const auto name =
        function().getResultAttrOfType<mlir::StringAttr>(outputNames_.size(), ww::nameAttribute);
    byName_[outputNames_.emplace_back(name.str())] = value;
  }
  varying_.insert_range(function().getArguments());
  for (mlir::Operation& op : function().front()) {
    if (llvm::all_of(op.getOperands(), [&](mlir::Value operand) { return isConstant(operand); }) &&
        !ww::isSymbolic(&op))
      continue;
    varying_.insert_range(op.getResults());
    DataType type = roundsTo(op);
    for (const mlir::Value operand : op.getOperands()) type = lessPrecise(type, computedIn(operand));
    for (const mlir::Value result : op.getResults()) computedIn_[result] = type;
  }
}

mlir::func::FuncOp ImportedModel::function() const { return ww::mainFunction(graph_.module.get()); }

std::vector<mlir::Value> ImportedModel::outputValues() const {
  const mlir::OperandRange outputs = function().front().getTerminator()->getOperands();
  return {outputs.begin(), outputs.end()};
}

std::vector<Tensor> ImportedModel::compute(std::span<const mlir::Value> values) const {
  return computeWith(*this, values, reference::evaluate);
}

importer::ImportedGraph ImportedModel::importWhole(importer::Specialization& specialization) const {
  while (true) {
    importer::ImportedGraph graph = importer::importModel(model_, specialization, *context_);
    specialization.wanted.reset();
    if (!graph.wanted) return graph;
    try {
      reference::interpret(ww::mainFunction(*graph.module), arguments_);
      throw Error(ErrorKind::Internal, "a graph that ends at a size from the data did not report it");
    } catch (const OtherSize& other) {
      specialization.pinned = pinnedWith(specialization.pinned, other.symbol, other.value);
    }
  }
}

importer::ImportedGraph ImportedModel::importAgain(importer::Specialization& specialization) const {
  importer::ImportedGraph graph = importWhole(specialization);
  pipeline::recordValueNames(model_, graph);
  return graph;
}

void ImportedModel::progress(std::string stage, size_t done, size_t total) const {
  if (options_.onProgress) options_.onProgress({.stage = std::move(stage), .done = done, .total = total});
}

std::vector<Tensor> computeWith(const ImportedModel& imported, std::span<const mlir::Value> values,
                                const Evaluator& evaluate) {
  mlir::Block& block = imported.function().front();
  llvm::DenseSet<mlir::Operation*> needed;
  llvm::DenseMap<mlir::Value, Tensor> found;
  for (const mlir::Value value : values) {
    needed.insert(value.getDefiningOp());
    const auto argument = mlir::dyn_cast<mlir::BlockArgument>(value);
    found[value] = argument ? imported.arguments()[argument.getArgNumber()] : Tensor();
  }
  bool isBeforeNeeded = false;
  for (mlir::Operation& op : llvm::reverse(block)) {
    if (isBeforeNeeded && ww::definesSymbols(&op)) needed.insert(&op);
    if (!needed.contains(&op)) continue;
    isBeforeNeeded = true;
    for (const mlir::Value operand : op.getOperands()) needed.insert(operand.getDefiningOp());
  }
  reference::runBlock(block, imported.arguments(),
                      [&](mlir::Operation* op, std::span<const Tensor> operands) {
                        if (!needed.contains(op)) return std::vector<Tensor>(op->getNumResults());
                        std::vector<Tensor> results = evaluate(op, operands);
                        for (const mlir::OpResult result : op->getResults()) {
                          if (found.contains(result)) found[result] = results[result.getResultNumber()];
                        }
                        return results;
                      });
  std::vector<Tensor> tensors;
  for (const mlir::Value value : values) tensors.push_back(found[value]);
  return tensors;
}

Tensor AdoptedElements::applyTo(const Tensor& own) const {
  Tensor result = Tensor::allocate(own.type(), own.shape());
  result.copyFrom(own);
  const size_t width = sizeOf(own.type());
  auto* to = static_cast<std::byte*>(result.mutableRawData());
  const auto* from = static_cast<const std::byte*>(source.rawData());
  for (const int64_t position : positions) std::memcpy(to + position * width, from + position * width, width);
  return result;
}

Evaluator adopting(const Adoptions& adoptions, Evaluator evaluate) {
  return [&adoptions, evaluate = std::move(evaluate)](mlir::Operation* op, std::span<const Tensor> operands) {
    std::vector<Tensor> results = evaluate(op, operands);
    if (const auto found = adoptions.find(op);
        found != adoptions.end() && found->second.source.shape() == results[0].shape())
      results[0] = found->second.applyTo(results[0]);
    return results;
  };
}

}  // namespace warpweld::verifier
