#include <algorithm>

#include "runtime/plan/open_axes.hpp"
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
  for (const int64_t axis : port.openAxes)
    require(axis >= 0 && axis < std::ssize(port.shape), "an output lacks one of its open axes");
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
      require(buffer.bytes == sizeof(int32_t), "a status word has the wrong size");
      return plan.statusBytes;
    case Space::Arena: break;
  }
  return plan.arenaBytes;
}

void checkKernel(const Plan& plan, const KernelEntry& kernel) {
  require(isSize(kernel.tasks) && isSize(kernel.scratchBytes), "a kernel has no valid size");
  if (const std::optional<OpaqueKernel>& opaque = kernel.opaque) {
    require(plan.target == Target::Cpu, "a GPU's kernel has no code");
    for (const int64_t extent : {opaque->rows, opaque->length, opaque->count, opaque->width})
      require(isSize(extent), "a kernel has no valid size");
    return;
  }
  require(kernel.module < modulesOf(plan).size() && kernel.entryOffset >= 0 &&
              kernel.entryOffset < std::ssize(modulesOf(plan)[kernel.module].bytes),
          "a kernel lies outside the code");
}

void checkPlan(const Plan& plan);

void checkLoop(const Plan& outer, const Step& step) {
  const Plan& body = *step.loop->body;
  const size_t carried = step.loop->carried;
  require(body.target == outer.target && body.emulated == outer.emulated && body.arch == outer.arch &&
              body.cpuFeatures == outer.cpuFeatures,
          "a loop's body is for another machine");
  require(carried <= body.inputs.size() && carried < body.outputs.size() &&
              step.arguments.size() == body.inputs.size() + body.outputs.size() + 1 + carried,
          "a loop does not fit its body");
  checkPlan(body);
}

void checkPlan(const Plan& plan) {
  require(isSize(plan.arenaBytes) && isSize(plan.statusBytes), "its workspace has no valid size");
  require(!plan.cpuFeatures.empty() || (plan.target != Target::Cpu && !plan.emulated),
          "it does not say which processor it needs");
  std::ranges::for_each(plan.inputs, checkPort);
  std::ranges::for_each(plan.outputs, checkPort);
  for (const CodeModule& module : modulesOf(plan))
    require(module.ptx.empty() || module.ptx.back() == std::byte{0}, "its PTX has no end");
  for (const KernelEntry& kernel : plan.kernels) checkKernel(plan, kernel);
  for (const Step& step : plan.steps) {
    for (const BufferRef& buffer : step.arguments) {
      const int64_t room = roomFor(plan, buffer);
      require(isSize(buffer.offset) && isSize(buffer.bytes) && buffer.offset + buffer.bytes <= room,
              "a kernel's argument lies outside its memory");
    }
    if (step.loop) {
      checkLoop(plan, step);
    } else {
      require(step.kernel < plan.kernels.size(), "a step has no kernel");
    }
  }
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
  int64_t openAxes = 0;
  for (const Port& port : plan.outputs) {
    require(hasStrides(port, denseStrides(port.shape)), fault);
    openAxes += std::ssize(port.openAxes);
  }
  const bool listsExtents = hasOpenAxes(plan);
  require(plan.outputs.size() == contents.outputs.size() + (listsExtents ? 1 : 0), fault);
  require(!listsExtents || plan.outputs.back().type == DataType::I64, fault);
  require(openAxes <= (listsExtents ? elementCount(plan.outputs.back().shape) : 0), fault);
}

void checkShapeProgram(const ShapeProgram& program, size_t symbols) {
  constexpr const char* fault = "its shape program reads a value that it lacks";
  for (size_t slot = 0; slot < program.instructions.size(); ++slot) {
    const auto [op, a, b] = program.instructions[slot];
    if (op == ShapeProgram::Op::Constant) {
      require(a != INT64_MIN, fault);
    } else if (op == ShapeProgram::Op::Symbol) {
      require(static_cast<uint64_t>(a) < symbols, fault);
    } else {
      require(static_cast<uint64_t>(a) < slot && static_cast<uint64_t>(b) < slot, fault);
    }
  }
  for (const ShapeProgram::Slot guard : program.guards) require(guard < program.instructions.size(), fault);
}

void checkResize(const SymbolicPlan::Resize& resize, size_t constants) {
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

}  // namespace

void checkRanges(const Ranges& ranges) {
  constexpr const char* fault = "its sizes do not fit its plan";
  const SymbolicPlan& symbolic = *ranges.plan;
  const Plan& plan = *symbolic.plan;
  const auto requireSlots = [&](const std::vector<SymbolicPlan::Slot>& slots) {
    for (const SymbolicPlan::Slot slot : slots) require(slot < symbolic.shapes.instructions.size(), fault);
  };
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
  checkShapeProgram(symbolic.shapes, symbols);
  require(given == plan.inputs.size() && symbolic.outputShapes.size() == plan.outputs.size() &&
              symbolic.kernels.size() == plan.kernels.size() && symbolic.steps.size() == plan.steps.size(),
          fault);
  for (size_t position = 0; position < plan.outputs.size(); ++position) {
    require(symbolic.outputShapes[position].size() == plan.outputs[position].shape.size(), fault);
    requireSlots(symbolic.outputShapes[position]);
  }
  for (size_t number = 0; number < plan.kernels.size(); ++number) {
    const SymbolicPlan::Kernel& kernel = symbolic.kernels[number];
    require(!plan.kernels[number].opaque || kernel.opaqueSizes.size() == 4, fault);
    requireSlots({kernel.tasks, kernel.scratchBytes});
    requireSlots(kernel.opaqueSizes);
  }
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const SymbolicPlan::Step& step = symbolic.steps[number];
    require(step.arguments.size() == plan.steps[number].arguments.size(), fault);
    for (const SymbolicPlan::Argument& argument : step.arguments)
      requireSlots({argument.offset, argument.bytes});
    requireSlots({step.flops});
    for (const BufferRef& argument : plan.steps[number].arguments)
      require(argument.space != Space::Arena || argument.index < symbolic.allocations.size(), fault);
  }
  for (const SymbolicPlan::Allocation& allocation : symbolic.allocations) requireSlots({allocation.bytes});
  for (const SymbolicPlan::Scalars& scalars : symbolic.scalars) {
    require(scalars.constant < plan.constants.size(), fault);
    requireSlots(scalars.values);
  }
  for (const SymbolicPlan::Resize& resize : symbolic.resizes) {
    checkResize(resize, plan.constants.size());
    requireSlots({resize.inputs, resize.outputs, resize.taps});
  }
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
