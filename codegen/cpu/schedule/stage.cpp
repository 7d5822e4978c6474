#include "codegen/cpu/schedule/stage.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVectorExtras.h>

#include "codegen/cpu/schedule/prefetch.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/loops.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;

/// The vector length to use: `lanes`, or up to `most` where a vector of several registers pays. Such a vector
/// shares a reduction's scalar work, and hides its latency or that of a math function. With many input
/// streams, it also consumes a whole cache line of each before the others evict that line.
int64_t widened(const Stores& stores, Expr along, int64_t lanes, int64_t most) {
  bool reduces = false;
  size_t vectors = 0;
  size_t streams = 0;
  for (const Expr node : hotNodes(rootsOf(stores))) {
    if (!node.dependsOn(along) || node.type() == kernel::Type::Index) continue;
    if (node.op() == Op::Load && strideOf(node.operand(0), along) != 1) return lanes;
    reduces = reduces || node.op() == Op::Reduce;
    ++vectors;
    streams += node.op() == Op::Load ? 1 : 0;
  }
  const bool pays = reduces || streams > tuning::fewStreams || hasMathFunction(rootsOf(stores), along);
  if (!pays || strideOf(stores.front().index, along) != 1) return lanes;
  const int64_t widest =
      reduces ? lanes * (vectors <= tuning::fewVectors ? 4 : 2) : tuning::floatsPerCacheLine;
  while (lanes < widest && 2 * lanes <= most) lanes *= 2;
  return lanes;
}

/// Builds the loop that fills a row's tables, with wider vectors in the interior where those pay.
Block rowLoop(const RowTable& row, int64_t lanes, int64_t mostRegisters) {
  const Expr zero = row.variable.context().index(0);
  if (row.variable.isSymbolic()) return symbolicVectorLoop(row.stores, row.variable, {zero}, lanes);
  const auto [begin, end] = interiorOf(row.stores, row.variable);
  const Expr middle = zero.context().variable("x", end - begin);
  const Stores interior = substituted(row.stores, {row.variable, middle + begin});
  const int64_t wide = middle.isConstant()
                           ? lanes
                           : widened(interior, middle, lanes, std::min(end - begin, lanes * mostRegisters));
  if (wide == lanes) return vectorLoop(row.stores, row.variable, zero, row.variable.extent(), lanes);
  Block block = vectorLoop(row.stores, row.variable, zero, begin, lanes);
  append(block, vectorLoop(interior, middle, zero, end - begin, wide));
  append(block, vectorLoop(row.stores, row.variable, zero + end, row.variable.extent() - end, lanes));
  return block;
}

}  // namespace

/// Sets `along_` to the cheapest loop to vectorize other than `excluded`, or to null if scalar code is
/// cheaper. Returns the cost model of that choice.
CostModel StageScheduler::cheapestModel(Expr excluded) {
  CostModel best(*kernel_, *machine_, stage_, {});
  along_ = {};
  for (const Expr variable : llvm::reverse(stage_.variables)) {
    if (variable == excluded) continue;
    CostModel model(*kernel_, *machine_, stage_, variable);
    const kernel::Stage rewritten{stage_.variables, lookUpNarrowRows(model, stage_.stores, variable)};
    if (rootsOf(rewritten) != rootsOf(stage_)) model = CostModel(*kernel_, *machine_, rewritten, variable);
    // A near tie goes to the loop that is further inside in the result's memory order.
    if (model.ideal() >= best.ideal() * (along_ ? 0.9 : 1)) continue;
    best = std::move(model);
    along_ = variable;
  }
  return best;
}

StageScheduler::StageScheduler(kernel::Kernel& kernel, const Machine& machine, const StageSchedule& schedule,
                               kernel::Stage stage)
    : kernel_(&kernel),
      machine_(&machine),
      schedule_(schedule),
      stage_(std::move(stage)),
      model_(cheapestModel({})),
      blockOfFour_(kernel.context->index(0)),
      strip_(blockOfFour_) {
  if (schedule.vectorLoopRank > 0) model_ = cheapestModel(along_);
  lanes_ = model_.lanes();
}

std::vector<kernel::Stage> StageScheduler::cutAtBorders() const {
  if (!along_ || along_.isSymbolic() || along_.extent() < tuning::longRow) return {};
  const auto [begin, end] = interiorOf(stage_.stores, along_);
  std::vector<kernel::Stage> parts;
  for (const Interval part : {Interval{0, begin}, Interval{begin, end}, Interval{end, along_.extent()}}) {
    if (part.begin < part.end && end - begin < along_.extent())
      parts.push_back(restrictStage(stage_, along_, part.begin, part.end));
  }
  return parts;
}

