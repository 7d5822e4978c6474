"""A GPU's dump: the kernels' comments and assembly, and the reproducer, run on a mock of the runtime."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import warpweld

MOCK = Path(__file__).parent / "mock_gpu"
ARCHS = {"cuda": "sm_90", "hip": "gfx942"}
SUFFIXES = {"cuda": ".cu", "hip": ".hip"}
ODD_NAMES = ["a\n#error out */ /* of it", "ends with \\", "??/", '图 "1"\r\u202e\x01']

# Weights, tables, shared memory, shuffles, a status word, several launches of one fusion, and a loop that
# carries one value and stacks another, whose rows are not aligned.
PIPELINE = """<ir_version: 10, opset_import: ["" : 20]>
g (float[1,8,6,5] image, float[1,4,4,2] grid, int64[3] picks, float[3] start)
  => (float[1,8,4,4] warped, float[1,8,12,3] picked, int64[1,8,12,2] best, float[3] grown, float[?,3] history)
  <int64[4] sizes = {1,8,12,40}, int64[1] two = {2}, int64 most = {9}, bool yes = {1}, float limit = {20}> {
  [stem] features = Conv<pads = [1,1,1,1]>(image, filter)
  [warp] warped = GridSample(features, grid)
  large = Resize<mode = "cubic">(features, , , sizes)
  soft = Softmax(large)
  [pick] picked = Gather<axis = 3>(soft, picks)
  values, best = TopK(picked, two)
  grown, history = Loop(most, yes, start) <body = b (int64 i, bool go, float[3] a) => (bool on, float[3] b, float[3] row) {
    b = Add(a, a)  row = Neg(a)  top = ReduceMax<keepdims = 0>(b)  on = Less(top, limit) }>
}"""  # noqa: E501


def pipeline():
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(PIPELINE)
    model.graph.initializer.append(numpy_helper.from_array(random.random((8, 8, 3, 3), "f") - 0.5, "filter"))
    inputs = {
        "image": random.random((1, 8, 6, 11), "f")[..., 9::-2],
        "grid": random.random((1, 4, 4, 2), "f") * 2 - 1,
        "picks": np.array([39, 0, -7]),
        "start": np.array([1, 2, 1.5], "f"),
    }
    return model, inputs


def run(*command, status=0, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", **options
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def build_on_mock(dump):
    (source,) = dump.glob("reproducer/main.*")
    flags = ["-std=c++17", "-ffp-contract=off", "-trigraphs", "-Werror=comment", "-Werror=trigraphs"]
    run("c++", *flags, f"-I{MOCK}", "-xc++", source, "-o", source.parent / "reproducer")


def reproduce(dump, *words, status=0):
    return run("./reproducer", *words, status=status, cwd=dump / "reproducer")


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folders = {target: tmp_path_factory.mktemp(target) for target in ARCHS}
    for target, folder in folders.items():
        warpweld.compile(*pipeline(), target=target, arch=ARCHS[target], dump=folder)
        build_on_mock(folder)
    return folders


@pytest.fixture
def copy(dumps, tmp_path):
    return Path(shutil.copytree(dumps["cuda"], tmp_path / "dump"))


@pytest.mark.parametrize("target", ARCHS)
def test_the_reproducer_passes_on_right_kernels(dumps, target):
    report = reproduce(dumps[target])
    for name in ("warped", "picked", "best", "grown", "history"):
        assert re.search(rf"^{name}: 0 of [1-9]\d* elements differ", report, re.MULTILINE)


def test_the_stored_outputs_are_right_for_the_given_inputs(dumps):
    model, inputs = pipeline()
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for number, expected in enumerate(session.run(None, {name: x.copy() for name, x in inputs.items()})):
        stored = np.fromfile(dumps["cuda"] / f"reproducer/output_{number}.bin", expected.dtype)
        np.testing.assert_allclose(stored[: expected.size], expected.ravel(), atol=1e-5)


def test_a_dump_of_verify_has_the_verified_inputs_and_the_values_names(parse, tmp_path):
    model = parse("g (float[4] x) => (negated) { negated = Neg(x) }")
    x = np.float32([5, -6, 7, 1e10])
    assert warpweld.verify(model, {"x": x}, target="cuda", emulate=True, dump=tmp_path).passed
    assert np.array_equal(np.fromfile(tmp_path / "reproducer/input_0.bin", np.float32), x)
    assert 'writes "negated"' in next(tmp_path.glob("kernel_*.cu")).read_text()


def test_the_reproducer_fails_on_a_fault_in_a_kernel(copy):
    (kernel,) = copy.glob("kernel_*grid_sample*.cu")
    assert "floorf(" in kernel.read_text()
    kernel.write_text(kernel.read_text().replace("floorf(", "ceilf(", 1))
    build_on_mock(copy)
    report = reproduce(copy, status=1)
    assert "warped: element" in report
    assert "picked: 0 of" in report
    reproduce(copy, "1e9")


def test_the_reproducer_reports_a_status_word_and_a_missing_file(copy):
    np.array([0, 40, 0]).tofile(copy / "reproducer/input_2.bin")
    assert 'node "pick": an index is out of range' in reproduce(copy, status=1)
    (copy / "reproducer/constant0.bin").unlink()
    assert "constant0.bin" in reproduce(copy, status=2)


def test_the_reproducer_builds_with_the_nvcc_command_in_its_comment(copy):
    cuda = Path(os.environ["WARPWELD_CUDA_WHEELS"], "cu13")
    words = shlex.split(re.search(r"//\s+(nvcc .*)", (copy / "reproducer/main.cu").read_text())[1])
    (copy / "reproducer/reproducer").unlink()
    run(cuda / "bin/nvcc", *words[1:], f"-L{cuda}/lib", cwd=copy / "reproducer")
    reproduce(copy, status=0 if Path("/dev/nvidiactl").exists() else 2)


def test_each_kernel_has_its_own_assembly(dumps, tmp_path):
    for source in dumps["cuda"].rglob("kernel_*.cu"):
        assert re.findall(r"\.entry (\w+)", source.with_suffix(".ptx").read_text()) == [source.stem[12:]]
    (ptx,) = dumps["cuda"].glob("kernel_*grid_sample*.ptx")
    run(
        Path(os.environ["WARPWELD_CUDA_WHEELS"], "cu13/bin/ptxas"),
        "-arch=sm_90",
        ptx,
        "-o",
        tmp_path / "cubin",
    )
    for source in dumps["hip"].rglob("kernel_*.hip"):
        listing = source.with_suffix(".s").read_text()
        assert re.findall(r"^(\w+):", listing, re.MULTILINE) == [source.stem[12:]]
        assert "global_store" in listing
        assert "s_endpgm" in listing


@pytest.mark.parametrize("target", ARCHS)
def test_a_kernel_begins_with_its_nodes_grid_and_parameters(dumps, target):
    (conv,) = dumps[target].glob("kernel_*conv*" + SUFFIXES[target])
    assert re.search(r'p0000 reads  "image": float32\[1,8,6,5\], strides \[\d+,66,11,-2\]', conv.read_text())
    (sampler,) = dumps[target].glob("kernel_*grid_sample*" + SUFFIXES[target])
    assert re.match(
        r"""// Launch \d of a run: grid_sample_\d
