#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <format>

#include "codegen/cpu/contraction/direct.hpp"
#include "codegen/cpu/schedule/cost.hpp"
#include "codegen/cpu/threads.hpp"
#include "codegen/cpu/tuning.hpp"
#include "runtime/base/division.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;

bool hasChannelsLastInput(const Problem& problem) {
  const int64_t along = std::abs(loadStride(problem.input, problem.axes.back().input));
  const int64_t across = std::abs(loadStride(problem.input, problem.channel));
  return !problem.channel.isConstant() && (along == 0 || across < along);
}

std::vector<Expr> epilogueNodes(const Problem& problem) {
  return kernel::reachable(rootsOf(kernel::Stage{{}, problem.stores}));
}

/// Whether the epilogue has a slow math function, such as Exp or Sqrt.
bool hasFunctions(const Problem& problem) {
  return llvm::any_of(epilogueNodes(problem), [](Expr node) {
    return isTranscendental(node.op()) || node.op() == Op::Sqrt || node.op() == Op::Pow;
  });
}

bool isLinearIn(const Problem& problem, Expr variable) {
  return llvm::none_of(epilogueNodes(problem), [&](Expr node) {
    return node.type() == kernel::Type::Index && !kernel::symbolicStrideOf(node, variable);
  });
}

/// Whether the epilogue is so short that a copy of it for each sum is better than a loop over stored sums.
bool unrollsEpilogue(const Problem& problem) {
  if (hasFunctions(problem) || !isLinearIn(problem, problem.axes.back().output)) return false;
  const auto size = llvm::count_if(epilogueNodes(problem), [](Expr node) { return node.op() >= Op::Cast; });
  return size <= 1 || (size <= tuning::shortEpilogue && problem.depth() <= tuning::shortSum);
}

Area areaOf(const Problem& problem, Lanes lanes) {
  const Axis& axis = problem.axes.back();
  const auto lengthOf = [](Expr variable) {
    return variable.isSymbolic() ? std::max(variable.nominal(), tuning::shortestSymbolicLoop)
                                 : variable.extent();
  };
  const bool overPixels = lanes == Lanes::Pixels;
  const Expr rows = overPixels ? problem.filter : axis.output;
  const Expr columns = laneVariable(problem, lanes);
  Area area{.rows = lengthOf(rows),
            .width = lengthOf(columns),
            .narrowTail = !overPixels && !columns.isSymbolic(),
            .rowsVary = rows.isSymbolic(),
            .widthVaries = columns.isSymbolic()};
  if (overPixels) return area;
  area.rowBytes = loadStride(problem.input, axis.input) * axis.stride * bytesOf(problem.type());
  if (rows.isSymbolic()) area.mostVectors = tuning::mostVectorsForSymbolicRows;
  if (columns.isSymbolic()) area.mostVectors = tuning::mostSymbolicVectors;
  return area;
}

bool storesAlongLanes(const Machine& machine, const Problem& problem, Lanes lanes) {
  return storesAlong(problem, laneVariable(problem, lanes), vectorLanes(machine, problem.type()));
}

double costOf(const Machine& machine, const Problem& problem, Lanes lanes) {
  const Axis& axis = problem.axes.back();
  const int64_t rows = problem.pixels() / axis.output.nominal();
  int64_t moved = 0;
  if (!storesAlongLanes(machine, problem, lanes)) moved += problem.pixels() * problem.filter.nominal();
  if (lanes == Lanes::Pixels && loadStride(problem.input, axis.input) != 1) {
    int64_t inputs = problem.channel.nominal();
    for (const Axis& each : problem.axes) inputs *= each.span(each.output.nominal());
    moved += inputs;
  }
  // Sampling a vector of pixels takes a gather for each tap, and repeats the coordinates for each channel.
  if (lanes == Lanes::Pixels && problem.sampledChannels > 1)
    moved += tuning::gatherTransposes * problem.pixels() * problem.depth();
  const Tile tile = chooseTile(machine, problem.type(), areaOf(problem, lanes));
  const double products = tile.cost * static_cast<double>(rows * problem.depth());
  return static_cast<double>(problem.group.nominal()) *
         (products + tuning::transposeCycles * static_cast<double>(moved));
}

/// Chooses the tile and the other parameters of a DirectSchedule, given what its lanes run over.
class Chooser {
 public:
  Chooser(const Machine& machine, int64_t threads, const Problem& problem, Lanes lanes, const Area& area)
      : machine_(&machine),
        threads_(threads),
        problem_(&problem),
        overPixels_(lanes == Lanes::Pixels),
        schedule_{lanes, chooseTile(machine, problem.type(), area)} {}

  int64_t panels() const { return ceilDiv(problem_->filter.nominal(), schedule_.tileFilters()); }

  /// Whether the weights are too large for the cache, or there are more filters than pixels.
  bool shouldStream() const {
    const int64_t filters = problem_->filter.nominal();
    const int64_t weightBytes = problem_->depth() * filters * bytesOf(problem_->type());
    return panels() > 1 &&
           (weightBytes > machine_->l2Bytes / 3 || problem_->pixels() * problem_->group.nominal() < filters);
  }

