#include "codegen/gpu/schedule/schedule.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>
#include <set>

#include "codegen/kernel/clone.hpp"
#include "codegen/kernel/four_bits.hpp"

namespace warpweld::gpu {
namespace {

/// The ways in which candidates depart from the default, in the order in which they are listed.
std::vector<Variation> variations() {
  std::vector<Variation> list{{}};
  for (size_t rank = 1; rank < tuning::candidateTiles; ++rank) list.push_back({.tileRank = rank});
  for (const int64_t stages : tuning::otherStages) list.push_back({.stages = stages});
  list.insert(list.end(),
              {{.work = Variation::Work::Less}, {.work = Variation::Work::More}, {.otherKind = true}});
  for (const int threads : tuning::otherThreads) list.push_back({.threads = threads});
  return list;
}

/// A later choice depends on what the earlier ones make of the kernel, so they are tried on a copy.
Schedule choose(const kernel::Kernel& original, const Architecture& arch, const Variation& variation) {
  if (original.opaque) return {.anchor = chooseOpaque(original, variation), .threads = variation.threads};
  kernel::Kernel kernel = kernel::clone(original);
  readFourBits(kernel);
  Schedule schedule;
  if (kernel.contraction) {
    if (kernel.contraction->scores)
      return {.anchor = chooseAttention(kernel, arch, variation), .threads = tuning::threads};
    if (const std::optional<DepthwiseSchedule> depthwise = chooseDepthwise(kernel, variation))
      return {.anchor = *depthwise, .threads = variation.threads};
    if (const std::optional<GemmSchedule> gemm = chooseGemm(kernel, arch, variation))
      return {.anchor = *gemm, .threads = tuning::threads};
    schedule.anchor = AsReduction();
    expandContraction(kernel);
    simplifyLoops(kernel);
  }
  schedule.threads = variation.threads;
  for (const Stage& stage : kernel.stages)
    schedule.stages.push_back(chooseStage(kernel, stage, arch, variation));
  return schedule;
}

std::vector<KernelSource> writeLaunches(kernel::Kernel& kernel, const Schedule& schedule,
                                        const Architecture& arch) {
  if (const auto* opaque = std::get_if<OpaqueSchedule>(&schedule.anchor))
    return writeOpaque(kernel, *opaque, schedule.threads);
  if (const auto* depthwise = std::get_if<DepthwiseSchedule>(&schedule.anchor))
    return {writeDepthwise(kernel, *depthwise, arch, schedule.threads)};
  if (const auto* gemm = std::get_if<GemmSchedule>(&schedule.anchor)) return {writeGemm(kernel, *gemm, arch)};
  if (const auto* attention = std::get_if<AttentionSchedule>(&schedule.anchor))
    return {writeAttention(kernel, *attention, arch)};
  std::vector<KernelSource> launches;
  if (kernel.contraction) {
    expandContraction(kernel);
    simplifyLoops(kernel);
  }
  writeStages(kernel, kernel.stages, schedule.stages, arch, schedule.threads, launches);
  return launches;
}

}  // namespace

std::vector<Schedule> candidates(const kernel::Kernel& kernel, const Architecture& arch) {
  std::vector<Schedule> list;
  std::set<std::string> texts;
  for (const Variation& variation : variations()) {
    Schedule schedule = choose(kernel, arch, variation);
    if (texts.insert(summarize(schedule).text).second) list.push_back(std::move(schedule));
  }
  return list;
}

Schedule defaultSchedule(const kernel::Kernel& kernel, const Architecture& arch) {
  return choose(kernel, arch, {});
}

kernel::ScheduleSummary summarize(const Schedule& schedule) {
  kernel::ScheduleSummary summary;
  std::vector<std::string> launches;
  if (const auto* gemm = std::get_if<GemmSchedule>(&schedule.anchor)) {
    launches.push_back(describe(*gemm));
    summary.sumParts = nominalSize(gemm->splits);
    summary.operands = gemm->operands;
    summary.flushesSubnormals = gemm->unit != nullptr && gemm->unit->flushesSubnormals;
  } else if (const auto* attention = std::get_if<AttentionSchedule>(&schedule.anchor)) {
    launches.push_back(describe(*attention));
    for (const GemmSchedule* product : {&attention->scores, &attention->values}) {
      if (product->operands != Precision::F32) summary.operands = product->operands;
      summary.flushesSubnormals |= product->unit != nullptr && product->unit->flushesSubnormals;
    }
  } else if (const auto* depthwise = std::get_if<DepthwiseSchedule>(&schedule.anchor)) {
    launches.push_back(describe(*depthwise));
  } else if (const auto* opaque = std::get_if<OpaqueSchedule>(&schedule.anchor)) {
    launches.push_back(describe(*opaque));
  } else if (std::holds_alternative<AsReduction>(schedule.anchor)) {
    for (const StageSchedule& stage : schedule.stages) {
      for (const StageSchedule::Earlier& earlier : stage.earlier)
        summary.sumParts = std::max(summary.sumParts, nominalSize(earlier.split.parts));
    }
  }
  if (!schedule.stages.empty()) launches.push_back(describe(schedule.stages));
  summary.text = llvm::join(launches, "; then ");
  if (schedule.threads != tuning::threads)
    summary.text += std::format(", in blocks of {} threads", schedule.threads);
  return summary;
}

std::vector<KernelSource> apply(kernel::Kernel& kernel, const Schedule& schedule, const Architecture& arch) {
  readFourBits(kernel);
  std::vector<KernelSource> launches = writeLaunches(kernel, schedule, arch);
  passExtents(kernel, launches);
  return launches;
}

}  // namespace warpweld::gpu
