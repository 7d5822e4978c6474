#include "compiler/pipeline/planner.hpp"

#include "compiler/ir/graph.hpp"
#include "runtime/shape.hpp"

namespace warpweld::pipeline {
namespace {

using Kind = kernel::Buffer::Kind;

Port portOf(mlir::StringAttr name, mlir::Value value) {
  return {name ? name.str() : "", ww::dataType(value), ww::shapeOf(value).vec(), ww::stridesOf(value)};
}

int64_t bytesOf(const kernel::Buffer& buffer) {
  return (buffer.bounds.high + 1) * (kernel::bitsOf(buffer.type) / 8);
}

}  // namespace

Planner::Planner(mlir::func::FuncOp function, Plan& plan) : plan_(&plan) {
  for (const mlir::BlockArgument argument : function.getArguments()) {
    values_[argument] = {Space::Input, argument.getArgNumber()};
    plan.inputs.push_back(portOf(
        function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ww::nameAttribute), argument));
  }
  for (mlir::OpOperand& use : function.front().getTerminator()->getOpOperands()) {
    values_[use.get()] = {Space::Output, use.getOperandNumber()};
    plan.outputs.push_back(
        portOf(function.getResultAttrOfType<mlir::StringAttr>(use.getOperandNumber(), ww::nameAttribute),
               use.get()));
  }
}

BufferRef Planner::constant(const Tensor& data) {
  const int64_t bytes = data.size() * static_cast<int64_t>(sizeOf(data.type()));
  const auto [entry, isNew] = constants_.try_emplace({data.rawData(), bytes}, plan_->constants.size());
  if (isNew) plan_->constants.push_back(data);
  return {Space::Constant, entry->second, 0, bytes};
}

BufferRef Planner::place(ww::FusionOp fusion, const kernel::Buffer& buffer) {
  if (buffer.data.defined()) return constant(buffer.data);
  if (buffer.kind == Kind::Status) {
    return {Space::Status, 0, std::exchange(plan_->statusBytes, plan_->statusBytes + bytesOf(buffer)),
            bytesOf(buffer)};
  }
  auto allocate = [&] {
    allocations_.push_back({bytesOf(buffer), plan_->steps.size(), plan_->steps.size()});
    return BufferRef{Space::Arena, static_cast<uint32_t>(allocations_.size() - 1), 0, bytesOf(buffer)};
  };
  if (buffer.kind == Kind::Temporary) return allocate();
  const mlir::Value value =
      buffer.kind == Kind::Operand ? fusion->getOperand(buffer.position) : fusion->getResult(buffer.position);
  const auto [entry, isNew] = values_.try_emplace(value);
  if (isNew) entry->second = allocate();
  entry->second.bytes = bytesOf(buffer);
  return entry->second;
}

void Planner::add(ww::FusionOp fusion, const kernel::Kernel& kernel,
                  std::span<const kernel::Launch> launches) {
  std::map<int, BufferRef> placed;
  for (const kernel::Launch& launch : launches) {
    Step step{.kernel = launch.kernel,
              .nodes = ww::nodeNames(fusion),
              .flops = kernel.flops / std::ssize(launches)};
    for (const int number : launch.buffers) {
      const kernel::Buffer& buffer = kernel.buffers[number];
      if (!placed.contains(number) || buffer.kind == Kind::Status) placed[number] = place(fusion, buffer);
      const BufferRef& argument = step.arguments.emplace_back(placed[number]);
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
        argument.offset = allocations_[std::exchange(argument.index, 0)].offset;
    }
  }
}

}  // namespace warpweld::pipeline
