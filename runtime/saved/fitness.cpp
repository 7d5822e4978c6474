#include "runtime/saved/fitness.hpp"

#include <algorithm>
#include <charconv>
#include <format>
#include <map>
#include <mutex>

#include "runtime/base/cpu_features.hpp"
#include "runtime/gpu/context.hpp"

namespace warpweld::saved {
namespace {

/// A CUDA compute capability: "sm_90a" is 90 with the suffix "a".
struct Capability {
  int number = 0;
  std::string_view suffix;
};

Capability capabilityOf(std::string_view arch) {
  Capability capability;
  if (!arch.starts_with("sm_")) return capability;
  const char* end = arch.data() + arch.size();
  capability.suffix = {std::from_chars(arch.data() + 3, end, capability.number).ptr, end};
  return capability;
}

/// Jetson's GPUs run only the machine code that is made for them.
bool isIntegrated(int number) {
  return number == 53 || number == 62 || number == 72 || number == 87 || number == 101 || number == 110;
}

Fitness unfit(std::string obstacle) { return {.obstacle = std::move(obstacle)}; }

Fitness ifDriverHas(int needed, const Machine& machine, Fitness fitness) {
  if (machine.driverVersion >= needed) return fitness;
  return unfit(std::format("{} needs a driver for {}, and this one runs {}",
                           fitness.needsPtx ? "its PTX" : "it", gpu::versionText(Target::Cuda, needed),
                           gpu::versionText(Target::Cuda, machine.driverVersion)));
}

/// Machine code runs on later GPUs of its major version, and PTX on all later ones. The suffix "a" ties both
/// to one GPU, and "f" to one major version.
Fitness cudaFitness(const Plan& plan, const Machine& machine) {
  constexpr int machineCodeBonus = 1 << 16;
  const auto [code, suffix] = capabilityOf(plan.arch);
  const int gpu = capabilityOf(machine.gpu).number;
  const bool sameMajor = code / 10 == gpu / 10;
  if (code == 0 || code > gpu || (suffix == "a" && code != gpu) || (suffix == "f" && !sameMajor))
    return unfit("the GPU is " + machine.gpu);
  const int rank = 2 * code + (suffix.empty() ? 0 : 1);
  if (code == gpu || (sameMajor && !isIntegrated(code) && !isIntegrated(gpu)))
    return ifDriverHas(plan.oldestDriver, machine, {.rank = machineCodeBonus + rank});
  if (std::ranges::any_of(modulesOf(plan), [](const CodeModule& module) { return module.ptx.empty(); }))
    return unfit(std::format("the GPU is {}, and there is no PTX", machine.gpu));
  return ifDriverHas(plan.oldestPtxDriver, machine, {.needsPtx = true, .rank = rank});
}

/// `withPtx` for the origin of instances. They all get the same plan, so the driver compiles its PTX once.
std::shared_ptr<const Plan> sharedWithPtx(const std::shared_ptr<const Plan>& origin) {
  struct Portable {
    /// Its address is the key of this entry, so no other plan may get that address.
    std::shared_ptr<const Plan> origin;
    std::shared_ptr<const Plan> plan;
  };
  struct Store {
    std::mutex mutex;
    std::map<const Plan*, std::weak_ptr<Portable>> entries;
  };
  // Never destroyed, since a static Program may outlive it.
  static auto* const store = new Store;
  const std::scoped_lock lock(store->mutex);
  std::erase_if(store->entries, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Portable>& entry = store->entries[origin.get()];
  std::shared_ptr<Portable> portable = entry.lock();
  if (!portable) entry = portable = std::make_shared<Portable>(origin, withPtx(*origin));
  return {portable, portable->plan.get()};
}

}  // namespace

Machine machineFor(const Plan& plan, int device) {
  Machine machine{.cpuFeatures = hostCpuFeatures()};
  if (plan.target == Target::Cpu) return machine;
  const gpu::Driver& driver = gpu::openDriver(plan.target, plan.emulated, device);
  if (plan.emulated) return machine;
  machine.gpu = gpu::architectureOf(plan.target, device);
  driver.version(&machine.driverVersion);
  return machine;
}

Fitness fitnessOf(const Plan& plan, const Machine& machine) {
  if (plan.target == Target::Cpu || plan.emulated) {
    std::string lack = lackedFeatures(plan.cpuFeatures, machine.cpuFeatures);
    return lack.empty() ? Fitness{.rank = static_cast<int>(plan.cpuFeatures.size())} : unfit(std::move(lack));
  }
  if (plan.target == Target::Cuda) return cudaFitness(plan, machine);
  return plan.arch == machine.gpu ? Fitness{.rank = 1} : unfit("the GPU is " + machine.gpu);
}

std::shared_ptr<const Plan> withPtx(const Plan& plan) {
  auto portable = std::make_shared<Plan>(plan);
  portable->oldestDriver = plan.oldestPtxDriver;
  if (plan.origin) portable->origin = sharedWithPtx(plan.origin);
  for (CodeModule& module : portable->modules) module = {.bytes = std::move(module.ptx)};
  return portable;
}

}  // namespace warpweld::saved