void StageScheduler::unroll(Expr variable) {
  stage_.stores = unrolled(stage_.stores, variable, kernel_->context->index(0), variable.extent());
  llvm::erase(stage_.variables, variable);
}

/// Where the lanes of an access are strided, unrolls the loops that fill the gaps, so that the emitter finds
/// neighbours to load or store together.
void StageScheduler::unrollNeighbours() {
  const std::vector<Expr> nodes = hotNodes(rootsOf(stage_.stores));
  const auto most = static_cast<int64_t>(tuning::maxUnrolledNodes / nodes.size());
  const Expr offset = stage_.stores.front().index;
  const std::vector<Expr> gaps(llvm::find(stage_.variables, along_) + 1, stage_.variables.end());
  if (!gaps.empty() && kernel::tripsOf(gaps).isConstant() &&
      kernel::volumeOf(gaps) <= std::min(maxInterleave, most) &&
      strideOf(offset, along_) == kernel::volumeOf(gaps)) {
    for (const Expr variable : gaps) unroll(variable);
    return;
  }

  std::vector<Expr> indices;
  for (const kernel::Store& store : stage_.stores) indices.push_back(store.index);
  for (const Expr node : nodes) {
    if (node.op() == Op::Load && !kernel_->buffers[node.integer()].data.defined())
      indices.push_back(node.operand(0));
  }
  for (const Expr index : indices) {
    auto isVector = [&](Expr variable) { return index.dependsOn(variable); };
    if (!isVector(along_) && llvm::none_of(model_.innerVariables(), isVector)) continue;
    const auto neighbour = llvm::find_if(stage_.variables, [&](Expr variable) {
      return variable != along_ && !variable.isSymbolic() && strideOf(index, variable) == 1;
    });
    if (neighbour == stage_.variables.end() || strideOf(index, along_) == 1 || most < 4) continue;
    Expr variable = *neighbour;
    if (variable.extent() <= 4) return unroll(variable);
    if (!isVector(along_)) continue;
    // The blocks of four are the innermost loop, so only a loop around them can give tasks.
    if (variable.extent() > 2 * tuning::transposedBlock)
      variable = split(variable, tuning::transposedBlock).second;
    blockOfFour_ = kernel_->context->variable("b", ceilDiv(variable.extent(), 4));
    stage_.stores = unrolled(stage_.stores, variable, pieceStart(blockOfFour_, 4, variable.extent()), 4);
    llvm::erase(stage_.variables, variable);
    stage_.variables.push_back(blockOfFour_);
    return;
  }
}

/// Splits a loop into blocks of at most `most` values, the last of which moves back. Returns the variables
/// over the blocks and within one.
std::pair<Expr, Expr> StageScheduler::split(Expr whole, const Extent& most) {
  const Extent blocks = ceilDiv(whole.length(), most);
  const Extent length = min(min(ceilDiv(whole.length(), blocks), whole.length()), most);
  const Expr block = kernel_->context->variable("b", blocks);
  const Expr member = kernel_->context->variable("p", length);
  const auto place = llvm::find(stage_.variables, whole);
  *place = member;
  if (!block.isConstant()) stage_.variables.insert(place, block);
  stage_.stores = substituted(stage_.stores, {whole, pieceStart(block, length, whole.length()) + member});
  return {block, member};
}

/// If a sampler is vectorized over its channels, splits the innermost loop over its points into blocks, and
/// returns the variable within a block. Otherwise returns null.
Expr StageScheduler::blockPoints() {
  const std::vector<Expr> nodes = hotNodes(rootsOf(stage_.stores));
  auto samples = [&](Expr variable) {
    return llvm::any_of(nodes, [&](Expr node) { return followsData(node, variable); });
  };
  const auto last = std::find_if(stage_.variables.rbegin(), stage_.variables.rend(), samples);
  if (last == stage_.variables.rend() || samples(along_) || *last == blockOfFour_) return {};
  return split(*last, schedule_.pointsPerBlock).second;
}

