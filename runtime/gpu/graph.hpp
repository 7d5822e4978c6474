#pragma once

#include <span>
#include <vector>

#include "runtime/gpu/loaded_plan.hpp"

namespace warpweld::gpu {

/// A plan's launches as one CUDA or HIP graph. It is built for the first run, and later runs update the nodes
/// whose grids or arguments differ. So it serves all instances of a symbolic plan.
class LaunchGraph {
 public:
  explicit LaunchGraph(const LoadedPlan& loaded) : loaded_(loaded), context_(loaded.context()) {}

  bool isBuilt() const { return instance_ != nullptr; }

  /// Enqueues the steps of `sized`, the loaded plan or one of its instances, each with its `arguments`.
  void launch(const Plan& sized, std::span<const KernelArguments> arguments, Handle stream);

 private:
  /// A node, and what it launches at present.
  struct Node {
    Handle handle = nullptr;
    std::array<uint32_t, 3> grid{};
    KernelArguments arguments;
  };

  void build(const Plan& sized, std::span<const KernelArguments> arguments);
  void update(const Plan& sized, std::span<const KernelArguments> arguments);

  const LoadedPlan& loaded_;
  const Context& context_;
  std::vector<Node> nodes_;
  Resource graph_;
  Resource instance_;
  /// How often a node of `instance_` was updated.
  size_t updates_ = 0;
};

}  // namespace warpweld::gpu
