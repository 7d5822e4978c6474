"""ONNX Runtime's interface, and onnx.backend's."""

import pickle
import queue
import unittest

import numpy as np
import onnx
import onnx.backend.test
import pytest
import torch
from numpy.testing import assert_array_equal

import warpweld as ort
from warpweld import backend

pytestmark = pytest.mark.filterwarnings("error::warpweld.WarpweldWarning")
X = np.float32([[1, 1, 1], [0, 1, 2]])
Y = np.float32([[1, 2, 3], [0, 2, 6]])
TOTAL = np.float32([[6], [8]])


def assert_outputs(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_run_returns_the_named_outputs_in_order(affine):
    session = ort.InferenceSession(affine.SerializeToString(), providers=["CPUExecutionProvider"])
    assert_outputs(session.run(None, {"x": X}), [Y, TOTAL])
    assert_outputs(session.run([], {"x": X[:1].tolist()}, ort.RunOptions()), [Y[:1], TOTAL[:1]])
    assert_outputs(session.run(["total", "y"], {"x": ort.OrtValue.ortvalue_from_numpy(X)}), [TOTAL, Y])
    assert_outputs(pickle.loads(pickle.dumps(session)).run(["y"], {"x": X[1:]}), [Y[1:]])
    (value,) = session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert (value.shape(), value.data_type(), value.device_name()) == ([2, 3], "tensor(float)", "cpu")
    with pytest.raises(ValueError, match='no output "z"; its outputs: "y", "total"'):
        session.run(["z"], {"x": X})
    with pytest.raises(ValueError, match='input "x" is missing'):
        session.run(None, {})


def test_a_session_describes_the_model(parse):
    header = (
        ', producer_name: "p", domain: "d", doc_string: "t", model_version: 3, metadata_props: ["k": "v"]'
    )
    graph = """g (double[n,?,2] x, double[2] bias) => (bool[n,?,2] y) <double[2] bias = {1, 2}>
        { y = Less(x, bias) }"""
    session = ort.InferenceSession(parse(graph, header))
    assert session.get_inputs() == [ort.NodeArg("x", "tensor(double)", ["n", None, 2])]
    assert session.get_overridable_initializers() == [ort.NodeArg("bias", "tensor(double)", [2])]
    assert session.get_outputs() == [ort.NodeArg("y", "tensor(bool)", ["n", None, 2])]
    assert session.get_modelmeta() == ort.ModelMetadata("p", "g", "d", "t", "", 3, {"k": "v"})


def test_options_with_a_meaning_are_used_and_the_others_warn(affine):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_name("rows", 2)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(affine, options)
    assert session.get_inputs()[0].shape == [2, 3]
    assert session._program._running == {"threads": 1, "spin": False}

    options.enable_profiling = True
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_free_dimension_override_by_name("columns", 2)
    with pytest.warns(ort.WarpweldWarning) as caught:
        ort.InferenceSession(affine, options, [("CPUExecutionProvider", {"colour": 1})], shy=True)
    names = ["shy", "enable_profiling", "context_enable", "colour", "columns"]
    assert all(name in str(warning.message) for name, warning in zip(names, caught, strict=True))
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_what_only_tunes_onnx_runtime_does_not_warn(affine):
    ort.preload_dlls()
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    assert set(ort.get_available_providers()) < set(ort.get_all_providers())
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = -1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(affine, options, providers, disabled_optimizers=["NchwcTransformer"])
    running = ort.RunOptions(logid="mine")
    running.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert_outputs(session.run(["y"], {"x": X}, running), [Y])


def test_set_seed_makes_later_sessions_repeat(parse, monkeypatch):
    monkeypatch.setattr("warpweld._session._seed", None)
    model = parse("g () => (float[8] y) { y = RandomUniform<shape = [8]>() }")

    def two_runs(seed):
        ort.set_seed(seed)
        session = ort.InferenceSession(model)
        return [session.run(None, {})[0].tolist() for _ in range(2)]

    first = two_runs(1)
    assert first[0] != first[1] and two_runs(1) == first != two_runs(2)


def test_failures_have_onnx_runtimes_kinds(affine, parse, tmp_path):
    from warpweld.capi import onnxruntime_pybind11_state as state

    (tmp_path / "noise.onnx").write_bytes(affine.SerializeToString()[:-20])
    for source, kind in [
        (tmp_path / "absent.onnx", state.NoSuchFile),
        (tmp_path / "noise.onnx", state.InvalidProtobuf),
        (b"", state.InvalidProtobuf),
        (parse("g (float[1] x) => (y) { y = Neg(z) }"), state.InvalidGraph),
        (parse("g (float[1] x) => (y) { y = custom.Unheard(x) }"), ort.capi._pybind_state.NotImplemented),
    ]:
        with pytest.raises(kind) as caught:
            ort.InferenceSession(source)
        assert isinstance(caught.value, state.Fail)
    with pytest.raises(state.InvalidArgument):
        ort.InferenceSession(affine).run(None, {"x": X.astype(np.int32)})


def test_run_async_calls_back_with_outputs_or_an_error(affine):
    session, calls = ort.InferenceSession(affine), queue.Queue()
    session.run_async(["total"], {"x": X}, lambda *arguments: calls.put(arguments), "mine")
    outputs, data, error = calls.get(timeout=600)
    assert_outputs(outputs, [TOTAL])
    assert (data, error) == ("mine", "")
    session.run_async(None, {"x": X[0]}, lambda *arguments: calls.put(arguments), None)
    outputs, _, error = calls.get(timeout=600)
    assert outputs == [] and 'input "x"' in error


def test_an_ortvalue_shares_its_memory_with_numpy_and_pytorch(affine):
    x = torch.from_numpy(X.copy())
    value = ort.OrtValue.from_dlpack(x)
    assert (value.element_type(), value.tensor_size_in_bytes(), value.has_value()) == (1, 24, True)
    (y,) = ort.InferenceSession(affine).run_with_ort_values(["y"], {"x": value})
    for shared in (np.asarray(y), np.from_dlpack(y), torch.from_dlpack(y).numpy()):
        assert_array_equal(shared, Y, strict=True)
        assert shared.ctypes.data == y.data_ptr()
    assert not np.shares_memory(np.array(y), y.numpy()) and np.asarray(y, np.float64).dtype == np.float64
    assert ort.OrtValue.from_dlpack(y.__dlpack__()).data_ptr() == y.data_ptr()
    value.update_inplace(y)
    assert_array_equal(x, Y)
    bits = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80]), onnx.TensorProto.BFLOAT16)
    assert torch.from_dlpack(bits).tolist() == [1]


