"""Composed operators against ONNX Runtime and ONNX's own reference, which share nothing with the importer."""

import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from onnx import helper
from onnx.reference import ReferenceEvaluator

import warpweld

# Each reads some of x, which is float[2,8,9,20], for each result. Its other inputs follow it.
WINDOWED = [
    "AveragePool<kernel_shape=[3,2], strides=[2,3], pads=[1,0,1,1], ceil_mode=1>(x)",
    "AveragePool<kernel_shape=[2,2], dilations=[2,3], count_include_pad=1>(x)",
    "AveragePool<kernel_shape=[5,7], pads=[2,3,1,3], dilations=[1,2]>(x)",
    "LpPool<kernel_shape=[2,3], strides=[3,4]>(x)",
    "GlobalAveragePool(x)",
    "Conv<strides=[3,4], dilations=[1,2], pads=[1,1,1,1]>(x, float[5,8,2,2])",
    "Conv<group=8, strides=[2,2], pads=[1,1,1,1]>(x, float[8,1,3,3])",
    "Conv<group=2>(x, float[6,4,1,3])",
    "ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, float[8,16,3,3])",
    "ConvTranspose<strides=[3,3]>(x, float[8,3,2,5])",
    "ConvTranspose<strides=[2,2], dilations=[2,3], group=8>(x, float[8,1,3,2])",
    "CumSum(x, three)",
    "CumSum<exclusive=1, reverse=1>(x, two)",
    "Trilu(x)",
    "Softmax<axis=1>(x)",
    "InstanceNormalization(x, float[8], float[8])",
    "GroupNormalization<num_groups=4>(x, float[8], float[8])",
    "LpNormalization<axis=2>(x)",
    "MatMul(x, float[20,7])",
    'Einsum<equation="abcd,de,abce->abc">(x, float[20,3], float[2,8,9,3])',
    "RotaryEmbedding<rotary_embedding_dim=8>(x, float[2,9,4], float[2,9,4])",
    "Attention(x, float[2,4,5,20], float[2,4,5,3])",
    "TensorScatter(x, float[2,8,4,20])",
    "PRelu(x, float[8,1,1])",
]


def model_of(text: str, opset: int) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}')


@pytest.mark.parametrize("call", WINDOWED)
def test_a_mark_reaches_only_the_results_that_read_it(call: str) -> None:
    random = np.random.default_rng(0)
    inputs = {"x": random.uniform(0.5, 1, (2, 8, 9, 20)).astype(np.float32)}
    for extents in re.findall(r"float\[([\d,]+)\]", call):
        name = f"input{len(inputs)}"
        inputs[name] = random.uniform(0.5, 1, [int(n) for n in extents.split(",")]).astype(np.float32)
        call = call.replace(f"float[{extents}]", name, 1)
    signature = ", ".join(f"float{list(value.shape)} {name}" for name, value in inputs.items())
    model = model_of(f"g ({signature}) => (y) <int64 two = {{2}}, int64 three = {{3}}> {{ y = {call} }}", 24)
    ours, theirs = warpweld.compile(model), onnxruntime.InferenceSession(model.SerializeToString())
    unmarked = ours.run(inputs)["y"]
    assert_allclose(unmarked, theirs.run(None, inputs)[0], rtol=1e-4, atol=1e-5)

    def marked(mark: float) -> dict[str, np.ndarray]:
        x = inputs["x"].copy()
        x[0, 0, 0, 0] = x[0, 3, 4, 9] = x[1, 7, 8, 19] = x[1, 2, 5, 2] = x[0, 6, 2, 3] = mark
        return inputs | {"x": x}

    reads_a_mark = np.isnan(theirs.run(None, marked(np.nan))[0])
    assert reads_a_mark.any()
    assert np.array_equal(np.isnan(ours.run(marked(np.nan))["y"]), reads_a_mark)
    for mark in (np.nan, np.inf, 1e10, -9999):
        assert np.array_equal(ours.run(marked(mark))["y"][~reads_a_mark], unmarked[~reads_a_mark])


