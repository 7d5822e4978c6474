"""The function that `torch.compile` calls for each graph, and the function that it gets back."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import to_dlpack

from warpweld import _native
from warpweld._errors import InternalError, InvalidInputError, UnsupportedError, warn
from warpweld._options import compile_options
from warpweld._program import report_warnings
from warpweld._tensors import view
from warpweld._torch.export import Export, require_exporter
from warpweld._torch.graph import Graph, Layout
from warpweld._torch.weights import Snapshot, places_of

# A weight that changes more often than this becomes an input, so that changing it never compiles again.
_MOST_CHANGES = 2
# Modules of one class share a graph, and each has a program with its own weights.
_MOST_MODULES = 64
_MOST_EXPORTS = 8
_MOST_SHAPES = 256
# Options that name what only the exporter sees, or that would change what the graph returns.
_NOT_OFFERED = ("shapes", "dims", "dim_ranges", "extra_outputs", "prepared_only")


def _view(value: Any) -> _native.Tensor:
    if isinstance(value, torch.Tensor):
        return _native.Tensor.view_capsule(to_dlpack(value.resolve_neg()))
    return view(np.array(value, np.int64), "an integer")


def _views(names: Mapping[int, str], arguments: Sequence[Any]) -> list[tuple[str, _native.Tensor]]:
    return [(name, _view(arguments[at])) for at, name in names.items()]


@dataclass
class _Frozen:
    """The programs that hold one module's weights, each with the names of the arguments that it takes."""

    snapshot: Snapshot
    programs: dict[Export, tuple[_native.Program, dict[int, str]]] = field(default_factory=dict)


class CompiledGraph:
    """Runs a graph on Warpweld, which compiles at the first call. If it cannot, PyTorch runs the graph."""

    def __init__(self, graph: Graph, options: Mapping[str, Any]) -> None:
        self._graph, self._options = graph, options
        self._lock = threading.Lock()
        self._has_failed = False
        self._exports: list[Export] = []
        self._sizes: dict[tuple[int, ...], tuple[Export, list[Any]]] = {}
        self._weights = list(graph.weights)
        self._frozen: dict[tuple[int, ...], _Frozen] = {}
        self._changes: Counter[int] = Counter()

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if self._has_failed:
            return self._graph.module(*arguments)
        try:
            return self._run(arguments)
        except (UnsupportedError, InvalidInputError, InternalError) as error:
            reason = str(error)
        # If the arguments are at fault, as with an index out of range, this raises PyTorch's own error.
        outputs = self._graph.module(*arguments)
        self._has_failed = True
        self._frozen.clear()
        warn(f"a graph runs in PyTorch: {reason}")
        return outputs

    def _run(self, arguments: Sequence[Any]) -> Sequence[Any]:
        graph = self._graph
        with self._lock:
            export, layouts = self._export_for(arguments)
            program, inputs = self._program_for(export, arguments)
        results = list(layouts)
        outputs = []
        for name, (at, order) in zip(export.output_names, graph.orders.items(), strict=True):
            like, layout = graph.outputs[at], layouts[at]
            results[at] = torch.empty_strided(
                layout.shape, layout.strides, dtype=like.dtype, device=like.device
            )
            outputs.append((name, _view(results[at].permute(order))))
        stream = torch.cuda.current_stream(graph.device).cuda_stream if graph.device.type == "cuda" else 0
        program.run_into(inputs, outputs, None, stream)
        report_warnings()
        for at, position in graph.bases.items():
            base, layout = (*arguments, *results)[position], layouts[at]
            results[at] = base.as_strided(layout.shape, layout.strides, base.storage_offset() + layout.offset)
        return results

    def _export_for(self, arguments: Sequence[Any]) -> tuple[Export, list[Layout | Any]]:
        sizes = tuple(arguments[at] for at in self._graph.symbols.values())
        if sizes not in self._sizes:
            export = next((known for known in self._exports if known.serves(arguments)), None)
            if export is None:
                if len(self._exports) == _MOST_EXPORTS:
                    raise UnsupportedError("PyTorch's ONNX exporter needs its sizes to be constants")
                export = Export(self._graph, arguments)
                self._exports.append(export)
            if len(self._sizes) == _MOST_SHAPES:
                self._sizes.clear()
            self._sizes[sizes] = export, self._graph.layouts(arguments)
        return self._sizes[sizes]

    def _frozen_for(self, arguments: Sequence[Any]) -> _Frozen:
        weights = [arguments[at] for at in self._weights]
        places = places_of(weights)
        known = self._frozen.get(places)
        if known is not None and known.snapshot.is_alive():
            changed = known.snapshot.changed(weights)
            if not changed:
                return known
        elif self._frozen:
            last = next(reversed(self._frozen.values())).snapshot
            changed = [at for at in range(len(weights)) if places[at] != last.places[at]]
            if len(changed) == len(weights) and last.is_alive() and len(self._frozen) < _MOST_MODULES:
                changed = []  # It is another module.
        else:
            changed = []
        self._changes.update(self._weights[at] for at in changed)
        self._frozen = {
            key: other for key, other in self._frozen.items() if key != places and other.snapshot.is_alive()
        }
        if any(self._changes[at] > _MOST_CHANGES for at in self._weights):
            self._weights = [at for at in self._weights if self._changes[at] <= _MOST_CHANGES]
            self._frozen.clear()
        weights = [arguments[at] for at in self._weights]
        fresh = self._frozen[places_of(weights)] = _Frozen(Snapshot(weights))
        return fresh

    def _program_for(self, export: Export, arguments: Sequence[Any]) -> tuple[_native.Program, list[Any]]:
        """The program for these weights, and its inputs."""
        frozen = self._frozen_for(arguments)
        if export not in frozen.programs:
            weights = export.names.keys() & self._weights
            values = [(export.names[at], _view(arguments[at].cpu())) for at in weights]
            inputs = {at: name for at, name in export.names.items() if at not in weights}
            examples = None if self._graph.is_dynamic else _views(inputs, arguments)
            options = compile_options(self._options)
            frozen.programs[export] = (
                _native.compile(export.model.with_constants(values), options, examples),
                inputs,
            )
        program, inputs = frozen.programs[export]
        return program, _views(inputs, arguments)


def _in_pytorch(module: torch.fx.GraphModule, reason: str) -> Callable[..., Any]:
    """Warns at the first call, since TorchDynamo would wrap a warning that is set to raise."""
    warn_once = functools.cache(lambda: warn(f"a graph runs in PyTorch: {reason}"))

    def run(*arguments: Any) -> Any:
        warn_once()
        return module(*arguments)

    return run


def compile_graph(
    module: torch.fx.GraphModule, arguments: Sequence[Any], *, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The back end. `options` are those of `warpweld.compile`; the target and the threads follow PyTorch."""
    require_exporter()
    options = dict(options or {})
    if unfit := [name for name in _NOT_OFFERED if name in options]:
        raise TypeError(f"torch.compile does not take the option {unfit[0]}")
    compile_options(options)
    try:
        graph = Graph(module, arguments)
    except UnsupportedError as error:
        return _in_pytorch(module, str(error))
    if not graph.orders:
        # It only makes views, or writes to its arguments.
        return module.forward
    options.setdefault("threads", torch.get_num_threads())
    if graph.device.type == "cuda":
        options = {"target": "hip" if torch.version.hip else "cuda", "device": graph.device.index} | options
    return CompiledGraph(graph, options)
