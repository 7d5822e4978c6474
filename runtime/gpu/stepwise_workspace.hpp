#pragma once

#include "runtime/gpu/loaded_plan.hpp"
#include "runtime/gpu/staging.hpp"
#include "runtime/plan/stepwise.hpp"

namespace warpweld::gpu {

/// The GPU resources of one run of a stepwise plan at a time. Kernels are launched one by one, and the host
/// waits only where it reads a size. The GPU must be the current device. After a Device error, it must be
/// destroyed.
class StepwiseWorkspace final : private StepDevice {
 public:
  explicit StepwiseWorkspace(const LoadedPlan& loaded);

  /// `plan` is the loaded one or an instance of it, which `steps` was made for.
  void run(const Plan& plan, const StepwisePlan& steps, const StepwiseCall& call);

 private:
  std::span<std::byte> workspace() override { return {arena_.data(), static_cast<size_t>(arenaBytes_)}; }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override;
  std::byte* baseOf(const BufferRef& buffer) override;
  std::byte* bindOutput(size_t position, const Port& port) override;
  void launch(const Launch& launch) override;
  void copy(DataType type, const Shape& shape, std::byte* to, const Shape& toStrides, const std::byte* from,
            const Shape& fromStrides) override;
  void clear(std::byte* to, int64_t bytes) override;
  void upload(std::byte* to, const Tensor& dense) override;
  void download(std::span<std::byte> to, const std::byte* from) override;
  void wait() override;

  const LoadedPlan& loaded_;
  const Context& context_;
  Resource ownStream_;
  GrowingMemory arena_;
  int64_t arenaBytes_ = 0;
  Resource status_;
  Resource hostStatus_;
  GrowingMemory downloaded_;
  std::vector<Staging> inputs_;
  std::vector<Staging> outputs_;

  // The present run.
  const StepwiseCall* call_ = nullptr;
  Handle stream_ = nullptr;
  std::vector<std::byte*> inputAddresses_;
  std::vector<Port> outputPorts_;
  std::vector<Tensor> outputTensors_;
  /// Until the next wait: the steps that may report a failure, and the tables that are on their way.
  std::vector<const Step*> checking_;
  std::vector<Tensor> uploading_;
};

}  // namespace warpweld::gpu
