"""ONNX Runtime's InferenceSession, on a Program."""

from __future__ import annotations

import copy
import functools
import os
import random
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from warpweld import _native
from warpweld._errors import InvalidGraph, InvalidInputError, InvalidProtobuf, NoSuchFile, warn
from warpweld._io_binding import IOBinding, OrtValue, check_output_names, type_string
from warpweld._options import FilePath, ModelSource, read_model
from warpweld._program import SEED_INPUT, Program, Signature, ValueInfo, compile_parsed, load
from warpweld._session_options import (
    CPU_PROVIDER,
    Provider,
    Providers,
    RunOptions,
    SessionOptions,
    choose_provider,
    provider_for,
    translate_run_options,
    translate_session_options,
    warn_ignored,
)
from warpweld._tensors import Array, view


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _as_saved_program(source: ModelSource) -> FilePath | bytes | None:
    """The source itself if it is a `.ww` file, or the bytes of one."""
    if isinstance(source, bytes):
        return source if source.startswith(b"\x89WWP") else None
    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".ww"):
        return source
    return None


def _read(source: ModelSource, initializers: Mapping[str, Array]) -> _native.Model:
    """Reads a model, and fails with ONNX Runtime's kinds of error."""
    try:
        model = read_model(source)
    except InvalidInputError as error:
        if isinstance(source, str | os.PathLike) and not os.path.exists(source):
            raise NoSuchFile(*error.args) from None
        is_foreign = "is not an ONNX model" in str(error) or str(error).endswith("is empty")
        raise (InvalidProtobuf if is_foreign else InvalidGraph)(*error.args) from None
    # As in ONNX Runtime, options may be shared with models that lack some of their initializers.
    known = model.initializers()
    values = [(name, view(value, name)) for name, value in initializers.items() if name in known]
    return model.with_constants(values) if values else model


def _compile(model: _native.Model, options: dict[str, Any]) -> Program:
    symbols = {extent for value in Signature(model).inputs for extent in value.shape or ()}
    for name in sorted(options["dims"].keys() - symbols):
        warn(f'no input has a dimension "{name}", so its value is ignored')
    dims = {name: value for name, value in options["dims"].items() if name in symbols}
    return compile_parsed(model, None, options | {"dims": dims})


def _load(source: FilePath | bytes, options: dict[str, Any]) -> Program:
    usable = {name: options[name] for name in ("threads", "spin", "device", "arch") if name in options}
    for name in sorted(options.keys() - usable.keys() - {"target"}):
        if options[name]:
            warn(f"a saved program is compiled already, so the option {name} is ignored")
    return load(source, **usable)


@functools.cache
def _async_runs() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "warpweld-async")


# A forked child has none of those threads.
os.register_at_fork(after_in_child=_async_runs.cache_clear)


def _report_failure(run: Future[None]) -> None:
    """An exception from a callback has no caller to go to."""
    if error := run.exception():
        traceback.print_exception(error)


_seed: int | None = None


def set_seed(seed: int) -> None:
    """Makes the random operators of sessions that are made from now on repeat from process to process."""
    global _seed
    _seed = seed


class InferenceSession:
    """A stand-in for ONNX Runtime's InferenceSession. It also takes a `.ww` file or an `onnx.ModelProto`.

    The model is read once. A pickle holds all of it, so the copy compiles the same model, whatever has
    become of its files.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        for name in sorted(kwargs.keys() - {"disabled_optimizers", "enable_fallback"}):
            warn_ignored(f"the argument {name}")
        # Libraries read this from ONNX Runtime's sessions.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._options = sess_options or SessionOptions()
        self._translated = translate_session_options(self._options)
        # The caller may later change the options for another session.
        self._original_options = copy.deepcopy(self._options, {id(self._options._initializers): {}})
        if saved := _as_saved_program(path_or_bytes):
            if self._options._initializers:
                raise InvalidInputError("a saved program is compiled already, so its initializers are fixed")
            self._model: _native.Model | None = None
            self._start(saved, providers, provider_options)
        else:
            self._model = _read(path_or_bytes, self._options._initializers)
            self._start(self._model, providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        self._start(self._model or self._program._native.to_bytes(), providers, provider_options)

    def _start(
        self,
        source: _native.Model | FilePath | bytes,
        providers: Providers | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
    ) -> None:
        """Compiles a model, or else loads a saved program."""
        provider = choose_provider(providers, provider_options)
        options = {**self._translated, **provider.options}
        if isinstance(source, _native.Model):
            program = _compile(source, options)
        else:
            program = _load(source, options)
            if program.target != options.get("target", "cpu"):
                if providers:
                    warn(f"{provider.name} is not used: the saved program is for {program.target}")
                provider = Provider(provider_for(program.target), {}, {})
        self._program, self._provider = program, provider
        is_seeded = _seed is not None and any(value.name == SEED_INPUT for value in program.inputs)
        self._seeds = random.Random(_seed) if is_seeded else None

    def _seeded(self, feed: dict[str, Any]) -> dict[str, Any]:
        return feed if self._seeds is None else {SEED_INPUT: self._seeds.getrandbits(63)} | feed

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Returns the named outputs, or all of them."""
        stop = translate_run_options(run_options)
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list, such as [{output_names!r}]")
        if output_names:
            check_output_names(self._program, output_names)
        feed = {name: x._operand() if type(x) is OrtValue else x for name, x in input_feed.items()}
        outputs = self._program._run(self._seeded(feed), stop, self._provider.stream)
        return [outputs[name] for name in output_names or (y.name for y in self._program.outputs)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which calls `callback(outputs, user_data, error)`. `error` may be empty."""
        feed = dict(input_feed)

        def run() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        _async_runs().submit(run).add_done_callback(_report_failure)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        outputs = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue.ortvalue_from_numpy(array) for array in outputs]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise InvalidInputError("the binding is from another session")
        iobinding._run(translate_run_options(run_options), self._provider.stream)

    def _describe(self, value: ValueInfo) -> NodeArg:
        shape = [self._translated["dims"].get(extent, extent) for extent in value.shape or ()]
        return NodeArg(value.name, type_string(value.dtype), shape)

    def get_inputs(self) -> list[NodeArg]:
        return [self._describe(value) for value in self._program.inputs if not value.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._describe(value) for value in self._program.inputs if value.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [self._describe(value) for value in self._program.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        meta = self._program.metadata
        return ModelMetadata(
            producer_name=meta.producer,
            graph_name=meta.graph_name,
            domain=meta.domain,
            description=meta.description,
            graph_description=meta.graph_description,
            version=meta.version,
            custom_metadata_map=meta.properties,
        )

    def get_providers(self) -> list[str]:
        """The provider that runs the model, and then the CPU's, as in ONNX Runtime."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        options = {self._provider.name: dict(self._provider.given)}
        options.setdefault(CPU_PROVIDER, {})
        return options

    def get_session_options(self) -> SessionOptions:
        return self._options

    def disable_fallback(self) -> None:
        """Does nothing, since a run never falls back to another provider."""

    def enable_fallback(self) -> None:
        """Does nothing, like `disable_fallback`."""

    def end_profiling(self) -> str:
        warn("a session writes no profile: use `warpweld bench --profile`")
        return ""

    def __reduce__(self) -> tuple[Any, ...]:
        if self._provider.stream:
            raise InvalidInputError("a session with a user_compute_stream cannot be copied or pickled")
        content = (self._model or self._program._native).to_bytes()
        return type(self), (
            content,
            self._original_options,
            [(self._provider.name, dict(self._provider.given))],
        )
