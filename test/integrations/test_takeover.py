"""`python -m warpweld.provider`, on programs that know nothing of Warpweld."""

import os
import subprocess
import sys

import onnx
import pytest

PROGRAM = """
import sys
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
for providers in (["CPUExecutionProvider"], None):
    session = onnxruntime.InferenceSession("mixed.onnx", sess_options=options, providers=providers)
session.set_providers(["CPUExecutionProvider"])
(y,) = session.run(None, {"x": numpy.float32([[1, 1, 0, 0]])})
print(session.get_providers()[0], y.round(3).tolist()[0][1], sys.argv[1:])
sys.exit(7)
"""
PLACEMENT = (
    "warpweld: mixed.onnx: 4 of 5 nodes run on Warpweld, in 2 subgraphs; ONNX Runtime runs 1 Binarizer"
)


def reports(result):
    return [line for line in result.stderr.splitlines() if line.startswith("warpweld:")]


@pytest.fixture
def launch(tmp_path, mixed):
    onnx.save(mixed, tmp_path / "mixed.onnx")

    def run(program, *words, status=0, **variables):
        (tmp_path / "app.py").write_text(program)
        command = [sys.executable, "-m", "warpweld.provider", *words]
        result = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | variables
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.mark.parametrize("words", [["app.py"], ["-m", "app"], ["-o", "threads=1", sys.executable, "app.py"]])
def test_a_program_that_names_its_providers_runs_on_warpweld(launch, words):
    result = launch(PROGRAM, *words, "-o", "its own", status=7)
    name, value, arguments = result.stdout.split(maxsplit=2)
    assert (name, arguments) == ("WarpweldExecutionProvider", "['-o', 'its own']\n")
    assert float(value) == pytest.approx(0.119)
    assert reports(result) == [PLACEMENT] * 3


def test_children_follow_and_the_installations_own_startup_still_runs(launch, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("print('customised')")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    child = "import onnxruntime; onnxruntime.InferenceSession('mixed.onnx')"
    program = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    result = launch(program, "app.py", PYTHONPATH=path)
    assert reports(result) == [PLACEMENT]
    assert result.stdout.count("customised") >= 2


def test_a_session_that_cannot_be_taken_over_says_why(launch):
    program = """
import onnxruntime
options = onnxruntime.SessionOptions()
options.optimized_model_filepath = "optimised.onnx"
options.log_severity_level = 3
print(onnxruntime.InferenceSession("mixed.onnx", options).get_providers())
print(onnxruntime.InferenceSession("mixed.onnx").get_providers())
try:
    onnxruntime.InferenceSession("missing.onnx")
except onnxruntime.capi.onnxruntime_pybind11_state.NoSuchFile:
    print("missing")
"""
    result = launch(program, "-o", "dims=columns=2", "app.py")
    assert result.stdout.splitlines() == ["['CPUExecutionProvider']"] * 2 + ["missing"]
    assert "ONNX Runtime runs all of it: it saves an optimised model" in result.stderr
    assert 'ONNX Runtime runs all of it: the model has no dimension "columns"' in result.stderr


def test_bad_usage_starts_nothing(launch):
    assert "none of f32" in launch(PROGRAM, "-o", "precision=f8", "app.py", status=2).stderr
    assert "absent cannot be run" in launch(PROGRAM, "absent", status=2).stderr
