#include "driver/compile/pipeline.hpp"

#include <mlir/IR/Verifier.h>

#include <deque>
#include <format>

#include "codegen/cpu/backend.hpp"
#include "codegen/cpu/machine.hpp"
#include "codegen/gpu/backend.hpp"
#include "codegen/kernel/lowering.hpp"
#include "compiler/ir/data_sizes.hpp"
#include "compiler/ir/graph.hpp"
#include "driver/compile/disk_cache.hpp"
#include "driver/compile/dump/folder.hpp"
#include "driver/compile/dump/reproducer.hpp"
#include "driver/compile/dump/text.hpp"
#include "driver/compile/launch_info.hpp"
#include "driver/compile/memory_check.hpp"
#include "driver/compile/planner.hpp"
#include "driver/compile/precision.hpp"
#include "driver/compile/shared_tables.hpp"
#include "driver/compile/tuned_schedules.hpp"
#include "passes/passes.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/extent/symbols.hpp"
#include "runtime/tensor/mapped_file.hpp"

namespace warpweld::pipeline {
namespace {

/// What `disabledPasses` may name besides graph passes: choices of the code generators.
constexpr std::array<std::string_view, 2> codegenChoices{"winograd", tuningSwitch};

void checkDisabledPasses(const CompileOptions& options) {
  std::vector<std::string_view> names;
  for (const passes::Pass& pass : passes::pipeline()) {
    if (!pass.required && !llvm::is_contained(names, pass.name)) names.push_back(pass.name);
  }
  llvm::append_range(names, codegenChoices);
  for (const std::string& name : options.disabledPasses) {
    if (llvm::is_contained(names, name)) continue;
    std::string list;
    for (const std::string_view known : names) list += std::format("{}{}", list.empty() ? "" : ", ", known);
    throw Error(ErrorKind::InvalidInput,
                std::format("\"{}\" is not a pass that can be disabled; these are: {}", name, list));
  }
}

void dumpGraph(mlir::ModuleOp module, const std::string& fileName, const CompileOptions& options) {
  if (!options.dumpFolder.empty())
    dump::write(options.dumpFolder / fileName, dump::textOf(module, /*elideWeights=*/true));
}

void verifyAfter(std::string_view pass, mlir::ModuleOp module) {
  std::string complaint;
  const mlir::ScopedDiagnosticHandler handler(
      module.getContext(), [&](mlir::Diagnostic& diagnostic) { complaint = diagnostic.str(); });
  if (mlir::failed(mlir::verify(module)))
    throw Error(ErrorKind::Internal, std::format("the graph is invalid after {}: {}", pass, complaint));
}

/// Keeps the weights of a scheduled kernel from being held twice: equal tables are shared, and the pages
/// that were read from the model's file are dropped.
void releaseWeights(kernel::Kernel& kernel) {
  for (kernel::Buffer& buffer : kernel.buffers) {
    if (buffer.kind == kernel::Buffer::Kind::Table) buffer.data = shareByContent(buffer.data);
    releasePages(buffer.data);
  }
}

/// x86 multiplies unsigned bytes by signed ones. AArch64's `sdot` and AMD's matrix cores take only signed
/// ones.
DataType inputLevelsFor(const CompileOptions& options) {
  return options.target == Target::Cpu && !cpu::describeMachine(options.arch).hasSdot ? DataType::U8
                                                                                      : DataType::I8;
}

}  // namespace

std::vector<std::string> runPasses(mlir::ModuleOp module, const CompileOptions& options, const Hooks& hooks) {
  const ActualExtents symbolic(/*inForce=*/false);
  checkDisabledPasses(options);
  checkPrecision(module, options);
  const passes::Settings settings{options.target,
                                  lackOfPrecision(options) ? Precision::F32 : options.precision,
                                  options.keepF32, inputLevelsFor(options)};
  dumpGraph(module, "00_import.mlir", options);
  passes::Notes notes;
  for (const auto [number, pass] : llvm::enumerate(passes::pipeline())) {
    throwIfStopped();
    if (llvm::is_contained(options.disabledPasses, pass.name)) continue;
    if (options.target == Target::Cpu ? pass.gpuOnly : pass.cpuOnly) continue;
    for (const mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>())
      pass.run(function, settings, notes);
    verifyAfter(pass.name, module);
    if (hooks.afterPass) hooks.afterPass(pass.name, module);
    dumpGraph(module, std::format("{:02}_{}.mlir", number + 1, pass.name), options);
  }
  return notes;
}

namespace {

/// The state that `CompiledGraph::source` needs after compiling has ended.
struct Generated {
  /// The kernels that have code of their own, to which the back end refers.
  std::deque<kernel::Kernel> kernels;
  std::unique_ptr<kernel::Backend> backend;
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<const std::vector<KernelInfo>> launches;

