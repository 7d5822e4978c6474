#pragma once

#include "runtime/gpu/growing_memory.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld::gpu {

/// Makes room for a strided tensor's byte `range`. Returns the address of its index zero, which has
/// `argumentAlignment`, or null if the range is empty.
std::byte* reserveSpan(GrowingMemory& memory, ByteRange range);

/// Enqueues a copy within a GPU, from memory with the strides `fromStrides` into `to`.
void copyOnDevice(const Context& context, const Tensor& to, const std::byte* from, const Shape& fromStrides,
                  Handle stream);

/// Moves one input or output between the caller's tensor and the kernels. An aligned GPU tensor with the
/// port's strides is used in place. Any other is copied through buffers that grow when they are too small.
class Staging {
 public:
  explicit Staging(const Context& context);

  /// Says what the next runs' tensors are like. The port must outlive those runs.
  void setPort(const Port& port);

  /// These two return the address that the kernels read or write.
  std::byte* bindInput(const Tensor& tensor, Handle stream);
  /// `tensor` is undefined if the caller does not want this output.
  std::byte* bindOutput(const Tensor& tensor);

  /// Enqueues the copy of an output that the kernels did not write in place.
  void sendOutput(const Tensor& tensor, Handle stream);
  /// Copies a host output from pinned memory into the caller's tensor, once the stream has finished.
  void deliverOutput(const Tensor& tensor);

 private:
  bool isUsableInPlace(const Tensor& tensor) const;
  bool hasPortsStrides(const Tensor& tensor) const;
  void checkDevice(const Tensor& tensor) const;
  std::byte* deviceOrigin() { return reserveSpan(device_, range_); }
  std::byte* pinned() { return pinned_.reserve(range_.size()); }
  size_t bytes() const { return static_cast<size_t>(range_.size()); }

  const Context& context_;
  const Port* port_ = nullptr;
  ByteRange range_;
  GrowingMemory device_;
  GrowingMemory pinned_;
};

}  // namespace warpweld::gpu
