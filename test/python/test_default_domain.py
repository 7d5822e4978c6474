"""ONNX's own domain beyond its conformance cases: old and new operators, narrow types and transforms."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from node_cases import Case, Draws, Stored, check_on_cpu, check_on_gpu, stored
from numpy.testing import assert_array_equal
from onnx import helper
from onnx.reference import ReferenceEvaluator

import warpweld

draw = Draws(4)
normal, weights, I64 = draw.normal, draw.weights, np.int64


def early_cases():
    x = normal(2, 3, 8, 9)
    yield Case("LayerNormalization", x, weights(9), weights(9), version=8)
    yield Case("SimplifiedLayerNormalization", x, weights(9), epsilon=0.01, version=8)
    yield Case("MeanVarianceNormalization", x, across_channels=1, normalize_variance=0, version=8)
    yield Case("ThresholdedRelu", x, alpha=0.3, version=8)
    for operator in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        yield Case(operator, x, alpha=1.5, beta=0.4, version=8)
    yield Case("Scale", x, scale=3.0, version=8)
    yield Case("ImageScaler", x, scale=0.5, bias=[-1.0, 0.25, 2.0], version=8)
    yield Case("Crop", x, border=[1, 2, 3, 0], version=8)
    yield Case("Crop", x, border=[1, 2, 0, 0], scale=[4, 3], version=8)
    yield Case("DynamicSlice", x, stored([1], I64), stored([-2], I64), stored([3], I64), version=8)
    rois = np.array([[0, 2, 0, 12, 6], [1, 3, 5, 9, 13], [1, 12, 10, 30, 30], [0, 5, 5, 4, 4]], np.float32)
    x = x.copy()
    x[0, :, 5, 0] = np.nan
    yield Case("MaxRoiPool", x, rois, pooled_shape=[2, 3], spatial_scale=0.5, version=8)


def newest(operator, *inputs, **attributes):
    """A node of opset 29, with the values of ONNX's own reference."""
    case = Case(operator, *inputs, version=29, **attributes)
    case.given_outputs = ReferenceEvaluator(case.model()).run(None, case.feed)
    return case


def newest_cases():
    special = np.float32([0, 1e-8, -1e-8, 0.3, -0.7, -1, -2, 30, 100, np.inf, -np.inf, np.nan])
    x = normal(2, 4, 6)
    yield newest("Log1p", special)
    yield newest("Expm1", special)
    yield newest(
        "LogCumSumExp", np.stack([special[::-1], np.roll(special, 2), -special * 1e3, special]), axis=1
    )
    yield newest("SwiGLU", x, normal(2, 4, 6), alpha=1.5)
    yield newest("GeGLU", x, normal(2, 4, 6), approximate="tanh")
    yield newest("SpaceToDepth", normal(1, 3, 4, 6), blocksize=2, mode="CRD")
    yield newest("MeanVarianceNormalization", x, axes=[1], epsilon=0.5)
    yield newest("HammingWindow", stored(9, I64))
    yield newest("HammingWindow", stored(9, I64), alpha=0.6, beta=0.3, periodic=0)
    yield newest("Gemm", x, weights(4, 5), weights(5), transA=1)
    yield newest("Mod", np.float32([4, -4, 5, -5, 3]), np.float32([-2, 2, -3, np.inf, np.inf]))
    yield newest("BitShift", np.int8([-128, -7, 9, -1, 5]), np.int8([3, 9, 1, -1, 8]), direction="RIGHT")
    yield newest("ScatterND", x, np.int32([[1], [1]]), normal(2, 4, 6), reduction="mean")
    yield newest(
        "ScatterElements", np.int8([100, -3, 5]), I64([0, 0, 1]), np.int8([100, 101, -4]), reduction="mean"
    )
    yield newest(
        "GroupedMatMul", normal(5, 6), weights(3, 4, 6), I64([[0, 2]] * 4 + [[2, 2]]), weights(3, 4), transB=1
    )
    yield newest(
        "CausalConvWithState",
        x,
        weights(4, 1, 3),
        weights(4),
        normal(2, 4, 4),
        dilation=2,
        activation="silu",
        outputs=2,
    )
    yield newest(
        "LinearAttention",
        x,
        normal(2, 4, 6) / 3,
        normal(2, 4, 8),
        None,
        -abs(normal(2, 4, 4)),
        draw.between(0, 1, 2, 4, 1),
        q_num_heads=2,
        kv_num_heads=2,
        v_num_heads=4,
        outputs=3,
    )
    for radix, attributes in [(8, {"bits": 3}), (3, {"radix": 3, "group_size": 23})]:
        for words in (onnx.TensorProto.UINT8, onnx.TensorProto.UINT32):
            codes = draw.between(0, radix, 50, 2, dtype=np.uint8)
            yield (packing := newest("Pack", codes, axis=0, output_type=words, **attributes))
            yield Case(
                "Unpack",
                *packing.expected(),
                stored(50, I64),
                axis=0,
                version=29,
                expected=[codes],
                **attributes,
            )