  DirectSchedule choose(bool streamsWeights) {
    const Problem& problem = *problem_;
    // A task for each panel would sample the same pixels again.
    schedule_.keepsPanels = problem.isSampled() && std::exchange(streamsWeights, false);
    schedule_.streamsWeights = streamsWeights;
    schedule_.panelsOutermost = problem.pixels() * pixelBytes() <= 2 * machine_->l2Bytes;
    const bool windowsOverlap = problem.axes.size() > 1 && !problem.axes.rbegin()[1].tap.isConstant();
    schedule_.blockRows = needsCopy() && windowsOverlap && !streamsWeights ? tuning::stagedRows : 1;
    schedule_.blockPixels = blockPixels(threads_);
    schedule_.inputCopy = chooseCopy();
    schedule_.layout = chooseLayout();
    schedule_.packsWeights = packsWeights();
    schedule_.expandsWeights = overPixels_ || problem.pixels() > tuning::pixelsToExpandWeights;
    // AArch64 would spill: see `channelsPerTurn`.
    schedule_.mostUnrolledSteps = !machine_->isX86 ? 1 : overPixels_ ? 7 : 4;
    schedule_.channelsPerTurn = overPixels_ || problem.channel.isSymbolic()
                                    ? 1
                                    : channelsPerTurn(*machine_, problem.channel.nominal());
    // Where the layouts differ, the tile only stores its sums, and the epilogue is another launch.
    schedule_.unrollsEpilogue =
        !storesAlongLanes(*machine_, problem, schedule_.lanes) || unrollsEpilogue(problem);
    return Chooser(*this).spreadOverThreads();
  }

 private:
  /// Where the tasks are too few for the threads, makes one of each tile. The input keeps its layout, which
  /// decides the order of each sum.
  DirectSchedule spreadOverThreads() {
    const Problem& problem = *problem_;
    const int64_t groups = problem.group.nominal();
    const Blocks blocks(problem, schedule_.tilePixels(), schedule_.blockPixels, schedule_.blockRows);
    const int64_t tasks = groups * nominalSize(blocks.count()) * (schedule_.streamsWeights ? panels() : 1);
    const bool copiesWindows = schedule_.inputCopy == InputCopy::Window;
    // The distances between phases follow from the size of the copy.
    const bool hasPhases = schedule_.layout == Layout::Phased && problem.axes.back().stride > 1;
    const int64_t products = groups * problem.pixels() * problem.filter.nominal() * problem.depth();
    const int64_t threads = std::min(threads_, products / tuning::leastProducts);
    if (!areTooFewTasks(tasks, threads) || hasPhases || problem.isSampled()) return schedule_;
    const int64_t rows = problem.pixels() / problem.axes.back().output.nominal();
    schedule_.tile = shrinkTile(schedule_.tile, vectorLanes(*machine_, problem.type()),
                                areaOf(problem, schedule_.lanes), groups * rows, threads);
    schedule_.streamsWeights = panels() > 1;
    if (schedule_.streamsWeights && copiesWindows) schedule_.inputCopy = InputCopy::Whole;
    schedule_.blockRows = 1;
    schedule_.blockPixels = blockPixels(threads_);
    return schedule_;
  }

  /// The bytes of input for each output pixel.
  int64_t pixelBytes() const {
    int64_t elements = problem_->channel.nominal();
    for (const Axis& axis : problem_->axes) elements *= axis.stride;
    return elements * bytesOf(problem_->type());
  }

  bool needsCopy() const {
    const Axis& axis = problem_->axes.back();
    const bool readsRowsInPlace = axis.stride == 1 && loadStride(problem_->input, axis.input) == 1 &&
                                  panels() == 1 && !axis.isSymbolic();
    return problem_->isPadded() || problem_->input.op() != Op::Load || (overPixels_ && !readsRowsInPlace);
  }

  int64_t blockPixels(int64_t threads) const {
    const bool streams = schedule_.streamsWeights;
    const int64_t otherTasks = problem_->group.nominal() * (streams ? panels() : 1);
    const int64_t products =
        problem_->depth() * (streams ? schedule_.tileFilters() : problem_->filter.nominal());
    const int64_t shared = problem_->pixels() / ceilDiv(tuning::tasksPerThread * threads, otherTasks);
    if (problem_->isSampled()) {
      const int64_t fitting = std::max(machine_->l2Bytes / 3 / pixelBytes(), tuning::fewestSampledPixels);
      return std::min(fitting, problem_->pixels() / ceilDiv(leastTasksPerThread * threads, otherTasks));
    }
    const int64_t fitting = machine_->l2Bytes / (streams ? 3 : 8) / pixelBytes();
    return std::max(std::min(shared, fitting), tuning::leastProducts / products);
  }

