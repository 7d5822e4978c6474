#include "driver/compile/launch_info.hpp"

#include "codegen/gpu/source.hpp"
#include "compiler/ir/graph.hpp"
#include "driver/compile/planner.hpp"
#include "driver/compile/value_names.hpp"
#include "runtime/plan/compilation.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::pipeline {
namespace {

using Kind = kernel::Buffer::Kind;

/// Names a table "packed X" if it seems to replace the constant operand X, which no launch then reads.
std::string tableName(const CompiledFusion& fusion, const kernel::Buffer& table) {
  for (const auto [number, buffer] : llvm::enumerate(fusion.buffers)) {
    if (buffer.kind != Kind::Operand || !buffer.data.defined() || buffer.data.size() > table.data.size())
      continue;
    const auto readsIt = [number](const kernel::Launch& launch) {
      return llvm::is_contained(launch.buffers, static_cast<int>(number));
    };
    if (llvm::none_of(fusion.launches, readsIt))
      return "packed " + valueName(fusion.op->getOperand(buffer.position));
  }
  return "table";
}

KernelParameter parameterFor(const CompiledFusion& fusion, const kernel::Buffer& buffer, bool isFirstUse) {
  if (buffer.kind == Kind::Operand || buffer.kind == Kind::Result) {
    const bool isResult = buffer.kind == Kind::Result;
    const mlir::Value value =
        isResult ? fusion.op->getResult(buffer.position) : fusion.op->getOperand(buffer.position);
    return {.value = valueName(value),
            .type = ww::dataType(value),
            .shape = knownShape(ww::extentsOf(value)),
            .strides = knownShape(ww::layoutOf(value)),
            .isWritten = isResult};
  }
  if (buffer.kind == Kind::Table) {
    return {.value = tableName(fusion, buffer),
            .type = buffer.data.type(),
            .shape = buffer.data.shape(),
            .strides = denseStrides(buffer.data.shape())};
  }
  if (buffer.kind == Kind::Scalars || buffer.kind == Kind::ResizeTable) {
    return {.value = buffer.kind == Kind::Scalars ? "extents" : "table",
            .type = static_cast<DataType>(buffer.type),
            .shape = knownShape({buffer.bounds.high + 1}),
            .strides = {1}};
  }
  // A temporary is filled by the first launch that takes it, and read by the later ones.
  return {.value = buffer.kind == Kind::Status     ? "status word"
                   : buffer.kind == Kind::Counters ? "counters"
                                                   : "temporary",
          .type = buffer.type == kernel::Type::Index ? DataType::I64 : static_cast<DataType>(buffer.type),
          .shape = knownShape({buffer.bounds.high + 1}),
          .strides = {1},
          .isWritten = buffer.kind == Kind::Status || isFirstUse};
}

}  // namespace

std::vector<KernelInfo> describeLaunches(const Plan& plan, std::span<const CompiledFusion> fusions) {
  std::vector<KernelInfo> launches = compilationOf(plan).kernels;
  for (const CompiledFusion& fusion : fusions) {
    llvm::SmallDenseSet<int> used;
    for (const auto [number, launch] : llvm::enumerate(fusion.launches)) {
      KernelInfo& info = launches[fusion.firstStep + number];
      info.schedule = fusion.schedule.text;
      if (plan.target != Target::Cpu && plan.steps[fusion.firstStep + number].kind == Step::Kind::Kernel) {
        info.grid = plan.kernels[launch.kernel].grid;
        info.block = plan.kernels[launch.kernel].block;
      }
      for (const auto [position, buffer] : llvm::enumerate(launch.buffers)) {
        info.parameters.push_back(parameterFor(fusion, fusion.buffers[buffer], used.insert(buffer).second));
        info.parameters.back().name = gpu::parameterName(position);
      }
    }
  }
  return launches;
}

}  // namespace warpweld::pipeline
