"""The real models, each with inputs of two different shapes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from PIL import Image
from torch import Tensor, nn
from torchvision.models import detection

from benchmark.graphs import Fn, Interpolator, network

PHOTO = Path(__file__).resolve().parents[2] / "examples/demo/photo.jpg"
Inputs = tuple[Tensor, ...]


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    inputs: Callable[[], list[Inputs]]
    # The symbolic axes of the first input, and of the later ones where those differ.
    axes: dict[int, str]
    later_axes: tuple[dict[int, str], ...] = ()


def photo(batch: int, height: int, width: int) -> Tensor:
    """From 0 to 1. Each picture of the batch is shifted further."""
    pixels = torch.from_numpy(np.array(Image.open(PHOTO))).permute(2, 0, 1)[None] / 255
    resized = F.interpolate(pixels, (height, width), mode="bilinear", antialias=True)
    return torch.cat([resized.roll(37 * i, -1) for i in range(batch)]).contiguous()


def photos(*shapes: tuple[int, int, int]) -> Callable[[], list[Inputs]]:
    return lambda: [((photo(*shape) - 0.45) / 0.225,) for shape in shapes]


def pick(result: Any, names: tuple[str, ...]) -> Any:
    return tuple(result[name] for name in names)


def fields(net: nn.Module, *names: str) -> nn.Module:
    return Fn(lambda net, x: pick(net(x), names), net)


def fit_norms(net: nn.Module, run: Callable[[], object]) -> None:
    """Gives random weights the activations' scale of a trained network."""
    net.eval()
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            module.train()
    with torch.no_grad():
        run()
    net.eval()


def detector(net: nn.Module, *names: str) -> nn.Module:
    fit_norms(net, lambda: net(list(photo(4, 240, 320))))
    return Fn(lambda net, x: pick(net([x])[0], names), net)


def mask_rcnn() -> nn.Module:
    net = detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, min_size=480, max_size=640, box_score_thresh=0.02
    )
    return detector(net, "boxes", "labels", "scores", "masks")


def ssdlite() -> nn.Module:
    return detector(
        detection.ssdlite320_mobilenet_v3_large(weights_backbone=None), "boxes", "labels", "scores"
    )


def rt_detr() -> nn.Module:
    backbone = transformers.RTDetrResNetConfig(
        depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone, encoder_in_channels=[128, 256, 512], hidden_expansion=0.5, decoder_layers=3,
        num_labels=80, freeze_backbone_batch_norms=False,
    )  # fmt: skip
    net = transformers.RTDetrForObjectDetection(config)
    fit_norms(net, lambda: net(photo(2, 320, 320)))
    return fields(net, "logits", "pred_boxes")


def moving_warp(image: Tensor, flow: Tensor) -> Tensor:
    height, width = image.shape[2:]
    x = (torch.arange(width).to(flow.dtype).view(1, 1, -1) + flow[:, 0]) * 2 / (width - 1) - 1
    y = (torch.arange(height).to(flow.dtype).view(1, -1, 1) + flow[:, 1]) * 2 / (height - 1) - 1
    return F.grid_sample(image, torch.stack([x, y], -1), padding_mode="border", align_corners=True)


def interpolator() -> nn.Module:
    return network(Interpolator(moving_warp), photo(1, 128, 128), photo(1, 128, 128))[0].half()


def frames(*shapes: tuple[int, int]) -> Callable[[], list[Inputs]]:
    return lambda: [tuple(photo(2, *shape).half().split(1)) for shape in shapes]


def whisper() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").eval()


def spectrograms(batch: int) -> Tensor:
    """Of rising tones, padded to Whisper's 30 seconds."""
    time = np.arange(80_000) / 16_000
    sounds = [np.sin(2 * np.pi * (100 + 70 * i) * time * (1 + time)) for i in range(batch)]
    extractor = transformers.WhisperFeatureExtractor()
    return extractor(sounds, sampling_rate=16_000, return_tensors="pt").input_features


def next_tokens(net: Any, ids: Tensor, sound: Tensor) -> Tensor:
    mask = torch.ones_like(ids)
    return net(
        encoder_outputs=(sound,), decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False
    ).logits


def transcripts(*shapes: tuple[int, int]) -> list[Inputs]:
    with torch.no_grad():
        sound = whisper().model.encoder(spectrograms(2)).last_hidden_state
    return [(torch.randint(50_000, (batch, length)), sound[:batch]) for batch, length in shapes]


IMAGES = {0: "batch", 2: "height", 3: "width"}
NETWORKS = {
    "dinov2": Network(
        lambda: fields(transformers.AutoModel.from_pretrained("facebook/dinov2-small"), "last_hidden_state"),
        photos((2, 224, 280), (1, 336, 252)), IMAGES),
    "detr": Network(
        lambda: fields(transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"),
                       "logits", "pred_boxes"),
        photos((2, 320, 416), (1, 480, 640)), IMAGES),
    "rt_detr": Network(rt_detr, photos((2, 320, 384), (1, 640, 640)), IMAGES),
    "ssdlite": Network(
        ssdlite, lambda: [(photo(1, 300, 400)[0],), (photo(1, 480, 360)[0],)], {1: "height", 2: "width"}),
    "mask_rcnn": Network(
        mask_rcnn, lambda: [(photo(1, 300, 400)[0],), (photo(1, 480, 360)[0],)], {1: "height", 2: "width"}),
    "interpolator_f16": Network(interpolator, frames((256, 320), (384, 640)), {2: "height", 3: "width"}),
    "whisper_encoder": Network(
        lambda: fields(whisper().model.encoder, "last_hidden_state"),
        lambda: [(spectrograms(2),), (spectrograms(1),)], {0: "batch"}),
    "whisper_decoder": Network(
        lambda: Fn(next_tokens, whisper()), lambda: transcripts((2, 5), (1, 40)),
        {0: "batch", 1: "tokens"}, ({0: "batch"},)),
}  # fmt: skip
