"""ONNX Runtime's other name for onnxruntime_pybind11_state."""

from warpweld.capi.onnxruntime_pybind11_state import *  # noqa: F403
