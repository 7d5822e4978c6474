"""Packs the release archive and the Python wheel, and tries both outside the checkout.

The archive is the installed tree, with the tests and the script that check a GPU. Started by `./dev package`.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import lzma
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = "warpweld-packaged-tests"
CONFORMANCE_SETS = ("node", "pytorch-converted", "pytorch-operator", "simple")
# The packages that are linked in, or that the archive takes data from.
EMBEDDED = {
    "catch2",
    "cli11",
    "cpu_features",
    "dlpack",
    "flatbuffers",
    "llvmdev",
    "mlir",
    "nanobind",
    "nlohmann_json",
    "onnx",
    "onnxruntime-cpp",
    "xxhash",
}
MOST_BYTES = 60_000_000
# The library and the tests both hold LLVM. A dictionary that reaches back to the first stores little of the
# second.
COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 128 << 20}]
# All that a user's machine is taken to have.
BARE_PATH = "/usr/bin:/bin"


def run(*command: object, environment: dict[str, str] | None = None) -> str:
    words = list(map(str, command))
    result = subprocess.run(words, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{result.stderr}error: {' '.join(words)} failed")
    return result.stdout


def libraries_within(folders: Sequence[Path], program: Path) -> dict[str, Path]:
    """The libraries that `program` loads from `folders`, by the names that it asks for."""
    found = re.findall(r"(\S+) => (/.*) \(", run("ldd", program, environment={"PATH": BARE_PATH}))
    paths = {name: Path(path).resolve() for name, path in found}
    return {name: path for name, path in paths.items() if any(map(path.is_relative_to, folders))}


def notices(build: Path, environments: Sequence[Path]) -> str:
    """The licences of all that is linked in or bundled. The tests' program loads every bundled library."""
    libraries = set(libraries_within(environments, build / "bin" / TESTS).values())
    names, texts = [], {}
    for record in sorted({file for folder in environments for file in folder.glob("conda-meta/*.json")}):
        package = json.loads(record.read_text())
        is_loaded = libraries.intersection(record.parents[1] / file for file in package["files"])
        if package["name"] in EMBEDDED or is_loaded:
            names.append(f"{package['name']} {package['version']}: {package['license']}")
            for file in sorted(
                Path(package.get("extracted_package_dir", record), "info/licenses").rglob("*")
            ):
                if file.is_file():
                    texts[file.read_text(errors="replace")] = package["name"]
    start = "Warpweld's packages hold parts of these conda-forge packages, under their own licences:\n"
    return "\n".join([start, *names, *(f"\n==== {name} ====\n\n{text}" for text, name in texts.items())])


def stage_tests(build: Path, environments: Sequence[Path], folder: Path) -> None:
    """The tests use the library's insides, so they have their own copy of it and of what it needs."""
    program = build / "bin" / TESTS
    (folder / "test/conformance").mkdir(parents=True)
    for name, path in {TESTS: program, **libraries_within(environments, program)}.items():
        run("llvm-strip", "--strip-unneeded", path, "-o", folder / name)
        run("patchelf", "--set-rpath", "$ORIGIN", folder / name)
    onnx = importlib.util.find_spec("onnx")
    assert onnx and onnx.origin
    for name in CONFORMANCE_SETS:
        shutil.copytree(Path(onnx.origin).parent / "backend/test/data" / name, folder / "onnx" / name)
    shutil.copy(ROOT / "test/conformance/expected_failures.txt", folder / "test/conformance")


