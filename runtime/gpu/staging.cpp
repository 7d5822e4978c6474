#include "runtime/gpu/staging.hpp"

#include <algorithm>
#include <cstring>
#include <format>

#include "runtime/tensor/shape.hpp"

namespace warpweld::gpu {
namespace {

/// An axis of a copy, with its stride in bytes in the destination and in the source.
struct Axis {
  int64_t extent = 1;
  int64_t to = 0;
  int64_t from = 0;
};

/// A copy between two strided tensors on a GPU, made of as few pitched copies as their strides allow.
class StridedCopy {
 public:
  StridedCopy(const Tensor& to, const Shape& fromStrides)
      : runBytes_(static_cast<int64_t>(sizeOf(to.type()))) {
    std::vector<Axis> axes;
    for (size_t i = 0; i < to.rank(); ++i)
      if (to.shape()[i] > 1)
        axes.push_back({to.shape()[i], to.strides()[i] * runBytes_, fromStrides[i] * runBytes_});
    std::ranges::sort(axes, {}, &Axis::from);
    for (const Axis& axis : axes) {
      if (axis.to == runBytes_ && axis.from == runBytes_) {
        runBytes_ *= axis.extent;
      } else if (!outer_.empty() && axis.to == outer_.back().to * outer_.back().extent &&
                 axis.from == outer_.back().from * outer_.back().extent) {
        outer_.back().extent *= axis.extent;
      } else {
        outer_.push_back(axis);
      }
    }
    rows_ = {1, runBytes_, runBytes_};
    auto rowCount = [&](const Axis& axis) {
      return std::min(axis.to, axis.from) >= runBytes_ ? axis.extent : 0;
    };
    if (const auto best = std::ranges::max_element(outer_, {}, rowCount);
        best != outer_.end() && rowCount(*best) > 0) {
      rows_ = *best;
      outer_.erase(best);
    }
  }

  void enqueue(const Context& context, std::byte* to, const std::byte* from, Handle stream,
               size_t depth = 0) const {
    if (depth == outer_.size()) return copyRows(context, to, from, stream);
    const Axis& axis = outer_[depth];
    for (int64_t i = 0; i < axis.extent; ++i)
      enqueue(context, to + i * axis.to, from + i * axis.from, stream, depth + 1);
  }

 private:
  /// One pitched copy, or a plain copy for each row if the driver refuses the pitches.
  void copyRows(const Context& context, std::byte* to, const std::byte* from, Handle stream) const {
    constexpr std::string_view action = "copy a tensor on the GPU";
    const RowCopy copy{.to = to,
                       .toPitch = static_cast<size_t>(rows_.to),
                       .from = from,
                       .fromPitch = static_cast<size_t>(rows_.from),
                       .bytes = static_cast<size_t>(runBytes_),
                       .rows = static_cast<size_t>(rows_.extent)};
    if (copy.rows > 1) {
      const Status result = context.driver().copyRows(copy, stream);
      if (result != status::invalidValue && result != status::invalidPitch)
        return context.check(result, action);
    }
    for (int64_t row = 0; row < rows_.extent; ++row)
      context.check(context.driver().copy(to + row * rows_.to, from + row * rows_.from, copy.bytes, stream),
                    action);
  }

  /// How many bytes are contiguous on both sides.
  int64_t runBytes_;
  /// The axis that one pitched copy covers, and the axes that the host loops over.
  Axis rows_;
  std::vector<Axis> outer_;
};

std::byte* addressOf(const Tensor& tensor) {
  return static_cast<std::byte*>(const_cast<void*>(tensor.rawData()));
}

}  // namespace

std::byte* reserveSpan(GrowingMemory& memory, ByteRange range) {
  if (range.size() == 0) return nullptr;
  const int64_t before = roundUp(-range.begin, argumentAlignment);
  return memory.reserve(before + range.end) + before;
}

void copyOnDevice(const Context& context, const Tensor& to, const std::byte* from, const Shape& fromStrides,
                  Handle stream) {
  StridedCopy(to, fromStrides).enqueue(context, addressOf(to), from, stream);
}

Staging::Staging(const Context& context)
    : context_(context),
      device_(context, GrowingMemory::Kind::Device),
      pinned_(context, GrowingMemory::Kind::Pinned) {}

void Staging::setPort(const Port& port) {
  port_ = &port;
  range_ = byteRange(port.type, port.shape, port.strides);
}

std::byte* Staging::bindInput(const Tensor& tensor, Handle stream) {
  if (bytes() == 0) return nullptr;
  const std::byte* first = addressOf(tensor) + range_.begin;
  if (tensor.isOnHost()) {
    std::memcpy(pinned(), first, bytes());
    context_.check(context_.driver().upload(deviceOrigin() + range_.begin, pinned(), bytes(), stream),
                   "upload an input");
    return deviceOrigin();
  }
  checkDevice(tensor);
  if (isUsableInPlace(tensor)) return addressOf(tensor);
  if (!hasPortsStrides(tensor)) {
    StridedCopy(Tensor::view(port_->type, static_cast<void*>(deviceOrigin()), port_->shape, port_->strides),
                tensor.strides())
        .enqueue(context_, deviceOrigin(), addressOf(tensor), stream);
    return deviceOrigin();
  }
  context_.check(context_.driver().copy(deviceOrigin() + range_.begin, first, bytes(), stream),
                 "align an input");
  return deviceOrigin();
}

std::byte* Staging::bindOutput(const Tensor& tensor) {
  if (bytes() == 0) return nullptr;
  if (!tensor.isOnHost()) checkDevice(tensor);
  return isUsableInPlace(tensor) ? addressOf(tensor) : deviceOrigin();
}

void Staging::sendOutput(const Tensor& tensor, Handle stream) {
  if (bytes() == 0 || !tensor.defined() || isUsableInPlace(tensor)) return;
  if (tensor.isOnHost()) {
    context_.check(context_.driver().download(pinned(), deviceOrigin() + range_.begin, bytes(), stream),
                   "download an output");
  } else {
    StridedCopy(tensor, port_->strides).enqueue(context_, addressOf(tensor), deviceOrigin(), stream);
  }
}

void Staging::deliverOutput(const Tensor& tensor) {
  if (bytes() == 0 || !tensor.defined() || !tensor.isOnHost()) return;
  copyStrided(sizeOf(port_->type), port_->shape, addressOf(tensor), tensor.strides(), pinned() - range_.begin,
              port_->strides);
}

bool Staging::isUsableInPlace(const Tensor& tensor) const {
  return !tensor.isOnHost() && reinterpret_cast<uintptr_t>(tensor.rawData()) % argumentAlignment == 0 &&
         hasPortsStrides(tensor);
}

bool Staging::hasPortsStrides(const Tensor& tensor) const {
  for (size_t axis = 0; axis < port_->shape.size(); ++axis)
    if (port_->shape[axis] > 1 && tensor.strides()[axis] != port_->strides[axis]) return false;
  return true;
}

/// Throws unless `tensor` is on this GPU: a bad pointer in a kernel ruins the context for the whole process.
void Staging::checkDevice(const Tensor& tensor) const {
  int device = -1;
  const Status result = context_.driver().pointerAttribute(&device, deviceOfPointer, tensor.rawData());
  if (result != status::invalidValue) context_.check(result, "look up a tensor's device");
  if (result == status::success && device == context_.device()) return;
  throw Error(
      ErrorKind::InvalidInput,
      std::format("\"{}\" is marked as lying on device {}, but its address is not of that GPU's memory",
                  port_->name, context_.device()));
}

}  // namespace warpweld::gpu
