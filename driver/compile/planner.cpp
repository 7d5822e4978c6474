#include "driver/compile/planner.hpp"

#include "compiler/ir/graph.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::pipeline {
namespace {

using Kind = kernel::Buffer::Kind;

Port portOf(mlir::StringAttr name, mlir::Value value) {
  return {name ? name.str() : "", ww::dataType(value), ww::extentsOf(value).actual(),
          ww::layoutOf(value).actual()};
}

Extent bytesOf(const kernel::Buffer& buffer) {
  return (buffer.bounds.high + 1) * (kernel::bitsOf(buffer.type) / 8);
}

}  // namespace

Planner::Planner(mlir::func::FuncOp function, Plan& plan) : function_(function), plan_(&plan) {
  for (const mlir::BlockArgument argument : function.getArguments()) {
    values_[argument] = {Space::Input, argument.getArgNumber()};
    plan.inputs.push_back(portOf(
        function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ww::nameAttribute), argument));
  }
  for (ww::ConcatOp concat : function.front().getOps<ww::ConcatOp>()) {
    const Extent bytesEach =
        ww::layoutOf(concat)[concat.getAxis()] * static_cast<int64_t>(sizeOf(ww::dataType(concat)));
    Extent offset;
    for (const mlir::Value part : concat.getInputs()) {
      parts_[part] = {concat, offset};
      offset += ww::extentsOf(part)[concat.getAxis()] * bytesEach;
    }
  }
  for (mlir::OpOperand& use : function.front().getTerminator()->getOpOperands()) {
    values_[use.get()] = {Space::Output, use.getOperandNumber()};
    plan.outputs.push_back(
        portOf(function.getResultAttrOfType<mlir::StringAttr>(use.getOperandNumber(), ww::nameAttribute),
               use.get()));
    plan.outputs.back().openAxes = ww::openAxesOf(function, use.getOperandNumber());
  }
}

Planner::Place Planner::constant(const Tensor& data) {
  const int64_t bytes = data.size() * static_cast<int64_t>(sizeOf(data.type()));
  const auto [entry, isNew] = constants_.try_emplace({data.rawData(), bytes}, plan_->constants.size());
  if (isNew) plan_->constants.push_back(data);
  return {Space::Constant, entry->second, 0, bytes};
}

uint32_t Planner::placeholder() {
  plan_->constants.push_back(Tensor::allocate(DataType::I64, {0}));
  return plan_->constants.size() - 1;
}

uint32_t Planner::resizeTable(const kernel::Buffer& buffer) {
  const kernel::SymbolicResize& wanted = *buffer.resize;
  const bool isStarts = buffer.type == kernel::Type::I32;
  auto entry = llvm::find_if(resizes_, [&](const auto& other) {
    const auto& [resize, tables] = other;
    return resize == wanted &&
           (isStarts || !tables.weights || kernel::typeOf(tables.weightType) == buffer.type);
  });
  if (entry == resizes_.end())
    entry = resizes_.insert(entry, {wanted, {.axis = wanted.axis, .slope = wanted.slope}});
  std::optional<uint32_t>& constant = isStarts ? entry->second.starts : entry->second.weights;
  if (!isStarts) entry->second.weightType = static_cast<DataType>(buffer.type);
  if (!constant) constant = placeholder();
  return *constant;
}

Planner::Place Planner::place(ww::FusionOp fusion, const kernel::Kernel& kernel,
                              const kernel::Buffer& buffer) {
  if (buffer.data.defined()) return constant(buffer.data);
  if (buffer.kind == Kind::Status) {
    return {Space::Status, 0, std::exchange(plan_->statusBytes, plan_->statusBytes + bytesOf(buffer).fixed()),
            bytesOf(buffer)};
  }
  if (buffer.kind == Kind::ResizeTable) return {Space::Constant, resizeTable(buffer), 0, bytesOf(buffer)};
  if (buffer.kind == Kind::Scalars) {
    scalars_.emplace_back(placeholder(), kernel.context->scalars());
    return {Space::Scalars, scalars_.back().first, 0, bytesOf(buffer)};
  }
  if (buffer.kind == Kind::Temporary) return allocate(bytesOf(buffer));
  Place reference = memoryOf(buffer.kind == Kind::Operand ? fusion->getOperand(buffer.position)
                                                          : fusion->getResult(buffer.position));
  reference.bytes = bytesOf(buffer);
  return reference;
}