def test_added_initializers_replace_the_models(affine):
    scale, options = np.float32([2, 4, 6]), ort.SessionOptions()
    options.add_initializer("scale", ort.OrtValue.ortvalue_from_numpy(scale))
    options.add_initializer("of another model", ort.OrtValue.ortvalue_from_numpy(X))
    session = ort.InferenceSession(affine, options)
    scale[:] = 0
    for same in (session, pickle.loads(pickle.dumps(session))):
        assert_outputs(same.run(["y"], {"x": X}), [2 * Y])
    options = ort.SessionOptions()
    options.add_initializer("scale", ort.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(ValueError, match=r"float32\[2,3\], but the model has float32\[3\]"):
        ort.InferenceSession(affine, options)


def test_a_library_can_bind_and_find_the_model_as_optimum_does(affine, tmp_path):
    onnx.save(affine, tmp_path / "affine.onnx")
    session = ort.InferenceSession(tmp_path / "affine.onnx")
    binding = ort.IOBinding(session)
    session.set_providers(["CPUExecutionProvider"], provider_options=[{}])
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_outputs(binding.copy_outputs_to_cpu(), [Y])
    assert session._model_path == str(tmp_path / "affine.onnx")


def test_one_value_is_bound_as_input_and_output(parse):
    session = ort.InferenceSession(parse("g (float[40,40] x) => (y) { t = Transpose(x) y = Neg(t) }"))
    start = np.arange(1600, dtype=np.float32).reshape(40, 40)
    state, binding = ort.OrtValue.ortvalue_from_numpy(start.copy()), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for expected in (-start.T, start):
        session.run_with_iobinding(binding)
        assert_array_equal(state, expected)


def test_a_provider_that_is_passed_over_gets_a_warning(affine):
    providers = ["CoreMLExecutionProvider", ("CUDAExecutionProvider", {"device_id": "1000"})]
    with pytest.warns(ort.WarpweldWarning, match="is not used") as caught:
        session = ort.InferenceSession(affine, providers=providers)
    assert len(caught) == 2 and session.get_providers() == ["CPUExecutionProvider"]
    assert ort.get_available_providers()[-1] == "CPUExecutionProvider"
    assert_outputs(session.run(["y"], {"x": X}), [Y])


def test_a_session_takes_a_saved_program(affine, tmp_path):
    ort.compile(affine, [X]).save(tmp_path / "affine.ww")
    session = ort.InferenceSession(tmp_path / "affine.ww")
    assert session.get_modelmeta().graph_name == "affine"
    assert_outputs(session.run(None, {"x": X}), [Y, TOTAL])


def test_bound_memory_is_used_in_place_at_each_run(affine):
    session, x, y = ort.InferenceSession(affine), np.zeros_like(X), np.zeros_like(Y)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    with pytest.raises(ValueError, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x[:] = X
    session.run_with_iobinding(binding)
    assert_outputs([y, *binding.copy_outputs_to_cpu()], [Y, Y])

    x *= 2
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, x.shape, x.ctypes.data)
    binding.bind_output("total")
    session.run_with_iobinding(binding)
    assert_outputs([y, *(value.numpy() for value in binding.get_outputs())], [2 * Y, 2 * Y, 2 * TOTAL])

    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([4, 2, 3], np.float32))
    with pytest.raises(ValueError, match=r"float32\[2,3\] does not fit"):
        session.run_with_iobinding(binding)
    with pytest.raises(ValueError, match="another session"):
        ort.InferenceSession(affine).run_with_iobinding(binding)


