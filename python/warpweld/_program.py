"""Compiling, loading and running a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, Unpack, overload

from warpweld import _native
from warpweld._device import ArrayKind, DeviceArray, PendingRun, allocator, stream_address
from warpweld._errors import InvalidInputError, warn
from warpweld._options import FilePath, ModelSource, Options, assign, compile_options, read_model
from warpweld._tensors import Array, Tensors, to_numpy, view, view_all

# The optional input that a model with random operators gets.
SEED_INPUT = "warpweld_seed"


@dataclass(frozen=True)
class ValueInfo:
    """An input or output as the model declares it.

    An extent is a number, a name, or None. `shape` is None if the model does not even give the rank.
    """

    name: str
    dtype: str
    shape: tuple[int | str | None, ...] | None
    has_default: bool


@dataclass(frozen=True)
class Metadata:
    producer: str
    producer_version: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    properties: dict[str, str]


@dataclass(frozen=True)
class Compilation:
    """The code for one set of input shapes. `kernels` names the launches of a run."""

    shapes: dict[str, list[int]]
    arch: str
    kernels: list[str]
    seconds: float


@dataclass(frozen=True)
class KernelProfile:
    """One launch of a run: the ONNX nodes that it computes, its median time, and the work that it does."""

    name: str
    nodes: list[str]
    seconds: float
    bytes: int
    flops: int
    schedule: str
    resources: str


def report_warnings() -> None:
    for message in _native.take_warnings():
        warn(message)


class Signature:
    """Matches the caller's arrays with a model's inputs and outputs."""

    def __init__(self, source: _native.Model | _native.Program) -> None:
        self.inputs = tuple(ValueInfo(*value) for value in source.inputs())
        self.outputs = tuple(ValueInfo(*value) for value in source.outputs())
        # In a list, the inputs that need a value come first.
        self._input_types = {x.name: x.dtype for x in sorted(self.inputs, key=lambda x: x.has_default)}
        self._output_types = {y.name: None if y.shape is None else y.dtype for y in self.outputs}

    def view_inputs(self, tensors: Tensors, stream: int = 0) -> list[tuple[str, _native.Tensor]]:
        return view_all(tensors, self._input_types, "input", stream)

    def view_outputs(self, tensors: Tensors, stream: int = 0) -> list[tuple[str, _native.Tensor]]:
        return view_all(tensors, self._output_types, "output", stream)

    def view_expected(self, tensors: Tensors) -> list[tuple[str, _native.Tensor]]:
        return view_all(tensors, self._output_types, "expected value")


class Program:
    """A compiled model, from `compile` or `load`. Threads can share it, and no call holds the GIL.

    A pickle holds what `save` writes, so the unpickled program runs only the shapes compiled by then.
    """

    def __init__(self, native: _native.Program, running: Mapping[str, Any]) -> None:
        self._native, self._running, self._signature = native, running, Signature(native)
        self._memory: _native.DeviceMemory | None = None

    @property
    def inputs(self) -> tuple[ValueInfo, ...]:
        return self._signature.inputs

    @property
    def outputs(self) -> tuple[ValueInfo, ...]:
        return self._signature.outputs

    @property
    def target(self) -> str:
        return self._native.target().name

    @property
    def metadata(self) -> Metadata:
        return Metadata(*self._native.metadata())

    @property
    def compilations(self) -> list[Compilation]:
        return [Compilation(*fields) for fields in self._native.compilations()]

    @overload
    def run(self, inputs: Tensors, *, stream: Any = None) -> dict[str, Array]: ...
    @overload
    def run(self, inputs: Tensors, *, stream: Any = None, returns: ArrayKind) -> dict[str, Any]: ...
    @overload
    def run(self, inputs: Tensors, outputs: Tensors, *, stream: Any = None) -> None: ...

    def run(
        self,
        inputs: Tensors,
        outputs: Tensors | None = None,
        *,
        stream: Any = None,
        returns: ArrayKind = "numpy",
    ) -> dict[str, Any] | None:
        """Returns every output by name, or else writes into `outputs`, which may be only some of them.

        New shapes are compiled for first. Dense and channels-last inputs are read in place. Unless `returns`
        is "numpy", the outputs stay on the program's device. A run on a GPU `stream` still waits.
        """
        if stream is not None and self.target not in ("cuda", "hip"):
            raise InvalidInputError("only a program for cuda or hip runs on a stream")
        address = stream_address(stream)
        if outputs is not None:
            if returns != "numpy":
                raise InvalidInputError("give either outputs or returns")
            self._run_into(inputs, outputs, None, address)
            return None
        if returns == "numpy":
            return self._run(inputs, None, address)
        return self._run_as(returns, inputs, None, address)

    def enqueue(
        self,
        inputs: Tensors,
        outputs: Tensors | None = None,
        *,
        stream: Any,
        returns: Literal["device", "torch", "cupy"] | None = None,
    ) -> PendingRun:
        """Starts a run on a GPU stream, where None is the default stream, and returns without waiting.

        The run writes into `outputs`, or else into new arrays of the kind `returns`, by default "device". It
        keeps all its arrays alive until it has ended. Host outputs are complete only after `wait`.
        """
        if self.target not in ("cuda", "hip"):
            raise InvalidInputError("only a program for cuda or hip can be enqueued on a stream")
        if outputs is not None and returns is not None:
            raise InvalidInputError("give either outputs or returns")
        if str(returns) == "numpy":
            raise InvalidInputError("enqueue does not allocate NumPy arrays: give them as outputs")
        address = stream_address(stream)
        given = self._signature.view_inputs(inputs, address)
        arrays: dict[str, Any] = {}
        if outputs is None:
            written, allocate = [], self._allocating(returns or "device", arrays, address)
        else:
            written, allocate = self._signature.view_outputs(outputs, address), None
            values = outputs.values() if isinstance(outputs, Mapping) else outputs
            arrays = {name: array for (name, _), array in zip(written, values, strict=True)}
        try:
            return PendingRun(self._native.enqueue(given, written, address, allocate), arrays, address)
        finally:
            report_warnings()

    def profile(self, inputs: Tensors, outputs: Tensors = (), *, runs: int = 10) -> list[KernelProfile]:
        """Runs the model `runs` times, and gives each launch's median time. A GPU measures its own."""
        if self._native.is_emulated():
            warn("these times are the emulator's, and say nothing of a GPU")
        given, written = self._signature.view_inputs(inputs), self._signature.view_outputs(outputs)
        try:
            return [KernelProfile(*fields) for fields in self._native.profile(given, runs, written)]
        finally:
            report_warnings()

    def to_device(self, array: Any) -> DeviceArray:
        """Copies a host array to the program's GPU."""
        return DeviceArray(self._device_memory().upload(view(array, "array")), self._device_memory())

    def _device_memory(self) -> _native.DeviceMemory:
        if self._memory is None:
            device = self._running.get("device") or 0
            self._memory = _native.DeviceMemory.open(
                self._native.target(), device, self._native.is_emulated()
            )
        return self._memory

    def _allocating(
        self, kind: str, arrays: dict[str, Any], stream: int
    ) -> Callable[[int, str, list[int]], _native.Tensor]:
        """A function that gives a run the memory for one output, and notes the new array in `arrays`."""
        allocate = allocator(kind, self.target, self._running.get("device") or 0, self._device_memory)

        def provide(position: int, dtype: str, shape: list[int]) -> _native.Tensor:
            name = self.outputs[position].name
            arrays[name] = allocate(dtype, shape)
            return view(arrays[name], name, role="output", stream=stream)

        return provide

    def _run_as(
        self, kind: str, inputs: Tensors, stop: _native.StopSource | None, stream: int
    ) -> dict[str, Any]:
        given = self._signature.view_inputs(inputs, stream)
        arrays: dict[str, Any] = {}
        try:
            results = self._native.run(given, stop, stream, self._allocating(kind, arrays, stream))
        finally:
            report_warnings()
        return {name: arrays[name] for name, _ in results}

    def _run(self, inputs: Tensors, stop: _native.StopSource | None, stream: int) -> dict[str, Array]:
        """`stream` is the address of the GPU stream to run on, or 0 for the program's own."""
        given = self._signature.view_inputs(inputs, stream)
        try:
            return {name: to_numpy(tensor) for name, tensor in self._native.run(given, stop, stream)}
        finally:
            report_warnings()

    def _run_into(
        self, inputs: Tensors, outputs: Tensors, stop: _native.StopSource | None, stream: int
    ) -> None:
        given = self._signature.view_inputs(inputs, stream)
        try:
            self._native.run_into(given, self._signature.view_outputs(outputs, stream), stop, stream)
        finally:
            report_warnings()

    def prepare(self, examples: Tensors) -> Compilation:
        """Compiles for inputs with these shapes and strides, unless that is done, and keeps the code."""
        try:
            return Compilation(*self._native.prepare(self._signature.view_inputs(examples)))
        finally:
            report_warnings()

    def prepare_shapes(self, shapes: Mapping[str, Sequence[int]]) -> Compilation:
        """Like `prepare`, for dense inputs. Those not in `shapes` get theirs from the model and options."""
        try:
            return Compilation(*self._native.prepare_shapes(shapes))
        finally:
            report_warnings()

    def save(self, path: FilePath) -> None:
        """Writes the code that is compiled so far, the weights and the metadata, as a `.ww` file."""
        self._native.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._native.to_bytes(), dict(self._running))

    def __copy__(self) -> Self:
        """Returns the program itself: the default copy, made as by pickling, could not compile."""
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(value.name for value in side) for side in (self.inputs, self.outputs))
        return f"<warpweld.Program ({inputs}) -> ({outputs}) for {self.target}>"


