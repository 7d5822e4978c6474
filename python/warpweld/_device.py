"""Arrays in a GPU's memory, streams, and runs that are in flight on them."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from warpweld import _native
from warpweld._errors import InvalidInputError, UnsupportedError
from warpweld._tensors import DEFAULT_STREAMS, Array, numpy_type, to_numpy

# The kinds of array that a run can allocate its outputs as.
ArrayKind: TypeAlias = Literal["numpy", "device", "torch", "cupy"]
# Makes an uninitialised array from its type's name and its shape.
Allocate: TypeAlias = Callable[[str, list[int]], Any]


def stream_address(stream: Any) -> int:
    """The address of a stream, which is one of PyTorch, CuPy or cuda.core, or an address. None gives 0."""
    if stream is None:
        return 0
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return int((protocol() if callable(protocol) else protocol)[1])
    address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(address, int) or isinstance(address, bool) or address < 0:
        raise TypeError(f"a stream is one of PyTorch or CuPy, or its address, not {stream!r}")
    return address


class PendingRun:
    """A run that `Program.enqueue` has started. Dropping it neither waits for the run nor stops it.

    `outputs` has the arrays that the run writes, by name. Later work on the same stream can use them at once.
    """

    def __init__(self, native: _native.PendingRun, outputs: dict[str, Any], stream: int) -> None:
        self._native, self.outputs = native, outputs
        for array in outputs.values():
            if isinstance(array, DeviceArray):
                array._writer = native, stream

    def wait(self) -> dict[str, Any]:
        """Waits for the run and returns `outputs`, or raises the run's error."""
        self._native.wait()
        return self.outputs


class DeviceArray:
    """A dense array in a GPU's memory. Runs use it in place, and so do `torch.from_dlpack` and its like."""

    def __init__(self, tensor: _native.Tensor, memory: _native.DeviceMemory) -> None:
        self._tensor, self._memory = tensor, memory
        # The enqueued run that writes the array, and its stream.
        self._writer: tuple[_native.PendingRun, int] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def dtype(self) -> str:
        return self._tensor.dtype

    @property
    def address(self) -> int:
        return self._tensor.address

    def numpy(self) -> Array:
        """Waits for the run that writes the array, and returns a copy on the host."""
        self._wait()
        return to_numpy(self._memory.download(self._tensor))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise TypeError("a DeviceArray lies on a GPU: call its numpy() for a copy on the host")

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Waits for the run that writes the array, unless that is on the consumer's `stream`."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported only in place")
        default = DEFAULT_STREAMS[self.__dlpack_device__()[0]]
        # By DLPack's rules, -1 asks for no ordering.
        if (writer := self._writer) and stream != -1 and (stream or default) != (writer[1] or default):
            self._wait()
        return self._tensor.capsule(max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.dlpack_device

    def __repr__(self) -> str:
        extents = ",".join(map(str, self.shape))
        return f"<warpweld.DeviceArray {self.dtype}[{extents}] on GPU {self.__dlpack_device__()[1]}>"

    def _wait(self) -> None:
        if writer := self._writer:
            try:
                writer[0].wait()
            finally:
                self._writer = None


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UnsupportedError(f'returns="{name}" needs the package {name}: install it') from None


def allocator(kind: str, target: str, device: int, memory: Callable[[], _native.DeviceMemory]) -> Allocate:
    """Allocates arrays of this kind on a program's device. PyTorch and CuPy use their own memory pools."""
    is_gpu = target in ("cuda", "hip")
    if kind == "torch":
        torch = _import("torch")
        where = torch.device("cuda", device) if is_gpu else torch.device("cpu")
        return lambda dtype, shape: torch.empty(shape, dtype=getattr(torch, dtype), device=where)
    if kind not in ("device", "cupy"):
        raise InvalidInputError(f"returns is one of numpy, device, torch, cupy, not {kind!r}")
    if not is_gpu:
        raise InvalidInputError(f'returns="{kind}" is for a program on a GPU, and this one is for {target}')
    if kind == "device":
        return lambda dtype, shape: DeviceArray(memory().allocate(dtype, shape), memory())
    cupy = _import("cupy")

    def allocate_in_cupy(dtype: str, shape: list[int]) -> Any:
        with cupy.cuda.Device(device):
            return cupy.empty(shape, numpy_type(dtype))

    return allocate_in_cupy
