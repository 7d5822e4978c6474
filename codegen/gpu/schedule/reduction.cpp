#include "codegen/gpu/schedule/reduction.hpp"

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <format>

#include "codegen/gpu/wide_access.hpp"
#include "runtime/extent/symbols.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

using kernel::Reduction;

int64_t powerOfTwoAbove(int64_t number) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(number)));
}

Extent lengthOf(Expr reduction) { return tripsOf(kernel::reductionOf(reduction).variables); }
int64_t nominalLengthOf(Expr reduction) { return nominalCountOf(kernel::reductionOf(reduction).variables); }

/// The reduction's variable along which its largest operand lies, if there is one.
Expr contiguousVariable(Expr node) {
  const Reduction reduction = kernel::reductionOf(node);
  const std::vector<Expr> loads = nodesOf(reduction.terms, Op::Load);
  int64_t largest = 0;
  for (const Expr load : loads) largest = std::max(largest, nominalCountOf(load.variables()));
  for (const Expr load : loads) {
    for (const Expr variable : reduction.variables) {
      if (nominalCountOf(load.variables()) == largest && variable.nominal() >= 4 &&
          isContiguous(load, variable))
        return variable;
    }
  }
  return {};
}

/// The positions among `nodes`, the stage's reductions, of those that several threads could share.
std::vector<size_t> sharablePositions(const Stage& stage, llvm::ArrayRef<Expr> nodes) {
  std::vector<size_t> positions;
  for (const auto [position, node] : llvm::enumerate(nodes)) {
    const bool lengthVaries =
        llvm::any_of(kernel::reductionOf(node).variables, [](Expr variable) { return variable.isCounted(); });
    const int64_t shortest = contiguousVariable(node) ? tuning::shortestAlong : tuning::shortestAcross;
    if (!lengthVaries && dependsOnlyOn(node, stage.variables) && nominalLengthOf(node) >= shortest)
      positions.push_back(position);
  }
  return positions;
}

std::vector<Expr> nodesAt(llvm::ArrayRef<Expr> nodes, llvm::ArrayRef<size_t> positions) {
  std::vector<Expr> chosen;
  for (const size_t position : positions) chosen.push_back(nodes[position]);
  return chosen;
}

/// The terms at one position of the reduction's loops, with the contiguous variable innermost.
llvm::SmallVector<Expr> termsAt(Expr node, Expr position) {
  Reduction reduction = kernel::reductionOf(node);
  const Expr innermost = contiguousVariable(node);
  std::ranges::stable_partition(reduction.variables, [&](Expr variable) { return variable != innermost; });
  const Extents extents = kernel::lengthsOf(reduction.variables);
  kernel::Substitution substitution;
  for (const auto [variable, digit] : llvm::zip(reduction.variables, kernel::delinearize(position, extents)))
    substitution.set(variable, digit);
  for (Expr& term : reduction.terms) term = substitution(term);
  return reduction.terms;
}

/// How many neighbouring terms a lane should take at once.
int64_t widthOf(Expr node, const Multiples& known) {
  const Expr variable = contiguousVariable(node);
  if (variable == Expr() || nominalLengthOf(node) < tuning::shortestForVectorTerms) return 1;
  return known.widthFor(variable.length(), vectorWidth(kernel::reductionOf(node).terms, variable));
}

/// What a reduction over one symbolic axis needs in order to take its terms in wider vectors.
Multiples wantedBy(Expr node) {
  const Extent length = lengthOf(node);
  if (length.isConstant() || kernel::reductionOf(node).variables.size() > 1) return {};
  const int64_t width = widthOf(node, {{length}, widestAccessBytes});
  return width > widthOf(node, {}) ? Multiples{{length}, width} : Multiples();
}

int64_t lanesAcrossMemory(int64_t turns, int64_t rows, int threads) {
  const bool manyTeams = rows >= tuning::manyResults || turns < tuning::shortAcross;
  return threads / std::min(powerOfTwoAbove(rows), manyTeams ? tuning::manyTeams : tuning::fewTeams);
}

int64_t lanesAlongMemory(int64_t turns, int64_t rows, int threads, int warpSize) {
  int64_t lanes = std::min<int64_t>(powerOfTwoAbove(turns), warpSize);
  for (; lanes < threads; lanes *= 2) {
    const bool isFull = rows * lanes >= tuning::enoughThreads;
    const int64_t leastTurns = isFull ? tuning::leastTurnsWhenFull : tuning::leastTurnsWhileIdle;
    if (turns < 2 * lanes * leastTurns) break;
  }
  return lanes;
}

/// A block's threads as teams of `lanes`.
struct Teams {
  int64_t lanes = 1;
  /// The distance between the threads of neighbouring lanes: 1, or the number of teams.
  int64_t laneStride = 1;
};

