#include <warpweld/device_memory.hpp>

#include "runtime/gpu/context.hpp"
#include "runtime/plan/device.hpp"
#include "runtime/tensor/shape.hpp"
#include "runtime/tensor/strided.hpp"

namespace warpweld {
namespace {

size_t bytesOf(const Tensor& tensor) { return static_cast<size_t>(tensor.size()) * sizeOf(tensor.type()); }

}  // namespace

struct DeviceMemory::Impl {
  Impl(Target target, int number, bool emulate)
      : context(gpu::openDriver(target, emulate, number), number), device(deviceOf(target, number)) {}

  /// Copies between dense tensors with `transfer`, which is the driver's `upload` or `download`.
  void copy(decltype(gpu::Driver::upload) transfer, const Tensor& to, const Tensor& from) const {
    if (to.size() == 0) return;
    const gpu::Context::Scope scope(context);
    const gpu::Resource stream = context.createStream();
    context.check(transfer(to.mutableRawData(), from.rawData(), bytesOf(to), stream.get()), "copy a tensor");
    context.check(context.driver().waitForStream(stream.get()), "copy a tensor");
  }

  gpu::Context context;
  Device device;
};

DeviceMemory::DeviceMemory(Target target, int device, bool emulate) {
  if (deviceOf(target, device).kind == Device::Kind::Host)
    throw Error(ErrorKind::InvalidInput, "only the cuda and hip targets have memory of their own");
  impl_ = std::make_shared<const Impl>(target, device, emulate);
}

Tensor DeviceMemory::allocate(DataType type, const Shape& shape) const {
  /// The memory goes before the context that it needs.
  struct Owner {
    std::shared_ptr<const Impl> impl;
    gpu::Resource memory;
  };
  const int64_t bytes = byteRange(type, shape, denseStrides(shape)).size();
  const gpu::Context::Scope scope(impl_->context);
  const auto owner = std::make_shared<const Owner>(impl_, impl_->context.allocate(bytes));
  return Tensor::view(type, owner->memory.get(), shape, {}, owner).onDevice(impl_->device);
}

Tensor DeviceMemory::upload(const Tensor& tensor) const {
  if (!tensor.isOnHost()) throw Error(ErrorKind::InvalidInput, "only a tensor on the host can be uploaded");
  Tensor copy = allocate(tensor.type(), tensor.shape());
  impl_->copy(impl_->context.driver().upload, copy, tensor.dense());
  return copy;
}

Tensor DeviceMemory::download(const Tensor& tensor) const {
  if (tensor.device() != impl_->device || !tensor.isDense())
    throw Error(ErrorKind::InvalidInput, "only a dense tensor on this GPU can be downloaded");
  Tensor copy = Tensor::allocate(tensor.type(), tensor.shape());
  impl_->copy(impl_->context.driver().download, copy, tensor);
  return copy;
}

}  // namespace warpweld
