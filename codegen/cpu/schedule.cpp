#include "codegen/cpu/schedule.hpp"

#include <deque>

#include "codegen/cpu/schedule/stage.hpp"

namespace warpweld::cpu {

Nest scheduleStages(kernel::Kernel& kernel, const Machine& machine) {
  std::deque<StageScheduler> stages;
  for (const kernel::Stage& stage : kernel.stages) {
    std::vector<kernel::Stage> parts = stages.emplace_back(kernel, machine, stage).cutAtBorders();
    if (!parts.empty()) stages.pop_back();
    for (kernel::Stage& part : parts) stages.emplace_back(kernel, machine, std::move(part));
  }
  // Each stage has a run of the tasks.
  std::vector<int64_t> ends{0};
  for (StageScheduler& stage : stages) ends.push_back(ends.back() + stage.plan());
  const bool isSmall =
      std::ssize(stages) == ends.back() && std::ranges::all_of(stages, &StageScheduler::isSmall);
  Nest nest{kernel.context->variable("task", isSmall ? 1 : ends.back())};
  for (size_t i = 0; i < stages.size(); ++i) {
    const int64_t count = ends[i + 1] - ends[i];
    const kernel::Expr task = isSmall ? nest.task : nest.task - ends[i];
    append(nest.body, when(within(task, count), stages[i].build(clamp(task, 0, count - 1))));
  }
  return nest;
}

}  // namespace warpweld::cpu
