"""The quantised operators of the domain com.microsoft, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from node_cases import Case, Draws, Stored, check_on_cpu, check_on_gpu, stored

draw = Draws(1)
U8, I8, I32 = np.uint8, np.int8, np.int32


def ms(operator, *inputs, **options):
    return Case(f"com.microsoft.{operator}", *inputs, **options)


def levels(*shape, dtype=U8):
    return draw.between(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def small_weights(*shape):
    """ONNX Runtime's sums saturate on processors without VNNI, unless weights have 7 bits."""
    return Stored(draw.between(-63, 63, *shape, dtype=I8))


def q(scale, zero, dtype=U8):
    """A scale and a zero point. The scales below are chosen so that no result is a tie."""
    return stored(scale), None if zero is None else stored(zero, dtype)


def on_levels(*shape, noise=0.3):
    """Values that dynamic quantisation gives the scale 0.01, each within `noise` steps of a level."""
    steps = draw.random.integers(1, 255, shape) + draw.random.uniform(-noise, noise, shape)
    steps.flat[[0, -1]] = 0, 255
    return ((steps - 100) / 100).astype(np.float32)


def static_cases():
    x = levels(1, 3, 5, 6)
    yield ms("QuantizeLinear", on_levels(3, 6), *q(0.01, 100))
    yield ms("QuantizeLinear", on_levels(3, 2), *q([0.01, 0.03, 0.05], [1, -2, 3], np.int16), axis=0)
    yield ms("DequantizeLinear", levels(3, 2), *q([0.01, 0.03], [9, 200]), axis=1)
    yield ms("QLinearAdd", x, *q(0.03, 120), levels(3, 1, 1), *q(0.02, 131), *q(0.05, 110))
    a, b = levels(7, dtype=I8), levels(7, dtype=I8)
    expected = ms("QLinearAdd", a, *q(0.03, 0, I8), b, *q(0.02, 0, I8), *q(0.05, 0, I8)).expected()
    yield ms("QLinearAdd", a, *q(0.03, None), b, *q(0.02, None), *q(0.05, None), expected=expected)
    yield ms("QLinearMul", x, *q(0.03, 120), levels(1, 3, 5, 6), *q(0.02, 131), *q(0.0453, 128))
    yield ms("QLinearSigmoid", x, *q(0.04, 128), *q(1 / 256, 0))
    yield ms("QLinearLeakyRelu", x, *q(0.04, 128), *q(0.02, 50), alpha=0.2)
    yield ms("QLinearConcat", *q(0.05, 128), x, *q(0.02, 100), levels(1, 2, 5, 6), *q(0.05, 128), axis=-3)
    yield ms("QLinearWhere", levels(5, 1) > 128, x, *q(0.02, 100), levels(6), *q(0.06, 140), *q(0.05, 128))
    for last in (0, 1):
        yield ms("QLinearGlobalAveragePool", x, *q(0.05, 128), *q(0.0251, 120), channels_last=last)
        yield ms(
            "QLinearAveragePool",
            x,
            *q(0.05, 128),
            *q(0.0313, 120),
            channels_last=last,
            kernel_shape=[2, 3],
            pads=[1, 1, 0, 1],
            strides=[1, 2],
            count_include_pad=last,
        )
    for opset in (12, 13):
        yield ms("QLinearSoftmax", x, *q(0.02, 128), *q(1 / 256, 0), axis=2, opset=opset)
    mean = np.round((x - 128.0).mean((2, 3)) * 0.05 / 0.0251 + 120).astype(U8)
    yield ms("QLinearReduceMean", x, *q(0.05, 128), *q(0.0251, 120), axes=[2, 3], keepdims=0, expected=[mean])
    yield ms(
        "NhwcMaxPool", levels(1, 5, 6, 3), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1
    )
    yield ms(
        "QLinearConv",
        levels(1, 5, 6, 4),
        *q(0.02, 120),
        small_weights(6, 2, 3, 3),
        *q(draw.between(0.01, 0.02, 6), [0] * 6, I8),
        *q(0.09, 128),
        Stored(draw.between(-900, 900, 6, dtype=I32)),
        channels_last=1,
        group=2,
        pads=[1, 1, 1, 1],
    )
    bias = Stored(draw.between(-300, 300, 4, dtype=I32))
    yield ms(
        "QGemm",
        levels(3, 6),
        *q(0.01, 100),
        small_weights(4, 6),
        *q(0.1, 0, I8),
        bias,
        *q(0.113, 128),
        transB=1,
    )
    yield ms(
        "QGemm",
        levels(6, 3),
        *q(0.01, 100),
        small_weights(6, 4),
        *q(draw.between(0.1, 0.2, 4), [1, 0, -2, 3], I8),
        bias,
        transA=1,
        alpha=0.5,
    )
    yield ms("MatMulInteger16", *(draw.between(-999, 999, 3, 3, dtype=np.int16) for _ in range(2)))


