"""The float operators of com.microsoft, against ONNX Runtime, or PyTorch where that has no CPU kernel."""

import math

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from node_cases import Case, Draws, check_on_cpu, check_on_gpu, onnx_runtime, stored

import warpweld

draw = Draws(2)
normal, weights, T = draw.normal, draw.weights, torch.from_numpy


def ms(operator, *inputs, expected=None, **options):
    expected = expected and [np.asarray(x) for x in expected]
    return Case(f"com.microsoft.{operator}", *inputs, expected=expected, **options)


def ints(values):
    return np.array(values, np.int32)


def fused_cases():
    x, w, b = normal(1, 3, 5, 6), weights(4, 3, 3, 3), weights(4)
    for activation, listed in [("LeakyRelu", [0.1]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])]:
        yield ms("FusedConv", x, w, b, activation=activation, activation_params=listed, pads=[1, 1, 1, 1])
    yield ms("FusedConv", x, w, None, normal(1, 4, 2, 2), activation="Relu", strides=[2, 2])
    last = F.conv2d(T(x), T(w.value), T(b.value)).permute(0, 2, 3, 1)
    yield ms("NhwcConv", x.transpose(0, 2, 3, 1), stored(w.value.transpose(0, 2, 3, 1)), b, expected=[last])
    yield ms("NhwcFusedConv", x.transpose(0, 2, 3, 1), w, b, activation="Tanh", expected=[last.tanh()])
    yield ms("FusedGemm", normal(3, 5), weights(6, 5), weights(6), activation="Relu", transB=1)
    yield ms(
        "FusedGemm",
        normal(5, 3),
        weights(5, 6),
        activation="Selu",
        activation_alpha=1.5,
        activation_gamma=0.7,
        transA=1,
        alpha=0.5,
    )
    yield ms("FusedMatMul", normal(3, 6), normal(2, 4, 6), alpha=0.25, transB=1)
    yield ms("FusedMatMul", normal(5, 2, 3, 4), normal(5, 2, 3, 6), transBatchA=1, transBatchB=1, transA=1)
    yield ms("TransposeMatMul", normal(6, 3), normal(6, 2), transA=1)
    x, b = normal(2, 3, 8), weights(8)
    yield ms("Gelu", x)
    yield ms("FastGelu", x, b)
    yield ms("BiasGelu", x, b)
    yield ms("QuickGelu", x)
    w, biased = weights(8, 8), T(x + b.value)
    yield ms("GemmFastGelu", x, w, b, expected=[F.gelu(T(x @ w.value + b.value), approximate="tanh")])
    yield ms("BiasSplitGelu", x, b, expected=[biased[..., :4] * F.gelu(biased[..., 4:])])
    yield ms("BiasAdd", x, b, 2 * x, expected=[biased + T(2 * x)])
    for inner, bias in [(1, normal(2, 1, 8)), (0, normal(3, 8))]:
        yield ms("BiasSoftmax", x, bias, axis=2, is_inner_broadcast=inner, expected=[T(x + bias).softmax(2)])


def normalization_cases():
    x, gamma, beta, both = normal(2, 4, 8), weights(8), weights(8), [True, False, False, True]
    yield ms(
        "SkipLayerNormalization", x, normal(2, 4, 8), gamma, beta, weights(8), outputs=both, epsilon=0.01
    )
    yield ms("SkipLayerNormalization", x, normal(4, 8), gamma)
    yield ms("SkipSimplifiedLayerNormalization", x, normal(1, 4, 8), gamma, beta, outputs=both)
    ids, kinds = ints([[3, 0, 6, 2], [5, 5, 1, 0]]), ints([[0, 0, 1, 1], [0, 1, 1, 0]])
    words, places, mask = weights(7, 8), weights(6, 8), ints([[1, 1, 1, 1], [1, 1, 1, 0]])
    yield ms(
        "EmbedLayerNormalization", ids, kinds, words, places, weights(2, 8), gamma, beta, mask, outputs=3
    )
    yield ms(
        "EmbedLayerNormalization",
        ids,
        None,
        words,
        places,
        None,
        gamma,
        beta,
        None,
        ints([[5, 0, 2, 1]]),
        outputs=2,
    )
    x, skip, bias = normal(2, 8, 3, 5), normal(2, 8), weights(8)
    total = T(x + (skip + bias.value)[..., None, None])
    y, z = (F.group_norm(t, 4, T(gamma.value), T(beta.value)) for t in (T(x), total))
    yield ms("GroupNorm", x, gamma, beta, groups=4, activation=0, channels_last=0, expected=[y])
    expected = [t.permute(0, 2, 3, 1) for t in (F.silu(z), total)]
    yield ms(
        "SkipGroupNorm",
        x.transpose(0, 2, 3, 1),
        gamma,
        beta,
        skip,
        bias,
        groups=4,
        activation=1,
        expected=expected,
    )


