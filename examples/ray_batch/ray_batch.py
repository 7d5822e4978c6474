"""Runs a model over a folder of pictures on Ray Data. It is compiled once, here, and pickled to the workers.

The model's first input is a batch of uint8 RGB pictures, channels first, and its first output a batch of
pictures with values from 0 to 1. Each result is written as a PNG file.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from PIL import Image

import warpweld

Batch = dict[str, NDArray[Any]]
EXTENSIONS = ["bmp", "jpeg", "jpg", "png", "tif", "tiff"]


class Worker:
    """Each of Ray's actors has one, with its own copy of the program."""

    def __init__(self, program: warpweld.Program, pictures: Path, results: Path) -> None:
        self.program, self.pictures, self.results = program, pictures, results

    def __call__(self, batch: Batch) -> Batch:
        for image, path in zip(batch["image"], batch["path"], strict=True):
            outputs = self.program.run([channels_first(image)])
            result = outputs[self.program.outputs[0].name][0].transpose(1, 2, 0)
            file = self.results / f"{Path(path).relative_to(self.pictures)}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((result.clip(0, 1) * 255).round().astype(np.uint8)).save(file)
        return {"path": batch["path"]}


def channels_first(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A view, as a batch of one. The program reads the decoded pixels where they lie."""
    return image.transpose(2, 0, 1)[None]


def main() -> None:
    demo = Path(__file__).resolve().parents[1] / "demo/enhance.onnxtxt"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder that every node can read")
    parser.add_argument("results", type=Path, help="a folder that every node can write")
    parser.add_argument("--model", type=Path, default=demo)
    parser.add_argument("--size", type=int, nargs=2, default=(400, 600), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--arch", default="", help="what every node can run, such as x86-64-v3")
    parser.add_argument("--workers", type=int, default=1, help="each takes one core")
    options = parser.parse_args()
    if not options.pictures.is_dir():
        parser.error(f"{options.pictures} is not a folder")
    pictures, results = options.pictures.resolve(), options.results.resolve()
    if results.is_relative_to(pictures):
        parser.error("the results would be read as pictures: put them in another folder")

    example = channels_first(np.zeros((*options.size, 3), np.uint8))
    try:
        program = warpweld.compile(options.model, [example], arch=options.arch, threads=1)
    except warpweld.Error as error:
        parser.exit(2, f"error: {error}\n")

    # Joins the cluster that RAY_ADDRESS or `ray start` names, or else starts one on this machine.
    ray.init(include_dashboard=False)
    dataset = ray.data.read_images(
        str(pictures), size=tuple(options.size), mode="RGB", include_paths=True, file_extensions=EXTENSIONS
    )
    done = dataset.map_batches(
        Worker,
        fn_constructor_args=(program, pictures, results),
        compute=ray.data.ActorPoolStrategy(size=options.workers),
        batch_size=16,
        num_cpus=1,
    )
    print(f"{done.count()} pictures -> {results}")


if __name__ == "__main__":
    main()
