#include "codegen/cpu/contraction/winograd_planes.hpp"

#include <llvm/ADT/STLExtras.h>

#include "codegen/cpu/contraction/packing.hpp"
#include "codegen/kernel/scalar.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Op;
using kernel::Substitution;

bool isVolume(const Problem& problem) { return problem.axes.size() == 4; }

/// Makes `count` planes of each member of the batch. Returns the number of a plane among its member's, as the
/// input and as the epilogue know it.
std::pair<Expr, Expr> multiplyBatch(Problem& problem, const Extent& count) {
  kernel::Context& context = problem.context();
  Axis& batch = problem.axes.front();
  const Extent planes = batch.output.length() * count;
  const Axis joined{context.variable("p", planes), context.variable("q", planes), batch.tap};
  Substitution members(batch.input, floorDiv(joined.input, count));
  members.set(batch.output, floorDiv(joined.output, count));
  problem.rewrite(members);
  batch = joined;
  return {floorMod(joined.input, count), floorMod(joined.output, count)};
}

/// The input at `coordinate` along `axis`, which may lie in the padding.
Expr paddedAlong(const Problem& problem, const Axis& axis, Expr coordinate) {
  const Expr inside = Substitution(axis.input, clamp(coordinate, 0, axis.input.length() - 1))(problem.input);
  return select(within(coordinate, axis.input.length()), inside, problem.padding);
}

void takeSlices(Problem& problem) {
  const Axis depth = problem.axes[1];
  problem.axes.erase(std::next(problem.axes.begin()));
  const auto [read, written] = multiplyBatch(problem, depth.output.length());
  problem.input = paddedAlong(problem, depth, depth.source(read));
  const int64_t channels = problem.channel.extent();
  const Expr channel = problem.context().variable("c", depth.tap.extent() * channels);
  Substitution parts(depth.output, written);
  parts.set(depth.tap, floorDiv(channel, channels));
  parts.set(problem.channel, floorMod(channel, channels));
  problem.rewrite(parts);
  problem.channel = channel;
}

void takeLattices(Problem& problem, size_t number) {
  kernel::Context& context = problem.context();
  const Axis axis = problem.axes[number];
  const int64_t step = axis.dilation;
  const auto [read, written] = multiplyBatch(problem, step);
  const Axis lattice{.output = context.variable("p", ceilDiv(axis.output.length(), step)),
                     .input = context.variable("q", ceilDiv(axis.input.length(), step)),
                     .tap = axis.tap,
                     .low = axis.low / step};
  problem.input = paddedAlong(problem, axis, lattice.input * step + read);
  const Expr output = lattice.output * step + written;
  const Expr exists = output < axis.output.length();
  Substitution place(axis.output, clamp(output, 0, axis.output.length() - 1));
  problem.rewrite(place);
  problem.isStored = problem.isStored ? problem.isStored & exists : exists;
  problem.axes[number] = lattice;
}

}  // namespace

bool suitsWinograd(const Machine& machine, const Problem& problem) {
  const auto isThreeTaps = [](const Axis& axis) {
    return axis.tap.extent() == 3 && axis.stride == 1 && axis.low % axis.dilation == 0;
  };
  const Expr weight = kernel::withoutWidening(problem.weight);
  if ((problem.axes.size() != 3 && !isVolume(problem)) ||
      !llvm::all_of(llvm::ArrayRef(problem.axes).take_back(2), isThreeTaps) ||
      problem.type() != kernel::Type::F32 || weight.op() != Op::Load || !isPackable(problem) ||
      llvm::any_of(kernel::Sum(weight.operand(0)).terms,
                   [](const auto& term) { return term.value.op() != Op::Variable; }))
    return false;
  // A vector holds channels of one slice, and a panel holds filters of one group. A saved program could not
  // keep a volume's narrow weights narrow.
  const int64_t lanes = vectorLanes(machine, problem.type());
  const bool slicesFit =
      !isVolume(problem) || (problem.channel.extent() % lanes == 0 && weight == problem.weight);
  return slicesFit && (problem.group.isConstant() || problem.filter.extent() % lanes == 0);
}

Problem inPlanes(Problem problem) {
  if (isVolume(problem)) takeSlices(problem);
  for (const size_t axis : {1, 2}) {
    if (problem.axes[axis].dilation > 1) takeLattices(problem, axis);
  }
  return problem;
}

Tensor filtersInPlanes(const kernel::Kernel& kernel, const Problem& problem) {
  const Exprs taps = problem.taps();
  const Exprs variables{problem.group,   problem.filter, taps[taps.size() - 3],
                        problem.channel, taps.end()[-2], taps.back()};
  const Tensor filters =
      kernel.constantView({lengthsOf(variables), variables, problem.weight}).value().dense();
  const Shape& parts = filters.shape();
  const Shape shape{parts[0] * parts[1], parts[2] * parts[3], parts[4], parts[5]};
  return filters.strided(shape, denseStrides(shape));
}

}  // namespace warpweld::cpu::contraction