def rotary_attention(x, w):
    """Two heads of depth 4, each turned as two complex numbers."""
    q, k, v = T(x @ w).unflatten(2, (3, 2, 4)).permute(2, 0, 3, 1, 4)
    turns = torch.polar(torch.tensor(1.0), torch.arange(x.shape[1])[:, None] * torch.tensor([1, 0.01]))
    q, k = (torch.view_as_real(torch.complex(*t.chunk(2, -1)) * turns).flatten(3) for t in (q, k))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def attention_cases():
    x, w, b, keys = normal(2, 4, 8), weights(8, 24), weights(24), ints([[1, 1, 1, 1], [0, 1, 1, 0]])
    for mask in (
        None,
        ints([4, 3]),
        ints([4, 3, 1, 0]),
        keys,
        draw.between(0.3, 2, 2, 4, 4, dtype=np.int32) | np.eye(4, dtype=np.int32),
    ):
        yield ms("Attention", x, w, b, mask, num_heads=2)
    yield ms(
        "Attention",
        x,
        weights(8, 28),
        weights(28),
        keys,
        None,
        normal(1, 2, 4, 4),
        num_heads=2,
        qkv_hidden_sizes=[8, 8, 12],
        scale=0.3,
        mask_filter_value=-2.0,
    )
    yield ms(
        "Attention", x, w, b, ints([7, 6]), normal(2, 2, 2, 3, 4), num_heads=2, unidirectional=1, outputs=2
    )
    yield ms("Attention", x, w, num_heads=2, do_rotary=1, expected=[rotary_attention(x, w.value)])

    q, k, v, keys = normal(2, 3, 8), normal(2, 5, 8), normal(2, 5, 12), ints([[1] * 5, [1, 1, 1, 0, 0]])
    yield ms("MultiHeadAttention", q, k, v, None, keys, num_heads=2)
    yield ms(
        "MultiHeadAttention", q, k, v, weights(28), ints([5, 2]), normal(2, 1, 3, 5), num_heads=2, scale=0.2
    )
    yield ms("MultiHeadAttention", q, normal(2, 2, 5, 4), normal(2, 2, 5, 4), b, num_heads=2)
    yield ms("MultiHeadAttention", normal(2, 1, 8), k, v, num_heads=2, unidirectional=1)
    step, past = [normal(2, 3, 8) for _ in range(3)], [normal(2, 2, 4, 4) for _ in range(2)]
    cached = ms("MultiHeadAttention", *step, b, None, None, *past, num_heads=2, unidirectional=1, outputs=3)
    yield cached
    scores = ms("MultiHeadAttention", *step, None, None, None, *past, num_heads=2, outputs=4)
    scores.declared["y3"] = np.float32
    yield scores
    y, *present = cached.expected()
    buffers = [
        np.pad(t, [(0, 0), (0, 0), (0, 9 - t.shape[2]), (0, 0)], constant_values=np.nan)
        for t in past + present
    ]
    yield ms(
        "MultiHeadAttention",
        *step,
        b,
        None,
        None,
        *buffers[:2],
        ints([4]),
        num_heads=2,
        unidirectional=1,
        expected=[y, *buffers[2:]],
    )
    packed, expected = (
        np.stack([t.reshape(2, 3, 2, 4) for t in step], 3),
        ms("MultiHeadAttention", *step, num_heads=2).expected(),
    )
    yield ms("MultiHeadAttention", packed, num_heads=2, expected=expected)
    yield ms("MultiHeadAttention", step[0], packed[:, :, :, 1:], num_heads=2, expected=expected)


