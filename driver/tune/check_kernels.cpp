#include "driver/tune/check_kernels.hpp"

#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"
#include "driver/verify/compare.hpp"
#include "driver/verify/guarded_runner.hpp"
#include "driver/verify/lone_fusion.hpp"
#include "driver/verify/report/pattern.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/plan/stepwise.hpp"

namespace warpweld::tuner {
namespace {

using verifier::GuardedKernelRunner;

/// Runs a trial's kernels one by one. The reference is slow, so it computes only the kernels that are to be
/// checked.
class KernelWalk {
 public:
  KernelWalk(const Trial& trial, std::set<std::string> keys)
      : trial_(trial), plan_(trial.code().compiled().plan), unchecked_(std::move(keys)) {
    for (const pipeline::CompiledFusion& fusion : trial.code().compiled().fusions)
      fusions_[fusion.op] = &fusion;
    if (plan_->stepwise) {
      steps_.emplace(*plan_, *plan_->stepwise);
    } else {
      runner_ = runnerFor(plan_, trial.imported().arguments());
    }
  }

  std::set<std::string> run() {
    try {
      walk(ww::mainFunction(trial_.code().module()).front(), trial_.imported().arguments());
    } catch (const AllChecked&) {
      return passed_;
    }
    return passed_;
  }

 private:
  /// Ends the walk, which may be inside loops.
  struct AllChecked : std::exception {};

  std::unique_ptr<GuardedKernelRunner> runnerFor(std::shared_ptr<const Plan> plan,
                                                 std::span<const Tensor> inputs) const {
    return std::make_unique<GuardedKernelRunner>(std::move(plan), trial_.imported().options(), inputs,
                                                 GuardedEdge::End, verifier::poison);
  }

  std::vector<Tensor> walk(mlir::Block& block, std::span<const Tensor> arguments) {
    return reference::runBlock(block, arguments, std::bind_front(&KernelWalk::evaluate, this));
  }

  std::vector<Tensor> evaluate(mlir::Operation* op, std::span<const Tensor> operands) {
    throwIfStopped();
    if (unchecked_.empty()) throw AllChecked();
    const pipeline::CompiledFusion* fusion = fusions_.lookup(op);
    if (fusion == nullptr) return reference::evaluate(op, operands);
    if (!steps_) {
      std::vector<Tensor> results = runKernel(*fusion, operands);
      runner_->store(*fusion, results);
      return results;
    }
    if (auto loop = mlir::dyn_cast_if_present<ww::LoopOp>(ww::opaqueIn(fusion->op))) {
      return reference::iterate(loop, operands, [&](std::span<const Tensor> inputs) {
        return walk(ww::bodyOf(loop).front(), inputs);
      });
    }
    const std::optional<verifier::LoneFusion> lone =
        verifier::isolateFusion(plan_, steps_->valuesFor(trial_.code().dataValues()), *fusion, operands);
    if (!lone) return reference::evaluate(op, operands);
    runner_ = runnerFor(lone->plan, lone->inputs);
    return runKernel(lone->fusion, operands);
  }

  /// Gives the kernel's results, or the reference's where those are at hand or the kernel fails.
  std::vector<Tensor> runKernel(const pipeline::CompiledFusion& fusion, std::span<const Tensor> operands) {
    GuardedKernelRunner::Outcome outcome = runner_->run(fusion);
    const std::string key = trial_.keyOf(fusion);
    bool isRight = outcome.failure.empty();
    if (unchecked_.erase(key) == 0)
      return isRight ? std::move(outcome.results) : reference::evaluate(fusion.op, operands);

    std::vector<verifier::Bounded> exact;
    for (const Tensor& operand : operands) exact.push_back({.value = operand});
    std::vector<Tensor> results;
    for (const verifier::Bounded& expected :
         verifier::evaluateBounded(fusion.op, exact, verifier::arithmeticOf(fusion.schedule))) {
      isRight = isRight && verifier::compare("", outcome.results[results.size()], expected.value,
                                             {.each = expected.error})
                                   .verdict == Verdict::Match;
      results.push_back(expected.value);
    }
    if (isRight) passed_.insert(key);
    return results;
  }

  const Trial& trial_;
  std::shared_ptr<const Plan> plan_;
  llvm::DenseMap<mlir::Operation*, const pipeline::CompiledFusion*> fusions_;
  std::optional<StepwisePlan> steps_;
  /// For the whole plan, or for the latest fusion of a stepwise one.
  std::unique_ptr<GuardedKernelRunner> runner_;
  std::set<std::string> unchecked_;
  std::set<std::string> passed_;
};

}  // namespace

std::set<std::string> checkKernels(const Trial& trial, std::set<std::string> keys) {
  return KernelWalk(trial, std::move(keys)).run();
}

}  // namespace warpweld::tuner
