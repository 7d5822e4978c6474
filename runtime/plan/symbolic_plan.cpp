#include "runtime/plan/symbolic_plan.hpp"

#include <algorithm>
#include <utility>

#include "runtime/extent/saturating.hpp"
#include "runtime/plan/arena.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

bool fitsApartFromExtents(const SymbolicPlan& symbolic, const Signature& signature) {
  const auto inputs = symbolicInputsOf(signature);
  return inputs && std::ranges::equal(*inputs, symbolic.inputs, [](const auto& a, const auto& b) {
           return a.given == b.given && a.rank == b.rank && a.channelsAxis == b.channelsAxis &&
                  sameValue(a.value, b.value);
         });
}

/// A plan that runs the code of `origin`, with no inputs, outputs or steps yet.
Plan sharingCodeOf(const std::shared_ptr<const Plan>& origin) {
  return {.target = origin->target,
          .arch = origin->arch,
          .cpuFeatures = origin->cpuFeatures,
          .emulated = origin->emulated,
          .oldestDriver = origin->oldestDriver,
          .oldestPtxDriver = origin->oldestPtxDriver,
          .constants = origin->constants,
          .statusBytes = origin->statusBytes,
          .kernels = origin->kernels,
          .origin = origin->origin ? origin->origin : origin};
}

/// Fills the constants for which `isWanted` holds.
template <typename Wanted>
void fillTables(const PlanSizes& sizes, const Shape& values, Plan& plan, const Wanted& isWanted) {
  for (const PlanSizes::Scalars& scalars : sizes.scalars) {
    if (!isWanted(scalars.constant)) continue;
    const Tensor table = Tensor::allocate(DataType::I64, {std::ssize(scalars.values)});
    std::ranges::transform(scalars.values, table.mutableData<int64_t>(),
                           [&](PlanSizes::Slot slot) { return values[slot]; });
    plan.constants[scalars.constant] = table;
  }
  for (const PlanSizes::Resize& resize : sizes.resizes) {
    if (!(resize.starts && isWanted(*resize.starts)) && !(resize.weights && isWanted(*resize.weights)))
      continue;
    const auto [starts, weights] = tablesOf(resize, values);
    if (resize.starts) plan.constants[*resize.starts] = starts;
    if (resize.weights) plan.constants[*resize.weights] = weights;
  }
}

/// Gives a step and its kernel their sizes.
void sizeStep(const PlanSizes& sizes, const PlanSizes::Step& slots, const Shape& values, Step& step,
              Plan& plan) {
  step.flops = values[slots.flops];
  step.bytes = 0;
  for (size_t position = 0; position < step.arguments.size(); ++position) {
    BufferRef& argument = step.arguments[position];
    argument.offset = sizeAt(values, slots.arguments[position].offset);
    argument.bytes = sizeAt(values, slots.arguments[position].bytes);
    step.bytes += argument.bytes;
  }
  KernelEntry& kernel = plan.kernels[step.kernel];
  const KernelSizes sized = sizesOf(kernel, sizes.kernels[step.kernel], values);
  kernel.tasks = sized.tasks;
  kernel.scratchBytes = sized.scratchBytes;
  kernel.opaque = sized.opaque;
  kernel.grid = gridOf(sized.tasks);
}

void placeSteps(const PlanSizes& sizes, const Shape& values, Plan& plan) {
  std::vector<Allocation> allocations;
  allocations.reserve(sizes.allocations.size());
  for (const auto& [bytes, firstStep, lastStep] : sizes.allocations)
    allocations.push_back({sizeAt(values, bytes), firstStep, lastStep});
  plan.arenaBytes = planArena(allocations);
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    sizeStep(sizes, sizes.steps[number], values, plan.steps[number], plan);
    for (BufferRef& argument : plan.steps[number].arguments) {
      if (argument.space == Space::Arena)
        argument.offset += allocations[std::exchange(argument.index, 0)].offset;
    }
  }
}

