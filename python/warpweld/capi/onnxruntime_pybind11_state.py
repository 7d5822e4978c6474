"""ONNX Runtime's exceptions, as Warpweld's, and the classes that it defines in C++."""

from warpweld._errors import DeviceError as EPFail
from warpweld._errors import Error as Fail
from warpweld._errors import InternalError as RuntimeException
from warpweld._errors import InvalidGraph, InvalidProtobuf, NoSuchFile
from warpweld._errors import InvalidInputError as InvalidArgument
from warpweld._errors import UnsupportedError as NotImplemented
from warpweld._session import ModelMetadata, NodeArg
from warpweld._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotImplemented",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
]


class EngineError(Fail):
    """Never raised. Programs name it in `except` clauses."""


class ModelLoaded(Fail):
    """Never raised: a session loads one model."""


class NoModel(Fail):
    """Never raised: a session always has a model."""
