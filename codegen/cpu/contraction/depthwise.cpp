#include "codegen/cpu/contraction/depthwise.hpp"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <format>

#include "codegen/cpu/contraction/dot_products.hpp"
#include "codegen/cpu/contraction/packing.hpp"
#include "codegen/cpu/contraction/staging.hpp"
#include "codegen/cpu/contraction/tiling.hpp"
#include "codegen/cpu/threads.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;

/// Chooses how many pixels a tile has. The tile's sums, the inputs that later taps reuse and one weight must
/// all fit in registers.
int64_t chooseLength(const Machine& machine, const Axis& axis) {
  const int64_t total = axis.output.nominal();
  const int64_t perPixel = 1 + std::min<int64_t>(axis.stride, ceilDiv(axis.tap.extent(), 2));
  const int64_t most =
      std::clamp<int64_t>((machine.vectorRegisters - 3) / perPixel, 1, tuning::mostDepthwisePixels);
  int64_t best = std::min(most, total);
  const auto cost = [&](int64_t length) {
    const double tiles =
        axis.output.isSymbolic() ? expectedTiles(total, length) : static_cast<double>(ceilDiv(total, length));
    return tiles * static_cast<double>(length + 2);
  };
  for (int64_t length = best - 1; length > 0; --length) {
    if (cost(length) < cost(best)) best = length;
  }
  return best;
}

Exprs stepsOf(const Problem& problem) {
  Exprs steps = problem.taps();
  steps.insert(steps.end() - 1, problem.channel);
  return steps;
}

/// Whether whole groups fill a vector of outputs, and their inputs lie within a shuffle's reach.
bool groupsShareVectors(const Machine& machine, const Problem& problem) {
  const int64_t lanes = vectorLanes(machine, problem.type());
  const int64_t filters = problem.filter.extent();
  const int64_t channels = problem.channel.extent();
  return filters > 1 && filters < lanes && lanes % filters == 0 &&
         problem.group.extent() * filters % lanes == 0 && channels <= filters &&
         loadStride(problem.input, problem.group) == channels &&
         (channels == 1 || loadStride(problem.input, problem.channel) == 1);
}

/// Makes each filter a group of its own.
void flattenGroups(Problem& problem) {
  const Expr both = problem.context().variable("g", problem.group.extent() * problem.filter.extent());
  kernel::Substitution substitution(problem.group, floorDiv(both, problem.filter.extent()));
  substitution.set(problem.filter, floorMod(both, problem.filter.extent()));
  problem.rewrite(substitution);
  problem.group = both;
  problem.filter = problem.context().index(0);
}

/// The tiles of a row. Those in [begin, end) touch no padding and overlap no other.
struct Row {
  Row(const Axis& axis, int64_t length)
      : tiles(ceilDiv(axis.output.length(), length)),
        begin(min(std::max<int64_t>(ceilDiv(axis.low, length * axis.stride), 0), tiles)),
        end(max(begin,
                min(floorDiv(axis.input.length() + axis.low - axis.span(length), length * axis.stride) + 1,
                    floorDiv(axis.output.length(), length)))) {}

  Extent borderTiles() const { return tiles - (end - begin); }

  Extent tiles;
  Extent begin;
  Extent end;
};

/// `value` where the scalar `condition` holds, and else 0. A mask of bits takes no branch and no mask
/// register.
Expr zeroUnless(Expr condition, Expr value) {
  const kernel::Type bits = bitsOf(value.type()) == 64 ? kernel::Type::I64 : kernel::Type::I32;
  if (bitsOf(value.type()) < 32 || condition.isConstant()) return select(condition, value, like(value, 0));
  kernel::Context& context = value.context();
  return bitcast(value.type(), bitcast(bits, value) &
                                   select(condition, context.integer(bits, -1), context.integer(bits, 0)));
}

/// Builds the loop nest of a DepthwiseSchedule.
class Depthwise {
 public:
  Depthwise(Launches& launches, Problem problem, const DepthwiseSchedule& schedule)
      : launches_(&launches),
        problem_(std::move(problem)),
        groups_(problem_.group.extent()),
        lanes_(std::min(launches.lanes(problem_.type()), groups_)),
        length_(schedule.tilePixels),
        groupSlices_(schedule.groupSlices),
        packed_(launches, problem_,
                {problem_.filter, problem_.group, stepsOf(problem_), roundUp(groups_, lanes_)},
                /*expands=*/true) {}

