"""The plug-ins of MMCV, MMDeploy and TensorRT, against PyTorch and torchvision."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from node_cases import Case, Draws, check_on_cpu, check_on_gpu, stored
from torchvision import ops

import warpweld

draw = Draws(3)
normal, between, T = draw.normal, draw.between, torch.from_numpy


def plugin(operator, *inputs, expected, **attributes):
    return Case(operator, *inputs, expected=[np.asarray(x) for x in expected], version=11, **attributes)


def sampler_cases():
    x, grid = normal(2, 3, 5, 6), between(-1.3, 1.3, 2, 3, 4, 2)
    for number, (mode, padding) in enumerate(
        [("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection")]
    ):
        y = F.grid_sample(T(x), T(grid), mode, padding, number == 1)
        yield plugin(
            "mmdeploy.grid_sampler",
            x,
            grid,
            interpolation_mode=number,
            padding_mode=number,
            align_corners=int(number == 1),
            expected=[y],
        )
    x, grid = normal(1, 2, 3, 4, 5), between(-1.2, 1.2, 1, 2, 3, 4, 3)
    yield plugin(
        "GridSample3D", x, grid, namespace="", expected=[F.grid_sample(T(x), T(grid), align_corners=False)]
    )
    y = F.grid_sample(T(x), T(grid), padding_mode="border", align_corners=True)
    yield plugin("GridSample3D", x, grid, mode="linear", padding_mode="border", align_corners=1, expected=[y])


def convolution_cases():
    x, w, b = normal(1, 4, 5, 6), draw.weights(6, 2, 3, 3), draw.weights(6)
    offset, mask = normal(1, 36, 3, 2), between(0, 1, 1, 18, 3, 2)
    window = {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}
    y = ops.deform_conv2d(T(x), T(offset), T(w.value), T(b.value), mask=T(mask), **window)
    yield plugin(
        "mmcv.MMCVModulatedDeformConv2d",
        x,
        offset,
        mask,
        w,
        b,
        groups=2,
        deform_groups=2,
        expected=[y],
        **window,
    )
    yield plugin(
        "ModulatedDeformConv2d", x, offset, mask, w, b, group=2, deformable_group=2, expected=[y], **window
    )
    y = ops.deform_conv2d(T(x), T(offset), T(w.value), **window)
    yield plugin(
        "mmdeploy.MMCVDeformConv2d",
        x,
        offset,
        w,
        groups=2,
        deform_groups=2,
        expected=[y],
        **window | {"padding": [1, 1, 0, 0]},
    )


def attention_cases():
    sizes, value = [[4, 5], [2, 3]], normal(2, 26, 2, 4)
    points, shares = between(-0.1, 1.1, 2, 3, 2, 2, 5, 2), between(0, 0.25, 2, 3, 2, 2, 5)
    y = np.zeros((2, 3, 2, 4), np.float32)
    for level, head in np.ndindex(2, 2):
        image = T(np.split(value, [20], 1)[level][:, :, head]).mT.unflatten(2, sizes[level])
        taps = F.grid_sample(image, T(points[:, :, head, level]) * 2 - 1, align_corners=False)
        y[:, :, head] += np.einsum("ndqp,nqp->nqd", taps.numpy(), shares[:, :, head, level])
    levels = stored(sizes, np.int32), stored([0, 20], np.int32)
    yield plugin("nvidia.MultiscaleDeformableAttnPlugin_TRT", value, *levels, points, shares, expected=[y])
    yield plugin(
        "mmdeploy.MMCVMultiScaleDeformableAttention",
        value,
        np.array(sizes),
        np.array([0, 20]),
        points,
        shares,
        im2col_step=64,
        expected=[y.reshape(2, 3, 8)],
    )


def region_cases():
    x, bins = normal(2, 3, 16, 20), {"output_height": 2, "output_width": 3}
    rois = np.array([[1, 2, 3, 9, 8.5], [0, 4.2, 1, 30, 27], [1, 20, 11, 36, 24.4]], np.float32)
    for aligned in (0, 1):
        y = ops.roi_align(T(x), T(rois), (2, 3), 0.5, 0, aligned == 1)
        yield plugin(
            "mmcv.MMCVRoiAlign", x, rois, aligned=aligned, spatial_scale=0.5, mode="avg", expected=[y], **bins
        )
    samples = ops.roi_align(T(x), T(rois), (4, 6), 0.5, 1, True)
    yield plugin(
        "mmdeploy.MMCVRoIAlign",
        x,
        rois,
        spatial_scale=0.5,
        sampling_ratio=2,
        mode="max",
        expected=[F.max_pool2d(samples, 2)],
        **bins,
    )
    pyramid = [x, normal(2, 3, 8, 10), normal(2, 3, 4, 5)]
    y = torch.cat(
        [
            ops.roi_align(T(pyramid[level]), T(roi[None]), (2, 3), 0.5 ** (level + 1), 0, True)
            for roi, level in zip(rois, [0, 2, 1], strict=True)
        ]
    )
    yield plugin(
        "mmdeploy.MMCVMultiLevelRoiAlign",
        rois,
        *pyramid,
        featmap_strides=[2.0, 4.0, 8.0],
        finest_scale=6,
        roi_scale_factor=-1.0,
        pool_mode=1,
        sampling_ratio=0,
        aligned=1,
        expected=[y],
        **bins,
    )


def detections(corners, scores, most, agnostic):
    """`corners` has a box for each score. Those under 0.5 are dropped, and an overlap over 0.3 suppresses."""
    count, found = np.zeros((len(scores), 1), np.int32), np.zeros((len(scores), most, 4), np.float32)
    best, labels = np.zeros((len(scores), most), np.float32), np.zeros((len(scores), most), np.int32)
    for i in range(len(scores)):
        box, label = np.nonzero(scores[i] >= 0.5)
        boxes, score = corners[i, box, label], scores[i, box, label]
        keep = ops.batched_nms(T(boxes), T(score), T(label * (not agnostic)), 0.3)[:most].numpy()
        count[i] = n = len(keep)
        found[i, :n], best[i, :n], labels[i, :n] = boxes[keep], score[keep], label[keep]
    return [count, found, best, labels]


def suppression_cases():
    def nms(*inputs, corners, scores, most=8, **attributes):
        corners = np.broadcast_to(np.asarray(corners).reshape(2, 12, -1, 4), (2, 12, 3, 4))
        expected = detections(corners, scores, most, attributes.get("class_agnostic"))
        return plugin(
            "TRT.EfficientNMS_TRT",
            *inputs,
            score_threshold=0.5,
            iou_threshold=0.3,
            max_output_boxes=most,
            plugin_version="1",
            expected=expected,
            **attributes,
        )

    centred, scores = between(4, 12, 2, 12, 3, 4), between(0, 1, 2, 12, 3)
    corners = ops.box_convert(T(centred), "cxcywh", "xyxy").numpy()
    for agnostic, most in itertools.product((0, 1), (4, 40)):
        yield nms(
            centred[:, :, 0],
            scores,
            corners=corners[:, :, 0],
            scores=scores,
            most=most,
            box_coding=1,
            class_agnostic=agnostic,
        )
    logits = normal(2, 12, 3)
    yield nms(
        corners,
        logits,
        corners=corners,
        scores=T(logits).sigmoid().numpy() * np.float32([1, 0, 1]),
        score_activation=1,
        background_class=1,
    )
    anchors, change = centred[:1, :, 0], normal(2, 12, 4) / 4
    decoded = np.concatenate(
        [change[..., :2] * anchors[..., 2:] + anchors[..., :2], np.exp(change[..., 2:]) * anchors[..., 2:]], 2
    )
    yield nms(
        change,
        scores,
        stored(anchors),
        corners=ops.box_convert(T(decoded), "cxcywh", "xyxy"),
        scores=scores,
        box_coding=1,
    )


CASES = [*sampler_cases(), *convolution_cases(), *attention_cases(), *region_cases(), *suppression_cases()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
def test_a_plugin_gives_the_expected_values(case):
    check_on_cpu(case)


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_the_plugins_on_an_emulated_gpu(target):
    check_on_gpu(CASES, target)


def test_an_unknown_attribute_of_a_plugin_is_refused_by_name():
    case = Case("mmdeploy.grid_sampler", normal(1, 1, 2, 2), normal(1, 1, 1, 2), antialias=1)
    with pytest.raises(warpweld.Error, match='no attribute "antialias"'):
        warpweld.compile(case.model())