  /// A kernel's source under a comment on its launches. Adding it late keeps names out of the cached code.
  std::string commentedSource(uint32_t kernel) const {
    std::string comments;
    for (const auto [number, step] : llvm::enumerate(plan->steps))
      if (step.kind == Step::Kind::Kernel && step.kernel == kernel)
        comments += dump::commentOn(launches->at(number), number);
    return comments + backend->source(kernel);
  }
};

/// While it lives, collects what the code for `fusion` needs of sizes from the data.
class CheckCollector {
 public:
  explicit CheckCollector(ww::FusionOp fusion) {
    const Extents extents = ww::symbolicExtentsIn(fusion);
    if (extents.empty()) return;
    symbols_ = extents.front().polynomial()->symbols;
    symbols_->onCheck = [this, fusion](SizeCheck check) mutable {
      const mlir::Location location = std::prev(fusion.getBody()->getTerminator()->getIterator())->getLoc();
      check.failure = ww::aboutNode(location, "a size from the data is too large for its kernel");
      checks_.push_back(std::move(check));
      return false;
    };
  }
  ~CheckCollector() {
    if (symbols_ != nullptr) symbols_->onCheck = nullptr;
  }
  CheckCollector(const CheckCollector&) = delete;
  CheckCollector& operator=(const CheckCollector&) = delete;

  std::span<const SizeCheck> checks() const { return checks_; }

 private:
  Symbols* symbols_ = nullptr;
  std::vector<SizeCheck> checks_;
};

/// Lowers, schedules and plans the fusions of a module, one after the other.
class CodeGenerator {
 public:
  CodeGenerator(mlir::ModuleOp module, const CompileOptions& options, const Hooks& hooks,
                ShapeProgramBuilder& shapes)
      : options_(options),
        hooks_(hooks),
        tuned_(hooks.tuned ? hooks.tuned
                           : std::make_shared<const TunedSchedules>(loadTunedSchedules(options))),
        graph_{.plan = std::make_shared<Plan>(Plan{.target = options.target, .emulated = options.emulate})},
        planner_(module, *graph_.plan, shapes) {
    const auto cache = std::make_shared<DiskCache>(DiskCache::ofUser(options.cache));
    generated_->backend = options.target == Target::Cpu ? cpu::createBackend(options, cache)
                                                        : gpu::createBackend(options, cache);
    if (!tuned_->choices.empty()) machine_ = machineFor(options);
  }

  void addFunction(mlir::func::FuncOp function) {
    for (const ww::FusionOp fusion : function.front().getOps<ww::FusionOp>()) {
      try {
        addFusion(fusion);
      } catch (PinSymbols& pinned) {
        const std::vector<std::string> nodes = ww::nodeNames(fusion);
        if (!nodes.empty() && pinned.cause.empty())
          pinned.cause = std::format("the kernel of node \"{}\"", nodes.front());
        throw;
      }
    }
  }

  CompiledGraph finish(bool hasSymbolicInputs) {
    Plan& plan = *graph_.plan;
    graph_.sizes = std::make_shared<const PlanSizes>(planner_.finish());
    generated_->backend->finish(plan);
    if (!hasSymbolicInputs && graph_.sizes->isStepwise) plan.stepwise = graph_.sizes;
    graph_.source = [generated = generated_](uint32_t kernel) { return generated->commentedSource(kernel); };
    graph_.sourceExtension = generated_->backend->sourceExtension();
    generated_->plan = graph_.plan;
    generated_->launches = graph_.launches =
        std::make_shared<const std::vector<KernelInfo>>(describeLaunches(plan, graph_.fusions));
    return std::move(graph_);
  }

  Planner& planner() { return planner_; }

