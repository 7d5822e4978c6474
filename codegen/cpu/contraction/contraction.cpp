#include "codegen/cpu/contraction/contraction.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "codegen/cpu/contraction/dot_products.hpp"
#include "codegen/cpu/threads.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/zero_point.hpp"

namespace warpweld::cpu::contraction {
namespace {

using Kind = kernel::Contraction::Kind;
using DotProduct = std::optional<kernel::DotProduct>;
using ProblemSchedules = std::vector<ProblemSchedule>;

/// Whether both sides are contiguous along the sum, and one is so thin that no tile would be reused.
/// Plain reductions, with lanes along the sum, then read everything once and in order.
bool isDotProducts(const Machine& machine, const Problem& problem) {
  if (!problem.hasOneTap() || problem.depth() < vectorLanes(machine, problem.type()) ||
      loadStride(problem.input, problem.channel) != 1 || loadStride(problem.weight, problem.channel) != 1)
    return false;
  return problem.filter.isConstant() ||
         (isAtLeast(2, tripsOf(problem.outputs())) && !problem.hasConstantWeights);
}

ProblemSchedules tiledCandidates(const Machine& machine, int64_t threads, Problem problem,
                                 DotProduct product) {
  mergeAxes(problem);
  ProblemSchedules candidates;
  if (product) {
    packWords(problem, *product, nullptr);
  } else if (!problem.isSampled()) {
    llvm::append_range(candidates, depthwiseCandidates(machine, threads, problem));
  }
  // Where a depthwise schedule suits, the best direct one is the only other that is worth a try.
  const std::vector<DirectSchedule> direct = directCandidates(machine, threads, problem);
  candidates.insert(candidates.end(), direct.begin(), candidates.empty() ? direct.end() : direct.begin() + 1);
  return candidates;
}

/// For each form of the phases, the schedules that give every phase its first candidate, its second, and so
/// on.
std::vector<ContractionSchedule> transposedCandidates(const Machine& machine, int64_t threads,
                                                      const Problem& problem, DotProduct product) {
  std::vector<ContractionSchedule> candidates;
  for (const PhaseForm form : phaseCandidates(machine, problem)) {
    std::vector<ProblemSchedules> ofPhases;
    size_t count = 1;
    Problem whole = problem;
    if (form == PhaseForm::FromPlanes) {
      readFromPlanes(whole, [](Expr value, const Exprs& loops) {
        return load(value.type(), /*buffer=*/0, positionOf(loops));
      });
    }
    for (const Problem& phase : splitPhases(whole, form, /*temporary=*/0).problems)
      count =
          std::max(count, ofPhases.emplace_back(tiledCandidates(machine, threads, phase, product)).size());
    for (size_t rank = 0; rank < count; ++rank) {
      ContractionSchedule& schedule =
          candidates.emplace_back(ContractionSchedule{.phases = form, .dotProduct = product});
      for (const ProblemSchedules& own : ofPhases)
        schedule.problems.push_back(own[std::min(rank, own.size() - 1)]);
    }
  }
  if (candidates.empty() && !product) candidates.push_back({.problems = {StageSchedule()}});
  return candidates;
}

void addLaunches(Launches& launches, Problem problem, const ProblemSchedule& schedule, DotProduct product) {
  if (const auto* winograd = std::get_if<WinogradSchedule>(&schedule))
    return apply(launches, std::move(problem), *winograd);
  mergeAxes(problem);
  if (product) packWords(problem, *product, &launches.kernel());
  if (const auto* direct = std::get_if<DirectSchedule>(&schedule))
    return apply(launches, std::move(problem), *direct);
  apply(launches, std::move(problem), std::get<DepthwiseSchedule>(schedule));
}

/// The share of a direct conv's products that is left once it skips the dilated taps that lie in the padding.
/// A symbolic side may be short, so there a wide dilation is taken to leave only the middle tap.
double shareLeftByDilation(const Problem& problem) {
  double share = 1;
  for (const Axis& axis : problem.axes) {
    if (axis.dilation == 1) continue;
    const bool mayBeShort = axis.output.isSymbolic() && axis.dilation > tuning::smallDilation;
    const double outside =
        mayBeShort ? 1 : static_cast<double>(axis.low) / static_cast<double>(axis.output.nominal());
    share *= 1 - std::clamp(outside, 0.0, 1.0) * 2 / 3;
  }
  return share;
}

/// The schedules that multiply one element at a time, or else those that use `product`.
std::vector<ContractionSchedule> candidatesWith(DotProduct product, const kernel::Kernel& kernel,
                                                const Machine& machine, const CompileOptions& options) {
  const Problem problem = problemOf(kernel, product.has_value());
  const int64_t threads = plannedThreads(options);
  if (kernel.contraction->kind == Kind::TransposedConv)
    return transposedCandidates(machine, threads, problem, product);

  ProblemSchedules schedules = tiledCandidates(machine, threads, problem, product);
  if (!product && isDotProducts(machine, problem)) schedules.insert(schedules.begin(), StageSchedule());
  if (!product && kernel.contraction->kind == Kind::Conv &&
      !llvm::is_contained(options.disabledPasses, "winograd")) {
    const std::vector<WinogradSchedule> winograd = winogradCandidates(machine, threads, problem);
    // Its sums are in f32, and those of a direct conv in bf16 take half the time.
    const double share = tuning::winogradShare * (dotProductsFor(kernel, machine).empty() ? 1 : 0.5);
    const bool pays = !winograd.empty() && winograd.front().cost < directCost(machine, problem) * share *
                                                                       shareLeftByDilation(problem);
    schedules.insert(pays ? schedules.begin() : schedules.end(), winograd.begin(), winograd.end());
  }
  std::vector<ContractionSchedule> candidates;
  for (const ProblemSchedule& schedule : schedules)
    candidates.push_back({.problems = {schedule}, .dotProduct = product});
  return candidates;
}

}  // namespace

std::vector<ContractionSchedule> candidates(const kernel::Kernel& kernel, const Machine& machine,
                                            const CompileOptions& options) {
  std::vector<ContractionSchedule> list = candidatesWith(std::nullopt, kernel, machine, options);
  std::vector<ContractionSchedule> inWords;
  for (const kernel::DotProduct product : dotProductsFor(kernel, machine))
    llvm::append_range(inWords, candidatesWith(product, kernel, machine, options));
  if (inWords.empty()) return list;
  list.resize(1);
  const bool isDirect = llvm::any_of(list.front().problems, [](const ProblemSchedule& schedule) {
    return std::holds_alternative<DirectSchedule>(schedule);
  });
  list.insert(isDirect ? list.begin() : list.end(), inWords.begin(), inWords.end());
  return list;
}

std::string describe(const ContractionSchedule& schedule, const kernel::Kernel& kernel) {
  const auto describeOne = [&]<typename One>(const One& one) {
    if constexpr (std::same_as<One, StageSchedule>) {
      return cpu::describe(one, kernel);
    } else {
      return describe(one);
    }
  };
  std::vector<std::string> parts;
  if (schedule.phases)
    parts.emplace_back(
        std::array{"a conv for each phase", "a conv for each phase, from planes", "phases as filters"}.at(
            static_cast<size_t>(*schedule.phases)));
  for (const ProblemSchedule& problem : schedule.problems) {
    std::string text = std::visit(describeOne, problem);
    if (!llvm::is_contained(parts, text)) parts.push_back(std::move(text));
  }
  return llvm::join(parts, " | ") +
         (schedule.dotProduct ? "; " + std::string(describe(*schedule.dotProduct)) : "");
}

std::vector<Nest> apply(kernel::Kernel& kernel, const Machine& machine, const ContractionSchedule& schedule) {
  Launches launches(kernel, machine);
  if (const auto* plain =
          schedule.phases ? nullptr : std::get_if<StageSchedule>(&schedule.problems.front())) {
    expandContraction(kernel);
    launches.add(kernel.stages, *plain);
    std::vector<Nest> nests = launches.take();
    nests.back().isAuxiliary = false;
    return nests;
  }
  if (schedule.dotProduct) takeZeroPoint(kernel);
  Problem problem = problemOf(kernel, schedule.dotProduct.has_value());
  // Auxiliary launches are scheduled through this kernel, and must see it as one without a contraction.
  kernel.contraction.reset();
  if (schedule.phases == PhaseForm::FromPlanes)
    readFromPlanes(problem,
                   [&](Expr value, const Exprs& loops) { return launches.materialize(value, loops); });
  Phases phases = schedule.phases
                      ? splitPhases(problem, *schedule.phases, static_cast<int>(kernel.buffers.size()))
                      : Phases{.problems = {problem}};
  if (phases.temporaryElements != 0) launches.addTemporary(problem.type(), phases.temporaryElements);
  for (const auto [phase, own] : llvm::zip_equal(phases.problems, schedule.problems))
    addLaunches(launches, std::move(phase), own, schedule.dotProduct);
  if (!phases.epilogue.empty()) launches.add(std::move(phases.epilogue));
  return launches.take();
}

}  // namespace warpweld::cpu::contraction
