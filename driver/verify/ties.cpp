#include "driver/verify/ties.hpp"

#include <cmath>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"

namespace warpweld::verifier {

using reference::toVector;

namespace {

/// The quantize that `value` is the result of, perhaps with the other sign. Else null.
mlir::Operation* quantizeBehind(mlir::Value value) {
  if (auto retyped = value.getDefiningOp<ww::BitcastOp>()) {
    if (auto flipped = retyped.getInput().getDefiningOp<ww::LogicalXorOp>()) value = flipped.getLhs();
  }
  return value.getDefiningOp<ww::QuantizeOp>();
}

bool followsQuantizeInKernel(mlir::Operation* op) {
  return mlir::isa<ww::FusionOp>(op->getParentOp()) &&
         *op->getBlock()->getOps<ww::QuantizeOp>().begin() != op;
}

}  // namespace

bool quantizes(mlir::Operation* op) {
  return op->walk([](ww::QuantizeOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

std::function<bool(int64_t, double)> isOnTie(std::span<const Tensor> operands, double tolerance) {
  // A value's error follows the size of what it was computed from, which is taken to be half of 8 bits'
  // range.
  constexpr double usualSteps = 128;
  return [tolerance, x = toVector<double>(operands[0]), scale = toVector<double>(operands[1]),
          zero = toVector<double>(operands[2])](int64_t position, double level) {
    const double steps = x[position] / scale[position];
    return std::isfinite(steps) &&
           std::fabs(level - zero[position] - steps) <= 0.5 + tolerance * (std::fabs(steps) + usualSteps);
  };
}

std::vector<Tensor> Levels::record(mlir::func::FuncOp function, std::span<const Tensor> arguments,
                                   const llvm::DenseMap<mlir::Operation*, std::vector<Tensor>>& computed) {
  llvm::DenseMap<mlir::Operation*, Tensor> fromTarget;
  const auto recording = [&](mlir::Operation* op, std::span<const Tensor> operands) {
    std::vector<Tensor> results = reference::evaluate(op, operands);
    if (!mlir::isa<ww::QuantizeOp>(op)) return results;
    const Tensor levels = fromTarget.lookup_or(op, results[0]);
    for (const std::string& node : ww::nodeNames(op))
      byNode_[node].push_back({levels, followsQuantizeInKernel(op) ? results[0] : levels});
    return results;
  };
  return reference::runBlock(
      function.front(), arguments, [&](mlir::Operation* op, std::span<const Tensor> operands) {
        auto fusion = mlir::dyn_cast<ww::FusionOp>(op);
        const std::vector<Tensor> theirs = computed.lookup(op);
        if (!fusion || !quantizes(op)) return theirs.empty() ? recording(op, operands) : theirs;
        // The levels that never leave the kernel are the reference's, on the target's operands.
        for (const auto [yielded, result] :
             llvm::zip(fusion.getBody()->getTerminator()->getOperands(), theirs))
          fromTarget[quantizeBehind(yielded)] = result;
        const std::vector<Tensor> own = reference::runBlock(*fusion.getBody(), operands, recording);
        return theirs.empty() ? own : theirs;
      });
}

std::optional<Levels::Recorded> Levels::closestTo(mlir::Operation* quantize, const Tensor& own) const {
  const std::vector<std::string> nodes = ww::nodeNames(quantize);
  const auto found = nodes.empty() ? byNode_.end() : byNode_.find(nodes.front());
  if (found == byNode_.end()) return {};
  const auto inOwnType = [&](const Tensor& recorded) {
    const double shift =
        reference::limitsOf<double>(own.type()).first - reference::limitsOf<double>(recorded.type()).first;
    std::vector<double> levels = toVector<double>(recorded);
    for (double& level : levels) level += shift;
    return levels;
  };
  const std::vector<double> wanted = toVector<double>(own);
  std::optional<Recorded> closest;
  int64_t mostEqual = -1;
  // A node may have several quantize ops.
  for (const auto& [recorded, unflipped] : found->second) {
    if (recorded.shape() != own.shape() || sizeOf(recorded.type()) != sizeOf(own.type())) continue;
    const std::vector<double> levels = inOwnType(recorded);
    int64_t equal = 0;
    for (const auto [level, other] : llvm::zip_equal(levels, wanted)) equal += level == other ? 1 : 0;
    if (equal <= mostEqual) continue;
    mostEqual = equal;
    closest = {reference::fromVector(own.type(), own.shape(), levels),
               reference::fromVector(own.type(), own.shape(), inOwnType(unflipped))};
  }
  return closest;
}

Levels::Truth Levels::truthOf(const ImportedModel& imported) const {
  Truth truth;
  const auto evaluateAndCompare = [&](mlir::Operation* op, std::span<const Tensor> operands) {
    std::vector<Tensor> results = reference::evaluate(op, operands);
    const auto theirs = mlir::isa<ww::QuantizeOp>(op) ? closestTo(op, results[0]) : std::nullopt;
    if (!theirs) return results;
    const auto allows =
        isOnTie(operands, usualTolerance(operands[0], imported.computedIn(op->getOperand(0))).relative);
    const std::vector<double> levels = toVector<double>(theirs->levels);
    const std::vector<double> unflipped = toVector<double>(theirs->unflipped);
    AdoptedElements adopted{.source = theirs->levels};
    for (const auto [position, own] : llvm::enumerate(toVector<double>(results[0]))) {
      const auto at = static_cast<int64_t>(position);
      if (own != levels[position] && (allows(at, levels[position]) || allows(at, unflipped[position])))
        adopted.positions.push_back(at);
    }
    truth.flipped += std::ssize(adopted.positions);
    if (!adopted.positions.empty()) truth.adoptions[op] = std::move(adopted);
    return results;
  };
  truth.outputs =
      computeWith(imported, imported.outputValues(), adopting(truth.adoptions, evaluateAndCompare));
  return truth;
}

}  // namespace warpweld::verifier
