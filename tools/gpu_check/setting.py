"""What every part of the check shares."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Setting:
    target: str
    emulate: bool
    tf32: bool

    @property
    def title(self) -> str:
        return f"emulated {self.target}" if self.emulate else self.target

    @property
    def flags(self) -> list[str]:
        return ["--target", self.target, *(["--emulate"] if self.emulate else [])]

    def environment(self) -> dict[str, str]:
        """With the run-time compilers that PyTorch's wheels bring, for a machine that has only a driver."""
        patterns = ["nvidia/*/lib/libnvrtc.so*"] if self.target == "cuda" else ["torch/lib/libhiprtc.so*"]
        found = {
            str(file.parent)
            for place in sys.path
            for pattern in patterns
            for file in Path(place).glob(pattern)
        }
        folders = [*filter(None, [os.environ.get("LD_LIBRARY_PATH")]), *sorted(found)]
        return {"LD_LIBRARY_PATH": ":".join(folders)} if folders and not self.emulate else {}
