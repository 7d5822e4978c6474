#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <warpweld/program.hpp>

#include "codegen/kernel/backend.hpp"
#include "compiler/ir/dialect.hpp"
#include "runtime/plan/symbolic_plan.hpp"

namespace warpweld::pipeline {

struct TunedSchedules;

/// Callbacks through which `verify` watches a compilation, `tune` steers it, and tests inject faults. Not in
/// the public API.
struct Hooks {
  std::function<void(std::string_view pass, mlir::ModuleOp)> afterPass;
  /// Sees each kernel before it is scheduled.
  std::function<void(ww::FusionOp, kernel::Kernel&)> afterLowering;
  std::function<void(Plan&)> afterPlanning;
  /// Picks a schedule by its position among the candidates. Without this hook, the tuned schedule is used, or
  /// else the first.
  std::function<size_t(ww::FusionOp, std::span<const kernel::ScheduleSummary>)> chooseSchedule;
  /// If set, takes the place of the tuned schedules that the user has now.
  std::shared_ptr<const TunedSchedules> tuned;
};

/// Runs the graph passes, after which the function holds only constants and fusions. Returns the reasons
/// for what was not fused.
std::vector<std::string> runPasses(mlir::ModuleOp module, const CompileOptions& options,
                                   const Hooks& hooks = {});

/// Records which steps of the plan a fusion was compiled to, and with which buffers.
struct CompiledFusion {
  ww::FusionOp op;
  /// The kernel's buffers. Operands and results lie as `ww::stridesOf` says.
  std::vector<kernel::Buffer> buffers;
  /// The fusion's steps start at `firstStep`, one for each launch. A launch's arguments index `buffers`.
  size_t firstStep = 0;
  std::vector<kernel::Launch> launches;
  kernel::ScheduleSummary schedule;
};

/// A function's plan, with what `verify` and the dumps need to know of how it was made.
struct CompiledGraph {
  std::shared_ptr<Plan> plan;
  /// Those of loops' bodies too, in the order of the steps. Valid while the MLIR module lives.
  std::vector<CompiledFusion> fusions;
  /// A description of each step of the plan.
  std::shared_ptr<const std::vector<KernelInfo>> launches;
  /// A kernel's source, by its index in the plan. It begins with a comment on each launch of that kernel.
  std::function<std::string(uint32_t)> source;
  std::string sourceExtension;
  /// If the inputs have symbolic extents, `plan` is only the origin of the instances that these give.
  std::shared_ptr<const PlanSizes> sizes;
};

/// Generates code and plans memory for a module that `runPasses` has finished. `examples` are the inputs
/// that a GPU dump's reproducer stores. A module whose inputs have symbolic extents needs `shapes`, to which
/// its sizes are added.
CompiledGraph generateCode(mlir::ModuleOp module, const CompileOptions& options, const Hooks& hooks = {},
                           const NamedTensors& examples = {}, ShapeProgramBuilder* shapes = nullptr);

}  // namespace warpweld::pipeline