/// Sets `outer_` and `inner_`. Loops keep their memory order, unless moving one inwards lets much work be
/// hoisted out of it.
void StageScheduler::orderLoops() {
  std::vector<Expr> order = stage_.variables;
  auto moveLast = [](std::vector<Expr> list, Expr variable) {
    std::ranges::stable_partition(list, [&](Expr other) { return other != variable; });
    return list;
  };
  order = moveLast(moveLast(order, along_), blockOfFour_);
  for (size_t round = 0; round < order.size(); ++round) {
    std::vector<Expr> best = order;
    double lowest = 0.8 * model_.inOrder(order, 0);
    for (const Expr variable : order) {
      std::vector<Expr> candidate = moveLast(moveLast(order, variable), blockOfFour_);
      const double cycles = model_.inOrder(candidate, 0);
      if (cycles >= lowest) continue;
      best = std::move(candidate);
      lowest = cycles;
    }
    if (best == order) break;
    order = std::move(best);
  }
  llvm::erase(order, blockOfFour_);
  const auto place = llvm::find(order, along_);
  outer_.assign(order.begin(), place);
  if (along_) inner_.assign(place + 1, order.end());
}

/// Unrolls a sampler's loop over a few planes, so that they share the loads of each lane's address and
/// weights.
void StageScheduler::unrollPlanes() {
  if (inner_.size() != 1 || inner_.front().isSymbolic() || inner_.front().extent() > tuning::fewPlanes)
    return;
  const std::vector<Expr> nodes = kernel::reachable(rootsOf(stage_.stores));
  const auto repeated = llvm::count_if(nodes, [&](Expr node) { return node.dependsOn(inner_.front()); });
  if (repeated > tuning::shortPlaneBody ||
      llvm::none_of(nodes, [&](Expr node) { return followsData(node, along_); }))
    return;
  unroll(inner_.front());
  inner_.clear();
  model_ = CostModel(*kernel_, *machine_, stage_, along_);
}

/// Whether the stage has a reduction that is computed once for a whole row.
bool StageScheduler::rowSharesReduction() const {
  return llvm::any_of(kernel::reachable(rootsOf(stage_.stores)),
                      [&](Expr node) { return isSharedByRow(node, outer_); });
}

/// Whether a short row reads a table of its own. Its loads would wait for the stores that filled that.
bool StageScheduler::rowLooksUp() const {
  return along_ && !along_.isSymbolic() && along_.extent() <= tuning::shortResizedRow && !outer_.empty() &&
         llvm::any_of(kernel::reachable(rootsOf(stage_.stores)), [&](Expr node) {
           return node.op() == Op::Lookup && node.operand(2).dependsOn(along_) &&
                  node.operand(0).dependsOn(outer_.back());
         });
}

/// If the rows are short, splits the innermost loop over them into blocks, and returns the variable within a
/// block. Otherwise returns null.
Expr StageScheduler::blockRows() {
  if (outer_.empty() || point_) return {};
  const int64_t most = std::min({tuning::elementsInBlockOfRows / along_.nominal(), tuning::mostRowsInBlock,
                                 kernel::nominalTripsOf(outer_) / schedule_.tasks, outer_.back().nominal()});
  if (most < 2) return {};
  const Expr whole = outer_.back();
  // Rows of a symbolic length may be far longer than their nominal one.
  const Extent fitting = floorDiv(tuning::elementsInBlockOfRows, max(along_.length(), 1));
  const auto [block, row] = split(whole, min(max(fitting, 1), most));
  outer_.back() = row;
  if (!block.isConstant()) outer_.insert(std::prev(outer_.end()), block);
  model_ = CostModel(*kernel_, *machine_, stage_, along_);
  return row;
}

/// A strip has a constant greatest length, so a longer row has more strips, and more tasks.
void StageScheduler::chooseSymbolicStrips() {
  const int64_t rows = kernel::nominalTripsOf(outer_);
  const int64_t nominalVectors = ceilDiv(along_.nominal(), lanes_);
  int64_t most = inPhases_ ? ceilDiv(schedule_.stripLength, lanes_) : 0;
  if (rows_.empty() && rows < schedule_.tasks && !rowSharesReduction()) {
    const double cyclesEach = model_.ideal() / static_cast<double>(rows * nominalVectors);
    const int64_t shared = std::max(static_cast<int64_t>(tuning::minParallelCycles / cyclesEach) + 1,
                                    rows * nominalVectors / schedule_.tasks);
    most = inPhases_ ? std::min(most, shared) : shared;
  }
  stripLength_ = most == 0 ? along_.nominal() : most * lanes_;
  if (most == 0) return;
  const Extent vectors = ceilDiv(along_.length(), lanes_);
  // A size from the data may have no other value than 0.
  const Extent strips = vectors == 0 ? 1 : ceilDiv(vectors, most);
  stripVectors_ = min(ceilDiv(vectors, strips), most);
  strip_ = kernel_->context->variable("s", strips);
}

