#include "runtime/plan/symbolic_plan.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include <utility>
#include "runtime/base/memory.hpp"
#include "runtime/extent/saturating.hpp"
#include "runtime/plan/arena.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld {
namespace {

constexpr int64_t longestResizedAxis = 1 << 24;

bool fitsApartFromExtents(const SymbolicPlan& symbolic, const Signature& signature) {
  const auto inputs = symbolicInputsOf(signature);
  return inputs && std::ranges::equal(*inputs, symbolic.inputs, [](const auto& a, const auto& b) {
           return a.given == b.given && a.rank == b.rank && a.channelsAxis == b.channelsAxis &&
                  sameValue(a.value, b.value);
         });
}

/// The value at `slot`, which must be from `low` to `high`. Only a damaged file has one that is not.
int64_t sizeAt(const Shape& values, SymbolicPlan::Slot slot, int64_t low = 0,
               int64_t high = int64_t{1} << 40U) {
  if (values[slot] >= low && values[slot] <= high) return values[slot];
  throw Error(ErrorKind::InvalidInput,
              std::format("the program is damaged: it computes the size {}", values[slot]));
}

/// Whether `table` is as the kernel was told it would be. Its loads are in bounds only then.
bool keepsPromises(const ResizeTable& table, int64_t inputs, int64_t taps, double slope) {
  const auto [lowest, highest] = std::ranges::minmax(table.starts);
  if (table.taps != taps || lowest < -taps || highest > inputs) return false;
  if (slope == 0) return true;
  for (const size_t lanes : {8, 16}) {
    const int64_t most = promisedRise(static_cast<int64_t>(lanes) - 1, slope, taps);
    for (size_t o = 0; o < table.starts.size(); ++o) {
      if (table.starts[std::min(o + lanes, table.starts.size()) - 1] - table.starts[o] > most) return false;
    }
  }
  return std::ranges::is_sorted(table.starts);
}

void fillTables(const SymbolicPlan& symbolic, const Shape& values, Plan& plan) {
  for (const SymbolicPlan::Scalars& scalars : symbolic.scalars) {
    const Tensor table = Tensor::allocate(DataType::I64, {std::ssize(scalars.values)});
    std::ranges::transform(scalars.values, table.mutableData<int64_t>(),
                           [&](SymbolicPlan::Slot slot) { return values[slot]; });
    plan.constants[scalars.constant] = table;
  }
  for (const SymbolicPlan::Resize& resize : symbolic.resizes) {
    const int64_t inputs = sizeAt(values, resize.inputs, 1, longestResizedAxis);
    const int64_t outputs = sizeAt(values, resize.outputs, 1, longestResizedAxis);
    const int64_t taps = sizeAt(values, resize.taps, 1, maxSymbolicElements / outputs);
    const ResizeTable table = resizeTable(resize.axis, inputs, outputs, taps);
    if (!keepsPromises(table, inputs, taps, resize.slope)) {
      throw Error(ErrorKind::Internal,
                  std::format("the table that resizes {} to {} does not fit its kernel", inputs, outputs));
    }
    if (resize.starts) plan.constants[*resize.starts] = table.startsTensor();
    if (resize.weights) plan.constants[*resize.weights] = table.weightsTensor(resize.weightType, outputs);
  }
}

void placeArguments(const SymbolicPlan& symbolic, const Shape& values, Plan& plan) {
  std::vector<Allocation> allocations;
  allocations.reserve(symbolic.allocations.size());
  for (const auto& [bytes, firstStep, lastStep] : symbolic.allocations)
    allocations.push_back({sizeAt(values, bytes), firstStep, lastStep});
  plan.arenaBytes = planArena(allocations);
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    Step& step = plan.steps[number];
    step.flops = values[symbolic.steps[number].flops];
    step.bytes = 0;
    for (size_t position = 0; position < step.arguments.size(); ++position) {
      BufferRef& argument = step.arguments[position];
      argument.offset = sizeAt(values, symbolic.steps[number].arguments[position].offset);
      argument.bytes = sizeAt(values, symbolic.steps[number].arguments[position].bytes);
      if (argument.space == Space::Arena)
        argument.offset += allocations[std::exchange(argument.index, 0)].offset;
      step.bytes += argument.bytes;
    }
  }
}