def test_device_memory_is_bound_by_its_address(affine):
    session = ort.InferenceSession(affine, None, ["ROCMExecutionProvider"], [{"emulate": True}])
    assert session.get_providers() == ["ROCMExecutionProvider", "CPUExecutionProvider"]
    binding, y = session.io_binding(), np.zeros_like(Y)
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.ctypes.data)
    binding.bind_output("total", "cuda")
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cuda"]
    assert_outputs([y, binding.get_outputs()[1].numpy()], [Y, TOTAL])


def test_the_backend_runs_models_and_nodes(affine, parse):
    outputs = backend.prepare(affine, threads=1).run(X)
    assert_outputs([outputs[0], outputs["total"], backend.run_model(affine, {"x": X}).y], [Y, TOTAL, Y])
    assert_outputs(backend.run_node(onnx.helper.make_node("Mul", ["a", "a"], ["b"]), [Y, Y]), [Y * Y])
    clip = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_outputs(backend.run_node(clip, [Y, np.float32(2)], opset_version=13), [Y.clip(None, 2)])
    assert backend.is_compatible(affine)
    assert not backend.is_compatible(parse("g (float[1] x) => (y) { y = custom.Unheard(x) }"))
    assert not backend.supports_device("CUDA:1000") and not backend.supports_device("TPU")


def test_the_backend_passes_in_onnxs_own_runner():
    cases = onnx.backend.test.BackendTest(backend).test_cases["OnnxBackendNodeModelTest"]
    names = [name for name in dir(cases) if name.startswith("test_gridsample") and name.endswith("_cpu")]
    result = unittest.TestSuite(map(cases, names)).run(unittest.TestResult())
    assert (result.errors, result.failures, result.skipped) == ([], [], [])
    assert result.testsRun >= 18
