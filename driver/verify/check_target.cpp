// Between the imported graph and the target's outputs lie four links, and each is checked on its own:
//
//   passes    the reference gives the same before and after them
//   codegen   each kernel gives what the reference gives for its fusion, on the reference's values
//   plan      each kernel's arguments are bound to the memory that holds its operands
//   runtime   a real run gives what the kernels give when they run one by one
//
// If all hold, the kernels are right. Whether the outputs are close is a second question, since a model can
// amplify rounding without limit.
//
// A stepwise plan has no memory until it runs. Its kernels are checked with the sizes that the reference
// finds, those of a loop in its first turns, and the last two links only by its outputs.

#include "driver/verify/check_target.hpp"

#include <format>

#include "compiler/ir/graph.hpp"
#include "compiler/reference/elements.hpp"
#include "compiler/reference/interpreter.hpp"
#include "compiler/reference/walk.hpp"
#include "driver/compile/compile.hpp"
#include "driver/verify/bounds/noise.hpp"
#include "driver/verify/bounds/rules.hpp"
#include "driver/verify/check_passes.hpp"
#include "driver/verify/guarded_runner.hpp"
#include "driver/verify/lone_fusion.hpp"
#include "driver/verify/precision_loss.hpp"
#include "driver/verify/report/pattern.hpp"
#include "driver/verify/target_code.hpp"
#include "runtime/plan/stepwise.hpp"

namespace warpweld::verifier {
namespace {

/// How many failing kernels keep their tensors and source.
constexpr int failuresKept = 4;
/// Differs from `poison`, so that a result that rightly equals one of them cannot hide behind both.
constexpr std::byte otherPoison{0x7b};

/// How many of a loop's turns each kernel of its body is checked in.
constexpr int turnsChecked = 2;

class TargetCheck {
 public:
  TargetCheck(const ImportedModel& imported, std::span<const Tensor> truth, const CheckSettings& settings)
      : imported_(imported),
        options_(imported.options()),
        truth_{{truth.begin(), truth.end()}},
        settings_(settings),
        code_(imported, settings.hooks, {.symbolic = settings.symbolic, .passesOnly = settings.passesOnly}),
        compiled_(code_.compiled()) {}

  VerifyReport run() {
    report_.pinned = code_.pinned();
    std::optional<std::vector<Tensor>> rewritten;
    if (!settings_.passesOnly) rewritten = checkKernels();
    PassCheck passes(imported_, truth_.outputs, settings_.hooks, code_.specialization());
    if (const auto pass = passes.wrongPass(code_.module(), std::move(rewritten)))
      report_.culprit = {.stage = *pass};
    truth_ = passes.truth();
    if (!settings_.passesOnly && !crashed_) compareOutputs(runWholeModel());
    report_.flippedTies = truth_.flipped;
    if (options_.precision != Precision::F32) notePrecisionLoss();
    return std::move(report_);
  }

 private:
  void notePrecisionLoss() {
    PrecisionLoss& loss = report_.precisionLoss.emplace(relativeErrorOf(report_.outputs));
    for (std::string& node : roundedNodes(code_.module())) loss.layers.push_back({std::move(node)});
    // An infinity that the model has in f32 too leaves the outputs as they should be.
    if (!firstOverflow_ || !report_.culprit || report_.culprit->stage != "tolerance") return;
    loss.firstOverflow = firstOverflow_;
    report_.culprit.reset();
    blame("precision", firstOverflow_);
  }

  void blame(std::string stage, std::optional<size_t> kernel = {}) {
    if (report_.culprit) return;
    report_.culprit = {.stage = std::move(stage), .kernel = kernel};
    if (kernel) report_.culprit->nodes = report_.kernels[*kernel].nodes;
  }

  /// Looks through a concat that its operands' kernels write in place.
  void addProducers(mlir::Operation* op, std::vector<size_t>& producers) const {
    for (const mlir::Value operand : op->getOperands()) {
      if (auto concat = operand.getDefiningOp<ww::ConcatOp>()) addProducers(concat, producers);
      const auto producer = positions_.find(operand.getDefiningOp());
      if (producer != positions_.end() && !llvm::is_contained(producers, producer->second))
        producers.push_back(producer->second);
    }
  }

  void listKernels() {
    for (const pipeline::CompiledFusion& fusion : compiled_.fusions) {
      positions_[fusion.op] = report_.kernels.size();
      KernelCheck& check = report_.kernels.emplace_back();
      check.name = fusion.launches.empty() ? "empty" : compiled_.launches->at(fusion.firstStep).name;
      check.nodes = ww::nodeNames(fusion.op);
      addProducers(fusion.op, check.producers);
    }
  }

