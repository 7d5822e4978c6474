"""Warpweld as a plug-in execution provider of ONNX Runtime 1.24 or later."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from warpweld._nvrtc import load_nvrtc

__all__ = ["NAME", "add_to", "library_path"]

NAME = "WarpweldExecutionProvider"
_registering = threading.Lock()


def library_path() -> str:
    """The library to give to `onnxruntime.register_execution_provider_library`."""
    return str(next((Path(__file__).parents[1] / "lib").glob("libwarpweld.so.*")))


def add_to(session_options: Any, options: Mapping[str, object] | None = None) -> None:
    """Adds the provider to an `onnxruntime.SessionOptions`, and registers its library unless that is done."""
    import onnxruntime

    def devices() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]

    with _registering:
        if not devices():
            onnxruntime.register_execution_provider_library(NAME, library_path())
    texts = {name: str(value) for name, value in (options or {}).items()}
    if texts.get("target") == "cuda":
        load_nvrtc()
    session_options.add_provider_for_devices(devices(), texts)
