"""ONNX Runtime's InferenceSession, on a Program."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from warpweld._errors import InvalidInputError, warn
from warpweld._io_binding import IOBinding, OrtValue, check_output_names, type_string
from warpweld._options import FilePath, ModelSource, read_model
from warpweld._program import Program, Signature, ValueInfo, compile_parsed, load
from warpweld._session_options import (
    CPU_PROVIDER,
    Provider,
    Providers,
    RunOptions,
    SessionOptions,
    choose_provider,
    provider_for,
    translate_session_options,
    warn_if_set,
    warn_ignored,
)
from warpweld._tensors import Array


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


def _compile(source: ModelSource, options: dict[str, Any]) -> Program:
    model = read_model(source)
    symbols = {extent for value in Signature(model).inputs for extent in value.shape or ()}
    for name in sorted(options["dims"].keys() - symbols):
        warn(f'no input has a dimension "{name}", so its value is ignored')
    dims = {name: value for name, value in options["dims"].items() if name in symbols}
    return compile_parsed(model, None, options | {"dims": dims})


def _load(path: FilePath, options: dict[str, Any]) -> Program:
    usable = {name: options[name] for name in ("threads", "spin", "device", "arch") if name in options}
    for name in sorted(options.keys() - usable.keys() - {"target"}):
        if options[name]:
            warn(f"a saved program is compiled already, so the option {name} is ignored")
    return load(path, **usable)


class InferenceSession:
    """Takes the common calls of ONNX Runtime's. The model may also be a `.ww` file or an `onnx.ModelProto`.

    Its pickle holds the path or the bytes that it was made from, so the copy compiles again.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        for name in kwargs:
            warn_ignored(f"the argument {name}")
        self._source = path_or_bytes
        self._options = sess_options or SessionOptions()
        self._translated = translate_session_options(self._options)
        self.set_providers(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        provider = choose_provider(providers, provider_options)
        options = {**self._translated, **provider.options}
        if isinstance(self._source, str | os.PathLike) and os.fspath(self._source).lower().endswith(".ww"):
            program = _load(self._source, options)
            if program.target != options.get("target", "cpu"):
                if providers:
                    warn(f"{provider.name} is not used: the saved program is for {program.target}")
                provider = Provider(provider_for(program.target), {}, {})
        else:
            program = _compile(self._source, options)
        self._program, self._provider = program, provider

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Returns the named outputs, or all of them."""
        if run_options is not None:
            warn_if_set(run_options)
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list, such as [{output_names!r}]")
        if output_names:
            check_output_names(self._program, output_names)
        feed = {name: x._operand() if type(x) is OrtValue else x for name, x in input_feed.items()}
        outputs = self._program.run(feed)
        return [outputs[name] for name in output_names or (y.name for y in self._program.outputs)]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        outputs = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue.ortvalue_from_numpy(array) for array in outputs]

    def io_binding(self) -> IOBinding:
        return IOBinding(self._program)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if run_options is not None:
            warn_if_set(run_options)
        if iobinding._program is not self._program:
            raise InvalidInputError("the binding is from another session, or from before set_providers")
        iobinding._run()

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
        """The one that runs the model, and then the CPU's, as in ONNX Runtime."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        options = {self._provider.name: dict(self._provider.given)}
        options.setdefault(CPU_PROVIDER, {})
        return options

    def get_session_options(self) -> SessionOptions:
        return self._options

    def disable_fallback(self) -> None:
        """A run never moves to another provider, so this holds already."""

    def enable_fallback(self) -> None:
        warn_ignored("enable_fallback")

    def end_profiling(self) -> str:
        warn("a session writes no profile: use `warpweld bench --profile`")
        return ""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self._options, [(self._provider.name, dict(self._provider.given))])
