"""TIFF and PFM files that are read, and JPEG files that are written. Pillow is the judge."""

import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from test_files import RGB, refusal, saved, through

random = np.random.default_rng(0)
DEPTHS = random.standard_normal((5, 7), np.float32) * 100


@pytest.mark.parametrize(
    ("declared", "pixels", "compression"),
    [
        ("uint8[h,w,3]", RGB, "tiff_lzw"),
        ("uint8[h,w,4]", np.dstack([RGB, RGB[..., 0]]), "packbits"),
        ("uint16[h,w]", random.integers(0, 65536, (300, 200), np.uint16), "tiff_adobe_deflate"),
        ("float[h,w]", np.where(DEPTHS > 90, np.nan, DEPTHS), "raw"),
        ("int32[h,w]", DEPTHS.astype(np.int32), "raw"),
        ("bool[h,w]", DEPTHS > 0, "group4"),
    ],
)
def test_tiff_keeps_its_values(cli, declared, pixels, compression):
    Image.fromarray(pixels).save("x.tif", compression=compression)
    assert_array_equal(through(cli, declared, "x.tif"), pixels, strict=True)


def test_tiff_in_tiles_with_separate_planes_and_the_other_byte_order(cli):
    pixels = random.integers(0, 65536, (20, 18, 3), np.uint16)
    planes = np.pad(pixels, [(0, 12), (0, 14), (0, 0)]).astype(">u2").transpose(2, 0, 1)
    data = planes.reshape(3, 2, 16, 2, 16).swapaxes(2, 3).tobytes()
    lists = struct.pack(">24I", *range(8, 8 + len(data), 512), *[512] * 12)
    tags = [(256, 1, 18), (257, 1, 20), (258, 1, 16), (262, 1, 2), (277, 1, 3), (284, 1, 2), (322, 1, 16)]
    tags += [(323, 1, 16), (324, 12, 8 + len(data)), (325, 12, 56 + len(data))]
    directory = b"".join(struct.pack(">HHII", tag, 4, count, value) for tag, count, value in tags)
    start = b"MM\0*" + struct.pack(">I", 8 + len(data) + len(lists))
    file = saved("x.tif", start + data + lists + struct.pack(">H", len(tags)) + directory + bytes(4))
    assert_array_equal(through(cli, "uint16[h,w,3]", file), pixels)


@pytest.mark.parametrize("mode", ["RGB", "P"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_tiff_is_turned_upright_and_has_palettes(cli, mode, orientation):
    image = Image.fromarray(RGB).convert(mode)
    image.getexif()[0x112] = orientation
    image.save("x.tif", tiffinfo={0x112: orientation})
    upright = ImageOps.exif_transpose(image)
    assert_array_equal(through(cli, "uint8[h,w,3]", "x.tif"), upright.convert("RGB"))
    if mode == "P":
        assert_array_equal(through(cli, "int64[h,w]", "x.tif"), upright)


def test_pfm_in_either_byte_order(cli):
    Image.fromarray(DEPTHS).save("x.pfm")
    assert_array_equal(through(cli, "float[1,1,h,w]", "x.pfm")[0, 0], DEPTHS)
    colours = np.dstack([DEPTHS, -DEPTHS, DEPTHS * np.inf])
    file = saved("y.pfm", b"PF\r\n7 5\r\n1.0\r\n" + colours[::-1].astype(">f4").tobytes())
    assert_array_equal(through(cli, "float[3,h,w]", file, "--scale", "2"), 2 * colours.transpose(2, 0, 1))


def test_bad_tiff_and_pfm_files_are_named(cli):
    image = Image.fromarray(DEPTHS)
    image.save("pages.tif", save_all=True, append_images=[image])
    image.save("x.tif")
    image.save("x.pfm")
    for file, reason in [
        ("pages.tif", "several pages"),
        (saved("cut.tif", Path("x.tif").read_bytes()[:-9]), "cannot be decoded"),
        (saved("start.tif", b"II*\0\xff\xff\0\0"), "cannot be decoded"),
        (saved("cut.pfm", Path("x.pfm").read_bytes()[:-1]), "cut short"),
        (saved("header.pfm", b"Pf\n-3 5\n-1\n"), "damaged header"),
        (saved("huge.pfm", b"Pf\n900000 900000\n-1\n"), "limit"),
    ]:
        message = refusal(cli, "float[h,w]", file)
        assert file in message and reason in message
    assert "--scale x=255" in refusal(cli, "uint8[h,w]", "x.pfm")


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_is_written(cli, channels):
    y, x, channel = np.indices((200, 300, channels))
    values = np.float32(0.5 + 0.4 * np.sin(y / 9 + channel) * np.cos(x / 13))
    np.save("x.npy", values)
    cli("run", cli.identity("float[h,w,c]"), "-i", "x.npy", "-o", "y.JPG")
    written = Image.open("y.JPG")
    assert written.format == "JPEG"
    pixels = np.uint8(np.rint(np.float64(values) * 255)).squeeze()
    Image.fromarray(pixels).save("expected.jpg", quality=95, subsampling="4:4:4")
    assert_array_equal(written, Image.open("expected.jpg"))


def test_jpeg_refuses_what_it_would_lose(cli):
    for declared, array, reason in [
        ("uint8[h,w,4]", np.zeros((5, 6, 4), np.uint8), "no alpha"),
        ("int64[h,w]", np.zeros((5, 6), np.int64), "would change the values"),
        ("uint8[h,w]", np.zeros((5, 70000), np.uint8), "65500"),
    ]:
        np.save("x.npy", array)
        assert reason in cli.refuses("run", cli.identity(declared), "-i", "x.npy", "-o", "y.jpg")
