#include <algorithm>
#include <array>

#include "runtime/saved/contents.hpp"
#include "runtime/saved/frame.hpp"
#include "runtime/tensor/shape.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::saved {
namespace {

/// More than any machine has, and small enough that sums of such sizes do not overflow.
constexpr int64_t mostBytes = int64_t{1} << 48;

void require(bool holds, const char* fault) {
  if (!holds) damaged(fault);
}

bool isSize(int64_t bytes) { return bytes >= 0 && bytes <= mostBytes; }

ByteRange rangeOf(const Port& port) { return byteRange(port.type, port.shape, port.strides); }

void checkPort(const Port& port) {
  require(port.strides.size() == port.shape.size(), "an input or output has the wrong number of strides");
  try {
    rangeOf(port);
  } catch (const Error&) {
    damaged("an input or output has no valid size");
  }
}

/// An axis of length 1 may have any stride, and an empty tensor any strides.
bool hasStrides(const Port& port, const Shape& strides) {
  if (strides.size() != port.shape.size()) return false;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (port.shape[axis] != 1 && port.strides[axis] != strides[axis]) return elementCount(port.shape) == 0;
  }
  return true;
}

/// The size of the memory that `buffer` points into, counted from offset 0.
int64_t roomFor(const Plan& plan, const BufferRef& buffer) {
  const auto item = [&](const auto& items) -> const auto& {
    require(buffer.index < items.size(), "a kernel's argument does not exist");
    return items[buffer.index];
  };
  switch (buffer.space) {
    case Space::Input: return rangeOf(item(plan.inputs)).end;
    case Space::Output: return rangeOf(item(plan.outputs)).end;
    case Space::Scalars:
    case Space::Constant: {
      const Tensor& constant = item(plan.constants);
      return constant.size() * static_cast<int64_t>(sizeOf(constant.type()));
    }
    case Space::Status:
      require(buffer.bytes >= int64_t{sizeof(int32_t)}, "a status word has the wrong size");
      return plan.statusBytes;
    case Space::Arena: break;
  }
  return plan.arenaBytes;
}

void checkKernel(const Plan& plan, const KernelEntry& kernel) {
  require(plan.stepwise || (isSize(kernel.tasks) && isSize(kernel.scratchBytes)),
          "a kernel has no valid size");
  if (const std::optional<OpaqueKernel>& opaque = kernel.opaque) {
    require(plan.target == Target::Cpu, "a GPU's kernel has no code");
    for (const int64_t extent : {opaque->rows, opaque->length, opaque->count, opaque->width})
      require(plan.stepwise || isSize(extent), "a kernel has no valid size");
    return;
  }
  require(kernel.module < modulesOf(plan).size() && kernel.entryOffset >= 0 &&
              kernel.entryOffset < std::ssize(modulesOf(plan)[kernel.module].bytes),
          "a kernel lies outside the code");
}

void checkInputs(const Contents& contents, const SavedVariant& variant) {
  constexpr const char* fault = "its code does not fit its inputs";
  require(variant.signature.size() == contents.inputs.size(), fault);
  auto port = variant.plan->inputs.begin();
  for (size_t position = 0; position < contents.inputs.size(); ++position) {
    const ValueInfo& input = contents.inputs[position];
    const InputForm& form = variant.signature[position];
    require(form.value.defined() == (form.given && input.decidesShape), fault);
    if (!form.given) continue;
    require(port != variant.plan->inputs.end() && port->name == input.name && port->type == input.type &&
                port->shape == form.shape &&
                hasStrides(*port, form.strides.empty() ? denseStrides(form.shape) : form.strides),
            fault);
    require(!form.value.defined() || (form.value.type() == input.type && form.value.shape() == form.shape),
            fault);
    ++port;
  }
  require(port == variant.plan->inputs.end(), fault);
}

void checkOutputs(const Contents& contents, const Plan& plan) {
  constexpr const char* fault = "its code does not fit its outputs";
  for (const Port& port : plan.outputs) {
    const bool isFromData = plan.stepwise && std::ranges::count(port.shape, -1) > 0;
    if (!isFromData) checkPort(port);
    require(isFromData || hasStrides(port, denseStrides(port.shape)), fault);
  }
  require(plan.outputs.size() == (isUnfinished(plan) ? 0 : contents.outputs.size()), fault);
}