//   nodes: "warp"
//   grid: \d+ x 1 x 1, block: \d+ x 1 x 1
//   p0000 reads  "features": float32\[1,8,6,5\], strides \[240,1,40,8\]
//   p0001 reads  "grid": float32\[1,4,4,2\], strides \[32,8,2,1\]
//   p0002 writes "warped": float32\[1,8,4,4\], strides \[128,16,4,1\]
""",
        sampler.read_text(),
    )
    assert re.search(r'ww\.grid_sample .*  // "warp"$', (dumps[target] / "00_import.mlir").read_text(), re.M)


def chain(names):
    """Two launches of one kernel, with these names for the nodes and the values."""
    nodes = [helper.make_node("Softmax", [names[i]], [names[i + 1]], names[i + 1]) for i in (0, 2)]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 3]) for name in side]
        for side in (names[0::2], names[1::2])
    )
    graph = helper.make_graph(nodes, "g", inputs, outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])


def compile_json(model, folder, *words):
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model)
    command = [sys.executable, "-m", "warpweld", "compile", "model.onnx", "--json", "--dump", "dump", *words]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder.parent / "cache")}
    return json.loads(run(*command, cwd=folder, env=environment))


def test_names_stay_text_and_out_of_the_cache(tmp_path):
    words = ["--target", "cuda", "--arch", "sm_90"]
    compile_json(chain("abcd").SerializeToString(), tmp_path / "plain", *words)
    cached = sorted(tmp_path.glob("cache/**/*"))
    assert cached
    odd = chain(ODD_NAMES).SerializeToString().replace(b"of it", b"\xff\xc0 \0t")
    report = compile_json(odd, tmp_path / "odd", *words)
    assert sorted(tmp_path.glob("cache/**/*")) == cached

    assert [launch["nodes"] for launch in report["launches"]] == [[ODD_NAMES[1]], [ODD_NAMES[3]]]
    (kernel,) = tmp_path.glob("odd/dump/kernel_*.cu")
    text = kernel.read_text()
    assert text.count("// Launch") == 2
    for literal in (
        r'"a\n#error out *\057 /\052 \377\300 \000t"',
        r'"ends with \\"',
        r'"?\077/"',
        r'"图 \"1\"\015\342\200\256\001"',
    ):
        assert literal in text
    build_on_mock(tmp_path / "odd/dump")
    assert "ends with \\: 0 of 6" in reproduce(tmp_path / "odd/dump")


@pytest.mark.parametrize("words", [["--target", "hip", "--arch", "gfx942"], []])
def test_json_describes_each_launch(tmp_path, parse, words):
    model = parse("""g (float[2,3] x) => (float[2,3] y) <float[3] scale = {1, 2, 3}> {
        scaled = Mul(x, scale)  [last] y = Tanh(scaled) }""")
    report = compile_json(
        model.SerializeToString(), tmp_path / "model", "--disable-pass", "fuse_pointwise", *words
    )
    first, last = report["launches"]
    tensor = {"type": "float32", "shape": [2, 3], "strides": [3, 1]}
    assert first["parameters"] == [
        {"name": "p0000", "value": "x", **tensor, "written": False},
        {
            "name": "p0001",
            "value": "scale",
            "type": "float32",
            "shape": [1, 3],
            "strides": [3, 1],
            "written": False,
        },
        {"name": "p0002", "value": "scaled", **tensor, "written": True},
    ]
    assert [parameter["value"] for parameter in last["parameters"]] == ["scaled", "y"]
    assert first.get("grid") == ([1, 1, 1] if words else None)
    assert ("block" in first) == bool(words)
    (source,) = tmp_path.glob("model/dump/kernel_0001_*" + (".hip" if words else ".s"))
    assert source.read_text().startswith(f'// Launch 1 of a run: {last["name"]}\n//   nodes: "last"\n')


def test_packed_weights_keep_their_name(tmp_path, parse):
    model = parse("g (float[40,64] x) => (y) { y = MatMul(x, w) }")
    model.graph.initializer.append(
        numpy_helper.from_array(np.arange(64 * 96, dtype="f").reshape(64, 96), "w")
    )
    (launch,) = compile_json(model.SerializeToString(), tmp_path / "model")["launches"]
    assert {parameter["value"] for parameter in launch["parameters"]} == {"x", "packed w", "y"}


def test_a_dump_says_why_its_reproducer_is_missing_or_compares_nothing(tmp_path, parse):
    options = {"target": "cuda", "arch": "sm_90", "dump": tmp_path}
    with pytest.warns(warpweld.WarpweldWarning, match="no reproducer"):
        warpweld.compile(parse("g (float[30000,30000] x) => (y) { y = Neg(x) }"), **options)
    assert not (tmp_path / "reproducer").exists()
    gather = parse("g (float[4] x, int64[1] at) => (y) { y = Gather(x, at) }")
    with pytest.warns(warpweld.WarpweldWarning, match="no outputs to compare with.*out of range"):
        warpweld.compile(gather, [np.zeros(4, "f"), [4]], **options)
