import itertools
import json
import os
import pty
import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

X = np.arange(6, dtype=np.float32).reshape(2, 3)
TEXT = """g (float[rows,3] a, float[rows,3] b) => (float[rows,3] difference, float[rows,3] size) {
    difference = Sub(a, b)
    square = Mul(difference, difference)
    size = Sqrt(square) }"""


@pytest.fixture
def model(cli):
    onnx.save(onnx.parser.parse_model(Path(cli.model(TEXT)).read_text()), "model.onnx")
    np.save("a.npy", X)
    np.save("b.npy", 3 * X)
    Path("out.npy").write_text("an earlier result")
    return "model.onnx"


@pytest.mark.parametrize("target", ["cpu", "ref"])
def test_files_go_to_inputs_and_outputs_in_order(cli, model, target):
    cli("run", model, "--target", target, "-i", "a.npy", "-i", "b.npy", "-o", "out.npy", "-o", "size.pb")
    np.testing.assert_array_equal(np.load("out.npy"), -2 * X, strict=True)
    stored = onnx.load_tensor("size.pb")
    assert stored.name == "size"
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored), 2 * X, strict=True)


def test_named_files_are_bound_first_and_any_value_can_be_saved(cli, model):
    report = cli.json(
        "run", model, "-i", "a.npy", "-i", "a=b.npy", "-o", "square=square.npy", "-o", "out.npy"
    )
    np.testing.assert_array_equal(np.load("out.npy"), 2 * X)
    np.testing.assert_array_equal(np.load("square.npy"), 4 * X * X)
    assert [output["file"] for output in report["outputs"]] == ["out.npy", None, "square.npy"]


def test_inputs_that_disagree_on_a_dimension_are_named(cli, model):
    np.save("one.npy", X[:1])
    np.save("four.npy", np.tile(X, (2, 1)))
    assert cli.json("run", model, "-i", "a.npy", "-i", "b.npy")["warnings"] == []
    warnings = cli.json("run", model, "-i", "a.npy", "-i", "one.npy")["warnings"]
    assert warnings == ['dimension "rows" is 2 in input "a", but 1 in input "b"']
    assert 'but 4 in input "b"' in cli.refuses("run", model, "-i", "a.npy", "-i", "four.npy", "-o", "out.npy")


