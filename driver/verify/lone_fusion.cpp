#include "driver/verify/lone_fusion.hpp"

#include "compiler/ir/graph.hpp"
#include "runtime/plan/step_heap.hpp"
#include "runtime/tensor/guarded.hpp"

namespace warpweld::verifier {

std::optional<LoneFusion> isolateFusion(const std::shared_ptr<const Plan>& stepwise, const Shape& values,
                                        pipeline::CompiledFusion fusion, std::span<const Tensor> operands) {
  const size_t first = std::exchange(fusion.firstStep, 0);
  if (fusion.launches.empty() || stepwise->steps[first].kind != Step::Kind::Kernel ||
      values[stepwise->stepwise->steps[first].hasElements] == 0)
    return std::nullopt;
  Plan plan = excerptOf(stepwise, values, first, fusion.launches.size());
  std::vector<Tensor> inputs;
  for (const auto [value, operand] : llvm::zip_equal(fusion.op.getOperands(), operands)) {
    const Shape strides = ww::stridesOf(value);
    inputs.push_back(operand.strides() == strides ? operand
                                                  : guardedTensor(operand.type(), operand.shape(), strides));
    if (operand.strides() != strides) inputs.back().copyFrom(operand);
    plan.inputs.push_back({"", operand.type(), operand.shape(), strides});
  }
  for (const mlir::Value result : fusion.op.getResults())
    plan.outputs.push_back({"", ww::dataType(result), ww::shapeOf(result).vec(), ww::stridesOf(result)});

  std::map<int, int64_t> temporaries;
  for (const auto [step, launch] : llvm::zip_equal(plan.steps, fusion.launches)) {
    for (const auto [argument, number] : llvm::zip_equal(step.arguments, launch.buffers)) {
      using Kind = kernel::Buffer::Kind;
      const kernel::Buffer& buffer = fusion.buffers[number];
      const auto position = static_cast<uint32_t>(buffer.position);
      if (buffer.kind == Kind::Operand) argument = {Space::Input, position, 0, argument.bytes};
      if (buffer.kind == Kind::Result) argument = {Space::Output, position, 0, argument.bytes};
      if (buffer.kind != Kind::Temporary) continue;
      const auto [entry, isNew] = temporaries.try_emplace(number, plan.arenaBytes);
      if (isNew) plan.arenaBytes += StepHeap::roomFor(argument.bytes);
      argument = {Space::Arena, 0, entry->second, argument.bytes};
    }
  }
  return LoneFusion{std::make_shared<const Plan>(std::move(plan)), std::move(fusion), std::move(inputs)};
}

}  // namespace warpweld::verifier
