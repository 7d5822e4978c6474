"""Python imports this as it starts under `python -m warpweld.provider`. It waits for `import onnxruntime`.

Any Python that the program starts may import it, so it needs only the standard library until then.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any


def take_over(onnxruntime: ModuleType) -> None:
    try:
        from warpweld.provider import _takeover
    except ImportError as error:
        print(f"warpweld: {sys.executable} uses ONNX Runtime alone: {error}", file=sys.stderr)
    else:
        _takeover.install(onnxruntime)


class Watcher:
    """An import finder that finds ONNX Runtime as the others do, and takes it over once it has loaded."""

    is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "onnxruntime" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_take_over(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    take_over(module)

            spec.loader.exec_module = execute_and_take_over
        return spec


def run_hidden_sitecustomize() -> None:
    """Runs the module of the same name that this one hides, if the installation has one."""
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, Watcher())
run_hidden_sitecustomize()
