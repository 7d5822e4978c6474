"""Times Warpweld, ONNX Runtime, OpenVINO, PyTorch and OpenCV in turn, on the same threads, and checks them.

A whole set of workloads or a whole part, with the default peers, also rewrites its section of
docs/performance.md. `gpu` times nothing: it reads the GPU kernels' machine code and counts, for docs/gpu.md.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path

from benchmark import gpu_code, report
from benchmark.peers_environment import peers_python
from benchmark.records import TITLES, WARPWELD, Cost, Row, Task
from benchmark.runner import KEEP_MEMORY, QUIET_NUMPY, Runner, json_from

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SETS = ("suite", "sweep", "regions", "pictures")
DEFINITIONS = ("export.py", "graphs.py", *(f"{name}.py" for name in SETS))
PARTS = ("service", "precision", "provider", "torch_compile", "tuning")
DEFAULT_PEERS = ["onnxruntime", "openvino", "pytorch", "opencv"]
# The engines that load an ONNX file.
LOADERS = (WARPWELD, "onnxruntime", "openvino")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=["suite"],
        metavar="NAME",
        help=f"one of {', '.join(SETS)} (default: suite), a workload, or a family such as sweep-model; "
        f"or gpu or one of {', '.join(PARTS)}, followed by any of its workloads",
    )
    add("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))), help="default: %(default)s")
    add("--seconds", type=float, default=1.5, help="to time each engine on each workload (default: 1.5)")
    add("--peers", default=",".join(DEFAULT_PEERS), help="default: %(default)s; torch.compile can be added")
    add("--python", type=Path, help="a Python 3.11 that has the peers, instead of installing them")
    add("--torch-index", metavar="URL", help="a package index with PyTorch's smaller, CPU-only build")
    add("--workloads", type=Path, metavar="DIR", help="where the exported workloads are kept")
    add("--no-docs", action="store_true", help="leave docs/performance.md as it is")
    add("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.peers = [name for name in options.peers.split(",") if name]
    if unknown := set(options.peers) - (set(TITLES) - {WARPWELD}):
        parser.error(f"unknown peers: {', '.join(unknown)}")
    if not 1 <= options.threads <= len(os.sched_getaffinity(0)):
        parser.error(f"--threads must be from 1 to {len(os.sched_getaffinity(0))}")
    if not options.seconds >= 0:
        parser.error("--seconds must be at least 0")
    if options.python and not options.python.is_file():
        parser.error(f"{options.python} does not exist")
    return options


def default_workloads(cache: Path, python: Path, definitions: tuple[str, ...]) -> Path:
    """A new folder whenever the definitions or PyTorch change."""
    version = subprocess.check_output(
        [python, "-c", "import importlib.metadata as m; print(m.version('torch'))"]
    )
    sources = b"".join((HERE / name).read_bytes() for name in definitions)
    return cache / f"workloads-{hashlib.sha256(version + sources).hexdigest()[:12]}"


def export(runner: Runner, names: list[str]) -> list[Task]:
    command = [str(runner.python), "-m", "benchmark.export", str(runner.workloads), *names]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(2)
    return [Task(**fields) for fields in json.loads(result.stdout.splitlines()[-1])]


def measure(runner: Runner, tasks: list[Task], engines: list[str]) -> list[Row]:
    rows = []
    for task, timings in zip(tasks, runner.timings(engines, tasks), strict=True):
        rows.append(Row(task, engines=timings))
        for engine, timing in timings.items():
            outcome = (
                f"{timing.failure}: {timing.detail}"
                if timing.failure
                else f"{report.figure(timing.median_ms)} ms"
            )
            print(f"{task.name:28} {TITLES[engine]:14} {outcome}", file=sys.stderr)
    print("measuring load times and memory", file=sys.stderr)
    loaders = [engine for engine in engines if engine in LOADERS]
    for row in rows:
        for engine in loaders:
            failed = row.engines[engine].failure == "failed"
            row.costs[engine] = Cost() if failed else runner.cost(engine, row.task)
    return rows


def add_floors(rows: list[Row], threads: int) -> float:
    """Returns the measured GFLOP/s."""
    limits = json_from(
        [ROOT / "build/bin/warpweld-floor", threads, *(row.task.traffic_bytes for row in rows)]
    )
    for row, memory_ms in zip(rows, limits["memory_ms"], strict=True):
        row.floor_ms = max(memory_ms, row.task.flops / limits["gflop_per_s"] / 1e6)
    return limits["gflop_per_s"]


def describe_conditions(rows: list[Row], options: argparse.Namespace, gflops: float) -> str:
    versions = {
        name: result.version for row in rows for name, result in row.engines.items() if result.version
    }
    return textwrap.fill(
        f"f32, {report.describe_machine(options.threads, f', measured peak {gflops:.0f} GFLOP/s')} "
        f"{', '.join(f'{TITLES[name]} {version}' for name, version in versions.items())}. "
        f"Each engine was timed for {options.seconds:g} s.",
        width=110,
    )


def run_part(options: argparse.Namespace, python: Path, publishes: bool) -> int:
    """Runs one of PARTS, each of which is a program that prints its own tables."""
    part, *names = options.names
    if part == "service":
        definitions: tuple[str, ...] = ("graphs.py", "service_workloads.py")
        setting = ",".join([WARPWELD, *(peer for peer in options.peers if peer in LOADERS)])
    elif part in ("provider", "torch_compile", "tuning"):
        definitions, setting = DEFINITIONS, options.seconds
    else:
        definitions = ("export.py", "graphs.py", "suite.py", "service_workloads.py", "precision_workloads.py")
        setting = options.seconds
    workloads = options.workloads or default_workloads(options.cache, python, definitions)
    command = [python, "-m", f"benchmark.{part}", workloads, options.threads, setting, *names]
    environment = os.environ | QUIET_NUMPY | KEEP_MEMORY | {"ORT_DISABLE_TELEMETRY": "1"}
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=environment)
    machine = report.describe_machine(options.threads)
    text = f"{'f32, ' * (part != 'precision')}{machine}\n\n{result.stdout.strip()}"
    print(text)
    if publishes and result.returncode == 0:
        report.replace_section(ROOT / "docs", part, text)
    return result.returncode


def run_gpu(runner: Runner, options: argparse.Namespace) -> int:
    chosen = options.names[1:]
    tasks = export(runner, chosen or ["sampling", "pointwise", *gpu_code.NETWORKS])
    text = gpu_code.tables(runner.workloads, ROOT / "build/bin/warpweld", [task.name for task in tasks])
    print(text)
    if not chosen and not options.no_docs:
        report.replace_section(ROOT / "docs", "gpu", text, "gpu.md")
    return 0


def main() -> int:
    options = parse_options()
    python = options.python or peers_python(options.cache / "peers", options.torch_index)
    is_whole = options.names in ([name] for name in (*SETS, *PARTS))
    publishes = is_whole and set(options.peers) >= set(DEFAULT_PEERS) and not options.no_docs
    if options.names[0] in PARTS:
        return run_part(options, python.absolute(), publishes)
    workloads = options.workloads or default_workloads(options.cache, python, DEFINITIONS)
    runner = Runner(python.absolute(), workloads, options.threads, options.seconds)
    if options.names[0] == "gpu":
        return run_gpu(runner, options)
    tasks = export(runner, options.names)
    rows = measure(runner, tasks, [WARPWELD, *options.peers])
    conditions = describe_conditions(rows, options, add_floors(rows, options.threads))
    print(report.markdown(rows, conditions))
    (ROOT / "build/benchmark.json").write_text(json.dumps([asdict(row) for row in rows], indent=2))
    if publishes:
        report.publish(ROOT / "docs", options.names[0], rows, conditions)
    return 1 if any(row.engines[WARPWELD].failure for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
