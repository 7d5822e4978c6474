"""Models in the form in which other projects publish or export them. Each function writes `model.onnx` into a
folder, and returns inputs of two different shapes."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

from real_models.networks import fit_norms, photo

EXPORTERS = Path(__file__).resolve().parents[1] / "environments/exporters.txt"
SENTENCES = ["A warp moves each pixel along the flow.", "Resize, then crop.", "The depth of a convolution"]
Feeds = list[dict[str, Any]]


def exporters(folder: Path) -> Path:
    """Installs the packages of exporters.txt beside a model's `folder`, and returns their place."""
    target = folder.parent / "exporters"
    stamp = target / EXPORTERS.name
    if not stamp.exists() or stamp.read_text() != EXPORTERS.read_text():
        shutil.rmtree(target, ignore_errors=True)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(target)]
        subprocess.run([*install, "--requirement", str(EXPORTERS)], check=True)
        shutil.copyfile(EXPORTERS, stamp)
    return target


def download(repository: str, file: str, to: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, file), to)


def minilm(folder: Path, file: str = "model.onnx") -> Feeds:
    download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", folder / file)
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    texts = [SENTENCES, [" ".join(SENTENCES * 5)]]
    return [tokenizer(text, padding=True, return_tensors="np", return_token_type_ids=True) for text in texts]


def optimised_minilm(folder: Path) -> Feeds:
    """As Optimum's level O3 writes it, with ONNX Runtime's transformer tools."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.transformers import fusion_options, optimizer

    feeds = minilm(folder)
    options = fusion_options.FusionOptions("bert")
    options.enable_gelu_approximation = True
    path = str(folder / "model.onnx")
    optimizer.optimize_model(path, "bert", 12, 384, options, opt_level=2).save_model_to_file(path)
    return feeds


def quantised_minilm(folder: Path) -> Feeds:
    download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", folder / "model.onnx")
    return minilm(folder, "unquantised.onnx")


def phonemes(low: int, high: int) -> list[Any]:
    """Two made-up utterances."""
    return [np.random.default_rng(0).integers(low, high, (1, length)) for length in (24, 70)]


def piper(folder: Path) -> Feeds:
    """Its `scales` are the noise, the speed and the noise of the durations."""
    download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", folder / "model.onnx"
    )
    scales = np.array([0, 1, 0], np.float32)
    return [
        {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales} for ids in phonemes(14, 60)
    ]


def write_checked(folder: Path, feeds: Feeds, replaced: list[str], shown: list[str]) -> None:
    """Writes the model as `checked.onnx`, with the values `shown` as further outputs, and with inputs in place
    of the values `replaced`. Those inputs get what ONNX Runtime computes, in `checked_N.npz`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    def declared(name: str) -> Any:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)

    model = onnx.load(folder / "model.onnx")
    model.graph.output.extend(map(declared, sorted({*replaced, *shown})))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    given = {name: f"given_{i}" for i, name in enumerate(replaced)}
    for number, feed in enumerate(feeds):
        values = dict(zip(given.values(), session.run(replaced, feed), strict=True))
        np.savez(folder / f"checked_{number}.npz", **feed, **values)

    model = onnx.load(folder / "model.onnx")
    model.graph.output.extend(map(declared, shown))
    model.graph.input.extend(map(declared, given.values()))
    for node in model.graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    onnx.save(model, folder / "checked.onnx")


def kokoro(folder: Path) -> Feeds:
    """Its vocoder takes the sine of angles of 10,000 radians and more, and then the phases of a spectrum
    whose bins are often as small as rounding errors. So any change in the last bit changes the waveform, and
    the parts before and after those two steps are compared separately."""
    download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", folder / "model.onnx")
    style = np.random.default_rng(1).normal(0, 0.1, (1, 256)).astype(np.float32)
    tokens = [np.pad(ids, [(0, 0), (1, 1)]) for ids in phonemes(43, 69)]
    feeds = [{"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)} for ids in tokens]
    angles, spectrum, phases = (
        f"/decoder/decoder/generator/{node}_output_0"
        for node in ("m_source/l_sin_gen/Transpose_3", "STFT", "Where_1")
    )
    write_checked(folder, feeds, [angles, phases], [angles, spectrum])
    return feeds


def text_pictures(batch: int, height: int, width: int) -> Any:
    """Lines of print, from -1 to 1."""
    pictures = []
    for first in range(batch):
        picture = Image.new("RGB", (width, height), "white")
        for line in range(height // 48):
            text = SENTENCES[(first + line) % len(SENTENCES)]
            ImageDraw.Draw(picture).text((4, 48 * line + 6), text, "black", ImageFont.load_default(30))
        pictures.append(np.array(picture).transpose(2, 0, 1))
    return np.stack(pictures).astype(np.float32, order="C") / 127.5 - 1


def rapidocr(role: str, shapes: list[tuple[int, int, int]], folder: Path) -> Feeds:
    (file,) = exporters(folder).glob(f"rapidocr/models/*_{role}_*.onnx")
    shutil.copyfile(file, folder / "model.onnx")
    return [{"x": text_pictures(*shape)} for shape in shapes]


def yolo(folder: Path) -> Feeds:
    """YOLO11n with random weights, as Ultralytics exports it with `nms=True`."""
    # Offline, Ultralytics makes no online check and sends no events. Nor may it install packages.
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(folder))
    sys.path.append(str(exporters(folder)))
    import ultralytics

    ultralytics.settings.update(sync=False)
    os.chdir(folder)
    torch.manual_seed(0)
    detector = ultralytics.YOLO("yolo11n.yaml")
    net = detector.model
    # The classes' initial biases would hide everything, so they are set to find some objects.
    for branch in net.model[-1].cv3:
        torch.nn.init.normal_(branch[-1].weight, std=0.1)
        torch.nn.init.constant_(branch[-1].bias, -4)
    fit_norms(net, lambda: net(photo(4, 320, 320)))
    written = detector.export(format="onnx", nms=True, dynamic=True, simplify=False, device="cpu")
    Path(written).rename("model.onnx")
    return [{"images": photo(1, *shape).numpy()} for shape in [(384, 640), (640, 480)]]


PUBLISHED: dict[str, Callable[[Path], Feeds]] = {
    "minilm-published": minilm,
    "minilm-optimised": optimised_minilm,
    "minilm-quantised": quantised_minilm,
    "piper-published": piper,
    "kokoro-published": kokoro,
    "rapidocr-det": functools.partial(rapidocr, "det", [(1, 480, 640), (1, 736, 960)]),
    "rapidocr-cls": functools.partial(rapidocr, "cls", [(1, 48, 192), (6, 48, 192)]),
    "rapidocr-rec": functools.partial(rapidocr, "rec", [(1, 48, 320), (6, 48, 608)]),
    "yolo-nms": yolo,
}