void checkMemory(const Plan& plan) {
  int64_t bytes = plan.arenaBytes;
  for (const Port& port : plan.outputs)
    bytes = saturating::add(
        bytes, saturating::multiply(elementCount(port.shape), static_cast<int64_t>(sizeOf(port.type))));
  if (plan.target == Target::Cpu || plan.emulated) requireMemory(bytes, "for these shapes");
}

}  // namespace

Shape channelsLastStrides(const Shape& shape, size_t channels) {
  const Shape dense = denseStrides(shape);
  Shape strides = dense;
  strides[channels] = 1;
  for (size_t axis = channels + 1; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) strides[axis] *= shape[channels];
  }
  return strides == dense ? Shape() : strides;
}

std::optional<std::vector<SymbolicPlan::Input>> symbolicInputsOf(const Signature& signature) {
  std::vector<SymbolicPlan::Input> inputs;
  for (const InputForm& form : signature) {
    SymbolicPlan::Input& input = inputs.emplace_back(form.given, form.shape.size(), std::nullopt, form.value);
    if (form.strides.empty()) continue;
    for (const size_t axis : {0, 1}) {
      if (axis < input.rank && channelsLastStrides(form.shape, axis) == form.strides)
        input.channelsAxis = axis;
    }
    if (!input.channelsAxis) return std::nullopt;
  }
  return inputs;
}

Shape symbolValuesOf(const Signature& signature) {
  Shape values;
  for (const InputForm& form : signature) values.insert(values.end(), form.shape.begin(), form.shape.end());
  return values;
}

bool serves(const SymbolicPlan& symbolic, const Signature& signature) {
  return fitsApartFromExtents(symbolic, signature) && symbolic.sizes->shapes.run(symbolValuesOf(signature));
}

std::shared_ptr<const Plan> instantiate(const SymbolicPlan& symbolic, const Signature& signature) {
  if (!fitsApartFromExtents(symbolic, signature)) return nullptr;
  const PlanSizes& sizes = *symbolic.sizes;
  const std::optional<Shape> results = sizes.shapes.run(symbolValuesOf(signature));
  if (!results) return nullptr;
  const Shape& values = *results;
  auto plan = std::make_shared<Plan>(sharingCodeOf(symbolic.plan));
  plan->inputs = symbolic.plan->inputs;
  plan->outputs = symbolic.plan->outputs;
  plan->steps = symbolic.plan->steps;
  auto input = plan->inputs.begin();
  for (const InputForm& form : signature) {
    if (!form.given) continue;
    input->shape = form.shape;
    (input++)->strides = form.strides.empty() ? denseStrides(form.shape) : form.strides;
  }
  for (size_t position = 0; position < plan->outputs.size(); ++position) {
    Port& port = plan->outputs[position];
    for (size_t axis = 0; axis < port.shape.size(); ++axis) {
      if (port.shape[axis] >= 0) port.shape[axis] = values[sizes.outputShapes[position][axis]];
    }
    if (!port.strides.empty()) port.strides = denseStrides(port.shape);
  }
  if (sizes.isStepwise) {
    plan->stepwise = symbolic.sizes;
    return plan;
  }
  placeSteps(sizes, values, *plan);
  checkMemory(*plan);
  fillTables(sizes, values, *plan, [](uint32_t) { return true; });
  return plan;
}

Plan excerptOf(const std::shared_ptr<const Plan>& stepwise, const Shape& values, size_t first, size_t count) {
  const PlanSizes& sizes = *stepwise->stepwise;
  Plan plan = sharingCodeOf(stepwise);
  std::vector<uint32_t> constants;
  for (size_t number = first; number < first + count; ++number) {
    Step& step = plan.steps.emplace_back(stepwise->steps[number]);
    sizeStep(sizes, sizes.steps[number], values, step, plan);
    for (const BufferRef& argument : step.arguments) {
      if (argument.space == Space::Constant || argument.space == Space::Scalars)
        constants.push_back(argument.index);
    }
  }
  fillTables(sizes, values, plan,
             [&](uint32_t constant) { return std::ranges::find(constants, constant) != constants.end(); });
  return plan;
}

}  // namespace warpweld
