#include "codegen/cpu/contraction/sampled.hpp"

#include <llvm/ADT/STLExtras.h>

#include <set>

#include "codegen/cpu/contraction/tiling.hpp"
#include "codegen/cpu/schedule/channel_sampler.hpp"
#include "codegen/cpu/schedule/planes.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;
using kernel::Substitution;

/// A stage that computes `samples` over `variables` and the problem's groups and pixels, and stores them
/// nowhere.
kernel::Stage stageOf(const Problem& problem, Expr samples, Exprs variables) {
  variables.push_back(problem.group);
  for (const Axis& axis : problem.axes) variables.push_back(axis.input);
  llvm::erase_if(variables, [](Expr variable) { return variable.isConstant(); });
  return {variables, {{.index = problem.context().index(0), .value = samples}}};
}

/// The terms of a sum in runs that share their coordinates: the channels of one offset group at one tap.
struct Runs {
  explicit Runs(const Problem& problem)
      : run(problem.context().variable("r", problem.channel.extent() / problem.sampledChannels)),
        member(problem.context().variable("c", problem.sampledChannels)),
        term(run * problem.sampledChannels + member) {}

  Expr run;
  Expr member;
  Expr term;
};

}  // namespace

bool samplesOperand(const kernel::Contraction& contraction) {
  return contraction.kind == kernel::Contraction::Kind::Matmul &&
         contraction.lhs.extents.back().isConstant() &&
         llvm::any_of(kernel::reachable(contraction.rhs.value), isTap);
}

void groupSampledChannels(Problem& problem) {
  kernel::Context& context = problem.context();
  const int64_t depth = problem.channel.extent();
  std::set<int64_t> divisors{1, depth};
  for (const Expr node : kernel::reachable(problem.input)) {
    const bool divides = node.op() == Op::FloorDiv || node.op() == Op::FloorMod;
    if (divides && node.dependsOn(problem.channel) && depth % node.integer() == 0)
      divisors.insert(node.integer());
  }
  // The sum goes over offset groups, their channels and the taps, and the indices divide it accordingly.
  int64_t taps = 1;
  int64_t channels = 1;
  for (const int64_t inner : divisors) {
    for (const int64_t outer : divisors) {
      if (outer % inner != 0 || outer / inner <= channels) continue;
      const Exprs parts{context.variable("r", depth / outer), context.variable("c", outer / inner),
                        context.variable("k", inner)};
      const Expr samples = Substitution(problem.channel, positionOf(parts))(problem.input);
      if (!changesOnlyPlanes(stageOf(problem, samples, parts), parts[1])) continue;
      taps = inner;
      channels = outer / inner;
    }
  }
  const auto place = kernel::delinearize(problem.channel, {depth / taps / channels, taps, channels});
  Substitution reordered(problem.channel, (place[0] * channels + place[2]) * taps + place[1]);
  problem.rewrite(reordered);
  problem.sampledChannels = channels;
}

void interleaveImage(Launches& launches, Problem& problem) {
  const Runs runs(problem);
  kernel::Stage stage =
      stageOf(problem, Substitution(problem.channel, runs.term)(problem.input), {runs.run, runs.member});
  std::vector<kernel::Stage> copies;
  interleavePlanes(launches.kernel(), stage, runs.member, channelLanes(launches.machine(), runs.member),
                   copies);
  if (copies.empty()) return;
  launches.add(scheduleCopies(launches.kernel(), launches.machine(), copies));
  Substitution joined(runs.run, floorDiv(problem.channel, problem.sampledChannels));
  joined.set(runs.member, floorMod(problem.channel, problem.sampledChannels));
  problem.input = joined(stage.stores.front().value);
}

Reader sampleWindow(const Launches& launches, const Problem& problem, const Window& window, Block& body) {
  kernel::Context& context = problem.context();
  // A window that would end past the last pixel moves back.
  Exprs first;
  Exprs offsets;
  Exprs coordinates;
  for (const auto [axis, origin, extent] : llvm::zip_equal(problem.axes, window.origin, window.extents)) {
    const Extent length = min(axis.input.length(), extent);
    first.push_back(binary(Op::Min, origin, axis.input.length() - length));
    offsets.push_back(context.variable("p", length));
    coordinates.push_back(first.back() + offsets.back());
  }
  const int64_t pitch = oddPitch(problem.channel.extent(), launches.lanes(problem.type()));
  const int buffer = launches.addLocal(problem.type(), elementCount(window.extents) * pitch);
  const auto index = [=, &context, extents = window.extents](Expr channel, llvm::ArrayRef<Expr> at) {
    Exprs relative;
    for (const auto [coordinate, start] : llvm::zip_equal(at, first)) relative.push_back(coordinate - start);
    return kernel::linearize(context, relative, extents) * pitch + channel;
  };

  const Runs runs(problem);
  const kernel::Store store{buffer, index(runs.term, coordinates),
                            problem.inputAt(window.group, runs.term, coordinates)};
  Exprs outer(offsets.begin(), std::prev(offsets.end()));
  outer.push_back(runs.run);
  Exprs enclosing = outer;
  enclosing.push_back(window.task);
  append(body, loops(outer, samplePoints(launches.kernel(), launches.machine(), {store}, offsets.back(),
                                         runs.member, enclosing)));
  return [=, type = problem.type(), task = window.task](Expr channel, llvm::ArrayRef<Expr> at) {
    return load(type, buffer, index(channel, at), task);
  };
}

}  // namespace warpweld::cpu::contraction
