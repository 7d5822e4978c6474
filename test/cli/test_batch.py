"""`run` over folders, patterns and raw frames."""

import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

random = np.random.default_rng(0)


def picture(*shape):
    return random.integers(0, 256, shape, np.uint8)


def folder_of(name, pictures):
    Path(name).mkdir()
    for file, pixels in pictures.items():
        Image.fromarray(pixels).save(Path(name, file))


@pytest.fixture
def invert(cli):
    return cli.model("g (float[1,3,h,w] x) => (y) <float one = {1}> { y = Sub(one, x) }")


def test_a_folder_goes_on_past_bad_files_and_lists_them(cli, invert):
    pictures = {f"{number}.png": picture(5 + number % 3, 9, 3) for number in range(12)}
    folder_of("in", pictures)
    Path("in/3.png").write_bytes(Path("in/3.png").read_bytes()[:50])
    np.save("in/10 wrong.npy", np.zeros(4, np.float32))
    Path("in/notes.txt").write_text("no picture")
    Path("in/.hidden.png").write_text("no picture")
    result = cli("run", invert, "-i", "in", "-o", "out/deep/", status=2)
    errors = [line for line in result.stderr.splitlines() if line.startswith("error")]
    assert [line.split(": ")[1] for line in errors] == ["in/3.png", "in/10 wrong.npy"]
    assert result.stdout.startswith("11 files in") and "2 failed" in result.stdout
    del pictures["3.png"]
    assert sorted(os.listdir("out/deep")) == sorted(pictures)
    for name, pixels in pictures.items():
        assert_array_equal(Image.open(f"out/deep/{name}"), 255 - pixels)
    cli("run", invert, "-i", "in/4.png", "-o", "single/")
    assert os.listdir("single") == ["4.png"]
    report = cli.json("run", invert, "-i", "in/[23].png", "-o", "out", status=2)
    assert (report["succeeded"], [failure["file"] for failure in report["failed"]]) == (1, ["in/3.png"])


def test_patterns_are_paired_by_name_beside_a_single_file(cli):
    model = cli.model(
        "g (uint8[h,w] a, uint8[h,w] b, uint8[1] c) => (y) { most = Max(a, b) y = Min(most, c) }"
    )
    a, b = ({name: picture(6, 7) for name in names} for names in (["p.png", "q.png"], ["p.tif", "r.tif"]))
    folder_of("a", a)
    folder_of("b", b)
    np.save("c.npy", np.uint8([200]))
    words = ["-i", "b=b/*.tif", "-i", "a", "-i", "c.npy", "-o", "out/{}_y.npy", "-o", "most=out/{}/most.png"]
    errors = cli("run", model, *words, status=2).stderr
    assert "a/q.png: b/*.tif has no file" in errors and "b/r.tif: a has no file" in errors
    assert_array_equal(Image.open("out/p/most.png"), np.maximum(a["p.png"], b["p.tif"]))
    assert_array_equal(np.load("out/p_y.npy"), np.maximum(a["p.png"], b["p.tif"]).clip(0, 200))


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("-i in -o in", "is an input"),
        ("-i in/*.png -o ./in/../in/{}.png", "is an input"),
        ("-i in -o missing/../in/", "is an input"),
        ("-i in -o one.png", "many results"),
        ("-i in -o {}.gif", "ends in"),
        ("-i twins -o out/", "same name"),
        ("-i in/*.jpg -o out/", "no file matches"),
        ("-i - -o out/", "--frame"),
        ("-i in --frame 4x4", "needs -i -"),
        ("-i - --frame 4x4:yuv420p", "rgb24"),
        ("-i - --frame 4", "1920x1080"),
        ("-i in -o - --json", "both need standard output"),
    ],
)
def test_a_batch_that_would_lose_files_is_refused_whole(cli, invert, words, reason):
    folder_of("in", {"a.png": picture(5, 6, 3), "b.png": picture(5, 6, 3)})
    folder_of("twins", {"a.png": picture(5, 6, 3), "a.jpg": picture(5, 6, 3)})
    assert reason in cli.refuses("run", invert, *words.split(), stdin=subprocess.DEVNULL)


def test_a_terminal_gets_a_bar(cli, invert):
    folder_of("in", {"a.png": picture(5, 6, 3)})
    Path("in/0.png").write_text("The error is printed after the bar, which it erases.")
    ours, theirs = pty.openpty()
    command = [cli.program, "run", invert, "-i", "in", "-o", "out/"]
    subprocess.run(command, env=cli.environment, stderr=theirs, stdout=subprocess.DEVNULL)
    assert b"[" + b"#" * 30 + b"] 2/2" in os.read(ours, 1 << 16)


def piped(cli, data, *words, status=0):
    result = subprocess.run(
        [cli.program, "run", *words], input=data, env=cli.environment, capture_output=True
    )
    assert result.returncode == status, result.stderr
    return result.stdout, result.stderr.decode()


def test_frames_pass_through_in_order(cli, invert):
    frames = picture(40, 6, 8, 3)
    frames[3] = frames[3] % 2  # Dark, but no mask.
    written, messages = piped(cli, frames.tobytes(), invert, "-i", "-", "--frame", "8x6", "-o", "-")
    assert written == (255 - frames).tobytes()
    assert "frames of 8x6 rgb24" in messages and "40 frames in" in messages

    written, messages = piped(
        cli, frames.tobytes()[:-1], invert, "-i", "-", "--frame", "8x6", "-o", "-", status=2
    )
    assert written == (255 - frames[:-1]).tobytes() and "143 of the 144 bytes of frame 40" in messages


def test_frames_of_16_bits_and_frames_out_of_range_keep_their_format(cli):
    model = cli.model("g (float[h,w] x) => (y) { y = Add(x, x) }")
    frames = np.uint16([np.full((2, 5), 1000), np.full((2, 5), 60000)])
    written, messages = piped(cli, frames.tobytes(), model, "-i", "x=-", "--frame", "5x2:gray16le", "-o", "-")
    assert np.frombuffer(written, np.uint16).tolist() == [2000] * 10 + [65535] * 10
    assert "5x2 gray16le" in messages and "clipped" in messages


def test_frames_become_files_and_files_frames(cli, invert):
    frames = picture(11, 6, 8, 3)
    piped(cli, frames.tobytes(), invert, "-i", "-", "--frame", "8x6", "-o", "out/")
    assert_array_equal(Image.open("out/000011.png"), 255 - frames[10])
    Image.fromarray(picture(7, 8, 3)).save("out/other.png")
    written, messages = piped(cli, b"", invert, "-i", "out", "-o", "-", status=2)
    assert written == frames.tobytes() and "out/other.png: its frame is 8x7 rgb24" in messages
