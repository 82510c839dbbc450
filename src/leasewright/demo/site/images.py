"""Landscapes as PNG files, the same bytes for the same input."""

import colorsys
import hashlib
import math
import random
import struct
import zlib

_SKY_SHADES = 64
_SUN = _SKY_SHADES
_RIDGES = 3


def reference_image(number: int) -> bytes:
    """Return a small PNG that differs for every number."""
    seed = hashlib.sha256(f"reference {number}".encode()).digest()
    return _landscape(colours=seed, shapes=seed, width=96, height=60)


def expected_image(prompt: str, reference: bytes = b"", picture: int = 1) -> bytes:
    """Return the file that the site renders for this prompt and reference, or another of a set."""
    colours = hashlib.sha256(reference or prompt.encode()).digest()
    shapes = hashlib.sha256(prompt.encode() + b"\0" * (picture - 1)).digest()
    return _landscape(colours, shapes, width=640, height=400, turn=(picture - 1) / 4)


def _landscape(colours: bytes, shapes: bytes, width: int, height: int, turn: float = 0) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)
    rows = b"".join(b"\0" + row for row in _draw(random.Random(shapes), width, height))
    chunks = [
        (b"IHDR", header),
        (b"PLTE", _palette(hue=random.Random(colours).random() + turn)),
        # Two inputs could draw the same picture, and must still give different files.
        (b"tEXt", b"Source\0" + (colours + shapes).hex().encode()),
        (b"IDAT", zlib.compress(rows, 1)),
        (b"IEND", b""),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )


def _palette(hue: float) -> bytes:
    depths = [shade / _SKY_SHADES for shade in range(_SKY_SHADES)]
    sky = [(hue + 0.2 * depth, 0.45 + 0.45 * depth, 0.65) for depth in depths]
    sun = (0.13, 0.92, 1.0)
    ridges = [(hue, 0.46 - 0.15 * ridge, 0.3) for ridge in range(_RIDGES)]
    return bytes(
        round(255 * channel)
        for colour in [*sky, sun, *ridges]
        for channel in colorsys.hls_to_rgb(*colour)
    )


def _draw(chance: random.Random, width: int, height: int) -> list[bytearray]:
    rows = [bytearray([y * _SKY_SHADES // height]) * width for y in range(height)]

    def span(y: int, middle: float, reach: float, colour: int) -> None:
        left, right = max(0, round(middle - reach)), min(width, round(middle + reach))
        rows[y][left:right] = bytes([colour]) * (right - left)

    radius, sun_x, sun_y = height // 9, chance.uniform(0.15, 0.85) * width, height // 3
    for offset in range(-radius, radius):
        span(sun_y + offset, sun_x, math.sqrt(radius**2 - (offset + 0.5) ** 2), _SUN)
    for ridge in range(_RIDGES):
        for third in range(3):
            peak_x = (third + chance.random()) * width / 3
            peak_y = round((0.36 + 0.17 * ridge + 0.14 * chance.random()) * height)
            for y in range(peak_y, height):
                span(y, peak_x, (y - peak_y) * (1.2 + 0.6 * ridge), _SUN + 1 + ridge)
    return rows
