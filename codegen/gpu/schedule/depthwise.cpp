#include "codegen/gpu/schedule/depthwise.hpp"

#include <llvm/ADT/STLExtras.h>

#include <format>
#include <numeric>

#include "codegen/gpu/schedule/packing.hpp"

namespace warpweld::gpu {
namespace {

/// The sum, with the taps along `strip` written out so that neighbouring outputs have loads in common.
Expr windowSum(const kernel::Contraction& conv, const kernel::Accessor& filter, size_t strip) {
  kernel::Context& context = conv.accumulator.context();
  kernel::Reduction sum{Op::Add, like(conv.accumulator, 0)};
  std::vector<Expr> inputIndex{conv.variables[0],
                               floorDiv(conv.variables[1], conv.extents[1].fixed() / conv.groups)};
  std::vector<Expr> filterIndex{conv.variables[1], context.index(0)};
  Expr inside = context.boolean(true);
  for (size_t axis = 0; axis < conv.strides.size(); ++axis) {
    const Expr tap = context.variable("k", filter.extents[2 + axis]);
    const Expr at =
        conv.variables[2 + axis] * conv.strides[axis] + tap * conv.dilations[axis] - conv.low[axis];
    inside = inside & within(at, conv.lhs.extents[2 + axis]);
    inputIndex.push_back(clamp(at, 0, conv.lhs.extents[2 + axis] - 1));
    filterIndex.push_back(tap);
    if (2 + axis != strip) sum.variables.push_back(tap);
  }
  const Expr term = select(inside, conv.lhs.at(inputIndex), sum.initial) * filter.at(filterIndex);
  for (int64_t tap = 0; tap < filter.extents[strip].fixed(); ++tap)
    sum.terms.push_back(kernel::Substitution(filterIndex[strip], context.index(tap))(term));
  return reduce(sum);
}

/// The kernel's stage with the conv written out, for a packed filter.
Stage expandedStage(kernel::Kernel& kernel, size_t strip) {
  const kernel::Contraction& conv = *kernel.contraction;
  Stage stage = kernel.stages.front();
  Shape order(conv.extents.size());
  std::iota(order.begin(), order.end(), 0);
  const bool channelsLast = conv.variables[1] == stage.variables.back();
  if (channelsLast) std::ranges::rotate(order, order.begin() + 1);
  kernel::Substitution substitution(conv.accumulator,
                                    windowSum(conv, packed(kernel, conv.rhs, order), strip));
  rewrite(stage, substitution);
  return withoutLookups(std::move(stage));
}

}  // namespace

std::optional<DepthwiseSchedule> chooseDepthwise(kernel::Kernel& kernel, const Variation& variation) {
  const kernel::Contraction& conv = *kernel.contraction;
  const bool isDepthwise =
      conv.kind == kernel::Contraction::Kind::Conv && conv.groups > 1 && conv.rhs.extents[1] == 1;
  if (!isDepthwise || variation.otherKind) return std::nullopt;
  // Neighbouring threads stay neighbours in memory, so the strip runs along the next axis.
  const std::vector<Expr>& variables = kernel.stages.front().variables;
  size_t axis = conv.extents.size() - 1;
  if (!variables.empty() && conv.variables[axis] == variables.back()) --axis;
  const bool isSpatial = axis >= 2;
  if (!isSpatial || nominalSize(conv.extents[axis]) < tuning::longStrip ||
      conv.rhs.extents[axis].fixed() > tuning::mostUnrolledTaps)
    return std::nullopt;

  const int64_t usual =
      nominalCountOf(variables) >= tuning::enoughThreads ? tuning::longStrip : tuning::shortStrip;
  const int64_t length = std::min(variation.scaleWork(usual), nominalSize(conv.extents[axis]));
  const Stage strips = unroll(expandedStage(kernel, axis), conv.variables[axis], length);
  return DepthwiseSchedule{axis, length, chooseMap(strips, {})};
}

std::string describe(const DepthwiseSchedule& schedule) {
  return std::format("depthwise in strips of {}, {}", schedule.length, describe(schedule.map));
}

KernelSource writeDepthwise(kernel::Kernel& kernel, const DepthwiseSchedule& schedule,
                            const Architecture& arch, int threads) {
  const Stage stage = expandedStage(kernel, schedule.axis);
  Writer writer(kernel, arch, threads);
  const Expr along = kernel.contraction->variables.at(schedule.axis);
  const Extent fits = whetherAtLeast(along.length(), schedule.length);
  writeMap(writer, unroll(stage, along, schedule.length), schedule.map, describe(schedule), {fits});
  if (fits != 1) writeMap(writer, stage, {}, describe(MapSchedule()), {1 - fits});
  return writer.finish();
}

}  // namespace warpweld::gpu