@pytest.mark.parametrize("name", ["MODEL.ONNXTXT", "model.onnxtxt.txt"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_text_models_are_read_as_editors_save_them(cli, name, newline):
    Path(name).write_text("# a comment\n" + TEXT, encoding="utf-8-sig", newline=newline)
    assert cli.json("read", name)["nodes"] == 3


def test_an_output_declared_with_another_type_gets_a_warning(cli):
    model = cli.model("g (int32[2] x) => (int64[2] y, int32[2] z, w) { y = Neg(x) z = Abs(x) w = Sign(x) }")
    warnings = cli.json("compile", model)["warnings"]
    assert warnings == ['output "y" is declared as int64, but its operators give int32']


@pytest.mark.parametrize("command", ["verify", "bench"])
def test_an_input_that_cannot_be_made_up_is_explained(cli, command):
    assert "string" in cli.refuses(command, cli.identity("string[2]")).lower()
    assert '"x" is float32[1000000,1000000]' in cli.refuses(command, cli.identity("float[1000000,1000000]"))


def test_a_report_never_replaces_the_model(cli, model):
    assert ".html" in cli.refuses("verify", model, "--dim", "rows=2", "--report", model)


def test_names_and_paths_may_hold_equals_signs(cli):
    model = cli.model('g (float[2,3] "k", float[2,3] "k=1") => (y) { y = Sub("k", "k=1") }')
    Path("lr=0.1").mkdir()
    np.save("lr=0.1/é a,b.npy", X)
    np.save("b.npy", 3 * X)
    cli("run", model, "-i", "k=1=b.npy", "-i", "lr=0.1/é a,b.npy", "-o", "lr=0.1/[y].npy")
    np.testing.assert_array_equal(np.load("lr=0.1/[y].npy"), -2 * X)


def test_a_test_folder_brings_its_inputs(cli, model):
    Path("test_data_set_0").mkdir()
    for number, value in enumerate([X, -X]):
        onnx.save_tensor(onnx.numpy_helper.from_array(value), f"test_data_set_0/input_{number}.pb")
    cli("run", ".", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), 2 * X)


def test_read(cli, model):
    report = cli.json("read", model, "--ir", "--dim", "rows=5")
    assert report["inputs"][0]["shape"] == ["rows", 3]
    assert report["operators"] == {"Mul": 1, "Sqrt": 1, "Sub": 1}
    assert "5x3xf32" in report["ir"]
    assert "float32[rows,3]" in cli("read", model).stdout


def test_every_unsupported_node_is_listed(cli):
    model = cli.model("g (float[n] x) => (z) { [first] y = Frobnicate(x) \n [second] z = Twiddle(y) }")
    assert len(cli.json("read", model, status=2)["unsupported"]) == 2
    message = cli.refuses("compile", model)
    assert all(word in message for word in ("first", "Frobnicate", "second", "Twiddle"))


def test_read_lists_every_obstacle_that_an_import_finds(cli):
    model = cli.model("""g (float[n,3,h,w] x, float[8,4,3,3] filter) => (a, b, c, d, list)
        <float[n,3,h,w] warped, float[4] scales = {1, 1, 2, 2}> {
            [unknown] warped = my.Warp(x)
            [after_it] a = Resize<mode = "area">(warped, "", scales)
            [channels] b = Conv(x, filter)
            [axis] c = Softmax<axis = 7>(x)
            [fine] d = Relu(x)
            [listing] list = SequenceConstruct(x) }""")
    for sizes in ([], ["--shape", "x=1x3x8x8"]):
        lines = cli.json("read", model, *sizes, status=2)["unsupported"]
        assert [re.search(r'node "(\w+)"', line)[1] for line in lines] == [
            "unknown",
            "after_it",
            "channels",
            "axis",
            "listing",
        ]
        assert "standard operators" in lines[0]


def test_read_does_not_blame_a_model_for_the_sizes_that_it_guessed(cli):
    model = cli.model(
        "g (float[n,c,h,w] x, float[8,7,3,3] filter) => (z) { y = Conv(x, filter)  z = Relu(y) }"
    )
    report = cli.json("read", model)
    assert report["unsupported"] == []
    assert "--shape" in report["not_checked"][0]
    assert cli.json("read", model, "--dim", "c=7")["not_checked"] == []
    assert len(cli.json("read", model, "--shape", "x=1x6x9x9", status=2)["unsupported"]) == 1


def test_compile_counts_explains_and_dumps(cli, model):
    report = cli.json("compile", model, "--shape", "a=4x3", "--explain", "--dump", "dump")
    assert report["kernels"] == 1
    assert report["compile_ms"] > 0
    assert sorted(report["launches"][0]["nodes"]) == ["difference", "size", "square"]
    assert len(list(Path("dump").glob("*.s"))) == 1
    assert cli.json("compile", model, "--dim", "rows=4", "--disable-pass", "fuse_pointwise")["kernels"] == 3


@pytest.mark.parametrize(("target", "arch"), [("cuda", "sm_90"), ("hip", "gfx942"), ("cpu", "aarch64")])
def test_code_for_another_machine_needs_no_device_and_no_environment(cli, model, target, arch):
    assert (
        cli.json("compile", model, "--dim", "rows=4", "--target", target, "--arch", arch, "--no-cache")[
            "kernels"
        ]
        == 1
    )


def test_code_for_another_processor_is_not_run(cli, model):
    error = cli.json("run", model, "--arch", "aarch64", "-i", "a.npy", "-i", "b.npy", status=3)["error"]
    assert error["kind"] == "device"
    assert "aarch64" in error["message"]


def test_bench_makes_up_inputs_and_profiles(cli, model):
    report = cli.json("bench", model, "--dim", "rows=100", "--runs", "7", "--profile")
    assert report["runs"] == 7
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert report["first_run_ms"] > 0
    assert report["peak_memory_bytes"] > 1e6
    assert [kernel["bytes"] for kernel in report["profile"]] == [4 * 100 * 3 * 4]
    assert "GFLOP/s" in cli("bench", model, "--dim", "rows=100", "--runs", "1", "--profile").stdout


def test_a_profile_begins_with_the_costliest_kinds_and_writes_a_trace(cli):
    model = cli.model("""g (float[64,64] a) => (y, z) <int64[1] k = {3}> {
        b = MatMul(a, a) c = MatMul(b, a) y, at = TopK(c, k) z = Exp(y) }""")
    report = cli.json("bench", model, "--runs", "3", "--trace", "trace.json")
    kinds = {kind["kind"]: kind for kind in report["kinds"]}
    assert kinds["matmul"]["launches"] >= 2 and "sort" in kinds
    times = [kind["ms"] for kind in report["kinds"]]
    assert times == sorted(times, reverse=True)
    assert sum(times) == pytest.approx(sum(kernel["median_ms"] for kernel in report["profile"]))
    events = [
        event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert [event["name"] for event in events] == [kernel["name"] for kernel in report["profile"]]
    assert all(first["ts"] + first["dur"] < second["ts"] for first, second in itertools.pairwise(events))
    text = cli("bench", model, "--runs", "1", "--profile").stdout
    assert text.index("launches") < text.index("GFLOP/s")


def test_progress_shows_only_on_a_terminal(cli, model):
    words = ["compile", model, "--dim", "rows=4"]
    assert cli(*words).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run(
        [cli.program, *words], env=cli.environment, stderr=theirs, stdout=subprocess.DEVNULL, check=True
    )
    shown = os.read(ours, 4096)
    assert b"reading the model" in shown
    assert shown.endswith(b"\r\033[K")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("", "no command"),
        ("launch", "launch"),
        ("run", "MODEL"),
        ("run model.onnx --fast", "--fast"),
        ("compile model.onnx --target tpu", "cpu|cuda|hip|ref"),
        ("compile model.onnx --threads two", "--threads"),
        ("compile model.onnx --threads -1", "--threads"),
        ("compile model.onnx --shape a=2xx3", "--shape"),
        ("compile model.onnx --shape c=2x3", '"c"'),
        ("compile model.onnx --dim rows", "batch=4"),
        ("compile model.onnx --dim rows=2 --disable-pass fuse", "fuse_pointwise"),
        ("compile model.onnx --dim rows=2 --arch pentium9", "pentium9"),
        ("compile model.onnx --dim rows=2 --emulate", "emulated"),
        ("compile model.onnx", "float32[rows,3]"),
        ("run model.onnx -i a.npy -o out.npy", 'input "b" is missing'),
        ("run model.onnx -i a.npy -i lost.npy -o out.npy", "lost.npy"),
        ("run model.onnx -i a.npy -i c=b.npy -o out.npy", 'no input "c"'),
        ("run model.onnx -i a.npy -i b.npy -i b.npy -o out.npy", "no input is left"),
        ("run model.onnx -i a.npy -i b.npy --dim rows=9 -o out.npy", "--dim"),
        ("run model.onnx -i a.npy -i b.npy -o out.npy -o nothing=more.npy", "nothing"),
        ("run model.onnx -i a.npy -i b.npy -o out.npy -o size.txt", "size.txt"),
        ("run model.onnx -i a.npy -i b.npy -o out.npy -o lost/size.npy", "folder does not exist"),
        ("run model.onnx -i a.npy -i b.npy -o out.npy -o ./out.npy", "two tensors"),
        ("run lost.onnx -o out.npy", "lost.onnx"),
    ],
)
def test_bad_usage(cli, model, words, named):
    assert named in cli.refuses(*words.split())


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda good: good[: len(good) // 2], lambda _: b"<html>404</html>"],
    ids=["empty", "cut", "foreign"],
)
def test_a_bad_model_is_named(cli, model, damage):
    Path("bad.onnx").write_bytes(damage(Path(model).read_bytes()))
    assert "bad.onnx" in cli.refuses("run", "bad.onnx", "-i", "a.npy", "-i", "b.npy", "-o", "out.npy")


