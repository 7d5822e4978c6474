"""ONNX Runtime's OrtValue and IOBinding, which bind a run's inputs and outputs to the caller's memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from warpweld._device import DeviceArray
from warpweld._errors import InvalidInputError, UnsupportedError, warn
from warpweld._native import StopSource, Tensor
from warpweld._program import Program
from warpweld._tensors import Array, Tensors, numpy_type, to_numpy, view

if TYPE_CHECKING:
    from warpweld._session import InferenceSession

# By the numbers of ONNX's TensorProto.
_ONNX_TYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16",
}  # fmt: skip


def type_string(dtype: str) -> str:
    spelling = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    return f"tensor({spelling})"


def _type_name(element_type: Any) -> str:
    """The name of an element type, which is given as a NumPy type or as ONNX's number."""
    if not isinstance(element_type, int):
        return np.dtype(element_type).name
    if element_type not in _ONNX_TYPES:
        raise UnsupportedError(f"ONNX's type {element_type} is not supported")
    return _ONNX_TYPES[element_type]


def _size_of(type_name: str) -> int:
    return 2 if type_name == "bfloat16" else np.dtype(type_name).itemsize


def _stay_on_host(device_type: str) -> None:
    if device_type != "cpu":
        warn(f"the tensor lies on the host, not on {device_type}: for a GPU's memory, bind an address")


