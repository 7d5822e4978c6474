#include "codegen/cpu/contraction/direct.hpp"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "codegen/cpu/contraction/packing.hpp"
#include "codegen/cpu/contraction/sampled.hpp"
#include "codegen/cpu/contraction/staging.hpp"
#include "codegen/cpu/contraction/tiling.hpp"
#include "codegen/cpu/lanes.hpp"
#include "codegen/cpu/schedule/symbolic_loop.hpp"
#include "codegen/cpu/schedule/vectorize.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;
using kernel::Substitution;

/// Makes the epilogue's loop over `row` prefetch what it will read and write `distance` rows later. Loads of
/// the buffer `skipped` get no prefetch.
void prefetchNextTile(Block& epilogue, Expr row, int64_t distance, int skipped) {
  Substitution later(row, row + distance);
  Substitution loads([&](Expr node) {
    const bool streams =
        node.op() == Op::Load && node.integer() != skipped && node.dependsOn(row) && laneOf(node);
    return streams ? prefetch(node, static_cast<int>(node.integer()), later(node.operand(0))) : node;
  });
  for (Statement& statement : epilogue) {
    kernel::Store& store = statement.store;
    store.value = prefetch(loads(store.value), store.buffer, later(store.index));
  }
}

/// Builds the loop nest of a DirectSchedule.
class Direct {
 public:
  Direct(Launches& launches, Problem problem, const DirectSchedule& schedule)
      : launches_(&launches),
        problem_(std::move(problem)),
        schedule_(schedule),
        givenAxes_(problem_.axes),
        overPixels_(schedule.lanes == Lanes::Pixels),
        tileLength_(schedule.tilePixels()),
        order_{problem_.group, problem_.filter, {}, schedule.tileFilters()} {}

  void addLaunches() {
    const Blocks blocks(problem_, tileLength_, schedule_.blockPixels, schedule_.blockRows);
    if (schedule_.inputCopy == InputCopy::Whole)
      stageWhole(*launches_, problem_, schedule_.layout, overPixels_ ? tileLength_ : 1);
    if (problem_.sampledChannels > 1 && schedule_.layout == Layout::ChannelsLast)
      interleaveImage(*launches_, problem_);
    const Expr task = context().variable("task", problem_.group.length() * blocks.count() * panelTasks());
    const auto [group, block, panel] = splitTask(task, blocks.count());
    task_ = task;
    group_ = group;
    walk_ = blocks.walk(block);

    Block body;
    reader_ = [this](Expr channel, llvm::ArrayRef<Expr> at) { return problem_.inputAt(group_, channel, at); };
    if (schedule_.inputCopy == InputCopy::Window)
      reader_ =
          stageWindow(*launches_, problem_, {task, group, walk_.origin, blocks.extents(), walk_.covered},
                      schedule_.layout, body);
    orderSteps();
    if (schedule_.packsWeights) packed_.emplace(*launches_, problem_, order_, schedule_.expandsWeights);
    // The next task takes the next panel, or the next group's only one.
    const bool changesPanels = schedule_.streamsWeights || (takesGroupsInTurn() && order_.panels() == 1);
    if (changesPanels && packed_ && packed_->buffer() && !problem_.channel.isSymbolic())
      planPrefetch(block, blocks, panel);
    const llvm::ArrayRef<Expr> tiles = walk_.loops;
    const llvm::ArrayRef<Expr> none;
    const auto computePanel = [&](Expr at, int64_t width, Expr loop) {
      return loops(schedule_.keepsPanels ? tiles : none, computeTile(at, width, loop));
    };
    append(body, loops(schedule_.keepsPanels ? none : tiles,
                       forPanels(context(), problem_.filter.length(), order_.width,
                                 schedule_.streamsWeights ? panel : Expr(), computePanel)));
    launches_->add({task, std::move(body)});
  }

 private:
  kernel::Context& context() const { return problem_.context(); }
  Extent panelTasks() const { return schedule_.streamsWeights ? order_.panels() : 1; }

  /// Whether neighbouring tasks take the groups of one block, since those share its pixels' cache lines.
  bool takesGroupsInTurn() const {
    const int64_t pixelStride = std::abs(loadStride(problem_.input, problem_.axes.back().input));
    return !schedule_.streamsWeights && !problem_.group.isConstant() && !problem_.hasOneTap() &&
           std::abs(loadStride(problem_.input, problem_.group)) < pixelStride;
  }

