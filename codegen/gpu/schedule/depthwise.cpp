#include <llvm/ADT/STLExtras.h>

#include <format>
#include <numeric>

#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/contraction.hpp"
#include "codegen/gpu/schedule/stages.hpp"

namespace warpweld::gpu {
namespace {

constexpr int64_t mostUnrolledTaps = 11;

/// The sum, with the taps along `strip` written out so that neighbouring outputs have loads in common.
Expr windowSum(const kernel::Contraction& conv, const kernel::Accessor& filter, size_t strip) {
  kernel::Context& context = conv.accumulator.context();
  kernel::Reduction sum{Op::Add, like(conv.accumulator, 0)};
  std::vector<Expr> inputIndex{conv.variables[0], floorDiv(conv.variables[1], conv.shape[1] / conv.groups)};
  std::vector<Expr> filterIndex{conv.variables[1], context.index(0)};
  Expr inside = context.boolean(true);
  for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const Expr tap = context.variable("k", filter.shape[2 + axis]);
    const Expr at =
        conv.variables[2 + axis] * conv.strides[axis] + tap * conv.dilations[axis] - conv.low[axis];
    inside = inside & within(at, conv.lhs.shape[2 + axis]);
    inputIndex.push_back(clamp(at, 0, conv.lhs.shape[2 + axis] - 1));
    filterIndex.push_back(tap);
    if (2 + axis != strip) sum.variables.push_back(tap);
  }
  const Expr term = select(inside, conv.lhs.at(inputIndex), sum.initial) * filter.at(filterIndex);
  for (int64_t tap = 0; tap < filter.shape[strip]; ++tap)
    sum.terms.push_back(kernel::Substitution(filterIndex[strip], context.index(tap))(term));
  return reduce(sum);
}

}  // namespace

std::optional<KernelSource> writeDepthwise(kernel::Kernel& kernel, const Architecture& arch) {
  const kernel::Contraction& conv = *kernel.contraction;
  if (conv.kind != kernel::Contraction::Kind::Conv || conv.groups == 1 || conv.rhs.shape[1] != 1)
    return std::nullopt;
  Stage stage = kernel.stages.front();
  // Neighbouring threads stay neighbours in memory, so the strip runs along the next axis.
  size_t strip = conv.shape.size() - 1;
  if (!stage.variables.empty() && conv.variables[strip] == stage.variables.back()) --strip;
  if (strip < 2 || conv.shape[strip] < 4 || conv.rhs.shape[strip] > mostUnrolledTaps) return std::nullopt;

  Shape order(conv.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (conv.variables[1] == stage.variables.back()) std::ranges::rotate(order, order.begin() + 1);
  kernel::Substitution substitution(conv.accumulator,
                                    windowSum(conv, packed(kernel, conv.rhs, order, false), strip));
  kernel::Substitution plain = kernel::inlineLookups();
  rewrite(stage, substitution);
  rewrite(stage, plain);
  const int64_t length = countOf(stage.variables) >= enoughThreads ? 4 : 2;
  Writer writer(kernel, arch, stageThreads);
  writeMap(writer, unroll(stage, conv.variables[strip], length),
           std::format("depthwise in strips of {}", length));
  return writer.finish();
}

}  // namespace warpweld::gpu
