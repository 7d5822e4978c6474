"""Runs the numeric tests and ONNX's conformance cases on a GPU, then times the workloads beside PyTorch.

The tests need only Python. The timing needs torch, torchvision, onnx and onnxscript.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_check.setting import TOP, Setting

TESTS = TOP / "libexec/tests"
# Catch2's filters.
SUITES = {
    "tests": "~[conformance]~[.]",
    "conformance": "[conformance]*on the GPU targets,[all-gpu-conformance]",
}
PARTS = [*SUITES, "bench"]


def device_works(setting: Setting) -> bool:
    """Runs the demo's model, so that a missing driver or compiler is one message and not one a test."""
    job = [TOP / "examples/demo/enhance.onnxtxt", "-i", TOP / "examples/demo/photo.jpg"]
    command = [TOP / "bin/warpweld", "run", *job, *setting.flags]
    return subprocess.run(list(map(str, command)), env=os.environ | setting.environment()).returncode == 0


def run_suite(part: str, setting: Setting) -> bool:
    """In a few processes, since most of the time goes into compiling kernels."""
    shards = min(len(os.sched_getaffinity(0)), 2 if part == "conformance" else 8)
    command = [str(TESTS / "warpweld-packaged-tests"), SUITES[part], "--targets", setting.target]
    command += ["--reporter", "compact", "--order", "lex", "--shard-count", str(shards)]
    command += [] if setting.emulate else ["--hardware"]

    def run_shard(index: int) -> bool:
        result = subprocess.run(
            [*command, "--shard-index", str(index)],
            cwd=TESTS,
            env=os.environ | setting.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        lines = result.stdout.strip().splitlines()
        print("\n".join(lines[-1:] if result.returncode == 0 else [*lines, f"status {result.returncode}"]))
        return result.returncode == 0

    with ThreadPoolExecutor(shards) as pool:
        return all(list(pool.map(run_shard, range(shards))))


def run_bench(options: argparse.Namespace, setting: Setting, deadline: float) -> bool:
    try:
        from gpu_check.timing import time_workloads
    except ModuleNotFoundError as error:
        print(f"error: timing needs the Python package {error.name}")
        return False
    return time_workloads(options.workloads, setting, deadline)


def main() -> int:
    parser = argparse.ArgumentParser(prog="check-gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument(
        "--target", choices=["cuda", "hip"], default="hip" if Path("/dev/kfd").exists() else "cuda"
    )
    parser.add_argument("--emulate", action="store_true", help="use the emulator, and PyTorch on the CPU")
    parser.add_argument("--tf32", action="store_true", help="let both engines use tf32 (cuda only)")
    parser.add_argument(
        "--workloads", nargs="+", default=["suite"], metavar="NAME", help="or families of them"
    )
    parser.add_argument("--minutes", type=float, default=7.5, help="when timing stops, from the start (7.5)")
    options = parser.parse_args()
    for part in options.parts:
        if part not in PARTS:
            parser.error(f"there is no part {part!r}; choose from {', '.join(PARTS)}")
    if options.tf32 and options.target != "cuda":
        parser.error("only cuda has tf32")
    setting = Setting(options.target, options.emulate, options.tf32)
    deadline = time.monotonic() + 60 * options.minutes
    if not device_works(setting):
        return 1

    failed = []
    for part in options.parts or PARTS:
        print(f"== {part} on {setting.title}", flush=True)
        start = time.monotonic()
        passed = run_suite(part, setting) if part in SUITES else run_bench(options, setting, deadline)
        print(f"== {part} {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s", flush=True)
        failed += [] if passed else [part]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
