#include "codegen/gpu/backend.hpp"

#include <llvm/ADT/StringExtras.h>

#include <format>
#include <map>
#include <mutex>

#include "codegen/gpu/compiler.hpp"
#include "codegen/gpu/resources.hpp"
#include "codegen/gpu/schedule/analysis.hpp"
#include "codegen/gpu/schedule/schedule.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/base/thread_pool.hpp"

namespace warpweld::gpu {
namespace {

/// Kernels go into one program until their source is this long: starting a compiler costs as much as several
/// kernels, and programs compile in parallel.
constexpr size_t programBytes = 60000;

/// Roughly how many scalar operations a run does.
int64_t operationsOf(const kernel::Kernel& kernel) {
  int64_t operations = kernel.flops.nominal() * 4;
  for (const Stage& stage : kernel.stages)
    operations += nominalCountOf(stage.variables) * std::ssize(kernel::reachable(rootsOf(stage)));
  return operations;
}

/// A kernel of the plan. With symbolic extents, several may share a source and differ in their blocks.
struct Entry {
  size_t source = 0;
  Extent blocks;

  friend bool operator==(const Entry&, const Entry&) = default;
};

class GpuBackend final : public kernel::Backend {
 public:
  GpuBackend(const CompileOptions& options, std::shared_ptr<const kernel::CodeCache> cache)
      : options_(options), arch_(architectureFor(options)), cache_(std::move(cache)) {}

  std::vector<kernel::ScheduleSummary> candidates(const kernel::Kernel& kernel) const override {
    std::vector<kernel::ScheduleSummary> summaries;
    for (const Schedule& schedule : gpu::candidates(kernel, arch_)) summaries.push_back(summarize(schedule));
    return summaries;
  }

  kernel::ScheduledKernel add(kernel::Kernel& kernel, size_t candidate) override {
    operations_ += operationsOf(kernel);
    const Schedule schedule =
        candidate == 0 ? defaultSchedule(kernel, arch_) : gpu::candidates(kernel, arch_).at(candidate);
    std::vector<kernel::Launch> launches;
    for (KernelSource& source : gpu::apply(kernel, schedule, arch_))
      launches.push_back(addLaunch(std::move(source)));
    return {summarize(schedule), launches};
  }

  void finish(Plan& plan) override {
    const std::unique_ptr<Compiler> compiler =
        options_.emulate ? hostCompiler(operations_) : vendorCompiler(arch_);
    plan.arch = arch_.name;
    compiler->statePrerequisites(plan);
    const std::vector<Program> programs = groupKernels();
    plan.modules = compileAll(*compiler, programs);
    std::vector<KernelEntry> compiled;
    for (uint32_t module = 0; module < programs.size(); ++module) {
      std::map<std::string, Resources> resources;
      if (!options_.emulate) resources = resourcesIn(plan.modules[module].bytes, arch_);
      for (const KernelSource* kernel : programs[module]) {
        compiled.push_back({.name = kernel->name,
                            .module = module,
                            .block = {static_cast<uint32_t>(kernel->threads), 1, 1},
                            .resources = describe(*kernel, resources)});
      }
    }
    for (const Entry& entry : entries_) {
      KernelEntry& kernel = plan.kernels.emplace_back(compiled[entry.source]);
      kernel.tasks = entry.blocks.actual();
      kernel.grid = gridOf(kernel.tasks);
    }
  }

  std::string source(uint32_t kernel) override {
    return programSource(Program{&kernels_[entries_.at(kernel).source]}, arch_);
  }
  std::string sourceExtension() const override { return arch_.isCuda() ? ".cu" : ".hip"; }

 private:
  using Program = std::vector<const KernelSource*>;

  kernel::Launch addLaunch(KernelSource source) {
    const std::string key =
        std::format("{} {} {} {}{}", source.blocks.isConstant() ? source.blocks.text() : "?", source.threads,
                    source.scalars, llvm::join(source.parameterTypes, ","), source.body);
    const auto [known, isNew] = numbers_.try_emplace(key, kernels_.size());
    const Entry entry{known->second, source.blocks};
    auto found = std::ranges::find(entries_, entry);
    if (found == entries_.end()) found = entries_.insert(found, entry);
    kernel::Launch launch{.kernel = static_cast<uint32_t>(found - entries_.begin()),
                          .buffers = source.buffers,
                          .tasks = source.blocks};
    if (isNew) {
      source.name = std::format("{}_{}", source.name, kernels_.size());
      kernels_.push_back(std::move(source));
    }
    return launch;
  }