 private:
  void addFusion(ww::FusionOp fusion) {
    throwIfStopped();
    mlir::Operation* opaque = ww::opaqueIn(fusion);
    const bool isKernel = !mlir::isa_and_present<ww::ReadOp, ww::ConcatOp, ww::LoopOp>(opaque);
    if (!isKernel) return addSteps(fusion, opaque);
    const CheckCollector collector(fusion);
    kernel::Kernel& kernel = generated_->kernels.emplace_back(kernel::lowerFusion(fusion));

    if (hooks_.afterLowering) hooks_.afterLowering(fusion, kernel);
    if (!options_.dumpFolder.empty()) {
      dump::write(
          options_.dumpFolder / std::format("fusion_{:04}_{}.txt", graph_.fusions.size(), kernel.name),
          dump::commentOn(ww::nodeNames(fusion)) + toString(kernel));
    }
    kernel::ScheduledKernel scheduled;
    if (!kernel.stages.empty() || kernel.opaque) scheduled = schedule(fusion, kernel);
    checkMemory(fusion, kernel, options_);
    releaseWeights(kernel);
    graph_.fusions.push_back(
        {fusion, kernel.buffers, graph_.plan->steps.size(), scheduled.launches, scheduled.schedule});
    planner_.add(fusion, kernel, scheduled.launches, collector.checks());
    const size_t known = distinct_.size();
    for (const kernel::Launch& launch : scheduled.launches) distinct_.insert(launch.kernel);
    if (distinct_.size() == known) generated_->kernels.pop_back();
  }

  kernel::ScheduledKernel schedule(ww::FusionOp fusion, kernel::Kernel& kernel) {
    kernel::Backend& backend = *generated_->backend;
    if (hooks_.chooseSchedule)
      return backend.add(kernel, hooks_.chooseSchedule(fusion, backend.candidates(kernel)));
    if (tuned_->choices.empty()) return backend.add(kernel);
    const std::string key = scheduleKey(kernel, machine_);
    const size_t position =
        tuned_->choices.contains(key) ? tuned_->positionAmong(key, backend.candidates(kernel)) : 0;
    kernel::ScheduledKernel scheduled = backend.add(kernel, position);
    if (position != 0) scheduled.schedule.text.insert(0, "(tuned) ");
    return scheduled;
  }

  /// Adds a fusion that the runtime does itself.
  void addSteps(ww::FusionOp fusion, mlir::Operation* op) {
    const kernel::Kernel kernel = kernel::lowerFusion(fusion);
    CompiledFusion& compiled = graph_.fusions.emplace_back(fusion, kernel.buffers, graph_.plan->steps.size());
    if (auto loop = mlir::dyn_cast<ww::LoopOp>(op)) {
      compiled.launches = planner_.beginLoop(fusion, kernel);
      addFunction(ww::bodyOf(loop));
      planner_.endLoop(fusion);
    } else {
      compiled.launches =
          mlir::isa<ww::ReadOp>(op) ? planner_.addRead(fusion, kernel) : planner_.addCopies(fusion, kernel);
    }
  }

  const CompileOptions& options_;
  const Hooks& hooks_;
  std::shared_ptr<const TunedSchedules> tuned_;
  /// As `machineFor` gives it, if anything is tuned.
  std::string machine_;
  std::shared_ptr<Generated> generated_ = std::make_shared<Generated>();
  CompiledGraph graph_;
  Planner planner_;
  /// The plan's kernels that some launch uses.
  llvm::DenseSet<uint32_t> distinct_;
};

}  // namespace

CompiledGraph generateCode(mlir::ModuleOp module, const CompileOptions& options, const Hooks& hooks,
                           const NamedTensors& examples, ShapeProgramBuilder* shapes) {
  const ActualExtents symbolic(/*inForce=*/false);
  checkMemory(module, options);
  ShapeProgramBuilder own;
  if (shapes != nullptr) *shapes = {};
  CodeGenerator generator(module, options, hooks, shapes != nullptr ? *shapes : own);
  generator.addFunction(ww::mainFunction(module));
  CompiledGraph graph = generator.finish(/*hasSymbolicInputs=*/shapes != nullptr);
  if (!options.dumpFolder.empty()) {
    dump::writeKernels(graph, options);
    if (options.target != Target::Cpu)
      dump::writeReproducer(module, *graph.plan, *graph.sizes, options, examples);
  }
  // This comes after the reproducer, which needs each argument's allocation.
  if (shapes == nullptr && !graph.sizes->isStepwise) generator.planner().placeArena();
  if (hooks.afterPlanning) hooks.afterPlanning(*graph.plan);
  return graph;
}

}  // namespace warpweld::pipeline
