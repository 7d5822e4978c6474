#include "runtime/gpu/graph.hpp"

namespace warpweld::gpu {
namespace {

/// No driver takes an empty grid, and disabling a node is unsound in ROCm: some releases then lose the node's
/// updates, or the order of its neighbours. So a launch without blocks gets one, which finds from its table
/// of extents that it has nothing to do.
std::array<uint32_t, 3> gridInGraph(const KernelEntry& kernel) {
  return kernel.grid[0] == 0 ? gridOf(1) : kernel.grid;
}

}  // namespace

void LaunchGraph::launch(const Plan& sized, std::span<const KernelArguments> arguments, Handle stream) {
  // Destroying the graph frees what its updates leaked. A larger graph takes longer to build again, and so
  // is kept for more updates.
  const size_t mostUpdates = 1024 + 4 * nodes_.size();
  if (isBuilt() && !(context_.driver().updatesLeak && updates_ >= mostUpdates)) {
    update(sized, arguments);
  } else {
    build(sized, arguments);
  }
  context_.check(context_.driver().launchInstance(instance_.get(), stream), "launch the kernels");
}

void LaunchGraph::build(const Plan& sized, std::span<const KernelArguments> arguments) {
  const Driver& driver = context_.driver();
  instance_.reset();
  graph_.reset();
  nodes_.clear();
  updates_ = 0;
  Handle handle = nullptr;
  context_.check(driver.createGraph(&handle, 0), "create a graph");
  graph_ = context_.own(handle, driver.destroyGraph);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const uint32_t number = sized.steps[i].kernel;
    const KernelEntry& kernel = sized.kernels[number];
    Handle previous = i == 0 ? nullptr : nodes_.back().handle;
    Node& node = nodes_.emplace_back(nullptr, gridInGraph(kernel), arguments[i]);
    std::vector<void*> pointers = node.arguments.pointers();
    const KernelCall call{loaded_.function(number), node.grid, kernel.block, pointers.data()};
    context_.check(driver.addKernel(&node.handle, graph_.get(), previous, call), "launch " + kernel.name);
  }
  context_.check(driver.instantiate(&handle, graph_.get(), 0), "instantiate a graph");
  instance_ = context_.own(handle, driver.destroyInstance);
}

void LaunchGraph::update(const Plan& sized, std::span<const KernelArguments> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const uint32_t number = sized.steps[i].kernel;
    const KernelEntry& kernel = sized.kernels[number];
    Node& node = nodes_[i];
    if (node.grid == gridInGraph(kernel) && node.arguments == arguments[i]) continue;
    node.grid = gridInGraph(kernel);
    node.arguments = arguments[i];
    std::vector<void*> pointers = node.arguments.pointers();
    const KernelCall call{loaded_.function(number), node.grid, kernel.block, pointers.data()};
    context_.check(context_.driver().updateKernel(instance_.get(), node.handle, call), "update a graph");
    ++updates_;
  }
}

}  // namespace warpweld::gpu