void checkShapeProgram(const ShapeProgram& program, size_t symbols) {
  constexpr const char* fault = "its shape program reads a value that it lacks";
  for (size_t slot = 0; slot < program.instructions.size(); ++slot) {
    const auto [op, a, b] = program.instructions[slot];
    if (op == ShapeProgram::Op::Constant) {
      require(a != INT64_MIN, fault);
    } else if (op == ShapeProgram::Op::Symbol) {
      require(static_cast<uint64_t>(a) < symbols, fault);
    } else if (op == ShapeProgram::Op::DataSymbol) {
      require(static_cast<uint64_t>(a) <= UINT16_MAX, fault);
    } else {
      require(static_cast<uint64_t>(a) < slot && static_cast<uint64_t>(b) < slot, fault);
    }
  }
  for (const ShapeProgram::Slot guard : program.guards) require(guard < program.instructions.size(), fault);
}

void checkResize(const PlanSizes::Resize& resize, size_t constants) {
  const ResizeAxis& axis = resize.axis;
  const auto isScale = [](double scale) { return scale >= 0x1p-40 && scale <= 0x1p40; };
  require((axis.numerator == 0 && axis.denominator == 0) || isScale(axis.numerator / axis.denominator),
          "a Resize has no valid scale");
  require(resize.slope == 0 || isScale(resize.slope), "a Resize has no valid scale");
  require(resize.starts.value_or(0) < constants && resize.weights.value_or(0) < constants &&
              (resize.weightType == DataType::F32 || resize.weightType == DataType::F64) &&
              !(resize.weights && axis.mode == ResizeAxis::Mode::Nearest),
          "a Resize has no valid tables");
}

/// Checks that each slot and each index of a plan's sizes exists. A run checks the values.
class SizesCheck {
 public:
  SizesCheck(const Plan& plan, const PlanSizes& sizes) : plan_(plan), sizes_(sizes) {}

  void run(size_t symbols) const {
    checkShapeProgram(sizes_.shapes, symbols);
    require(sizes_.outputShapes.size() == plan_.outputs.size() &&
                sizes_.kernels.size() == plan_.kernels.size() && sizes_.steps.size() == plan_.steps.size(),
            fault);
    for (size_t position = 0; position < plan_.outputs.size(); ++position) {
      require(sizes_.outputShapes[position].size() == plan_.outputs[position].shape.size(), fault);
      requireSlots(sizes_.outputShapes[position]);
    }
    for (size_t number = 0; number < plan_.kernels.size(); ++number) {
      const PlanSizes::Kernel& kernel = sizes_.kernels[number];
      require(!plan_.kernels[number].opaque || kernel.opaqueSizes.size() == 4, fault);
      requireSlots({kernel.tasks, kernel.scratchBytes});
      requireSlots(kernel.opaqueSizes);
    }
    checkSteps(0, plan_.steps.size());
    for (const PlanSizes::Allocation& allocation : sizes_.allocations) requireSlots({allocation.bytes});
    for (const PlanSizes::Scalars& scalars : sizes_.scalars) {
      require(scalars.constant < plan_.constants.size(), fault);
      requireSlots(scalars.values);
    }
    for (const PlanSizes::Resize& resize : sizes_.resizes) {
      checkResize(resize, plan_.constants.size());
      requireSlots({resize.inputs, resize.outputs, resize.taps});
    }
  }

 private:
  static constexpr const char* fault = "its sizes do not fit its plan";

  void requireSlots(const PlanSizes::Slots& slots) const {
    for (const PlanSizes::Slot slot : slots) require(slot < sizes_.shapes.instructions.size(), fault);
  }

  void requireChecks(const std::vector<PlanSizes::Check>& checks) const {
    for (const PlanSizes::Check& check : checks) requireSlots({check.a, check.b});
  }

  void checkArgument(const BufferRef& argument, const PlanSizes::Argument& slots) const {
    requireSlots({slots.offset, slots.bytes, slots.zeroedBytes});
    const std::array counts{
        plan_.inputs.size(), plan_.outputs.size(),  plan_.constants.size(), sizes_.allocations.size(),
        size_t{1},           plan_.constants.size()};
    require(argument.index < counts.at(static_cast<size_t>(argument.space)),
            "a kernel's argument does not exist");
    require(argument.space != Space::Status ||
                (isSize(argument.offset) && argument.offset + 4 <= plan_.statusBytes),
            fault);
  }

  void checkLoop(const PlanSizes::Loop& loop, size_t arguments) const {
    requireSlots({loop.turns, loop.goesOn});
    require(loop.carried.size() <= loop.returned.size() &&
                arguments == loop.carried.size() + loop.returned.size(),
            fault);
    for (const auto* list : {&loop.carried, &loop.returned})
      require(std::ranges::all_of(*list, [&](uint32_t number) { return number < sizes_.allocations.size(); }),
              fault);
    for (const PlanSizes::Loop::Varying& extent : loop.varying) requireSlots({extent.first, extent.next});
    for (const PlanSizes::Loop::Joined& extent : loop.joined) requireSlots({extent.each});
    requireChecks(loop.checks);
  }

