"""Times one peer on one workload, in a process of its own. Runs in the peers' environment.

usage: python -m benchmark.peer ENGINE FOLDER THREADS SECONDS OUTPUT.npy
Prints a Measurement as JSON.
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmark.records import Measurement

Run = Callable[[], Any]
# An engine's version, and a function that loads the model. Importing the engine is not timed.
Engine = tuple[str, Callable[[], Run]]


def onnxruntime(folder: Path, inputs: list[Any], threads: int) -> Engine:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    ort.disable_telemetry_events()

    def load() -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = ort.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
        feed = {declared.name: x for declared, x in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feed)[0]

    return ort.__version__, load


def openvino(folder: Path, inputs: list[Any], threads: int) -> Engine:
    # Without its telemetry package, OpenVINO sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    def load() -> Run:
        # Left to itself, OpenVINO computes in bfloat16 where the processor has it.
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        request = ov.Core().compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return ov.__version__.split("-")[0], load


def pytorch(folder: Path, inputs: list[Any], threads: int, compiled: bool = False) -> Engine:
    import torch

    from benchmark.export import WORKLOADS

    torch.set_num_threads(threads)
    module = WORKLOADS[folder.name].instantiate()[0]
    tensors = [torch.from_numpy(x) for x in inputs]

    def load() -> Run:
        function = torch.compile(module) if compiled else module
        return torch.inference_mode()(lambda: function(*tensors).numpy())

    return torch.__version__, load


ENGINES: dict[str, Callable[[Path, list[Any], int], Engine]] = {
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "pytorch": pytorch,
    "torch.compile": lambda folder, inputs, threads: pytorch(folder, inputs, threads, compiled=True),
}


def memory_bytes(key: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * 1024


def times_of(run: Run, seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def measure(engine: str, folder: Path, threads: int, seconds: float, output: Path) -> Measurement:
    interpreter_bytes = memory_bytes("VmRSS")
    files = sorted(folder.glob("test_data_set_0/input_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    inputs = [onnx.numpy_helper.to_array(onnx.load_tensor(file)).copy() for file in files]
    version, load = ENGINES[engine](folder, inputs, threads)
    Path("/proc/self/clear_refs").write_text("5")  # The peak so far was the harness's.

    start = time.perf_counter()
    run = load()
    load_seconds = time.perf_counter() - start
    times_of(run, min(seconds / 10, 0.1), fewest=2)
    median = statistics.median(times_of(run, seconds, fewest=3))
    peak = memory_bytes("VmHWM") - interpreter_bytes
    np.save(output, run())
    return Measurement(median * 1e3, load_seconds * 1e3, peak_memory_bytes=peak, version=version)


if __name__ == "__main__":
    engine, folder, threads, seconds, output = sys.argv[1:]
    print(json.dumps(asdict(measure(engine, Path(folder), int(threads), float(seconds), Path(output)))))
