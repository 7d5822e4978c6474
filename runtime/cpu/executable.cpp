#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/base/block_pool.hpp"
#include "runtime/base/cpu_features.hpp"
#include "runtime/base/memory.hpp"
#include "runtime/base/stop.hpp"
#include "runtime/base/thread_pool.hpp"
#include "runtime/plan/executable.hpp"
#include "runtime/plan/status.hpp"
#include "runtime/plan/stepwise.hpp"
#include "runtime/platform/system.hpp"
#include "runtime/tensor/shape.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld {
namespace {

/// The module's code, ready to run. The executables of one module share its pages. Each must keep `module`
/// alive.
std::shared_ptr<std::byte> sharedCode(const CodeModule& module) {
  struct Mapped {
    std::mutex mutex;
    std::map<const CodeModule*, std::weak_ptr<std::byte>> code;
  };
  // Never destroyed, since a static Program may outlive it.
  static auto* const mapped = new Mapped;
  const std::scoped_lock lock(mapped->mutex);
  if (std::shared_ptr<std::byte> code = mapped->code[&module].lock()) return code;
  std::erase_if(mapped->code, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<std::byte> code = platform::mapCode(module.bytes);
  mapped->code[&module] = code;
  return code;
}

/// The working memory of one run, borrowed from a pool. All plans share the pool, so a model that runs at
/// many shapes holds the largest of their arenas rather than the sum.
class Workspace {
 public:
  explicit Workspace(int64_t bytes) : block_(pool().take(static_cast<size_t>(bytes))) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { pool().give(std::move(block_)); }

  int64_t bytes() const { return static_cast<int64_t>(block_->bytes); }
  /// Exchanges the memory for a larger block, if it is too small. Its contents are lost.
  void reserve(int64_t wanted) {
    if (wanted <= bytes()) return;
    block_.reset();
    block_ = pool().take(static_cast<size_t>(wanted));
  }

  std::byte* at(int64_t offset) const { return block_->memory.get() + offset; }

  static BlockPool& pool() {
    // Never destroyed, since a static Program may outlive it.
    static auto* const shared = new BlockPool(static_cast<size_t>(threadCount()) + 8);
    return *shared;
  }

 private:
  std::unique_ptr<BlockPool::Block> block_;
};

/// The offsets of a workspace's parts. It begins with the list of the current step's arguments, and ends with
/// each thread's scratch memory.
struct WorkspaceLayout {
  int64_t status = 0;
  int64_t arena = 0;
  int64_t scratch = 0;
  int64_t scratchPerThread = 0;

  int64_t bytesFor(int threads) const { return scratch + scratchPerThread * threads; }
};

WorkspaceLayout layOut(const Plan& plan) {
  // Two lines apart, since processors fetch cache lines in pairs.
  constexpr int64_t spacing = 2 * cacheLineBytes;
  size_t arguments = 0;
  for (const Step& step : plan.steps) arguments = std::max(arguments, step.arguments.size());
  WorkspaceLayout layout;
  for (const KernelEntry& kernel : plan.kernels)
    layout.scratchPerThread = std::max(layout.scratchPerThread, roundUp(kernel.scratchBytes, spacing));
  layout.status = roundUp(static_cast<int64_t>(arguments * sizeof(void*)), spacing);
  layout.arena = layout.status + roundUp(plan.statusBytes, spacing);
  layout.scratch = layout.arena + roundUp(plan.arenaBytes, spacing);
  return layout;
}

/// How many of a step's tasks a thread does between two checks for a request to stop: a few milliseconds'
/// worth.
int64_t tasksBetweenStopChecks(double work, int64_t tasks) {
  constexpr double workBetweenChecks = 1 << 27;

  if (work <= workBetweenChecks) return tasks;
  return std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(tasks) * (workBetweenChecks / work)));
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::shared_ptr<const Plan> plan, Parallelism parallelism)
      : plan_(std::move(plan)), parallelism_(parallelism), layout_(layOut(*plan_)) {
    for (const CodeModule& module : modulesOf(*plan_)) code_.push_back(sharedCode(module));
    for (const KernelEntry& kernel : plan_->kernels)
      entries_.push_back(reinterpret_cast<CpuKernel>(code_.at(kernel.module).get() + kernel.entryOffset));
    if (plan_->stepwise) stepwise_.emplace(*plan_, *plan_->stepwise);
  }

  ~CpuExecutable() override {
    stepWorkspace_.reset();
    // While other instances of a symbolic plan remain, they go on using the workspaces.
    if (code_.empty() || code_.front().use_count() == 1) Workspace::pool().clear();
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<double>* stepSeconds) override {
    using Clock = std::chrono::steady_clock;
    const int threads = threadCount(parallelism_.threads);
    const Workspace workspace(layout_.bytesFor(threads));
    std::memset(workspace.at(layout_.status), 0, static_cast<size_t>(plan_->statusBytes));
    auto** arguments = reinterpret_cast<void**>(workspace.at(0));
    if (stepSeconds != nullptr) stepSeconds->clear();
    for (const Step& step : plan_->steps) {
      const auto start = stepSeconds != nullptr ? Clock::now() : Clock::time_point();
      for (size_t position = 0; position < step.arguments.size(); ++position) {
        const BufferRef& buffer = step.arguments[position];
        arguments[position] =
            static_cast<std::byte*>(baseOf(buffer, inputs, outputs, workspace)) + buffer.offset;
      }
      launch(step, arguments, workspace.at(layout_.scratch), threads);
      if (!step.sites.empty()) throwIfFailed(step, workspace.at(layout_.status));
      if (stepSeconds != nullptr)
        stepSeconds->push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }

  void runStepwise(const StepwiseCall& call) override {
    Workspace workspace(0);
    Device device(*this, call, workspace);
    const int64_t needed = stepwise_.value().run(device, call.stepSeconds);
    // A quarter more, so that sizes which creep up do not make every run allocate.
    if (needed > workspace.bytes()) workspace.reserve(needed + needed / 4);
  }

  void runStep(size_t step, std::span<const Argument> arguments) override {
    stepAddresses_.clear();
    for (const Argument& argument : arguments)
      stepAddresses_.push_back(argument.memory.data() + argument.origin);
    const int threads = threadCount(parallelism_.threads);
    const Workspace& scratch = stepWorkspace_.emplace(layout_.scratchPerThread * threads);
    launch(plan_->steps.at(step), stepAddresses_.data(), scratch.at(0), threads);
  }

 private:
  class Device final : public StepDevice {
   public:
    Device(const CpuExecutable& code, const StepwiseCall& call, const Workspace& workspace)
        : code_(code), call_(call), workspace_(workspace), status_(code.plan_->statusBytes) {}

    std::span<std::byte> workspace() override {
      return {workspace_.at(0), static_cast<size_t>(workspace_.bytes())};
    }
    std::shared_ptr<std::byte> allocate(int64_t bytes) override { return allocateBytes(bytes); }

    std::byte* baseOf(const BufferRef& buffer) override {
      if (buffer.space == Space::Status) return status_.data();
      const Tensor& tensor =
          buffer.space == Space::Input ? call_.inputs[buffer.index] : code_.plan_->constants[buffer.index];
      return static_cast<std::byte*>(const_cast<void*>(tensor.rawData()));
    }

    std::byte* bindOutput(size_t position, const Port& port) override {
      return static_cast<std::byte*>(outputs_.emplace_back(call_.provide(position, port)).mutableRawData());
    }

    int64_t scratchFor(const KernelSizes& sizes) override { return threads_ * scratchOfThread(sizes); }

    void launch(const Launch& launch) override {
      const int64_t each = scratchOfThread(launch.sizes);

      code_.launch(launch.step->kernel, launch.sizes, static_cast<double>(launch.work),
                   launch.arguments.data(), {launch.scratch, each}, threads_);
      if (!launch.step->sites.empty()) throwIfFailed(*launch.step, status_.data());
    }

    void copy(DataType type, const Shape& shape, std::byte* to, const Shape& toStrides, const std::byte* from,
              const Shape& fromStrides) override {
      copyStrided(sizeOf(type), shape, to, toStrides, from, fromStrides);
    }
    void clear(std::byte* to, int64_t bytes) override { std::fill_n(to, bytes, std::byte{0}); }
    void upload(std::byte* to, const Tensor& dense) override {
      std::memcpy(to, dense.rawData(), dense.size() * sizeOf(dense.type()));
    }
    void download(std::span<std::byte> to, const std::byte* from) override {
      std::copy_n(from, to.size(), to.begin());
    }
    void wait() override {}

   private:
    static int64_t scratchOfThread(const KernelSizes& sizes) {
      return roundUp(sizes.scratchBytes, 2 * cacheLineBytes);
    }

    const CpuExecutable& code_;
    const StepwiseCall& call_;
    const Workspace& workspace_;
    std::vector<std::byte> status_;
    std::vector<Tensor> outputs_;
    int threads_ = threadCount(code_.parallelism_.threads);
  };

  /// The scratch memory of all threads.
  struct Scratch {
    std::byte* memory = nullptr;
    int64_t bytesEach = 0;
  };

  void* baseOf(const BufferRef& buffer, std::span<const void* const> inputs, std::span<void* const> outputs,
               const Workspace& workspace) const {
    switch (buffer.space) {
      case Space::Input: return const_cast<void*>(inputs[buffer.index]);
      case Space::Output: return outputs[buffer.index];
      case Space::Scalars:
      case Space::Constant: return const_cast<void*>(plan_->constants[buffer.index].rawData());
      case Space::Status: return workspace.at(layout_.status);
      case Space::Arena: break;
    }
    return workspace.at(layout_.arena);
  }

  /// Runs one step. `scratch` holds the scratch memory of `threads` threads.
  void launch(const Step& step, void* const* arguments, std::byte* scratch, int threads) const {
    const KernelEntry& kernel = plan_->kernels[step.kernel];
    launch(step.kernel, {kernel.tasks, kernel.scratchBytes, kernel.opaque},
           static_cast<double>(step.flops) + static_cast<double>(step.bytes), arguments,
           {scratch, layout_.scratchPerThread}, threads);
  }

  void launch(uint32_t kernel, const KernelSizes& sizes, double work, void* const* arguments, Scratch scratch,
              int threads) const {
    const auto body =
        [&sizes, entry = entries_[kernel], arguments, scratch,
         batch = tasksBetweenStopChecks(work, sizes.tasks)](int64_t begin, int64_t end, int slot)
        // Generated code has no type signature in front of it for a sanitizer to check.
        __attribute__((no_sanitize("function"))) {
          std::byte* own = scratch.memory + slot * scratch.bytesEach;
          for (int64_t first = begin; first < end; first += batch) {
            throwIfStopped();
            const int64_t last = std::min(first + batch, end);
            if (sizes.opaque) {
              runOpaqueKernel(*sizes.opaque, arguments, first, last, own);
            } else {
              entry(arguments, first, last, own);
            }
          }
        };
    parallelFor(sizes.tasks, body, {threads, parallelism_.spin});
  }

  std::shared_ptr<const Plan> plan_;
  Parallelism parallelism_;
  WorkspaceLayout layout_;
  std::vector<std::shared_ptr<std::byte>> code_;
  std::vector<CpuKernel> entries_;
  std::optional<StepwisePlan> stepwise_;
  /// Members rather than locals of `runStep`, whose stack is abandoned if the kernel faults.
  std::vector<void*> stepAddresses_;
  std::optional<Workspace> stepWorkspace_;
};

}  // namespace

std::unique_ptr<Executable> loadOnCpu(std::shared_ptr<const Plan> plan, int threads, bool spin) {
  requireCpuFeatures(plan->arch, plan->cpuFeatures);
  return std::make_unique<CpuExecutable>(std::move(plan), Parallelism{threads, spin});
}

}  // namespace warpweld
