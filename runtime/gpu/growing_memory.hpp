#pragma once

#include "runtime/gpu/context.hpp"

namespace warpweld::gpu {

/// Device or pinned host memory that is as large as the most that was asked of it. The context must outlive
/// it.
class GrowingMemory {
 public:
  enum class Kind : uint8_t { Device, Pinned };

  GrowingMemory(const Context& context, Kind kind) : context_(context), kind_(kind) {}

  /// Makes room for `bytes`, and returns its address. Growing loses the contents, so no work that is still
  /// to run may use them.
  std::byte* reserve(int64_t bytes) {
    if (bytes <= capacity_) return data();
    // Freeing comes first, so that the old and the new size are not held at once.
    memory_.reset();
    capacity_ = 0;
    memory_ = kind_ == Kind::Device ? context_.allocate(bytes) : context_.allocatePinned(bytes);
    capacity_ = bytes;
    return data();
  }

  std::byte* data() const { return bytesOf(memory_); }

 private:
  const Context& context_;
  Kind kind_;
  Resource memory_;
  int64_t capacity_ = 0;
};

}  // namespace warpweld::gpu
