"""Times `torch.compile` with Warpweld, with Inductor, and eager PyTorch. Runs in the peers' environment.

usage: python -m benchmark.torch_compile FOLDER THREADS SECONDS [NAME...]
A NAME is a workload or a family. Prints the results as Markdown.
"""

from __future__ import annotations

import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

from benchmark import engines
from benchmark.export import WORKLOADS
from benchmark.provider import checked_times, exported
from benchmark.report import FAMILIES, figure, table
from benchmark.service import in_new_process

BACKENDS = ("warpweld", "inductor")


def use_caches(folder: str) -> None:
    os.environ.update(XDG_CACHE_HOME=folder, TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor")


def first_call_seconds(backend: str, folder: Path, threads: int, caches: str) -> float:
    """From `torch.compile` to the first result."""
    use_caches(caches)
    inputs = engines.tensors_in(folder, "input")
    _, load = engines.pytorch(folder, threads, backend)
    start = time.perf_counter()
    load()(inputs)
    return time.perf_counter() - start


def measure(folder: Path, threads: int, seconds: float, caches: str) -> dict[str, float]:
    use_caches(caches)
    loaders = {backend or "eager": engines.pytorch(folder, threads, backend) for backend in (*BACKENDS, None)}
    return checked_times(folder, loaders, seconds)


def main(workloads: Path, threads: int, seconds: float, words: list[str]) -> None:
    rows: list[list[str]] = []
    speedups: dict[str, list[float]] = {}
    for folder in exported(workloads, words or ["sampling", "model"]):
        # The first calls fill empty caches, from which the timed process then loads.
        with tempfile.TemporaryDirectory() as caches:
            first = [in_new_process(first_call_seconds, name, folder, threads, caches) for name in BACKENDS]
            times = in_new_process(measure, folder, threads, seconds, caches)
        speedup = min(times["inductor"], times["eager"]) / times["warpweld"]
        speedups.setdefault(FAMILIES[WORKLOADS[folder.name].family], []).append(speedup)
        rows.append([folder.name, *map(figure, times.values()), f"{speedup:.2f}x", *map(figure, first)])
        print(*rows[-1], file=sys.stderr)
    speedups["All"] = [speedup for family in speedups.values() for speedup in family]
    for family, values in speedups.items():
        rows.append(
            [f"{family}: geometric mean", "", "", "", f"{statistics.geometric_mean(values):.2f}x", "", ""]
        )
    header = ["median ms", "Warpweld", "Inductor", "eager", "speed-up", "first call, s", "Inductor's, s"]
    print(table(header, rows))


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