  void addLaunch() {
    const Row row(problem_.axes.back(), length_);
    const int64_t vectors = ceilDiv(groups_, lanes_);
    const int64_t vectorsEach = ceilDiv(vectors, groupSlices_);
    const Extent pieces = max(ceilDiv(row.end - row.begin, tuning::tilesPerTask), 1);

    Extents tasks = lengthsOf(problem_.outputs());
    tasks.back() = pieces;
    tasks.insert(tasks.begin(), ceilDiv(vectors, vectorsEach));
    const Expr task = context().variable("task", tasks.product());
    const auto parts = kernel::delinearize(task, tasks);
    position_.assign(parts.begin() + 1, parts.end());
    vector_ = loopOverPiece(parts.front(), vectorsEach, vectors);
    const Expr vector = parts.front() * vectorsEach + vector_;
    group_ = (groups_ % lanes_ == 0 ? vector * lanes_ : pieceStart(vector, lanes_, groups_)) +
             context().lane(lanes_);
    launches_->add({task, problem_.axes.back().isSymbolic() ? computeSymbolicRow(row, parts.back())
                                                            : computeRow(row, parts.back(), pieces.fixed())});
  }

 private:
  kernel::Context& context() const { return problem_.context(); }

  Block computeRow(const Row& row, Expr piece, int64_t pieces) const {
    const auto borders = [&](int64_t begin, int64_t end) {
      Block block;
      for (int64_t tile = begin; tile < end; ++tile)
        append(block,
               computeTile(pieceStart(context().index(tile), length_, problem_.axes.back().output.extent())));
      return block;
    };
    Block block = when(piece < 1, borders(0, row.begin.fixed()));
    if (row.begin != row.end) {
      const Expr tile = loopOverPiece(piece, tuning::tilesPerTask, row.end - row.begin);
      append(block, loops(tile, computeTile((piece * tuning::tilesPerTask + tile + row.begin) * length_)));
    }
    append(block, when(piece >= pieces - 1, borders(row.end.fixed(), row.tiles.fixed())));
    return block;
  }

  /// All the tiles at the borders of a symbolic row share one loop, in the first piece.
  Block computeSymbolicRow(const Row& row, Expr piece) const {
    const Expr first = piece * tuning::tilesPerTask + row.begin;
    const Expr tile = context().counter("i", binary(Op::Min, row.end - first, tuning::tilesPerTask));
    Block block = row.begin == row.end ? Block() : loops(tile, computeTile((first + tile) * length_));
    const Expr border = context().counter("i", context().index(row.borderTiles()));
    const Expr number = select(border < row.begin, border, border + (row.end - row.begin));
    const Expr start = pieceStartFromZero(number, length_, problem_.axes.back().output.length());
    append(block, when((piece < 1) & (context().index(row.borderTiles()) > 0),
                       loops(border, computeTile(start, /*masksPadding=*/true))));
    return block;
  }

  /// The loops over the taps of the outer axes that lie inside the input, and over the channels.
  struct OuterTaps {
    llvm::SmallVector<Expr> variables;
    Exprs coordinates;
    kernel::Substitution taps;
  };

  OuterTaps outerTaps() const {
    OuterTaps outer;
    for (const auto [axis, position] : llvm::zip(llvm::ArrayRef(problem_.axes).drop_back(), position_)) {
      const auto [first, variable] =
          axis.isPadded() ? axis.tapsInside(position, 1) : Axis::Taps{context().index(0), axis.tap};
      const Expr coordinate = position * axis.stride + (first + variable) * axis.dilation - axis.low;
      outer.variables.push_back(variable);
      // A load that does not depend on the variable is hoisted, and runs even if the loop is empty, so its
      // coordinate is clamped.
      outer.coordinates.push_back(axis.tap.isConstant() ? clamp(coordinate, 0, axis.input.length() - 1)
                                                        : coordinate);
      outer.taps.set(axis.tap, first + variable);
    }
    outer.variables.push_back(problem_.channel);
    return outer;
  }

