from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

GRAPH = "g (float[n,3] x) => (float[n,3] y) { [first] hidden = Exp(x)  [second] y = Sqrt(hidden) }"
X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(4, 3)


def folder_with(*outputs):
    for number, output in enumerate(outputs):
        data = Path(f"case/test_data_set_{number}")
        data.mkdir(parents=True)
        (data / "input_0.pb").write_bytes(numpy_helper.from_array(X).SerializeToString())
        (data / "output_0.pb").write_bytes(numpy_helper.from_array(output).SerializeToString())
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {GRAPH}'), "case/model.onnx"
    )
    return "case"


def test_a_right_folder_passes_also_under_stress(cli):
    text = cli("verify", folder_with(np.exp(X / 2)), "--stress").stdout
    assert "The file matches what you expected" in text
    assert text.count("The target cpu matches the reference") == 2


def test_one_wrong_element_in_any_data_set_exits_1(cli):
    wrong = np.exp(X / 2)
    wrong[2, 1] += 0.02
    report = cli.json("verify", folder_with(np.exp(X / 2), wrong), status=1)
    assert not report["passed"]
    assert report["culprit"] is None
    assert report["expected"]["values"][0]["bad_elements"] == 1
    assert report["expected"]["values"][0]["worst"]["index"] == [2, 1]
    cli("verify", "case", "--atol", "0.03")


def test_expect_names_the_first_value_that_differs(cli):
    np.save("x.npy", X)
    np.save("hidden.npy", np.exp(X) + 1)
    np.save("y.npy", np.sqrt(np.exp(X) + 1))
    words = ["-i", "x.npy", "--expect", "y.npy", "--expect", "hidden=hidden.npy"]
    text = cli("verify", cli.model(GRAPH), *words, status=1).stdout
    assert 'first at "hidden", which node "first" computes' in text
    assert "The target cpu matches the reference" in text


def test_the_reduced_command_repeats_the_failure(cli):
    np.save("x.npy", np.linspace(-9, 9, 3000, dtype=np.float32).reshape(-1, 3))
    words = ["-i", "x.npy", "--strides", "x=-1,1000", "--rtol", "0", "--atol", "0", "--reduce", "small"]
    reduced = cli.json("verify", cli.model(GRAPH), *words, "--report", "page.html", status=1)["reduced"]
    assert reduced["nodes"] == ["first"]
    onnx.checker.check_model("small/model.onnx")
    again = cli.json(*reduced["command"].split()[1:], status=1)
    assert again["inputs"][0]["strides"] == [-1, 1000]
    assert again["culprit"]["nodes"] == ["first"]
    assert "<svg" in Path("page.html").read_text()


def test_bad_usage_exits_2(cli):
    model = cli.model(GRAPH)
    np.save("x.npy", X)
    assert "shape open" in cli.refuses("verify", model)
    assert "onnxruntime" in cli.refuses("verify", model, "--against", "tvm")
    assert "ONNX Runtime" in cli.refuses("verify", model, "-i", "x.npy", "--against", "onnxruntime")
    assert "one place" in cli.refuses("verify", model, "-i", "x.npy", "--strides", "x=0,1")
    assert '"z"' in cli.refuses("verify", model, "-i", "x.npy", "--expect", "z=x.npy")
