"""Shapes, modes and networks outside the suite, which show whether its results hold in general."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision import models

from benchmark.graphs import Fn, Instance, UNet3d, Workload, image, network, smooth

Shape = tuple[int, ...]


def rotation(shape: Shape, degrees: float) -> Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    theta = torch.eye(len(shape) - 2, len(shape) - 1)
    theta[:2, :2] = torch.tensor([[cos, -sin], [sin, cos]])
    return F.affine_grid(theta.expand(shape[0], -1, -1), list(shape), align_corners=False)


def flow(shape: Shape) -> Tensor:
    return rotation(shape, 0) + smooth(shape[0], len(shape) - 2, *shape[2:], scale=0.02).movedim(1, -1)


def scattered(shape: Shape) -> Tensor:
    return torch.rand(shape[0], *shape[2:], len(shape) - 2) * 2.1 - 1.05


def sample(
    shape: Shape, grid: Callable[[Shape], Tensor] = flow, mode: str = "bilinear", padding: str = "zeros"
) -> Workload:
    def graph(x: Tensor, at: Tensor) -> Tensor:
        return F.grid_sample(x, at, mode=mode, padding_mode=padding, align_corners=False)

    ties = 1e-3 if mode == "nearest" else 0.0
    return Workload("sampling", lambda: (Fn(graph), (torch.rand(shape), grid(shape))), ties=ties)


def resize(shape: Shape, size: Shape, mode: str, corners: bool | None = None) -> Workload:
    def graph(x: Tensor) -> Tensor:
        return F.interpolate(x, size=size, mode=mode, align_corners=corners)

    skips_rows = shape[2] > 2 * size[0]
    return Workload("sampling", lambda: (Fn(graph), (torch.rand(shape),)), sparse=skips_rows)


def shrink(shape: Shape, size: Shape, mode: str) -> Workload:
    """Cropped, because the exported file differs from PyTorch at the borders."""

    def graph(x: Tensor) -> Tensor:
        return F.interpolate(x, size=size, mode=mode, antialias=True)[:, :, 3:-3, 3:-3]

    return Workload("sampling", lambda: (Fn(graph), (torch.rand(shape),)), dynamo=True)


def pointwise(graph: Callable[..., Tensor], *shapes: Shape) -> Workload:
    return Workload("pointwise", lambda: (Fn(graph), tuple(torch.randn(shape) for shape in shapes)))


def classifier(name: str, batch: int = 1) -> Workload:
    def build() -> Instance:
        return network(models.get_model(name), torch.cat([image(224, 224) for _ in range(batch)]))

    return Workload("model", build)


SWEEP: dict[str, Workload] = {
    "sample_1_channel": sample((1, 1, 1023, 1021)),
    "sample_2_channels_batch_4": sample((4, 2, 255, 333), padding="border"),
    "sample_17_channels": sample((1, 17, 181, 243), padding="reflection"),
    "sample_256_channels": sample((1, 256, 48, 64)),
    "sample_tiny_batch_512": sample((512, 1, 28, 28)),
    "sample_nearest": sample((1, 3, 719, 1279), mode="nearest"),
    "sample_cubic_32_channels": sample((1, 32, 120, 161), mode="bicubic"),
    "sample_rotate_30": sample((1, 3, 1000, 1000), lambda shape: rotation(shape, 30)),
    "sample_rotate_90": sample((1, 16, 384, 384), lambda shape: rotation(shape, 90), padding="border"),
    "sample_random_3_channels": sample((1, 3, 512, 512), scattered),
    "sample_random_64_channels": sample((2, 64, 96, 96), scattered),
    "sample_volume_1_channel": sample((1, 1, 95, 97, 99), padding="border"),
    "resize_nearest_2x": resize((1, 128, 80, 80), (160, 160), "nearest"),
    "resize_linear_8x": resize((1, 21, 65, 65), (513, 513), "bilinear", corners=True),
    "resize_linear_odd": resize((2, 3, 481, 641), (701, 933), "bilinear"),
    "resize_linear_down": resize((1, 3, 1080, 1920), (384, 640), "bilinear"),
    "resize_small_planes": resize((8, 256, 7, 7), (14, 14), "bilinear"),
    "resize_cubic_odd": resize((1, 16, 101, 103), (257, 263), "bicubic"),
    "resize_volume": resize((1, 8, 32, 48, 48), (64, 96, 96), "trilinear"),
    "resize_antialias_linear": shrink((4, 3, 500, 375), (224, 168), "bilinear"),
    "resize_antialias_cubic": shrink((1, 3, 1201, 1601), (301, 401), "bicubic"),
    "gelu_with_bias": pointwise(lambda x, bias: F.gelu(x + bias), (1, 197, 3072), (3072,)),
    "channel_gate": pointwise(lambda x, gate: F.silu(x) * gate.sigmoid(), (2, 96, 57, 57), (2, 96, 1, 1)),
    "softmax": pointwise(lambda x: (x * 0.125).softmax(-1), (12, 197, 197)),
    "softmax_over_channels": pointwise(lambda x: x.softmax(1), (1, 21, 256, 256)),
    "softmax_short_rows": pointwise(lambda x: x.softmax(-1), (4, 900, 8, 12)),
    "layer_norm": pointwise(lambda x, y: F.layer_norm(x + y, (768,)), (4, 197, 768), (4, 197, 768)),
    "resnet18": classifier("resnet18"),
    "resnext50": classifier("resnext50_32x4d"),
    "mobilenet_v2": classifier("mobilenet_v2"),
    "efficientnet_b0": classifier("efficientnet_b0"),
    "regnet_y_800mf": classifier("regnet_y_800mf"),
    "shufflenet_v2": classifier("shufflenet_v2_x1_0"),
    "squeezenet": classifier("squeezenet1_1"),
    "densenet121": classifier("densenet121"),
    "swin_t": classifier("swin_t"),
    "resnet50_batch_8": classifier("resnet50", 8),
    "mobilenet_v3_batch_8": classifier("mobilenet_v3_large", 8),
    "unet_3d": Workload("model", lambda: (UNet3d(), (torch.randn(1, 1, 96, 96, 96),))),
}
