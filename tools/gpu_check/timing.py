"""Times the workloads on Warpweld, PyTorch and torch.compile, with tensors that stay on the device."""

from __future__ import annotations

import contextlib
import io
import multiprocessing
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch

from benchmark.export import WORKLOADS, least_traffic, select, write
from benchmark.runner import EngineError, difference, json_from
from gpu_check.setting import TOP, Setting


@dataclass
class Row:
    name: str
    traffic_bytes: int = 0
    warpweld_ms: float | None = None
    eager_ms: float | None = None
    compiled_ms: float | None = None
    failure: str = ""


def runs_of(setting: Setting) -> int:
    return 1 if setting.emulate else 30


def device_of(setting: Setting) -> str:
    """PyTorch calls AMD's GPUs "cuda" too."""
    return "cpu" if setting.emulate else "cuda"


def median_ms(run: Callable[[], object], setting: Setting) -> float:
    """Between device events, or by the clock if there is no device."""

    def once() -> float:
        if setting.emulate:
            begin = time.perf_counter()
            run()
            return (time.perf_counter() - begin) * 1e3
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    warm_up = 1 + runs_of(setting) // 10
    return statistics.median([once() for _ in range(warm_up + runs_of(setting))][warm_up:])


def copy_bandwidth(setting: Setting) -> float:
    """Bytes read and written in a second, by a copy that is larger than any cache."""
    source = torch.zeros(1 << 26, device=device_of(setting))
    target = torch.empty_like(source)
    return float(2 * source.nbytes / median_ms(lambda: target.copy_(source), setting) * 1e3)


def time_pytorch(name: str, setting: Setting, compiled: bool) -> float:
    warnings.filterwarnings("ignore")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = setting.tf32
    device = device_of(setting)
    module, inputs = WORKLOADS[name].instantiate()
    module, tensors = module.to(device), [x.to(device) for x in inputs]
    function = torch.compile(module) if compiled else module
    with torch.device(device), torch.no_grad():
        return median_ms(lambda: function(*tensors), setting)


def time_warpweld(row: Row, setting: Setting, scratch: Path) -> None:
    """The sum of the kernels' times between device events, if the output is PyTorch's."""
    workload, folder, output = WORKLOADS[row.name], scratch / row.name, scratch / "output.npy"
    with contextlib.redirect_stdout(io.StringIO()):
        write(workload, folder)
    row.traffic_bytes = least_traffic(workload, folder)
    flags: list[object] = [folder, *setting.flags, "--json"]
    program, environment = TOP / "bin/warpweld", setting.environment()
    json_from([program, "run", *flags, "-o", output], environment)
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
    if fault := difference(np.load(output), expected, workload.ties):
        raise EngineError(fault)
    flags += ["--precision", "tf32"] if setting.tf32 else []
    report = json_from([program, "bench", *flags, "--profile", "--runs", runs_of(setting)], environment)
    row.warpweld_ms = sum(kernel["median_ms"] for kernel in report["profile"])


def time_compiled(rows: list[Row], setting: Setting, deadline: float) -> None:
    """In a process that can be stopped, since torch.compile may take a minute on one network."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for row in rows:
            pending = pool.apply_async(time_pytorch, (row.name, setting, True))
            try:
                row.compiled_ms = pending.get(max(deadline - time.monotonic(), 0))
            except multiprocessing.TimeoutError:
                print(f"time ran out before torch.compile had done {row.name}; --minutes gives it more")
                return
            except Exception as error:
                print(f"torch.compile failed on {row.name}: {str(error).strip()[:200]}")


def print_table(rows: list[Row], bandwidth: float) -> None:
    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    line = "{:<22} {:>11} {:>9} {:>7} {:>11} {:>7} {:>10}"
    print(line.format("workload", "Warpweld ms", "eager ms", "ratio", "compile ms", "ratio", "bandwidth"))
    for row in rows:
        ours = row.warpweld_ms
        cells = [cell(ours, "{:.3f}")]
        for theirs in (row.eager_ms, row.compiled_ms):
            cells += [cell(theirs, "{:.3f}"), cell(theirs / ours if theirs and ours else None, "{:.2f}x")]
        share = row.traffic_bytes / ours * 1e3 / bandwidth if ours else None
        print(line.format(row.name, *cells, cell(share, "{:.0%}")), row.failure)


def time_workloads(words: list[str], setting: Setting, deadline: float) -> bool:
    """Whether Warpweld ran every workload, rightly."""
    warnings.filterwarnings("ignore")
    if not setting.emulate and not torch.cuda.is_available():
        print("error: PyTorch finds no GPU")
        return False
    bandwidth = copy_bandwidth(setting)
    card = (
        "emulated, so these times say nothing of a GPU" if setting.emulate else torch.cuda.get_device_name()
    )
    print(f"{card}; PyTorch {torch.__version__}; a copy moves {bandwidth / 1e9:.0f} GB/s", flush=True)
    rows = [Row(name) for name in select(words)]
    for row in rows:
        if time.monotonic() > deadline:
            row.failure = "not reached: --minutes gives more time"
            continue
        print(f"timing {row.name}", flush=True)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                time_warpweld(row, setting, Path(scratch))
        except EngineError as error:
            row.failure = f"FAILED: {error}"
        row.eager_ms = time_pytorch(row.name, setting, compiled=False)
    time_compiled(rows, setting, deadline)
    print_table(rows, bandwidth)
    return not any(row.failure for row in rows)
