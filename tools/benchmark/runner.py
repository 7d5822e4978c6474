"""Starts the processes that measure the engines, and says what counts as a right output."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.records import WARPWELD, Cost, Task, Timing

# Of the largest expected value. A grid's rounding alone moves a 1080p sample by 0.0002 of a pixel.
TOLERANCE = 2e-3
# OpenCV rounds its weights and coordinates, and has filters of its own. This is the mean distance in levels.
OPENCV_TOLERANCE = 1.0
# NumPy's own threads would otherwise spin beside the engine's.
QUIET_NUMPY = {"OPENBLAS_NUM_THREADS": "1"}
# Has malloc keep what is freed, in huge pages, so that no peer pays page faults for its temporaries.
KEEP_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:glibc.malloc.hugetlb=1"
}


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
    error = np.abs(actual - expected.astype(np.float32))
    # A result that lies half way between two levels may round to either.
    allowed = 1 if expected.dtype == np.uint8 else TOLERANCE * np.abs(expected).max()
    bad = np.count_nonzero(~(error <= allowed))
    return (
        f"{bad} of {error.size} elements are off, by up to {error.max():.3g}"
        if bad > ties * error.size
        else ""
    )


def opencv_difference(actual: Any, expected: Any) -> str:
    mean = np.abs(actual.reshape(expected.shape) - expected.astype(np.float32)).mean()
    return f"it is {mean:.3g} levels off on average" if mean > OPENCV_TOLERANCE else ""


@dataclass(frozen=True)
class Runner:
    python: Path
    workloads: Path
    threads: int
    seconds: float

    def timings(self, engines: list[str], tasks: list[Task]) -> Iterator[dict[str, Timing]]:
        """For each task, as soon as it is timed."""
        folders = [self.workloads / task.name for task in tasks]
        command = [
            self.python,
            "-m",
            "benchmark.turns",
            self.threads,
            self.seconds,
            ",".join(engines),
            *folders,
        ]
        environment = os.environ | QUIET_NUMPY | KEEP_MEMORY
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment) as process:
            for line in process.stdout or []:
                yield {engine: Timing(**fields) for engine, fields in json.loads(line).items()}
        if process.returncode != 0:
            raise SystemExit("error: an engine crashed; --peers can leave it out")

    def cost(self, engine: str, task: Task) -> Cost:
        """Warpweld's first process compiles into an empty cache, and its second loads from that."""
        command = [self.python, "-m", "benchmark.engines", engine, self.workloads / task.name, self.threads]
        if engine != WARPWELD:
            return Cost(**json_from(command, QUIET_NUMPY))
        with tempfile.TemporaryDirectory() as cache:
            cold, cached = (
                Cost(**json_from(command, QUIET_NUMPY | {"XDG_CACHE_HOME": cache})) for _ in range(2)
            )
        return Cost(cold.load_ms, cached.load_ms, cached.peak_memory_bytes)
