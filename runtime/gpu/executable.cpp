#include "runtime/gpu/executable.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <map>
#include <mutex>

#include "runtime/gpu/stepwise_workspace.hpp"
#include "runtime/gpu/workspace.hpp"

namespace warpweld::gpu {
namespace {

/// How an enqueued run ended. It is kept for the caller, since another run may be the one that waits for it.
struct Outcome {
  std::atomic<bool> known = false;
  std::exception_ptr error;
};

/// A workspace of the pool, with the outcome of the enqueued run that nobody has waited for yet, if any.
struct Slot {
  std::mutex mutex;
  /// The one of these that the plan needs is made on first use.
  std::unique_ptr<Workspace> workspace;
  std::unique_ptr<StepwiseWorkspace> stepwise;
  std::shared_ptr<Outcome> pending;
};

/// Does `action` with `workspace`, which is made if there is none, and dropped if the device fails.
template <typename Space, typename Action>
void use(std::unique_ptr<Space>& workspace, const LoadedPlan& loaded, const Action& action) {
  if (!workspace) workspace = std::make_unique<Space>(loaded);
  try {
    action(*workspace);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Device) workspace.reset();
    throw;
  }
}

/// A loaded plan and its workspaces, which all instances of a symbolic plan share. So do runs in flight, so
/// that they can outlive their executable.
class Pool {
 public:
  Pool(std::shared_ptr<const Plan> plan, int device) : loaded_(std::move(plan), device) {}
  ~Pool() {
    for (Slot& slot : slots_) settle(slot);
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  const LoadedPlan& loaded() const { return loaded_; }

  /// Returns a slot with an idle workspace, locked by `lock`. The GPU must be the current device.
  Slot& borrow(std::unique_lock<std::mutex>& lock) {
    Slot& slot = choose(lock);
    settle(slot);
    return slot;
  }

  /// Waits for the pending run of a locked slot, and records its outcome.
  void settle(Slot& slot) const noexcept {
    const std::shared_ptr<Outcome> outcome = std::move(slot.pending);
    if (!outcome) return;
    try {
      use(slot.workspace, loaded_, [&](Workspace& workspace) {
        const Context::Scope scope(loaded_.context());
        workspace.finish(nullptr);
      });
    } catch (...) {
      outcome->error = std::current_exception();
    }
    outcome->known = true;
  }

 private:
  /// Locks an idle slot, or if all are busy, the next in turn.
  Slot& choose(std::unique_lock<std::mutex>& lock) {
    for (Slot& slot : slots_) {
      lock = std::unique_lock(slot.mutex, std::try_to_lock);
      if (lock && (!slot.pending || slot.workspace->hasEnded())) return slot;
    }
    lock = {};
    Slot& slot = slots_[turn_++ % slots_.size()];
    lock = std::unique_lock(slot.mutex);
    return slot;
  }

  LoadedPlan loaded_;
  std::array<Slot, 4> slots_;
  std::atomic<size_t> turn_ = 0;
};

/// The pool that the instances of `origin` on that device have, or a new one if none of them is loaded.
std::shared_ptr<Pool> sharedPool(const std::shared_ptr<const Plan>& origin, int device) {
  struct Pools {
    std::mutex mutex;
    /// A pool keeps its plan alive, so no other plan gets the address while the entry is of use.
    std::map<std::pair<const Plan*, int>, std::weak_ptr<Pool>> entries;
  };
  // Never destroyed, since a static Program may outlive it.
  static auto* const pools = new Pools;
  const std::scoped_lock lock(pools->mutex);
  std::erase_if(pools->entries, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Pool>& entry = pools->entries[{origin.get(), device}];
  std::shared_ptr<Pool> pool = entry.lock();
  if (!pool) entry = pool = std::make_shared<Pool>(origin, device);
  return pool;
}

void checkAlignment(const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::Kernel) continue;
    for (const BufferRef& argument : step.arguments) {
      if (argument.space != Space::Status && argument.offset % argumentAlignment != 0)
        throw Error(ErrorKind::Internal, "a kernel's argument is misaligned");
    }
  }
}

template <typename Pointer>
std::vector<Tensor> viewsOf(const std::vector<Port>& ports, std::span<Pointer const> addresses) {
  std::vector<Tensor> views;
  views.reserve(ports.size());
  for (size_t i = 0; i < ports.size(); ++i)
    views.push_back(Tensor::view(ports[i].type, addresses[i], ports[i].shape, ports[i].strides));
  return views;
}

class PooledExecutable final : public GpuExecutable {
 public:
  PooledExecutable(std::shared_ptr<const Plan> plan, int device)
      : plan_(std::move(plan)),
        pool_(plan_->origin ? sharedPool(plan_->origin, device) : std::make_shared<Pool>(plan_, device)) {
    checkAlignment(*plan_);
    if (plan_->stepwise) steps_.emplace(*plan_, *plan_->stepwise);
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::vector<double>* stepSeconds) override {
    runTensors(viewsOf(plan_->inputs, inputs), viewsOf(plan_->outputs, outputs), stepSeconds);
  }

