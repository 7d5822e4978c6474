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

void writeInPatches(Writer& writer, const Stage& stage, Expr loop, int64_t width,
                    const std::string& description, const Condition& condition) {
  const int64_t height = writer.threads() / width;
  const Expr y = stage.variables.end()[-2];
  const Expr x = stage.variables.back();
  std::vector<Expr> patches = stage.variables;
  patches.end()[-2] = writer.context().variable("patch", ceilDiv(y.length(), height));
  patches.back() = writer.context().variable("patch", ceilDiv(x.length(), width));
  writer.bindAll(patches, writer.beginPart(tripsOf(patches), description, condition));
  const Expr row = patches.end()[-2] * height + floorDiv(writer.thread(), width);
  const Expr column = patches.back() * width + floorMod(writer.thread(), width);
  writer.openIf((row < y.length()) & (column < x.length()));
  writer.openPinned();
  writer.bind(y, row);
  writer.bind(x, column);
  if (loop) writer.openLoop(loop);
  writer.store(stage.stores);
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

/// Whether the last two axes that the schedule leaves to threads are the rows and columns of a sampler.
bool suitsPatches(const Stage& stage, const MapSchedule& schedule, int threads) {
  std::vector<Expr> axes = stage.variables;
  const bool lastIsLoop = schedule.loopLength != 1 && schedule.loopAxis + 1 == axes.size();
  if (lastIsLoop && schedule.loopLength == axes.back().length()) axes.pop_back();
  if (schedule.width > 1 || axes.size() < 2 ||
      (schedule.loopLength != 1 && schedule.loopAxis < axes.size() && schedule.loopAxis + 2 >= axes.size()))
    return false;
  const Expr y = axes.end()[-2];
  const Expr x = axes.back();
  return x.nominal() >= 2 * tuning::patchWidth && y.nominal() >= 2 * threads / tuning::patchWidth &&
         llvm::any_of(nodesOf(rootsOf(stage), Op::Load),
                      [&](Expr load) { return followsData(load, x) && followsData(load, y); });
}

MapSchedule chooseThreadsWork(const Stage& stage, const Variation& variation) {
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
  if (countsByteChannels(rootsOf(stage), stage.variables[inner->axis]))
    return {.width = width, .loopAxis = inner->axis, .loopLength = extent, .unrollsLoop = true};
  return {.width = width, .loopAxis = inner->axis, .loopLength = staysWhole ? extent : length};
}

}  // namespace

MapSchedule chooseMap(const Stage& stage, const Variation& variation) {
  MapSchedule schedule = chooseThreadsWork(stage, variation);
  if (!variation.otherKind && suitsPatches(stage, schedule, variation.threads))
    schedule.patchWidth = tuning::patchWidth;
  return schedule;
}

std::string describe(const MapSchedule& schedule) {
  std::string text =
      schedule.width == 1 ? "a thread an element" : std::format("vectors of {}", schedule.width);
  if (schedule.hasTail) text += "; a tail";
  if (schedule.loopLength != 1)
    text += std::format(", in a loop of {} that shares the rest", describe(schedule.loopLength));
  if (schedule.patchWidth > 0) text += ", in patches";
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
    if (schedule.unrollsLoop) {
      rest = unroll(rest, stage.variables.at(schedule.loopAxis), schedule.loopLength.fixed());
    } else if (schedule.loopLength != 1) {
      loop = extractLoop(rest, stage.variables.at(schedule.loopAxis), schedule.loopLength);
    }
    if (schedule.patchWidth > 0) {
      writeInPatches(writer, rest, loop, schedule.patchWidth, description, part);
    } else {
      writePart(writer, rest, loop, description, part);
    }
  }
}

}  // namespace warpweld::gpu