  /// The group, block and panel of a task.
  std::array<Expr, 3> splitTask(Expr task, const Extent& blocks) const {
    const Extent groups = problem_.group.length();
    if (schedule_.streamsWeights && schedule_.panelsOutermost) {
      const auto parts = kernel::delinearize(task, {groups, panelTasks(), blocks});
      return {parts[0], parts[2], parts[1]};
    }
    if (takesGroupsInTurn()) {
      const auto parts = kernel::delinearize(task, {blocks, groups, 1});
      return {parts[1], parts[0], parts[2]};
    }
    const auto parts = kernel::delinearize(task, {groups, blocks, panelTasks()});
    return {parts[0], parts[1], parts[2]};
  }

  /// The pixel of a tile's row, or of its lane. Past the end of a symbolic axis, lanes read the padding of
  /// the input's copy.
  Expr pixelAt(Expr offset) const { return walk_.position.back() + offset; }

  Expr inputOf(Expr offset) const {
    Exprs coordinates;
    for (const auto [axis, position] : llvm::zip_equal(problem_.axes, walk_.position))
      coordinates.push_back(axis.source(&axis == &problem_.axes.back() ? pixelAt(offset) : position));
    return reader_(problem_.channel, coordinates);
  }

  /// Puts the loops of the sum in the order of the input's memory, and decides whether to unroll the last.
  /// Neighbouring pixels broadcast the same elements at different taps, and unrolling those would keep the
  /// elements in registers that are needed for the sums.
  void orderSteps() {
    Exprs& steps = order_.steps = problem_.taps();
    steps.push_back(problem_.channel);
    const Expr input = inputOf(context().index(0));
    const auto stride = [&](Expr step) {
      return step.isConstant() ? INT64_MAX : std::abs(loadStride(input, step));
    };
    llvm::stable_sort(steps, [&](Expr a, Expr b) { return stride(a) > stride(b); });
    const Axis& axis = problem_.axes.back();
    const bool shares = !overPixels_ && axis.span(1) > axis.stride;
    if (shares && steps.back() == axis.tap && !problem_.channel.isConstant()) {
      llvm::erase(steps, problem_.channel);
      steps.push_back(problem_.channel);
    }
    if (steps.back().isSymbolic()) return;
    const int64_t extent = steps.back().extent();
    if (extent <= schedule_.mostUnrolledSteps && !(shares && steps.back() == axis.tap))
      unrolled_ = extent;
    else if (steps.back() == problem_.channel)
      unrolled_ = schedule_.channelsPerTurn;
  }

  void planPrefetch(Expr block, const Blocks& blocks, Expr panel) {
    const Extent tiles = blocks.sizes().product();
    const bool all = schedule_.streamsWeights && schedule_.panelsOutermost;
    const Extent passes = all ? blocks.count() * tiles : tiles;
    const int64_t used =
        passes.isConstant() ? passes.fixed() : std::min(nominalSize(passes), tuning::prefetchingPasses);
    const Expr pass = kernel::linearize(context(), walk_.loops, blocks.sizes()) + block * (all ? tiles : 0);
    prefetch_ = PanelPrefetch{.buffer = packed_.value().buffer().value(),
                              .next = (group_ * order_.panels() + panel + 1) * order_.panelSize(),
                              .pass = passes.isConstant() ? pass : clamp(pass, 0, used - 1),
                              .passes = used,
                              .step = positionOf(order_.steps),
                              .steps = volumeOf(order_.steps),
                              .width = order_.width};
  }

  /// Loads a weight that is not packed. The rows of such weights lie too far apart for the hardware
  /// prefetcher, so a problem with only one tile of pixels prefetches them.
  Expr weightInPlace(Expr filter) const {
    Substitution place(problem_.group, group_);
    place.set(problem_.filter, filter);
    const Expr weight = place(problem_.weight);
    if (overPixels_ || problem_.pixels() > tileLength_) return weight;
    return prefetch(weight, static_cast<int>(weight.integer()),
                    weight.operand(0) + tuning::weightRowsAhead * loadStride(weight, problem_.channel));
  }

  Exprs weightsOf(Expr panel, const Exprs& offsets, bool prefetches) const {
    Exprs weights;
    for (const Expr offset : offsets) {
      weights.push_back(packed_ ? packed_->at(group_, panel, offset)
                                : weightInPlace(panel * order_.width + offset));
    }
    if (prefetch_ && prefetches) prefetch_->attach(*launches_, weights);
    return weights;
  }