  void runTensors(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                  std::vector<double>* stepSeconds) override {
    const Context::Scope scope(pool_->loaded().context());
    std::unique_lock<std::mutex> lock;
    use(pool_->borrow(lock).workspace, pool_->loaded(), [&](Workspace& workspace) {
      workspace.start(plan_, inputs, outputs, std::nullopt, stepSeconds != nullptr);
      workspace.finish(stepSeconds);
    });
  }

  void runStepwise(const StepwiseCall& call) override {
    const Context::Scope scope(pool_->loaded().context());
    std::unique_lock<std::mutex> lock;
    use(pool_->borrow(lock).stepwise, pool_->loaded(),
        [&](StepwiseWorkspace& workspace) { workspace.run(*plan_, steps_.value(), call); });
  }

  std::function<void()> enqueue(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                void* stream) override {
    const auto outcome = std::make_shared<Outcome>();
    const Context::Scope scope(pool_->loaded().context());
    std::unique_lock<std::mutex> lock;
    Slot& slot = pool_->borrow(lock);
    use(slot.workspace, pool_->loaded(),
        [&](Workspace& workspace) { workspace.start(plan_, inputs, outputs, stream, false); });
    slot.pending = outcome;
    return [pool = pool_, &slot, outcome] {
      if (!outcome->known) {
        const std::scoped_lock waiting(slot.mutex);
        if (slot.pending == outcome) pool->settle(slot);
      }
      if (outcome->error) std::rethrow_exception(outcome->error);
    };
  }

  void runStep(size_t step, std::span<const Argument> arguments) override {
    const LoadedPlan& loaded = pool_->loaded();
    const Context& context = loaded.context();
    const Driver& driver = context.driver();
    const Context::Scope scope(context);
    const Resource stream = context.createStream();
    std::vector<GrowingMemory> allocations;
    // Where each argument's memory starts on the device, or null if it is not there.
    std::vector<std::byte*> copies(arguments.size());
    KernelArguments values;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const auto [memory, origin] = arguments[i];
      if (plan_->steps[step].arguments[i].space == Space::Scalars) {
        values.scalars.resize((memory.size() - origin) / sizeof(int64_t));
        std::memcpy(values.scalars.data(), memory.data() + origin, values.scalars.size() * sizeof(int64_t));
        continue;
      }
      std::byte* address = reserveSpan(allocations.emplace_back(context, GrowingMemory::Kind::Device),
                                       {-origin, std::ssize(memory) - origin});
      values.buffers.push_back(address);
      if (memory.empty()) continue;
      copies[i] = address - origin;
      context.check(driver.upload(copies[i], memory.data(), memory.size(), stream.get()),
                    "upload an argument");
    }
    loaded.launchStep(*plan_, step, values, stream.get());
    context.check(driver.waitForStream(stream.get()), "run the kernel");

    // An operand's memory may be read-only, so only what the kernel changed is written back.
    std::vector<std::byte> after;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::span<std::byte> memory = arguments[i].memory;
      if (copies[i] == nullptr) continue;
      after.resize(memory.size());
      context.check(driver.download(after.data(), copies[i], after.size(), stream.get()),
                    "download an argument");
      context.check(driver.waitForStream(stream.get()), "download an argument");
      if (std::memcmp(after.data(), memory.data(), after.size()) != 0)
        std::ranges::copy(after, memory.begin());
    }
  }

 private:
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Pool> pool_;
  std::optional<StepwisePlan> steps_;
};

}  // namespace
}  // namespace warpweld::gpu

namespace warpweld {

std::unique_ptr<Executable> loadOnGpu(std::shared_ptr<const Plan> plan, int device) {
  return std::make_unique<gpu::PooledExecutable>(std::move(plan), device);
}

}  // namespace warpweld
