"""Warpweld's exceptions and warnings."""

import os
import sys
import warnings


class Error(Exception):
    """The base class of Warpweld's exceptions."""


class InvalidInputError(Error, ValueError):
    """A bad argument, tensor, file or model."""


class NoSuchFile(InvalidInputError):
    """A session's model file does not exist."""


class InvalidProtobuf(InvalidInputError):
    """A session's model is not in ONNX's format."""


class InvalidGraph(InvalidInputError):
    """A session's model is in ONNX's format, but breaks its rules."""


class UnsupportedError(Error):
    """A valid model that Warpweld cannot compile."""


class DeviceError(Error, RuntimeError):
    """The device or its libraries are missing, or failed."""


class InternalError(Error, RuntimeError):
    """A fault in Warpweld."""


class StoppedError(Error, RuntimeError):
    """`RunOptions.terminate` stopped a run."""


class WarpweldWarning(UserWarning):
    """A doubt about a model, or an option that has no effect."""


# In the order of the library's ErrorKind.
KINDS = (InvalidInputError, UnsupportedError, DeviceError, InternalError, StoppedError)


def warn(message: str) -> None:
    """Issues a WarpweldWarning, attributed to the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, WarpweldWarning, stacklevel=level)
