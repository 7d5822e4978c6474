"""Single ONNX nodes with their expected outputs, and a check of them on every target."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnx.compose
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

import warpweld


@dataclass
class Stored:
    """An input that the file holds as an initializer."""

    value: np.ndarray


class Draws:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def normal(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def between(self, low, high, *shape, dtype=np.float32):
        return self.random.uniform(low, high, shape).astype(dtype)

    def weights(self, *shape):
        return Stored(self.normal(*shape) / 2)


def stored(values, dtype=np.float32):
    return Stored(np.array(values, dtype))


class Case:
    """A node of `operator`, such as "com.microsoft.Gelu". An input is an array, a `Stored` or None.

    ONNX Runtime gives the `outputs` (a count, or a flag for each) unless `expected` does. `version` is the
    opset of ONNX's own operators.
    """

    def __init__(self, operator, *inputs, outputs=1, expected=None, version=21, tolerance=2e-5, **attributes):
        domain, _, self.type = operator.rpartition(".")
        self.opsets = {"": version} | ({domain: 1} if domain else {})
        self.given_outputs, self.tolerance = expected, tolerance
        wanted = [True] * (len(expected) if expected else outputs) if isinstance(outputs, int) else outputs
        self.node = helper.make_node(
            self.type,
            ["" if x is None else f"x{i}" for i, x in enumerate(inputs)],
            [f"y{i}" if flag else "" for i, flag in enumerate(wanted)],
            domain=domain,
            **attributes,
        )
        # The types of outputs that ONNX Runtime cannot infer.
        self.declared = {}
        self.feed = {f"x{i}": x for i, x in enumerate(inputs) if isinstance(x, np.ndarray)}
        self.weights = {f"x{i}": x.value for i, x in enumerate(inputs) if isinstance(x, Stored)}

    def graph(self, symbolic=False):
        def declare(name, x):
            shape = [f"n{extent}" if symbolic and extent > 1 else extent for extent in x.shape]
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        def output(name):
            if name not in self.declared:
                return onnx.ValueInfoProto(name=name)
            code = helper.np_dtype_to_tensor_dtype(np.dtype(self.declared[name]))
            return helper.make_tensor_value_info(name, code, None)

        return helper.make_graph(
            [self.node],
            self.type,
            [declare(name, x) for name, x in self.feed.items()],
            [output(name) for name in self.node.output if name],
            [numpy_helper.from_array(x, name) for name, x in self.weights.items()],
        )

    def model(self, symbolic=False):
        return model_of(self.graph(symbolic), self.opsets)

    def expected(self):
        return self.given_outputs or onnx_runtime(self.model()).run(None, self.feed)

    def compare(self, actual):
        for got, wanted in zip(actual, self.expected(), strict=True):
            if np.issubdtype(wanted.dtype, np.floating):
                assert_allclose(got, wanted, self.tolerance, self.tolerance, err_msg=self.type, strict=True)
            else:
                assert_array_equal(got, wanted, err_msg=self.type, strict=True)


def model_of(graph, opsets):
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    return helper.make_model(graph, ir_version=10, opset_imports=imports)


def onnx_runtime(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def check_on_cpu(case):
    """With fixed extents and with symbolic ones, and in the reference."""
    for symbolic, target in [(False, "ref"), (False, "cpu"), (True, "cpu")]:
        case.compare(warpweld.compile(case.model(symbolic), target=target).run(case.feed).values())


def check_on_gpu(cases, target):
    """A GPU's compiler is slow to start, so the cases of each opset are joined into one model."""
    for opset in sorted({case.opsets[""] for case in cases}):
        group = [case for case in cases if case.opsets[""] == opset]
        whole, opsets, feed = onnx.GraphProto(), {}, {}
        for number, case in enumerate(group):
            whole.MergeFrom(onnx.compose.add_prefix_graph(case.graph(), f"{number}/"))
            opsets |= case.opsets
            feed |= {f"{number}/{name}": x for name, x in case.feed.items()}
        results = warpweld.compile(model_of(whole, opsets), target=target, emulate=True).run(feed)
        for number, case in enumerate(group):
            case.compare([results[f"{number}/{name}"] for name in case.node.output if name])
