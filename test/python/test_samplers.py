"""The samplers beside ONNX Runtime and PyTorch, with everyday attributes, sizes and types.

Warpweld gives ONNX Runtime's answer, except where docs/semantics.md says why not. Each such exception is
limited here to the elements that its reason covers.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

import warpweld

Array = NDArray[Any]
T = TypeVar("T")

SCALES = [0.8, 0.3, 0.6, 1 / 3, 1.1, 1.6, 0.5, 2, 0.75, 0.9, 2 / 3, 1.5, 3, 0.7, 1.2, 2.5]
SIZES = [
    ((37, 53), (16, 24)),
    ((20, 26), (6, 64)),
    ((14, 30), (42, 10)),
    ((9, 9), (17, 9)),
    ((5, 7), (2, 33)),
]
COORDINATES = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
PYTORCH_NEAREST = {("asymmetric", "floor"): "nearest", ("half_pixel", "round_prefer_ceil"): "nearest-exact"}
MARKS = [np.nan, np.inf, -9999, 1e10, -3.4e38]

pytestmark = pytest.mark.filterwarnings("ignore:.*give sizes rather than scales")


class Judge:
    """Runs one node in Warpweld and in ONNX Runtime."""

    def __init__(self, target: str) -> None:
        self.target = target
        self.random = np.random.default_rng(11)

    def some(self, cases: Iterable[T]) -> list[T]:
        """Every case on the reference, and a few where each has to be compiled."""
        every = list(cases)
        return every if self.target == "ref" else [every[i] for i in self.random.permutation(len(every))[:5]]

    def uniform(self, *shape: int, low: float = 0, high: float = 1) -> Array:
        return self.random.uniform(low, high, shape).astype(np.float32)

    def marked(self, mark: float, *shape: int) -> Array:
        """Numbers from 0 to 1, and the mark in one element of 50."""
        return np.where(self.uniform(*shape) < 0.02, np.float32(mark), self.uniform(*shape))

    def run(
        self,
        operator: str,
        inputs: list[Array | None],
        attributes: Mapping[str, Any],
        constants: Iterable[Array | None] = (),
        opset: int = 20,
    ) -> tuple[Array, Array]:
        """Warpweld's result and ONNX Runtime's. The constants are the operands after the inputs."""
        operands = [*inputs, *constants]
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
        given = {name: operand for name, operand in zip(names, operands, strict=True) if operand is not None}
        feed = {name: given.pop(name) for name in names[: len(inputs)] if name}
        graph = helper.make_graph(
            [helper.make_node(operator, names, ["y"], **attributes)],
            "g",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in feed.items()
            ],
            [onnx.ValueInfoProto(name="y")],
            [numpy_helper.from_array(x, name) for name, x in given.items()],
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return warpweld.compile(model, target=self.target).run(feed)["y"], session.run(None, feed)[0]

    def resize(
        self, x: Array, scales: ArrayLike | None = None, sizes: ArrayLike | None = None, **attributes: Any
    ) -> tuple[Array, Array]:
        """Resizes the axes after the first two."""
        if scales is not None:
            return self.run("Resize", [x], attributes, [None, np.append([1, 1], scales).astype(np.float32)])
        return self.run("Resize", [x], attributes, [None, None, np.append(x.shape[:2], sizes)])


@pytest.fixture(params=["ref", "cpu"])
def judge(request: pytest.FixtureRequest) -> Judge:
    return Judge(request.param)


def close(ours: Array, theirs: Array, case: object) -> None:
    assert_allclose(ours, theirs, rtol=1e-4, atol=3e-5, strict=True, err_msg=str(case))


def interpolate(x: Array, **arguments: Any) -> Array:
    return np.asarray(F.interpolate(torch.from_numpy(x), **arguments))


def ramp(*shape: int) -> Array:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(1, 1, *shape)


def nearest(coordinates: str, rounding: str) -> dict[str, Any]:
    return {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}


def is_reached(y: Array) -> Array:
    """Where a mark shows among results that are otherwise small."""
    return ~(np.abs(y) < 20)


def test_nearest_with_scales_picks_onnx_runtimes_pixel(judge: Judge) -> None:
    for case in judge.some(itertools.product(SCALES, [*COORDINATES, "tf_half_pixel_for_nn"], ROUNDINGS)):
        scale, coordinates, rounding = case
        ours, theirs = judge.resize(ramp(60, 300), [scale, scale], **nearest(coordinates, rounding))
        assert_array_equal(ours, theirs, str(case), strict=True)


def test_nearest_with_sizes_is_exact_unless_both_peers_pick_another_pixel(judge: Judge) -> None:
    lengths = [(26, 64), (20, 6), (1080, 42), (4032, 3001), (1920, 513), (480, 224), (14, 46), (224, 720)]
    for case in judge.some(itertools.product(lengths, PYTORCH_NEAREST.items())):
        (old, new), (attributes, mode) = case
        ours, theirs = judge.resize(ramp(1, old), sizes=[1, new], **nearest(*attributes))
        exact = (2 * np.arange(new) + (mode == "nearest-exact")) * old // (2 * new)
        agreed = theirs == interpolate(ramp(1, old), size=(1, new), mode=mode)
        assert_array_equal(ours, np.where(agreed, theirs, exact), str(case))


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_early_opsets(judge: Judge, operator: str, opset: int) -> None:
    scales = [scale for scale in SCALES if scale > 1 or operator == "Resize"]
    for scale, mode in judge.some(itertools.product(scales, ["nearest", "linear"])):
        x, factors = judge.uniform(1, 2, 30, 60), np.array([1, 1, scale, scale], np.float32)
        close(*judge.run(operator, [x], {"mode": mode}, [factors], opset), (scale, mode))


def filters() -> Iterable[dict[str, Any]]:
    """The interpolating modes that ONNX Runtime takes."""
    for antialias, exclude in itertools.product([0, 1], [0, 1]):
        flags = {"antialias": antialias, "exclude_outside": exclude}
        yield from ({"mode": "cubic", "cubic_coeff_a": a, **flags} for a in (-0.75, -0.5))
        if antialias or not exclude:
            yield {"mode": "linear", **flags}


def test_interpolation(judge: Judge) -> None:
    amounts: list[tuple[tuple[int, int], dict[str, Any]]] = [(old, {"sizes": new}) for old, new in SIZES]
    amounts += [((30, 45), {"scales": pair}) for pair in zip(SCALES[:8], SCALES[8:], strict=True)]
    amounts += [((5, 5), {"scales": (1.1, 1.1)})]
    for case in judge.some(itertools.product(amounts, filters(), COORDINATES)):
        (shape, amount), attributes, coordinates = case
        x = judge.uniform(1, 2, *shape)
        close(*judge.resize(x, **amount, **attributes, coordinate_transformation_mode=coordinates), case)


def test_interpolation_equals_pytorch(judge: Judge) -> None:
    shapes = [*SIZES, ((50,), (21,)), ((4, 6, 5), (9, 3, 12))]
    for case in judge.some(itertools.product(shapes, ["linear", "cubic"], [False, True], [False, True])):
        (old, new), mode, aligned, antialias = case
        if (len(old) != 2 and (mode == "cubic" or antialias)) or (aligned and antialias):
            continue
        x = judge.uniform(2, 3, *old)
        ours, _ = judge.resize(
            x if len(old) > 1 else x[:, :, None],
            sizes=new if len(old) > 1 else (1, *new),
            mode=mode,
            coordinate_transformation_mode="align_corners" if aligned else "half_pixel",
            **({"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5} if antialias else {}),
        )
        name = ["", "bi", "tri"][len(old) - 1] + mode
        theirs = interpolate(x, size=new, mode=name, align_corners=aligned, antialias=antialias)
        close(ours.reshape(theirs.shape), theirs, case)


def test_aspect_ratio_policies(judge: Judge) -> None:
    for case in judge.some(itertools.product(SIZES, ["not_larger", "not_smaller"], [0, 1])):
        (old, new), policy, antialias = case
        attributes = {
            "mode": "linear",
            "axes": [2, 3],
            "keep_aspect_ratio_policy": policy,
            "antialias": antialias,
        }
        close(
            *judge.run("Resize", [judge.uniform(1, 2, *old)], attributes, [None, None, np.array(new)]), case
        )


def test_crops(judge: Judge) -> None:
    regions = [(0.1, 0.2, 0.7, 0.9), (0, 0, 0.5, 0.5), (0.25, -0.33, 1.27, 0.8), (0.7, 0.9, 0.3, 0.1)]
    for case in judge.some(itertools.product(regions, ["nearest", "linear", "cubic"])):
        (top, left, bottom, right), mode = case
        attributes = {
            "mode": mode,
            "coordinate_transformation_mode": "tf_crop_and_resize",
            "extrapolation_value": 7.0,
        }
        roi = np.array([0, 0, top, left, 1, 1, bottom, right], np.float32)
        x = judge.uniform(1, 2, 21, 31)
        close(*judge.run("Resize", [x], attributes, [roi, None, np.array([1, 2, 8, 14])]), case)


def test_antialiased_bytes_equal_onnx_runtimes(judge: Judge) -> None:
    antialiased = [attributes for attributes in filters() if attributes["antialias"]]
    for case in judge.some(itertools.product([*SIZES, ((200, 300), (77, 224))], antialiased, [False, True])):
        (old, new), attributes, channels_last = case
        # Black and white make a cubic filter overshoot, so that the saturation of each pass shows.
        shape, sizes = ((1, *old, 3), (1, *new, 3)) if channels_last else ((1, 3, *old), (1, 3, *new))
        x = judge.uniform(*shape, low=-200, high=455).clip(0, 255).astype(np.uint8)
        ours, theirs = judge.run("Resize", [x], attributes, [None, None, np.array(sizes)])
        assert_array_equal(ours, theirs, str(case), strict=True)


def test_other_integers_round_where_onnx_runtime_truncates(judge: Judge) -> None:
    for (old, new), dtype in judge.some(itertools.product(SIZES, [np.uint8, np.int8, np.int32])):
        x = judge.uniform(1, 2, *old, high=255).astype(np.uint8).astype(dtype)
        ours, theirs = judge.resize(x, sizes=new, mode="linear")
        unrounded = interpolate(x.astype(np.float64), size=new, mode="bilinear")
        assert np.abs(ours - unrounded).max() <= 0.5 + 1e-9
        assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_a_mark_reaches_no_more_of_a_resize_than_in_onnx_runtime(judge: Judge) -> None:
    modes = [{"mode": "nearest"}, *filters()]
    for case in judge.some(
        itertools.product([0.8, 1 / 3, 0.6, 2, 3, 1.6], modes, ["half_pixel", "asymmetric"])
    ):
        scale, attributes, coordinates = case
        attributes = {**attributes, "coordinate_transformation_mode": coordinates}
        x = judge.marked(np.nan, 1, 2, 30, 45)
        ours, theirs = judge.resize(x, [scale, 1 if scale == 2 else scale], **attributes)
        # ONNX Runtime also spreads a NaN through weights of 0.
        assert not (np.isnan(ours) & ~np.isnan(theirs)).any(), case
        close(ours[~np.isnan(theirs)], theirs[~np.isnan(theirs)], case)
        # Where a mark shows, its weight is not just a rounding error.
        weights, _ = judge.resize(
            np.isnan(x) * np.float32(1), [scale, 1 if scale == 2 else scale], **attributes
        )
        assert (np.abs(weights[np.isnan(ours)]) > 1e-7).all(), case


def grid_modes() -> Iterable[tuple[str, str, int]]:
    return itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])


def test_grid_sample_gives_what_both_peers_give(judge: Judge) -> None:
    for case in judge.some(
        itertools.product(grid_modes(), [(9, 13), (8, 16), (1, 6), (4, 5, 6)], [0, *MARKS])
    ):
        (mode, padding, aligned), image, mark = case
        # With a huge mark, cubic weights overflow or cancel in each engine's own order.
        if mode == "cubic" and (len(image) == 3 or -np.inf < mark < -1e4 or 1e4 < mark < np.inf):
            continue
        x = judge.marked(mark, 2, 2, *image)
        # Half of the points lie on pixels, between two or on an edge.
        grid = judge.uniform(2, *[1] * (len(image) - 1), 400, len(image), low=-1.6, high=1.6)
        grid[0] = np.round(grid[0] * 16) / 16
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
        ours, theirs = judge.run("GridSample", [x, grid], attributes)
        name = mode if mode == "nearest" else "bi" + mode
        pytorch = F.grid_sample(
            torch.from_numpy(x), torch.from_numpy(grid), name, padding, bool(aligned)
        ).numpy()
        if mark == 0:
            agreed = np.isclose(theirs, pytorch, atol=1e-5)
            assert agreed.mean() > 0.8
            close(ours[agreed], theirs[agreed], case)
        else:
            assert not (is_reached(ours) & ~is_reached(theirs) & ~is_reached(pytorch)).any(), case
            assert not (np.isfinite(ours) & np.isnan(theirs) & np.isnan(pytorch)).any(), case


def test_affine_grid(judge: Judge) -> None:
    for size, aligned in judge.some(
        itertools.product([(2, 3, 7, 12), (1, 1, 224, 5), (2, 1, 3, 4, 5)], [0, 1])
    ):
        theta = judge.uniform(size[0], len(size) - 2, len(size) - 1, low=-1)
        ours, theirs = judge.run("AffineGrid", [theta], {"align_corners": aligned}, [np.array(size)])
        close(ours, theirs, size)
        close(ours, F.affine_grid(torch.from_numpy(theta), list(size), bool(aligned)).numpy(), size)


def test_roi_align(judge: Judge) -> None:
    coordinates = ["half_pixel", "output_half_pixel"]
    shapes = [(7, 7, 1.0), (2, 3, 0.25), (1, 1, 1 / 3)]
    for case in judge.some(
        itertools.product(["avg", "max"], [0, 1, 2, 3], coordinates, shapes, [0, *MARKS[:4]])
    ):
        mode, ratio, coordinate, (rows, columns, scale), mark = case
        x = judge.marked(mark, 2, 3, 20, 30) - 0.5
        # ONNX Runtime reads the first pixel, with a weight of 0, for a sample that is off the image.
        x[:, :, 0, 0] = 0
        corners = judge.uniform(24, 2, low=-6, high=25)
        boxes = np.hstack([corners, corners + judge.uniform(24, 2) ** 3 * 40])
        boxes[:8] = np.round(boxes[:8])
        boxes[8] = -70, -90, 120, 150
        attributes = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": coordinate}
        attributes |= {"output_height": rows, "output_width": columns, "spatial_scale": scale}
        inputs: list[Array | None] = [x, boxes / np.float32(scale), judge.random.integers(0, 2, 24)]
        ours, theirs = judge.run("RoiAlign", inputs, attributes)
        # Whether ONNX Runtime's maximum keeps a NaN depends on which pixel holds it.
        if mode == "max" and not np.isfinite(mark):
            theirs = np.where(np.isnan(ours), ours, theirs)
        close(ours, theirs, case)


@pytest.mark.parametrize("channels", [4, 32])
def test_deform_conv(judge: Judge, channels: int) -> None:
    windows = [(3, 1, 1, 1), (3, 2, 2, 2), (1, 1, 0, 1), (2, 1, 0, 3)]
    for case in judge.some(
        itertools.product(windows, [(1, 1), (2, 1), (2, 4)], [False, True], [0, np.nan, 1e10])
    ):
        (kernel, stride, pad, dilation), (groups, offset_groups), has_mask, mark = case
        out = [(extent + 2 * pad - dilation * (kernel - 1) - 1) // stride + 1 for extent in (9, 12)]
        x, taps = judge.marked(mark, 2, channels, 9, 12), offset_groups * kernel * kernel
        # ONNX Runtime reads the first pixel, with a weight of 0, for a tap that is off the image.
        x[:, :, 0, 0] = 0
        offsets = judge.uniform(2, 2 * taps, *out, low=-3, high=3)
        offsets[0] = np.round(offsets[0])
        weights, bias = judge.uniform(6, channels // groups, kernel, kernel), judge.uniform(6)
        mask = judge.uniform(2, taps, *out) if has_mask else None
        attributes = {"strides": [stride] * 2, "pads": [pad] * 4, "dilations": [dilation] * 2}
        inputs = [x, weights, offsets, bias, mask]
        close(
            *judge.run("DeformConv", inputs, {**attributes, "group": groups, "offset_group": offset_groups}),
            case,
        )


def test_col2im(judge: Judge) -> None:
    # Each axis has its extent, kernel, stride, padding and dilation.
    axes = [(16, 4, 4, 0, 1), (17, 3, 1, 1, 1), (23, 5, 2, 2, 1), (14, 2, 3, 1, 1), (40, 19, 1, 0, 1)]
    axes += [(20, 18, 1, 0, 1), (21, 3, 2, 1, 2), (30, 4, 2, 3, 3), (50, 3, 6, 0, 4), (40, 11, 1, 2, 2)]
    for case in judge.some(itertools.product(axes, axes)):
        image, kernel, strides, pads, dilations = (list(column) for column in zip(*case, strict=True))
        blocks = np.prod([(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in case])
        x = judge.marked(np.nan, 2, 2 * kernel[0] * kernel[1], blocks)
        x[1] = judge.uniform(*x.shape[1:])
        attributes = {"strides": strides, "pads": pads * 2, "dilations": dilations}
        ours, theirs = judge.run("Col2Im", [x], attributes, [np.array(image), np.array(kernel)])
        close(ours, theirs, case)
        close(ours, F.fold(torch.from_numpy(x), image, kernel, dilations, pads, strides).numpy(), case)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("scale", [1, 1 / 255, 3e37])
@pytest.mark.parametrize("size", [(9, 13), (2, 2), (1, 5)])
def test_a_picture_of_bytes_is_sampled_across_its_edges(judge, dtype, scale, size):
    """With no scale, the bytes are read in place. The largest makes infinities, which must stay inside."""
    picture = judge.uniform(1, *size, 3, high=255).astype(np.uint8).astype(dtype)
    # Every quarter of a pixel, from three pixels before the picture to three after it.
    y, x = ((np.arange(-12, 4 * side + 12) / 2 + 1) / side - 1 for side in size)
    grid = np.stack(np.meshgrid(x, y), -1)[None].astype(np.float32)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        g ({np.dtype(dtype).name}[1,{size[0]},{size[1]},3] picture, float[1,{len(y)},{len(x)},2] grid) => (y)
        <float scale = {{{scale}}}> {{
            planes = Transpose<perm = [0,3,1,2]>(picture)
            levels = Cast<to = 1>(planes)
            scaled = Mul(levels, scale)
            y = GridSample({"levels" if scale == 1 else "scaled"}, grid) }}""")
    ours = warpweld.compile(model, target=judge.target).run([picture, grid])["y"]
    planes = torch.from_numpy(picture).permute(0, 3, 1, 2).float() * scale
    theirs = F.grid_sample(planes, torch.from_numpy(grid), align_corners=False).numpy()
    for outside in (ours[:, :, :7], ours[:, :, -7:], ours[..., :7], ours[..., -7:]):
        assert not outside.any()
        assert not np.signbit(outside).any()
    if scale < 1:
        close(ours, theirs, size)
    if scale == 1:
        close(ours / 255, theirs / 255, size)
