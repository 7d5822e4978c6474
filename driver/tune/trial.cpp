#include "driver/tune/trial.hpp"

#include "compiler/ir/graph.hpp"
#include "driver/compile/compile.hpp"
#include "runtime/plan/pinned_sizes.hpp"

namespace warpweld::tuner {

Trial::Trial(const Subject& subject, const pipeline::TunedSchedules& choices)
    : subject_(subject),
      imported_(subject.model, subject.options, subject.inputSets.front()),
      code_(imported_, hooksFor(choices), {.symbolic = subject.symbolic}) {
  const pipeline::CompiledGraph& compiled = code_.compiled();
  for (const pipeline::CompiledFusion& fusion : compiled.fusions) {
    const std::string key = keyOf(fusion);
    if (key.empty()) continue;
    Kernel& kernel = kernels_[key];
    kernel.name = offers_[fusion.op].name;
    kernel.candidates = offers_[fusion.op].candidates;
    kernel.schedule = fusion.schedule.text;
    llvm::append_range(kernel.nodes, ww::nodeNames(fusion.op));
  }
  for (const NamedTensors& inputs : subject.inputSets) {
    Run& run = runs_.emplace_back();
    if (runs_.size() == 1) {
      run.plan = compiled.plan;
    } else if (code_.symbolic()) {
      run.plan = instantiate(*code_.symbolic(), pipeline::signatureFor(subject.model, inputs));
    }
    if (!run.plan) continue;
    run.executable = pipeline::load(run.plan, subject.options);
    for (const Port& port : run.plan->inputs) run.inputs.push_back(inputs[port.name]);
    run.outputs.resize(run.plan->outputs.size());
  }
}

pipeline::Hooks Trial::hooksFor(const pipeline::TunedSchedules& choices) {
  const auto noteKey = [this, machine = pipeline::machineFor(subject_.options)](ww::FusionOp fusion,
                                                                                kernel::Kernel& kernel) {
    if (subject_.hooks.afterLowering) subject_.hooks.afterLowering(fusion, kernel);
    offers_[fusion] = {pipeline::scheduleKey(kernel, machine), kernel.name};
  };
  const auto choose = [this, &choices](ww::FusionOp fusion,
                                       std::span<const kernel::ScheduleSummary> candidates) {
    Offer& offer = offers_[fusion];
    for (const kernel::ScheduleSummary& candidate : candidates) {
      if (!llvm::is_contained(offer.candidates, candidate.text)) offer.candidates.push_back(candidate.text);
    }
    const size_t position = choices.positionAmong(offer.key, candidates);
    changed_ = position == 0 ? "" : offer.key;
    return position;
  };
  // Passes follow a kernel only if pinning a symbol has started the compilation again.
  const auto noteRestart = [this](std::string_view /*pass*/, mlir::ModuleOp /*module*/) {
    if (pinnedBy_.empty()) pinnedBy_ = changed_;
  };
  return {.afterPass = noteRestart,
          .afterLowering = noteKey,
          .chooseSchedule = choose,
          .tuned = std::make_shared<const pipeline::TunedSchedules>()};
}

std::string Trial::keyOf(const pipeline::CompiledFusion& fusion) const {
  return fusion.schedule.text.empty() ? "" : offers_.at(fusion.op).key;
}

std::vector<double> Trial::Run::stepSeconds() {
  const auto provide = [this](size_t position, const Port& port) {
    Tensor& output = outputs[position];
    if (!output.defined() || output.shape() != port.shape) output = Tensor::allocate(port.type, port.shape);
    return output;
  };
  std::vector<double> seconds;
  if (plan->stepwise) {
    try {
      executable->runStepwise({.inputs = inputs, .provide = provide, .stepSeconds = &seconds});
    } catch (const OtherSize&) {
      throw Error(ErrorKind::InvalidInput, "the inputs give another size from the data than the code is for");
    }
    return seconds;
  }
  std::vector<const void*> read;
  for (const Tensor& input : inputs) read.push_back(input.rawData());
  std::vector<void*> written;
  for (const auto [position, port] : llvm::enumerate(plan->outputs))
    written.push_back(provide(position, port).mutableRawData());
  executable->run(read, written, &seconds);
  return seconds;
}

KernelTimes Trial::time(size_t inputSet) {
  const std::vector<double> seconds = runs_.at(inputSet).stepSeconds();
  const pipeline::CompiledGraph& compiled = code_.compiled();
  const auto& madeUp = subject_.hooks.madeUpSeconds;
  KernelTimes times;
  for (const pipeline::CompiledFusion& fusion : compiled.fusions) {
    double& sum = times[keyOf(fusion)];
    for (size_t step = fusion.firstStep; step < fusion.firstStep + fusion.launches.size(); ++step)
      sum += madeUp ? madeUp(compiled.launches->at(step), inputSet) : seconds.at(step);
  }
  return times;
}

}  // namespace warpweld::tuner