def compile_parsed(model: _native.Model, examples: Tensors | None, options: Mapping[str, Any]) -> Program:
    viewed = None if examples is None else Signature(model).view_inputs(examples)
    try:
        native = _native.compile(model, compile_options(options), viewed)
    finally:
        report_warnings()
    return Program(native, {name: options[name] for name in ("threads", "spin", "device") if name in options})


def compile(model: ModelSource, examples: Tensors | None = None, **options: Unpack[Options]) -> Program:
    """Compiles a model, which is a path, an ONNX file's bytes or an `onnx.ModelProto`.

    The code is for inputs like `examples`, or else for dense ones. If the model and the options leave a shape
    dynamic, compiling is deferred to the first run. An unsupported model is refused at once in either case.
    """
    return compile_parsed(read_model(model), examples, options)


def _load(source: FilePath | bytes, running: Mapping[str, Any], lazy: bool) -> Program:
    options = _native.LoadOptions()
    assign(options, {**running, "lazy": lazy})
    if isinstance(source, str | os.PathLike):
        return Program(_native.Program.load(source, options), running)
    if isinstance(source, bytes | bytearray | memoryview):
        return Program(_native.Program.from_bytes(bytes(source), options), running)
    raise TypeError(f"a saved program is a path or bytes, not {type(source).__name__}")


def _unpickle(content: bytes, running: Mapping[str, Any]) -> Program:
    """Pickles refer to this function by name. Loading is lazy, for machines that only pass a program on."""
    return _load(content, running, lazy=True)


def load(
    source: FilePath | bytes, *, threads: int = 0, spin: bool = True, device: int = 0, arch: str = ""
) -> Program:
    """Loads a `.ww` file, or its bytes. It holds machine code: trust it as you would a shared library."""
    return _load(source, {"threads": threads, "spin": spin, "device": device, "arch": arch}, lazy=False)