@pytest.mark.parametrize(
    "window", ["[13,13], pads=[6,6,6,6]", "[7,9], strides=[2,1], pads=[3,0,1,4], ceil_mode=1"]
)
def test_a_large_max_pool_equals_onnx_runtimes(window: str) -> None:
    model = model_of(f"g (float[2,8,20,21] x) => (y, at) {{ y, at = MaxPool<kernel_shape={window}>(x) }}", 21)
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 8, 20, 21), np.float32)}
    theirs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for got, wanted in zip(warpweld.compile(model).run(inputs).values(), theirs, strict=True):
        assert np.array_equal(got, wanted)


def attention(seed: int) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """An Attention node with a seeded choice of its inputs and attributes."""
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape).astype(np.float32)

    batch, shared, queries, keys = 2, one_of(1, 2), one_of(1, 3, 6), one_of(2, 5)
    heads, cache = shared * one_of(1, 3), one_of("none", "past", "padded")
    inputs = {
        "q": normal(batch, heads, queries, 4),
        "k": normal(batch, shared, keys, 4),
        "v": normal(batch, shared, keys, 3),
    }
    mode = one_of(0, 1, 2, 3)
    attributes = {
        "is_causal": one_of(0, 1),
        "scale": one_of(None, 0.3),
        # The reference caps the scores in mode 0 too, against the operator's text.
        "softcap": one_of(None, 1.5) if mode > 0 else None,
        "softmax_precision": one_of(None, onnx.TensorProto.DOUBLE),
        "left_window_size": one_of(None, None, 0, 2),
        "right_window_size": one_of(None, None, 1),
        "qk_matmul_output_mode": mode,
    }
    if one_of(False, True):
        inputs = {name: x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for name, x in inputs.items()}
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    if cache == "past":
        inputs |= {"past_k": normal(batch, shared, 3, 4), "past_v": normal(batch, shared, 3, 3)}
        keys += 3
    if cache == "padded":
        inputs["valid"] = random.integers(0, keys + 1, batch)
    mask = normal(*one_of((), (heads,), (batch, 1)), queries, one_of(keys, keys - 1))
    inputs |= one_of({}, {"mask": mask > 0}, {"mask": np.where(mask < -0.5, -np.inf, mask)})
    names = [name if name in inputs else "" for name in ("q", "k", "v", "mask", "past_k", "past_v", "valid")]
    outputs = ["y", "present_k", "present_v", "scores"]
    graph = helper.make_graph(
        [helper.make_node("Attention", names, outputs, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 25)]), inputs


@pytest.mark.parametrize(("target", "count"), [("ref", 200), ("cpu", 20)])
def test_attention_agrees_with_onnxs_reference(target: str, count: int) -> None:
    for seed in range(count):
        model, inputs = attention(seed)
        ours = warpweld.compile(model, target=target).run(inputs)
        for (name, got), wanted in zip(
            ours.items(), ReferenceEvaluator(model).run(None, inputs), strict=True
        ):
            assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True, err_msg=f"{name}, seed {seed}")


@pytest.mark.parametrize("sides", ["67,70", "height,width"])
def test_an_instance_norm_after_a_conv_is_shared_between_threads(sides):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        g (float[2,3,{sides}] x, float[12,3,1,1] w, float[12] scale, float[12] shift) => (y) {{
            features = Conv(x, w)
            y = InstanceNormalization(features, scale, shift) }}""")
    torch.manual_seed(3)
    x, w, scale, shift = (torch.randn(shape) for shape in [(2, 3, 67, 70), (12, 3, 1, 1), (12,), (12,)])
    x[1, 0, 5, 5] = torch.nan
    expected = torch.nn.functional.instance_norm(torch.conv2d(x, w), weight=scale, bias=shift).numpy()
    inputs = [tensor.numpy() for tensor in (x, w, scale, shift)]
    program = warpweld.compile(model)
    assert_allclose(program.run(inputs)["y"], expected, rtol=1e-4, atol=1e-5)
    assert len(program.prepare(inputs).kernels) > 2
