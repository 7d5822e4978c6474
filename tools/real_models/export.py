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
import transformers
from huggingface_hub import hf_hub_download

from real_models.networks import NETWORKS

SENTENCES = ["A warp moves each pixel along the flow.", "Resize, then crop.", "The depth of a convolution"]


def write_minilm(folder: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    for number, text in enumerate([SENTENCES, [" ".join(SENTENCES * 5)]]):
        tokens = tokenizer(text, padding=True, return_tensors="np", return_token_type_ids=True)
        np.savez(folder / f"inputs_{number}.npz", **tokens)


def write_network(name: str, dynamo: bool, folder: Path) -> None:
    torch.manual_seed(0)
    network = NETWORKS[name]
    module, sets = network.build().eval(), network.inputs()
    names = [f"x{i}" for i in range(len(sets[0]))]
    symbolic: dict[str, Any] = {"dynamic_axes": dict.fromkeys(names, network.axes)}
    if dynamo:
        shapes = torch.export.ShapesCollection()
        for tensor in sets[0]:
            shapes[tensor] = dict.fromkeys(network.axes, torch.export.Dim.DYNAMIC)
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
    """The folder's name is the model's and its exporter's. It appears only when it is complete."""
    name, _, exporter = folder.name.partition("-")
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    if name == "minilm":
        write_minilm(partial)
    else:
        write_network(name, exporter == "dynamo", partial)
    partial.rename(folder)


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    write(Path(sys.argv[1]))
