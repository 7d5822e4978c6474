"""Exports real models with symbolic shapes, and compares Warpweld with ONNX Runtime on each."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmark.peers_environment import peers_python

ROOT = Path(__file__).resolve().parents[2]
EXPORTED = [
    "dinov2",
    "detr",
    "rt_detr",
    "ssdlite",
    "mask_rcnn",
    "interpolator_f16",
    "whisper_encoder",
    "whisper_decoder",
]
PUBLISHED = [
    *(f"minilm-{form}" for form in ("published", "optimised", "quantised")),
    *(f"rapidocr-{role}" for role in ("det", "cls", "rec")),
    "piper-published",
    "kokoro-published",
    "yolo-nms",
]
NAMES = [*PUBLISHED, *(f"{name}-{way}" for name in EXPORTED for way in ("torchscript", "dynamo"))]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}, or its start (default: all)")
    add("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))), help="default: %(default)s")
    add("--python", type=Path, help="a Python that has the peers, instead of installing them")
    add("--torch-index", metavar="URL", help="a package index with PyTorch's smaller, CPU-only build")
    add("--models", type=Path, metavar="DIR", help="where the exported models are kept")
    add("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for word in options.names:
        if not any(name.startswith(word) for name in NAMES):
            parser.error(f"there is no model {word!r}")
    names = [name for name in NAMES if name.startswith(tuple(options.names or [""]))]
    python = options.python or peers_python(options.cache / "peers", options.torch_index)
    arguments = [ROOT / "build/bin/warpweld", options.models or options.cache / "models", options.threads]
    return subprocess.run([python, "-m", "real_models.compare", *map(str, arguments), *names]).returncode


if __name__ == "__main__":
    sys.exit(main())
