"""Times networks in int8, bf16 and fp16, and measures their errors. Runs in the peers' environment.

usage: python -m benchmark.precision FOLDER THREADS SECONDS [NAME...]
A NAME is a workload or a family. Prints the results as Markdown.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark import engines
from benchmark.precision_workloads import REDUCED, export
from benchmark.report import figure, table
from benchmark.service import in_new_process
from benchmark.turns import WARM_UP_SECONDS, best_times

# A peer counts if its error is at most this many times Warpweld's.
SAME_ORDER = 10


@dataclass(frozen=True)
class Result:
    milliseconds: float
    error: float  # the root mean square of the distance from the f32 values, over that of the values


def contenders(family: str, folder: Path, threads: int) -> dict[str, engines.Engine]:
    """Warpweld first, and then what it is compared with."""
    if family == "int8":
        return {
            "Warpweld": engines.warpweld(folder, threads),
            "ONNX Runtime": engines.onnxruntime(folder, threads),
            "OpenVINO": engines.openvino(folder, threads),
            "OpenVINO with bf16": engines.openvino(folder, threads, "bf16"),
        }
    if family == "bf16":
        return {
            "Warpweld": engines.warpweld(folder, threads, "bf16"),
            "OpenVINO": engines.openvino(folder, threads, "bf16"),
        }
    return {
        "fp16 file": engines.warpweld(folder, threads),
        "f32 file": engines.warpweld(folder / "f32", threads),
    }


def measure(folder: Path, threads: int, seconds: float) -> dict[str, Result | None]:
    """A peer that cannot load the file has no result."""
    inputs = engines.tensors_in(folder, "input")
    (expected,) = engines.tensors_in(folder, "output")
    loaders = contenders(REDUCED[folder.name].family, folder, threads)
    runs, errors = {}, {}
    for title, (_, load) in loaders.items():
        try:
            runs[title] = load()
        except RuntimeError:
            if not title.startswith("OpenVINO"):
                raise
            continue
        engines.times_of(runs[title], inputs, WARM_UP_SECONDS, fewest=1)
        errors[title] = float(np.linalg.norm(runs[title](inputs) - expected) / np.linalg.norm(expected))
    times = best_times(runs, inputs, seconds)
    return {title: Result(times[title], errors[title]) if title in runs else None for title in loaders}


def saved_share(folder: Path) -> float:
    """The size of the saved program over that of the ONNX file."""
    import warpweld

    inputs = engines.tensors_in(folder, "input")
    program = warpweld.compile(folder / "model.onnx", shapes={f"x{i}": x.shape for i, x in enumerate(inputs)})
    with tempfile.TemporaryDirectory() as scratch:
        program.save(Path(scratch, "model.ww"))
        return Path(scratch, "model.ww").stat().st_size / (folder / "model.onnx").stat().st_size


def speedup(family: str, results: dict[str, Result | None]) -> float:
    ours, *others = filter(None, results.values())
    alike = [other for other in others if family != "int8" or other.error <= SAME_ORDER * ours.error]
    return min(other.milliseconds for other in alike) / ours.milliseconds


def family_table(family: str, folders: list[Path], threads: int, seconds: float) -> str:
    rows, speedups = [], []
    for folder in folders:
        print(f"timing {folder.name}", file=sys.stderr)
        results = in_new_process(measure, folder, threads, seconds)
        speedups.append(speedup(family, results))
        cells = [
            f"{figure(one.milliseconds)} ({one.error:.1e})" if one else "refused" for one in results.values()
        ]
        size = [] if family == "bf16" else [f"{in_new_process(saved_share, folder):.2f}"]
        rows.append([folder.name, *cells, f"{speedups[-1]:.2f}x", *size])
    header = [f"{family}: ms (error)", *results, "speed-up", *[".ww over .onnx"] * len(size)]
    mean = f"{statistics.geometric_mean(speedups):.2f}x"
    return table(header, [*rows, ["geometric mean", *[""] * len(results), mean, *[""] * len(size)]])


def export_by_name(folder: Path) -> None:
    export(REDUCED[folder.name], folder)


def main(workloads: Path, threads: int, seconds: float, words: list[str]) -> None:
    if unknown := set(words) - set(REDUCED) - {one.family for one in REDUCED.values()}:
        sys.exit(f"error: there is no workload {unknown.pop()!r}; choose from {', '.join(REDUCED)}")
    families: dict[str, list[Path]] = {}
    for name, workload in REDUCED.items():
        if words and name not in words and workload.family not in words:
            continue
        if not (workloads / name).exists():
            print(f"exporting {name}", file=sys.stderr)
            in_new_process(export_by_name, workloads / name)
        families.setdefault(workload.family, []).append(workloads / name)
    if "bf16" in families and "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        print("This processor lacks AVX512-BF16, so bf16 was not timed.\n")
        del families["bf16"]
    for family, folders in families.items():
        print(family_table(family, folders, threads, seconds), end="\n\n")


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