void StageScheduler::chooseStrips() {
  inPhases_ = !inner_.empty() || llvm::any_of(hotNodes(rootsOf(stage_.stores)), [&](Expr node) {
    const bool isInLoops = llvm::all_of(
        node.variables(), [&](Expr variable) { return llvm::is_contained(stage_.variables, variable); });
    return isInLoops && followsData(node, along_);
  });
  if (along_.isSymbolic()) {
    chooseSymbolicStrips();
  } else {
    const int64_t extent = along_.extent();
    const Interval interior = interiorOf(stage_.stores, along_);
    int64_t strips = inPhases_ ? ceilDiv(extent, schedule_.stripLength) : 1;
    if (rows_.empty() && (inPhases_ || interior.end - interior.begin == extent)) {
      const auto wanted =
          std::min(schedule_.tasks, static_cast<int64_t>(model_.ideal() / tuning::minTaskCycles));
      strips = std::max(strips, std::min(wanted / kernel::nominalTripsOf(outer_), ceilDiv(extent, lanes_)));
    }
    stripLength_ = std::min(roundUp(ceilDiv(extent, strips), lanes_), extent);
    strip_ = kernel_->context->variable("s", ceilDiv(extent, stripLength_));
  }
  if (strip_.isConstant()) return;
  // A sampler's strips go down the image, so that the rows that it reads stay in the cache. That would
  // repeat, for each strip, a reduction that a whole row shares.
  const bool goesDown = inPhases_ && rows_.empty() && !outer_.empty() && !rowSharesReduction();
  outer_.insert(outer_.end() - (goesDown ? 1 : 0), strip_);
}

/// Takes outer loops as tasks until there are enough, or work that they share would be repeated.
void StageScheduler::chooseTasks() {
  std::vector<Expr> order = outer_;
  llvm::erase(order, strip_);
  const size_t loopsOutside = order.size();
  if (along_) order.push_back(along_);
  llvm::append_range(order, inner_);
  if (!blockOfFour_.isConstant()) order.push_back(blockOfFour_);
  const double cycles = std::max(model_.inOrder(order, 0), model_.ideal());
  // A symbolic stage may be far larger than its nominal size.
  if (cycles < tuning::minParallelCycles && kernel::tripsOf(stage_.variables).isConstant()) return;
  for (size_t depth = 0; taskDepth_ < outer_.size(); ++taskDepth_) {
    const int64_t tasks = kernel::nominalTripsOf(llvm::ArrayRef(outer_).take_front(taskDepth_));
    if (tasks >= schedule_.tasks ||
        (tasks >= 8 && cycles / static_cast<double>(tasks) < tuning::minTaskCycles))
      return;
    if (outer_[taskDepth_] == point_ || outer_[taskDepth_] == row_) return;
    // Each of any number of strips would repeat the work of its whole row.
    if (outer_[taskDepth_] == strip_ && strip_.isSymbolic() && (!rows_.empty() || rowSharesReduction()))
      return;
    if (outer_[taskDepth_] != strip_) ++depth;
    double repeated = model_.inOrder(order, depth);
    if (outer_[taskDepth_] == strip_) {
      const double eachVector = model_.inOrder(order, loopsOutside + 1) - repeated;
      repeated += eachVector * static_cast<double>(lanes_) / static_cast<double>(stripLength_);
    }
    if (repeated > cycles * (tasks < 8 ? 1.5 : 1.1)) return;
  }
}

bool StageScheduler::isSmall() const { return model_.ideal() < tuning::minParallelCycles; }

Extent StageScheduler::plan() {
  if (along_) {
    stage_.stores = lookUpNarrowRows(model_, inlineScalarLookups(std::move(stage_.stores), along_), along_);
    unrollNeighbours();
    point_ = blockPoints();
    model_ = CostModel(*kernel_, *machine_, stage_, along_);
  }
  orderLoops();
  unrollPlanes();
  if (rowLooksUp()) row_ = blockRows();
  rows_ = tabulateLookups(*kernel_, stage_.stores, along_, outer_, row_);
  if (point_ && !outer_.empty() && outer_.back() == point_ && rows_.empty()) {
    rows_ = tabulatePoints(*kernel_, stage_.stores, point_, llvm::ArrayRef(outer_).drop_back());
  }
  if (along_ && rows_.empty() && inner_.empty() && blockOfFour_.isConstant()) {
    if (!row_ && rowSharesReduction()) row_ = blockRows();
    rows_ = tabulateReductions(*kernel_, stage_.stores, along_, outer_, row_);
  }
  if (along_) {
    // Two vectors at least are left for the threads to share.
    int64_t longest = along_.nominal() / (kernel::tripsOf(outer_) != 1 ? 1 : 2);
    if (along_.isSymbolic() && along_.nominal() < tuning::longSymbolicLoop) longest = lanes_;
    lanes_ = widened(stage_.stores, along_, lanes_, std::min(longest, lanes_ * schedule_.mostRegisters));
    chooseStrips();
  }
  chooseTasks();
  return kernel::tripsOf(llvm::ArrayRef(outer_).take_front(taskDepth_));
}

