import json
import os
import subprocess
from pathlib import Path

import pytest


def pytest_addoption(parser):
    default = Path(__file__).resolve().parents[2] / "build/bin/warpweld"
    parser.addoption("--warpweld", default=default, help="the program to test")


class Cli:
    """Runs the program in a scratch folder, with no environment but a cache of its own."""

    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.environment = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        self.environment["XDG_CACHE_HOME"] = str(folder.parent / "cache")

    def __call__(self, *words, status=0, **options):
        command = [self.program, *words]
        result = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=120, **options
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def json(self, *words, status=0):
        return json.loads(self(*words, "--json", status=status).stdout)

    def refuses(self, *words, **options):
        """Returns the message, having checked that no file changed."""
        before = self.snapshot()
        message = self(*words, status=2, **options).stderr
        assert self.snapshot() == before
        return message

    def snapshot(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def model(self, text):
        Path("model.onnxtxt").write_text(f'<ir_version: 10, opset_import: ["" : 20]>\n{text}')
        return "model.onnxtxt"

    def identity(self, declared):
        return self.model(f"g ({declared} x) => (y) {{ y = Identity(x) }}")


@pytest.fixture
def cli(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Cli(request.config.getoption("--warpweld"), tmp_path)
