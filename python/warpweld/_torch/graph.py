"""What a graph from TorchDynamo takes and gives, read from the fake tensors that it was traced with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from warpweld._errors import UnsupportedError

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass(frozen=True)
class Layout:
    """Where an output lies. Without a `base`, it is computed into memory of its own.

    `base` is the position, among the graph's arguments and then its outputs, of the tensor that it is a view
    of, and `offset` counts from that tensor's first element.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    base: int | None = None
    offset: int = 0


def _expression(number: Any) -> Any:
    return number.node.expr if isinstance(number, _SYMBOLIC) else number


def _storage(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def _changes_grad_mode(module: torch.fx.GraphModule) -> bool:
    modes = [node.args[0] for node in module.graph.nodes if node.target is torch._C._set_grad_enabled]
    return bool(modes) and modes[-1] != torch.is_grad_enabled()


class Graph:
    """Raises UnsupportedError for a graph that ONNX cannot stand in for.

    The graph's arguments are tensors, and an integer for each symbol in their shapes or in the code.
    """

    def __init__(self, module: torch.fx.GraphModule, arguments: Sequence[Any]) -> None:
        self.module = module
        nodes = list(module.graph.nodes)
        placeholders = [node for node in nodes if node.op == "placeholder"]
        self.arguments = [node.meta["example_value"] for node in placeholders]
        self.outputs = [
            node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node
            for node in nodes[-1].args[0]
        ]
        self.symbols = {
            _expression(value): at for at, value in enumerate(self.arguments) if isinstance(value, _SYMBOLIC)
        }
        self._check(arguments)
        self.is_dynamic = bool(self.symbols)
        tensors = {at: value for at, value in enumerate(self.arguments) if isinstance(value, torch.Tensor)}
        axes = {
            _expression(extent): (at, axis)
            for at, tensor in tensors.items()
            for axis, extent in enumerate(tensor.shape)
        }
        # The integer arguments that are a tensor's extent, and where to read each.
        self.extents = {at: axes[symbol] for symbol, at in self.symbols.items() if symbol in axes}
        # The arguments that the ONNX model takes.
        self.inputs = [
            at
            for at, node in enumerate(placeholders)
            if at in tensors or (node.users and at not in self.extents)
        ]
        # A module's parameters and buffers.
        self.weights = [
            at
            for at in tensors
            if not self.dynamic_axes(at)
            and (
                isinstance(arguments[at], torch.nn.Parameter)
                or hasattr(arguments[at], "_dynamo_static_input_type")
            )
        ]
        self.device = next(
            (x.device for x in tensors.values() if x.device.type != "cpu"), torch.device("cpu")
        )
        # For each output that has memory of its own: its axes, from the outermost in memory to the innermost.
        self.orders = {
            at: self._memory_order(value)
            for at, value in enumerate(self.outputs)
            if isinstance(value, torch.Tensor)
        }
        self.bases = self._find_bases(tensors)
        for at in self.bases:
            del self.orders[at]

    def _check(self, arguments: Sequence[Any]) -> None:
        if torch.is_grad_enabled() and any(getattr(y, "requires_grad", False) for y in self.outputs):
            raise UnsupportedError("it needs gradients; for inference, use torch.inference_mode()")
        if _changes_grad_mode(self.module):
            raise UnsupportedError("it switches gradients on or off for the code after it")
        for value in arguments:
            if type(value) not in (torch.Tensor, torch.nn.Parameter, torch.SymInt, int):
                raise UnsupportedError(f"it takes a {type(value).__name__}")
        for value in (*self.arguments, *self.outputs):
            numbers = [value]
            if isinstance(value, torch.Tensor):
                if value.layout != torch.strided or value.is_complex() or value.is_quantized:
                    raise UnsupportedError(f"it has a tensor of {value.dtype} and {value.layout}")
                if value.device.type not in ("cpu", "cuda"):
                    raise UnsupportedError(f"it has a tensor on {value.device}")
                numbers = [*value.shape, *value.stride(), value.storage_offset()]
            elif not isinstance(value, (*_SYMBOLIC, int, float)):
                raise UnsupportedError(f"it gives a {type(value).__name__}")
            for number in numbers:
                if not getattr(_expression(number), "free_symbols", set()) <= self.symbols.keys():
                    raise UnsupportedError("it gives a size or a number that depends on the data")

    def dynamic_axes(self, at: int) -> list[int]:
        extents = map(_expression, self.arguments[at].shape)
        return [axis for axis, extent in enumerate(extents) if getattr(extent, "free_symbols", None)]

    @staticmethod
    def _memory_order(tensor: torch.Tensor) -> list[int]:
        strides = [s.node.hint if isinstance(s, torch.SymInt) else s for s in tensor.stride()]
        axes = list(range(tensor.dim()))
        return axes if 0 in strides else sorted(axes, key=lambda axis: -strides[axis])

    def _find_bases(self, tensors: dict[int, torch.Tensor]) -> dict[int, int]:
        """The outputs that are views of an argument, or of another output that fills its memory."""
        owners = {_storage(tensor): at for at, tensor in tensors.items()}
        for at, order in self.orders.items():
            tensor, filled = self.outputs[at], 1
            is_dense = _expression(tensor.storage_offset()) == 0
            for axis in reversed(order):
                extent = _expression(tensor.shape[axis])
                is_dense = is_dense and (extent == 1 or _expression(tensor.stride(axis)) == filled)
                filled = filled * extent
            if is_dense and filled * tensor.element_size() == _expression(tensor.untyped_storage().nbytes()):
                owners.setdefault(_storage(tensor), len(self.arguments) + at)
        values = [*self.arguments, *self.outputs]
        bases = {at: owners.get(_storage(self.outputs[at])) for at in self.orders}
        unowned = [_storage(self.outputs[at]) for at, base in bases.items() if base is None]
        if len(set(unowned)) < len(unowned):
            raise UnsupportedError("it gives several views of one value, but not that value")
        views = {at: base for at, base in bases.items() if base not in (None, len(self.arguments) + at)}
        found = {at: base for at, base in views.items() if base is not None}
        if any(values[base].dtype != self.outputs[at].dtype for at, base in found.items()):
            raise UnsupportedError("it gives a view of another type than its base")
        return found

    def layouts(self, arguments: Sequence[Any]) -> list[Any]:
        """For these arguments: a Layout for each output that is a tensor, and the value of each other."""
        values = {symbol: arguments[at] for symbol, at in self.symbols.items()}

        def evaluate(number: Any) -> Any:
            if not isinstance(number, _SYMBOLIC):
                return number
            result = number.node.expr.xreplace(values)
            return number.node.pytype(result)

        def layout_of(at: int, tensor: torch.Tensor) -> Layout:
            shape = tuple(map(evaluate, tensor.shape))
            if at in self.bases:
                base = [*self.arguments, *self.outputs][self.bases[at]]
                offset = evaluate(tensor.storage_offset()) - evaluate(base.storage_offset())
                return Layout(shape, tuple(map(evaluate, tensor.stride())), self.bases[at], offset)
            strides, filled = [0] * len(shape), 1
            for axis in reversed(self.orders[at]):
                strides[axis], filled = filled, filled * max(shape[axis], 1)
            return Layout(shape, tuple(strides))

        return [
            layout_of(at, value) if isinstance(value, torch.Tensor) else evaluate(value)
            for at, value in enumerate(self.outputs)
        ]
