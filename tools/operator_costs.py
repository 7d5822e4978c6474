"""Times the composed operators beside ONNX Runtime, at an everyday size and at ten times that.

usage: ./dev exec python tools/operator_costs.py [WORD...]

An operator that is composed from other ops can read or compute far more than its definition does, which small
tests do not show. A WORD chooses the cases whose text has it. Exits with 1 if a result differs.
"""

from __future__ import annotations

import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime

import warpweld

# One node each. Its inputs are written in place:
#   float[2,3], uint8[2,3], bool[2]   random values; weights[2,3] are small floats
#   index9[2,3]                       int64 values below 9
#   boxes99[5]                        five boxes within 99 pixels
#   {1,2} or {0.5}                    a constant
# A number with a * after it grows tenfold. A number after the node is its count of outputs.
BOXES = "float[2,256,200,200], boxes200[100*], index2[100*]"
CASES = [
    f"RoiAlign<output_height=7,output_width=7>({BOXES})",
    f"RoiAlign<output_height=7,output_width=7,sampling_ratio=2>({BOXES})",
    f'RoiAlign<output_height=7,output_width=7,mode="max">({BOXES})',
    "Col2Im<strides=[32,32]>(float[1*,12288,225], {512,512}, {64,64})",
    "Col2Im<pads=[1,1,1,1]>(float[1*,288,16384], {128,128}, {3,3})",
    "Col2Im<strides=[16,16]>(float[1*,768,1024], {512,512}, {16,16})",
    "DeformConv<pads=[1,1,1,1]>(float[1,64,32*,64], float[64,64,3,3], float[1,18,32*,64])",
    "AffineGrid(float[1*,2,3], {1*,3,512,512})",
    "AveragePool<kernel_shape=[31,31],pads=[15,15,15,15]>(float[1,3,64*,256])",
    "AveragePool<kernel_shape=[3,3],strides=[2,2],ceil_mode=1>(float[1,64,112*,112])",
    "MaxPool<kernel_shape=[3,3],strides=[2,2]>(float[1,64,112*,112]) 2",
    "MaxPool<kernel_shape=[13,13],pads=[6,6,6,6]>(float[1,256,20*,20])",
    "LpPool<kernel_shape=[3,3],p=3>(float[1,32,56*,56])",
    "GlobalLpPool(float[1,256,56*,56])",
    "DFT(float[4,6400*,2])",
    "STFT(float[1,48000*,1], {160}, float[400])",
    "MaxUnpool<kernel_shape=[2,2],strides=[2,2]>(float[1,64,56*,56], index802816[1,64,56*,56])",
    "ConvTranspose<strides=[8,8]>(float[1,21,16*,64], float[21,21,16,16])",
    "ConvTranspose<strides=[256]>(float[1,514,100*], float[514,1,1024])",
    "LRN<size=5>(float[1,96,55*,55])",
    "InstanceNormalization(float[1,32,128*,128], float[32], float[32])",
    "GroupNormalization<num_groups=32>(float[1,320,64*,64], float[320], float[320])",
    "LayerNormalization(float[197,768*], float[768*])",
    "MeanVarianceNormalization(float[2,32,64*,64])",
    "LpNormalization<axis=1>(float[1,256,60*,80])",
    "LogSoftmax<axis=1>(float[1,21,256*,256])",
    "Hardmax(float[100,1000*])",
    "ArgMax<axis=1>(float[1,21,256*,256])",
    "ArgMax<axis=1>(float[1,50000*])",
    "ReduceLogSumExp(float[64,10000*], {1})",
    "CumSum(float[4,100000*], {1})",
    "CumSum(float[1,3,108*,1920], {2})",
    "TopK(float[1,25200*], {100}) 2",
    "TopK(float[1000*,1000], {5}) 2",
    "Unique(index1000[50000*]) 4",
    "NonZero(bool[480*,640])",
    "Compress<axis=0>(float[8400*,84], bool[8400*])",
    "NonMaxSuppression(boxes640[1,1000*], float[1,4,1000*], {100}, {0.5}, {0.9})",
    "Gather(float[30000*,384], index30000[128])",
    "GatherElements<axis=1>(float[8,1000*,64], index1000[8,300,64])",
    "GatherND(float[512,512,8], index512[10000*,2])",
    'ScatterElements<reduction="add">(float[1000,64], index1000[5000*,64], float[5000*,64])',
    'ScatterND<reduction="add">(float[512,512,8], index512[10000*,2], float[10000*,8])',
    "OneHot(index21[256*,256], {21}, {0.0,1.0})",
    "Trilu(float[8,128*,512])",
    "ReverseSequence(float[200*,8,256], index200[8])",
    "TensorScatter(float[1,8,1024*,64], float[1,8,1,64], index1000[1])",
    'Pad<mode="reflect">(float[1,32,128*,128], {0,0,4,4,0,0,4,4})',
    "Tile(float[1,3,64,64], {1*,4,4,4})",
    "DepthToSpace<blocksize=4>(float[1,48,128*,128])",
    "SpaceToDepth<blocksize=2>(float[1,3,320*,640])",
    "CenterCropPad<axes=[2,3]>(float[1*,3,512,512], {448,600})",
    'Einsum<equation="ij,jk,k->i">(float[256*,512], float[512,512], float[512])',
    'Einsum<equation="bchw,bcuv->bhwuv">(float[1,128,4*,40], float[1,128,30,40])',
    "Attention<is_causal=1>(float[1,8,128*,64], float[1,8,128*,64], float[1,8,128*,64])",
    "RotaryEmbedding(float[1,8,256*,64], float[1,256*,32], float[1,256*,32])",
    "Det(float[1000*,4,4])",
    "DFT(float[16*,1024,2])",
    "STFT(float[1,16000*,1], {160}, float[400])",
    "LSTM<hidden_size=128>(float[10*,1,64], weights[1,512,64], weights[1,512,128])",
    "GRU<hidden_size=128>(float[10*,1,64], weights[1,384,64], weights[1,384,128])",
    "NegativeLogLikelihoodLoss(float[1,21,128*,128], index21[1,128*,128])",
    "DynamicQuantizeLinear(float[128*,768]) 3",
    "MatMulInteger(uint8[128*,384], uint8[384,384])",
    "ConvInteger(uint8[1,32,28*,28], uint8[32,32,3,3])",
]
SCALAR_CONSTANTS = ("CumSum", "OneHot", "STFT")
INPUT = re.compile(r"\b(float|weights|uint8|bool|index|boxes)(\d*)\[([\d,]+)\]|\{([^}]*)\}")


