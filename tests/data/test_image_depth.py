"""PNG, TIFF and PNM files of kinds that Pillow cannot write, made here by their specifications."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from beliefnets.data.images import find_white_level, read_image
from beliefnets.data.schema import Schema
from beliefnets.errors import BeliefnetsError

ORIENTATION, EXTRA_SAMPLES, SAMPLE_FORMAT = 274, 338, 339
COLOURS = np.random.default_rng(0).integers(1, 4096, size=(4, 6, 3))
GREYS = COLOURS[..., :1]
ALPHA = np.random.default_rng(1).choice([0, 21845, 65535], size=(4, 6, 1))


def packed(rows, bits, order=">"):
    """Each row's bytes."""
    if bits % 8 == 0:
        return [row.astype(f"{order}u{bits // 8}").tobytes() for row in rows]
    return [np.packbits(row.reshape(-1, 1) >> np.arange(bits)[::-1] & 1).tobytes() for row in rows]


def png(values, bits=16, transparent=None):
    height, width, channels = values.shape
    lines = np.array([list(row) for row in packed(values, bits)], np.uint8)
    # Filter 2 stores each line as its difference from the one above.
    filtered = np.c_[np.full(height, 2, np.uint8), np.diff(lines, axis=0, prepend=np.uint8(0))]
    chunks = {b"IHDR": struct.pack(">IIBB3x", width, height, bits, {1: 0, 2: 4, 3: 2, 4: 6}[channels])}
    if transparent is not None:
        chunks[b"tRNS"] = np.asarray(transparent, ">u2").tobytes()
    chunks |= {b"IDAT": zlib.compress(filtered.tobytes()), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )


def tiff(values, bits=16, order="<", *, deflate=False, planes=False, photometric=None, more=None):
    height, width, channels = values.shape
    strips = [b"".join(packed(plane, bits, order)) for plane in (np.moveaxis(values, 2, 0) if planes else [values])]
    strips = [zlib.compress(strip) if deflate else strip for strip in strips]
    sizes = [len(strip) for strip in strips]
    tags = {256: [width], 257: [height], 258: [bits] * channels, 259: [8 if deflate else 1]}
    tags[262] = [(2 if channels > 2 else 1) if photometric is None else photometric]
    tags |= {273: np.cumsum([8, *sizes[:-1]]), 277: [channels], 278: [height], 279: sizes}
    tags |= {284: [1 + planes]} | {tag: [value] for tag, value in (more or {}).items()}
    body, entries = b"".join(strips).ljust(sum(sizes) + sum(sizes) % 2), b""
    for tag, numbers in sorted(tags.items()):
        content = np.asarray(numbers, f"{order}u2").tobytes()
        if len(content) > 4:
            content, body = struct.pack(f"{order}I", 8 + len(body)), body + content
        entries += struct.pack(f"{order}HHI4s", tag, 3, len(numbers), content)
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def pnm(values, maximum):
    height, width, channels = values.shape
    header = f"P{5 if channels == 1 else 6} {width} {height} {maximum}\n".encode()
    return header + b"".join(packed(values, 8 if maximum < 256 else 16))


def assert_read_as(content, expected, white_level=4095, levels=0.51, **options):
    Path("image.png").write_bytes(content)
    x = read_image(Path("image.png"), expected.shape, Schema(white_level=white_level), **options)
    np.testing.assert_allclose(x, expected.ravel(), atol=levels / 255)


TWELVE_BITS = {
    "png": png(COLOURS),
    "ppm": pnm(COLOURS, 65535),
    "tiff": tiff(COLOURS),
    "big-endian": tiff(COLOURS, order=">"),
    "deflated": tiff(COLOURS, deflate=True),
    "deflated big-endian": tiff(COLOURS, order=">", deflate=True),
    "planes": tiff(COLOURS, planes=True),
    "big-endian planes": tiff(COLOURS, order=">", planes=True),
    "turned": tiff(np.rot90(COLOURS), more={ORIENTATION: 6}),
    "spare channel": tiff(np.dstack([COLOURS, ALPHA]), more={EXTRA_SAMPLES: 0}),
}


@pytest.mark.parametrize("name", TWELVE_BITS)
def test_colour_is_read_at_full_depth(name):
    assert_read_as(TWELVE_BITS[name], COLOURS / 4095)
    assert find_white_level([Path("image.png")]) == 4095


def test_compressed_planes_are_read_only_where_their_high_bytes_suffice():
    assert_read_as(tiff(COLOURS * 16, deflate=True, planes=True), COLOURS / 4096, 65535, levels=1)
    with pytest.raises(BeliefnetsError, match="compressed plane"):
        assert_read_as(tiff(COLOURS, deflate=True, planes=True), COLOURS / 4095)


@pytest.mark.parametrize("bits", [16, 32])
def test_signed_big_endian_values_are_not_swapped_when_compressed(bits):
    assert_read_as(tiff(GREYS, bits, ">", deflate=True, more={SAMPLE_FORMAT: 2}), GREYS / 4095)


def test_deep_images_are_put_on_white():
    share = ALPHA / 65535
    for values in (COLOURS, GREYS):
        assert_read_as(png(np.dstack([values, ALPHA])), values / 4095 * share + 1 - share, levels=1)
    expected = COLOURS / 4095 * share + 1 - share
    assert_read_as(tiff(np.dstack([COLOURS, ALPHA]), more={EXTRA_SAMPLES: 2}), expected, levels=1)
    assert_read_as(tiff(np.dstack([(COLOURS * share).astype(int), ALPHA]), more={EXTRA_SAMPLES: 1}), expected, levels=1)


@pytest.mark.parametrize(("bits", "channels"), [(1, 1), (2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_transparent_colour_is_white_or_a_gap(bits, channels):
    most = 2**bits - 1
    values = np.random.default_rng(bits).integers(most + 1, size=(4, 6, channels))
    values[0, 0], values[0, 1] = most // 3, (most // 3) ^ 1
    clear, content = (values == values[0, 0]).all(2, keepdims=True), png(values, bits, values[0, 0])
    assert_read_as(content, np.where(clear, 1, values / most), 65535)
    assert_read_as(content, np.where(clear, np.nan, values / most), 65535, gaps=True)


@pytest.mark.parametrize("bits", [1, 4, 8, 16])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
def test_zero_may_be_white(bits, order, deflate):
    values = np.random.default_rng(bits).integers(2**bits, size=(4, 6, 1))
    assert_read_as(tiff(values, bits, order, deflate=deflate, photometric=0), 1 - values / (2**bits - 1), 65535)


@pytest.mark.parametrize("white_level", [4095, 65535])
def test_a_file_that_tells_its_scale_is_read_by_it(white_level):
    assert_read_as(tiff(GREYS, 12), GREYS / 4095, white_level)
    for maximum in (15, 1000, 4095):
        for values in (GREYS % maximum, COLOURS % maximum):
            assert_read_as(pnm(values, maximum), values / maximum, white_level)
    assert_read_as(f"P2 6 4 4095 {' '.join(map(str, GREYS.flat))}\n".encode(), GREYS / 4095, white_level)


def test_a_file_that_tells_its_scale_does_not_settle_that_of_others():
    Path("a.pgm").write_bytes(pnm(GREYS % 1000, 1000))
    Path("b.pgm").write_bytes(pnm(GREYS, 65535))
    assert find_white_level([Path("a.pgm"), Path("b.pgm")]) == 4095
