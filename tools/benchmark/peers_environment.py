"""A virtual environment with the newest peers."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

REQUIREMENTS = Path(__file__).resolve().parents[1] / "environments/peers.txt"
SECONDS_UNTIL_STALE = 24 * 3600


def peers_python(folder: Path, torch_index: str | None) -> Path:
    """Installs the peers in `folder`, and upgrades them at most once a day."""
    python, stamp = folder / "bin/python", folder / ".complete"
    if stamp.exists() and python.exists() and time.time() - stamp.stat().st_mtime < SECONDS_UNTIL_STALE:
        return python
    print(f"installing the newest peers in {folder}", file=sys.stderr)
    install = [str(python), "-m", "pip", "install", "--quiet", "--upgrade"]
    commands = [] if python.exists() else [[sys.executable, "-m", "venv", "--clear", str(folder)]]
    if torch_index:
        commands.append([*install, "--index-url", torch_index, "torch", "torchvision"])
    commands.append([*install, "--requirement", str(REQUIREMENTS)])
    if any(subprocess.run(command).returncode != 0 for command in commands):
        sys.exit("error: the peers could not be installed; --python can name an environment that has them")
    stamp.touch()
    return python