@pytest.mark.parametrize(("value", "shown"), [(X.T, "float32[3,2]"), (X.astype(np.uint8), "uint8[2,3]")])
def test_a_wrong_input_is_named(cli, model, value, shown):
    np.save("b.npy", value)
    assert f'input "b" is {shown}' in cli.refuses("run", model, "-i", "a.npy", "-i", "b.npy", "-o", "out.npy")


def test_no_output_is_replaced_unless_all_can_be_written(cli):
    model = cli.model("g (float[n] x) => (small, large) { small = ReduceSum(x) \n large = Neg(x) }")
    np.save("x.npy", np.ones(100_000, np.float32))
    for name in ("small.npy", "large.npy"):
        Path(name).write_text("an earlier result")
    words = ["run", model, "-i", "x.npy", "-o", "small.npy", "-o", "large.npy"]
    message = cli.refuses(
        *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    )
    assert "large.npy: cannot be written" in message


def test_an_output_keeps_its_link_and_permissions(cli, model):
    Path("out.npy").chmod(0o640)
    Path("link.npy").symlink_to("out.npy")
    cli("run", model, "-i", "a.npy", "-i", "b.npy", "-o", "link.npy")
    assert Path("link.npy").is_symlink()
    assert Path("out.npy").stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(np.load("out.npy"), -2 * X)
