"""Checks the layers, and runs clang-format, clang-tidy, ruff and mypy. Started by `./dev lint`.

clang-tidy is slow, so a file that passed is not checked again until something that it reads changes.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from layers import INCLUDE, violations

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

# clang-tidy loads all of a precompiled header, and has no use for the bodies of others' functions.
PCH_FLAGS = ("-Xclang", "-fno-pch-timestamp", "-Xclang", "-skip-function-bodies", "-xc++-header")


@dataclass(frozen=True)
class Unit:
    """One source file, as the build compiles it."""

    source: Path
    compiler: Path
    flags: tuple[str, ...]
    precompiled: Path | None


def project_files() -> list[Path]:
    found: list[Path] = []
    for folder, children, names in os.walk(ROOT):
        if "CMakeCache.txt" in names or "pyvenv.cfg" in names:
            children.clear()
            continue
        children[:] = [child for child in children if not child.startswith(".")]
        found += [Path(folder, name) for name in names]
    return sorted(found)


def read_units() -> list[Unit]:
    units = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        compiler, *rest = shlex.split(entry["command"])
        words = iter(
            word for word in rest[: rest.index("-o")] if word not in ("-Xclang", "-fno-pch-timestamp")
        )
        flags: list[str] = []
        precompiled = None
        for word in words:
            if word == "-include-pch":
                precompiled = Path(next(words)).with_suffix("")
            elif word == "-include":
                next(words)
            else:
                flags.append(word)
        units.append(Unit(Path(entry["file"]), Path(compiler), tuple(flags), precompiled))
    return units


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = INCLUDE.findall(file.read_text(errors="replace"))
    folders = (file.parent, ROOT, ROOT / "include", BUILD)
    return [(folder / name).resolve() for name in names for folder in folders if (folder / name).is_file()]


def inputs_of(source: Path) -> set[Path]:
    """The file and the project's headers that it reads. The toolchain's path stands for all others."""
    seen, pending = {source}, [source]
    while pending:
        fresh = set(direct_includes(pending.pop())) - seen
        seen |= fresh
        pending += fresh
    return seen


def digest(*parts: object) -> str:
    """The same wherever the checkout lies."""
    return hashlib.sha256("\0".join(map(str, parts)).replace(str(ROOT), "").encode()).hexdigest()[:32]


class Tidy:
    def __init__(self, linters: Path, cache: Path) -> None:
        self.linters, self.cache = linters, cache
        self.precompiling = threading.Lock()
        cache.mkdir(parents=True, exist_ok=True)

    def stamp(self, unit: Unit) -> Path:
        files = sorted(inputs_of(unit.source) | {ROOT / ".clang-tidy"})
        contents = [(file, file.read_bytes()) for file in files]
        return self.cache / f"{digest(self.linters, unit.compiler, unit.flags, contents)}.passed"

    @staticmethod
    def system_flags(unit: Unit) -> list[str]:
        """Where the build's compiler, unlike the linters' own, finds the standard library."""
        prefix = unit.compiler.parent.parent
        sysroot = next(prefix.glob("*/sysroot"), None)
        flags = ["-isystem", str(prefix / "include"), f"--gcc-toolchain={prefix}", f"--sysroot={sysroot}"]
        return [*flags, f"--target={sysroot.parent.name}"] if sysroot else []

    def precompiled_flags(self, unit: Unit) -> list[str]:
        """The build's precompiled header is for another version of clang, so it is compiled again."""
        if unit.precompiled is None:
            return []
        text = unit.precompiled.read_text()
        header = self.cache / f"{digest(self.linters, unit.compiler, PCH_FLAGS, text)}.hpp"
        compiled = header.with_suffix(".pch")
        with self.precompiling:
            if not compiled.exists():
                header.write_text(text)
                partial = compiled.with_suffix(f".{os.getpid()}")
                flags = [flag for flag in unit.flags if not flag.startswith("-D")]
                command = [str(self.linters / "bin/clang-22"), "-w", *flags, *self.system_flags(unit)]
                subprocess.run([*command, *PCH_FLAGS, str(header), "-o", str(partial)], check=True)
                partial.replace(compiled)
        return ["-include-pch", str(compiled)]

    def check(self, unit: Unit) -> bool:
        stamp = self.stamp(unit)
        flags = [*unit.flags, *self.system_flags(unit), *self.precompiled_flags(unit)]
        command = [str(self.linters / "bin/clang-tidy"), "--quiet", str(unit.source), "--", *flags]
        result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0

    def check_all(self, files: list[Path], jobs: int) -> bool:
        """A header is checked through a source file that includes it."""
        everything = [unit for unit in read_units() if not unit.source.is_relative_to(BUILD)]
        units = {unit.source: unit for unit in everything if unit.source in files}
        covered = {file for source in units for file in inputs_of(source)}
        for unit in everything:
            if (inputs_of(unit.source) - covered).intersection(files):
                units[unit.source] = unit
                covered |= inputs_of(unit.source)
        pending = [unit for unit in units.values() if not self.stamp(unit).exists()]
        print(f"clang-tidy: {len(pending)} to check, {len(units) - len(pending)} unchanged", flush=True)
        with ThreadPoolExecutor(jobs) as pool:
            return all(list(pool.map(self.check, pending)))


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *map(str, files)], cwd=ROOT).returncode == 0


def respects_layers(files: list[Path]) -> bool:
    found = [line for file in files for line in violations(str(file.relative_to(ROOT)), file.read_text())]
    print(*found, sep="\n", end="\n" if found else "")
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: the whole project)")
    parser.add_argument("--fix", action="store_true", help="format the files, and apply ruff's safe fixes")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--linters", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    wanted = [path.resolve() for path in options.paths] or [ROOT]
    for path in wanted:
        if not path.exists():
            parser.error(f"{path} does not exist")

    files = [file for file in project_files() if any(file.is_relative_to(path) for path in wanted)]
    cpp = [file for file in files if file.suffix in (".c", ".cpp", ".h", ".hpp")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if not file.is_relative_to(ROOT / "test")]
    clang_format = str(options.linters / "bin/clang-format")
    results = {
        "layers": respects_layers(cpp),
        "clang-format": passes([clang_format, *(["-i"] if options.fix else ["--dry-run", "-Werror"])], cpp),
        "ruff format": passes(["ruff", "format", "--quiet", *([] if options.fix else ["--diff"])], python),
        "ruff check": passes(["ruff", "check", "--quiet", *(["--fix"] if options.fix else [])], python),
        "mypy": passes(["mypy", "--no-error-summary"], typed),
        "clang-tidy": Tidy(options.linters, options.cache).check_all(cpp, options.jobs),
    }
    failed = [name for name, passed in results.items() if not passed]
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
