"""Importing this module registers `torch.compile(model, backend="warpweld")`.

An installed package needs no import, since PyTorch finds the back end by its entry point.
"""

import torch._dynamo

from warpweld._torch.backend import compile_graph

__all__ = ["compile_graph"]

if "warpweld" not in torch._dynamo.list_backends():
    torch._dynamo.register_backend(compile_graph, name="warpweld")
