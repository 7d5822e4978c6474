#include "runtime/saved/format1.hpp"

#include <algorithm>
#include <utility>

#include "runtime/extent/symbols.hpp"
#include "runtime/plan/plan_sizes.hpp"
#include "runtime/saved/contents.hpp"
#include "runtime/saved/frame.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::saved {
namespace {

int64_t bytesOf(const Port& port) {
  return elementCount(port.shape) * static_cast<int64_t>(sizeOf(port.type));
}

bool listsExtents(const Plan& plan) { return !plan.outputs.empty() && plan.outputs.back().name.empty(); }

/// Writes a stored plan and the bodies of its loops as the steps of one stepwise plan.
class Migration {
 public:
  explicit Migration(const Format1Plan& stored) : stored_(stored), plan_(stored.plan) {
    plan_.constants = {};
    plan_.modules = {};
    plan_.kernels = {};
    plan_.steps = {};
    plan_.arenaBytes = plan_.statusBytes = 0;
  }

  Plan run() {
    const Plan& old = stored_.plan;
    std::vector<BufferRef> inputs;
    std::vector<BufferRef> outputs;
    for (uint32_t i = 0; i < old.inputs.size(); ++i) inputs.push_back({Space::Input, i});
    for (uint32_t i = 0; i < old.outputs.size(); ++i) {
      const bool isInner = !stored_.openAxes[i].empty() || (listsExtents(old) && i + 1 == old.outputs.size());
      outputs.push_back(isInner ? allocate(bytesOf(old.outputs[i])) : BufferRef{Space::Output, i});
    }
    addSteps(stored_, inputs, outputs);
    trimOutputs(outputs);
    sizes_.shapes = shapes_.program();
    sizes_.isStepwise = true;
    plan_.stepwise = std::make_shared<const PlanSizes>(std::move(sizes_));
    return std::move(plan_);
  }

 private:
  /// Its memory is kept until the run ends, unless a loop takes it.
  BufferRef allocate(int64_t bytes) {
    sizes_.allocations.push_back({shapes_.add(bytes), 0, UINT32_MAX});
    return {Space::Arena, static_cast<uint32_t>(sizes_.allocations.size() - 1), 0, bytes};
  }

  PlanSizes::Step& addStep(Step step) {
    PlanSizes::Step& sizes = sizes_.steps.emplace_back(shapes_.add(step.flops));
    sizes.hasElements = shapes_.add(1);
    for (const BufferRef& argument : step.arguments)
      sizes.arguments.push_back({shapes_.add(argument.offset), shapes_.add(argument.bytes), shapes_.add(0)});
    plan_.steps.push_back(std::move(step));
    return sizes;
  }

  Extents read(const BufferRef& source, bool isBool, int64_t count) {
    const Range range{0, isBool ? 1 : maxDataValue};
    addStep({.arguments = {source}, .kind = Step::Kind::Read}).read = {isBool, symbolCount_,
                                                                       static_cast<uint32_t>(count), range};
    Extents symbols;
    for (int64_t i = 0; i < count; ++i)
      symbols.push_back(symbols_.addDataSymbol(symbolCount_++, "", range, false));
    return symbols;
  }

  /// `inputs` and `outputs` say where those of `stored` lie.
  void addSteps(const Format1Plan& stored, std::span<const BufferRef> inputs,
                std::span<const BufferRef> outputs) {
    const Plan& old = stored.plan;
    checkMemoryOf(old);
    const auto firstConstant = static_cast<uint32_t>(plan_.constants.size());
    const auto firstKernel = static_cast<uint32_t>(plan_.kernels.size());
    const int64_t firstStatus = std::exchange(plan_.statusBytes, plan_.statusBytes + old.statusBytes);
    const BufferRef arena = allocate(old.arenaBytes);
    for (KernelEntry kernel : old.kernels) addKernel(std::move(kernel));
    plan_.constants.insert(plan_.constants.end(), old.constants.begin(), old.constants.end());
    plan_.modules.insert(plan_.modules.end(), old.modules.begin(), old.modules.end());

    auto loop = stored.loops.begin();
    for (size_t number = 0; number < old.steps.size(); ++number) {
      Step step = old.steps[number];
      step.kernel += firstKernel;
      for (BufferRef& argument : step.arguments) {
        BufferRef base = arena;
        if (argument.space == Space::Input) base = inputs[argument.index];
        if (argument.space == Space::Output) base = outputs[argument.index];
        if (argument.space == Space::Constant) base = {Space::Constant, firstConstant + argument.index};
        if (argument.space == Space::Status) base = {Space::Status, 0, firstStatus};
        argument = {base.space, base.index, base.offset + argument.offset, argument.bytes};
      }
      if (loop != stored.loops.end() && loop->step == number) {
        addLoop(std::move(step), *loop++);
      } else {
        addStep(std::move(step));
      }
    }
  }

