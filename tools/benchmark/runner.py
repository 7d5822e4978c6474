"""Starts each engine in a fresh process, and checks its output before its time counts."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmark.records import WARPWELD, Measurement, Task

# Of the largest expected value. A grid's rounding alone moves a 1080p sample by 0.0002 of a pixel.
TOLERANCE = 2e-3


class EngineError(Exception):
    pass


def json_from(command: list[object], environment: dict[str, str] | None = None) -> Any:
    try:
        result = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            text=True,
            timeout=900,
            env=os.environ | (environment or {}),
        )
    except subprocess.TimeoutExpired as error:
        raise EngineError("it took over 15 minutes") from error
    if result.returncode != 0:
        raise EngineError(" ".join(result.stderr.strip().splitlines()[-2:]) or f"status {result.returncode}")
    return json.loads(result.stdout[result.stdout.index("{") :])


def difference(actual: Any, expected: Any, ties: float) -> str:
    """Empty if every element agrees, but for a share of `ties`."""
    if actual.shape != expected.shape:
        return f"its shape is {actual.shape}, not {expected.shape}"
    error = np.abs(actual - expected)
    bad = np.count_nonzero(~(error <= TOLERANCE * np.abs(expected).max()))
    return (
        f"{bad} of {error.size} elements are off, by up to {error.max():.3g}"
        if bad > ties * error.size
        else ""
    )


@dataclass(frozen=True)
class Runner:
    warpweld: Path
    python: Path
    workloads: Path
    threads: int
    seconds: float

    def time_warpweld(self, folder: Path, output: Path) -> Measurement:
        """The first process compiles into an empty cache, and the second loads from it."""
        cache = {"XDG_CACHE_HOME": str(output.parent)}
        common = [folder, "--threads", self.threads, "--json"]
        cold = json_from([self.warpweld, "run", *common, "-o", output], cache)
        warm = json_from([self.warpweld, "bench", *common, "--seconds", self.seconds], cache)
        return Measurement(
            median_ms=warm["median_ms"],
            load_ms=warm["load_ms"] + cold["compile_ms"],
            cached_load_ms=warm["load_ms"] + warm["compile_ms"],
            peak_memory_bytes=warm["peak_memory_bytes"],
            version=subprocess.check_output([self.warpweld, "--version"], text=True).split()[-1],
        )

    def time_peer(self, engine: str, folder: Path, output: Path) -> Measurement:
        command = [self.python, "-m", "benchmark.peer", engine, folder, self.threads, self.seconds, output]
        # NumPy's own threads would otherwise spin beside the engine's.
        return Measurement(**json_from(command, {"OPENBLAS_NUM_THREADS": "1"}))

    def measure(self, engine: str, task: Task) -> Measurement:
        folder = self.workloads / task.name
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output.npy")
            try:
                result = (
                    self.time_warpweld(folder, output)
                    if engine == WARPWELD
                    else self.time_peer(engine, folder, output)
                )
            except EngineError as error:
                return Measurement(failure="failed", detail=str(error))
            expected = onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
            result.detail = difference(np.load(output), expected, task.ties)
        result.failure = "wrong" if result.detail else ""
        return result
