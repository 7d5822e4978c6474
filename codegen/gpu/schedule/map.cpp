#include "codegen/gpu/schedule/map.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>

#include "codegen/kernel/loops.hpp"
#include "runtime/extent/saturating.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

struct InnerLoop {
  size_t axis = 0;
  /// Whether it saves a whole reduction, and so is not cut short to get more threads.
  bool savesReduction = false;
};

/// The axis that most of an element's work does not depend on, if there is one.
std::optional<InnerLoop> findInnerLoop(const Stage& stage) {
  const std::vector<Expr> nodes = kernel::reachable(rootsOf(stage));
  std::optional<InnerLoop> best;
  int64_t bestSaving = tuning::leastSaving - 1;
  for (const auto [axis, variable] : llvm::enumerate(stage.variables)) {
    if (variable == stage.variables.back() && variable.nominal() > tuning::longestInnermostLoop) continue;
    if (variable.nominal() == 1) continue;
    int64_t total = 0;
    int64_t saving = 0;
    bool savesReduction = false;
    for (const Expr node : nodes) {
      const bool isExtent = node.isSymbolic() && (node.op() == Op::Variable || node.variables().empty());
      if (node.operands().empty() || isExtent) continue;
      std::vector<Expr> inner = node.variables();
      std::erase_if(inner, [&](Expr other) { return llvm::is_contained(stage.variables, other); });
      const int64_t repeats = nominalCountOf(inner);
      total = saturating::add(total, repeats);
      // What is inside a reduction that stays in the loop is computed again all the same.
      if (node.dependsOn(variable) || repeats > 1) continue;
      saving = saturating::add(saving, 1);
      if (node.op() != Op::Reduce) continue;
      savesReduction = true;
      saving =
          saturating::add(saving, saturating::multiply(nominalCountOf(kernel::reductionOf(node).variables),
                                                       std::ssize(kernel::reachable(node))));
    }
    const double savedShare = static_cast<double>(saving) / static_cast<double>(std::max<int64_t>(total, 1));
    if (saving <= bestSaving || savedShare < tuning::leastSavedShare) continue;
    best = {axis, savesReduction};
    bestSaving = saving;
  }
  return best;
}

int64_t widestVector(const Stage& stage, const Variation& variation) {
  const bool reduces = !nodesOf(rootsOf(stage), Op::Reduce).empty();
  const int64_t fewest = reduces ? tuning::fewestForVectorLoops : tuning::fewestForVectors;
  // Without a reduction, vectors cost a small run next to nothing, so the largest run decides.
  const int64_t count = reduces ? nominalCountOf(stage.variables) : tripsOf(stage.variables).range().high;
  const bool isLarge = count >= variation.scaleSharers(fewest);
  return isLarge && variation.work != Variation::Work::Less ? vectorWidth(stage) : 1;
}

/// Makes a loop of `length` neighbouring values of `variable`, and leaves the stage with the rest of it.
Expr extractLoop(Stage& stage, Expr variable, const Extent& length) {
  kernel::Context& context = variable.context();
  const std::optional<Extent> loops = exactQuotient(variable.length(), length);
  const Expr outer = context.variable(variable.name(), loops ? *loops : ceilDiv(variable.length(), length));
  const Expr loop = loops ? context.variable(variable.name(), length)
                          : context.counter(variable.name(),
                                            min(variable.length() - outer * length, context.index(length)));
  llvm::replace(stage.variables, variable, outer);
  std::erase_if(stage.variables, [](Expr other) { return other.isConstant(); });
  kernel::Substitution substitution(variable, outer * length + loop);
  rewrite(stage, substitution);
  return loop;
}

void writePart(Writer& writer, const Stage& stage, Expr loop, const std::string& description,
               const Condition& condition) {
  const Extent count = tripsOf(stage.variables);
  const Expr block = writer.beginPart(ceilDiv(count, writer.threads()), description, condition);
  const Expr position = block * writer.threads() + writer.thread();
  writer.openIf(position < count);
  writer.openPinned();
  writer.bindAll(stage.variables, position);
  if (loop) writer.openLoop(loop);
  writer.store(stage.stores);
}

}  // namespace

MapSchedule chooseMap(const Stage& stage, const Variation& variation) {
  const int64_t widest = widestVector(stage, variation);
  const Extent last = stage.variables.empty() ? 1 : stage.variables.back().length();
  const int64_t proved = Multiples().widthFor(last, widest);
  if (stage.variables.size() == 1 && proved < widest) return {.width = widest, .hasTail = true};
  const int64_t width = last.isConstant() ? proved : widest;
  const std::optional<InnerLoop> inner = findInnerLoop(stage);
  if (!inner || (width > 1 && inner->axis + 1 == stage.variables.size())) return {.width = width};

  const Extent extent = stage.variables[inner->axis].length();
  const int64_t vectors = nominalCountOf(stage.variables) / width;
  const int64_t wanted = variation.scaleWork(std::max(vectors / tuning::enoughThreads, tuning::usualLoop));
  const int64_t length =
      extent.isConstant() ? largestDivisor(extent.fixed(), wanted) : variation.scaleWork(tuning::usualLoop);
  const bool staysWhole = inner->savesReduction || length < variation.scaleWork(tuning::shortestLoop);
  return {.width = width, .loopAxis = inner->axis, .loopLength = staysWhole ? extent : length};
}

std::string describe(const MapSchedule& schedule) {
  std::string text =
      schedule.width == 1 ? "a thread an element" : std::format("vectors of {}", schedule.width);
  if (schedule.hasTail) text += "; a tail";
  if (schedule.loopLength != 1)
    text += std::format(", in a loop of {} that shares the rest", describe(schedule.loopLength));
  return text;
}

void writeMap(Writer& writer, const Stage& stage, const MapSchedule& schedule, const std::string& description,
              const Condition& condition) {
  const int64_t width = schedule.width;
  const Extent last = stage.variables.empty() ? 1 : stage.variables.back().length();
  if (schedule.hasTail) {
    const Extent whole = floorDiv(last, width) * width;
    if (whole != 0)
      writePart(writer, wholeVectors(stage, width), {}, describe(MapSchedule{.width = width}), condition);
    writePart(writer, kernel::restrictStage(stage, stage.variables[0], whole, last), {}, "a tail", condition);
    return;
  }
  const bool divides = condition.known.widthFor(last, width) == width;
  for (const Condition& part : condition.splitBy(divides ? Multiples() : Multiples{{last}, width})) {
    Stage rest = wholeVectors(stage, part.known.widthFor(last, width));
    Expr loop;
    if (schedule.loopLength != 1)
      loop = extractLoop(rest, stage.variables.at(schedule.loopAxis), schedule.loopLength);
    writePart(writer, rest, loop, description, part);
  }
}

}  // namespace warpweld::gpu