def random_input(kind: str, limit: str, shape: list[int], random: np.random.Generator) -> Any:
    if kind == "index":
        return random.integers(0, int(limit), shape)
    if kind == "boxes":
        corners = np.sort(random.uniform(0, int(limit), [*shape, 2, 2]), axis=-2)
        return corners.reshape(*shape, 4).astype(np.float32)
    if kind in ("float", "weights"):
        return random.standard_normal(shape, np.float32) / (2 if kind == "float" else 20)
    return random.integers(0, 2 if kind == "bool" else 256, shape).astype(kind)


def model_and_inputs(case: str, growth: int) -> tuple[bytes, dict[str, Any]]:
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = {}
    constants: list[str] = []

    def name_input(match: re.Match[str]) -> str:
        kind, limit, shape, values = match.groups()
        name = f"x{len(inputs) + len(constants)}"
        if values is None:
            inputs[name] = random_input(kind, limit, [int(n) for n in shape.split(",")], random)
        else:
            count = values.count(",") + 1
            extent = "" if count == 1 and case.startswith(SCALAR_CONSTANTS) else f"[{count}]"
            constants.append(f"{'float' if '.' in values else 'int64'}{extent} {name} = {{{values}}}")
        return name

    sized = re.sub(r"(\d+)\*", lambda match: str(int(match[1]) * growth), case)
    node, _, count = INPUT.sub(name_input, sized).rpartition(")")
    outputs = ", ".join(f"y{i}" for i in range(int(count or 1)))
    signature = ", ".join(
        f"{x.dtype.name.replace('float32', 'float')}{list(x.shape)} {name}" for name, x in inputs.items()
    )
    # ONNX Runtime has kernels for some operators only in their older opsets.
    opset = 24 if case.startswith(("Attention", "RotaryEmbedding", "TensorScatter")) else 21
    text = f"""<ir_version: 10, opset_import: ["" : {opset}]>
        g ({signature}) => ({outputs}) <{", ".join(constants)}> {{ {outputs} = {node}) }}"""
    return onnx.parser.parse_model(text).SerializeToString(), inputs


def load(engine: str, model: bytes, inputs: dict[str, Any]) -> Callable[[], list[Any]]:
    if engine == "warpweld":
        program = warpweld.compile(model, cache=False)
        return lambda: list(program.run(inputs).values())
    onnxruntime.set_default_logger_severity(3)
    session = onnxruntime.InferenceSession(model)
    return lambda: session.run(None, inputs)


def megabytes(key: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) / 1024


def measure(engine: str, case: str, growth: int) -> tuple[str, float, list[Any]]:
    """Returns the table's cells, the best time of a run, and the outputs."""
    model, inputs = model_and_inputs(case, growth)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, start = megabytes("VmRSS"), time.perf_counter()
    run = load(engine, model, inputs)
    load_seconds = time.perf_counter() - start
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.2:
        start = time.perf_counter()
        outputs = run()
        times.append(time.perf_counter() - start)
    cells = f"{load_seconds:6.2f} {min(times) * 1e3:9.2f} {megabytes('VmHWM') - before:6.0f}"
    return cells, min(times), outputs


def agree(ours: Any, theirs: Any) -> bool:
    tolerance = 2e-3 * np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else 0
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=tolerance)


def main() -> int:
    print(f"{'':5}{'Warpweld':^23} {'ONNX Runtime':^23}\nsize{'  load s    run ms     MB' * 2}  ratio")
    all_agree = True
    for case in CASES:
        if sys.argv[1:] and not any(word in case for word in sys.argv[1:]):
            continue
        for growth in (1, 10):
            results = []
            for engine in ("warpweld", "onnxruntime"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                    results.append(child.submit(measure, engine, case, growth).result())
            (cells, seconds, ours), (their_cells, their_seconds, theirs) = results
            agrees = all(agree(a, b) for a, b in zip(ours, theirs, strict=True))
            all_agree &= agrees
            verdict = f"{seconds / their_seconds:6.2f}{'' if agrees else ' DIFFERS'}"
            print(f"{growth:3}x  {cells}  {their_cells} {verdict}  {case[:90]}", flush=True)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