  void addKernel(KernelEntry kernel) {
    kernel.module += plan_.modules.size();
    const int64_t tasks =
        plan_.target == Target::Cpu ? kernel.tasks : int64_t{kernel.grid[0]} * kernel.grid[1];
    sizes_.kernels.push_back({shapes_.add(tasks), shapes_.add(kernel.scratchBytes)});
    if (const std::optional<OpaqueKernel>& opaque = kernel.opaque)
      sizes_.kernels.back().opaqueSizes =
          shapes_.add(Extents{opaque->rows, opaque->length, opaque->count, opaque->width});
    plan_.kernels.push_back(std::move(kernel));
  }

  void addLoop(Step step, const Format1Loop& stored) {
    const Plan& body = stored.body.plan;
    const size_t carried = stored.carried;
    if (body.target != plan_.target || body.emulated != plan_.emulated || body.arch != plan_.arch ||
        body.cpuFeatures != plan_.cpuFeatures)
      damaged("a loop's body is for another machine");
    if (carried > body.inputs.size() || carried >= body.outputs.size() ||
        step.arguments.size() != body.inputs.size() + body.outputs.size() + 1 + carried)
      damaged("a loop does not fit its body");
    const std::vector<BufferRef> given = std::exchange(step.arguments, {});
    const auto results = std::span(given).subspan(1 + body.inputs.size(), body.outputs.size() - 1);
    const Extent starts = read(given.front(), /*isBool=*/true, 1).front();

    PlanSizes::Loop loop;
    std::vector<BufferRef> inputs(given.begin() + 1, given.begin() + 1 + std::ssize(body.inputs));
    for (size_t i = 0; i < carried; ++i) {
      step.arguments.push_back(std::exchange(inputs[i], allocate(bytesOf(body.inputs[i]))));
      loop.carried.push_back(inputs[i].index);
    }
    std::vector<BufferRef> outputs = {allocate(1)};
    int64_t turns = maxDataValue;
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t bytes = bytesOf(body.outputs[i + 1]);
      step.arguments.push_back(results[i]);
      loop.returned.push_back(outputs.emplace_back(allocate(bytes)).index);
      if (i >= carried && bytes > 0) turns = std::min(turns, results[i].bytes / bytes);
    }
    loop.turns = shapes_.add(starts * turns);
    step.kind = Step::Kind::Loop;
    addStep(std::move(step));
    const size_t first = plan_.steps.size();
    addSteps(stored.body, inputs, outputs);
    loop.goesOn = shapes_.add(read(outputs.front(), /*isBool=*/true, 1).front());
    loop.bodySteps = plan_.steps.size() - first;
    sizes_.steps[first - 1].loop = std::move(loop);
  }

  /// Reads the list of extents, and copies the part of each padded output that they give.
  void trimOutputs(std::span<const BufferRef> padded) {
    Extents listed;
    if (listsExtents(plan_)) {
      constexpr int64_t longestList = 1 << 15;
      const int64_t count = elementCount(plan_.outputs.back().shape);
      if (count > longestList) damaged("its code does not fit its outputs");
      listed = read(padded.back(), /*isBool=*/false, count);
      plan_.outputs.pop_back();
    }
    auto next = listed.begin();
    for (uint32_t position = 0; position < plan_.outputs.size(); ++position) {
      Port& port = plan_.outputs[position];
      const Shape paddedStrides = denseStrides(port.shape);
      Extents shape = port.shape;
      for (const int64_t axis : stored_.openAxes[position]) {
        if (next == listed.end() || axis < 0 || axis >= std::ssize(shape))
          damaged("its code does not fit its outputs");
        shape[axis] = min(*next++, shape[axis]);
        port.shape[axis] = -1;
        port.strides.clear();
      }
      sizes_.outputShapes.push_back(shapes_.add(shape));
      if (stored_.openAxes[position].empty()) continue;
      PlanSizes::Step& step =
          addStep({.arguments = {padded[position], {Space::Output, position}}, .kind = Step::Kind::Copy});
      step.hasElements = shapes_.add(min(shape.product(), 1));
      step.copy = {port.type, shapes_.add(shape), shapes_.add(Extents(paddedStrides)),
                   shapes_.add(stridesFor(shape))};
    }
  }

  const Format1Plan& stored_;
  Plan plan_;
  PlanSizes sizes_;
  Symbols symbols_;
  uint32_t symbolCount_ = 0;
  ShapeProgramBuilder shapes_;
};

}  // namespace

Plan migrate(Format1Plan stored) {
  return stored.loops.empty() && !listsExtents(stored.plan) ? std::move(stored.plan)
                                                            : Migration(stored).run();
}

}  // namespace warpweld::saved
