"""Writes a model as a folder with `model.onnx` and `inputs_N.npz`, or with `refused` if its exporter fails.

usage: python -m real_models.export FOLDER
"""

from __future__ import annotations

import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from real_models.networks import NETWORKS
from real_models.published import PUBLISHED


def write_network(name: str, dynamo: bool, folder: Path) -> None:
    torch.manual_seed(0)
    network = NETWORKS[name]
    module, sets = network.build().eval(), network.inputs()
    names = [f"x{i}" for i in range(len(sets[0]))]
    axes = [network.axes, *(network.later_axes or [network.axes] * (len(names) - 1))]
    symbolic: dict[str, Any] = {"dynamic_axes": dict(zip(names, axes, strict=True))}
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for tensor, own in zip(sets[0], axes, strict=True):
            shapes[tensor] = dict.fromkeys(own, torch.export.Dim.DYNAMIC)
        symbolic = {"dynamic_shapes": shapes.dynamic_shapes(module, sets[0])}
    try:
        torch.onnx.export(
            module, sets[0], folder / "model.onnx", input_names=names, opset_version=20, dynamo=dynamo,
            verbose=False, **symbolic,
        )  # fmt: skip
    except (RuntimeError, torch.onnx.OnnxExporterError) as error:
        (folder / "refused").write_text(str(error.__cause__ or error))
    for number, tensors in enumerate(sets):
        arrays = {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)}
        np.savez(folder / f"inputs_{number}.npz", **arrays)


def write(folder: Path) -> None:
    """The folder's name is the model's and its form's. It appears only when it is complete."""
    name, _, exporter = folder.name.partition("-")
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    if folder.name in PUBLISHED:
        for number, feed in enumerate(PUBLISHED[folder.name](partial)):
            np.savez(partial / f"inputs_{number}.npz", **feed)
    else:
        write_network(name, exporter == "dynamo", partial)
    partial.rename(folder)


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    write(Path(sys.argv[1]).resolve())
