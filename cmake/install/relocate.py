"""Makes an installed library or program independent of the toolchain, and of the process that loads it.

The libraries that it needs, other than those of C and C++, are copied into the folder `warpweld` beside it.
Their file names and all their symbols get a prefix, so that they neither replace nor are replaced by a
process's own protobuf, ONNX or libpng. Prints the copies' paths as a CMake list.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|resolv))\.so.*")
OURS = "libwarpweld"
PRIVATE_FOLDER = "warpweld"


def output_of(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def dependencies(built: Path) -> dict[str, Path]:
    """Direct and indirect ones, by the name that the loader asks for."""
    listing = output_of("ldd", built)
    if "not found" in listing:
        raise SystemExit(f"error: {built} lacks a library:\n{listing}")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(", listing)}


def defined_symbols(readelf: str, library: Path) -> set[str]:
    rows = (line.split() for line in output_of(readelf, "--dyn-syms", "--wide", library).splitlines())
    return {row[7].partition("@")[0] for row in rows if len(row) > 7 and row[6].isdigit()}


def private_name(name: str) -> str:
    return f"{OURS}_{name.removeprefix('lib')}"


def bundle(built: Path, installed: Path, patchelf: str, readelf: str) -> list[Path]:
    found = dependencies(built)
    foreign = {name: path for name, path in found.items() if not SYSTEM.fullmatch(name)}
    # A program gets them through Warpweld's library.
    if not foreign or any(name.startswith(OURS) for name in foreign):
        output_of(
            patchelf, *(["--set-rpath", "$ORIGIN/../lib"] if foreign else ["--remove-rpath"]), installed
        )
        return []

    def symbols_of(names: set[str]) -> set[str]:
        return {symbol for name in names for symbol in defined_symbols(readelf, found[name])}

    # A library may have its own copy of a function of libstdc++, which the others take from there.
    symbols = symbols_of(set(foreign)) - symbols_of(set(found) - set(foreign))
    folder = installed.parent / PRIVATE_FOLDER
    folder.mkdir(exist_ok=True)
    renamed_files = [word for name in foreign for word in ("--replace-needed", name, private_name(name))]
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{symbol} warpweld_{symbol}\n" for symbol in symbols)
        renames.flush()

        def isolate(file: Path, search_path: str) -> None:
            output_of(patchelf, "--rename-dynamic-symbols", renames.name, file)
            output_of(patchelf, *renamed_files, file)
            output_of(patchelf, "--set-rpath", search_path, file)

        def copy(name: str) -> Path:
            target = folder / private_name(name)
            # A new file, since a process may have the old one mapped.
            target.unlink(missing_ok=True)
            shutil.copy(foreign[name], target)
            output_of(patchelf, "--set-soname", target.name, target)
            isolate(target, "$ORIGIN")
            return target

        isolate(installed, f"$ORIGIN/{PRIVATE_FOLDER}")
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(copy, foreign))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patchelf", required=True)
    parser.add_argument("--readelf", required=True)
    parser.add_argument("built", type=Path)
    parser.add_argument("installed", type=Path, help="its copy, which is changed")
    options = parser.parse_args()
    copies = bundle(options.built, options.installed, options.patchelf, options.readelf)
    print(";".join(str(copy.relative_to(options.installed.parent)) for copy in copies))


if __name__ == "__main__":
    main()