class OrtValue:
    """A view of an array, or of memory that the caller owns.

    A value requested on a GPU is a private copy on the host: as in ONNX Runtime, it aliases no array.
    """

    def __init__(self, tensor: Tensor, array: Array | None = None, is_private: bool = False) -> None:
        self._tensor, self._array, self._is_private = tensor, array, is_private

    @staticmethod
    def ortvalue_from_numpy(numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        _stay_on_host(device_type)
        tensor = view(numpy_obj, "numpy_obj")
        if device_type == "cpu":
            return OrtValue(tensor, numpy_obj)
        own = to_numpy(tensor).copy()
        return OrtValue(view(own, "numpy_obj"), own, is_private=True)

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, onnx_element_type: int, /) -> OrtValue:
        """Views the bits of `data` as elements of ONNX's type, which has the same size."""
        name = _type_name(onnx_element_type)
        if data.itemsize != _size_of(name):
            raise InvalidInputError(f"{data.dtype} and {name} differ in size")
        return OrtValue(Tensor.view_buffer(data, name))

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        """Views an object that has `__dlpack__`, or takes over a DLPack capsule."""
        return OrtValue(view(data, "data") if hasattr(data, "__dlpack__") else Tensor.view_capsule(data))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return OrtValue.ortvalue_from_numpy(
            np.zeros(shape, numpy_type(_type_name(element_type))), device_type
        )

    def numpy(self) -> Array:
        return self._elements().copy() if self._is_private else self._elements()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        if copy is False and dtype is not None and array.dtype != dtype:
            raise ValueError(f"converting {array.dtype} to {np.dtype(dtype)} needs a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """`stream` has nothing to wait for, since a run returns only when it has finished."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("an OrtValue is exported only on its own device")
        tensor = view(self._elements().copy() if copy else self._operand(), "the OrtValue")
        return tensor.capsule(max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.dlpack_device

    def _elements(self) -> Array:
        return to_numpy(self._tensor) if self._array is None else self._array

    def update_inplace(self, np_arr: Array | OrtValue) -> None:
        mine, np_arr = self._elements(), np.asarray(np_arr)
        if (np_arr.dtype, np_arr.shape) != (mine.dtype, mine.shape):
            raise InvalidInputError(f"{_describe(np_arr)} does not fit an OrtValue of {_describe(mine)}")
        np.copyto(mine, np_arr)

    def shape(self) -> list[int]:
        return self._tensor.shape

    def data_type(self) -> str:
        return type_string(self._tensor.dtype)

    def element_type(self) -> int:
        return next(number for number, name in _ONNX_TYPES.items() if name == self._tensor.dtype)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._tensor.shape) * _size_of(self._tensor.dtype)

    def data_ptr(self) -> int:
        return self._tensor.address

    def device_name(self) -> str:
        return "cpu" if self._tensor.on_host else "cuda"

    def is_tensor(self) -> bool:
        return True

    def has_value(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def _operand(self) -> Array | Tensor:
        """What to pass to a run. The array is preferred, since `_tensor` may be a stale copy of it."""
        return self._tensor if self._array is None else self._array


class _DeviceValue(OrtValue):
    """An output that a run has left on its GPU."""

    def __init__(self, array: DeviceArray) -> None:
        super().__init__(array._tensor)
        self._on_device = array

    def numpy(self) -> Array:
        return self._on_device.numpy()


def _describe(array: Array) -> str:
    return f"{array.dtype}[{','.join(map(str, array.shape))}]"


class IOBinding:
    """Memory that each run reads and writes in place, for one session."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, OrtValue] = {}
        # None means that the run allocates the output.
        self._outputs: dict[str, OrtValue | None] = {}
        # Those of them that a run allocates on its GPU.
        self._on_device: set[str] = set()
        self._results: list[OrtValue] | None = None

    @property
    def _program(self) -> Program:
        return self._session._program

    def _at(
        self, device_type: str, device: int, element_type: Any, shape: Sequence[int], at: int
    ) -> OrtValue:
        if device_type not in ("cpu", "cuda", "hip"):
            raise UnsupportedError(f"memory of the device type {device_type!r} cannot be bound")
        if not at and 0 not in shape:
            raise InvalidInputError("buffer_ptr is null")
        # PyTorch and ONNX Runtime call AMD's GPUs "cuda" too.
        kind = "hip" if device_type == "cuda" and self._program.target == "hip" else device_type
        return OrtValue(Tensor.view_address(at, _type_name(element_type), list(shape), kind, device or 0))

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = OrtValue(view(arr_on_cpu, name), arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = self._at(device_type, device_id, element_type, shape, buffer_ptr)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None and device_type != "cpu" and self._program.target in ("cuda", "hip"):
            self._bind_output(name, None)
            self._on_device.add(name)
        elif buffer_ptr is None:
            _stay_on_host(device_type)
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InvalidInputError("buffer_ptr needs element_type and shape")
        else:
            self._bind_output(name, self._at(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue)

    def _bind_output(self, name: str, value: OrtValue | None) -> None:
        check_output_names(self._program, [name])
        self._outputs[name] = value
        self._on_device.discard(name)

    def get_outputs(self) -> list[OrtValue]:
        """The outputs of the last run, in the order in which they were bound."""
        if self._results is None:
            raise InvalidInputError("there are no outputs before run_with_iobinding")
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [np.array(value.numpy()) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._on_device.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for: binding copies nothing."""

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run returns only when it has finished."""

    def _run(self, stop: StopSource | None, stream: int) -> None:
        if not self._outputs:
            raise InvalidInputError("no output is bound")
        self._results = None
        bound = {name: value for name, value in self._outputs.items() if value is not None}
        written = [value._tensor.numpy() for value in bound.values() if value._tensor.on_host]
        inputs = {name: _apart_from(written, value) for name, value in self._inputs.items()}
        inputs = self._session._seeded(inputs)
        # A run either allocates every output or writes into the caller's.
        arrays = self._run_allocating(inputs, stop, stream) if len(bound) < len(self._outputs) else {}
        direct = {
            name: value._operand() for name, value in bound.items() if not (arrays and value._tensor.on_host)
        }
        if direct:
            self._program._run_into(inputs, direct, stop, stream)
        for name in bound.keys() - direct.keys():
            bound[name].update_inplace(arrays[name])
        self._results = [bound.get(name) or arrays[name] for name in self._outputs]

    def _run_allocating(self, inputs: Tensors, stop: StopSource | None, stream: int) -> dict[str, OrtValue]:
        if not self._on_device:
            arrays = self._program._run(inputs, stop, stream)
            return {name: OrtValue.ortvalue_from_numpy(arrays[name]) for name in self._outputs}
        on_device = self._program._run_as("device", inputs, stop, stream)
        return {
            name: _DeviceValue(on_device[name])
            if name in self._on_device
            else OrtValue.ortvalue_from_numpy(on_device[name].numpy())
            for name in self._outputs
        }


def _apart_from(outputs: Sequence[Array], value: OrtValue) -> Array | Tensor:
    """An input, or a copy of it if the run would write over it, as when a state is updated in place."""
    if outputs and value._tensor.on_host:
        elements = value._tensor.numpy()
        if any(np.may_share_memory(elements, output) for output in outputs):
            return Tensor.view_buffer(elements.copy(), value._tensor.dtype)
    return value._operand()


def check_output_names(program: Program, names: Sequence[str]) -> None:
    known = [output.name for output in program.outputs]
    for name in names:
        if name not in known:
            listed = ", ".join(f'"{other}"' for other in known)
            raise InvalidInputError(f'the model has no output "{name}"; its outputs: {listed}')
