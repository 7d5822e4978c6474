"""Networks in fewer bits than f32: quantised files, and f32 files that are run in bf16 or saved in fp16."""

from __future__ import annotations

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from torchvision import models

from benchmark.engines import tensors_in
from benchmark.export import write
from benchmark.graphs import Workload, image, network
from benchmark.service_workloads import text_encoder
from benchmark.suite import SUITE


@dataclass(frozen=True)
class Reduced:
    family: str  # "int8", "bf16" or "fp16"
    source: Workload
    form: str = ""  # of an int8 file: "qdq", "qoperator" or "dynamic"


RESNET18 = Workload("model", lambda: network(models.resnet18(), image(224, 224)))
MOBILENET_V2 = Workload("model", lambda: network(models.mobilenet_v2(), image(224, 224)))
ENCODER = Workload("model", lambda: (text_encoder(), (torch.randint(0, 8000, (1, 128)),)))
REDUCED = {
    "resnet50_qdq": Reduced("int8", SUITE["resnet50"], "qdq"),
    "mobilenet_v2_qdq": Reduced("int8", MOBILENET_V2, "qdq"),
    "resnet18_qoperator": Reduced("int8", RESNET18, "qoperator"),
    "encoder_dynamic_int8": Reduced("int8", ENCODER, "dynamic"),
    **{f"{name}_bf16": Reduced("bf16", one) for name, one in SUITE.items() if one.family == "model"},
    "resnet18_fp16": Reduced("fp16", RESNET18),
    "mobilenet_v2_fp16": Reduced("fp16", MOBILENET_V2),
    "encoder_fp16": Reduced("fp16", ENCODER),
}


class Calibration(quantization.CalibrationDataReader):
    """Calibrates on the inputs that the workload is run on."""

    def __init__(self, folder: Path) -> None:
        self.feeds = iter([{f"x{i}": x for i, x in enumerate(tensors_in(folder, "input"))}])

    def get_next(self) -> dict[str, Any] | None:
        return next(self.feeds, None)


def quantize(folder: Path, form: str) -> None:
    """Replaces the folder's model by what ONNX Runtime's quantiser makes of it."""
    logging.disable(logging.WARNING)
    model = folder / "model.onnx"
    quantization.quant_pre_process(model, model, skip_symbolic_shape=True)
    signed, unsigned = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(model, model, op_types_to_quantize=["MatMul"], weight_type=signed)
        return
    layout = quantization.QuantFormat.QDQ if form == "qdq" else quantization.QuantFormat.QOperator
    quantization.quantize_static(
        model,
        model,
        Calibration(folder),
        layout,
        per_channel=True,
        activation_type=unsigned,
        weight_type=signed,
    )


def export(workload: Reduced, folder: Path) -> None:
    """Writes a test folder whose stored output is PyTorch's in f32. An fp16 file has its twin in `f32/`."""
    partial = folder.with_name(folder.name + ".f32")
    shutil.rmtree(partial, ignore_errors=True)
    write(workload.source, partial)
    if workload.family == "int8":
        quantize(partial, workload.form)
    if workload.family == "fp16":
        (partial / "f32").mkdir()
        twin = (partial / "model.onnx").rename(partial / "f32/model.onnx")
        onnx.save(convert_float_to_float16(onnx.load(twin), keep_io_types=True), partial / "model.onnx")
    partial.rename(folder)