def parts(z):
    return np.stack([z.real, z.imag], -1).astype(np.float32)


def transform_cases():
    # A power of two, mixed factors, a prime, and a multiple of a prime.
    for n in (4096, 400, 101, 2 * 67):
        x = normal(2, n, 2) / np.sqrt(n, dtype=np.float32)
        z = x[..., 0] + 1j * x[..., 1].astype(np.float64)
        yield Case("DFT", x, expected=[parts(np.fft.fft(z))])
        yield Case("DFT", x[..., :1], onesided=1, expected=[parts(np.fft.rfft(z.real))])
    yield Case("DFT", x * n, stored(150, I64), inverse=1, expected=[parts(np.fft.ifft(z * n, 150))])
    yield Case("DFT", x * n, inverse=1, onesided=1, expected=[parts(np.fft.irfft(z * n))[..., :1]])
    signal, window = normal(2, 700, 1) / 20, weights(400)
    frames = np.stack([signal[:, :400, 0], signal[:, 160:560, 0]], 1).astype(np.float64) * window.value
    yield Case("STFT", signal[..., 0], stored(160, I64), window, expected=[parts(np.fft.rfft(frames))])


with np.errstate(all="ignore"):
    CASES = [*early_cases(), *newest_cases(), *transform_cases()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
def test_an_operator_gives_the_expected_values(case):
    check_on_cpu(case)


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_the_operators_on_an_emulated_gpu(target):
    check_on_gpu(CASES, target)


def test_tiny_arguments_keep_their_precision():
    x = np.float32([1e-8, -3e-6, 2e-4])
    for operator, exact in [("Log1p", np.log1p), ("Expm1", np.expm1)]:
        y = warpweld.compile(Case(operator, x, version=29).model()).run([x])["y0"]
        np.testing.assert_allclose(y, exact(x.astype(np.float64)), rtol=1e-6)


FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
]


@pytest.mark.parametrize("name", FLOATS)
def test_every_half_rounds_to_a_narrow_float_and_back_as_in_ml_dtypes(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x = np.arange(65536, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)].astype(np.float32)
    narrow = x.astype(dtype)
    there = Case("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype), saturate=0, version=29)
    codes = warpweld.compile(there.model()).run([x])["y0"]
    assert_array_equal(codes, narrow.view(np.uint8))
    for given in (narrow, Stored(narrow)):
        back = Case("Cast", given, to=onnx.TensorProto.FLOAT, version=29)
        feed = {"x0": codes} if back.feed else {}
        assert_array_equal(warpweld.compile(back.model()).run(feed)["y0"], narrow.astype(np.float32))


def test_a_narrow_tensor_keeps_its_type_through_views_and_a_pickle(parse):
    model = parse("""g (float[3,2] x) => (float[2,3] y)
        <int4[3] zero = {33, 15}, float[3] scale = {1, 2, 4}> {
        q = QuantizeLinear<axis=0>(x, scale, zero)  t = Transpose(q)
        y = DequantizeLinear(t, scale, zero) }""")
    model.opset_import[0].version = 21
    program = pickle.loads(pickle.dumps(warpweld.compile(model)))
    assert_array_equal(
        program.run([np.float32([[3, 99], [-99, 4], [8, 99]])])["y"], [[3, -20, 8], [6, 4, 32]]
    )


def test_arithmetic_on_a_narrow_tensor_is_refused():
    nibbles = Stored(np.array([1, 2], ml_dtypes.int4))
    with pytest.raises(warpweld.Error, match="cannot take int4"):
        warpweld.compile(Case("Add", nibbles, nibbles).model())


def test_overloads_of_a_function_are_told_apart_and_written_back():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 20, "my.ops" : 1, "com.microsoft" : 1]>
        g (float[2] x) => (float[2] a, float[2] b) { a = my.ops.f(x)  b = my.ops.f:gated(x) }
        <domain: "my.ops", opset_import: ["" : 20]> f (x) => (y) { y = Neg(x) }
        <domain: "my.ops", overload: "gated", opset_import: ["" : 20, "com.microsoft" : 1]>
        f (x) => (y) { y = com.microsoft.QuickGelu<alpha = 0.0>(x) }""")
    session = warpweld.InferenceSession(model.SerializeToString())
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert_array_equal(each.run(None, {"x": np.float32([2, 4])}), [[-2, -4], [1, 2]])