def decoding_cases():
    step, bias = [normal(4, 1, 8) for _ in range(3)], weights(24)
    cross = [normal(4, 2, 5, 4) for _ in range(2)]
    yield ms("DecoderMaskedMultiHeadAttention", step[0], *cross, ints([[1, 1, 1, 0, 1]] * 4), num_heads=2)
    # Two beams for each of two inputs, three steps into buffers of five.
    beams = draw.between(0, 2, 2, 2, 5, dtype=np.int32)
    rows = (beams + ints([0, 2])[:, None, None]).reshape(4, 1, 5, 1)
    past = [np.take_along_axis(t, rows, 0)[:, :, :3] for t in cross]
    expected = ms("MultiHeadAttention", *step, bias, None, None, *past, num_heads=2, outputs=3).expected()[:1]
    yield ms(
        "MultiHeadAttention",
        *step,
        bias,
        None,
        None,
        *cross,
        ints([3]),
        beams,
        num_heads=2,
        expected=expected,
    )
    yield ms(
        "DecoderMaskedMultiHeadAttention",
        np.concatenate(step, 2),
        None,
        None,
        None,
        None,
        *cross,
        ints([3]),
        ints([2]),
        beams,
        bias,
        num_heads=2,
        past_present_share_buffer=1,
        expected=expected,
    )

    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    prompt, one = ([normal(2, n, 64), normal(2, n, 32), normal(2, n, 32)] for n in (5, 1))
    past, tables = [normal(2, 2, 6, 16) for _ in range(2)], [weights(9, 8), weights(9, 8)]
    whole = ints([4, 4]), ints(5)
    yield ms("GroupQueryAttention", *prompt, None, None, *whole, softcap=2.0, local_window_size=2, **heads)
    yield ms(
        "GroupQueryAttention",
        np.concatenate(prompt, 2),
        None,
        None,
        None,
        None,
        *whole,
        *tables,
        do_rotary=1,
        smooth_softmax=1,
        **heads,
    )
    yield ms(
        "GroupQueryAttention",
        *prompt,
        None,
        None,
        *whole,
        None,
        None,
        None,
        normal(1, 4, 5, 5),
        causal=0,
        **heads,
    )
    yield ms(
        "GroupQueryAttention",
        *one,
        *past,
        ints([6, 3]),
        ints(7),
        *tables,
        do_rotary=1,
        rotary_interleaved=1,
        **heads,
    )
    yield ms(
        "GroupQueryAttention",
        *one,
        *past,
        ints([3, 3]),
        ints(4),
        *tables,
        np.array([[8], [1]]),
        None,
        weights(4),
        do_rotary=1,
        scale=0.3,
        **heads,
    )
    ids = np.array([[2, 3, 4, 0, 1], [1, 5, 0, 7, 7]])
    yield ms("GroupQueryAttention", *prompt, None, None, *whole, *tables, ids, do_rotary=1, **heads)
    gamma = weights(16)
    normed = [
        F.rms_norm(T(t).unflatten(2, (-1, 16)), [16], T(gamma.value), 0.1).flatten(2).numpy()
        for t in prompt[:2]
    ]
    expected = ms("GroupQueryAttention", *normed, prompt[2], None, None, *whole, **heads).expected()
    yield ms(
        "GroupQueryAttention",
        *prompt,
        None,
        None,
        *whole,
        *[None] * 7,
        gamma,
        gamma,
        qk_norm_epsilon=0.1,
        expected=expected,
        **heads,
    )


def t5_bucket(ahead, buckets, farthest):
    exact, distance = buckets // 4, abs(ahead)
    far = exact + int(math.log(max(distance, 1) / exact) / math.log(farthest / exact) * exact + 1e-9)
    return (ahead > 0) * buckets // 2 + (distance if distance < exact else min(far, 2 * exact - 1))


def position_cases():
    tables = [weights(9, 2), weights(9, 2)]
    yield ms("RotaryEmbedding", normal(2, 3, 12), np.array([2]), *tables)
    yield ms(
        "RotaryEmbedding",
        normal(2, 2, 3, 6),
        np.array([[0, 1, 2], [8, 3, 5]]),
        *tables,
        interleaved=1,
        rotary_embedding_dim=4,
        num_heads=2,
    )
    table, buckets = normal(3, 16), [[t5_bucket(k - q, 16, 20) for k in range(25)] for q in range(25)]
    yield ms(
        "RelativePositionBias",
        stored(table.reshape(16, 3)),
        *[stored([25], np.int64)] * 2,
        is_bidirectional=1,
        max_distance=20,
        expected=[table[None, :, np.array(buckets)]],
    )
    inputs = x, shift, bias, w, b, a = (
        normal(2, 5, 8),
        normal(8),
        normal(1, 2, 5, 5),
        normal(4, 6),
        normal(6),
        normal(1, 2, 1, 1),
    )
    u, r = (
        T((x + shift).reshape(2, 5, 2, 4) @ w + b)
        .transpose(1, 2)
        .unflatten(3, (2, 3))
        .sum(4)
        .sigmoid()
        .chunk(2, 3)
    )
    yield ms("GatedRelativePositionBias", *inputs, num_heads=2, expected=[(u * (r * T(a) - 1) + 2) * T(bias)])