void sizeKernel(const SymbolicPlan::Kernel& slots, const Shape& values, KernelEntry& kernel) {
  if (!kernel.opaque) {
    kernel.tasks = values[slots.tasks];
    kernel.grid = gridOf(kernel.tasks);
    kernel.scratchBytes = values[slots.scratchBytes];
    return;
  }
  Shape sizes;
  for (const SymbolicPlan::Slot slot : slots.opaqueSizes) sizes.push_back(sizeAt(values, slot));
  setSizes(*kernel.opaque, sizes);
  kernel.tasks = tasksOf(*kernel.opaque);
  kernel.scratchBytes = scratchBytesOf(*kernel.opaque);
}

void checkMemory(const Plan& plan) {
  // Reading the limit takes longer than the rest of an instance, and any process may use this much.
  constexpr int64_t surelyAllowed = 256 << 20;
  int64_t bytes = plan.arenaBytes;
  for (const Port& port : plan.outputs)
    bytes = saturating::add(
        bytes, saturating::multiply(elementCount(port.shape), static_cast<int64_t>(sizeOf(port.type))));
  if (bytes <= surelyAllowed || bytes <= memoryLimit()) return;
  throw Error(ErrorKind::InvalidInput,
              std::format("for these shapes a run needs {:.1f} GB of memory; this process may use {:.1f} GB",
                          static_cast<double>(bytes) / 1e9, static_cast<double>(memoryLimit()) / 1e9));
}

}  // namespace

void setSizes(OpaqueKernel& opaque, const Shape& sizes) {
  opaque.rows = sizes.at(0);
  opaque.length = sizes.at(1);
  opaque.count = sizes.at(2);
  opaque.width = sizes.at(3);
}

int64_t promisedRise(int64_t steps, double slope, int64_t taps) {
  return static_cast<int64_t>(std::ceil((steps < 8 ? 7 : 15) * slope)) + taps + 1;
}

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
  return fitsApartFromExtents(symbolic, signature) && symbolic.shapes.run(symbolValuesOf(signature));
}

std::shared_ptr<const Plan> instantiate(const SymbolicPlan& symbolic, const Signature& signature) {
  if (!fitsApartFromExtents(symbolic, signature)) return nullptr;
  const std::optional<Shape> results = symbolic.shapes.run(symbolValuesOf(signature));
  if (!results) return nullptr;
  const Shape& values = *results;
  const Plan& origin = *symbolic.plan;
  auto plan = std::make_shared<Plan>(Plan{.target = origin.target,
                                          .arch = origin.arch,
                                          .cpuFeatures = origin.cpuFeatures,
                                          .emulated = origin.emulated,
                                          .oldestDriver = origin.oldestDriver,
                                          .oldestPtxDriver = origin.oldestPtxDriver,
                                          .inputs = origin.inputs,
                                          .outputs = origin.outputs,
                                          .constants = origin.constants,
                                          .statusBytes = origin.statusBytes,
                                          .kernels = origin.kernels,
                                          .steps = origin.steps,
                                          .origin = symbolic.plan});
  auto input = plan->inputs.begin();
  for (const InputForm& form : signature) {
    if (!form.given) continue;
    input->shape = form.shape;
    (input++)->strides = form.strides.empty() ? denseStrides(form.shape) : form.strides;
  }
  for (size_t position = 0; position < plan->outputs.size(); ++position) {
    Port& port = plan->outputs[position];
    std::ranges::transform(symbolic.outputShapes[position], port.shape.begin(),
                           [&](SymbolicPlan::Slot slot) { return values[slot]; });
    port.strides = denseStrides(port.shape);
  }
  for (size_t number = 0; number < plan->kernels.size(); ++number)
    sizeKernel(symbolic.kernels[number], values, plan->kernels[number]);
  placeArguments(symbolic, values, *plan);
  if (origin.target == Target::Cpu || origin.emulated) checkMemory(*plan);
  fillTables(symbolic, values, *plan);
  return plan;
}

}  // namespace warpweld
