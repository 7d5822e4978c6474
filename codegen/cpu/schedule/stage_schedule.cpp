#include "codegen/cpu/schedule/stage_schedule.hpp"

#include <deque>
#include <format>

#include "codegen/cpu/schedule/channel_sampler.hpp"
#include "codegen/cpu/schedule/planes.hpp"
#include "codegen/cpu/schedule/stage.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "codegen/kernel/loops.hpp"

namespace warpweld::cpu {
namespace {

/// The properties of a kernel that decide which schedule parameters affect it.
struct Traits {
  bool hasSeveralLoops = false;
  bool reduces = false;
  /// Whether the kernel reads at positions that come from data, as a sampler or a gather does.
  bool samples = false;
  bool samplesManyChannels = false;
};

/// The stage's loop over the channels that it samples, if there are enough for vectors.
kernel::Expr manyChannelsOf(const kernel::Stage& stage) {
  const kernel::Expr channel = channelsOf(stage);
  return channel && channel.extent() >= tuning::fewestSampledChannels ? channel : kernel::Expr();
}

Traits traitsOf(const kernel::Kernel& kernel) {
  Traits traits{.reduces = kernel.contraction.has_value()};
  for (const kernel::Stage& stage : kernel.stages) {
    traits.hasSeveralLoops |= stage.variables.size() > 1;
    traits.samplesManyChannels |= static_cast<bool>(manyChannelsOf(stage));
    for (const kernel::Expr node : kernel::reachable(rootsOf(stage))) {
      traits.reduces |= node.op() == kernel::Op::Reduce;
      traits.samples |= node.op() == kernel::Op::Cast && node.type() == kernel::Type::Index;
    }
  }
  return traits;
}

Nest nestOf(kernel::Kernel& kernel, const Machine& machine, const StageSchedule& schedule,
            llvm::ArrayRef<kernel::Stage> plain, llvm::ArrayRef<ChannelSampler> samplers) {
  std::deque<StageScheduler> stages;
  for (const kernel::Stage& stage : plain) {
    std::vector<kernel::Stage> parts = stages.emplace_back(kernel, machine, schedule, stage).cutAtBorders();
    if (!parts.empty()) stages.pop_back();
    for (kernel::Stage& part : parts) stages.emplace_back(kernel, machine, schedule, std::move(part));
  }
  // Each stage gets a consecutive range of the tasks.
  Extents ends{0};
  for (StageScheduler& stage : stages) ends.push_back(ends.back() + stage.plan());
  for (const ChannelSampler& sampler : samplers) ends.push_back(ends.back() + sampler.tasks());
  const bool isSmall = samplers.empty() && ends.back() == std::ssize(stages) &&
                       std::ranges::all_of(stages, &StageScheduler::isSmall);
  Nest nest{kernel.context->variable("task", isSmall ? 1 : ends.back())};
  for (size_t i = 0; i + 1 < ends.size(); ++i) {
    const Extent count = ends[i + 1] - ends[i];
    const kernel::Expr task = isSmall ? nest.task : nest.task - ends[i];
    const kernel::Expr own = clamp(task, 0, count - 1);
    append(nest.body, when(within(task, count), i < stages.size() ? stages[i].build(own)
                                                                  : samplers[i - stages.size()].build(own)));
  }
  return nest;
}

}  // namespace

std::vector<StageSchedule> stageCandidates(const kernel::Kernel& kernel) {
  const Traits traits = traitsOf(kernel);
  std::vector<StageSchedule> candidates{{}};
  if (traits.hasSeveralLoops) candidates.push_back({.vectorLoopRank = 1});
  if (traits.reduces) candidates.push_back({.mostRegisters = 1});
  if (traits.samples) {
    candidates.push_back({.stripLength = 1024, .pointsPerBlock = 16});
    candidates.push_back({.prefetches = false});
  }
  if (traits.samplesManyChannels) candidates.push_back({.transposes = false});
  candidates.push_back({.tasks = 256});
  return candidates;
}

std::string describe(const StageSchedule& schedule, const kernel::Kernel& kernel) {
  const Traits traits = traitsOf(kernel);
  std::string text = std::format("loops: vectors along the {} loop",
                                 schedule.vectorLoopRank == 0 ? "cheapest" : "second cheapest");
  if (traits.reduces) text += std::format(", at most {} wide in registers", schedule.mostRegisters);
  if (traits.samples) {
    text += std::format("; strips of {} pixels or blocks of {} points, {}prefetched", schedule.stripLength,
                        schedule.pointsPerBlock, schedule.prefetches ? "" : "not ");
  }
  if (traits.samplesManyChannels)
    text += schedule.transposes ? "; planes interleaved where that pays" : "; planes read in place";
  return text + std::format("; aiming at {} tasks", schedule.tasks);
}

std::vector<Nest> scheduleStages(kernel::Kernel& kernel, const Machine& machine,
                                 const StageSchedule& schedule) {
  std::vector<kernel::Stage> copies;
  std::vector<kernel::Stage> plain;
  std::vector<ChannelSampler> samplers;
  for (const kernel::Stage& stage : kernel.stages) {
    const kernel::Expr channel = schedule.transposes ? manyChannelsOf(stage) : kernel::Expr();
    const int64_t covered =
        channel ? ChannelSampler::cover(kernel, machine, stage, channel, copies, samplers) : 0;
    if (covered == 0)
      plain.push_back(stage);
    else if (covered < channel.extent())
      plain.push_back(restrictStage(stage, channel, covered, channel.extent()));
  }
  std::vector<Nest> nests;
  if (!copies.empty()) nests.push_back(scheduleCopies(kernel, machine, copies));
  nests.push_back(nestOf(kernel, machine, schedule, plain, samplers));
  return nests;
}

Nest scheduleCopies(kernel::Kernel& kernel, const Machine& machine, llvm::ArrayRef<kernel::Stage> copies) {
  Nest nest = nestOf(kernel, machine, {}, copies, {});
  nest.isAuxiliary = true;
  return nest;
}

}  // namespace warpweld::cpu
