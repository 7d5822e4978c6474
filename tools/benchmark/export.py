"""Writes workloads as ONNX test folders, whose stored outputs are PyTorch's. Runs in the peers' environment.

usage: python -m benchmark.export FOLDER NAME...
A NAME is a workload, a family, or one of SETS. Prints the chosen workloads as JSON.
"""

from __future__ import annotations

import contextlib
import json
import shutil
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

import onnx
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode, conv_flop_count

from benchmark.graphs import Workload
from benchmark.pictures import PICTURES
from benchmark.records import Task
from benchmark.regions import REGIONS
from benchmark.suite import SUITE
from benchmark.sweep import SWEEP

SETS = {"suite": SUITE, "sweep": SWEEP, "regions": REGIONS, "pictures": PICTURES}
WORKLOADS = SUITE | SWEEP | REGIONS | PICTURES


def select(words: list[str]) -> list[str]:
    groups = {name: [name] for name in WORKLOADS} | {name: list(members) for name, members in SETS.items()}
    for prefix, workloads in (("", SUITE | REGIONS | PICTURES), ("sweep-", SWEEP)):
        for name, workload in workloads.items():
            groups.setdefault(prefix + workload.family, []).append(name)
    for word in words:
        if word not in groups:
            sys.exit(f"error: there is no workload {word!r}; choose from {', '.join(groups)}")
    return list(dict.fromkeys(name for word in words for name in groups[word]))


def write(workload: Workload, folder: Path) -> None:
    """The folder appears only when it is complete."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    data = partial / "test_data_set_0"
    data.mkdir(parents=True)
    module, inputs = workload.instantiate()
    names = [f"x{i}" for i in range(len(inputs))]
    with torch.no_grad():
        expected = module(*inputs)
    torch.onnx.export(
        module, inputs, str(partial / "model.onnx"), input_names=names, output_names=["y"],
        opset_version=20, dynamo=workload.dynamo, verbose=False,
    )  # fmt: skip
    for i, (name, x) in enumerate(zip(names, inputs, strict=True)):
        onnx.save_tensor(onnx.numpy_helper.from_array(x.numpy(), name), data / f"input_{i}.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(expected.numpy(), "y"), data / "output_0.pb")
    partial.rename(folder)


def least_conv_flops(
    x: list[int], weight: list[int], _bias: object, stride: list[int], _padding: object, dilation: list[int],
    transposed: bool, *_: object, out_shape: list[int],
) -> int:  # fmt: skip
    """Winograd's F(4x4, 3x3) needs a quarter of the products of a dense 3x3 conv with stride 1."""
    direct = conv_flop_count(x, weight, out_shape, transposed)
    suits_winograd = list(weight[2:]) == [3, 3] and {*stride, *dilation} == {1} and weight[1] == x[1]
    return direct // 4 if suits_winograd else direct


def count_flops(workload: Workload) -> int:
    """Of the convolutions and matrix products. PyTorch's fused attention would hide some."""
    module, inputs = workload.instantiate()
    torch.backends.mha.set_fastpath_enabled(False)
    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.convolution: least_conv_flops})
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter:
        module(*inputs)
    return counter.get_total_flops()


def least_traffic(workload: Workload, folder: Path) -> int:
    """The bytes of the weights, the inputs and the output."""
    sizes = {file.name: file.stat().st_size for file in [*folder.glob("model.onnx*"), *folder.glob("*/*.pb")]}
    if workload.sparse:
        sizes["input_0.pb"] = sizes["output_0.pb"]
    return sum(sizes.values())


def prepare(name: str, folder: Path) -> Task:
    workload = WORKLOADS[name]
    if not folder.exists():
        print(f"exporting {name}")
        write(workload, folder)
    flops = folder / "flops"
    if not flops.exists():
        flops.write_text(str(count_flops(workload) if workload.family == "model" else workload.flops))
    return Task(name, workload.family, int(flops.read_text()), least_traffic(workload, folder), workload.ties)


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    with contextlib.redirect_stdout(sys.stderr):
        tasks = [prepare(name, Path(sys.argv[1], name)) for name in select(sys.argv[2:])]
    print(json.dumps([asdict(task) for task in tasks]))
