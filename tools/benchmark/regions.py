"""DeformConv and RoiAlign, with torchvision's operators as PyTorch's."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torchvision import ops

from benchmark.graphs import Fn, Instance, Workload, smooth


class DeformConv(torch.autograd.Function):
    """A 3x3 deformable conv with a mask, which is exported as ONNX's own operator."""

    @staticmethod
    def forward(_context: Any, x: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, *rest: int) -> Tensor:
        return ops.deform_conv2d(x, offset, weight, stride=rest[0], padding=1, mask=mask)

    @staticmethod
    def symbolic(graph: Any, x: Any, weight: Any, offset: Any, mask: Any, *rest: int) -> Any:
        stride, groups, offset_groups = rest
        no_bias = graph.op("prim::Constant")
        no_bias.setType(torch.OptionalType.ofTensor())
        return graph.op(
            "DeformConv", x, weight, offset, no_bias, mask,
            pads_i=[1] * 4, strides_i=[stride] * 2, group_i=groups, offset_group_i=offset_groups,
        )  # fmt: skip


def deform_conv(channels: int, side: int, offset_groups: int, groups: int = 1, stride: int = 1) -> Workload:
    def graph(conv: nn.Conv2d, x: Tensor, offset: Tensor, mask: Tensor) -> Tensor:
        return DeformConv.apply(x, conv.weight, offset, mask, stride, groups, offset_groups)

    def build() -> Instance:
        conv, out = nn.Conv2d(channels, channels, 3, groups=groups, bias=False), side // stride
        offset = smooth(1, 18 * offset_groups, out, out, scale=2)
        mask = torch.rand(1, 9 * offset_groups, out, out)
        return Fn(graph, conv), (torch.randn(1, channels, side, side), offset, mask)

    return Workload("deform", build, flops=2 * 9 * channels * channels // groups * (side // stride) ** 2)


def roi_align(shape: tuple[int, int, int], boxes: int, bins: int, ratio: int) -> Workload:
    def graph(x: Tensor, regions: Tensor) -> Tensor:
        return ops.roi_align(x, regions, bins, sampling_ratio=ratio, aligned=True)

    def build() -> Instance:
        extent = torch.tensor(shape[:0:-1])
        size = extent * (0.05 + 0.3 * torch.rand(boxes, 2))
        corner = (extent - size) * torch.rand(boxes, 2)
        return Fn(graph), (
            torch.randn(1, *shape),
            torch.cat([torch.zeros(boxes, 1), corner, corner + size], 1),
        )

    return Workload("roi", build)


REGIONS: dict[str, Workload] = {
    "deform_conv": deform_conv(64, 96, offset_groups=8),
    "deform_conv_wide": deform_conv(256, 40, offset_groups=1),
    "deform_conv_grouped": deform_conv(128, 80, offset_groups=2, groups=4, stride=2),
    "roi_align": roi_align((256, 50, 68), boxes=300, bins=7, ratio=2),
    "roi_align_adaptive": roi_align((256, 100, 136), boxes=100, bins=14, ratio=0),
}