  /// Returns the reference's outputs for the graph after the passes, or none if it fails.
  std::vector<Tensor> checkKernels() {
    listKernels();
    mlir::Block& block = ww::mainFunction(code_.module()).front();
    std::optional<GuardedKernelRunner> runner;
    std::vector<Tensor> outputs;
    try {
      if (compiled_.plan->stepwise)
        return checkSteps(block, imported_.arguments(),
                          StepwisePlan(*compiled_.plan, *compiled_.plan->stepwise));
      runner.emplace(compiled_.plan, options_, imported_.arguments(), GuardedEdge::End, poison);
      outputs = reference::runBlock(
          block, imported_.arguments(), [&](mlir::Operation* op, std::span<const Tensor> operands) {
            if (!positions_.contains(op)) return reference::evaluate(op, operands);
            return checkKernel(positions_[op], compiled_.fusions[positions_[op]], operands, *runner);
          });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidInput) throw;
      // A pass may have made an index leave its range. If none did, the error stands.
      if (!interpretOrNothing(imported_, code_.module()).empty()) throw;
      crashed_ = true;
      return {};
    }
    for (size_t i = 0; i < outputs.size() && !crashed_; ++i) {
      if (compare("", runner->outputs()[i], outputs[i], {}).badElements > 0) blame("plan");
    }
    return outputs;
  }

  /// Runs the reference on a function of a stepwise plan, and checks its kernels on the way.
  std::vector<Tensor> checkSteps(mlir::Block& block, std::span<const Tensor> arguments,
                                 const StepwisePlan& steps) {
    return reference::runBlock(block, arguments, [&](mlir::Operation* op, std::span<const Tensor> operands) {
      if (!positions_.contains(op)) return reference::evaluate(op, operands);
      const size_t position = positions_[op];
      if (auto loop = mlir::dyn_cast_if_present<ww::LoopOp>(ww::opaqueIn(compiled_.fusions[position].op))) {
        return reference::iterate(loop, operands, [&](std::span<const Tensor> inputs) {
          return checkSteps(ww::bodyOf(loop).front(), inputs, steps);
        });
      }
      if (timesChecked_[position] == turnsChecked || report_.kernels[position].verdict == Verdict::Mismatch)
        return reference::evaluate(op, operands);
      const std::optional<LoneFusion> lone = isolateFusion(
          compiled_.plan, steps.valuesFor(code_.dataValues()), compiled_.fusions[position], operands);
      if (!lone) return reference::evaluate(op, operands);
      ++timesChecked_[position];
      GuardedKernelRunner runner(lone->plan, options_, lone->inputs, GuardedEdge::End, poison);
      std::vector<Tensor> results = checkKernel(position, lone->fusion, operands, runner);
      // Keeping a runner until the next is made keeps the code loaded.
      lastRunner_ = std::make_unique<GuardedKernelRunner>(lone->plan, options_, lone->inputs,
                                                          GuardedEdge::Start, otherPoison);
      if (!report_.culprit) noteFailure(position, lastRunner_->run(lone->fusion).failure);
      return results;
    });
  }

  void noteFailure(size_t position, const std::string& failure) {
    if (failure.empty() || report_.culprit) return;
    report_.kernels[position].failure = failure;
    report_.kernels[position].verdict = Verdict::Mismatch;
    crashed_ = true;
    keepEvidence(position);
    blame("codegen", position);
  }

  std::vector<Tensor> checkKernel(size_t position, const pipeline::CompiledFusion& fusion,
                                  std::span<const Tensor> operands, GuardedKernelRunner& runner) {
    imported_.progress("checking kernels", position, compiled_.fusions.size());
    KernelCheck& check = report_.kernels[position];
    check.results.clear();
    std::vector<Bounded> exact;
    for (const Tensor& operand : operands) exact.push_back({.value = operand});
    const std::vector<Bounded> expected = evaluateBounded(fusion.op, exact, arithmeticOf(fusion.schedule));

    const GuardedKernelRunner::Outcome outcome = runner.run(fusion);
    check.failure = outcome.failure;
    if (!outcome.failure.empty()) {
      check.verdict = Verdict::Mismatch;
      crashed_ = true;
    }
    for (size_t i = 0; i < outcome.results.size(); ++i) {
      check.results.push_back(compareResult(i, outcome.results[i], expected[i]));
      check.verdict = std::max(check.verdict, check.results.back().verdict);
    }
    if (check.verdict == Verdict::Mismatch) {
      const std::string binding = runner.findWrongBinding(fusion, operands);
      if (!binding.empty()) check.failure = binding;
      blame(binding.empty() ? "codegen" : "plan", position);
    }
    if (!firstOverflow_ && overflowsHalf(fusion.op, operands)) firstOverflow_ = position;
    keepEvidence(position);

    std::vector<Tensor> results;
    for (const Bounded& result : expected) results.push_back(result.value);
    runner.store(fusion, results);
    return results;
  }

