"""How each engine loads and runs a workload. Runs in the peers' environment.

usage: python -m benchmark.engines ENGINE FOLDER THREADS
Prints, as JSON, the Cost of one engine that has a fresh process to itself.
"""

from __future__ import annotations

import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import onnx

from benchmark.records import WARPWELD, Cost

# From the inputs, in order, to the output.
Run = Callable[[list[Any]], Any]
# An engine's version, and a function that loads the model. Importing the engine is not timed.
Engine = tuple[str, Callable[[], Run]]


def warpweld(
    folder: Path, threads: int, precision: Literal["f32", "bf16"] = "f32", tuned: bool = False
) -> Engine:
    import warpweld

    def load() -> Run:
        disabled = [] if tuned else ["tuning"]
        program = warpweld.compile(
            folder / "model.onnx", threads=threads, precision=precision, disabled_passes=disabled
        )
        return lambda inputs: program.run(inputs)["y"]

    return warpweld.__version__, load


def onnxruntime(folder: Path, threads: int, on_warpweld: bool = False) -> Engine:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    ort.disable_telemetry_events()

    def load() -> Run:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        if on_warpweld:
            import warpweld

            warpweld.provider.add_to(options)
        providers = None if on_warpweld else ["CPUExecutionProvider"]
        session = ort.InferenceSession(folder / "model.onnx", options, providers, enable_fallback=0)
        names = [declared.name for declared in session.get_inputs()]
        return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]

    return ort.__version__, load


def openvino(folder: Path, threads: int, precision: str = "f32") -> Engine:
    # Without its telemetry package, OpenVINO sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    def load() -> Run:
        # Left to itself, OpenVINO computes in bfloat16 where the processor has it.
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": precision,
        }
        request = ov.Core().compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
        return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return ov.__version__.split("-")[0], load


def pytorch(folder: Path, threads: int, backend: str | None = None) -> Engine:
    import torch

    from benchmark.export import WORKLOADS

    torch.set_num_threads(threads)
    module = WORKLOADS[folder.name].instantiate()[0]

    def load() -> Run:
        if backend == "warpweld":
            import warpweld.torch

            # A graph that ran in PyTorch would be timed as Warpweld's.
            warnings.filterwarnings("error", "a graph runs in PyTorch", warpweld.WarpweldWarning)
        function = torch.compile(module, backend=backend) if backend else module
        return torch.inference_mode()(lambda inputs: function(*map(torch.from_numpy, inputs)).numpy())

    return torch.__version__, load


def opencv(folder: Path, threads: int) -> Engine:
    import cv2

    from benchmark.export import WORKLOADS

    cv2.setNumThreads(threads)

    def load() -> Run:
        prepare = WORKLOADS[folder.name].opencv
        if prepare is None:
            raise LookupError("OpenCV has no call for it")
        call = prepare()
        return lambda inputs: call(inputs[0][0])

    return cv2.__version__, load


ENGINES: dict[str, Callable[[Path, int], Engine]] = {
    WARPWELD: warpweld,
    "onnxruntime": onnxruntime,
    "openvino": openvino,
    "pytorch": pytorch,
    "opencv": opencv,
    "torch.compile": lambda folder, threads: pytorch(folder, threads, "inductor"),
}


def memory_bytes(key: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(key))
    return int(line.split()[1]) * 1024


def times_of(run: Run, inputs: list[Any], seconds: float, fewest: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < end:
        start = time.perf_counter()
        run(inputs)
        times.append(time.perf_counter() - start)
    return times


def tensors_in(folder: Path, role: str, request: int = 0) -> list[Any]:
    """The inputs or the outputs of one of a test folder's data sets."""
    files = folder.glob(f"test_data_set_{request}/{role}_*.pb")
    in_order = sorted(files, key=lambda file: int(file.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)).copy() for file in in_order]


def cost_of(engine: str, folder: Path, threads: int) -> Cost:
    interpreter_bytes = memory_bytes("VmRSS")
    inputs = tensors_in(folder, "input")
    _, load = ENGINES[engine](folder, threads)
    Path("/proc/self/clear_refs").write_text("5")  # The peak so far was the harness's.
    start = time.perf_counter()
    run = load()
    load_seconds = time.perf_counter() - start
    times_of(run, inputs, 0, fewest=2)
    return Cost(load_ms=load_seconds * 1e3, peak_memory_bytes=memory_bytes("VmHWM") - interpreter_bytes)


if __name__ == "__main__":
    engine, folder, threads = sys.argv[1:]
    print(json.dumps(asdict(cost_of(engine, Path(folder), int(threads)))))
