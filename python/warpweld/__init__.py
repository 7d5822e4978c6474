"""Compiles ONNX models into a few fused kernels, runs them, and verifies them."""

from warpweld import _native, capi, provider
from warpweld._device import DeviceArray, PendingRun
from warpweld._errors import (
    DeviceError,
    Error,
    InternalError,
    InvalidInputError,
    StoppedError,
    UnsupportedError,
    WarpweldWarning,
)
from warpweld._io_binding import IOBinding, OrtValue
from warpweld._program import Compilation, KernelProfile, Metadata, Program, ValueInfo, compile, load
from warpweld._session import InferenceSession, ModelMetadata, NodeArg, set_seed
from warpweld._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from warpweld._tune import TunedCode, TuneReport, forget_tuning, tune
from warpweld._verify import Report, verify

__version__ = _native.version()
__all__ = [
    "Compilation",
    "DeviceArray",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InternalError",
    "InvalidInputError",
    "KernelProfile",
    "Metadata",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "PendingRun",
    "Program",
    "Report",
    "RunOptions",
    "SessionOptions",
    "StoppedError",
    "TuneReport",
    "TunedCode",
    "UnsupportedError",
    "ValueInfo",
    "WarpweldWarning",
    "capi",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "forget_tuning",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "preload_dlls",
    "provider",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tune",
    "verify",
]

# Tracebacks then show the public names.
for _kind in (Error, *Error.__subclasses__(), WarpweldWarning):
    _kind.__module__ = __name__
