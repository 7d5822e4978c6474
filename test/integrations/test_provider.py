"""The execution provider, in the real ONNX Runtime. Expected values are those of its own CPU provider."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import warpweld

NAME = "WarpweldExecutionProvider"
random = np.random.default_rng(0)


def values(*shape):
    return random.standard_normal(shape, np.float32)


@pytest.fixture(autouse=True, scope="module")
def registered():
    ort.register_execution_provider_library(NAME, warpweld.provider.library_path())


def session_of(model, options=None, **entries):
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for key, value in entries.items():
        settings.add_session_config_entry(f"ep.context_{key}", str(value))
    settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == NAME], options or {})
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return ort.InferenceSession(source, settings, enable_fallback=0)


def placement(session):
    """The operators of each of Warpweld's subgraphs, and those that ONNX Runtime keeps."""
    parts = [
        (part.ep_name, sorted(node.op_type for node in part.get_nodes()))
        for part in session.get_provider_graph_assignment_info()
    ]
    ours = sorted(operators for name, operators in parts if name == NAME)
    return ours, sorted(operator for name, operators in parts if name != NAME for operator in operators)


def assert_agrees(session, model, **feed):
    judge = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    for got, wanted in zip(session.run(None, feed), judge.run(None, feed), strict=True):
        if wanted.dtype.kind == "f":
            assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, strict=True)
        else:
            assert_array_equal(got, wanted, strict=True)


def test_it_takes_all_but_what_it_lacks_at_any_extent(mixed):
    session = session_of(mixed)
    assert session.get_providers()[0] == NAME
    assert placement(session) == ([["Add", "Sigmoid"], ["Mul", "Tanh"]], ["Binarizer"])
    for rows in (3, 1, 0, 200):
        assert_agrees(session, mixed, x=values(rows, 4))


def test_shape_arithmetic_stays_with_its_user(parse):
    model = parse("""g (float[n,6] x) => (float[?,?] y) <int64[1] rest = {-1}> {
        rows = Shape<end = 1>(x)
        shape = Concat<axis = 0>(rest, rows)
        hard = ai.onnx.ml.Binarizer(x)
        y = Reshape(hard, shape) }""")
    session = session_of(model)
    assert placement(session) == ([["Concat", "Reshape", "Shape"]], ["Binarizer"])
    assert_agrees(session, model, x=values(4, 6))


def test_nodes_that_nothing_uses_do_no_harm(parse):
    model = parse("g (float[3] x) => (float[3] y) { y = ai.onnx.ml.Binarizer(x) unused = Neg(y) }")
    assert_agrees(session_of(model), model, x=values(3))


def test_random_operators_keep_onnx_runtimes_values(parse):
    model = parse("g (float[9] x) => (float[9] y) { r = RandomNormalLike<seed = 3.0>(x) y = Add(r, x) }")
    session = session_of(model)
    assert placement(session) == ([["Add"]], ["RandomNormalLike"])
    assert_agrees(session, model, x=values(9))


def test_a_dropout_that_may_train_is_left_to_onnx_runtime(parse):
    model = parse("""g (float[9] x, bool trains) => (float[9] y) <float ratio = {0.5}> {
        d = Dropout<seed = 3>(x, ratio, trains)  y = Add(d, x) }""")
    session = session_of(model)
    assert placement(session) == ([["Add"]], ["Dropout"])
    assert_agrees(session, model, x=values(9), trains=np.array(True))


def test_what_the_importer_refuses_is_left_to_onnx_runtime(parse):
    model = parse("""g (float[2,3] x, float[1,300,300] m) => (string[2,3] text, float[1] d, float[2,3] y)
        <float ratio = {0}, bool training = {1}> {
        whole = Cast<to = 7>(x)
        text = Cast<to = 8>(whole)
        d = Det(m)
        kept = Dropout(x, ratio, training)
        y = Neg(kept) }""")
    session = session_of(model)
    ours, theirs = placement(session)
    assert {"Cast", "Det"} <= set(theirs) and {"Cast", "Neg"} <= {name for part in ours for name in part}
    assert_agrees(session, model, x=values(2, 3) * 9, m=np.eye(300, dtype=np.float32)[None])


def test_sizes_from_the_data_sequences_functions_and_defaults(parse):
    model = parse("""g (float[n,2] x, float[2] bias) => (int64[2,?] where, float[?,?] last)
        <float[2] bias = {1, 2}, int64 one = {1}> {
        moved = local.Shift(x, bias)
        where = NonZero(moved)
        parts = SplitToSequence<axis = 1>(moved)
        last = SequenceAt(parts, one) }
        <domain: "local", opset_import: ["" : 20]> Shift (a, b) => (c) { sum = Add(a, b) c = Relu(sum) }""")
    session = session_of(model)
    assert placement(session) == ([["Add", "NonZero", "Relu", "SequenceAt", "SplitToSequence"]], [])
    assert_agrees(session, model, x=values(9, 2) - 1)
    assert_agrees(session, model, x=values(5, 2), bias=np.float32([-9, -9]))


@pytest.mark.parametrize("inner", ["Sign", "ai.onnx.ml.Binarizer"])
def test_a_loop_is_taken_whole_or_else_its_body_in_parts(parse, inner):
    model = parse(f"""g (int64 turns, float[3] x) => (float[3] y)
        <bool yes = {{1}}, float[3] w = {{1, 2, 3}}> {{
        y = Loop<body = body (int64 i, bool going, float[3] sum) => (bool still, float[3] next) {{
          still = Identity(going)
          step = {inner}(sum)
          weighted = Mul(step, w)
          moved = Add(sum, x)
          next = Sub(moved, weighted) }}>(turns, yes, x) }}""")
    session = session_of(model)
    ours, theirs = placement(session)
    if inner == "Sign":
        assert ours == [["Loop"]]
    else:
        assert "Loop" in theirs and any("Sub" in part for part in ours)
    assert_agrees(session, model, turns=np.array(5), x=values(3))


