"""The arguments that `compile` and `verify` share: the model, and the options."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from warpweld import _native
from warpweld._errors import InvalidInputError
from warpweld._nvrtc import load_nvrtc


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


FilePath: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = FilePath | bytes | bytearray | memoryview | ModelProto


class Options(TypedDict, total=False):
    """The command line's compile options. For `extra_outputs` and `prepared_only`, see docs/python.md."""

    target: Literal["cpu", "cuda", "hip", "ref"]
    arch: str
    emulate: bool
    device: int
    precision: Literal["f32", "tf32", "fp16", "bf16"]
    keep_f32: Sequence[str]
    threads: int
    spin: bool
    shapes: Mapping[str, Sequence[int]]
    dims: Mapping[str, int]
    dim_ranges: Mapping[str, tuple[int, int]]
    disabled_passes: Sequence[str]
    cache: bool
    dump: FilePath
    extra_outputs: Sequence[str]
    prepared_only: bool


_CHOICES = {"target": _native.Target.__members__, "precision": _native.Precision.__members__}


def read_model(source: ModelSource) -> _native.Model:
    if isinstance(source, str | os.PathLike):
        return _native.Model.load(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _native.Model.from_bytes(bytes(source))
    if hasattr(source, "SerializeToString"):
        return _native.Model.from_bytes(source.SerializeToString())
    raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")


def assign(options: object, values: Mapping[str, Any]) -> None:
    """Sets the fields of one of the library's option structs, skipping values that are None."""
    for name, value in values.items():
        if value is None:
            continue
        if name in _CHOICES:
            if value not in _CHOICES[name]:
                raise InvalidInputError(f"{name} is one of {', '.join(_CHOICES[name])}, not {value!r}")
            value = _CHOICES[name][value]
        try:
            setattr(options, name, value)
        except TypeError:
            raise TypeError(f"the option {name} cannot be {value!r}") from None


def compile_options(values: Mapping[str, Any]) -> _native.CompileOptions:
    for name in values:
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option {name!r}; choose from {', '.join(Options.__annotations__)}")
    options = _native.CompileOptions()
    assign(options, values)
    if options.target is _native.Target.cuda and not options.emulate:
        load_nvrtc()
    return options
