import os

import onnx.parser
import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def parse():
    header = '<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3, "local" : 1]>\n'
    return lambda graph: onnx.parser.parse_model(header + graph)


@pytest.fixture
def mixed(parse):
    """Warpweld has no operator of the domain ai.onnx.ml."""
    return parse("""mixed (float[rows,4] x) => (float[rows,4] y) <float[4] w = {1, -2, 3, -4}> {
        scaled = Mul(x, w)
        soft = Tanh(scaled)
        hard = ai.onnx.ml.Binarizer<threshold = 0.0>(soft)
        both = Add(hard, scaled)
        y = Sigmoid(both) }""")
