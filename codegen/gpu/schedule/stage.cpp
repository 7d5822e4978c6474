#include "codegen/gpu/schedule/stage.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <format>

namespace warpweld::gpu {
namespace {

void writeLoops(Writer& writer, const Stage& stage, const StageSchedule& schedule) {
  if (const auto* separable = std::get_if<SeparableSchedule>(&schedule.loops))
    return writeSeparable(writer, stage, *separable);
  const Stage plain = withoutLookups(stage);
  if (const auto* reduction = std::get_if<ReductionSchedule>(&schedule.loops))
    return writeReduction(writer, plain, *reduction);
  if (const auto* transpose = std::get_if<TransposeSchedule>(&schedule.loops))
    return writeTranspose(writer, plain, *transpose);
  const auto& map = std::get<MapSchedule>(schedule.loops);
  writeMap(writer, plain, map, describe(map));
}

}  // namespace

StageSchedule chooseStage(kernel::Kernel& kernel, Stage stage, const Architecture& arch,
                          const Variation& variation) {
  StageSchedule schedule;
  while (const std::optional<ReductionSplit> split = chooseSplit(stage, variation)) {
    Stage partial = splitReduction(kernel, stage, *split);
    schedule.earlier.push_back({*split, chooseStage(kernel, std::move(partial), arch, variation)});
  }
  if (const std::optional<SeparableSchedule> separable = chooseSeparable(kernel, stage, variation)) {
    schedule.loops = *separable;
    return schedule;
  }
  const Stage plain = withoutLookups(stage);
  if (const std::optional<ReductionSchedule> reduction = chooseReduction(plain, arch, variation)) {
    schedule.loops = *reduction;
  } else if (const std::optional<TransposeSchedule> transpose = chooseTranspose(plain, variation)) {
    schedule.loops = *transpose;
  } else {
    schedule.loops = chooseMap(plain, variation);
  }
  return schedule;
}

std::string describe(llvm::ArrayRef<StageSchedule> schedules) {
  std::string text;
  std::vector<std::string> lastLaunch;
  for (const StageSchedule& schedule : schedules) {
    for (const auto& [split, earlier] : schedule.earlier) {
      text += describe(llvm::ArrayRef(earlier));
      text += split.parts == 1 ? "; then " : std::format(", split {} ways; then ", describe(split.parts));
    }
    std::string loops = std::visit([](const auto& kind) { return describe(kind); }, schedule.loops);
    if (!llvm::is_contained(lastLaunch, loops)) lastLaunch.push_back(std::move(loops));
  }
  return text + llvm::join(lastLaunch, "; ");
}

void writeStages(kernel::Kernel& kernel, std::vector<Stage> stages, llvm::ArrayRef<StageSchedule> schedules,
                 const Architecture& arch, int threads, std::vector<KernelSource>& launches) {
  if (stages.size() != schedules.size())
    throw Error(ErrorKind::Internal,
                "the GPU kernel " + kernel.name + " was given another kernel's schedule");
  if (stages.empty()) return;
  for (const auto [stage, schedule] : llvm::zip(stages, schedules)) {
    std::vector<Stage> partials;
    for (const StageSchedule::Earlier& earlier : schedule.earlier)
      partials.push_back(splitReduction(kernel, stage, earlier.split));
    for (const auto [partial, earlier] : llvm::zip(partials, schedule.earlier))
      writeStages(kernel, {partial}, earlier.schedule, arch, threads, launches);
  }
  Writer writer(kernel, arch, threads);
  for (const auto [stage, schedule] : llvm::zip(stages, schedules)) writeLoops(writer, stage, schedule);
  launches.push_back(writer.finish());
}

}  // namespace warpweld::gpu