  /// Where the input of a tile is one run of memory, each step prefetches its share of the next tile's.
  void prefetchNextInput(Expr& first) const {
    if (overPixels_ || first.op() != Op::Load || problem_.axes.size() > 1 || problem_.channel.isSymbolic() ||
        problem_.pixels() == tileLength_ || loadStride(first, problem_.channel) != 1 ||
        loadStride(problem_.input, problem_.axes.back().input) != problem_.depth())
      return;
    const Expr start = first.operand(0) - problem_.channel;
    first = prefetch(first, static_cast<int>(first.integer()),
                     start + (problem_.channel + problem_.depth()) * tileLength_);
  }

  /// A new loop over the values of `step`, a tap or the channel. The loop skips taps that lie wholly in a
  /// wide padding of zeros.
  Axis::Taps loopFor(Expr step) const {
    for (const auto [axis, position] : llvm::zip_equal(givenAxes_, walk_.position)) {
      if (step == axis.tap && !step.isConstant() && problem_.padding == like(problem_.padding, 0) &&
          axis.low * tuning::widePaddingDivisor >= axis.input.nominal())
        return axis.tapsInside(position, &axis == &givenAxes_.back() ? tileLength_ : 1);
    }
    return {context().index(0), context().variable("k", step.length())};
  }

  /// The sums of a tile, row by row. Their variables are new, so that no other tile shares their loops.
  Exprs multiply(const Exprs& rows, const Exprs& vectors, int64_t unrolled) const {
    Substitution fresh;
    kernel::Reduction sum{Op::Add, like(problem_.accumulator, 0)};
    for (const Expr old : llvm::ArrayRef(order_.steps).drop_back(unrolled > 1 ? 1 : 0)) {
      const auto [first, variable] = loopFor(old);
      sum.variables.push_back(variable);
      fresh.set(old, first + variable);
    }
    const Expr last = order_.steps.back();
    if (unrolled > 1) sum.variables.push_back(context().variable("k", last.extent() / unrolled));
    Exprs sums;
    for (const Expr row : rows) {
      for (const Expr vector : vectors) {
        const Expr input = fresh(overPixels_ ? vector : row);
        const Expr weight = fresh(overPixels_ ? row : vector);
        if (unrolled > 1)
          sum.terms = unrolledProducts(problem_, input, weight, last, sum.variables.back());
        else
          sum.terms = {problem_.product(input, weight)};
        sums.push_back(reduce(sum));
      }
    }
    return sums;
  }

  /// The epilogue for the sum at `row` and `column` of a tile.
  Block finish(Expr panel, Expr row, Expr column, Expr sum) const {
    Exprs position = walk_.position;
    position.back() = pixelAt(overPixels_ ? column : row);
    const Expr filter = overPixels_ ? order_.columnAt(panel, row) : order_.firstColumn(panel) + column;
    return problem_.storesAt(group_, filter, position, sum);
  }

  /// The loop over those of a tile's `rows` rows that lie inside the result.
  Expr loopOverRows(int64_t rows) const {
    const Expr whole = overPixels_ ? problem_.filter : problem_.axes.back().output;
    if (!whole.isSymbolic() || rows == 1) return context().variable("row", rows);
    const Expr left = overPixels_ ? context().index(whole.length()) : whole.length() - walk_.position.back();
    return countTo(binary(Op::Min, left, rows), rows);
  }

  /// Rows of a tile that are summed together, in each turn of `loop`.
  struct Rows {
    Expr loop;
    Exprs offsets;
    bool isWholeTile = true;
  };

  /// A tile's rows lie at constant distances, so that one register addresses them all. A run with fewer
  /// pixels than a tile has takes them one by one instead.
  llvm::SmallVector<Rows, 2> rowsOf(int64_t count) const {
    Exprs offsets = registersOver(context(), count, 1);
    const Expr pixels = problem_.axes.back().output;
    if (overPixels_ || count == 1 || isAtLeast(pixels.length(), count))
      return {{context().index(0), offsets}};
    const Cover cover(pixels.length(), count);
    // `once` is 0. Adding it keeps the sums inside its loop.
    const Expr once = context().counter("whole", context().index(min(cover.vectors, 1)));
    for (Expr& offset : offsets) offset = offset + once;
    const Expr single = context().counter("row", context().index(cover.scalars));
    return {{once, offsets}, {single, {single}, /*isWholeTile=*/false}};
  }

