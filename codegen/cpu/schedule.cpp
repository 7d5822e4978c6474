#include "codegen/cpu/schedule.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/cpu/threads.hpp"

namespace warpweld::cpu {

using contraction::ContractionSchedule;

std::vector<Schedule> candidates(const kernel::Kernel& kernel, const Machine& machine,
                                 const CompileOptions& options) {
  std::vector<Schedule> schedules;
  if (kernel.contraction) {
    llvm::append_range(schedules, contraction::candidates(kernel, machine, options));
  } else {
    for (StageSchedule schedule : stageCandidates(kernel)) {
      schedule.tasks *= ceilDiv(leastTasksPerThread * plannedThreads(options), StageSchedule().tasks);
      schedules.emplace_back(schedule);
    }
  }
  return schedules;
}

kernel::ScheduleSummary summaryOf(const Schedule& schedule, const kernel::Kernel& kernel) {
  if (const auto* stages = std::get_if<StageSchedule>(&schedule)) return {.text = describe(*stages, kernel)};
  const auto& tiled = std::get<ContractionSchedule>(schedule);
  const auto isWinograd = [](const contraction::ProblemSchedule& problem) {
    return std::holds_alternative<contraction::WinogradSchedule>(problem);
  };
  return {.text = describe(tiled, kernel),
          .winograd = llvm::any_of(tiled.problems, isWinograd),
          .operands = tiled.dotProduct == kernel::DotProduct::BF16 ? Precision::BF16 : Precision::F32};
}

std::vector<Nest> apply(kernel::Kernel& kernel, const Machine& machine, const Schedule& schedule) {
  if (const auto* stages = std::get_if<StageSchedule>(&schedule))
    return scheduleStages(kernel, machine, *stages);
  return contraction::apply(kernel, machine, std::get<ContractionSchedule>(schedule));
}

}  // namespace warpweld::cpu
