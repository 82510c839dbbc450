"""The blob store: immutable files named by their digest, in a folder or an S3 bucket."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from leasewright.blobs.bucket import Bucket
from leasewright.blobs.disk import disk_errors, read_chunks, write_atomically
from leasewright.blobs.folder import Folder
from leasewright.errors import DamagedData, InvalidInput, StorageError

_KEY = re.compile(r"[0-9a-f]{64}\.[0-9a-f]{1,32}")
_MARKER_NAME = "leasewright-store"
_MARKER = re.compile(rb"v1 ([0-9a-f]{32})\n")
_MARKER_READ_LIMIT = 256


def digest_file(path: str | Path) -> tuple[str, int]:
    """Return a file's SHA-256 in hex, and its size."""
    with disk_errors(f"read {path}"), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest(), file.tell()


class BlobStore:
    """Blobs under keys of the form `SHA256.GENERATION`. Threads and processes may share one.

    The generation keeps a pruned blob and its re-upload from ever sharing a name.
    `DamagedData` means that the store is there and the blob is missing or wrong. Any other
    `StorageError` means that the store could not be asked, so waiting may help.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self._place: Bucket | Folder
        if location.startswith("s3://"):
            self._place = Bucket(location)
        elif "://" in location or not location:
            raise InvalidInput("LEASEWRIGHT_BLOBS must be a folder or s3://bucket/prefix.")
        else:
            self._place = Folder(Path(location).absolute())

    def read_id(self) -> str | None:
        """Return the store's id, or None if no store has been created at this location."""
        size = self._place.size(_MARKER_NAME)
        if size is None:
            return None
        marker = b"".join(self._place.read(_MARKER_NAME, 0, min(size, _MARKER_READ_LIMIT)))
        if found := _MARKER.fullmatch(marker):
            return found[1].decode()
        raise DamagedData(
            f"The file {_MARKER_NAME} in {self.location} is damaged or from a newer release. "
            "Restore it from a backup, or upgrade Leasewright."
        )

    def create_id(self) -> str:
        """Create the store if it is not there, and return the id that every racer agrees on."""
        if self.read_id() is None:
            self._place.create(_MARKER_NAME, f"v1 {secrets.token_hex(16)}\n".encode())
        store_id = self.read_id()
        if store_id is None:
            raise self._absent()
        return store_id

    def exists(self, key: str) -> bool:
        return self._size(key) is not None

    def put(self, key: str, path: str | Path) -> None:
        """Store a file durably. It appears whole, and only if it matches the key's digest."""
        name = _name(key)
        self._require_store()
        changed = InvalidInput(
            f"{path} changed while it was being stored, so it was not stored. "
            "Try again once nothing is writing to it."
        )
        self._place.write(name, _verified(read_chunks(Path(path)), key, changed))

    def get(self, key: str, path: str | Path) -> None:
        """Copy a blob to `path`, which is replaced only by a whole and verified file."""
        write_atomically(Path(path), self.stream(key))

    def stream(self, key: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """Return a blob's bytes from `start` up to, and not including, `end`.

        A missing blob is reported by the call itself. A whole blob is verified, and a corrupt
        one fails in place of its last chunk. A part cannot be verified.
        """
        if start < 0 or (end is not None and end < start):
            raise InvalidInput(f"{start} to {end} is not a range of bytes.")
        size = self._size(key)
        if size is None:
            raise self._damaged(key, "is missing")
        end = size if end is None else min(end, size)
        chunks = self._place.read(_name(key), start, end)
        if (start, end) != (0, size):
            return chunks
        return _verified(chunks, key, self._damaged(key, "fails its checksum"))

    def delete(self, key: str) -> None:
        """Remove a blob, if it is there."""
        name = _name(key)
        self._require_store()
        self._place.delete(name)

    def sweep_partials(self, older_than: float) -> int:
        """Remove and count unfinished writes that have been untouched for this many seconds."""
        return self._place.sweep_partials(older_than)

    def _size(self, key: str) -> int | None:
        size = self._place.size(_name(key))
        if size is None:
            self._require_store()
        return size

    def _require_store(self) -> None:
        # An unmounted disk leaves an empty folder, which must not pass for a store that lost
        # its blobs, nor take new ones.
        if self._place.size(_MARKER_NAME) is None:
            raise self._absent()

    def _absent(self) -> StorageError:
        return StorageError(
            f"There is no blob store at {self.location}. "
            "Check LEASEWRIGHT_BLOBS, and that its disk is mounted or its bucket exists."
        )

    def _damaged(self, key: str, problem: str) -> DamagedData:
        return DamagedData(f"Blob {key} in {self.location} {problem}. Restore it from a backup.")


def _name(key: str) -> str:
    if not _KEY.fullmatch(key):
        raise InvalidInput(f"{key[:120]!r} is not a blob key of the form SHA256.GENERATION.")
    return f"{key[:2]}/{key}"


def _verified(chunks: Iterable[bytes], key: str, mismatch: Exception) -> Iterator[bytes]:
    """Pass chunks on, holding back the last so that no reader gets all of a wrong file."""
    digest = hashlib.sha256()
    held = b""
    for chunk in chunks:
        digest.update(chunk)
        if held:
            yield held
        held = chunk
    if digest.hexdigest() != key.partition(".")[0]:
        raise mismatch
    if held:
        yield held
