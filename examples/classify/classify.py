"""Classifies a photo with a pretrained ResNet-50, in Warpweld and in PyTorch, and compares the top five.

The resize, crop and normalisation are exported with the network, so the model takes the photo's own bytes.
Warpweld decodes the file to interleaved uint8 pixels, and reads them in place as a strided NCHW view.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parents[2]


class Classifier(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.network = timm.create_model(name, pretrained=True)
        self.config = timm.data.resolve_model_data_config(self.network)

    def forward(self, photo: Tensor) -> Tensor:
        side = self.config["input_size"][-1]
        scale = side / self.config["crop_pct"] / min(photo.shape[2:])
        height, width = (round(extent * scale) for extent in photo.shape[2:])
        small = F.interpolate(photo.float(), size=(height, width), mode="bicubic", antialias=True)
        top, left = (height - side) // 2, (width - side) // 2
        crop = small[:, :, top : top + side, left : left + side] / 255
        mean, std = (torch.tensor(self.config[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        return self.network((crop - mean) / std).softmax(-1)


def run_warpweld(warpweld: Path, model: nn.Module, example: Tensor, photo: Path) -> Tensor:
    with tempfile.TemporaryDirectory() as folder:
        exported, result = Path(folder, "classifier.onnx"), Path(folder, "probabilities.npy")
        torch.onnx.export(model, (example,), exported, input_names=["photo"], dynamo=True, verbose=False)
        status = subprocess.run([warpweld, "run", exported, "-i", f"photo={photo}", "-o", result]).returncode
        if status != 0:
            sys.exit(status)
        return torch.from_numpy(np.load(result))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, default=ROOT / "examples/demo/photo.jpg")
    parser.add_argument("--warpweld", type=Path, default=ROOT / "build/bin/warpweld")
    options = parser.parse_args()
    if not options.warpweld.is_file():
        parser.error(f"{options.warpweld} does not exist: run ./dev build")
    try:
        pixels = np.array(ImageOps.exif_transpose(Image.open(options.photo)).convert("RGB"))
    except OSError as error:
        parser.error(str(error))

    photo = torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()
    model = Classifier("resnet50.a1_in1k").eval()
    with torch.no_grad():
        theirs = model(photo)[0]
    ours = run_warpweld(options.warpweld, model, photo, options.photo)[0]

    labels = timm.data.ImageNetInfo()
    print(f"\n{'Warpweld':>9} {'PyTorch':>9}")
    for index in ours.topk(5).indices.tolist():
        print(f"{ours[index]:9.5f} {theirs[index]:9.5f}  {labels.index_to_description(index)}")
    agree = torch.equal(ours.topk(5).indices, theirs.topk(5).indices)
    print("the top five are PyTorch's" if agree else "the top five DIFFER from PyTorch's")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