def dynamic_cases():
    per_column = q(draw.between(0.01, 0.02, 5), [1, 0, -2, 3, 0], I8)
    yield ms(
        "DynamicQuantizeMatMul", on_levels(2, 3, 6), small_weights(6, 5), *q(0.02, 0, I8), draw.weights(5)
    )
    yield ms("DynamicQuantizeMatMul", on_levels(3, 6), small_weights(6, 5), *per_column)
    yield ms("MatMulIntegerToFloat", levels(2, 3, 6), small_weights(6, 5), stored(0.01), stored(0.02))
    yield ms(
        "MatMulIntegerToFloat",
        levels(2, 3, 6),
        small_weights(6, 5),
        np.array([0.01], np.float32),
        per_column[0],
        np.array([100], U8),
        per_column[1],
        draw.weights(5),
    )
    state = on_levels(1, 1, 3, noise=0)
    yield ms(
        "DynamicQuantizeLSTM",
        on_levels(1, 1, 4),
        small_weights(1, 4, 12),
        small_weights(1, 3, 12),
        draw.weights(1, 24),
        None,
        state,
        draw.normal(1, 1, 3),
        None,
        *q([0.01], [0], I8),
        *q([0.008], [0], I8),
        hidden_size=3,
        outputs=3,
    )
    yield ms(
        "DynamicQuantizeLSTM",
        on_levels(4, 1, 4),
        small_weights(2, 4, 12),
        small_weights(2, 3, 12),
        *[None] * 5,
        *q(draw.between(0.005, 0.01, 2, 12), np.zeros((2, 12)), I8),
        *q([0.008, 0.004], [0, 0], I8),
        hidden_size=3,
        direction="bidirectional",
        outputs=3,
    )
    yield ms(
        "QAttention",
        levels(2, 4, 8),
        small_weights(8, 24),
        draw.weights(24),
        stored(0.01),
        stored(0.01),
        np.array([4, 3], I32),
        stored(120, U8),
        stored(0, I8),
        num_heads=2,
    )
    ids = [draw.between(0, 2, 2, 4, dtype=I32) for _ in range(2)]
    tables = [Stored(levels(*shape)) for shape in [(7, 8), (6, 8), (2, 8), (8,), (8,)]]
    yield ms(
        "QEmbedLayerNormalization",
        *ids,
        *tables,
        np.array([[1, 1, 1, 1], [1, 1, 0, 0]], I32),
        *(stored(0.01 + 0.001 * i) for i in range(5)),
        *(stored(120 + i, U8) for i in range(5)),
        outputs=2,
    )


def block_cases():
    a, sizes = draw.normal(2, 3, 40), {"K": 40, "N": 5, "block_size": 16}
    scales = Stored(draw.between(0.02, 0.1, 15))
    for bits in (2, 4, 8):
        packed, zeros = levels(5, 3, 2 * bits), levels(5, -(-3 * bits // 8))
        yield ms("MatMulNBits", a, Stored(packed), scales, bits=bits, **sizes)
        yield ms(
            "MatMulNBits", a, Stored(packed), scales, Stored(zeros), None, draw.weights(5), bits=bits, **sizes
        )
    packed, zeros = levels(5, 3, 8), levels(10)
    yield ms("MatMulNBits", a, packed, scales.value, zeros, **sizes)
    yield ms("MatMulNBits", a, Stored(packed), scales, Stored(draw.between(6, 9, 5, 3)), **sizes)
    # With g_idx, ONNX Runtime ignores packed zero points, so it gets the same ones as floats.
    groups = Stored(draw.random.permutation(np.arange(48, dtype=I32) // 16))
    inputs, wide = (draw.normal(2, 48), Stored(packed), scales), sizes | {"K": 48}
    floats = stored(np.stack([zeros & 15, zeros >> 4], 1).reshape(5, 4)[:, :3])
    expected = ms("MatMulNBits", *inputs, floats, groups, **wide).expected()
    yield ms("MatMulNBits", *inputs, Stored(zeros), groups, expected=expected, **wide)
    for kind in (0, 1):
        yield ms(
            "MatMulBnb4", a, Stored(levels(100)), Stored(draw.between(0.5, 1, 13)), quant_type=kind, **sizes
        )

    ids, scales = np.array([[4, 0], [-1, 2]]), Stored(draw.between(0.02, 0.1, 5, 3))
    nibbles = [
        Stored(draw.random.integers(-8, 8, shape).astype(ml_dtypes.int4)) for shape in [(5, 40), (5, 3)]
    ]
    yield ms("GatherBlockQuantized", nibbles[0], ids, scales, nibbles[1], block_size=16)
    yield ms(
        "GatherBlockQuantized", nibbles[0], np.array([39, 3, 17, 40]), scales, block_size=16, gather_axis=1
    )
    yield ms("GatherBlockQuantized", Stored(levels(5, 24)), ids, scales, Stored(levels(5, 2)), block_size=16)
    yield ms("GatherBlockQuantized", Stored(levels(5, 48)), ids, scales, block_size=16, bits=8)
    yield Case("DequantizeLinear", nibbles[0], scales, nibbles[1], block_size=16)


CASES = [*static_cases(), *dynamic_cases(), *block_cases()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
def test_an_operator_equals_onnx_runtimes(case):
    check_on_cpu(case)


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_the_operators_on_an_emulated_gpu(target):
    check_on_gpu(CASES, target)
