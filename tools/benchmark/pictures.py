"""Resizes and warps of 8-bit pictures with their channels last, each with OpenCV's call for the same job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.graphs import Fn, Instance, Workload, smooth

Size = tuple[int, int]
HD, FULL_HD = (720, 1280), (1080, 1920)
# OpenCV has no antialiased linear filter, and its users take INTER_AREA.
FILTERS = {
    "nearest-exact": cv2.INTER_NEAREST_EXACT,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "antialiased": cv2.INTER_AREA,
}


def picture(size: Size, channels: int) -> Tensor:
    """Smooth shapes under a little noise, so that filters of about the same width give about the same."""
    levels = 128 + smooth(1, channels, *size, scale=60) + 4 * torch.randn(1, channels, *size)
    return levels.clamp(0, 255).permute(0, 2, 3, 1).to(torch.uint8)


def on_pictures(fn: Callable[..., Tensor]) -> Fn:
    """From 8-bit [1, H, W, C] to the same, as OpenCV's functions go."""

    def graph(x: Tensor, *rest: Tensor) -> Tensor:
        y = fn(x.permute(0, 3, 1, 2).float(), *rest)
        return y.round().clamp(0, 255).permute(0, 2, 3, 1).to(torch.uint8).contiguous()

    return Fn(graph)


def resize(source: Size, size: Size, mode: str, channels: int = 3) -> Workload:
    antialias = mode == "antialiased"

    def graph(x: Tensor) -> Tensor:
        return F.interpolate(x, size, mode="bilinear" if antialias else mode, antialias=antialias)

    return Workload(
        "picture",
        lambda: (on_pictures(graph), (picture(source, channels),)),
        dynamo=mode in ("antialiased", "nearest-exact"),
        sparse=not antialias and source[0] > 2 * size[0],
        # The exported file differs from PyTorch at the borders.
        ties=0.01 if antialias else 0,
        opencv=lambda: lambda x: cv2.resize(x, size[::-1], interpolation=FILTERS[mode]),
    )


def remap(size: Size, channels: int = 3) -> Workload:
    def build() -> Instance:
        grid = F.affine_grid(torch.eye(2, 3)[None], [1, 1, *size], align_corners=True)
        grid = grid + smooth(1, 2, *size, scale=0.01).permute(0, 2, 3, 1)
        graph = on_pictures(lambda x, at: F.grid_sample(x, at, align_corners=True))
        return graph, (picture(size, channels), grid)

    def opencv() -> Callable[[Any], Any]:
        grid = workload.instantiate()[1][1][0].numpy()
        pixels = ((grid + 1) / 2 * (np.array(size[::-1]) - 1)).astype(np.float32)
        x, y = (np.ascontiguousarray(pixels[..., axis]) for axis in (0, 1))
        return lambda image: cv2.remap(image, x, y, cv2.INTER_LINEAR)

    workload = Workload("picture", build, opencv=opencv)
    return workload


def warp(size: Size, rows: list[list[float]], channels: int = 3) -> Workload:
    """`rows` is an affine or a perspective matrix from the result's grid coordinates to the picture's."""

    def affine(x: Tensor, matrix: Tensor) -> Tensor:
        return F.grid_sample(x, F.affine_grid(matrix, [1, 1, *size], align_corners=True), align_corners=True)

    def perspective(x: Tensor, matrix: Tensor) -> Tensor:
        u, v = torch.linspace(-1, 1, size[1]).view(1, 1, -1), torch.linspace(-1, 1, size[0]).view(1, -1, 1)
        across, down, depth = (row[0] * u + row[1] * v + row[2] for row in matrix[0])
        return F.grid_sample(x, torch.stack([across / depth, down / depth], -1), align_corners=True)

    def opencv() -> Callable[[Any], Any]:
        down, across = ((side - 1) / 2 for side in size)
        to_pixels = np.array([[across, 0, across], [0, down, down], [0, 0, 1]])
        matrix = (to_pixels @ np.array([*rows, [0, 0, 1]][:3]) @ np.linalg.inv(to_pixels))[: len(rows)]
        function = cv2.warpAffine if len(rows) == 2 else cv2.warpPerspective
        return lambda x: function(x, matrix, size[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    graph = affine if len(rows) == 2 else perspective
    return Workload(
        "picture",
        lambda: (on_pictures(graph), (picture(size, channels), torch.tensor([rows]))),
        opencv=opencv,
    )


TURN = [[0.9, -0.15, 0.02], [0.45, 0.9, -0.03]]
TILT = [[0.9, 0.1, 0.0], [-0.05, 0.85, 0.05], [0.1, -0.15, 1.0]]
PICTURES: dict[str, Workload] = {
    "shrink_linear": resize(FULL_HD, (360, 640), "bilinear"),
    "enlarge_linear": resize(HD, FULL_HD, "bilinear"),
    "enlarge_cubic": resize(HD, FULL_HD, "bicubic"),
    "remap": remap(FULL_HD),
    "enlarge_nearest": resize((481, 641), (1001, 1333), "nearest-exact"),
    "shrink_linear_odd": resize(FULL_HD, (416, 736), "bilinear"),
    "shrink_antialiased": resize(FULL_HD, (416, 736), "antialiased"),
    "shrink_linear_grey": resize(FULL_HD, (608, 1088), "bilinear", channels=1),
    "enlarge_linear_grey": resize(HD, FULL_HD, "bilinear", channels=1),
    "enlarge_linear_rgba": resize(HD, FULL_HD, "bilinear", channels=4),
    "remap_grey": remap(FULL_HD, channels=1),
    "remap_rgba": remap(FULL_HD, channels=4),
    "warp_affine": warp(FULL_HD, TURN),
    "warp_perspective": warp(FULL_HD, TILT),
}
