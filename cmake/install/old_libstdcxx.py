"""Writes stub.s and stub.map: the symbols that GCC 12's libstdc++ has, taken from a newer one."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NEWEST = {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}
# The section and the type of each kind of symbol.
KINDS = {"FUNC": (".text", "function"), "OBJECT": (".bss", "object"), "TLS": (".tbss", "tls_object")}


def is_old(version: str) -> bool:
    family, _, number = version.partition("_")
    return number[:1].isdigit() and tuple(map(int, number.split("."))) <= NEWEST[family]


def main(readelf: str, library: str) -> None:
    names: dict[str, list[str]] = defaultdict(list)
    source = []
    for line in subprocess.check_output([readelf, "--dyn-syms", "--wide", library], text=True).splitlines():
        if "@@" not in line:
            continue
        _, _, size, kind, _, _, section, symbol = line.split()
        name, version = symbol.split("@@")
        if section != "ABS" and is_old(version):
            names[version].append(name)
            place, tag = KINDS[kind]
            source.append(f".section {place}; .balign 16; .globl {name}; .type {name}, @{tag}")
            source.append(f"{name}: .zero {size}; .size {name}, {size}")
    Path("stub.s").write_text("\n".join(source) + "\n")
    Path("stub.map").write_text("".join(f"{key} {{ {'; '.join(each)}; }};\n" for key, each in names.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