def stage(build: Path, environments: Sequence[Path], notice: Path, top: Path) -> None:
    run("cmake", "--install", build, "--prefix", top, "--strip")
    stage_tests(build, environments, top / "libexec/tests")
    for name in ("benchmark", "gpu_check"):
        (top / "libexec" / name).mkdir()
        for file in (ROOT / "tools" / name).glob("*.py"):
            shutil.copy(file, top / "libexec" / name)
    bridge = top / "libexec/gpu_check/bridge.so"
    run("llvm-strip", "--strip-unneeded", build / "tools/gpu_check/bridge.so", "-o", bridge)
    run("patchelf", "--set-rpath", "$ORIGIN/../../lib", bridge)
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, top / name, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (ROOT / "tools/gpu_check/check-gpu", ROOT / "README.md", ROOT / "LICENSE", notice):
        shutil.copy(file, top)


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def try_out(top: Path, command: Path, environments: Sequence[Path]) -> None:
    """Nothing under `top` loads a library of the checkout or its environments, and the demo's job works."""
    for file in (file for file in top.rglob("*") if file.is_file()):
        with file.open("rb") as content:
            if content.read(4) != b"\x7fELF":
                continue
        if stray := libraries_within([*environments, ROOT], file):
            sys.exit(f"error: {file.name} needs {', '.join(map(str, stray.values()))}")
    job = [ROOT / "examples/demo/enhance.onnxtxt", "-i", ROOT / "examples/demo/photo.jpg", "--no-cache"]
    run(command, "verify", *job, environment={"PATH": BARE_PATH})


def make_archive(build: Path, environments: Sequence[Path], notice: Path, scratch: Path) -> Path:
    top = scratch / f"warpweld-{run(build / 'bin/warpweld', '--version').split()[-1]}-linux-x86_64"
    stage(build, environments, notice, scratch / "staged")
    (scratch / "staged").rename(top)
    try_out(top, top / "bin/warpweld", environments)
    # With neither vendor's libraries in reach, as a GPU machine lacks one vendor's.
    bare = {"PATH": BARE_PATH, "PYTHON": sys.executable, "PYTHONDONTWRITEBYTECODE": "1"}
    run(top / "check-gpu", "--emulate", "runtime", "--json", scratch / "check.json", environment=bare)
    archive = scratch / f"{top.name}.tar.xz"
    with lzma.open(archive, "wb", filters=COMPRESSION) as file, tarfile.open(fileobj=file, mode="w|") as tar:
        tar.add(top, top.name, filter=without_owner)
    if archive.stat().st_size > MOST_BYTES:
        sys.exit(f"error: the archive takes {archive.stat().st_size} bytes, more than {MOST_BYTES}")
    return archive


def make_wheel(environments: Sequence[Path], notice: Path, scratch: Path) -> Path:
    glibc = json.loads(next(environments[0].glob("conda-meta/sysroot_linux-64-*.json")).read_text())[
        "version"
    ]
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-{python}-manylinux_{glibc.replace('.', '_')}_x86_64"
    settings = [f"-Cwheel.tags={tag}", f"-Ccmake.define.WARPWELD_NOTICE={notice}"]
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-build-isolation", "--no-deps", "--wheel-dir", scratch, *settings, ROOT)
    (wheel,) = scratch.glob("*.whl")

    # With the toolchain's NumPy, so that nothing is downloaded.
    venv = scratch / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", venv)
    run(*pip, "--python", venv, "install", "--no-index", wheel)
    try_out(next(venv.glob("lib/*/site-packages/warpweld")), venv / "bin/warpweld", environments)
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    # The toolchain's, and then those of libraries.txt and tiff.txt.
    parser.add_argument("environments", type=Path, nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("only", nargs="?", choices=["archive", "wheel"], help="both by default")
    options = parser.parse_args()
    build, environments = options.build, [folder.resolve() for folder in options.environments]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        notice = scratch / "NOTICE"
        notice.write_text(notices(build, environments))
        makers = {
            "archive": lambda: make_archive(build, environments, notice, scratch),
            "wheel": lambda: make_wheel(environments, notice, scratch),
        }
        for name in [options.only] if options.only else makers:
            print(f"packing the {name}", file=sys.stderr)
            made = makers[name]()
            result = Path(shutil.move(made, build / f"{made.name}.partial")).replace(build / made.name)
            print(f"{result} ({result.stat().st_size / 1e6:.1f} MB)", flush=True)


if __name__ == "__main__":
    main()