  void checkSteps(size_t first, size_t end) const {
    using Kind = Step::Kind;
    for (size_t number = first; number < end; ++number) {
      const Step& step = plan_.steps[number];
      const PlanSizes::Step& slots = sizes_.steps[number];
      const size_t arguments = step.arguments.size();
      require(slots.arguments.size() == arguments && slots.read.has_value() == (step.kind == Kind::Read) &&
                  slots.copy.has_value() == (step.kind == Kind::Copy) &&
                  slots.loop.has_value() == (step.kind == Kind::Loop),
              fault);
      require(step.kind == Kind::Kernel ? step.kernel < plan_.kernels.size() : sizes_.isStepwise, fault);
      requireSlots({slots.flops, slots.hasElements});
      requireChecks(slots.checks);
      for (size_t i = 0; i < arguments; ++i) checkArgument(step.arguments[i], slots.arguments[i]);
      if (const auto& read = slots.read)
        require(arguments == 1 && read->count <= UINT16_MAX && read->range.low <= read->range.high, fault);
      if (const auto& copy = slots.copy) {
        require(arguments == 2 && copy->fromStrides.size() == copy->shape.size() &&
                    copy->toStrides.size() == copy->shape.size(),
                fault);
        for (const auto* list : {&copy->shape, &copy->fromStrides, &copy->toStrides}) requireSlots(*list);
      }
      if (!slots.loop) continue;
      checkLoop(*slots.loop, arguments);
      require(slots.loop->bodySteps < end - number, fault);
      checkSteps(number + 1, number + 1 + slots.loop->bodySteps);
      number += slots.loop->bodySteps;
    }
  }

  const Plan& plan_;
  const PlanSizes& sizes_;
};

void checkPlan(const Plan& plan) {
  require(!plan.cpuFeatures.empty() || (plan.target != Target::Cpu && !plan.emulated),
          "it does not say which processor it needs");
  for (const CodeModule& module : modulesOf(plan))
    require(module.ptx.empty() || module.ptx.back() == std::byte{0}, "its PTX has no end");
  for (const KernelEntry& kernel : plan.kernels) checkKernel(plan, kernel);
  if (plan.stepwise) {
    require(isSize(plan.statusBytes), "its workspace has no valid size");
    std::ranges::for_each(plan.inputs, checkPort);
    return SizesCheck(plan, *plan.stepwise).run(symbolValuesOf(plan).size());
  }
  checkMemoryOf(plan);
  for (const Step& step : plan.steps)
    require(step.kind == Step::Kind::Kernel && step.kernel < plan.kernels.size(), "a step has no kernel");
}

}  // namespace

void checkMemoryOf(const Plan& plan) {
  require(isSize(plan.arenaBytes) && isSize(plan.statusBytes), "its workspace has no valid size");
  std::ranges::for_each(plan.inputs, checkPort);
  std::ranges::for_each(plan.outputs, checkPort);
  for (const Step& step : plan.steps) {
    for (const BufferRef& buffer : step.arguments) {
      const int64_t room = roomFor(plan, buffer);
      require(isSize(buffer.offset) && isSize(buffer.bytes) && buffer.offset + buffer.bytes <= room,
              "a kernel's argument lies outside its memory");
    }
  }
}

void checkRanges(const Ranges& ranges) {
  constexpr const char* fault = "its sizes do not fit its plan";
  const SymbolicPlan& symbolic = *ranges.plan;
  size_t symbols = 0;
  size_t given = 0;
  require(ranges.smallest.size() == symbolic.inputs.size() && ranges.largest.size() == symbolic.inputs.size(),
          fault);
  for (size_t position = 0; position < symbolic.inputs.size(); ++position) {
    const SymbolicPlan::Input& input = symbolic.inputs[position];
    for (const InputForm& form : {ranges.smallest[position], ranges.largest[position]})
      require(form.given == input.given && form.shape.size() == input.rank && !form.value.defined(), fault);
    symbols += input.rank;
    given += input.given ? 1 : 0;
  }
  require(given == symbolic.plan->inputs.size(), fault);
  SizesCheck(*symbolic.plan, *symbolic.sizes).run(symbols);
}

void checkVariant(const Contents& contents, const SavedVariant& variant) {
  const Plan& plan = *variant.plan;
  const Plan& first = *contents.variants.front().plan;
  require(plan.target == first.target && plan.emulated == first.emulated, "it has code for several targets");
  checkPlan(plan);
  checkInputs(contents, variant);
  checkOutputs(contents, plan);
}

}  // namespace warpweld::saved