  Comparison compareResult(size_t number, const Tensor& actual, const Bounded& expected) const {
    const std::string name = std::format("result {}", number);
    Comparison result =
        compare(name, actual, expected.value, settings_.overrides.applyTo({.each = expected.error}));
    if (result.verdict == Verdict::Match && !settings_.overrides.any()) {
      // A bound that is wide, because a floor or a tie may go either way, can hide a large difference.
      const Tolerance usual = usualTolerance(expected.value, expected.value.type());
      if (result.maxError > usual.absolute || result.uncheckedElements > 0) {
        const Comparison plain = compare(name, actual, expected.value, usual);
        if (plain.badElements > 0)
          result.verdict = plain.nonFiniteElements > 0 ? Verdict::Unchecked : Verdict::Rounding;
      }
    }
    return result;
  }

  /// Keeps the tensors and the source of the first few kernels that fail, and drops the others' tensors.
  void keepEvidence(size_t position) {
    KernelCheck& check = report_.kernels[position];
    const bool isKept = check.verdict == Verdict::Mismatch && ++failures_ <= failuresKept;
    for (Comparison& result : check.results) {
      if (!isKept || result.verdict != Verdict::Mismatch)
        result.actual = result.expected = result.tolerance.each = Tensor();
    }
    if (!isKept && !settings_.keepSources) return;
    check.source.clear();
    for (const kernel::Launch& launch : compiled_.fusions[position].launches)
      check.source += compiled_.source(launch.kernel);
  }

  /// Runs the kernels one by one, each on the results of those before it, now with the guard pages before
  /// their arguments. Gives the outputs, or none after a crash.
  std::vector<Tensor> runInChain() {
    GuardedKernelRunner runner(compiled_.plan, options_, imported_.arguments(), GuardedEdge::Start,
                               otherPoison);
    const bool hasLevels = quantizes(imported_.function());
    llvm::DenseMap<mlir::Operation*, std::vector<Tensor>> computed;
    for (size_t position = 0; position < compiled_.fusions.size(); ++position) {
      imported_.progress("running the model", position, compiled_.fusions.size());
      const GuardedKernelRunner::Outcome outcome = runner.run(compiled_.fusions[position]);
      noteFailure(position, outcome.failure);
      if (!outcome.failure.empty()) return {};
      runner.store(compiled_.fusions[position], outcome.results);
      if (hasLevels) computed[compiled_.fusions[position].op] = outcome.results;
    }
    if (hasLevels && !report_.culprit) {
      Levels levels;
      levels.record(ww::mainFunction(code_.module()), imported_.arguments(), computed);
      truth_ = levels.truthOf(imported_);
    }
    return runner.outputs();
  }

  /// A real run cannot be guarded, so it is made only once every kernel has behaved.
  std::vector<Tensor> runWholeModel() {
    if (compiled_.plan->stepwise) return report_.culprit ? std::vector<Tensor>() : runStepwise();
    std::vector<Tensor> chained = runInChain();
    if (report_.culprit) return chained;
    std::vector<const void*> inputs;
    for (const Tensor& input : imported_.arguments()) inputs.push_back(input.rawData());
    std::vector<Tensor> outputs;
    std::vector<void*> addresses;
    for (const Tensor& like : chained) {
      outputs.push_back(Tensor::allocate(like.type(), like.shape()));
      addresses.push_back(outputs.back().mutableRawData());
      std::fill_n(static_cast<std::byte*>(addresses.back()), like.size() * sizeOf(like.type()), poison);
    }
    pipeline::load(compiled_.plan, options_)->run(inputs, addresses, nullptr);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tolerance tolerance = usualTolerance(chained[i], chained[i].type());
      if (compare("", outputs[i], chained[i], tolerance).badElements > 0) blame("runtime");
    }
    return outputs;
  }

