"""Checks the growth of compile time, and a model of 3 GB. Started by `./dev stress`.

Each graph is compiled with 10,000 and with 100,000 nodes, and its result is compared with the reference's.
Times are the processor's, so that other work on the machine matters little.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

PROGRAM = Path(__file__).resolve().parents[1] / "build/bin/warpweld"
SHAPE = (1, 8, 4, 4)
WORST_RATIO = 15


class Graph:
    def __init__(self) -> None:
        self.proto = helper.make_graph([], "g", [helper.make_tensor_value_info("x", 1, SHAPE)], [])
        self.random = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.proto.node)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self)}"
        self.proto.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"w{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.uniform(-0.3, 0.3, shape).astype(np.float32))

    def save(self, output: str, path: Path) -> None:
        self.proto.output.append(helper.make_empty_tensor_value_info(output))
        onnx.save(helper.make_model(self.proto, opset_imports=[helper.make_opsetid("", 20)]), path)


def chain(g: Graph, nodes: int) -> str:
    value = "x"
    while len(g) < nodes:
        value = g.node("Tanh", g.node("Add", g.node("Neg", value), "x"))
    return value


def diamonds(g: Graph, nodes: int) -> str:
    value = "x"
    while len(g) < nodes:
        value = g.node("Sub", g.node("Sigmoid", value), g.node("Tanh", value))
    return value


def layers(g: Graph, nodes: int) -> str:
    """A kernel, with weights of its own, for every three nodes."""
    value = "x"
    while len(g) < nodes:
        features = g.node("Conv", value, g.weights(8, 8, 1, 3), pads=[0, 1, 0, 1])
        value = g.node("Add", g.node("Tanh", features), "x")
    return value


def wide(g: Graph, nodes: int) -> str:
    """Branches that are all alive at once."""
    parts = [g.node("Relu", g.node("MatMul", "x", g.weights(4, 4))) for _ in range(nodes // 2)]
    return g.node("Concat", *parts, axis=0)


def skips(g: Graph, nodes: int) -> str:
    """A U-Net: each value on the way down waits for the way up."""
    down = ["x"]
    for _ in range(nodes // 2):
        down.append(g.node("Softmax" if len(down) % 4 == 0 else "Sin", down[-1]))
    value = down.pop()
    while down:
        value = g.node("Max", value, down.pop())
    return value


def views(g: Graph, nodes: int) -> str:
    """One chain of views of a constant, each of which is used."""
    view, value = g.weights(*SHAPE), "x"
    ends, steps, axes = g.constant([-99]), g.constant([-1]), g.constant([3])
    while len(g) < nodes:
        view = g.node("Transpose", g.node("Slice", view, steps, ends, axes, steps), perm=[0, 1, 3, 2])
        value = g.node("Max", value, view)
    return value


def slices(g: Graph, nodes: int) -> str:
    """A stack that is taken apart again, as unrolled loops do."""
    count = nodes // 3
    stack = g.node("Concat", *(g.node("Mul", "x", g.weights(4)) for _ in range(count)), axis=0)
    value = "x"
    for row in range(count):
        value = g.node("Max", value, g.node("Slice", stack, g.constant([row]), g.constant([row + 1])))
    return value


GRAPHS: dict[str, Callable[[Graph, int], str]] = {
    make.__name__: make for make in (chain, diamonds, layers, wide, skips, views, slices)
}


def run(folder: Path, *options: str) -> tuple[Any, float, float]:
    """The output, the processor's seconds, and the peak of memory in MB."""
    command = [str(PROGRAM), "run", "model.onnx", "-i", "x.npy", "-o", "y.npy", "--no-cache", *options]
    process = subprocess.Popen([*command, "--no-spin"], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"warpweld ended with status {os.waitstatus_to_exitcode(status)}")
    return np.load(folder / "y.npy"), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def check_growth(name: str, folder: Path) -> bool:
    np.save(folder / "x.npy", np.random.default_rng(1).uniform(-1, 1, SHAPE).astype(np.float32))
    times = []
    for nodes in (10_000, 100_000):
        graph = Graph()
        graph.save(GRAPHS[name](graph, nodes), folder / "model.onnx")
        result, seconds, megabytes = run(folder)
        np.testing.assert_allclose(result, run(folder, "--target", "ref")[0], rtol=1e-3, atol=1e-3)
        times.append(seconds)
        ratio = f", {times[1] / times[0]:.1f} times as long, in {megabytes:.0f} MB" if len(times) > 1 else ""
        print(f"{name:8} {nodes:7,} nodes: {seconds:5.2f} s{ratio}", flush=True)
    return times[1] / times[0] <= WORST_RATIO


def check_large(folder: Path) -> bool:
    """A matrix of 2.4 GB and one of 0.6 GB after it, in one file of external data."""
    random = np.random.default_rng(0)
    value = random.uniform(-1, 1, (2, 16384)).astype(np.float32)
    np.save(folder / "x.npy", value)
    graph = Graph()
    graph.proto.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, value.shape))
    name = "x"
    with (folder / "weights").open("wb") as file:
        for columns in (36864, 4096):
            weights = graph.proto.initializer.add(name=f"w{columns}", data_type=1, data_location=1)
            weights.dims.extend([value.shape[1], columns])
            weights.external_data.add(key="location", value="weights")
            weights.external_data.add(key="offset", value=str(file.tell()))
            product = np.zeros((2, columns))
            for first in range(0, value.shape[1], 1024):
                rows = (random.random((1024, columns), np.float32) - 0.5) / 64
                rows.tofile(file)
                product += value[:, first : first + 1024] @ rows
            value, name = product.astype(np.float32), graph.node("MatMul", name, weights.name)
    graph.save(name, folder / "model.onnx")
    result, seconds, megabytes = run(folder)
    error = np.abs(result - value).max() / np.abs(value).max()
    print(f"large    3.0 GB of weights: {seconds:.2f} s, {megabytes:.0f} MB, relative error {error:.1e}")
    return bool(error < 1e-4)


def main() -> int:
    checks = [*GRAPHS, "large"]
    parser = argparse.ArgumentParser(prog="./dev stress", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"{', '.join(checks)} (default: all)")
    chosen = parser.parse_args().checks or checks
    if unknown := set(chosen) - set(checks):
        parser.error(f"there is no check {unknown.pop()}")
    failed = []
    for name in chosen:
        with tempfile.TemporaryDirectory(dir=PROGRAM.parents[1]) as folder:
            if not (check_large(Path(folder)) if name == "large" else check_growth(name, Path(folder))):
                failed.append(name)
    print(f"failed: {', '.join(failed)}" if failed else "passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
