"""The classes that ONNX Runtime defines in Python."""

from warpweld._io_binding import IOBinding, OrtValue
from warpweld._session import InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
