import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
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
    assert text.count("The outputs are close") == text.count("Each kernel is right") == 2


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
    assert "Each kernel is right" in text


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


def test_a_node_stands_for_its_output(cli):
    model = cli.model(GRAPH)
    np.save("x.npy", X)
    assert cli.json("read", model)["values"][0] == {"name": "hidden", "node": "first", "operator": "Exp"}
    assert "hidden  Exp   node first" in cli("read", model).stdout
    cli("run", model, "-i", "x.npy", "-o", "first=first.npy")
    np.testing.assert_allclose(np.load("first.npy"), np.exp(X), rtol=1e-6)
    report = cli.json("verify", model, "-i", "x.npy", "--expect", "first=x.npy", status=1)
    assert report["expected"]["first_difference"] == "hidden"


CHAIN = """g (float[2,8] x) => (y) {
    a = Exp(x)  [flip] b = Neg(a)  [bend] c = Erf(b)  d = Add(c, x)  y = Tanh(d) }"""


def test_a_check_command_shrinks_another_engines_fault(cli):
    # This engine crashes if a model has both operators, and refuses one that has only the second.
    Path("engine.sh").write_text(
        'grep -q Erf "$1" || exit 0\ngrep -q Neg "$1" || exit 2\necho crashed\nexit 1\n'
    )
    odd = "a $(touch made) 'b"
    Path(odd).mkdir()
    cli.environment["TMPDIR"] = str(Path(odd).resolve())
    words = ["verify", cli.model(CHAIN), "--reduce", f"{odd}/case"]
    report = cli.json(*words, "--check", "sh engine.sh", status=1)
    assert report["reduced"]["nodes"] == ["flip", "bend"]
    assert report["kernels_right"] and report["check_status"] == 1 and not report["warnings"]
    assert Path(odd, "case/check.log").read_text() == "crashed\n"
    assert subprocess.run(report["reduced"]["command"], shell=True).returncode == 1
    assert subprocess.run([f"{odd}/case/repeat.sh"]).returncode == 1
    assert [path.name for path in Path(odd).iterdir()] == ["case"]
    assert not Path("made").exists()

    # A candidate is a whole test folder.
    inner = f'{shlex.quote(str(cli.program))} verify --target ref "$2"'
    assert "passes on the whole model" in cli.json(*words, "--check", inner)["not_reduced"]
    assert "every candidate" in cli(*words, "--check", "false", status=1).stderr
    assert "cannot be run" in cli.refuses(*words, "--check", "./no-such-engine")
    assert "folder to reduce into" in cli.refuses("verify", "model.onnxtxt", "--check", "true")


def test_a_difference_from_onnx_runtime_is_shrunk(cli):
    # ONNX Runtime departs from ONNX's definition of this slice.
    model = cli.model("""g (float[8] x) => (y)
        <int64[1] start = {5}, int64[1] end = {9223372036854775807},
         int64[1] axis = {0}, int64[1] step = {-1}> {
        a = Exp(x)  [cut] b = Slice(a, start, end, axis, step)  y = Tanh(b) }""")
    library = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    cli.environment["ORT_DISABLE_TELEMETRY"] = "1"
    report = cli.json("verify", model, f"--against=onnxruntime={library}", "--reduce", "case", status=1)
    assert report["reduced"]["nodes"] == ["cut"]
    assert not cli.json(*shlex.split(report["reduced"]["command"])[1:], status=1)["onnxruntime"]["passed"]

    # It has no kernel for this type.
    model = cli.model("g (int16[8] x) => (y) { a = Abs(x)  [most] b = Relu(a)  y = Neg(b) }")
    message = cli("verify", model, f"--against=onnxruntime={library}", "--reduce", "case", status=2).stderr
    assert "cannot run the model" in message and 'reduced to 1 node: "most"' in message


def test_reduce_says_why_it_wrote_nothing(cli):
    assert "Nothing was reduced: nothing fails" in cli("verify", cli.model(CHAIN), "--reduce", "small").stdout
    report = cli.json("verify", folder_with(X), "--reduce", "small", status=1)
    assert "only for the whole model" in report["not_reduced"]
    assert not Path("small").exists()


def test_stored_tensors_go_by_their_own_names(cli):
    Path("case/test_data_set_0").mkdir(parents=True)
    text = "g (float[4,3] a, float[4,3] b) => (float[4,3] y, float[4,3] z) { y = Sub(a, b)  z = Neg(a) }"
    onnx.save(onnx.parser.parse_model(Path(cli.model(text)).read_text()), "case/model.onnx")
    stored = {
        "input_0": ("b", 3 * X),
        "input_1": ("a", X),
        "output_0": ("z", -X),
        "output_1": ("y", X - 3 * X),
    }
    for file, (name, value) in stored.items():
        onnx.save_tensor(numpy_helper.from_array(value, name), f"case/test_data_set_0/{file}.pb")
    cli("verify", "case")
    cli("run", "case", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), X - 3 * X)
    twice = ["-i", "case/test_data_set_0/input_0.pb"] * 2
    assert '"b" is given twice' in cli.refuses("run", "case", *twice)


def test_the_code_for_any_shape_is_checked_at_several_sizes(cli):
    model = cli.model("""g (float[1,2,height,width] x, float[2,n] scores) => (y, at) {
        y = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
        at = Unique<axis = 0>(scores) }""")
    report = cli.json("verify", model, "--dim", "height=5..70", "--dim", "width=1..70", "--dim", "n=4")
    assert len(report["any_shape"]) >= 4
    assert any("[1,2,5,1]" in sizes for sizes in report["any_shape"])
    np.savez("in.npz", x=np.ones((1, 2, 6, 7), np.float32), scores=np.float32([[1, 3, 2]] * 2))
    (note,) = cli.json("verify", model, "-i", "in.npz")["pinned"]
    assert "Unique" in note
