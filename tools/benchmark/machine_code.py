"""Says whether a GEMM's loads overlap its arithmetic, from NVIDIA's or AMD's machine code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

ARITHMETIC = re.compile(r"[HI]MMA|FFMA|IDP|v_(mfma|wmma|dot4|(pk_|dual_)?fmac?_f32)")
LOAD = re.compile(r"LDG|global_load")
NVIDIA_LINE = re.compile(
    r"^(\.L_\w+):|/\*[0-9a-f]{4,}\*/\s+(@\S+ )?([^;]+);.*\n\s*/\* (0x[0-9a-f]+) \*/", re.MULTILINE
)
AMD_LINE = re.compile(r"^\s+(.+?)\s*// (0x[0-9a-f]+)(?: -> (0x[0-9a-f]+))?$", re.MULTILINE)
# An NVIDIA instruction sets one of six scoreboards until it is done, and names those that it waits for.
SETS_SCOREBOARD, WAITS_FOR = 46, 52


def closure(start: int, neighbours: Callable[[int], Iterable[int]]) -> set[int]:
    reached: set[int] = set()
    pending = [start]
    while pending:
        fresh = set(neighbours(pending.pop())) - reached
        reached |= fresh
        pending += fresh
    return reached


@dataclass(frozen=True)
class Instruction:
    text: str
    goes_on: bool
    target: str | None
    # Bit masks of what the instruction's result is waited for with, and of what it waits for.
    signals: int
    waits: int


@dataclass(frozen=True)
class Code:
    instructions: list[Instruction]
    labels: dict[str, int]

    def successors(self, at: int) -> Iterator[int]:
        instruction = self.instructions[at]
        if instruction.goes_on and at + 1 < len(self.instructions):
            yield at + 1
        if instruction.target:
            yield self.labels[instruction.target]

    def reached_from(self, start: int, stops: Callable[[Instruction], object]) -> set[int]:
        """The instructions that can follow `start` before one that `stops`."""
        return closure(
            start, lambda at: (to for to in self.successors(at) if not stops(self.instructions[to]))
        )

    def reaching(self, end: int) -> set[int]:
        """The instructions that `end` can follow."""
        sources: dict[int, list[int]] = {}
        for at in range(len(self.instructions)):
            for following in self.successors(at):
                sources.setdefault(following, []).append(at)
        return closure(end, lambda at: sources.get(at, []))

    def matching(self, pattern: re.Pattern[str], among: set[int]) -> list[int]:
        return [at for at in sorted(among) if pattern.match(self.instructions[at].text)]


def parse_nvidia(listing: str) -> Code:
    """Takes what `nvdisasm -c -hex` prints."""
    code = Code([], {})
    direct_copies = 1 << 6
    for label, predicate, text, control in NVIDIA_LINE.findall(listing):
        if label:
            code.labels[label] = len(code.instructions)
            continue
        bits = int(control, 16)
        # A call of a label is a far branch.
        target = re.search(r"`\((\.L_\w+)\)", text) if text.startswith(("BRA", "CALL")) else None
        code.instructions.append(
            Instruction(
                text,
                goes_on=bool(predicate) or not re.match(r"EXIT|BRA\s+`", text),
                target=target[1] if target else None,
                signals=direct_copies if text.startswith("LDGSTS") else 1 << (bits >> SETS_SCOREBOARD & 7),
                waits=bits >> WAITS_FOR & 63 | direct_copies * text.startswith("DEPBAR"),
            )
        )
    return code


def parse_amd(listing: str) -> Code:
    """Takes the assembly that `--dump` writes. Any wait for a load counts as one for all."""
    code = Code([], {})
    for text, address, target in AMD_LINE.findall(listing):
        code.labels[address] = len(code.instructions)
        goes_on = not text.startswith(("s_branch", "s_endpgm"))
        code.instructions.append(Instruction(text, goes_on, target or None, 1, int("vmcnt" in text)))
    return code


def loads_overlap(code: Code) -> bool:
    """Whether the main loop can get from each of its loads through its arithmetic without waiting for it."""
    # The main loop has the first arithmetic that can follow itself.
    everywhere = code.matching(ARITHMETIC, set(range(len(code.instructions))))
    first = next((at for at in everywhere if at in code.reaching(at)), None)
    if first is None:
        return False
    loop = code.reached_from(first, lambda _: False) & code.reaching(first)
    arithmetic, loads = set(code.matching(ARITHMETIC, loop)), code.matching(LOAD, loop)

    def overlaps(load: int) -> bool:
        signals = code.instructions[load].signals
        unhindered = code.reached_from(load, lambda instruction: instruction.waits & signals)
        # The compiler may put some arithmetic before the load.
        return max(arithmetic) in unhindered and 2 * len(arithmetic & unhindered) >= len(arithmetic)

    return bool(loads and arithmetic) and all(map(overlaps, loads))
