"""Turns graphs and modules into ONNX models, through PyTorch's own exporter."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from warpweld import _native
from warpweld._errors import InvalidInputError, UnsupportedError
from warpweld._program import SEED_INPUT
from warpweld._torch.graph import Graph


def require_exporter() -> None:
    if importlib.util.find_spec("onnxscript") is None:
        raise ModuleNotFoundError("PyTorch's ONNX exporter needs the package onnxscript: install it")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's remarks are about a call that the user did not write."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def _export(module: torch.nn.Module, arguments: tuple[Any, ...], **settings: Any) -> Any:
    try:
        with _quietly():
            return torch.onnx.export(module, arguments, dynamo=True, verbose=False, **settings)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        summary = str(cause).strip().partition("\n")[0]
        raise UnsupportedError(f"PyTorch cannot export it to ONNX: {summary}") from error


class _Adapter(torch.nn.Module):
    """A graph that takes `Graph.inputs`, and gives its computed outputs with their axes in memory order."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.module = graph, graph.module

    def forward(self, *inputs: Any) -> tuple[torch.Tensor, ...]:
        given = dict(zip(self.graph.inputs, inputs, strict=True))
        given |= {at: given[tensor].shape[axis] for at, (tensor, axis) in self.graph.extents.items()}
        outputs = self.module(*(given.get(at) for at in range(len(self.graph.arguments))))
        return tuple(outputs[at].permute(order) for at, order in self.graph.orders.items())


def _mend_antialiasing(model: Any) -> None:
    """Says how PyTorch treats the border and weighs cubic taps, which older exporters leave out."""
    from onnxscript import ir

    for node in model.graph.all_nodes():
        if node.op_type == "Resize" and node.attributes.get_int("antialias", 0):
            node.attributes["exclude_outside"] = ir.AttrInt64("exclude_outside", 1)
            node.attributes["cubic_coeff_a"] = ir.AttrFloat32("cubic_coeff_a", -0.5)


class Export:
    """A graph as an ONNX model, in which the weights are still inputs.

    The exporter may assume more about the sizes than TorchDynamo did, so `serves` checks its guards.
    """

    def __init__(self, graph: Graph, arguments: Sequence[Any]) -> None:
        auto = torch.export.Dim.AUTO
        examples, dynamic = [], []
        with torch.inference_mode(False), torch.no_grad():
            for at in graph.inputs:
                x = arguments[at]
                if isinstance(x, torch.Tensor):
                    examples.append(torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device))
                    dynamic.append(dict.fromkeys(graph.dynamic_axes(at), auto))
                else:
                    examples.append(x)
                    dynamic.append(auto)
            shapes = (tuple(dynamic),) if graph.is_dynamic else None
            program = _export(_Adapter(graph).eval(), tuple(examples), dynamic_shapes=shapes, optimize=False)
        traced = program.exported_program
        if traced.graph_signature.user_inputs_to_mutate:
            raise UnsupportedError("it writes to one of its inputs, or to a buffer")
        _mend_antialiasing(program.model)
        self.model = _native.Model.from_bytes(program.model_proto.SerializeToString())

        specs = zip(
            traced.graph_signature.input_specs, traced.graph.find_nodes(op="placeholder"), strict=True
        )
        nodes = [node for spec, node in specs if spec.kind.name == "USER_INPUT"]
        known = {name for name, *_ in self.model.inputs()}
        if SEED_INPUT in known:
            raise UnsupportedError("it draws random numbers, which should follow torch.manual_seed")
        # The ONNX input for each argument that has one, and the ONNX output for each of `Graph.orders`.
        self.names = {at: n.name for at, n in zip(graph.inputs, nodes, strict=True) if n.name in known}
        self.output_names = [name for name, *_ in self.model.outputs()]
        self._traced = {at: node.meta["val"] for at, node in zip(graph.inputs, nodes, strict=True)}
        self._is_dynamic = graph.is_dynamic

    def serves(self, arguments: Sequence[Any]) -> bool:
        if not self._is_dynamic:
            return True
        # Strides are left out, since they mean nothing to ONNX.
        pairs = []
        for at, traced in self._traced.items():
            if isinstance(traced, torch.Tensor):
                pairs += zip(traced.shape, arguments[at].shape, strict=True)
            else:
                pairs.append((traced, arguments[at]))
        symbolic = [(traced.node, given) for traced, given in pairs if isinstance(traced, torch.SymInt)]
        if any(traced != given for traced, given in pairs if not isinstance(traced, torch.SymInt)):
            return False
        if not symbolic:
            return True
        environment = symbolic[0][0].shape_env
        values = {node._expr: given for node, given in symbolic if node._expr.is_Symbol}
        guards = [guard.expr for guard in environment.guards]
        guards += [check.expr for checks in environment.deferred_runtime_asserts.values() for check in checks]
        return (
            all(node.expr.xreplace(values) == given for node, given in symbolic)
            and all(value in environment.var_to_range[symbol] for symbol, value in values.items())
            and all(guard.xreplace(values) for guard in guards if guard.free_symbols <= values.keys())
        )


def export_module(module: torch.nn.Module, inputs: Any) -> tuple[_native.Model, list[Any], list[Any]]:
    """The module as the exporter writes it by default, with that model's inputs, and the module's outputs.

    `inputs` are the module's arguments, in order or by name.
    """
    require_exporter()
    if not isinstance(inputs, Mapping | list | tuple):
        raise TypeError(f"a module's inputs are a list or a dict, not {type(inputs).__name__}")
    if not inputs:
        raise InvalidInputError("a module is exported by tracing it, so it needs inputs")
    as_tensors = pytree.tree_map(lambda x: torch.as_tensor(x) if hasattr(x, "__dlpack__") else x, inputs)
    args, kwargs = ((), dict(as_tensors)) if isinstance(inputs, Mapping) else (tuple(as_tensors), {})

    def tensors_in(tree: Any) -> list[Any]:
        return [leaf.detach().cpu() for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]

    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        _export(module, args, kwargs=kwargs).save(Path(folder, "model.onnx"))
        model = _native.Model.load(Path(folder, "model.onnx"))
        # The module may write to its inputs.
        own_args, own_kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
        return model, tensors_in((args, kwargs)), tensors_in(module(*own_args, **own_kwargs))