/// Leaves the whole team's result in each of its threads.
void combine(Writer& writer, const Teams& teams, Expr node, const std::string& total) {
  const Op combiner = kernel::reductionOf(node).combiner;
  const int64_t end = teams.lanes * teams.laneStride;
  int64_t mask = teams.laneStride;
  auto merge = [&](const std::string& other) {
    const std::string name = writer.freshName("t");
    writer.line(std::format("const {} {} = {};", spell(node.type()), name, other));
    writer.line(std::format("{} = {};", total, spellBinary(combiner, node.type(), total, name)));
  };
  for (; mask < std::min<int64_t>(end, writer.arch().warpSize); mask *= 2)
    merge(std::format("ww_shuffle_xor({}, {})", total, mask));
  if (mask == end) return;

  writer.reuseShared(0);
  const std::string parts = writer.nameOf(writer.addShared("parts", node.type(), writer.threads()));
  writer.line(std::format("{}[thread] = {};", parts, total));
  writer.barrier();
  // The shuffles have left one result in each warp of the team.
  const std::string first = std::format("thread & {}", (writer.threads() - 1) & ~(end - mask));
  writer.line(std::format("{} = {}[{}];", total, parts, first));
  for (int64_t other = mask; other < end; other += mask)
    merge(std::format("{}[({}) + {}]", parts, first, other));
  writer.barrier();
}

void shareReduction(Writer& writer, const Teams& teams, Expr node, Expr lane, int64_t widest) {
  const int64_t width = writer.known().widthFor(lengthOf(node), widest);
  const Reduction whole = kernel::reductionOf(node);
  const Expr identity = identityOf(writer.context(), whole.combiner, node.type());
  const Expr turn = writer.context().variable("k", floorDiv(lengthOf(node), width));
  Reduction share{whole.combiner, identity, {turn}};
  for (int64_t i = 0; i < width; ++i) llvm::append_range(share.terms, termsAt(node, turn * width + i));
  const std::string total = writer.reducePartial(reduce(share), lane);
  combine(writer, teams, node, total);
  if (whole.initial != identity)
    writer.line(std::format("{} = {};", total,
                            spellBinary(whole.combiner, node.type(), total, writer.value(whole.initial))));
  writer.define(node, total);
}

void writePart(Writer& writer, const Stage& stage, const ReductionSchedule& schedule,
               const Condition& condition) {
  const std::vector<Expr> all = nodesOf(rootsOf(stage), Op::Reduce);
  std::vector<Expr> nodes;
  for (const auto& shared : schedule.cooperative) nodes.push_back(all.at(shared.position));
  const auto [rowVariables, columnVariables] = partitionByUse(stage.variables, nodes);
  const Extent rows = tripsOf(rowVariables);
  const int64_t rowsEachBlock = writer.threads() / schedule.lanes;
  const Teams teams{schedule.lanes, schedule.interleaved ? rowsEachBlock : 1};

  const Expr block =
      writer.beginPart(ceilDiv(rows, rowsEachBlock) * schedule.slices, describe(schedule), condition);
  const Expr thread = writer.thread();
  const Expr lane =
      teams.laneStride == 1 ? floorMod(thread, teams.lanes) : floorDiv(thread, teams.laneStride);
  const Expr team =
      teams.laneStride == 1 ? floorDiv(thread, teams.lanes) : floorMod(thread, teams.laneStride);
  const Expr row = floorDiv(block, schedule.slices) * rowsEachBlock + team;
  // A team without a row repeats the last one, since every thread has to reach the shuffles.
  writer.bindAll(rowVariables, min(row, writer.context().index(rows - 1)));
  for (const auto [node, shared] : llvm::zip(nodes, schedule.cooperative))
    shareReduction(writer, teams, node, lane, shared.width);
  writer.openIf(row < rows);
  const Expr laneAmongSlices = floorMod(block, schedule.slices) * teams.lanes + lane;
  writeShared(writer, {columnVariables, stage.stores}, laneAmongSlices, schedule.slices * teams.lanes,
              schedule.width);
}

}  // namespace

