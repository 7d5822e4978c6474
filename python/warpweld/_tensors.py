"""Views of the caller's arrays, and arrays that view Warpweld's results."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from warpweld._errors import Error, InvalidInputError, UnsupportedError
from warpweld._native import Tensor

Array: TypeAlias = NDArray[Any]
# By name, or in the model's order. Each is a NumPy array, has `__dlpack__`, or is a number or a list.
Tensors: TypeAlias = Mapping[str, Any] | Sequence[Any]

# A cache, since `dtype.name` takes longer than a small model's run.
_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bhilBHILefd"}
# By DLPack's device type: the default stream of CUDA and of ROCm, which a run is ordered after.
DEFAULT_STREAMS = {2: 1, 10: 0}


def numpy_type(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError("NumPy has bfloat16 only with the package ml_dtypes: install it") from None
    return np.dtype(ml_dtypes.bfloat16)


def to_numpy(tensor: Tensor) -> Array:
    array = tensor.numpy()
    return array.view(numpy_type("bfloat16")) if tensor.dtype == "bfloat16" else array


def _view_array(array: Array, written: bool) -> Tensor:
    if type(array) is not np.ndarray and np.ma.isMaskedArray(array):
        raise InvalidInputError("a masked array would lose its mask: fill it first")
    size = array.itemsize or 1
    if not array.dtype.isnative or (not array.flags.c_contiguous and any(s % size for s in array.strides)):
        if written:
            raise InvalidInputError("it needs this machine's byte order, and strides of whole elements")
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return Tensor.view_buffer(array, _NAMES.get(array.dtype) or array.dtype.name)


def _export(value: Any, written: bool, stream: int | None) -> object:
    """The DLPack capsule. The producer makes `stream` wait for the work that it has queued."""
    try:
        if written:
            return value.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        # A producer from before DLPack 1.0.
        return value.__dlpack__(stream=stream)


def _view_dlpack(value: Any, written: bool, stream: int) -> Tensor:
    default_stream = DEFAULT_STREAMS.get(value.__dlpack_device__()[0])
    waiting = None if default_stream is None else stream or default_stream
    capsule = _export(value, written, waiting)
    if not written:
        return Tensor.view_capsule(capsule)
    is_copy, tensor = Tensor.holds_copy(capsule), Tensor.view_capsule(capsule)
    if is_copy is None and 0 not in tensor.shape:
        # An old capsule does not say, but two copies cannot lie at one address.
        is_copy = Tensor.view_capsule(_export(value, written, waiting)).address != tensor.address
    if is_copy:
        raise InvalidInputError("DLPack gives only a copy of it, so the result would be lost")
    return tensor


def _view_torch(torch: Any, value: Any, written: bool, stream: int) -> Tensor:
    # DLPack cannot carry PyTorch's gradients or its lazy negation.
    if written and value.is_neg():
        raise InvalidInputError("it is a negated view")
    if not written and (value.requires_grad or value.is_neg()):
        value = value.detach().resolve_neg()
    if not value.is_cuda:
        return _view_dlpack(value, written, stream)
    # PyTorch exports only from its current device, since it orders the streams of that one.
    with torch.cuda.device(value.device):
        return _view_dlpack(value, written, stream)


def _convert(value: Any, dtype: str | None) -> Array:
    """Makes an array. Python numbers and lists take the model's `dtype`, and must fit an integer exactly."""
    array = np.asarray(value)
    if dtype is None or array.dtype.kind not in "biuf" or not isinstance(value, list | tuple | int | float):
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(numpy_type(dtype))
    if converted.dtype.kind in "biu" and not np.array_equal(converted, array):
        raise InvalidInputError(f"its values do not fit {dtype}")
    return converted


def view(value: Any, name: str, dtype: str | None = None, role: str = "input", stream: int = 0) -> Tensor:
    """Wraps `value` as a Tensor, to be written only if `role` is "output". `dtype` is the declared type.

    `stream` is the GPU stream that will use the view, or 0 for the program's own.
    """
    written = role == "output"
    try:
        if isinstance(value, np.ndarray):
            return _view_array(value, written)
        if isinstance(value, Tensor):
            return value
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            return _view_torch(torch, value, written, stream)
        if hasattr(value, "__dlpack__"):
            return _view_dlpack(value, written, stream)
        if written:
            raise InvalidInputError(f"a {type(value).__name__} cannot be written to: give an array")
        return _view_array(_convert(value, dtype), written)
    except (Error, BufferError, ValueError) as error:
        kind = type(error) if isinstance(error, Error) else InvalidInputError
        raise kind(f'{role} "{name}": {error}') from None


def view_all(
    tensors: Tensors, types: Mapping[str, str | None], role: str, stream: int = 0
) -> list[tuple[str, Tensor]]:
    """Views a dict or a list of tensors. `types` has the declared types by name, in the order for a list."""
    if isinstance(tensors, (list, tuple)):
        if len(tensors) > len(types):
            raise InvalidInputError(f"{len(tensors)} {role}s are given, but the model has {len(types)}")
        tensors = dict(zip(types, tensors, strict=False))
    elif not isinstance(tensors, (dict, Mapping)):
        raise TypeError(f"{role}s are a dict or a list of arrays, not {type(tensors).__name__}")
    for name in tensors:
        if not isinstance(name, str):
            raise TypeError(f"the names of {role}s are strings, not {name!r}")
    return [(name, view(value, name, types.get(name), role, stream)) for name, value in tensors.items()]
