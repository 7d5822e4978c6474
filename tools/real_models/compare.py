"""Runs each real model on Warpweld and on ONNX Runtime, at two shapes, and compares their outputs and times.

Runs in the peers' environment.

usage: python -m real_models.compare WARPWELD FOLDER THREADS NAME...
"""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.engines import times_of
from benchmark.report import describe_machine, figure, replace_section, table
from benchmark.runner import TOLERANCE, EngineError, difference, json_from
from real_models.__main__ import NAMES, ROOT

# These list what they found by falling score, so rounding may reorder their rows, or change the last few.
DETECTORS = ("rt_detr", "ssdlite", "mask_rcnn", "yolo")
LEAST_MATCHED = 0.95
# ONNX Runtime rounds every value to f16, the sampling grid included, so these are compared on average.
HALF_TOLERANCE = 5e-3
# A tie that flips one level spreads through a quantised network. So its mean distance from the float model's
# outputs is held to this many times ONNX Runtime's.
MOST_QUANTISED_ERROR = 1.5
# The engines take turns of three runs, and the best median of each counts.
TURNS = 2


def rows_of(outputs: list[Any]) -> Any:
    """A row for each detection, with all that is said of it. A mask is summed up by its mean."""
    if len(outputs) == 1:
        # One table has a column for each kind of number, and rows of zeros after the detections.
        rows = outputs[0].reshape(-1, outputs[0].shape[-1])
        return rows[rows.any(axis=1)] / np.maximum(1, np.abs(rows).max(axis=0))
    arrays = [x.mean(axis=(2, 3)) if x.ndim == 4 else x for x in outputs]
    count = arrays[0].size // arrays[0].shape[-1]
    return np.concatenate([x.reshape(count, -1) / max(1, np.abs(x).max()) for x in arrays], axis=1)


def compare(name: str, actual: list[Any], expected: list[Any]) -> str:
    """Empty if they agree."""
    if [x.shape for x in actual] != [x.shape for x in expected]:
        return f"the shapes are {[x.shape for x in actual]}, not {[x.shape for x in expected]}"
    if name.startswith(DETECTORS):
        if not expected[0].any():
            return "nothing was found, which proves nothing"
        theirs = rows_of(expected)
        matched = np.mean([np.abs(theirs - row).max(axis=1).min() <= TOLERANCE for row in rows_of(actual)])
        return "" if matched >= LEAST_MATCHED else f"only {matched:.0%} of the detections match"
    if expected[0].dtype == np.float16:
        error = np.abs(actual[0].astype(np.float32) - expected[0]).mean()
        return "" if error <= HALF_TOLERANCE else f"the mean error is {error:.3g}"
    return "; ".join(filter(None, (difference(a, e, 0) for a, e in zip(actual, expected, strict=True))))


def compare_quantised(actual: Any, expected: Any, exact: Any) -> str:
    ratio = np.abs(actual - exact).mean() / np.abs(expected - exact).mean()
    return "" if ratio <= MOST_QUANTISED_ERROR else f"its error is {ratio:.2f} times ONNX Runtime's"


def median_ms(run: Callable[[], Any]) -> float:
    return 1e3 * statistics.median(times_of(lambda _: run(), [], 0, fewest=3))


def session_for(model: Path, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_once(warpweld: str, model: Path, inputs: Path, count: int, threads: int) -> tuple[float, list[Any]]:
    """The seconds that compiling takes, and the model's `count` outputs."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, f"{i}.npy") for i in range(count)]
        options = ["--threads", threads, "--json", "--no-cache", *(f"-o{path}" for path in outputs)]
        report = json_from([warpweld, "run", model, "-i", inputs, *options])
        return report["compile_ms"] / 1e3, [np.load(path) for path in outputs]


def judge(warpweld: str, inputs: Path, actual: list[Any], expected: list[Any], threads: int) -> str:
    """Empty if the outputs agree. A folder may hold a second model, by which they are judged."""
    folder = inputs.parent
    if (exact := folder / "unquantised.onnx").exists():
        truth = session_for(exact, threads).run(None, dict(np.load(inputs)))
        return compare_quantised(actual[0], expected[0], truth[0])
    if (checked := folder / "checked.onnx").exists() and actual[0].shape == expected[0].shape:
        inputs = inputs.with_name(inputs.name.replace("inputs", "checked"))
        expected = session_for(checked, threads).run(None, dict(np.load(inputs)))
        actual = run_once(warpweld, checked, inputs, len(expected), threads)[1]
    return compare(folder.name, actual, expected)


def check(warpweld: str, folder: Path, threads: int) -> list[list[str]]:
    """A line of the table for each shape."""
    model = folder / "model.onnx"
    session = session_for(model, threads)
    lines = []
    for file in sorted(folder.glob("inputs_*.npz")):
        feed = dict(np.load(file))
        line = [folder.name, "x".join(map(str, next(iter(feed.values())).shape))]
        run = functools.partial(session.run, None, feed)
        expected = run()
        bench = [warpweld, "bench", model, "-i", file, "--threads", threads, "--json", "--runs", 3]
        try:
            seconds, actual = run_once(warpweld, model, file, len(expected), threads)
            turns = [(json_from(bench)["median_ms"], median_ms(run)) for _ in range(TURNS)]
            problem = judge(warpweld, file, actual, expected, threads)
        except EngineError as error:
            lines.append([*line, "", "", "", "", f"failed: {error}"])
            continue
        ours, theirs = map(min, zip(*turns, strict=True))
        times = [figure(seconds), figure(ours), figure(theirs), f"{theirs / ours:.2f}x"]
        lines.append([*line, *times, f"wrong: {problem}" if problem else "agrees"])
    return lines


def main(warpweld: str, home: Path, threads: int, names: list[str]) -> int:
    lines = []
    for name in names:
        folder = home / name
        if not folder.exists():
            print(f"exporting {name}", file=sys.stderr)
            subprocess.run(
                [sys.executable, "-m", "real_models.export", folder], stdout=sys.stderr, check=True
            )
        if (folder / "refused").exists():
            print(f"PyTorch cannot export {name}: see {folder / 'refused'}", file=sys.stderr)
            continue
        print(f"running {name}", file=sys.stderr)
        lines += check(warpweld, folder, threads)
    text = table(
        ["model", "input", "compile s", "Warpweld ms", "ONNX Runtime ms", "speed-up", "result"], lines
    )
    print(text)
    if names == NAMES:
        conditions = f"{describe_machine(threads)} ONNX Runtime {version('onnxruntime')}."
        replace_section(ROOT / "docs", "models", f"{conditions}\n\n{text}")
    return 0 if all(line[-1] == "agrees" for line in lines) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]))
