import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Path: TypeAlias = str | os.PathLike[str]
_Pairs: TypeAlias = Sequence[tuple[str, Tensor]]
_ValueInfo: TypeAlias = tuple[str, str, tuple[int | str | None, ...] | None, bool]
_Compilation: TypeAlias = tuple[dict[str, list[int]], str, list[str], float]

class Target(enum.Enum):
    cpu = 0
    cuda = 1
    hip = 2
    ref = 3

class Precision(enum.Enum):
    f32 = 0
    tf32 = 1
    fp16 = 2
    bf16 = 3

class CompileOptions:
    target: Target
    arch: str
    emulate: bool
    device: int
    precision: Precision
    keep_f32: Sequence[str]
    threads: int
    spin: bool
    shapes: Mapping[str, Sequence[int]]
    dims: Mapping[str, int]
    dim_ranges: Mapping[str, tuple[int, int]]
    disabled_passes: Sequence[str]
    cache: bool
    dump: _Path
    extra_outputs: Sequence[str]
    prepared_only: bool

class LoadOptions:
    threads: int
    spin: bool
    device: int
    arch: str
    lazy: bool

class VerifyOptions:
    seed: int
    stress: bool
    rtol: float | None
    atol: float | None
    error_budget: float | None
    against_onnxruntime: bool
    onnxruntime_library: _Path
    reduce: _Path
    check: str
    report: _Path

class Tensor:
    @staticmethod
    def view_buffer(array: NDArray[Any], dtype: str, /) -> Tensor: ...
    @staticmethod
    def view_capsule(capsule: object, /) -> Tensor: ...
    @staticmethod
    def holds_copy(capsule: object, /) -> bool | None: ...
    @staticmethod
    def view_address(
        address: int, dtype: str, shape: Sequence[int], target: str, device: int, /
    ) -> Tensor: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def address(self) -> int: ...
    @property
    def on_host(self) -> bool: ...
    def numpy(self) -> NDArray[Any]: ...

class Model:
    @staticmethod
    def load(path: _Path, /) -> Model: ...
    @staticmethod
    def from_bytes(content: bytes, /) -> Model: ...
    @staticmethod
    def from_text(text: str, /) -> Model: ...
    def to_bytes(self) -> bytes: ...
    def inputs(self) -> list[_ValueInfo]: ...
    def outputs(self) -> list[_ValueInfo]: ...
    def unsupported(self) -> list[str]: ...

class StopSource:
    def request_stop(self) -> None: ...

class Program:
    @staticmethod
    def load(path: _Path, options: LoadOptions, /) -> Program: ...
    @staticmethod
    def from_bytes(content: bytes, options: LoadOptions, /) -> Program: ...
    def save(self, path: _Path, /) -> None: ...
    def to_bytes(self) -> bytes: ...
    def target(self) -> Target: ...
    def inputs(self) -> list[_ValueInfo]: ...
    def outputs(self) -> list[_ValueInfo]: ...
    def metadata(self) -> tuple[str, str, str, int, str, str, str, dict[str, str]]: ...
    def compilations(self) -> list[_Compilation]: ...
    def run(self, inputs: _Pairs, stop: StopSource | None, stream: int) -> list[tuple[str, Tensor]]: ...
    def run_into(self, inputs: _Pairs, outputs: _Pairs, stop: StopSource | None, stream: int) -> None: ...
    def prepare(self, inputs: _Pairs, /) -> _Compilation: ...
    def prepare_shapes(self, shapes: Mapping[str, Sequence[int]], /) -> _Compilation: ...

def compile(model: Model, options: CompileOptions, examples: _Pairs | None) -> Program: ...
def verify(
    model: Model, options: CompileOptions, checks: VerifyOptions, inputs: _Pairs, expected: _Pairs, /
) -> tuple[bool, str, str]: ...
def take_warnings() -> list[str]: ...
def version() -> str: ...
