"""Checks a model's kernels against the reference interpreter."""

from __future__ import annotations

import importlib.util
import json
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack, cast

from warpweld import _native
from warpweld._options import FilePath, ModelSource, Options, assign, compile_options, read_model
from warpweld._program import Signature, report_warnings
from warpweld._tensors import Tensors


@dataclass(frozen=True)
class Report:
    """The result of `verify`: true if nothing mismatched. `details` is what `verify --json` prints."""

    passed: bool
    text: str
    details: dict[str, Any] = field(repr=False)

    @property
    def max_error(self) -> float | None:
        """The largest error of the target's outputs against the reference's. None if there are no outputs."""
        end_to_end = self.details["end_to_end"]
        return None if end_to_end is None else float(end_to_end["max_error"])

    @property
    def outputs_close(self) -> bool:
        """Whether a target was checked, and every element of its outputs is within the tolerance."""
        return bool(self.details["outputs_close"])

    @property
    def kernels_right(self) -> bool:
        """Whether a target was checked, and each kernel, each pass and the plan agree with the reference."""
        return bool(self.details["kernels_right"])

    @property
    def independent_checks(self) -> tuple[str, ...]:
        """The checks made that do not share the importer: any of "expected", "onnxruntime" and "check"."""
        return tuple(self.details["independent_checks"])

    @property
    def keep_f32(self) -> list[str] | None:
        """The nodes to keep in f32 for the `error_budget`, as `compile` takes them. None without a budget."""
        remedy = (self.details["precision_loss"] or {}).get("within_budget")
        return None if remedy is None else list(remedy["keep_f32"])

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


def onnxruntime_library() -> Path | None:
    """The ONNX Runtime library of this Python interpreter, which need not be the one on PATH."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return None
    return next(Path(spec.origin).parent.glob("capi/libonnxruntime.so*"), None)


def _shell_command(check: str | Sequence[FilePath] | None) -> str | None:
    if check is None or isinstance(check, str):
        return check
    return shlex.join(os.fspath(word) for word in check) + ' "$1"'


def verify(
    model: ModelSource | Callable[..., Any],
    inputs: Tensors = (),
    *,
    expected: Tensors = (),
    seed: int = 0,
    stress: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    against_onnxruntime: bool = False,
    reduce: FilePath | None = None,
    check: str | Sequence[FilePath] | None = None,
    report: FilePath | None = None,
    error_budget: float | None = None,
    **options: Unpack[Options],
) -> Report:
    """Checks each kernel, each pass and the whole model. A mismatch is reported, not raised.

    Inputs that are not given are made up. `expected` has another framework's values for outputs, or for any
    other ONNX values. `reduce` is a folder for the smallest failing case, and `report` an HTML file.

    A `torch.nn.Module` is exported for `inputs`, which are its arguments, and its outputs are `expected`.

    `check` makes `reduce` shrink another engine's fault. It exits with a status other than 0 if a candidate
    still fails, and is a shell command as for `--check`, or a program and its arguments, which get the path
    of the candidate's model.onnx after them.

    With a reduced `precision`, `error_budget` is the relative error that the outputs may have.
    `Report.keep_f32` then lists a few nodes that keep the error within it.
    """
    compiling = compile_options(options)
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        from warpweld._torch.export import export_module

        parsed, inputs, outputs = export_module(model, inputs)
        expected = expected or outputs
    else:
        parsed = read_model(cast(ModelSource, model))
    signature = Signature(parsed)
    checks = _native.VerifyOptions()
    library = onnxruntime_library() if against_onnxruntime else None
    assign(checks, {"seed": seed, "stress": stress, "rtol": rtol, "atol": atol, "error_budget": error_budget})
    assign(checks, {"against_onnxruntime": against_onnxruntime, "onnxruntime_library": library})
    assign(checks, {"reduce": reduce, "check": _shell_command(check), "report": report})
    try:
        passed, text, details = _native.verify(
            parsed, compiling, checks, signature.view_inputs(inputs), signature.view_expected(expected)
        )
    finally:
        report_warnings()
    return Report(passed, text, json.loads(details))