  std::vector<Tensor> runStepwise() {
    std::vector<Tensor> outputs(truth_.outputs.size());
    const auto provide = [&](size_t position, const Port& port) {
      const Tensor& output = outputs[position] = Tensor::allocate(port.type, port.shape);
      std::fill_n(static_cast<std::byte*>(output.mutableRawData()), output.size() * sizeOf(port.type),
                  poison);
      return output;
    };
    try {
      pipeline::load(compiled_.plan, options_)->runStepwise({imported_.arguments(), provide});
    } catch (const OtherSize&) {
      report_.warnings.emplace_back(
          "the outputs were not compared: rounding gave another size from the data than the code is for");
      return {};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidInput && error.kind() != ErrorKind::Device) throw;
      report_.warnings.push_back(
          std::format("the run failed, though the reference does not: {}", error.what()));
      blame("runtime");
      return {};
    }
    return outputs;
  }

  /// Compares the shapes of an output whose size depends on the data, which differ.
  void compareShapes(const std::string& name, mlir::Value value, const Tensor& output, const Tensor& truth) {
    const auto shapeOf = [](const Tensor& tensor) {
      return reference::fromVector(DataType::I64, {std::ssize(tensor.shape())}, tensor.shape());
    };
    Comparison& sizes =
        report_.outputs.emplace_back(compare("the shape of " + name, shapeOf(output), shapeOf(truth), {}));
    const Recomputed recomputed{.value = value, .reference = truth, .other = output};
    if (!report_.culprit && explainedByRounding(imported_, {&recomputed, 1})[0]) {
      sizes.verdict = Verdict::Rounding;
    } else {
      blame("runtime");
    }
  }

  /// The verdict on an output that has bad elements although every kernel is right.
  Verdict verdictOnAmplified(mlir::Value value, const Comparison& output) const {
    if (settings_.overrides.any()) return Verdict::Mismatch;
    const Verdict verdict = verdictIfExplained(output, settings_.stressed);
    if (verdict != Verdict::Unchecked) return verdict;
    // Each NaN or infinity has to follow from a value that has no error bound.
    const Recomputed recomputed{
        .value = value, .reference = output.expected, .other = output.actual, .tolerance = output.tolerance};
    return explainedByRounding(imported_, {&recomputed, 1}, truth_.adoptions)[0] ? verdict
                                                                                 : Verdict::Mismatch;
  }

  void compareOutputs(std::span<const Tensor> outputs) {
    const bool kernelsAreRight = !report_.culprit;
    const std::vector<std::string>& names = imported_.outputNames();
    const std::vector<mlir::Value> values = imported_.outputValues();
    const DataType asked =
        roundedNodes(code_.module()).empty() ? DataType::F64 : digitsOf(options_.precision);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].shape() != truth_.outputs[i].shape()) {
        if (compiled_.plan->stepwise) compareShapes(names[i], values[i], outputs[i], truth_.outputs[i]);
        continue;
      }
      const Tolerance usual =
          usualTolerance(truth_.outputs[i], lessPrecise(imported_.computedIn(values[i]), asked));
      Comparison& output = report_.outputs.emplace_back(
          compare(names[i], outputs[i], truth_.outputs[i], settings_.overrides.applyTo(usual)));
      if (output.verdict == Verdict::Match || !kernelsAreRight) continue;
      output.verdict = verdictOnAmplified(values[i], output);
      if (output.verdict == Verdict::Mismatch) blame("tolerance");
    }
  }

  const ImportedModel& imported_;
  const CompileOptions& options_;
  Levels::Truth truth_;
  const CheckSettings& settings_;
  TargetCode code_;
  const pipeline::CompiledGraph& compiled_;
  std::map<size_t, int> timesChecked_;
  std::unique_ptr<GuardedKernelRunner> lastRunner_;
  llvm::DenseMap<mlir::Operation*, size_t> positions_;
  std::optional<size_t> firstOverflow_;
  VerifyReport report_;
  int failures_ = 0;
  bool crashed_ = false;
};

}  // namespace

VerifyReport checkTarget(const ImportedModel& imported, std::span<const Tensor> truth,
                         const CheckSettings& settings) {
  const ActualExtents actual;
  return TargetCheck(imported, truth, settings).run();
}

bool isPass(const std::string& stage) {
  return stage != "codegen" && stage != "plan" && stage != "runtime" && stage != "tolerance" &&
         stage != "precision";
}

}  // namespace warpweld::verifier
