#include "driver/verify/precision_loss.hpp"

#include <llvm/ADT/SetVector.h>

#include <cmath>
#include <set>

#include <warpweld/compile.hpp>

#include "compiler/ir/graph.hpp"
#include "driver/verify/bounds/rules.hpp"
#include "driver/verify/compare.hpp"
#include "passes/views.hpp"

namespace warpweld::verifier {
namespace {

using Nodes = std::vector<std::string>;

bool isRounded(mlir::Operation* op) {
  if (!passes::isContraction(op) || ww::dataType(op->getResult(0)) != DataType::F32) return false;
  return op->hasAttr(ww::tf32Attribute) || ww::dataType(op->getOperand(0)) != DataType::F32;
}

/// Compiles and runs the model with more nodes kept in f32.
class Trials {
 public:
  Trials(const ImportedModel& imported, std::span<const Tensor> truth)
      : imported_(imported), truth_(truth), options_(imported.options()) {
    options_.dumpFolder.clear();
    options_.dimRanges.clear();
    options_.onProgress = nullptr;
    options_.onWarning = nullptr;
    for (const auto& [name, tensor] : imported.inputs()) options_.shapes[name] = tensor.shape();
    options_.preparedOnly = false;
  }

  double errorKeeping(const Nodes& nodes) const {
    CompileOptions options = options_;
    llvm::append_range(options.keepF32, nodes);
    const NamedTensors outputs = compile(imported_.model(), options).run(imported_.inputs());
    std::vector<Comparison> comparisons;
    for (const auto [name, expected] : llvm::zip_equal(imported_.outputNames(), truth_)) {
      if (outputs[name].shape() != expected.shape()) return anything;
      comparisons.push_back(
          compare(name, outputs[name], expected, usualTolerance(expected, expected.type())));
    }
    return relativeErrorOf(comparisons);
  }

 private:
  const ImportedModel& imported_;
  std::span<const Tensor> truth_;
  CompileOptions options_;
};

/// Keeps the costliest layers, as few as will do, and then lets go of each one that the others make up for.
PrecisionLoss::Remedy findRemedy(const ImportedModel& imported, const Trials& trials, const Nodes& ranked,
                                 double budget) {
  const auto first = [&](size_t count) {
    Nodes kept(ranked.begin(), ranked.begin() + static_cast<ptrdiff_t>(count));
    const double error = trials.errorKeeping(kept);
    return PrecisionLoss::Remedy{std::move(kept), error};
  };
  imported.progress("choosing nodes to keep in f32");
  PrecisionLoss::Remedy best = first(ranked.size());
  if (!(best.relativeError <= budget)) return best;
  for (size_t fewest = 0; fewest < best.keepF32.size();) {
    const size_t count = (fewest + best.keepF32.size()) / 2;
    PrecisionLoss::Remedy tried = first(count);
    if (tried.relativeError <= budget) {
      best = std::move(tried);
    } else {
      fewest = count + 1;
    }
  }
  for (size_t i = best.keepF32.size(); i-- > 0;) {
    Nodes fewer = best.keepF32;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
    if (const double error = trials.errorKeeping(fewer); error <= budget) best = {std::move(fewer), error};
  }
  return best;
}

}  // namespace

std::vector<std::string> roundedNodes(mlir::ModuleOp module) {
  llvm::SetVector<std::string, Nodes, std::set<std::string>> nodes;
  module.walk([&](mlir::Operation* op) {
    if (isRounded(op)) nodes.insert_range(ww::nodeNames(op));
  });
  return nodes.takeVector();
}

bool overflowsHalf(ww::FusionOp fusion, std::span<const Tensor> operands) {
  for (mlir::Operation& op : *fusion.getBody()) {
    if (!isRounded(&op)) continue;
    for (const mlir::Value operand : op.getOperands()) {
      if (ww::dataType(operand) != DataType::F16) continue;
      mlir::Value source = passes::sourceOf(operand);
      if (auto rounding = source.getDefiningOp<ww::CastOp>()) source = passes::sourceOf(rounding.getInput());
      const auto argument = mlir::dyn_cast<mlir::BlockArgument>(source);
      const auto overflows = [](double x) { return std::fabs(x) > formatOf(DataType::F16).largest; };
      if (argument && llvm::any_of(reference::toVector<double>(operands[argument.getArgNumber()]), overflows))
        return true;
    }
  }
  return false;
}

double relativeErrorOf(std::span<const Comparison> outputs) {
  double worst = 0;
  for (const Comparison& output : outputs)
    worst = std::max(worst, output.nonFiniteElements > 0 ? anything : output.relativeError);
  return worst;
}

void rankLayers(const ImportedModel& imported, std::span<const Tensor> truth, std::optional<double> budget,
                PrecisionLoss& loss) {
  const Trials trials(imported, truth);
  const auto nodes = [&] {
    Nodes list;
    for (const PrecisionLoss::Layer& layer : loss.layers) list.push_back(layer.node);
    return list;
  };
  for (const auto [number, layer] : llvm::enumerate(loss.layers)) {
    imported.progress("measuring each layer's error", number, loss.layers.size());
    Nodes others = nodes();
    std::erase(others, layer.node);
    layer.relativeError = trials.errorKeeping(others);
  }
  std::ranges::stable_sort(loss.layers, std::greater(), &PrecisionLoss::Layer::relativeError);
  if (!budget) return;
  Nodes& kept = loss.withinBudget.emplace(findRemedy(imported, trials, nodes(), *budget)).keepF32;
  kept.insert(kept.begin(), imported.options().keepF32.begin(), imported.options().keepF32.end());
}

}  // namespace warpweld::verifier
