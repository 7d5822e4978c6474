#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/gpu/graph.hpp"
#include "runtime/gpu/instance_tables.hpp"
#include "runtime/gpu/staging.hpp"

namespace warpweld::gpu {

/// The GPU resources of one run at a time: the arena, staging memory, and the graph of the plan's launches.
/// It serves all instances of a symbolic plan, and its memory grows to what the largest of them needs.
/// The methods need the GPU to be the current device. After a Device error, a workspace must be destroyed.
class Workspace {
 public:
  explicit Workspace(const LoadedPlan& loaded);

  /// Enqueues a run of `plan`, the loaded plan or one of its instances, on the workspace's own stream if none
  /// is given. With `timed`, the kernels are launched one by one between events. If this throws, nothing of
  /// the run is left on the stream.
  void start(const std::shared_ptr<const Plan>& plan, std::span<const Tensor> inputs,
             std::span<const Tensor> outputs, std::optional<Handle> stream, bool timed);

  bool hasEnded() const;

  /// Waits for the run that was started, fills its host outputs, and throws what its kernels reported.
  void finish(std::vector<double>* stepSeconds);

 private:
  void enqueue(const std::shared_ptr<const Plan>& plan, Handle stream, bool timed);
  void adopt(const std::shared_ptr<const Plan>& plan, Handle stream);
  std::byte* baseOf(const BufferRef& buffer) const;
  void bindArguments();
  void launchTimed(Handle stream);

  const LoadedPlan& loaded_;
  const Context& context_;
  Resource stream_;
  Resource ended_;
  /// The plan of the latest run, which the arena, the tables and the staging memory are set up for.
  std::shared_ptr<const Plan> plan_;
  GrowingMemory arena_;
  InstanceTables tables_;
  Resource status_;
  Resource hostStatus_;
  /// These three hold the inputs, then the outputs.
  std::vector<Staging> staging_;
  std::vector<Tensor> tensors_;
  std::vector<std::byte*> addresses_;
  /// One for each step.
  std::vector<KernelArguments> arguments_;
  LaunchGraph graph_;
  /// The events between the launches of a timed run.
  std::vector<Resource> marks_;
};

}  // namespace warpweld::gpu
