"""Which folder may include which. `./dev lint` fails on an include that points up the layers."""

from __future__ import annotations

import re
from collections.abc import Iterator

INCLUDE = re.compile(r'^[ \t]*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)

# Each folder with those directly below it. It may include from these, and from all that they may.
# The first four are other projects' headers. `warpweld` is the public API, whose types all layers share.
LAYERS: dict[str, tuple[str, ...]] = {
    "llvm": (),
    "mlir": ("llvm",),
    "google/protobuf": (),
    "onnx": ("google/protobuf",),
    "warpweld": (),
    "include": ("warpweld",),
    "runtime/platform": ("warpweld",),
    "runtime/base": ("runtime/platform",),
    "runtime/tensor": ("runtime/base",),
    "runtime/extent": ("runtime/base",),
    "runtime/plan": ("runtime/extent", "runtime/tensor"),
    "runtime/cpu": ("runtime/plan",),
    "runtime/gpu": ("runtime/plan",),
    "runtime/saved": ("runtime/gpu",),
    "runtime/program": ("runtime/cpu", "runtime/saved"),
    "compiler/ir": ("mlir", "runtime/extent", "runtime/tensor"),
    "compiler/reference": ("compiler/ir",),
    "compiler/builder": ("compiler/reference",),
    "compiler/onnx": ("compiler/builder", "onnx"),
    "passes": ("compiler/builder",),
    "codegen/kernel": ("compiler/ir", "runtime/plan"),
    "codegen/cpu": ("codegen/kernel",),
    "codegen/gpu": ("codegen/kernel", "runtime/gpu"),
    "driver/compile": ("compiler/onnx", "passes", "codegen/cpu", "codegen/gpu", "runtime/program"),
    "driver/io": ("compiler/onnx",),
    "driver/verify": ("driver/compile", "driver/io"),
    "driver/tune": ("driver/verify",),
    "tools/cli": ("warpweld",),
    "python": ("warpweld",),
    "integrations/c": ("warpweld",),
    "integrations/onnxruntime": ("warpweld", "onnx"),
    "examples": ("warpweld",),
}
# Tests and developers' tools may include anything, and nothing else may include them.
UNRESTRICTED = ("test", "tools", "cmake")
SOURCE_FOLDERS = ("runtime", "compiler", "codegen", "driver", "integrations", *UNRESTRICTED)


def layer_of(path: str) -> str | None:
    return next((layer for layer in LAYERS if path.startswith(f"{layer}/")), None)


def reachable_from(layer: str) -> set[str]:
    return {layer}.union(*map(reachable_from, LAYERS[layer]))


def violations(path: str, text: str) -> Iterator[str]:
    """A message for each wrong include in the C++ file at `path`, which counts from the project's root."""
    layer = layer_of(path)
    if layer is None:
        if path.split("/")[0] not in UNRESTRICTED:
            yield f"{path}: its folder is in no layer of tools/layers.py"
        return
    for match in INCLUDE.finditer(text):
        header = match[1]
        other = layer_of(header)
        is_ours = header.split("/")[0] in (*SOURCE_FOLDERS, "..")
        if other not in reachable_from(layer) if other else is_ours:
            line = text.count("\n", 0, match.start()) + 1
            yield f"{path}:{line}: {layer}/ may not include {header}; see tools/layers.py"
