"""Reading and writing local files in chunks, with errors that name the cause."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leasewright.errors import StorageError

CHUNK_BYTES = 1024 * 1024
PARTIAL_SUFFIX = ".partial"


@contextmanager
def disk_errors(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = "the disk is full. Free some space and try again"
        else:
            cause = error.strerror or str(error)
        raise StorageError(f"Could not {action}: {cause}.") from error


def read_chunks(path: Path) -> Iterator[bytes]:
    with disk_errors(f"read {path}"), path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


@contextmanager
def staged(folder: Path, chunks: Iterable[bytes]) -> Iterator[Path]:
    """Yield a synced file of these chunks, under a temporary name that is removed afterwards."""
    # Not `tempfile`, whose mode 0600 would override the umask on fetched and shared files.
    partial = folder / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"
    try:
        with partial.open("xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(target: Path, chunks: Iterable[bytes]) -> None:
    with disk_errors(f"write {target}"), staged(target.parent, chunks) as partial:
        partial.replace(target)


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