  /// The loop that gives `use` each sum of `rows` by `columns`, with its row and column.
  Block forSums(Expr panel, const Rows& rows, const Exprs& columns,
                llvm::function_ref<Block(Expr row, Expr column, Expr sum)> use) const {
    Exprs inputs;
    for (const Expr offset : overPixels_ ? columns : rows.offsets) inputs.push_back(inputOf(offset));
    if (rows.isWholeTile) prefetchNextInput(inputs.front());
    const Exprs weights = weightsOf(panel, overPixels_ ? rows.offsets : columns, rows.isWholeTile);
    const int64_t unrolled = rows.isWholeTile ? unrolled_ : 1;
    const Exprs sums =
        overPixels_ ? multiply(weights, inputs, unrolled) : multiply(inputs, weights, unrolled);
    Block block;
    auto sum = sums.begin();
    for (const Expr row : rows.offsets) {
      for (const Expr column : columns) append(block, use(row, column, *sum++));
    }
    return loops(rows.loop, std::move(block));
  }

  Block computeTile(Expr panel, int64_t filters, Expr panelLoop) const {
    const int64_t lanes = launches_->lanes(problem_.type());
    const int64_t height = overPixels_ ? filters : tileLength_;
    const auto parts = rowsOf(height);
    const int64_t width = overPixels_ ? tileLength_ : filters;
    const Exprs columns = registersOver(context(), width, lanes);
    Block block;
    const Expr alongLanes = laneVariable(problem_, schedule_.lanes);
    if (!alongLanes.isSymbolic() && (height == 1 || schedule_.unrollsEpilogue)) {
      const auto finishSum = [&](Expr row, Expr column, Expr sum) { return finish(panel, row, column, sum); };
      for (const Rows& rows : parts) append(block, forSums(panel, rows, columns, finishSum));
      return block;
    }
    const int64_t pitch = std::ssize(columns) * lanes;
    const int buffer = launches_->addLocal(problem_.type(), height * pitch);
    const auto keep = [&](Expr row, Expr column, Expr sum) {
      return Block{{.store = {buffer, row * pitch + column, sum}}};
    };
    for (const Rows& rows : parts) append(block, forSums(panel, rows, columns, keep));
    Exprs written = walk_.loops;
    written.insert(written.end(), {task_, panelLoop});
    const Expr row = loopOverRows(height);
    const auto finishAt = [&](Expr column) {
      return finish(panel, row, column, load(problem_.type(), buffer, row * pitch + column, written));
    };
    Block epilogue;
    if (alongLanes.isSymbolic()) {
      epilogue = overVectors(context(), min(alongLanes.length(), pitch), lanes, finishAt);
    } else {
      // A math function is a long chain of steps, and those of a vector's registers overlap.
      const bool widens =
          problem_.type() == kernel::Type::F32 && hasMathFunction(rootsOf(problem_.stores), alongLanes);
      for (const Expr column :
           registersOver(context(), width, widens ? std::max(lanes, tuning::floatsPerCacheLine) : lanes))
        append(epilogue, finishAt(column));
      prefetchNextTile(epilogue, row, height, buffer);
    }
    append(block, loops(row, std::move(epilogue)));
    return block;
  }

  Launches* launches_;
  Problem problem_;
  DirectSchedule schedule_;
  /// The original axes with their padding, which `stageWhole` removes from `problem_`.
  std::vector<Axis> givenAxes_;
  bool overPixels_;
  /// The number of pixels in a tile.
  int64_t tileLength_;
  PanelOrder order_;
  /// The unroll factor of the sum's innermost loop.
  int64_t unrolled_ = 1;
  Expr task_;
  Expr group_;
  Blocks::Walk walk_;
  Reader reader_;
  std::optional<PackedWeights> packed_;
  std::optional<PanelPrefetch> prefetch_;
};

}  // namespace

void apply(Launches& launches, Problem problem, const DirectSchedule& schedule) {
  const Expr alongLanes = laneVariable(problem, schedule.lanes);
  std::optional<kernel::Stage> epilogue = launches.storeAlong(problem, alongLanes);
  Direct(launches, std::move(problem), schedule).addLaunches();
  if (epilogue) launches.add({std::move(*epilogue)});
}

}  // namespace warpweld::cpu::contraction