Block StageScheduler::buildStrip() {
  kernel::Context& context = *kernel_->context;
  if (!along_) return stores(stage_.stores);
  std::vector<Expr> inner = inner_;
  inner.push_back(blockOfFour_);
  if (along_.isSymbolic()) {
    const Cover cover(along_.length(), lanes_);
    if (!inPhases_ || cover.vectors == 0)
      return symbolicVectorLoop(stage_.stores, along_, {strip_, stripVectors_}, lanes_, inner);
    const Expr first = strip_ * stripVectors_;
    const Expr chunk = context.counter("v", min(cover.vectors - first, context.index(stripVectors_)));
    Block block =
        buildPhases(chunk, pieceStart(first + chunk, lanes_, along_.length()), context.lane(lanes_, chunk));
    append(block, overScalars(stage_.stores, along_, lanes_, inner));
    return block;
  }
  // The last strip moves back, and computes some elements again.
  const Expr start = pieceStart(strip_, stripLength_, along_.extent());
  if (!inPhases_ || stripLength_ <= lanes_)
    return vectorLoop(stage_.stores, along_, start, stripLength_, lanes_, inner);
  const Expr chunk = context.variable("v", ceilDiv(stripLength_, lanes_));
  const Expr lane = context.lane(lanes_);
  return buildPhases(chunk, start + pieceStart(chunk, lanes_, stripLength_), lane);
}

/// The loops over the vectors `chunk` of a strip, each of which begins at `start`.
Block StageScheduler::buildPhases(Expr chunk, Expr start, Expr lane) {
  kernel::Context& context = *kernel_->context;
  Stores body = substituted(stage_.stores, {along_, start + lane});
  const Expr none = context.index(0);
  const bool hasRow = !outer_.empty() && outer_.back() != strip_ && !strip_.isConstant();
  if (schedule_.prefetches)
    body = withPrefetches(*kernel_, std::move(body),
                          {lane, hasRow ? outer_.back() : none, inner_.empty() ? none : inner_.back()});
  const Stores fills = tabulateInvariants(*kernel_, body, chunk * lanes_ + lane, outer_);
  Block block = fills.empty() ? Block() : loops(chunk, stores(fills));
  append(block, loops(inner_, loops({chunk, blockOfFour_}, stores(body))));
  return block;
}

Block StageScheduler::build(Expr task) {
  const CostModel tabulated(*kernel_, *machine_, stage_, along_);
  Block block = buildStrip();
  for (size_t level = outer_.size(); level + 1 > taskDepth_; --level) {
    Block whole;
    for (const RowTable& row : rows_) {
      if (std::max(row.level, taskDepth_) != level) continue;
      Block fill = row.variable ? rowLoop(row, model_.lanes(), schedule_.mostRegisters) : stores(row.stores);
      append(whole, row.rows ? loops(row.rows, std::move(fill)) : std::move(fill));
    }
    append(whole, std::move(block));
    block = level > taskDepth_ ? loops(outer_[level - 1], std::move(whole)) : std::move(whole);
    if (level == 0) break;
  }
  // Some reductions are now only in the rows.
  const auto inVectors =
      llvm::to_vector(llvm::concat<const Expr>(tabulated.innerVariables(), model_.innerVariables()));
  kernel::Substitution reductions = vectorizeReductions(inVectors, model_.lanes());
  rewrite(block, reductions);
  kernel::Substitution accumulators = interleaveReductions(model_.lanes());
  rewrite(block, accumulators);

  const auto shared = llvm::ArrayRef(outer_).take_front(taskDepth_);
  const auto coordinates = kernel::delinearize(task, kernel::lengthsOf(shared));
  kernel::Substitution tasks;
  for (const auto [variable, coordinate] : llvm::zip_equal(shared, coordinates))
    tasks.set(variable, coordinate);
  rewrite(block, tasks);
  return block;
}

}  // namespace warpweld::cpu
