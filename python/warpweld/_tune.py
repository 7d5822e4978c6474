"""Finds the fastest schedules for a model's kernels on this machine."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Unpack

from warpweld import _native
from warpweld._options import ModelSource, Options, compile_options, read_model
from warpweld._program import Signature, report_warnings
from warpweld._tensors import Tensors

_BAR_WIDTH = 30


@dataclass(frozen=True)
class TunedCode:
    """The result for one compilation. The times are of all kernels in one run."""

    any_shape: bool
    default_seconds: float
    seconds: float
    tuned_kernels: int


@dataclass(frozen=True)
class TuneReport:
    """The result of `tune`. `details` is what `tune --json` prints."""

    # Whether every candidate was timed within the budget.
    finished: bool
    code: tuple[TunedCode, ...]
    details: dict[str, Any] = field(repr=False)


def _show_bar(stage: str, done: int, total: int) -> None:
    bar = f"[{'#' * (done * _BAR_WIDTH // total):{_BAR_WIDTH}}] {done}/{total} " if total else ""
    print(f"\r{bar}{stage}\033[K", end="", file=sys.stderr, flush=True)


def tune(
    model: ModelSource,
    inputs: Tensors = (),
    *,
    seconds: float = 60,
    progress: Callable[[str, int, int], object] | None = None,
    **options: Unpack[Options],
) -> TuneReport:
    """Times each kernel's schedules for up to `seconds`, and keeps the faster ones for later compilations.

    Inputs that are not given are made up. Ctrl-C keeps what was found. `progress` is called with the present
    work, the rounds done and the rounds in all. Without it, a terminal gets a progress bar.
    """
    compiling, parsed = compile_options(options), read_model(model)
    viewed = Signature(parsed).view_inputs(inputs)
    shows_bar = progress is None and sys.stderr is not None and sys.stderr.isatty()
    try:
        text = _native.tune(parsed, compiling, viewed, seconds, _show_bar if shows_bar else progress)
    finally:
        if shows_bar:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        report_warnings()
    details = json.loads(text)
    code = tuple(
        TunedCode(each["any_shape"], each["default_ms"] / 1e3, each["ms"] / 1e3, len(each["kernels"]))
        for each in details["code"]
    )
    return TuneReport(details["ending"] == "finished", code, details)


def forget_tuning(model: ModelSource, inputs: Tensors = (), **options: Unpack[Options]) -> int:
    """Deletes the choices that `tune` would make or change for these arguments, and returns their number."""
    parsed = read_model(model)
    return _native.forget_tuning(parsed, compile_options(options), Signature(parsed).view_inputs(inputs))
