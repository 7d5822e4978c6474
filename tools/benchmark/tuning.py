"""Tunes the suite, and times it with the default and the tuned schedules. Runs in the peers' environment.

usage: python -m benchmark.tuning FOLDER THREADS SECONDS [NAME...]
A NAME is a workload or a family. Prints the results as Markdown.
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark import engines
from benchmark.export import WORKLOADS
from benchmark.provider import exported
from benchmark.report import figure, table
from benchmark.runner import difference
from benchmark.service import in_new_process

TURNS = 25


@dataclass(frozen=True)
class Result:
    default_ms: float
    tuned_ms: float
    tuned_kernels: int
    tuning_seconds: float


def best_in_short_turns(runs: list[engines.Run], inputs: list[Any], seconds: float) -> list[float]:
    """Each program's fastest milliseconds. Gains of a few percent need more turns than engines get."""
    turns = [
        [min(engines.times_of(run, inputs, seconds / TURNS, fewest=2)) for run in runs] for _ in range(TURNS)
    ]
    return [min(times) * 1e3 for times in zip(*turns, strict=True)]


def measure(folder: Path, threads: int, seconds: float) -> Result:
    """The times are of new programs, and not those that the tuner chose by. A wrong output is an error."""
    import warpweld

    inputs = engines.tensors_in(folder, "input")
    (expected,) = engines.tensors_in(folder, "output")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        start = time.perf_counter()
        report = warpweld.tune(folder / "model.onnx", inputs, threads=threads)
        took = time.perf_counter() - start
        runs = [engines.warpweld(folder, threads, tuned=tuned)[1]() for tuned in (False, True)]
    if problem := difference(runs[1](inputs), expected, WORKLOADS[folder.name].ties):
        raise RuntimeError(f"{folder.name} is wrong after tuning: {problem}")
    default_ms, tuned_ms = best_in_short_turns(runs, inputs, seconds)
    return Result(default_ms, tuned_ms, sum(code.tuned_kernels for code in report.code), took)


def main(workloads: Path, threads: int, seconds: float, words: list[str]) -> None:
    rows, gains = [], []
    for folder in exported(workloads, words or ["suite"]):
        result = in_new_process(measure, folder, threads, seconds)
        gains.append(result.default_ms / result.tuned_ms)
        times = [figure(result.default_ms), figure(result.tuned_ms), f"{gains[-1]:.2f}"]
        rows.append([folder.name, *times, str(result.tuned_kernels), f"{result.tuning_seconds:.0f}"])
        print(*rows[-1], file=sys.stderr)
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(gains):.2f}", "", ""])
    print(table(["fastest ms", "default", "tuned", "speed-up", "kernels changed", "seconds to tune"], rows))


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