def tensor_cases():
    x = normal(2, 3, 5, 6)
    yield ms(
        "GridSample",
        x,
        draw.between(-1.3, 1.3, 2, 3, 4, 2),
        padding_mode="border",
        align_corners=1,
        version=12,
    )
    boxes = np.array([[0.1, 0.2, 0.7, 0.9], [0.95, 0.05, 0.45, 1], [-0.2, 0.3, 0.6, 1.25]], np.float32)
    for mode, size in [("bilinear", [3, 4]), ("nearest", [1, 4])]:
        yield ms(
            "CropAndResize",
            x,
            boxes,
            ints([1, 0, 1]),
            stored(size, np.int32),
            mode=mode,
            extrapolation_value=7.0,
        )
    yield ms(
        "Inverse",
        np.stack([np.eye(3, dtype=np.float32)[::-1], normal(3, 3) / 4 + np.eye(3, dtype=np.float32)]),
    )
    yield ms("CDist", normal(3, 5), normal(4, 5), metric="euclidean")
    yield ms("UnfoldTensor", x, dim=2, size=2, step=3)
    yield ms(
        "ConvTransposeWithDynamicPads", x, weights(3, 2, 3, 3), stored([1, 0, 1, 2], np.int64), strides=[2, 2]
    )
    yield ms("ExpandDims", x, stored(-2, np.int32))
    yield ms("GatherND", x, ints([[1, 2], [0, 0]]))
    yield ms("Trilu", x, stored(1, np.int64), upper=0)
    yield ms("Pad", x, stored([0, 0, 1, 0, 0, 0, 2, 1], np.int64), stored([3]))
    yield ms("Range", stored(2), stored(7))
    yield ms("Unique", np.array([4, 1, 4, 3, 1, 4], np.float32), outputs=3)


CASES = [
    *fused_cases(),
    *normalization_cases(),
    *attention_cases(),
    *decoding_cases(),
    *position_cases(),
    *tensor_cases(),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
def test_an_operator_gives_the_expected_values(case):
    check_on_cpu(case)


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_the_operators_on_an_emulated_gpu(target):
    check_on_gpu(CASES, target)


def test_a_model_that_onnx_runtime_has_optimised_gives_what_the_original_does(parse, tmp_path):
    model = parse("""g (float[1,3,8,8] x, float[4,3,3,3] w, float[36,36] m) => (float[1,4,36] y)
        <int64[3] rows = {1, 4, 36}, float half = {0.5}> {
            c = Conv(x, w)  r = Relu(c)  flat = Reshape(r, rows)  t = Transpose(m)  p = MatMul(flat, t)
            h = Mul(p, half)  s = Sigmoid(h)  y = Mul(h, s) }""")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert b"FusedMatMul" in (tmp_path / "optimised.onnx").read_bytes()
    feed = {"x": normal(1, 3, 8, 8), "w": normal(4, 3, 3, 3) / 5, "m": normal(36, 36) / 6}
    actual = warpweld.compile(tmp_path / "optimised.onnx").run(feed)["y"]
    np.testing.assert_allclose(actual, onnx_runtime(model).run(None, feed)[0], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (ms("Gelu", normal(3), approximate="tanh"), 'it has no attribute "approximate"'),
        (ms("Gelu", normal(3), normal(3)), "takes at most 1"),
        (ms("FusedGemm", normal(3, 3), normal(3, 3), activation="Cube"), 'no activation "Cube"'),
        (ms("nchwc.ReorderInput", normal(1, 8, 2, 2)), "ORT_ENABLE_EXTENDED"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(case, words):
    with pytest.raises(warpweld.Error, match=words):
        warpweld.compile(case.model())
