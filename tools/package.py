"""Packs the command, its tests and the GPU check into one archive that runs wherever it is unpacked.

Started by `./dev package`.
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
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ("warpweld", "warpweld-packaged-tests")
CONFORMANCE_SETS = ("node", "pytorch-converted", "pytorch-operator", "simple")
MOST_BYTES = 50_000_000
# Both programs hold LLVM. A dictionary that spans one of them stores little of the second.
COMPRESSION = [{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 96 << 20}]


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def copy_program(program: Path, folder: Path) -> None:
    """Without its symbols, and looking for libraries beside its own folder."""
    copy = folder / program.name
    subprocess.run(["llvm-strip", program, "-o", copy], check=True)
    old = re.findall(r"runpath: \[(.*)\]", output_of("llvm-readelf", "-d", copy))[0].encode() + b"\0"
    new = b"$ORIGIN/../lib\0"
    content = copy.read_bytes()
    if content.count(old) != 1 or len(old) < len(new):
        sys.exit(f"error: cannot change the library path of {program}")
    copy.write_bytes(content.replace(old, new.ljust(len(old), b"\0")))


def toolchain_libraries(program: Path, toolchain: Path) -> dict[str, Path]:
    """By the name that the loader asks for. The C library is the system's."""
    found = {
        name: Path(path).resolve()
        for name, path in re.findall(r"(\S+) => (/.*) \(", output_of("ldd", program))
    }
    return {name: path for name, path in found.items() if path.is_relative_to(toolchain)}


def notices(files: set[Path], toolchain: Path) -> str:
    """The packages that the bundled files come from, and those that are linked in."""
    names = {str(file.relative_to(toolchain)) for file in files}
    linked = {"mlir", "llvmdev", "cli11", "nlohmann_json", "dlpack", "onnx"}
    lines = [
        "Besides Warpweld, this archive holds parts of these conda-forge packages, under their licences:\n"
    ]
    for record in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in linked or names.intersection(package["files"]):
            lines.append(f"{package['name']} {package['version']}: {package['license']}")
    return "\n".join(lines) + "\n"


def stage(build: Path, toolchain: Path, top: Path) -> None:
    for folder in ("bin", "lib", "share/test/conformance"):
        (top / folder).mkdir(parents=True)
    libraries: dict[str, Path] = {}
    for name in PROGRAMS:
        copy_program(build / "bin" / name, top / "bin")
        libraries |= toolchain_libraries(build / "bin" / name, toolchain)
    for name, path in libraries.items():
        subprocess.run(["llvm-strip", "--strip-unneeded", path, "-o", top / "lib" / name], check=True)

    onnx = importlib.util.find_spec("onnx")
    assert onnx and onnx.origin
    for name in CONFORMANCE_SETS:
        shutil.copytree(Path(onnx.origin).parent / "backend/test/data" / name, top / "share/onnx" / name)
    shutil.copy(ROOT / "test/conformance/expected_failures.txt", top / "share/test/conformance")
    for name in ("benchmark", "gpu_check"):
        (top / "share" / name).mkdir()
        for file in (ROOT / "tools" / name).glob("*.py"):
            shutil.copy(file, top / "share" / name)
    shutil.copy(ROOT / "tools/gpu_check/check-gpu", top)
    shutil.copy(ROOT / "docs/gpu.md", top)
    shutil.copy(ROOT / "LICENSE", top)
    (top / "NOTICE").write_text(notices(set(libraries.values()), toolchain))


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("toolchain", type=Path)
    options = parser.parse_args()
    name = f"warpweld-{output_of(options.build / 'bin/warpweld', '--version').split()[-1]}-linux-x86_64"
    archive = options.build / f"{name}.tar.xz"
    with tempfile.TemporaryDirectory(dir=options.build) as scratch:
        stage(options.build, options.toolchain.resolve(), Path(scratch, name))
        partial = Path(scratch, archive.name)
        with (
            lzma.open(partial, "wb", filters=COMPRESSION) as file,
            tarfile.open(fileobj=file, mode="w|") as tar,
        ):
            tar.add(Path(scratch, name), name, filter=without_owner)
        size = partial.stat().st_size
        if size > MOST_BYTES:
            sys.exit(f"error: the archive takes {size} bytes, more than {MOST_BYTES}")
        partial.rename(archive)
    print(f"{archive} ({size / 1e6:.1f} MB)")


if __name__ == "__main__":
    main()
