"""Markers: text that only this probe can have put anywhere."""

import base64
import secrets
import struct
import zlib

from playwright.async_api import FilePayload


def new_marker() -> str:
    # Short, to fit fields with a limit, and in characters that no escaping changes.
    return f"lw{secrets.token_hex(5)}"


def spellings(marker: str) -> list[str]:
    """The marker as typed, in capitals, and as it appears inside Base64 at each alignment."""
    shifted = (base64.b64encode(marker[skip : skip + 9].encode()).decode() for skip in range(3))
    return [marker, marker.upper(), *shifted]


def holds(text: str, marker: str) -> bool:
    return any(spelling in text for spelling in spellings(marker))


def marked_file(marker: str, accept: str) -> FilePayload:
    """A small file with the marker in its name and content, of a type that the input accepts."""
    kinds = [kind.strip().lower() for kind in accept.split(",") if kind.strip()]
    if {"image/*", "image/png", ".png"} & set(kinds):
        return {"name": f"{marker}.png", "mimeType": "image/png", "buffer": _png(marker)}
    suffix = next((kind for kind in kinds if kind.startswith(".")), ".txt")
    return {"name": marker + suffix, "mimeType": "text/plain", "buffer": marker.encode()}


def _png(marker: str) -> bytes:
    side = 64
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0),
        b"tEXtComment\0" + marker.encode(),
        b"IDAT" + zlib.compress((b"\0" + b"\x80" * side) * side),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
