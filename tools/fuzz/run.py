"""Makes a fuzzer's first inputs, and runs it. Started by `./dev fuzz`."""

from __future__ import annotations

import argparse
import hashlib
import io
import itertools
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.printer

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-sanitize"
CASES = Path(onnx.__file__).parent / "backend/test/data"
LONGEST = 8192
EXIF = b"II" + struct.pack("<HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, 6, 0, 0)


def models() -> Iterator[bytes]:
    """ONNX's cases as they are, with their inputs as constants, and now and then as text."""
    for number, path in enumerate(sorted(CASES.glob("*/*/model.onnx"))):
        model = onnx.load(path)
        yield model.SerializeToString()
        if number % 10 == 0:
            yield onnx.printer.to_text(model).encode()
        for small_only in (True, False):
            model = onnx.load(path)
            for position, value in reversed(list(enumerate(model.graph.input))):
                file = path.parent / f"test_data_set_0/input_{position}.pb"
                if not file.exists() or not value.type.HasField("tensor_type"):
                    continue
                tensor = onnx.load_tensor(file)
                if not small_only or (position > 0 and len(tensor.dims) <= 1):
                    tensor.name = value.name
                    model.graph.initializer.append(tensor)
                    del model.graph.input[position]
            yield model.SerializeToString()


def arrays() -> Iterator[bytes]:
    values = np.arange(24).reshape(2, 3, 4)
    codes = ["?", "i1", ">i2", "i4", "i8", "u1", "u2", "u4", ">u8", "f2", ">f4", "f8"]
    for code, version in zip(codes, itertools.cycle((1, 2, 3))):
        for array in (values.astype(code), values.astype(code).T, np.zeros((0, 2), code), np.ones((), code)):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, array, (version, 0))
            yield stream.getvalue()
            plain = array.astype(array.dtype.newbyteorder("="))
            kind = onnx.helper.np_dtype_to_tensor_dtype(plain.dtype)
            yield onnx.helper.make_tensor("x", kind, plain.shape, plain.flatten()).SerializeToString()
    for save in (np.savez, np.savez_compressed):
        stream = io.BytesIO()
        save(stream, values, name=values.T / 3)
        yield stream.getvalue()


def pngs() -> Iterator[bytes]:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    kinds = [(0, 1, 1), (0, 16, 1), (2, 8, 3), (3, 4, 1), (4, 8, 2), (6, 16, 4)]
    for (colour, depth, channels), interlaced in itertools.product(kinds, (0, 1)):
        # One pixel is the same with and without interlacing.
        side = 1 if interlaced else 8
        row = bytes(range(1 + -(-side * depth * channels // 8)))
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, depth, colour, 0, 0, interlaced))
        palette = chunk(b"PLTE", bytes(range(48))) + chunk(b"tRNS", b"\x80") if colour == 3 else b""
        pixels = chunk(b"IDAT", zlib.compress(row * side, 0))
        yield b"\x89PNG\r\n\x1a\n" + header + palette + chunk(b"eXIf", EXIF) + pixels + chunk(b"IEND", b"")


def jpegs() -> Iterator[bytes]:
    """Flat pictures of one block: each Huffman table has the one code 0, for "no change" or "the end"."""

    def segment(marker: int, data: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data

    for channels, progressive in itertools.product((1, 3, 4), (False, True)):
        frame = struct.pack(">BHHB", 8, 5, 7, channels)
        frame += b"".join(bytes([number, 0x11, 0]) for number in range(channels))
        scan = bytes([channels]) + b"".join(bytes([number, 0]) for number in range(channels))
        parts = [
            segment(0xE1, b"Exif\0\0" + EXIF),
            segment(0xDB, b"\0" + b"\1" * 64),
            segment(0xC2 if progressive else 0xC0, frame),
            *(segment(0xC4, bytes([table, 1]) + bytes(16)) for table in (0x00, 0x10)),
            segment(0xDA, scan + bytes([0, 0 if progressive else 63, 0])),
        ]
        yield b"\xff\xd8" + b"".join(parts) + b"\0\xff\xd9"


def tensors() -> Iterator[bytes]:
    stored = (path.read_bytes() for path in sorted(CASES.glob("*/*/*/*.pb"))[::10])
    return itertools.chain(stored, arrays(), pngs(), jpegs())


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev fuzz", description=__doc__, epilog="Other words go to libFuzzer.", allow_abbrev=False
    )
    parser.add_argument("target", choices=["importer", "tensors"])
    parser.add_argument("--minutes", type=float, default=30)
    options, others = parser.parse_known_args()
    folder = BUILD / "fuzz" / options.target
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for data in models() if options.target == "importer" else tensors():
        if len(data) <= LONGEST:
            (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)

    program = BUILD / f"bin/warpweld-fuzz-{options.target}"
    flags = [f"-max_total_time={round(60 * options.minutes)}", f"-max_len={LONGEST}", "-timeout=25"]
    flags += ["-rss_limit_mb=4096", "-print_funcs=0", "-print_final_stats=1", f"-artifact_prefix={folder}/"]
    # With the name of a file, libFuzzer runs only that.
    inputs = [] if any(Path(word).is_file() for word in others) else [str(corpus)]
    # MLIR's and protobuf's libraries are not instrumented, so they do not keep up the marks of their headers.
    options_of_asan = "allow_user_poisoning=0:detect_container_overflow=0:allocator_may_return_null=1"
    os.environ["ASAN_OPTIONS"] = f"{options_of_asan}:{os.environ.get('ASAN_OPTIONS', '')}"
    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    os.execv(program, [str(program), *flags, *others, *inputs])


if __name__ == "__main__":
    main()
