"""Runs an unchanged Python program with its ONNX Runtime sessions on Warpweld, and says what runs where."""

from __future__ import annotations

import argparse
import json
import os
import signal
import sys
from pathlib import Path

from warpweld.provider._takeover import OPTIONS_VARIABLE, check_options


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m warpweld.provider",
        usage="%(prog)s [-o NAME=VALUE]... (SCRIPT.py | -m MODULE | COMMAND) [ARGUMENT...]",
        description=__doc__,
    )
    add = parser.add_argument
    add("-o", "--option", type=assignment, action="append", default=[], help="such as precision=bf16")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    add("command", nargs=argparse.REMAINDER, help="a script, or a command such as `yolo`, and its arguments")
    given = parser.parse_args()
    if given.module:
        command = [sys.executable, "-m", *given.module, *given.command]
    elif given.command:
        command = [sys.executable, *given.command] if given.command[0].endswith(".py") else given.command
    else:
        parser.error("no program is given")
    options = dict(given.option)
    if problem := check_options(options):
        parser.exit(2, f"error: {problem}\n")

    # Every Python that the program starts imports this folder's sitecustomize.py too.
    paths = [str(Path(__file__).parent / "_startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), OPTIONS_VARIABLE: json.dumps(options)}
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        parser.exit(2, f"error: {command[0]} cannot be run: {error.strerror}\n")


if __name__ == "__main__":
    main()
