"""Names, permissions and changes of files."""

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

assert sys.platform != "win32"

T = TypeVar("T")

CASE_BLIND = sys.platform == "darwin"
"""Whether names that differ only in case are usually one file."""

# Chromium makes a Unix socket about 70 characters below this, and such a path holds about 104.
_LONGEST_TEMP_DIR = 34
# The file that each descriptor had when `try_lock` gave it out. It may have been closed since.
_locks: dict[int, os.stat_result] = {}


def local_name(name: str) -> str:
    """The name itself if a file here can have it, or else one like it."""
    return name


def long_path(path: Path) -> Path:
    """A form of the path that works however long it gets. It is not for other programs."""
    return path


def patiently(change: Callable[..., T], *paths: Path) -> T:
    """For a call that Windows refuses while another program has the file open."""
    return change(*paths)


def remove_tree(folder: Path) -> None:
    """As much of it as can be removed."""
    shutil.rmtree(folder, ignore_errors=True)


def publish(draft: Path, target: Path) -> None:
    """Give a finished file its name, or raise `FileExistsError`. The draft may remain."""
    os.link(draft, target)


def make_private(path: Path) -> None:
    """Shut other users out of a file, or out of a folder and all that is then put in it."""
    path.chmod(0o700 if path.is_dir() else 0o600)


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":
            # There, `fsync` leaves it all in the drive's cache. Not every file system has this.
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def scratch_parent() -> str:
    parent = tempfile.gettempdir()
    too_long = len(os.fsencode(parent)) > _LONGEST_TEMP_DIR
    return "/tmp" if too_long and os.access("/tmp", os.W_OK) else parent


def try_lock(path: Path) -> int | None:
    """Lock the file, which is made if need be, or return `None` if another descriptor has it.

    The lock ends when the descriptor is closed or this process dies. Children do not inherit it.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            return None
        raise
    _locks[descriptor] = os.fstat(descriptor)
    return descriptor


def _close_locks() -> None:
    """A child that forks and runs no other program would keep them after its parent's death."""
    while _locks:
        descriptor, file = _locks.popitem()
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), file):
                os.close(descriptor)


os.register_at_fork(after_in_child=_close_locks)


def claim(mark: Path) -> int:
    """Make this file. Its folder is then in use for as long as the descriptor is open."""
    descriptor = os.open(mark.parent, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    # Marked only once locked, so that nobody sweeps a folder that is being made.
    mark.touch()
    return descriptor


@contextlib.contextmanager
def abandoned(mark: Path) -> Iterator[None]:
    """Raises `OSError` unless this user has claimed the folder, and the claim has ended."""
    if mark.parent.lstat().st_uid != os.getuid() or not mark.exists():
        raise FileNotFoundError(mark)
    descriptor = os.open(mark.parent, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
