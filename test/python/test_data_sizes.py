"""Sizes that depend on the data, in the forms that exporters write, against ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import warpweld

CONSTANTS = """
    int64[1] first = {0}, int64[1] one = {1}, int64[1] last = {3}, int64[1] reach = {4}, int64[1] most = {4},
    int64 second = {1}, int64 third = {2}, int64 three = {3}, int64[2] leading = {1, 2}, bool yes = {1},
    int64[3] widths = {4, 1, 0}, int64[3] one_class = {1, 1, -1}, int64[4] patch_size = {1, 2, 3, 4},
    float[2] zeros = {0, 0}, float[2] ones = {1, 1}, float[1] overlap = {0.5}, float zero = {0},
    float unit = {1}, float half = {0.5}, float ten = {10}"""

GRAPHS = {
    "kept rows with no columns": """(float[9,5] x) => (y) {
        boxes, scores, extra = Split<axis=1>(x, widths)
        b = Unsqueeze(boxes, first)  s = Reshape(scores, one_class)
        chosen = NonMaxSuppression(b, s, most, overlap)  keep = Gather<axis=1>(chosen, third)
        kept = Gather(boxes, keep)  rest = Gather(extra, keep)  y = Concat<axis=1>(kept, rest) }""",
    "crop and resize": """(float[1,2,6,7] x, float[3,4] boxes) => (y) {
        y = Loop(three, "") <body = crop (int64 i, bool go) => (bool again, float[2,3,4] patch) {
            again = Identity(go)  box = Gather(boxes, i)  low, high = Split(box)
            roi = Concat<axis=0>(zeros, low, ones, high)
            resized = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(
                x, roi, "", patch_size)
            patch = Squeeze(resized, first) }> }""",
    "resize to the largest box": """(float[1,2,4,5] x, float[3,2] boxes) => (y, z) {
        positive = Abs(boxes)  scaled = Mul(positive, ten)  largest = ReduceMax<axes=[0], keepdims=0>(scaled)
        up = Ceil(largest)  whole = Cast<to=7>(up)  sizes = Concat<axis=0>(leading, whole)
        y = Resize<mode="cubic">(x, "", "", sizes)  z = Resize<mode="linear">(x, "", "", sizes) }""",
    "scales from the data": """(float[1,2,9,11] x, float[2,2] changes) => (y, z) {
        change = Gather(changes, second)
        factors = Exp(change)  bounded = Max(factors, half)  scales = Concat<axis=0>(ones, bounded)
        y = Resize<mode="linear">(x, "", scales)
        z = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", scales) }""",
    "conv of a window": """(float[1,2,5,9] x, float[3,2,3,3] w) => (y) {
        columns = ReduceMax<axes=[0,1,2], keepdims=0>(x)  peak = ArgMax(columns)  end = Add(peak, reach)
        window = Slice(x, peak, end, last)  y = Conv<pads=[1,1,1,1]>(window, w) }""",
    "speech": """(float[1,3,4] phonemes, float[1,4,1] log_durations, float[3,2,4] w) => (y) {
        predicted = Exp(log_durations)  durations = Ceil(predicted)  total = ReduceSum<keepdims=0>(durations)
        frames = Range(zero, total, unit)  ends = CumSum(durations, second)  begins = Sub(ends, durations)
        after = GreaterOrEqual(frames, begins)  before = Less(frames, ends)  within = And(after, before)
        path = Cast<to=1>(within)  spread = MatMul(phonemes, path)
        y = ConvTranspose<strides=[2], pads=[1,1]>(spread, w) }""",
    "squeeze with no axes": """(float[3,2] x, float[3] score) => (y) {
        keep = Greater(score, zero)  found = NonZero(keep)  rows = Transpose(found)  flat = Squeeze(rows)
        y = Gather(x, flat) }""",
    "branches of different ranks": """(float[3,3] x, float[3] score) => (y) {
        keep = Greater(score, zero)  rows = Compress<axis=0>(x, keep)  count = Shape<end=1>(rows)
        single = Equal(count, one)
        squeezed = If(single) <then_branch = drop () => (a) { a = Squeeze(rows, first) },
                               else_branch = stay () => (b) { b = Identity(rows) }>
        y = Relu(squeezed) }""",
    "a layer of a point network": """(float[1,3,30] x, float[30] score, float[4,3,1] w, float[4] g)
        => (y, gram) {
        keep = Greater(score, zero)  points = Compress<axis=2>(x, keep)  mixed = Conv(points, w)
        y = InstanceNormalization(mixed, g, g)  gram = Einsum<equation="bcn,bdn->bcd">(points, mixed) }""",
    "several results": """(float[9,3,3] x, float[9] score) => (volume, mask, peak, place) {
        keep = Greater(score, zero)  rows = Compress<axis=0>(x, keep)  volume = Det(rows)
        same, mask = Dropout(rows)  peak, place = MaxPool<kernel_shape=[2]>(same) }""",
    "rows of a while loop": """(float[2,2] x) => (final, y) {
        start = Mul(x, ten)
        final, y = Loop("", yes, start) <body = halve (int64 i, bool go, float[2,2] v)
                => (bool again, next, seen) {
            next = Mul(v, half)  seen = Identity(next)  top = ReduceMax<keepdims=0>(next)
            again = Greater(top, half) }> }""",
    "recurrent layers over the kept steps": """(float[90,2,3] x, float[90] score, float[2,12,3] w,
        float[2,12,4] r, float[1,16,3] v, float[1,16,4] u) => (y, h, z, hidden, cell) {
        keep = Greater(score, zero)  steps = Compress<axis=0>(x, keep)
        y, h = GRU<hidden_size=4, direction="bidirectional", linear_before_reset=1>(steps, w, r)
        z, hidden, cell = LSTM<hidden_size=4>(steps, v, u) }""",
}


def model_of(graph):
    text = '<ir_version: 9, opset_import: ["" : 17]> g ' + graph.replace(") {", f") <{CONSTANTS}> {{", 1)
    return onnx.parser.parse_model(text)


@pytest.mark.parametrize("target", ["ref", "cpu", "cuda", "hip"])
@pytest.mark.parametrize("name", GRAPHS)
def test_one_compilation_gives_onnx_runtimes_results_at_every_size(name, target):
    model = model_of(GRAPHS[name])
    ours = warpweld.compile(model, target=target, emulate=target in {"cuda", "hip"}, prepared_only=True)
    theirs = onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(0)
    for _ in range(8):
        inputs = {x.name: random.normal(0, 0.7, x.shape).astype(np.float32) for x in theirs.get_inputs()}
        for actual, expected in zip(ours.run(inputs).values(), theirs.run(None, inputs), strict=True):
            assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("steps", [1, 33, 400])
def test_a_recurrent_layer_is_one_loop_for_any_length(steps):
    model = model_of("""(float[steps,3,5] x, float[2,12,5] w, float[2,12,4] r, int32[3] lengths) => (y, h) {
        y, h = GRU<hidden_size=4, direction="bidirectional">(x, w, r, "", lengths) }""")
    random = np.random.default_rng(0)
    shapes = {"x": (steps, 3, 5), "w": (2, 12, 5), "r": (2, 12, 4)}
    inputs = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    inputs["lengths"] = np.array([steps, 1, (steps + 1) // 2], np.int32)
    program = warpweld.compile(model)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for actual, wanted in zip(program.run(inputs).values(), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True)
    assert len(program.compilations[0].kernels) < 40
