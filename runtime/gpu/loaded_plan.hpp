#pragma once

#include <memory>
#include <vector>

#include "runtime/gpu/context.hpp"
#include "runtime/plan/executable.hpp"

namespace warpweld::gpu {

/// The values of a kernel's parameters.
struct KernelArguments {
  /// A device address for each of a step's arguments that is not in `Space::Scalars`, in their order.
  std::vector<void*> buffers;
  /// The kernel's table of extents, or nothing if it takes none. It is passed by value, after the buffers.
  std::vector<int64_t> scalars;

  /// The address of each parameter's value, as a driver takes them.
  std::vector<void*> pointers() const;

  friend bool operator==(const KernelArguments&, const KernelArguments&) = default;
};

/// A plan's code and weights on a GPU, which all of its runs share. For symbolic extents, the plan is the
/// `origin` of the instances. All methods but the constructor need the GPU to be the current device.
class LoadedPlan {
 public:
  LoadedPlan(std::shared_ptr<const Plan> plan, int device);

  const Plan& plan() const { return *plan_; }
  const Context& context() const { return context_; }
  /// Null for an empty constant, such as a table that each instance fills for itself.
  std::byte* constant(size_t index) const { return constants_[index].get(); }
  Handle function(uint32_t kernel) const { return functions_[kernel]; }

  /// Enqueues the plan's kernel number `kernel`, or nothing if `blocks` is 0. The arguments are copied.
  void launch(uint32_t kernel, int64_t blocks, const KernelArguments& arguments, Handle stream) const;
  /// Enqueues a step of `sized`, which is the plan or one of its instances.
  void launchStep(const Plan& sized, size_t number, const KernelArguments& arguments, Handle stream) const;

 private:
  void loadCode();
  void launchGrid(uint32_t kernel, const std::array<uint32_t, 3>& grid, const KernelArguments& arguments,
                  Handle stream) const;

  std::shared_ptr<const Plan> plan_;
  Context context_;
  std::vector<Resource> modules_;
  std::vector<Handle> functions_;
  std::vector<std::shared_ptr<std::byte>> constants_;
};

}  // namespace warpweld::gpu
