"""Times all engines in one process, from Python and on the same arrays. Runs in the peers' environment.

usage: python -m benchmark.turns THREADS SECONDS ENGINE,... FOLDER...
Prints a line of JSON for each folder, with a Timing for each engine.

A shared machine's speed drifts by tens of percent within a minute. So the engines take short turns, and each
meets the same conditions.
"""

from __future__ import annotations

import json
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmark.engines import ENGINES, Run, tensors_in, times_of
from benchmark.export import WORKLOADS
from benchmark.records import Timing
from benchmark.runner import difference, opencv_difference

TURNS = 4
WARM_UP_SECONDS = 0.2
# The threads of the engine before spin for a while before they sleep.
PAUSE_SECONDS = 0.1


def time_turn(run: Run, inputs: list[Any], seconds: float) -> float:
    time.sleep(PAUSE_SECONDS)
    return statistics.median(times_of(run, inputs, seconds, fewest=2)) * 1e3


def best_times(runs: dict[str, Run], inputs: list[Any], seconds: float) -> dict[str, float]:
    """Each engine's median milliseconds in its best turn."""
    turns = [
        {engine: time_turn(run, inputs, seconds / TURNS) for engine, run in runs.items()}
        for _ in range(TURNS)
    ]
    return {engine: min(turn[engine] for turn in turns) for engine in runs}


def time_engines(engines: list[str], folder: Path, threads: int, seconds: float) -> dict[str, Timing]:
    inputs = tensors_in(folder, "input")
    (expected,) = tensors_in(folder, "output")
    timings: dict[str, Timing] = {}
    runs: dict[str, Run] = {}
    workload = WORKLOADS[folder.name]
    for engine in engines:
        if engine == "opencv" and workload.opencv is None:
            continue
        try:
            version, load = ENGINES[engine](folder, threads)
            run = load()
            times_of(run, inputs, WARM_UP_SECONDS, fewest=1)
            if engine == "opencv":
                detail = opencv_difference(run(inputs), expected)
            else:
                detail = difference(run(inputs), expected, workload.ties)
        except Exception as error:
            timings[engine] = Timing(failure="failed", detail=" ".join(str(error).split())[:200])
            continue
        timings[engine] = Timing(version=version, failure="wrong" if detail else "", detail=detail)
        if not detail:
            runs[engine] = run
    for engine, milliseconds in best_times(runs, inputs, seconds).items():
        timings[engine].median_ms = milliseconds
    return timings


if __name__ == "__main__":
    threads, seconds, engines, *folders = sys.argv[1:]
    for folder in folders:
        # A fork starts with PyTorch imported, and leaves no threads behind for the next workload.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            work = child.submit(time_engines, engines.split(","), Path(folder), int(threads), float(seconds))
            print(json.dumps({name: asdict(timing) for name, timing in work.result().items()}), flush=True)
