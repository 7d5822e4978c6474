"""Makes ONNX Runtime's sessions use the provider, whichever providers the program names."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from warpweld import _native
from warpweld.provider import NAME, add_to

# The provider's options, as JSON.
OPTIONS_VARIABLE = "WARPWELD_PROVIDER_OPTIONS"
# A session entry that marks options which have the provider already, since programs reuse their options.
_MARK = "warpweld.provider_added"
_HOST_PROVIDERS = {NAME, "CPUExecutionProvider", "AzureExecutionProvider"}


def check_options(options: Mapping[str, str]) -> str:
    """Why the provider cannot be used with these options, or an empty string."""
    if not options:
        return ""
    # Names of inputs, dimensions and nodes can only be checked against the program's own models.
    general = {name: value for name, value in options.items() if name not in ("dims", "shapes", "keep_f32")}
    text = '<ir_version: 10, opset_import: ["" : 20]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    try:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4
        add_to(settings, {name: value for name, value in general.items() if name != "dump"})
        onnxruntime.InferenceSession(_native.Model.from_text(text).to_bytes(), settings, enable_fallback=0)
    except Exception as error:
        return _cause(error)
    return ""


def _cause(error: Exception) -> str:
    return str(error).rpartition("Warpweld: ")[2].strip()


def _is_marked(settings: Any) -> bool:
    try:
        return bool(settings.get_session_config_entry(_MARK))
    except RuntimeError:
        return False


def _why_left_alone(onnxruntime: ModuleType, settings: Any, providers: Any) -> str:
    names = {entry if isinstance(entry, str) else entry[0] for entry in providers or ()}
    # The program may then bind device memory, which the provider does not take.
    if devices := sorted(names.intersection(onnxruntime.get_available_providers()) - _HOST_PROVIDERS):
        return f"it asks for {devices[0]}, which this ONNX Runtime has"
    if not hasattr(settings, "has_providers"):
        return f"the provider needs ONNX Runtime 1.24 or later, and this is {onnxruntime.__version__}"
    if settings.has_providers() and not _is_marked(settings):
        return "its options have providers of their own"
    if settings.optimized_model_filepath:
        return "it saves an optimised model, which cannot hold compiled nodes"
    return ""


def _placement(session: Any) -> str:
    subgraphs = session.get_provider_graph_assignment_info()
    ours = [len(part.get_nodes()) for part in subgraphs if part.ep_name == NAME]
    others = Counter(node.op_type for part in subgraphs if part.ep_name != NAME for node in part.get_nodes())
    if not others:
        return f"all {sum(ours)} nodes run on Warpweld"
    listed = ", ".join(f"{count} {operator}" for operator, count in others.most_common())
    return (
        f"{sum(ours)} of {sum(ours) + others.total()} nodes run on Warpweld, in {len(ours)} "
        f"subgraph{'s' * (len(ours) != 1)}; ONNX Runtime runs {listed}"
    )


def install(onnxruntime: ModuleType) -> None:
    """Wraps the method through which a session starts, both at first and in `set_providers`."""
    options = json.loads(os.environ.get(OPTIONS_VARIABLE, "{}"))
    start = onnxruntime.InferenceSession._create_inference_session

    def start_on_warpweld(session: Any, settings: Any, more: tuple[Any, ...]) -> str:
        if not _is_marked(settings):
            add_to(settings, options)
            settings.add_session_config_entry(_MARK, "1")
            settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session._sess_options = settings
        start(session, None, None, *more)
        return _placement(session)

    def start_session(session: Any, providers: Any, provider_options: Any, *more: Any) -> None:
        given = session._sess_options
        settings = given or onnxruntime.SessionOptions()
        if providers and providers is getattr(session, "_fallback_providers", None):
            why = "a run has failed"
        else:
            why = _why_left_alone(onnxruntime, settings, providers)
        if not why:
            try:
                return _tell(session, start_on_warpweld(session, settings, more))
            except Exception as error:
                why = _cause(error)
        # If the model itself is at fault, this raises the error that the program expects.
        session._sess_options = given
        if not providers and _is_marked(settings):
            providers = ["CPUExecutionProvider"]
        start(session, providers, provider_options, *more)
        _tell(session, f"ONNX Runtime runs all of it: {why}")

    onnxruntime.InferenceSession._create_inference_session = start_session


def _tell(session: Any, text: str) -> None:
    print(f"warpweld: {session._model_path or 'a model in memory'}: {text}", file=sys.stderr, flush=True)
