"""The PyTorch functions, networks and inputs that the workloads are made of.

Weights are seeded and random, with batch-norm statistics fitted so that activations keep a trained
network's scale.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Instance = tuple[nn.Module, tuple[Tensor, ...]]


@dataclass(frozen=True)
class Workload:
    family: str  # one of report.FAMILIES
    build: Callable[[], Instance]
    dynamo: bool = False  # users bring files from both of PyTorch's exporters
    sparse: bool = False  # it reads only a little of its first input
    ties: float = 0.0  # the share of outputs that rounding may move to another pixel
    flops: int = 0  # of an operator whose products PyTorch does not count
    opencv: Callable[[], Callable[[Any], Any]] | None = None  # prepares OpenCV's call on one picture

    def instantiate(self) -> Instance:
        torch.manual_seed(0)
        module, inputs = self.build()
        return module.eval(), tuple(x.contiguous().clone() for x in inputs)


class Fn(nn.Module):
    def __init__(self, fn: Callable[..., Tensor], *modules: nn.Module) -> None:
        super().__init__()
        self.fn, self.parts = fn, nn.ModuleList(modules)

    def forward(self, *args: Tensor) -> Tensor:
        return self.fn(*self.parts, *args)


def smooth(n: int, c: int, *size: int, scale: float) -> Tensor:
    """A field that varies slowly, as optical flow and registration fields do."""
    coarse = torch.randn(n, c, *(max(2, s // 32) for s in size)) * scale
    return F.interpolate(coarse, size=size, mode="bilinear" if len(size) == 2 else "trilinear")


def warp(image: Tensor, flow: Tensor, padding: str = "border", mode: str = "bilinear") -> Tensor:
    h, w = int(image.shape[2]), int(image.shape[3])
    x = torch.linspace(-1, 1, w).view(1, 1, w) + flow[:, 0] * (2 / (w - 1))
    y = torch.linspace(-1, 1, h).view(1, h, 1) + flow[:, 1] * (2 / (h - 1))
    grid = torch.stack([x, y], -1)
    return F.grid_sample(image, grid, mode=mode, padding_mode=padding, align_corners=True)


def blend(a: Tensor, b: Tensor, flow: Tensor, mask: Tensor) -> Tensor:
    m = mask.sigmoid()
    return warp(a, flow[:, :2]) * m + warp(b, flow[:, 2:]) * (1 - m)


def preprocess(frame: Tensor, size: tuple[int, int] = (232, 412), mode: str = "bilinear") -> Tensor:
    x = F.interpolate(frame.permute(0, 3, 1, 2).float(), size=size, mode=mode, antialias=True)
    top, left = (size[0] - 224) // 2, (size[1] - 224) // 2
    mean = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
    std = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)
    return (x[:, :, top : top + 224, left : left + 224] / 255 - mean) / std


def deformable_attention(
    value: Tensor, at: Tensor, logits: Tensor, sides: tuple[int, ...] = (80, 40, 20)
) -> Tensor:
    """value [1, pixels, heads, depth]; at [1, queries, heads, levels, points, 2] in 0..1."""
    heads, depth, queries = int(value.shape[2]), int(value.shape[3]), int(at.shape[1])
    samples = []
    for i, (side, level) in enumerate(zip(sides, value.split([s * s for s in sides], 1), strict=True)):
        planes = level.flatten(2).transpose(1, 2).reshape(heads, depth, side, side)
        grid = (2 * at[:, :, :, i] - 1).transpose(1, 2).flatten(0, 1)
        samples.append(F.grid_sample(planes, grid, align_corners=False))
    weights = logits.softmax(-1).transpose(1, 2).reshape(heads, 1, queries, -1)
    summed = (torch.stack(samples, -2).flatten(-2) * weights).sum(-1)
    return summed.view(1, heads * depth, queries).transpose(1, 2)


def correlation_lookup(volume: Tensor, centre: Tensor, radius: int = 4) -> Tensor:
    steps = torch.arange(-radius, radius + 1, dtype=torch.float32)
    window = torch.stack(torch.meshgrid(steps, steps, indexing="ij"), -1)
    extent = torch.tensor([int(volume.shape[3]) - 1.0, int(volume.shape[2]) - 1.0])
    return F.grid_sample(volume, 2 * (centre + window) / extent - 1, align_corners=True)


def masked_sum(*x: Tensor) -> Tensor:
    """The 16-input equal / logical_and / where / mul / add chain of bilinear sampling."""
    left, right, top, bottom = (x[i] == x[i + 1] for i in (0, 2, 4, 6))
    masks = (left & top, right & top, left & bottom, right & bottom)
    a, b, c, d = (torch.where(m, x[8 + i], 0.0) * x[12 + i] for i, m in enumerate(masks))
    return a + b + c + d


def conv(cin: int, cout: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(cin, cout, 3, stride, 1), nn.PReLU(cout))


class Interpolator(nn.Module):
    """Coarse-to-fine frame interpolation: convolutions between resizes and warps."""

    def __init__(self, warp: Callable[[Tensor, Tensor], Tensor] = warp) -> None:
        super().__init__()
        self.warp = warp
        self.stages = nn.ModuleList(
            nn.Sequential(
                conv(11, c // 2, 2),
                conv(c // 2, c, 2),
                *(conv(c, c) for _ in range(4)),
                nn.ConvTranspose2d(c, 5, 4, 2, 1),
            )
            for c in (96, 64, 48)
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        state, wa, wb = a.new_zeros(a.shape[0], 5, *a.shape[2:]), a, b
        for stage, scale in zip(self.stages, (4, 2, 1), strict=True):
            x = F.interpolate(torch.cat([wa, wb, state], 1), scale_factor=1 / scale, mode="bilinear")
            step = F.interpolate(stage(x), scale_factor=2.0 * scale, mode="bilinear")
            state = state + step * (8 * scale)
            wa, wb = self.warp(a, state[:, :2]), self.warp(b, state[:, 2:4])
        m = state[:, 4:].sigmoid()
        return wa * m + wb * (1 - m)


class UNet3d(nn.Module):
    """A U-Net for volumes, as medical imaging uses: strided and transposed convs with instance norms."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), classes: int = 2) -> None:
        super().__init__()

        def unit(layer: nn.Conv3d | nn.ConvTranspose3d) -> nn.Module:
            return nn.Sequential(layer, nn.InstanceNorm3d(layer.out_channels), nn.PReLU())

        def plain(cin: int, cout: int, stride: int = 1) -> nn.Module:
            return unit(nn.Conv3d(cin, cout, 3, stride, 1))

        self.down = nn.ModuleList(
            nn.Sequential(plain(cin, cout, 2), plain(cout, cout)) for cin, cout in pairwise((1, *widths))
        )
        self.bottom = plain(widths[-1], widths[-1])
        self.up = nn.ModuleList(
            nn.Sequential(unit(nn.ConvTranspose3d(2 * cin, cout, 3, 2, 1, 1)), nn.Conv3d(cout, cout, 3, 1, 1))
            for cin, cout in pairwise((*widths[::-1], classes))
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            skips.append(x := level(x))
        x = self.bottom(x)
        for level in self.up:
            x = level(torch.cat([skips.pop(), x], 1))
        return x


def network(net: nn.Module, *inputs: Tensor) -> Instance:
    """Fits batch-norm statistics, and gives zero-initialised heads and scales real values."""
    with torch.no_grad():
        for p in net.parameters():
            if p.abs().max() < 1e-5:
                p.normal_(0, 0.05)
        for m in net.modules():
            if isinstance(m, nn.BatchNorm2d):
                m.momentum = None
        net.train()(*(torch.cat([x, torch.randn_like(x), torch.randn_like(x)]) for x in inputs))
    return net.eval(), inputs


def image(h: int, w: int) -> Tensor:
    return smooth(1, 3, h, w, scale=1.0) + 0.1 * torch.randn(1, 3, h, w)


def up(x: Tensor, mode: str) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode=mode)