  std::vector<Program> groupKernels() const {
    std::vector<Program> programs;
    size_t bytes = programBytes;
    for (const KernelSource& kernel : kernels_) {
      if (bytes >= programBytes) {
        programs.emplace_back();
        bytes = 0;
      }
      programs.back().push_back(&kernel);
      bytes += kernel.body.size();
    }
    return programs;
  }

  CodeModule compile(const Compiler& compiler, const Program& program) const {
    const std::string text = (options_.emulate ? emulatedSource : programSource)(program, arch_);
    const kernel::CodeCache::Key key{compiler.identity(), text};
    const kernel::CodeCache::Key ptxKey{compiler.identity(), "PTX", text};
    const bool hasPtx = arch_.isCuda() && !options_.emulate;
    std::optional<std::vector<std::byte>> code = cache_->find(key);
    std::optional<std::vector<std::byte>> ptx = hasPtx ? cache_->find(ptxKey) : std::vector<std::byte>();
    if (code && ptx) return {std::move(*code), std::move(*ptx)};
    CodeModule module = compiler.compile(text);
    cache_->store(key, module.bytes);
    if (hasPtx) cache_->store(ptxKey, module.ptx);
    return module;
  }

  /// Compiles again if NVIDIA's compiler spilled registers that it could have had.
  CodeModule compileWithoutSpills(const Compiler& compiler, const Program& program) {
    CodeModule module = compile(compiler, program);
    if (options_.emulate || !arch_.isCuda()) return module;
    bool spills = false;
    for (const auto& [name, resources] : resourcesIn(module.bytes, arch_)) {
      const auto kernel = std::ranges::find(kernels_, name, &KernelSource::name);
      if (resources.localBytes > 0 && kernel != kernels_.end()) spills = kernel->takesAllRegisters = true;
    }
    return spills ? compile(compiler, program) : module;
  }

  std::vector<CodeModule> compileAll(const Compiler& compiler, const std::vector<Program>& programs) {
    std::vector<CodeModule> modules(programs.size());
    std::mutex reporting;
    size_t done = 0;
    auto compileRange = [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        throwIfStopped();
        modules[i] = compileWithoutSpills(compiler, programs[i]);
        const std::scoped_lock lock(reporting);
        done += programs[i].size();
        if (options_.onProgress) options_.onProgress({"compiling kernels", done, kernels_.size()});
      }
    };
    parallelFor(std::ssize(programs), compileRange, {.threads = options_.threads});
    return modules;
  }

  std::string describe(const KernelSource& kernel, const std::map<std::string, Resources>& resources) const {
    // The text serves all shapes, so it leaves out a number of blocks that depends on them.
    std::string text = std::format("{}blocks of {} threads, {} B shared",
                                   kernel.blocks.isConstant() ? kernel.blocks.text() + " " : "",
                                   kernel.threads, kernel.sharedBytes);
    const auto found = resources.find(kernel.name);
    if (found == resources.end()) return text;
    const auto [registers, localBytes] = found->second;
    return std::format("{}, {} registers, {} B local, {:.0f}% occupancy", text, registers, localBytes,
                       100 * occupancyOf(arch_, kernel.threads, registers, kernel.sharedBytes));
  }

  CompileOptions options_;
  Architecture arch_;
  std::shared_ptr<const kernel::CodeCache> cache_;
  std::vector<KernelSource> kernels_;
  /// Equal kernels compile once.
  std::map<std::string, size_t> numbers_;
  std::vector<Entry> entries_;
  int64_t operations_ = 0;
};

}  // namespace

std::unique_ptr<kernel::Backend> createBackend(const CompileOptions& options,
                                               std::shared_ptr<const kernel::CodeCache> cache) {
  return std::make_unique<GpuBackend>(options, std::move(cache));
}

}  // namespace warpweld::gpu
