"""The GPU kernels' speed without a GPU: the vendors' machine code, and the emulator's counts."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark import machine_code
from benchmark.report import table

ARCHITECTURES = ["sm_80", "sm_90", "gfx942", "gfx1100"]
NETWORKS = ["resnet50", "vit_b_32"]
PRECISIONS = ["f32", "fp16"]

Launch = dict[str, Any]


@dataclass(frozen=True)
class Workloads:
    folder: Path
    command: Path

    def run(self, action: str, name: str, arch: str, *options: str | Path) -> dict[str, Any]:
        target = "cuda" if arch.startswith("sm") else "hip"
        model = self.folder / name / "model.onnx" if action == "compile" else self.folder / name
        command = [self.command, action, model, "--target", target, "--arch", arch, "--json", *options]
        print(action, name, arch, *options[:2], file=sys.stderr)
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def counted(self, name: str, arch: str, precision: str = "f32") -> list[Launch]:
        options = ["--precision", precision, "--emulate", "--profile"]
        return [launch for launch in self.run("bench", name, arch, *options)["profile"] if "counts" in launch]


def code_of(dump: Path, kernel: str, arch: str) -> machine_code.Code:
    if not arch.startswith("sm"):
        return machine_code.parse_amd(next(dump.glob(f"kernel_*_{kernel}.s")).read_text())
    programs = Path(os.environ["WARPWELD_CUDA_WHEELS"]) / "cu13/bin"
    ptx, cubin = next(dump.glob(f"kernel_????_{kernel}.ptx")), dump / "kernel.cubin"
    subprocess.run([programs / "ptxas", "-arch", arch, ptx, "-o", cubin], check=True)
    return machine_code.parse_nvidia(
        subprocess.check_output([programs / "nvdisasm", "-c", "-hex", cubin], text=True)
    )


def total(launches: list[Launch], count: str) -> int:
    return sum(launch["counts"][count] for launch in launches)


def worst_conflict(launches: list[Launch]) -> str:
    ways = max(launch["counts"]["worst_bank_conflict"] for launch in launches)
    return f"{ways} ways" if ways > 1 else "none"


def network_row(workloads: Workloads, name: str, arch: str, precision: str) -> tuple[list[str], int]:
    """The row without its last cell, and the bytes that a run moves."""
    with tempfile.TemporaryDirectory() as dump:
        launches = workloads.run("compile", name, arch, "--precision", precision, "--dump", dump)["launches"]
        gemms = {launch["name"] for launch in launches if launch["schedule"].startswith("GEMM")}
        waiting = [gemm for gemm in gemms if not machine_code.loads_overlap(code_of(Path(dump), gemm, arch))]
    if waiting:
        print(f"in {name} for {arch} in {precision}, loads are waited for in", *waiting, file=sys.stderr)
    spilling = {launch["name"] for launch in launches if not re.search(r"\b0 B local", launch["resources"])}
    counted = workloads.counted(name, arch, precision)
    moved = total(counted, "distinct_sector_bytes")
    cells = [
        len(launches),
        f"{len(gemms) - len(waiting)} of {len(gemms)}",
        len(spilling),
        worst_conflict(counted),
    ]
    return [f"{name}, {arch}, {precision}", *map(str, cells), f"{moved / 1e6:.0f}"], moved


def network_rows(workloads: Workloads, name: str, arch: str) -> list[list[str]]:
    rows = [network_row(workloads, name, arch, precision) for precision in PRECISIONS]
    return [[*cells, f"{moved / rows[0][1]:.2f}"] for cells, moved in rows]


def sampling_row(workloads: Workloads, name: str) -> list[str]:
    runs = [workloads.counted(name, arch) for arch in ARCHITECTURES]
    shares = [
        f"{total(run, 'distinct_bytes') / total(run, 'distinct_sector_bytes'):.0%} "
        f"({total(run, 'asked_bytes') / total(run, 'sector_bytes'):.0%})"
        for run in runs
    ]
    return [name, str(len(runs[0])), *shares, worst_conflict([launch for run in runs for launch in run])]


def tables(folder: Path, command: Path, names: list[str]) -> str:
    """As Markdown, for those of the exported workloads in `folder`."""
    workloads = Workloads(folder, command)
    networks = [(name, arch) for name in names if name in NETWORKS for arch in ARCHITECTURES]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sampling = pool.map(
            lambda name: sampling_row(workloads, name), [name for name in names if name not in NETWORKS]
        )
        rows = [
            row for pair in pool.map(lambda case: network_rows(workloads, *case), networks) for row in pair
        ]
    header = ["network", "launches", "GEMMs whose loads overlap", "kernels that spill", "worst bank conflict"]
    first = table([*header, "MB moved", "of f32"], rows)
    second = table(["sectors used", "launches", *ARCHITECTURES, "worst bank conflict"], list(sampling))
    return f"{first}\n\n{second}"
