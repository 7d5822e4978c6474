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

from benchmark import engines
from benchmark.provider import checked_times, exported
from benchmark.report import figure, table
from benchmark.service import in_new_process


@dataclass(frozen=True)
class Result:
    default_ms: float
    tuned_ms: float
    tuned_kernels: int
    tuning_seconds: float


def measure(folder: Path, threads: int, seconds: float) -> Result:
    """The times are of new programs, and not those that the tuner chose by."""
    import warpweld

    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        start = time.perf_counter()
        report = warpweld.tune(folder / "model.onnx", engines.tensors_in(folder, "input"), threads=threads)
        took = time.perf_counter() - start
        loaders = {
            "default": engines.warpweld(folder, threads),
            "tuned": engines.warpweld(folder, threads, tuned=True),
        }
        times = checked_times(folder, loaders, seconds)
    return Result(times["default"], times["tuned"], sum(code.tuned_kernels for code in report.code), took)


def main(workloads: Path, threads: int, seconds: float, words: list[str]) -> None:
    rows, gains = [], []
    for folder in exported(workloads, words or ["suite"]):
        result = in_new_process(measure, folder, threads, seconds)
        gains.append(result.default_ms / result.tuned_ms)
        times = [figure(result.default_ms), figure(result.tuned_ms), f"{gains[-1]:.2f}"]
        rows.append([folder.name, *times, str(result.tuned_kernels), f"{result.tuning_seconds:.0f}"])
        print(*rows[-1], file=sys.stderr)
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(gains):.2f}", "", ""])
    print(table(["median ms", "default", "tuned", "speed-up", "kernels changed", "seconds to tune"], rows))


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
