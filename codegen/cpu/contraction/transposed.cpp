#include "codegen/cpu/contraction/transposed.hpp"

#include <llvm/ADT/STLExtras.h>

#include <numeric>

#include "codegen/cpu/tuning.hpp"
#include "codegen/kernel/index.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::cpu::contraction {
namespace {

using kernel::Substitution;

/// One phase of one axis: the outputs `first + stride * i`, as an ordinary conv whose taps run backward.
struct Phase {
  Axis axis;
  /// The transposed conv's output and tap, in terms of the variables of `axis`. `tap` is null if no tap
  /// reaches these outputs.
  Expr output;
  Expr tap;
};

Phase phaseOf(const Axis& axis, int64_t first) {
  kernel::Context& context = axis.output.context();
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t step = axis.stride / common;
  Phase phase{.axis = {.output = context.variable("p", ceilDiv(axis.output.length() - first, axis.stride)),
                       .input = axis.input,
                       .dilation = axis.dilation / common}};
  phase.output = phase.axis.output * axis.stride + first;
  for (int64_t last = axis.tap.extent() - 1; last >= 0; --last) {
    const int64_t reach = last * axis.dilation - first - axis.low;
    if (reach % axis.stride != 0) continue;
    phase.axis.tap = context.variable("k", last / step + 1);
    phase.axis.low = reach / axis.stride;
    phase.tap = last - phase.axis.tap * step;
    break;
  }
  return phase;
}

/// How many phases have outputs, along each axis.
Shape phaseCounts(const Problem& transposed) {
  Shape counts;
  for (const Axis& axis : transposed.axes) {
    // The importer sees to it that a length from the data has all phases.
    const bool hasAll =
        axis.output.length().dependsOnData() || decideAtLeast(axis.output.length(), axis.stride);
    counts.push_back(hasAll ? axis.stride : axis.output.extent());
  }
  return counts;
}

Phases separatePhases(const Problem& transposed) {
  const Shape counts = phaseCounts(transposed);
  Phases phases;
  const Shape strides = denseStrides(counts);
  for (int64_t number = 0; number < elementCount(counts); ++number) {
    Problem problem = transposed;
    Substitution substitution;
    bool reached = true;
    for (const auto [axis, count, stride] : llvm::zip_equal(problem.axes, counts, strides)) {
      const Phase phase = phaseOf(axis, number / stride % count);
      substitution.set(axis.output, phase.output);
      if (phase.tap) substitution.set(axis.tap, phase.tap);
      reached = reached && phase.tap;
      axis = phase.axis;
    }
    if (!reached) substitution.set(problem.accumulator, like(problem.accumulator, 0));
    kernel::Stage stage{problem.outputs(), problem.stores};
    stage.variables.insert(stage.variables.end(), {problem.group, problem.filter});
    rewrite(stage, substitution);
    if (reached) {
      problem.weight = substitution(problem.weight);
      problem.stores = stage.stores;
      phases.problems.push_back(std::move(problem));
    } else {
      phases.epilogue.push_back(std::move(stage));
    }
  }
  return phases;
}

/// Builds one conv that computes each phase as extra filters. The stride must divide the number of taps, so
/// that all phases read the same inputs.
Phases phasesAsFilters(const Problem& transposed, int buffer) {
  kernel::Context& context = transposed.context();
  Problem problem = transposed;
  Shape filters;
  for (const Axis& axis : transposed.axes) filters.push_back(axis.stride);
  filters.push_back(transposed.filter.extent());
  problem.filter = context.variable("m", elementCount(filters));
  const auto parts = kernel::delinearize(problem.filter, filters);

  Substitution weight(transposed.filter, parts.back());
  Substitution sum;
  Exprs filter;
  for (const auto [axis, phase] : llvm::zip(problem.axes, parts)) {
    const int64_t taps = axis.tap.extent() / axis.stride;
    const int64_t first = floorDiv(axis.low, axis.stride);
    const Expr spread = axis.output + axis.low;
    const Axis merged{
        .output = context.variable("p", floorDiv(spread.bounds().high, axis.stride) - first + 1),
        .input = axis.input,
        .tap = context.variable("k", taps),
        .low = taps - 1 - first};
    weight.set(axis.tap, (taps - 1 - merged.tap) * axis.stride + phase);
    sum.set(merged.output, floorDiv(spread, axis.stride) - first);
    filter.push_back(floorMod(spread, axis.stride));
    axis = merged;
  }
  filter.push_back(transposed.filter);
  sum.set(problem.filter, kernel::linearize(context, filter, filters));
  problem.weight = weight(problem.weight);

  Exprs variables = problem.outputs();
  variables.insert(variables.end(), {problem.group, problem.filter});
  problem.stores = {{buffer, positionOf(variables), problem.accumulator}};
  kernel::Stage epilogue{transposed.outputs(), transposed.stores};
  epilogue.variables.insert(epilogue.variables.end(), {transposed.group, transposed.filter});
  Substitution result(problem.accumulator, load(problem.type(), buffer, sum(positionOf(variables))));
  rewrite(epilogue, result);
  return {{std::move(problem)}, {std::move(epilogue)}, tripsOf(variables)};
}

}  // namespace

std::vector<PhaseForm> phaseCandidates(const Machine& machine, const Problem& transposed) {
  const int64_t phases = elementCount(phaseCounts(transposed));
  const bool alike = llvm::all_of(transposed.axes, [](const Axis& axis) {
    return axis.dilation == 1 && axis.tap.extent() % axis.stride == 0;
  });
  const bool narrow = transposed.filter.extent() < vectorLanes(machine, transposed.type()) &&
                      !transposed.channel.isConstant();
  std::vector<PhaseForm> forms;
  if (phases <= tuning::mostPhases) forms.push_back(PhaseForm::Separate);
  const bool hasFewFilters =
      transposed.filter.extent() * tuning::emptyLanesFactor <= vectorLanes(machine, transposed.type());
  if (!forms.empty() && hasFewFilters && transposed.input.type() == transposed.type() &&
      loadStride(transposed.input, transposed.channel) == 1)
    forms.insert(forms.begin(), PhaseForm::FromPlanes);
  if (alike && phases > 1)
    forms.insert(narrow || phases > tuning::fewPhases ? forms.begin() : forms.end(), PhaseForm::AsFilters);
  return forms;
}

void readFromPlanes(Problem& transposed, llvm::function_ref<Expr(Expr, const Exprs&)> copy) {
  Exprs variables{transposed.group, transposed.channel};
  Exprs coordinates;
  std::vector<Axis> axes = transposed.axes;
  for (Axis& axis : axes) {
    // Output o reads the inputs (o + low - tap * dilation) / stride.
    const int64_t before = std::max<int64_t>((axis.span(1) - 1 - axis.low) / axis.stride, 0);
    axis.low += before * axis.stride;
    axis.input = transposed.context().variable(
        "q", max(floorDiv(axis.output.length() - 1 + axis.low, axis.stride) + 1, 1));
    variables.push_back(axis.input);
    coordinates.push_back(axis.input - before);
  }
  transposed.input =
      copy(transposed.paddedInputAt(transposed.group, transposed.channel, coordinates), variables);
  transposed.axes = std::move(axes);
}

Phases splitPhases(const Problem& transposed, PhaseForm form, int temporary) {
  return form == PhaseForm::AsFilters ? phasesAsFilters(transposed, temporary) : separatePhases(transposed);
}

}  // namespace warpweld::cpu::contraction
