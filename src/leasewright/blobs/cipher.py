"""Authenticated encryption of logins, proxy passwords and profile snapshots.

Both formats start with a four-byte tag, whose last byte is the version, and a random salt. HKDF
turns the key, the salt and the purpose into an AES-256-GCM key that seals one value or file, so
nonces can simply count. A file is sealed in chunks whose nonces hold their position and whether
they are the last, which is how reordering and truncation are caught.
"""

import hmac
import itertools
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from leasewright.blobs.disk import disk_errors, write_atomically
from leasewright.errors import DamagedData

_VALUE_FORMAT = b"LWV\x01"
_FILE_FORMAT = b"LWF\x01"
_SALT_BYTES = 32
_HEADER_BYTES = len(_VALUE_FORMAT) + _SALT_BYTES
_CHUNK_BYTES = 256 * 1024
_TAG_BYTES = 16


class Cipher:
    """Seals data for one purpose; it unseals only with the same key and the same purpose."""

    def __init__(self, key: str) -> None:
        self._key = key.encode(errors="surrogateescape")
        self.fingerprint: str = self._derive(b"", "fingerprint")[:8].hex()
        self._keying = HMAC(self._derive(b"", "digests"), SHA256())

    def keyed(self, digest: str) -> str:
        """A hexadecimal digest, changed so that nobody without the key can test guesses on it.

        The first letter tells it from the plain digests that earlier releases stored.
        """
        keying = self._keying.copy()
        keying.update(digest[:32].encode())
        return "k" + keying.finalize().hex()[:31]

    def seal(self, data: bytes, purpose: str) -> bytes:
        return self._seal(data, purpose, secrets.token_bytes(_SALT_BYTES))

    def seal_repeatably(self, data: bytes, purpose: str) -> bytes:
        """Equal values seal alike, and that is all it shows: the salt is the value's keyed hash."""
        salt = hmac.digest(self._derive(b"", f"salt of {purpose}"), data, "sha256")
        return self._seal(data, purpose, salt)

    def _seal(self, data: bytes, purpose: str, salt: bytes) -> bytes:
        header = _VALUE_FORMAT + salt
        return header + self._aes(header, purpose).encrypt(_nonce(0, last=True), data, None)

    def unseal(self, data: bytes, purpose: str) -> bytes:
        header, sealed = data[:_HEADER_BYTES], data[_HEADER_BYTES:]
        _check_format(header, _VALUE_FORMAT, purpose)
        return _decrypt(self._aes(header, purpose), _nonce(0, last=True), sealed, purpose)

    def seal_file(self, source: str | Path, target: str | Path, purpose: str) -> None:
        write_atomically(Path(target), self._sealed_chunks(Path(source), purpose))

    def unseal_file(self, source: str | Path, target: str | Path, purpose: str) -> None:
        """Write `target` only if the whole of `source` is authentic."""
        write_atomically(Path(target), self.unsealed_chunks(Path(source), purpose))

    def _sealed_chunks(self, source: Path, purpose: str) -> Iterator[bytes]:
        header = _FILE_FORMAT + secrets.token_bytes(_SALT_BYTES)
        aes = self._aes(header, purpose)
        yield header
        with disk_errors(f"read {source}"), source.open("rb") as file:
            for nonce, chunk in _numbered_chunks(file, _CHUNK_BYTES):
                yield aes.encrypt(nonce, chunk, None)

    def unsealed_chunks(self, source: Path, purpose: str) -> Iterator[bytes]:
        with disk_errors(f"read {source}"), source.open("rb") as file:
            header = file.read(_HEADER_BYTES)
            _check_format(header, _FILE_FORMAT, purpose)
            aes = self._aes(header, purpose)
            for nonce, chunk in _numbered_chunks(file, _CHUNK_BYTES + _TAG_BYTES):
                yield _decrypt(aes, nonce, chunk, purpose)

    def _aes(self, header: bytes, purpose: str) -> AESGCM:
        return AESGCM(self._derive(header, f"seal {purpose}"))

    def _derive(self, salt: bytes, use: str) -> bytes:
        return HKDF(SHA256(), 32, salt, f"leasewright {use}".encode()).derive(self._key)


def key_with(fingerprint: str, keys: Iterable[str]) -> str | None:
    return next((key for key in keys if Cipher(key).fingerprint == fingerprint), None)


def _nonce(position: int, *, last: bool) -> bytes:
    return position.to_bytes(11) + bytes([last])


def _numbered_chunks(file: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk with its nonce. The last chunk is the short one, and may be empty."""
    for position in itertools.count():
        chunk = file.read(size)
        last = len(chunk) < size
        yield _nonce(position, last=last), chunk
        if last:
            return


def _check_format(header: bytes, expected: bytes, purpose: str) -> None:
    if not header.startswith(expected):
        raise DamagedData(
            f"The encrypted data ({purpose}) is damaged or from a newer release. "
            "Restore it from a backup, or upgrade Leasewright."
        )


def _decrypt(aes: AESGCM, nonce: bytes, sealed: bytes, purpose: str) -> bytes:
    try:
        return aes.decrypt(nonce, sealed, None)
    except InvalidTag:
        raise DamagedData(
            f"The encrypted data ({purpose}) does not decrypt: it is damaged, or was saved under "
            "another key. Check LEASEWRIGHT_KEY."
        ) from None
