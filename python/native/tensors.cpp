#include "python/native/tensors.hpp"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <warpweld/device_memory.hpp>
#include <warpweld/dlpack.hpp>

#include "python/native/without_gil.hpp"

namespace warpweld::python {
namespace {

namespace nb = nanobind;

DataType typeNamed(std::string_view name) {
  for (uint8_t number = 0; number <= static_cast<uint8_t>(DataType::F64); ++number) {
    if (nameOf(static_cast<DataType>(number)) == name) return static_cast<DataType>(number);
  }
  throw Error(ErrorKind::InvalidInput, "the type " + std::string(name) + " is not supported");
}

/// Views an array through the buffer protocol. The type comes by name, since NumPy has no buffer format for
/// bfloat16. Each stride must be a whole number of elements.
Tensor viewBuffer(nb::handle array, std::string_view typeName) {
  const DataType type = typeNamed(typeName);
  auto requested = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(array.ptr(), requested.get(), PyBUF_STRIDES) != 0) throw nb::python_error();
  const std::shared_ptr<Py_buffer> buffer(requested.release(), [](Py_buffer* done) {
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(done);
    delete done;
  });
  const Shape shape(buffer->shape, buffer->shape + buffer->ndim);
  Shape strides(buffer->strides, buffer->strides + buffer->ndim);
  for (int64_t& stride : strides) stride /= buffer->itemsize;
  if (buffer->readonly != 0)
    return Tensor::view(type, static_cast<const void*>(buffer->buf), shape, strides, buffer);
  return Tensor::view(type, buffer->buf, shape, strides, buffer);
}

/// Wraps a tensor from before DLPack 1.0 in the versioned struct.
DLManagedTensorVersioned* versioned(DLManagedTensor* old) {
  const auto release = [](DLManagedTensorVersioned* self) {
    auto* inner = static_cast<DLManagedTensor*>(self->manager_ctx);
    if (inner->deleter != nullptr) inner->deleter(inner);
    delete self;
  };
  return new DLManagedTensorVersioned{.version = {DLPACK_MAJOR_VERSION, 0},
                                      .manager_ctx = old,
                                      .deleter = release,
                                      .dl_tensor = old->dl_tensor};
}

Tensor viewCapsule(const nb::capsule& capsule) {
  const bool isOld = PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0;
  void* managed = PyCapsule_GetPointer(capsule.ptr(), isOld ? "dltensor" : "dltensor_versioned");
  if (managed == nullptr) throw nb::python_error();
  PyCapsule_SetName(capsule.ptr(), isOld ? "used_dltensor" : "used_dltensor_versioned");
  return fromDlpack(isOld ? versioned(static_cast<DLManagedTensor*>(managed))
                          : static_cast<DLManagedTensorVersioned*>(managed));
}

/// Whether the producer says that it made a copy for the capsule. One from before DLPack 1.0 cannot say.
std::optional<bool> holdsCopy(const nb::capsule& capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0) return std::nullopt;
  const void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned");
  return (static_cast<const DLManagedTensorVersioned*>(managed)->flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0;
}

Tensor viewAddress(uintptr_t address, std::string_view type, const Shape& shape, std::string_view target,
                   int device) {
  using enum Device::Kind;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes addresses as integers.
  const Tensor tensor = Tensor::view(typeNamed(type), reinterpret_cast<void*>(address), shape);
  return target == "cpu" ? tensor : tensor.onDevice({target == "cuda" ? Cuda : Hip, device});
}

/// A NumPy view of `tensor`. NumPy has no bfloat16, so such elements come as uint16 bits.
nb::ndarray<nb::numpy> toNumpy(const Tensor& tensor) {
  if (!tensor.isOnHost()) throw Error(ErrorKind::InvalidInput, "a tensor on a GPU cannot be a NumPy array");
  DLManagedTensorVersioned* managed = toDlpack(tensor);
  const nb::capsule owner(managed, [](void* pointer) noexcept {
    auto* done = static_cast<DLManagedTensorVersioned*>(pointer);
    done->deleter(done);
  });
  const DLTensor& view = managed->dl_tensor;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const uint8_t code = view.dtype.code == kDLBfloat ? uint8_t{kDLUInt} : view.dtype.code;
  return {view.data, shape.size(), shape.data(), owner, view.strides, {code, view.dtype.bits, 1}};
}

/// The capsule frees the tensor, unless a consumer has taken it over by renaming the capsule.
template <typename Managed>
nb::object capsuleOf(Managed* managed) {
  static constexpr const char* name =
      std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
  return nb::steal(PyCapsule_New(managed, name, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, name) == 0) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
    unused->deleter(unused);
  }));
}

/// A DLPack capsule, in the form from before version 1.0 unless `isVersioned`.
nb::object toCapsule(const Tensor& tensor, bool isVersioned) {
  DLManagedTensorVersioned* managed = toDlpack(tensor);
  if (isVersioned) return capsuleOf(managed);
  const auto release = [](DLManagedTensor* self) {
    auto* inner = static_cast<DLManagedTensorVersioned*>(self->manager_ctx);
    inner->deleter(inner);
    delete self;
  };
  return capsuleOf(
      new DLManagedTensor{.dl_tensor = managed->dl_tensor, .manager_ctx = managed, .deleter = release});
}

std::pair<int, int> dlpackDeviceOf(const Tensor& tensor) {
  const Device device = tensor.device();
  return {tensor.isOnHost() ? kDLCPU : device.kind == Device::Kind::Cuda ? kDLCUDA : kDLROCM, device.number};
}

}  // namespace

void bindTensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static("view_buffer", viewBuffer)
      .def_static("view_capsule", viewCapsule)
      .def_static("holds_copy", holdsCopy)
      .def_static("view_address", viewAddress)
      .def_prop_ro("dtype", [](const Tensor& tensor) { return nameOf(tensor.type()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("address",
                   [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.rawData()); })
      .def_prop_ro("on_host", &Tensor::isOnHost)
      .def_prop_ro("dlpack_device", dlpackDeviceOf)
      .def("capsule", toCapsule)
      .def("numpy", toNumpy, nb::rv_policy::reference);
  nb::class_<DeviceMemory>(module, "DeviceMemory")
      .def_static("open",
                  [](Target target, int device, bool emulate) {
                    return withoutGil([&] { return DeviceMemory(target, device, emulate); });
                  })
      .def("allocate",
           [](const DeviceMemory& memory, std::string_view type, const Shape& shape) {
             return withoutGil([&] { return memory.allocate(typeNamed(type), shape); });
           })
      .def("upload", [](const DeviceMemory& memory,
                        const Tensor& tensor) { return withoutGil([&] { return memory.upload(tensor); }); })
      .def("download", [](const DeviceMemory& memory, const Tensor& tensor) {
        return withoutGil([&] { return memory.download(tensor); });
      });
}

}  // namespace warpweld::python