  InputCopy chooseCopy() const {
    if (problem_->isSampled()) return InputCopy::Window;
    if (!needsCopy()) return InputCopy::None;
    // A window has room for a constant number of channels.
    if (problem_->channel.isSymbolic()) return InputCopy::Whole;
    // The copy's layout decides the order of the sum, which must not depend on the thread count. So this
    // always assumes two threads.
    const Blocks blocks(*problem_, schedule_.tilePixels(), blockPixels(2), schedule_.blockRows);
    int64_t inWindows = nominalSize(blocks.count());
    int64_t inWhole = 1;
    for (const auto [axis, extent] : llvm::zip_equal(problem_->axes, blocks.extents())) {
      inWindows *= axis.span(std::min(extent, axis.output.nominal()));
      inWhole *= axis.span(axis.output.nominal());
    }
    return schedule_.streamsWeights || inWindows > tuning::mostInputCopies * inWhole ? InputCopy::Whole
                                                                                     : InputCopy::Window;
  }

  Layout chooseLayout() const {
    if (overPixels_)
      return problem_->axes.back().stride <= tuning::mostStagedPhases ? Layout::Phased : Layout::Planar;
    if (problem_->isSampled()) {
      const bool hasRuns = problem_->sampledChannels > 1 && !problem_->axes.back().input.isConstant();
      return hasRuns ? Layout::ChannelsLast : Layout::Planar;
    }
    const bool channelsFillVectors = problem_->channel.nominal() >= vectorLanes(*machine_, problem_->type());
    return hasChannelsLastInput(*problem_) || (schedule_.inputCopy == InputCopy::Whole && channelsFillVectors)
               ? Layout::ChannelsLast
               : Layout::Planar;
  }

  /// Weights that are not constant are read in place if few tiles would share a packed copy.
  bool packsWeights() const {
    if (problem_->weight.op() != Op::Load || problem_->hasConstantWeights || problem_->filter.isSymbolic())
      return true;
    return !overPixels_ &&
           (loadStride(problem_->weight, problem_->filter) != 1 || problem_->pixels() > tuning::fewPixels);
  }

  const Machine* machine_;
  int64_t threads_;
  const Problem* problem_;
  bool overPixels_;
  DirectSchedule schedule_;
};

/// `schedule` with larger blocks and with smaller ones, where the problem has room for them.
std::vector<DirectSchedule> withOtherBlocks(DirectSchedule schedule, const Problem& problem) {
  constexpr int64_t factor = 4;
  const int64_t usual = std::max(std::min(schedule.blockPixels, problem.pixels()), schedule.tilePixels());
  std::vector<DirectSchedule> others;
  schedule.blockPixels = usual * factor;
  if (usual < problem.pixels()) others.push_back(schedule);
  schedule.blockPixels = usual / factor;
  if (schedule.blockPixels >= schedule.tilePixels()) others.push_back(schedule);
  return others;
}

}  // namespace

double directCost(const Machine& machine, const Problem& problem) {
  return std::min(costOf(machine, problem, Lanes::Pixels), costOf(machine, problem, Lanes::Filters));
}

std::vector<DirectSchedule> directCandidates(const Machine& machine, int64_t threads,
                                             const Problem& problem) {
  const bool overPixels = costOf(machine, problem, Lanes::Pixels) < costOf(machine, problem, Lanes::Filters);
  const Lanes lanes = overPixels ? Lanes::Pixels : Lanes::Filters;
  Area area = areaOf(problem, lanes);
  Chooser best(machine, threads, problem, lanes, area);
  std::vector candidates{best.choose(best.shouldStream())};
  if (best.panels() > 1) candidates.push_back(best.choose(!best.shouldStream()));

  area.mostVectors = ceilDiv(candidates.front().tile.width, vectorLanes(machine, problem.type())) - 1;
  if (area.mostVectors > 0) {
    Chooser narrower(machine, threads, problem, lanes, area);
    candidates.push_back(narrower.choose(narrower.shouldStream()));
  }
  const Lanes otherLanes = overPixels ? Lanes::Filters : Lanes::Pixels;
  Chooser other(machine, threads, problem, otherLanes, areaOf(problem, otherLanes));
  candidates.push_back(other.choose(other.shouldStream()));
  llvm::append_range(candidates, withOtherBlocks(candidates.front(), problem));
  return candidates;
}

std::string describe(const DirectSchedule& schedule) {
  constexpr std::array copies{"read in place", "copied by each task", "copied beforehand"};
  return std::format(
      "direct: tiles of {} pixels by {} filters, lanes over {}; blocks of about {} pixels; input {}; weights "
      "{}{}",
      schedule.tilePixels(), schedule.tileFilters(), schedule.lanes == Lanes::Pixels ? "pixels" : "filters",
      std::max(schedule.blockPixels, schedule.tilePixels()),
      copies.at(static_cast<size_t>(schedule.inputCopy)), schedule.packsWeights ? "packed" : "read in place",
      schedule.streamsWeights ? ", a panel to a task"
      : schedule.keepsPanels  ? ", a panel at a time"
                              : "");
}

}  // namespace warpweld::cpu::contraction
