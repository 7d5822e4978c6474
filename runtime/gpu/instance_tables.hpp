#pragma once

#include <map>

#include "runtime/gpu/growing_memory.hpp"
#include "runtime/plan/plan.hpp"

namespace warpweld::gpu {

/// The constants that an instance of a symbolic plan has for itself, such as a Resize's tables, on a GPU.
/// It holds those of one instance at a time, in one allocation.
class InstanceTables {
 public:
  explicit InstanceTables(const Context& context)
      : context_(context),
        device_(context, GrowingMemory::Kind::Device),
        pinned_(context, GrowingMemory::Kind::Pinned) {}

  /// Enqueues one copy of the instance's tables. No run that uses the earlier ones may be under way.
  void upload(const Plan& instance, Handle stream);

  /// The address of the instance's constant number `index`, or null if it is one of the shared weights.
  std::byte* find(uint32_t index) const;

 private:
  const Context& context_;
  GrowingMemory device_;
  GrowingMemory pinned_;
  std::map<uint32_t, int64_t> offsets_;
};

}  // namespace warpweld::gpu
