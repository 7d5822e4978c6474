#include "driver/compile/compile_reference.hpp"

#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "compiler/reference/interpreter.hpp"
#include "driver/compile/dump/folder.hpp"
#include "driver/compile/dump/text.hpp"
#include "driver/compile/planner.hpp"
#include "runtime/tensor/shape.hpp"

namespace warpweld::pipeline {
namespace {

struct Graph {
  std::unique_ptr<mlir::MLIRContext> context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The context is single-threaded.
  std::mutex mutex;
};

class ReferenceExecutable final : public Executable {
 public:
  ReferenceExecutable(std::shared_ptr<Graph> graph, std::shared_ptr<const Plan> plan)
      : graph_(std::move(graph)), plan_(std::move(plan)) {}

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<double>* /*stepSeconds*/) override {
    std::vector<Tensor> arguments;
    for (const auto& [port, address] : llvm::zip_equal(plan_->inputs, inputs))
      arguments.push_back(Tensor::view(port.type, address, port.shape, port.strides));
    const std::scoped_lock lock(graph_->mutex);
    const std::vector<Tensor> results = reference::interpret(ww::mainFunction(*graph_->module), arguments);
    for (const auto& [port, address, result] : llvm::zip_equal(plan_->outputs, outputs, results))
      Tensor::view(port.type, address, port.shape).copyFrom(result);
  }

  void runStepwise(const StepwiseCall& call) override {
    const std::scoped_lock lock(graph_->mutex);
    const std::vector<Tensor> results = reference::interpret(ww::mainFunction(*graph_->module), call.inputs);
    for (const auto [position, result] : llvm::enumerate(results))
      call.provide(position, {"", result.type(), result.shape(), denseStrides(result.shape())})
          .copyFrom(result);
  }

  void runStep(size_t /*step*/, std::span<const Argument> /*arguments*/) override {
    throw Error(ErrorKind::Internal, "the reference has no kernels to run alone");
  }

 private:
  std::shared_ptr<Graph> graph_;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace

CompiledPlan compileForReference(std::unique_ptr<mlir::MLIRContext> context,
                                 mlir::OwningOpRef<mlir::ModuleOp> module, const CompileOptions& options) {
  auto graph = std::make_shared<Graph>(std::move(context), std::move(module));
  if (!options.dumpFolder.empty())
    dump::write(options.dumpFolder / "00_import.mlir", dump::textOf(*graph->module));
  mlir::func::FuncOp function = ww::mainFunction(*graph->module);
  auto plan = std::make_shared<Plan>(Plan{.target = Target::Reference});
  for (const mlir::BlockArgument argument : function.getArguments()) {
    const auto name = function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), ww::nameAttribute);
    plan->inputs.push_back(portOf(name, argument));
  }
  for (mlir::OpOperand& result : function.front().getTerminator()->getOpOperands()) {
    const auto name =
        function.getResultAttrOfType<mlir::StringAttr>(result.getOperandNumber(), ww::nameAttribute);
    Port& port = plan->outputs.emplace_back(portOf(name, result.get()));
    if (!port.strides.empty()) port.strides = denseStrides(port.shape);
  }
  // The interpreter works out the sizes itself.
  if (ww::isStepwise(*graph->module)) plan->stepwise = std::make_shared<const PlanSizes>();
  return {.plan = plan, .load = [graph, plan] { return std::make_unique<ReferenceExecutable>(graph, plan); }};
}

}  // namespace warpweld::pipeline
