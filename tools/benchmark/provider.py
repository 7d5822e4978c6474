"""Times the suite directly and through ONNX Runtime's provider. Runs in the peers' environment.

usage: python -m benchmark.provider FOLDER THREADS SECONDS [NAME...]
A NAME is a workload or a family. Prints the results as Markdown.
"""

from __future__ import annotations

import statistics
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

from benchmark import engines
from benchmark.export import WORKLOADS, select, write
from benchmark.report import figure, table
from benchmark.runner import difference
from benchmark.service import in_new_process
from benchmark.turns import WARM_UP_SECONDS, best_times


def export_by_name(folder: Path) -> None:
    write(WORKLOADS[folder.name], folder)


def exported(workloads: Path, words: list[str]) -> list[Path]:
    folders = [workloads / name for name in select(words)]
    for folder in folders:
        if not folder.exists():
            print(f"exporting {folder.name}", file=sys.stderr)
            in_new_process(export_by_name, folder)
    return folders


def checked_times(folder: Path, loaders: Mapping[str, engines.Engine], seconds: float) -> dict[str, float]:
    """Each engine's milliseconds, in turns. A wrong output is an error."""
    inputs = engines.tensors_in(folder, "input")
    (expected,) = engines.tensors_in(folder, "output")
    runs = {title: load() for title, (_, load) in loaders.items()}
    for title, run in runs.items():
        if problem := difference(run(inputs), expected, WORKLOADS[folder.name].ties):
            raise RuntimeError(f"{title} is wrong on {folder.name}: {problem}")
        engines.times_of(run, inputs, WARM_UP_SECONDS, fewest=1)
    return best_times(runs, inputs, seconds)


def measure(folder: Path, threads: int, seconds: float) -> dict[str, float]:
    loaders = {
        "direct": engines.warpweld(folder, threads),
        "provider": engines.onnxruntime(folder, threads, on_warpweld=True),
    }
    return checked_times(folder, loaders, seconds)


def main(workloads: Path, threads: int, seconds: float, words: list[str]) -> None:
    rows, shares = [], []
    for folder in exported(workloads, words or ["suite"]):
        times = in_new_process(measure, folder, threads, seconds)
        shares.append(times["direct"] / times["provider"])
        rows.append([folder.name, *map(figure, times.values()), f"{shares[-1]:.2f}"])
        print(*rows[-1], file=sys.stderr)
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(shares):.2f}"])
    print(table(["median ms", "direct", "through the provider", "share of the speed"], rows))


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
