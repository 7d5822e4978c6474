#include "runtime/gpu/loaded_plan.hpp"

#include <format>

#include "runtime/gpu/weights.hpp"

namespace warpweld::gpu {
std::vector<void*> KernelArguments::pointers() const {
  // A driver only reads the values.
  std::vector<void*> list;
  list.reserve(buffers.size() + 1);
  for (void* const& address : buffers) list.push_back(static_cast<void*>(const_cast<void**>(&address)));
  if (!scalars.empty()) list.push_back(const_cast<int64_t*>(scalars.data()));
  return list;
}

LoadedPlan::LoadedPlan(std::shared_ptr<const Plan> plan, int device)
    : plan_(std::move(plan)),
      context_(openDriver(plan_->target, plan_->emulated, device, plan_->oldestDriver), device) {
  const Context::Scope scope(context_);
  loadCode();
  constants_ = uploadWeights(context_, plan_->constants);
}

void LoadedPlan::loadCode() {
  const Driver& driver = context_.driver();
  std::string arch;
  context_.check(driver.architecture(&arch, context_.device()), "tell the GPU's architecture");
  const std::string action =
      std::format("load code for {} on device {}, which is {}", plan_->arch, context_.device(), arch);
  for (const CodeModule& code : plan_->modules) {
    Handle module = nullptr;
    context_.check(driver.loadModule(&module, code.bytes.data()), action);
    modules_.push_back(context_.own(module, driver.unloadModule));
  }
  for (const KernelEntry& kernel : plan_->kernels) {
    context_.check(
        driver.findFunction(&functions_.emplace_back(), modules_[kernel.module].get(), kernel.name.c_str()),
        "find the kernel " + kernel.name);
  }
}

void LoadedPlan::launch(uint32_t kernel, int64_t blocks, const KernelArguments& arguments,
                        Handle stream) const {
  launchGrid(kernel, gridOf(blocks), arguments, stream);
}

void LoadedPlan::launchStep(const Plan& sized, size_t number, const KernelArguments& arguments,
                            Handle stream) const {
  const Step& step = sized.steps[number];
  launchGrid(step.kernel, sized.kernels[step.kernel].grid, arguments, stream);
}

void LoadedPlan::launchGrid(uint32_t kernel, const std::array<uint32_t, 3>& grid,
                            const KernelArguments& arguments, Handle stream) const {
  if (grid[0] == 0) return;
  const std::array<uint32_t, 3>& block = plan_->kernels[kernel].block;
  context_.check(context_.driver().launch(functions_[kernel], grid[0], grid[1], grid[2], block[0], block[1],
                                          block[2], 0, stream, arguments.pointers().data(), nullptr),
                 "launch " + plan_->kernels[kernel].name);
}

}  // namespace warpweld::gpu