def test_a_wrong_shape_hint_in_the_model_does_no_harm(parse):
    model = parse("""g (float[n,4] x) => (float[?,4] y) <float[1,4] hard> {
        hard = ai.onnx.ml.Binarizer(x)
        y = Neg(hard) }""")
    session = session_of(model)
    for rows in (1, 5):
        assert_agrees(session, model, x=values(rows, 4))


def test_bound_memory_is_used_in_place_also_as_input_and_output(parse):
    session = session_of(parse("g (float[64,64] x) => (float[64,64] y) { t = Transpose(x) y = Neg(t) }"))
    x, y = values(64, 64), values(64, 64)
    expected = -x.T
    for output in (y, x):
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output("y", "cpu", 0, np.float32, output.shape, output.ctypes.data)
        session.run_with_iobinding(binding)
        assert_array_equal(output, expected)


def test_threads_share_a_session(mixed):
    session = session_of(mixed)
    with ThreadPoolExecutor(4) as pool:
        inputs = [values(rows, 4) for rows in [7, 50_000, 1, 90_000] * 10]
        assert len(list(pool.map(lambda x: assert_agrees(session, mixed, x=x), inputs))) == 40


def test_it_runs_on_the_sessions_threads_and_starts_none(parse, tmp_path):
    onnx.save(parse("g (float[n] x) => (float[n] y) { y = Tanh(x) }"), tmp_path / "model.onnx")
    script = """
import os, numpy, onnxruntime, warpweld
def starts_threads(run):
    before = set(os.listdir("/proc/self/task"))
    run()
    return bool(set(os.listdir("/proc/self/task")) - before)
x = numpy.ones(1 << 22, numpy.float32)
options = onnxruntime.SessionOptions()
warpweld.provider.add_to(options)
session = onnxruntime.InferenceSession("model.onnx", options)
print(starts_threads(lambda: session.run(None, {"x": x})))
print(starts_threads(lambda: warpweld.compile("model.onnx").run([x])))"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.split() == ["False", str(len(os.sched_getaffinity(0)) > 1)]


def test_options_reach_the_compiler(mixed, tmp_path):
    options = {"target": "hip", "emulate": "1", "dims": "rows=3", "dump": str(tmp_path), "precision": "f32"}
    session = session_of(mixed, options)
    assert len({file.relative_to(tmp_path).parts[0] for file in tmp_path.rglob("*.hip")}) == 2
    assert_agrees(session, mixed, x=values(3, 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "f8"}, '"f8" is none of f32, tf32, fp16, bf16'),
        ({"thread": "2"}, '"thread" is none of'),
        ({"threads": "two"}, "not a whole number"),
        ({"dims": "columns=2"}, 'no dimension "columns"'),
        ({"keep_f32": "stem"}, 'no node "stem"'),
    ],
)
def test_a_bad_option_is_named(mixed, options, message):
    with pytest.raises(Exception, match=message):
        session_of(mixed, options)


def test_a_failed_run_names_its_node_and_leaves_the_session_usable(parse):
    model = parse("g (float[4] x, int64[2] at) => (float[2] y) { y = Gather(x, at) }")
    session = session_of(model)
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument, match=r'Warpweld: .*"y"'):
        session.run(None, {"x": values(4), "at": np.int64([0, 4])})
    assert_agrees(session, model, x=values(4), at=np.int64([0, -1]))


def contexts_in(path):
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "EPContext"]
    return [next(a.s for a in node.attribute if a.name == "ep_cache_context") for node in nodes]


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_context_model_holds_the_code_and_can_be_moved(mixed, tmp_path, embeds):
    (tmp_path / "first").mkdir()
    session_of(
        mixed, {"dims": "rows=1..100"}, enable=1, file_path=tmp_path / "first/m.onnx", embed_mode=embeds
    )
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    held = contexts_in(folder / "m.onnx")
    programs = held if embeds else [(folder / name.decode()).read_bytes() for name in held]
    assert len([warpweld.load(program) for program in programs]) == 2
    session = session_of(folder / "m.onnx")
    for rows in (1, 77):
        assert_agrees(session, mixed, x=values(rows, 4))
    with pytest.raises(Exception, match="compiled for"):
        session.run(None, {"x": values(101, 4)})


def test_open_shapes_are_saved_as_onnx_with_a_warning(mixed, tmp_path, capfd):
    onnx.save(mixed, tmp_path / "m.onnx")
    settings = ort.SessionOptions()
    warpweld.provider.add_to(settings)
    ort.ModelCompiler(settings, tmp_path / "m.onnx").compile_to_file(str(tmp_path / "saved.onnx"))
    assert "saved as ONNX" in capfd.readouterr().err
    assert_agrees(session_of(tmp_path / "saved.onnx"), mixed, x=values(500, 4))


def test_a_bad_context_is_refused(mixed, tmp_path):
    path = tmp_path / "m.onnx"
    session_of(mixed, {"dims": "rows=2"}, enable=1, file_path=path)
    file = tmp_path / contexts_in(path)[0].decode()
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(Exception, match="cut short"):
        session_of(path)
    file.unlink()
    with pytest.raises(Exception, match=f"{file.name} cannot be read"):
        session_of(path)
    model = onnx.load(path)
    for attribute in (a for node in model.graph.node for a in node.attribute if a.name == "ep_cache_context"):
        attribute.s = b"../elsewhere.bin"
    onnx.save(model, path)
    with pytest.raises(Exception, match="outside the model's folder"):
        session_of(path)
