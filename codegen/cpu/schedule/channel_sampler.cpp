#include "codegen/cpu/schedule/channel_sampler.hpp"

#include <llvm/ADT/STLExtras.h>

#include <set>

#include "codegen/cpu/lanes.hpp"
#include "codegen/cpu/schedule/cost.hpp"
#include "codegen/cpu/schedule/planes.hpp"
#include "codegen/cpu/schedule/prefetch.hpp"
#include "codegen/cpu/schedule/symbolic_loop.hpp"
#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/loops.hpp"

namespace warpweld::cpu {
namespace {

using kernel::Expr;
using kernel::Op;
using kernel::Substitution;

int64_t floatLanes(const Machine& machine) { return machine.vectorBytes / 4; }

Block wholeLoop(const Stores& stores, Expr variable, int64_t lanes, llvm::ArrayRef<Expr> inner = {}) {
  const Expr zero = variable.context().index(0);
  return variable.isSymbolic() ? symbolicVectorLoop(stores, variable, {zero}, lanes, inner)
                               : vectorLoop(stores, variable, zero, variable.extent(), lanes, inner);
}

/// The innermost loop that moves the taps within a plane, or null.
Expr pointsOf(const kernel::Stage& stage) {
  const std::vector<Expr> nodes = hotNodes(rootsOf(stage));
  for (const Expr variable : llvm::reverse(stage.variables)) {
    if (llvm::any_of(nodes, [&](Expr node) { return followsData(node, variable); })) return variable;
  }
  return {};
}

/// The values that go through the tile: the last ones that come from taps, and from no plane of another
/// operand.
std::vector<Expr> sampledValues(const Stores& stores, Expr channel) {
  std::set<Expr, kernel::ById> sampled;
  std::set<Expr, kernel::ById> planar;
  std::set<Expr, kernel::ById> last;
  for (const Expr node : kernel::reachable(rootsOf(stores))) {
    if (!node.dependsOn(channel)) continue;
    const auto comesFrom = [&](const auto& set) {
      return llvm::any_of(node.operands(), [&](Expr operand) { return set.contains(operand); });
    };
    const bool readsPlanes = node.op() == Op::Load && !isTap(node) && strideOf(node.operand(0), channel) != 1;
    if (readsPlanes || comesFrom(planar)) {
      planar.insert(node);
      llvm::copy_if(node.operands(), std::inserter(last, last.end()),
                    [&](Expr operand) { return sampled.contains(operand); });
    } else if (isTap(node) || comesFrom(sampled)) {
      sampled.insert(node);
    }
  }
  for (const kernel::Store& store : stores) {
    if (sampled.contains(store.value)) last.insert(store.value);
  }
  return {last.begin(), last.end()};
}

/// Whether points or channels share a long reduction, as in a norm, which every tile would compute again.
bool sharesLongReduction(const kernel::Stage& stage, Expr point, Expr channel) {
  return llvm::any_of(kernel::reachable(rootsOf(stage)), [&](Expr node) {
    return isSharedByRow(node, stage.variables) && !(node.dependsOn(point) && node.dependsOn(channel)) &&
           !isAtLeast(tuning::maxPointsInSum, kernel::tripsOf(reductionOf(node).variables));
  });
}

bool storesChannelsLast(const Stores& stores, Expr channel) {
  return strideOf(stores.front().index, channel) == 1;
}

/// Joins short rows of points with the loop around them, so that they fill vectors. Returns the joined loop.
Expr joinRows(kernel::Stage& stage, Expr point, Expr channel) {
  const Expr index = stage.stores.front().index;
  while (!point.isSymbolic() && point.extent() < tuning::shortRowOfPoints) {
    const auto inner = llvm::find(stage.variables, point);
    if (inner == stage.variables.begin()) break;
    const Expr rows = *std::prev(inner);
    const std::optional<int64_t> step = strideOf(index, point);
    if (rows == channel || !step || strideOf(index, rows) != *step * point.extent()) break;
    const Expr both = point.context().variable("p", rows.length() * point.extent());
    Substitution parts(rows, floorDiv(both, point.extent()));
    parts.set(point, floorMod(both, point.extent()));
    rewrite(stage, parts);
    point = *std::prev(inner) = both;
    stage.variables.erase(inner);
  }
  return point;
}

}  // namespace

int64_t channelLanes(const Machine& machine, Expr channel) {
  return std::min(floatLanes(machine), static_cast<int64_t>(llvm::PowerOf2Ceil(channel.extent())));
}

Block samplePoints(kernel::Kernel& kernel, const Machine& machine, Stores stores, Expr point, Expr channel,
                   llvm::ArrayRef<Expr> outer) {
  kernel::Context& context = *kernel.context;
  stores = inlineScalarLookups(std::move(stores), channel);
  Block block;
  for (const RowTable& table : tabulatePoints(kernel, stores, point, outer))
    append(block, wholeLoop(table.stores, table.variable, floatLanes(machine)));

  const int64_t lanes = floatLanes(machine);
  const int64_t width = channel.extent();
  const Expr lane = context.lane(lanes);
  // Vectors begin at multiples of their length, as those of the interleaved planes do.
  const bool isUnrolled = width <= tuning::mostChannelRegisters * lanes;
  Block vectors;
  if (!isUnrolled) {
    const Expr vector = context.variable("v", width / lanes);
    vectors = loops(vector, cpu::stores(substituted(stores, {channel, vector * lanes + lane})));
  }
  Stores registers;
  for (int64_t first = isUnrolled ? 0 : width / lanes * lanes; first < width; first += lanes) {
    const Expr own = first + lanes <= width ? lane : context.lane(width - first);
    llvm::append_range(registers, withRowsBelow(kernel, substituted(stores, {channel, own + first})));
  }
  if (!registers.empty()) append(vectors, cpu::stores(registers));
  append(block, loops(point, std::move(vectors)));
  return block;
}

int64_t ChannelSampler::cover(kernel::Kernel& kernel, const Machine& machine, const kernel::Stage& whole,
                              Expr all, std::vector<kernel::Stage>& copies,
                              std::vector<ChannelSampler>& samplers) {
  const auto isPerElement = [&](Expr value) {
    return value.type() != kernel::Type::Index && llvm::all_of(value.variables(), [&](Expr variable) {
             return llvm::is_contained(whole.variables, variable);
           });
  };
  const Expr point = pointsOf(whole);
  if (!point || !llvm::all_of(sampledValues(whole.stores, all), isPerElement) ||
      sharesLongReduction(whole, point, all))
    return 0;
  const int64_t lanes = channelLanes(machine, all);
  // With nothing to transpose, the general schedule takes vectors of channels too.
  if (isInterleaved(whole, all, lanes) && storesChannelsLast(whole.stores, all)) return 0;

  const int64_t rest = all.extent() % lanes;
  const int64_t channels = all.extent() - (rest < transposedTogether ? rest : 0);
  const auto position = llvm::find(whole.variables, all) - whole.variables.begin();
  kernel::Stage stage = restrictStage(whole, all, 0, channels);
  const Expr channel = stage.variables[position];
  interleavePlanes(kernel, stage, channel, lanes, copies);
  if (!isInterleaved(stage, channel, lanes)) return 0;

  const size_t registers = tuning::maxUnrolledNodes / kernel::reachable(rootsOf(stage)).size();
  const int64_t width =
      std::clamp<int64_t>(static_cast<int64_t>(registers), 1, tuning::mostChannelRegisters) * lanes;
  const auto add = [&](int64_t begin, int64_t end) {
    if (begin == end) return;
    const kernel::Stage part = restrictStage(stage, channel, begin, end);
    samplers.push_back(
        ChannelSampler(kernel, machine, part, part.variables[position], std::min(width, end - begin)));
  };
  add(0, channels / width * width);
  add(channels / width * width, channels);
  return channels;
}

ChannelSampler::ChannelSampler(kernel::Kernel& kernel, const Machine& machine, kernel::Stage stage,
                               Expr channel, int64_t width)
    : kernel_(&kernel), machine_(&machine) {
  kernel::Context& context = *kernel.context;
  const Expr points = joinRows(stage, pointsOf(stage), channel);
  const int64_t most = std::min(tuning::sampledTileElements / width, tuning::mostPointsInTile);
  const Extent blocks = ceilDiv(points.length(), most);
  const Extent length =
      points.isSymbolic()
          ? min(ceilDiv(points.length(), blocks), most)
          : min(roundUp(ceilDiv(points.length(), blocks), floatLanes(machine)), points.length());
  const Expr pointBlock = context.variable("b", blocks);
  const Expr channelBlock = context.variable("g", channel.extent() / width);
  point_ = context.variable("p", length);
  channel_ = context.variable("c", width);
  Substitution split(points, pieceStart(pointBlock, length, points.length()) + point_);
  split.set(channel, channelBlock * width + channel_);
  stores_ = substituted(stage.stores, std::move(split));
  outer_ = {channelBlock};
  llvm::copy_if(stage.variables, std::back_inserter(outer_),
                [&](Expr variable) { return variable != points && variable != channel; });
  outer_.push_back(pointBlock);
  llvm::erase_if(outer_, [](Expr variable) { return variable.isConstant(); });
}

Block ChannelSampler::build(Expr task) const {
  Block block;
  if (storesChannelsLast(stores_, channel_)) {
    block = samplePoints(*kernel_, *machine_, stores_, point_, channel_, outer_);
  } else {
    const int64_t width = channel_.extent();
    const int64_t pitch = roundUp(width, channelLanes(*machine_, channel_));
    const Expr slot = point_ * pitch + channel_;
    Stores fills;
    Substitution reads;
    for (const Expr value : sampledValues(stores_, channel_)) {
      const int tile =
          kernel_->addBuffer(kernel::Buffer::Kind::Local, value.type(), (point_.range().high + 1) * pitch);
      fills.push_back({tile, slot, value});
      reads.set(value, load(value.type(), tile, slot, outer_));
    }
    // Each point prefetches its share of the lines that the tile will be stored to.
    const int64_t line = tuning::floatsPerCacheLine;
    const kernel::Store& result = stores_.front();
    for (int64_t first = 0; first < width; first += line) {
      Substitution share(channel_, clamp(floorMod(point_, line) + first, 0, width - 1));
      share.set(point_, floorDiv(point_, line) * line);
      fills.front().value = prefetch(fills.front().value, result.buffer, share(result.index));
    }
    block = samplePoints(*kernel_, *machine_, fills, point_, channel_, outer_);
    const int64_t together = std::min(transposedTogether, width);
    const Expr four = kernel_->context->variable("c", ceilDiv(width, together));
    const Stores results = unrolled(inlineScalarLookups(substituted(stores_, std::move(reads)), channel_),
                                    channel_, pieceStart(four, together, width), together);
    append(block, loops(four, wholeLoop(results, point_, floatLanes(*machine_))));
  }
  Substitution coordinates;
  for (const auto [variable, coordinate] :
       llvm::zip_equal(outer_, kernel::delinearize(task, kernel::lengthsOf(outer_))))
    coordinates.set(variable, coordinate);
  rewrite(block, coordinates);
  return block;
}

}  // namespace warpweld::cpu
