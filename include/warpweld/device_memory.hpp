#pragma once

#include <memory>

#include <warpweld/options.hpp>
#include <warpweld/tensor.hpp>

namespace warpweld {

/// Makes dense tensors in a GPU's memory, for callers that have no GPU library of their own. A tensor frees
/// its memory with its last handle. Allocating and freeing may wait for the GPU, so reuse the tensors.
class DeviceMemory {
 public:
  /// The arguments are as in CompileOptions. Throws if there is no such GPU.
  explicit DeviceMemory(Target target, int device = 0, bool emulate = false);

  /// The elements are uninitialised.
  Tensor allocate(DataType type, const Shape& shape) const;
  /// Copies a host tensor to the GPU, and waits.
  Tensor upload(const Tensor& tensor) const;
  /// Copies a dense tensor on this GPU to the host, after the work on the default stream, and waits.
  Tensor download(const Tensor& tensor) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace warpweld
