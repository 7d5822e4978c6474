#include "runtime/gpu/loaded_plan.hpp"

#include <format>

namespace warpweld::gpu {

LoadedPlan::LoadedPlan(std::shared_ptr<const Plan> plan, int device)
    : plan_(std::move(plan)),
      context_(openDriver(plan_->target, plan_->emulated, device, plan_->oldestDriver), device) {
  for (const Step& step : plan_->steps) {
    for (const BufferRef& argument : step.arguments) {
      if (argument.space != Space::Status && argument.offset % argumentAlignment != 0)
        throw Error(ErrorKind::Internal, "a misaligned argument of " + plan_->kernels[step.kernel].name);
    }
  }
  const Context::Scope scope(context_);
  loadCode();
  uploadConstants();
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

void LoadedPlan::uploadConstants() {
  const Driver& driver = context_.driver();
  const Resource stream = context_.createStream();
  for (const Tensor& constant : plan_->constants) {
    const size_t bytes = static_cast<size_t>(constant.size()) * sizeOf(constant.type());
    void* memory = constants_.emplace_back(context_.allocate(static_cast<int64_t>(bytes))).get();
    if (bytes > 0)
      context_.check(driver.upload(memory, constant.rawData(), bytes, stream.get()), "upload weights");
  }
  context_.check(driver.waitForStream(stream.get()), "upload weights");
}

KernelCall LoadedPlan::callOf(const Step& step, void** arguments) const {
  const KernelEntry& kernel = plan_->kernels[step.kernel];
  return {functions_[step.kernel], kernel.grid, kernel.block, arguments};
}

void LoadedPlan::launch(const Step& step, void** arguments, Handle stream) const {
  const auto [function, grid, block, values] = callOf(step, arguments);
  context_.check(context_.driver().launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                          0, stream, values, nullptr),
                 "launch " + plan_->kernels[step.kernel].name);
}

}  // namespace warpweld::gpu