std::optional<ReductionSchedule> chooseReduction(const Stage& stage, const Architecture& arch,
                                                 const Variation& variation) {
  const std::vector<Expr> all = nodesOf(rootsOf(stage), Op::Reduce);
  const std::vector<size_t> positions = sharablePositions(stage, all);
  if (positions.empty()) return std::nullopt;
  const std::vector<Expr> nodes = nodesAt(all, positions);
  const auto [rowVariables, columnVariables] = partitionByUse(stage.variables, nodes);
  const int64_t rows = nominalCountOf(rowVariables);
  const Expr longest = *std::ranges::max_element(nodes, {}, nominalLengthOf);
  const bool acrossMemory = contiguousVariable(longest) == Expr();

  // Threads that work alone read neighbouring addresses too if the reduction goes across memory.
  const bool aloneByDefault = acrossMemory && rows >= tuning::enoughThreads / 2;
  const bool aloneIsViable =
      columnVariables.empty() && nominalLengthOf(longest) <= tuning::longestForOneThread;
  const bool alone = variation.otherKind ? !aloneByDefault && aloneIsViable : aloneByDefault;
  if (alone) return std::nullopt;

  ReductionSchedule schedule{.interleaved = acrossMemory, .wanted = wantedBy(longest)};
  for (const size_t position : positions)
    schedule.cooperative.push_back({position, widthOf(all[position], schedule.wanted)});
  const int64_t turns = nominalLengthOf(longest) / widthOf(longest, schedule.wanted);
  const int64_t lanes = acrossMemory ? lanesAcrossMemory(turns, rows, variation.threads)
                                     : lanesAlongMemory(turns, rows, variation.threads, arch.warpSize);
  schedule.lanes = std::min<int64_t>(variation.scaleSharers(lanes), variation.threads);
  const Extent leastEachSlice = max(lengthOf(longest), schedule.lanes * tuning::leastElementsEachLane);
  const Extent slices = floorDiv(tripsOf(columnVariables), leastEachSlice);
  if (nominalSize(slices) > 1) schedule.slices = max(slices, 1);
  schedule.width = sharedWidth({columnVariables, stage.stores}, nominalSize(schedule.slices) * schedule.lanes,
                               schedule.wanted);
  return schedule;
}

std::string describe(const ReductionSchedule& schedule) {
  return std::format("{} lanes a reduction", schedule.lanes);
}

void writeReduction(Writer& writer, const Stage& stage, const ReductionSchedule& schedule) {
  for (const Condition& condition : Condition().splitBy(schedule.wanted))
    writePart(writer, stage, schedule, condition);
}

std::optional<ReductionSplit> chooseSplit(const Stage& stage, const Variation& variation) {
  const std::vector<Expr> all = nodesOf(rootsOf(stage), Op::Reduce);
  const std::vector<size_t> positions = sharablePositions(stage, all);
  const int64_t rows = nominalCountOf(partitionByUse(stage.variables, nodesAt(all, positions)).first);
  for (const size_t position : positions) {
    const int64_t results = nominalCountOf(all[position].variables());
    const int64_t length = nominalLengthOf(all[position]);
    // Guards may have narrowed a symbolic length to less than its nominal size.
    const bool isLong = length > 2 * tuning::termsEachBlock &&
                        provedRange(lengthOf(all[position])).high > 2 * tuning::termsEachBlock;
    if (results < tuning::enoughBlocks && isLong) {
      const Extent parts = min(ceilDiv(lengthOf(all[position]), tuning::termsEachBlock), tuning::mostParts);
      const Extent room = floorDiv(tuning::mostPartialResults, max(tripsOf(all[position].variables()), 1));
      return ReductionSplit{position, max(min(variation.scaleSharers(parts), room), 1)};
    }
    if (results < rows && length > tuning::longestRepeated) return ReductionSplit{position, 1};
  }
  return std::nullopt;
}

Stage splitReduction(kernel::Kernel& kernel, Stage& stage, const ReductionSplit& split) {
  kernel::Context& context = *kernel.context;
  const Expr node = nodesOf(rootsOf(stage), Op::Reduce).at(split.position);
  const Reduction whole = kernel::reductionOf(node);
  const Expr identity = identityOf(context, whole.combiner, node.type());
  const Extent length = lengthOf(node);
  const Extent parts = split.parts;
  const Expr part = context.variable("part", parts);
  // The parts are whole vectors, and what they leave over is reduced beside their results. Of a symbolic
  // length they leave at least one term, since loads may be hoisted out of that loop.
  const Extent shared = length.isConstant() ? length : length - 1;
  const Expr step = context.variable("k", parts == 1 ? length : floorDiv(floorDiv(shared, parts), 4) * 4);
  const Reduction partial{whole.combiner, identity, {step}, termsAt(node, part * step.length() + step)};
  Expr initial = whole.initial;
  if (const Extent covered = parts * step.length(); covered != length) {
    const Expr rest = context.variable("k", length - covered);
    initial = kernel::reduce({whole.combiner, initial, {rest}, termsAt(node, rest + covered)});
  }

  std::vector<Expr> rows = partitionByUse(stage.variables, node).first;
  Expr index = part;
  for (const Expr row : rows) index = index * row.length() + row;
  const int buffer = kernel.addBuffer(kernel::Buffer::Kind::Temporary, node.type(), parts * tripsOf(rows));
  if (parts != 1) rows.insert(rows.begin(), part);
  Stage earlier{std::move(rows), {{buffer, index, reduce(partial)}}};

  const Expr again = context.variable("part", parts);
  const Expr stored = load(node.type(), buffer, kernel::Substitution(part, again)(index));
  kernel::Substitution combined(node, kernel::reduce({whole.combiner, initial, {again}, {stored}}));
  rewrite(stage, combined);
  return earlier;
}

}  // namespace warpweld::gpu
