import os
import subprocess
import sys
import textwrap

import onnx.parser
import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def parse():
    return lambda graph, header="": onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 20]{header}>\n{graph}'
    )


@pytest.fixture
def affine(parse):
    return parse("""affine (float[rows,3] x) => (float[rows,3] y, float[rows,1] total)
        <float[3] scale = {1, 2, 3}, int64[1] last = {1}> { y = Mul(x, scale) total = ReduceSum(y, last) }""")


@pytest.fixture
def script(tmp_path, affine):
    """Runs code in a new interpreter, beside affine.onnx, and returns what it printed."""
    onnx.save(affine, tmp_path / "affine.onnx")

    def run(code):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        result = subprocess.run(
            [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=1200
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
