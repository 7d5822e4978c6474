"""The files that the manual's examples name."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from pages import ROOT

MODELS = {
    "model.onnx": """g (float[1,3,12,16] x) => (float[?,3,?,?] y)
        <float[4] twice = {1, 1, 2, 2}> { resized = Resize(x, , twice) y = Neg(resized) }""",
    "flow.onnx": "g (float[3,500,500] image) => (float[3,500,500] flow) { flow = Neg(image) }",
}
# These choose the shapes of model.onnx themselves.
PAGES_WITH_OPEN_SHAPES = ("docs/deploying.md", "docs/from-onnx-runtime.md", "docs/python.md")


def pytest_addoption(parser):
    parser.addoption("--programs", type=Path, required=True, help="the folder of the warpweld command")
    parser.addoption("--library", type=Path, required=True, help="libwarpweld.so")
    parser.addoption("--compiler", required=True, help="the C++ compiler")


@pytest.fixture(autouse=True, scope="session")
def environment(request, tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PATH"] = f"{request.config.getoption('--programs')}:{os.environ['PATH']}"


@pytest.fixture
def folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    for name, graph in MODELS.items():
        if page in PAGES_WITH_OPEN_SHAPES:
            graph = graph.replace("[1,3,12,16]", "[batch,3,height,width]")
        onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]>\n{graph}'), name)
    x = np.random.default_rng(0).random((1, 3, 12, 16), np.float32)
    resized = x.repeat(2, 2).repeat(2, 3)
    for name, array in {"x": x, "resized": resized, "y": -resized}.items():
        np.save(name, array)
    Path("FOLDER/test_data_set_0").mkdir(parents=True)
    Path("FOLDER/model.onnx").symlink_to(tmp_path / "model.onnx")
    for name, array in {"input": x, "output": -resized}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"FOLDER/test_data_set_0/{name}_0.pb")
    pictures = ["-o", "x=frame.png", "-o", "x=photo.png"]
    subprocess.run(["warpweld", "run", "FOLDER", "--target", "ref", *pictures], check=True)
    return tmp_path