  /// Builds the tile whose first pixel is `start`. If any tap falls in the row's padding, either `start` is a
  /// constant, so that the tap can be left out, or `masksPadding` is set. The row may then be shorter than
  /// the tile: the pixels past its end store to the last one, before the right value does.
  Block computeTile(Expr start, bool masksPadding = false) const {
    const Axis& axis = problem_.axes.back();
    OuterTaps outer = outerTaps();
    const Expr weight = outer.taps(packed_.at(problem_.filter, context().index(0), group_));
    Exprs weights;
    for (int64_t tap = 0; tap < axis.tap.extent(); ++tap)
      weights.push_back(kernel::Substitution(axis.tap, context().index(tap))(weight));
    Block block;
    Exprs position = position_;
    Exprs coordinates = outer.coordinates;
    Expr& along = coordinates.emplace_back();
    for (int64_t i = 0; i < length_; ++i) {
      position.back() = start + (masksPadding ? length_ - 1 - i : i);
      kernel::Reduction sum{Op::Add, like(problem_.accumulator, 0), outer.variables};
      for (int64_t tap = 0; tap < axis.tap.extent(); ++tap) {
        along = position.back() * axis.stride + (tap * axis.dilation - axis.low);
        const Expr inside =
            masksPadding || along.isConstant() ? within(along, axis.input.length()) : context().boolean(true);
        if (inside == context().boolean(false)) continue;
        if (masksPadding) along = clamp(along, 0, axis.input.length() - 1);
        sum.terms.push_back(zeroUnless(inside, problem_.inputAt(group_, problem_.channel, coordinates)) *
                            weights[tap]);
      }
      if (masksPadding) position.back() = binary(Op::Min, position.back(), axis.output.length() - 1);
      append(block, problem_.storesAt(group_, problem_.filter, position, reduce(sum)));
    }
    return loops({problem_.filter, vector_}, std::move(block));
  }

  Launches* launches_;
  Problem problem_;
  int64_t groups_;
  int64_t lanes_;
  int64_t length_;
  int64_t groupSlices_;
  PackedWeights packed_;
  Exprs position_;
  Expr vector_;
  Expr group_;
};

DepthwiseSchedule withTilesOf(int64_t pixels, const Machine& machine, int64_t threads, const Problem& problem,
                              bool flattensGroups) {
  const Axis& axis = problem.axes.back();
  const bool copiesInput =
      !axis.isSymbolic() && Row(axis, pixels).borderTiles().fixed() > tuning::mostBorderTiles;
  const int64_t rowLength = copiesInput ? axis.span(axis.output.extent()) : axis.input.nominal();
  const int64_t groups = problem.group.extent() * (flattensGroups ? problem.filter.extent() : 1);
  const int64_t windowRows = problem.axes.size() > 1 ? problem.axes.rbegin()[1].span(1) : 0;
  // The input that a task reads between the first and the last use of one of its rows should stay in the
  // cache.
  const int64_t windowBytes =
      windowRows * std::min(rowLength, tuning::tilesPerTask * pixels) * groups * bytesOf(problem.type());
  const int64_t rows = problem.pixels() / axis.output.nominal();
  const int64_t wantedTasks = std::max(tuning::enoughRows, leastTasksPerThread * threads);
  return {.tilePixels = pixels,
          .groupSlices = std::max(ceilDiv(wantedTasks, rows), ceilDiv(windowBytes, machine.l2Bytes / 3)),
          .flattensGroups = flattensGroups,
          .copiesInput = copiesInput};
}

}  // namespace

std::vector<DepthwiseSchedule> depthwiseCandidates(const Machine& machine, int64_t threads,
                                                   const Problem& problem) {
  if (!tripsOf({problem.group, problem.filter, problem.channel}).isConstant()) return {};
  const int64_t lanes = vectorLanes(machine, problem.type());
  const bool flattens = groupsShareVectors(machine, problem);
  const bool groupsFillVectors = problem.channel.isConstant() &&
                                 loadStride(problem.input, problem.group) == 1 &&
                                 2 * problem.group.extent() >= lanes && problem.filter.extent() < lanes;
  if (problem.axes.back().tap.extent() > tuning::mostDepthwiseTaps || !(flattens || groupsFillVectors))
    return {};
  const int64_t pixels = chooseLength(machine, problem.axes.back());
  std::vector candidates{withTilesOf(pixels, machine, threads, problem, flattens)};
  if (pixels > 1) candidates.push_back(withTilesOf(pixels / 2, machine, threads, problem, flattens));
  return candidates;
}

std::string describe(const DepthwiseSchedule& schedule) {
  return std::format("depthwise: tiles of {} pixels, lanes over {}; input {}", schedule.tilePixels,
                     schedule.flattensGroups ? "the filters of several groups" : "groups",
                     schedule.copiesInput ? "copied beforehand" : "read in place");
}

void apply(Launches& launches, Problem problem, const DepthwiseSchedule& schedule) {
  sumInFloats(problem);
  if (schedule.copiesInput) stageWhole(launches, problem, Layout::ChannelsLast);
  if (schedule.flattensGroups) flattenGroups(problem);
  std::optional<kernel::Stage> epilogue = launches.storeAlong(problem, problem.group);
  Depthwise(launches, std::move(problem), schedule).addLaunch();
  if (epilogue) launches.add({std::move(*epilogue)});
}

}  // namespace warpweld::cpu::contraction
