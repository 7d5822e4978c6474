"""ONNX Runtime's options and providers, and what they mean to Warpweld."""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

import numpy as np

from warpweld import _native
from warpweld._errors import DeviceError, InvalidInputError, warn
from warpweld._io_binding import OrtValue
from warpweld._nvrtc import load_nvrtc
from warpweld._options import Options, compile_options
from warpweld._tensors import Array, view

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]

CPU_PROVIDER = "CPUExecutionProvider"
_TARGETS = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "cuda",
    "MIGraphXExecutionProvider": "hip",
    "ROCMExecutionProvider": "hip",
    CPU_PROVIDER: "cpu",
}
_SPINNING = "session.intra_op.allow_spinning"
_STREAM_KEYS = ("user_compute_stream", "has_user_compute_stream")
# Options that tune ONNX Runtime's own memory, threads, optimiser or log. Ignoring them changes no result.
_TUNING_ENTRIES = ("session.", "optimization.", "memory.", "mlas.", "ep.dynamic.", "disable_synchronize_")
_TUNING_PROVIDER_OPTIONS = (
    "arena_", "cudnn_", "do_copy_in_default_stream", "enable_cpu_mem_arena", "enable_cuda_graph",
    "enable_hip_graph", "gpu_mem_limit", "miopen_", "prefer_nhwc", "sdpa_kernel", "trt_builder_",
    "trt_engine_cache_", "trt_max_workspace_size", "trt_timing_cache_", "tunable_op_", "use_arena",
    "use_ep_level_unified_stream",
)  # fmt: skip
# Entries among those that ask for a file to be read or written, or for other values.
_MEANINGFUL_ENTRIES = (
    "session.load_model_format", "session.model_external_initializers_file_folder_path",
    "session.optimized_model_", "session.save_", "session.set_denormal_as_zero",
)  # fmt: skip


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """ONNX Runtime's options. The threads, their spinning, dimension overrides and initializers apply."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A pickle from an earlier release lacks the later fields."""
        for name, value in ({"_initializers": {}} | state[1]).items():
            setattr(self, name, value)

    def add_initializer(self, name: str, ortvalue: OrtValue) -> None:
        """Replaces the model's initializer of that name. A session copies the value when it is made."""
        if name in self._initializers:
            raise InvalidInputError(f'the initializer "{name}" has been added already')
        self._initializers[name] = ortvalue.numpy()

    def add_external_initializers(self, names: Sequence[str], ortvalues: Sequence[OrtValue]) -> None:
        for name, ortvalue in zip(names, ortvalues, strict=True):
            self.add_initializer(name, ortvalue)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dims[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        warn(f"the denotation {denotation} has no meaning in Warpweld: shapes come from the inputs")

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InvalidInputError(f"there is no session config entry {key!r}")
        return self._entries[key]

    def register_custom_ops_library(self, path: str) -> None:
        warn(f"{path} is not loaded: Warpweld has no custom operators")


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate` stops the runs that use these options. The other fields change nothing."""

    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    only_execute_path_to_fetches: bool = False
    terminate: bool = False
    _stop: _native.StopSource = field(init=False, repr=False, compare=False)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "terminate":
            # A request to stop cannot be taken back, so later runs get a new source.
            stop = _native.StopSource() if getattr(self, "terminate", True) else self._stop
            if value:
                stop.request_stop()
            self._stop = stop
        object.__setattr__(self, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, option.name) for option in fields(self) if option.init)

    def add_run_config_entry(self, key: str, value: str) -> None:
        if not _only_tunes(key):
            warn_ignored(f"the run config entry {key}")


def warn_ignored(what: str) -> None:
    warn(f"{what} has no meaning in Warpweld, and is ignored")


def _only_tunes(entry: str) -> bool:
    return entry.startswith(_TUNING_ENTRIES) and not entry.startswith(_MEANINGFUL_ENTRIES)


def translate_run_options(options: RunOptions | None) -> _native.StopSource | None:
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        kind = type(options)
        raise TypeError(f"run_options is a warpweld.RunOptions, not {kind.__module__}.{kind.__name__}")
    return options._stop


def translate_session_options(options: SessionOptions) -> dict[str, Any]:
    if not isinstance(options, SessionOptions):
        kind = type(options)
        raise TypeError(f"sess_options is a warpweld.SessionOptions, not {kind.__module__}.{kind.__name__}")
    for name in ("optimized_model_filepath", "enable_profiling"):
        if getattr(options, name):
            warn_ignored(f"SessionOptions.{name}")
    for key in sorted(options._entries):
        if not _only_tunes(key):
            warn_ignored(f"the session config entry {key}")
    spin = options._entries.get(_SPINNING) != "0"
    return {"threads": max(options.intra_op_num_threads, 0), "spin": spin, "dims": dict(options._dims)}


@functools.cache
def why_unavailable(target: str, device: int = 0) -> str:
    """Why the device cannot be used. Empty if a test kernel compiles and runs on it."""
    if target == "cpu":
        return ""
    probe = _native.Model.from_text(
        '<ir_version: 10, opset_import: ["" : 20]> g (float[1] x) => (y) { y = Neg(x) }'
    )
    try:
        program = _native.compile(probe, compile_options({"target": target, "device": device}), None)
        program.run([("x", view(np.zeros(1, np.float32), "x"))], None, 0)
    except DeviceError as error:
        return str(error)
    return ""


def _translate_provider(name: str, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Translates a provider's options into Warpweld's, and also returns the keys that are ignored."""
    options: dict[str, Any] = {"target": _TARGETS[name]}
    ignored = []
    for key, value in given.items():
        if key == "device_id" and name != CPU_PROVIDER:
            options["device"] = int(value)
        elif key == "use_tf32" and options["target"] == "cuda":
            options.setdefault("precision", "tf32" if str(value) in ("1", "True") else "f32")
        elif key in _STREAM_KEYS and name != CPU_PROVIDER:
            continue
        elif key in Options.__annotations__:
            options[key] = value
        elif not key.startswith(_TUNING_PROVIDER_OPTIONS):
            ignored.append(key)
    return options, ignored


def _user_stream(given: Mapping[str, Any]) -> int:
    """ONNX Runtime takes the stream's address as a number in text, and no stream as 0."""
    value = given.get("user_compute_stream", 0)
    try:
        address = int(str(value), 0)
    except ValueError:
        address = -1
    if not 0 <= address < 2**64:
        raise InvalidInputError(f"user_compute_stream is the address of a GPU stream, not {value!r}")
    return address


@dataclass(frozen=True)
class Provider:
    """An execution provider: its options as `given`, and translated into compile `options` and a `stream`."""

    name: str
    given: Mapping[str, Any]
    options: Mapping[str, Any]
    stream: int = 0


def provider_for(target: str) -> str:
    return next(name for name, own in _TARGETS.items() if own == target)


def choose_provider(providers: Providers | None, settings: Sequence[Mapping[str, Any]] | None) -> Provider:
    """The first provider that works on this machine, or else the CPU's. Warns for each that is skipped."""
    if isinstance(providers, str):
        raise TypeError(f"providers is a list, such as [{providers!r}]")
    listed = [(entry, {}) if isinstance(entry, str) else entry for entry in providers or []]
    if settings:
        if len(settings) != len(listed):
            raise InvalidInputError("provider_options needs one dict for each of the providers")
        listed = [(name, {**own, **more}) for (name, own), more in zip(listed, settings, strict=True)]
    for name, given in listed:
        if name not in _TARGETS:
            warn(f"{name} is not used: Warpweld has {', '.join(_TARGETS)}")
            continue
        options, ignored = _translate_provider(name, given)
        if not options.get("emulate") and (why := why_unavailable(_TARGETS[name], options.get("device", 0))):
            warn(f"{name} is not used: {why}")
            continue
        for key in ignored:
            warn_ignored(f"the option {key} of {name}")
        return Provider(name, dict(given), options, 0 if name == CPU_PROVIDER else _user_stream(given))
    return Provider(CPU_PROVIDER, {}, {})


def get_all_providers() -> list[str]:
    return list(_TARGETS)


def get_available_providers() -> list[str]:
    """The providers that work on this machine. Finding out starts the GPU's driver, if there is one."""
    return [name for name, target in _TARGETS.items() if not why_unavailable(target)]


def get_device() -> str:
    return "CPU" if get_available_providers() == [CPU_PROVIDER] else "GPU"


def set_default_logger_severity(severity: int) -> None:
    """Does nothing: Warpweld has no log, and its warnings go through Python's `warnings`."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing, like `set_default_logger_severity`."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: Any = None) -> None:
    """Loads NVRTC from the installed Python packages, if it is there. Warpweld needs no other library."""
    if directory:
        warn_ignored("the directory of preload_dlls")
    if cuda:
        load_nvrtc()


def disable_telemetry_events() -> None:
    """Does nothing: Warpweld sends nothing anywhere."""


def enable_telemetry_events() -> None:
    """Does nothing, like `disable_telemetry_events`."""
