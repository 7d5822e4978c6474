"""The 18 workloads of the headline figures. Each stands for a kind of model."""

import torch
import torch.nn.functional as F
from torchvision import models

from benchmark.graphs import (
    Fn,
    Interpolator,
    Workload,
    blend,
    correlation_lookup,
    deformable_attention,
    image,
    masked_sum,
    network,
    preprocess,
    smooth,
    up,
    warp,
)

r = torch.rand
SUITE: dict[str, Workload] = {
    "warp_blend_1080p": Workload("sampling", lambda: (Fn(blend), (
        r(1, 3, 1080, 1920), r(1, 3, 1080, 1920), smooth(1, 4, 1080, 1920, scale=6), r(1, 1, 1080, 1920)))),
    "warp_features": Workload("sampling", lambda: (Fn(lambda x, f: warp(x, f, "zeros")), (
        r(1, 64, 128, 224), smooth(1, 2, 128, 224, scale=3)))),
    "warp_bicubic": Workload("sampling", lambda: (Fn(lambda x, f: warp(x, f, "reflection", "bicubic")), (
        r(1, 3, 720, 1280), smooth(1, 2, 720, 1280, scale=6)))),
    "warp_volume": Workload("sampling", lambda: (
        Fn(lambda x, g: F.grid_sample(x, g, align_corners=False)), (
        r(1, 32, 16, 64, 64),
        F.affine_grid(torch.eye(3, 4)[None], [1, 1, 16, 64, 64], align_corners=False)
        + smooth(1, 3, 16, 64, 64, scale=0.05).permute(0, 2, 3, 4, 1).contiguous()))),
    "deformable_attention": Workload("sampling", lambda: (Fn(deformable_attention), (
        r(1, 8400, 8, 32), r(1, 900, 8, 3, 4, 2), r(1, 900, 8, 12)))),
    "correlation_lookup": Workload("sampling", lambda: (Fn(correlation_lookup), (
        r(2852, 1, 46, 62), r(2852, 1, 1, 2) * torch.tensor([61.0, 45.0]))), sparse=True),
    "preprocess_1080p": Workload("sampling", lambda: (Fn(preprocess), (
        torch.randint(0, 256, (1, 1080, 1920, 3), dtype=torch.uint8),)), dynamo=True),
    "upsample_bicubic": Workload("sampling", lambda: (Fn(lambda x: up(x, "bicubic").clamp(0, 1)), (
        r(1, 3, 540, 960),))),
    "pyramid_merge": Workload("sampling", lambda: (Fn(lambda lo, hi: (up(lo, "bilinear") + hi).relu()), (
        r(1, 128, 64, 64), r(1, 128, 128, 128) - 1))),
    "masked_sum": Workload("pointwise", lambda: (Fn(masked_sum), (
        *(r(1, 512, 512).round() for _ in range(8)), *(r(1, 512, 512) for _ in range(8))))),
    "gated_update": Workload("pointwise", lambda: (
        Fn(lambda h, z, q: (1 - z.sigmoid()) * h + z.sigmoid() * q.tanh()),
        tuple(r(3, 1, 128, 96, 128) * 4 - 2))),
    "resnet50": Workload("model", lambda: network(models.resnet50(), image(224, 224))),
    "mobilenet_v3": Workload("model", lambda: network(models.mobilenet_v3_large(), image(224, 224))),
    "convnext_tiny": Workload("model", lambda: network(models.convnext_tiny(), image(224, 224))),
    "vit_b_32": Workload("model", lambda: network(models.vit_b_32(), image(224, 224))),
    "lraspp": Workload("model", lambda: network(Fn(
        lambda net, x: net(x)["out"], models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)),
        image(512, 512))),
    "raft_small": Workload("model", lambda: network(Fn(
        lambda net, a, b: net(a, b, num_flow_updates=6)[-1], models.optical_flow.raft_small()),
        image(256, 448), image(256, 448))),
    "interpolator": Workload("model", lambda: network(Interpolator(), image(384, 640), image(384, 640))),
}  # fmt: skip
