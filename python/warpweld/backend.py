"""Warpweld behind the `onnx.backend` interface. This module needs the package onnx."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from warpweld._errors import InvalidInputError
from warpweld._options import ModelSource, read_model
from warpweld._program import Program, compile
from warpweld._session_options import why_unavailable

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _device_options(device: str) -> dict[str, Any]:
    kind, _, number = device.partition(":")
    if kind not in ("CPU", "CUDA", "HIP") or not (number or "0").isdecimal():
        raise InvalidInputError(f"a device is CPU, CUDA[:N] or HIP[:N], not {device!r}")
    return {"target": kind.lower(), "device": int(number or 0)}


class BackendRep(base.BackendRep):
    def __init__(self, program: Program) -> None:
        self.program = program
        self._outputs = base.namedtupledict("Outputs", [output.name for output in program.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list or one array. The outputs are reachable by position and by name."""
        outputs = self.program.run(inputs if isinstance(inputs, Mapping | list | tuple) else [inputs])
        return self._outputs(*(outputs[output.name] for output in self.program.outputs))


class Backend(base.Backend):
    """Keyword arguments are the options of `warpweld.compile`."""

    @classmethod
    def is_compatible(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> bool:
        return cls.supports_device(device) and not read_model(model).unsupported()

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return not why_unavailable(**_device_options(device))
        except InvalidInputError:
            return False

    @classmethod
    def prepare(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # ONNX's test runner passes its own tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(compile(model, **(_device_options(device) | options)))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each named input of `node`. `opset_version` is the newest by default."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InvalidInputError(f"{len(inputs)} inputs are given, but the node has {len(names)}")
            inputs = dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        # The operator's last change, since the package onnx may know later opsets than Warpweld does.
        newest = onnx.defs.get_schema(node.op_type).since_version if onnx.defs.has(node.op_type) else 1
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", newest)}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, results),
            opset_imports=[helper.make_opsetid(domain, version) for domain, version in opsets.items()],
        )
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