Planner::Place Planner::allocate(const Extent& bytes) {
  allocationBytes_.push_back(bytes);
  allocations_.push_back({bytes.actual(), plan_->steps.size(), plan_->steps.size()});
  return {Space::Arena, static_cast<uint32_t>(allocations_.size() - 1), 0, bytes};
}

Planner::Place Planner::memoryOf(mlir::Value value) {
  if (const auto part = parts_.find(value); part != parts_.end()) {
    Place reference = memoryOf(part->second.whole);
    reference.offset += part->second.offset;
    return reference;
  }
  const auto [entry, isNew] = values_.try_emplace(value);
  if (isNew) entry->second = allocate(ww::countOf(value) * static_cast<int64_t>(sizeOf(ww::dataType(value))));
  return entry->second;
}

void Planner::add(ww::FusionOp fusion, const kernel::Kernel& kernel,
                  std::span<const kernel::Launch> launches) {
  std::map<int, Place> placed;
  const int64_t working = std::ranges::count(launches, false, &kernel::Launch::isAuxiliary);
  for (const kernel::Launch& launch : launches) {
    Step step{.kernel = launch.kernel, .nodes = ww::nodeNames(fusion)};
    StepSizes& sizes = steps_.emplace_back(launch, kernel.opaqueSizes);
    if (working == 0 || !launch.isAuxiliary)
      sizes.flops = floorDiv(kernel.flops, working > 0 ? working : std::ssize(launches));
    step.flops = sizes.flops.actual();
    for (const int number : launch.buffers) {
      const kernel::Buffer& buffer = kernel.buffers[number];
      if (!placed.contains(number) || buffer.kind == Kind::Status)
        placed[number] = place(fusion, kernel, buffer);
      const auto& [space, index, offset, bytes] = sizes.arguments.emplace_back(placed[number]);
      const BufferRef& argument = step.arguments.emplace_back(space, index, offset.actual(), bytes.actual());
      if (argument.space == Space::Arena) allocations_[argument.index].lastStep = plan_->steps.size();
      if (argument.space == Space::Status) step.sites = kernel.sites;
      step.bytes += argument.bytes;
    }
    plan_->steps.push_back(std::move(step));
  }
}

void Planner::finish() {
  plan_->arenaBytes = planArena(allocations_);
  for (Step& step : plan_->steps) {
    for (BufferRef& argument : step.arguments) {
      if (argument.space == Space::Arena)
        argument.offset += allocations_[std::exchange(argument.index, 0)].offset;
    }
  }
}

SymbolicPlan Planner::finishSymbolic(ShapeProgramBuilder& shapes) const {
  SymbolicPlan symbolic;
  for (const mlir::Value output : mlir::func::FuncOp(function_).front().getTerminator()->getOperands())
    symbolic.outputShapes.push_back(shapes.add(ww::extentsOf(output)));
  for (const auto [number, step] : llvm::enumerate(steps_)) {
    symbolic.steps.push_back({shapes.add(step.flops)});
    for (const Place& argument : step.arguments)
      symbolic.steps.back().arguments.push_back({shapes.add(argument.offset), shapes.add(argument.bytes)});
    if (plan_->steps[number].loop) continue;
    symbolic.kernels.resize(std::max<size_t>(symbolic.kernels.size(), step.launch.kernel + 1));
    symbolic.kernels[step.launch.kernel] = {
        shapes.add(step.launch.tasks), shapes.add(step.launch.scratchBytes), shapes.add(step.opaqueSizes)};
  }
  for (const auto [allocation, bytes] : llvm::zip_equal(allocations_, allocationBytes_)) {
    symbolic.allocations.push_back({shapes.add(bytes), static_cast<uint32_t>(allocation.firstStep),
                                    static_cast<uint32_t>(allocation.lastStep)});
  }
  for (const auto& [constant, values] : scalars_) symbolic.scalars.push_back({constant, shapes.add(values)});
  for (auto [resize, tables] : resizes_) {
    tables.inputs = shapes.add(resize.inputs);
    tables.outputs = shapes.add(resize.outputs);
    tables.taps = shapes.add(resize.taps);
    symbolic.resizes.push_back(tables);
  }
  return symbolic;
}

}  // namespace warpweld::pipeline
