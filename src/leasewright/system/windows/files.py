"""Names, permissions and changes of files."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

assert sys.platform == "win32"

import msvcrt  # noqa: E402

from leasewright.system.windows import api  # noqa: E402

T = TypeVar("T")

CASE_BLIND = True

_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|[. ]\Z')
# These name a device in every folder, whatever their extension.
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|\Z)", re.I)
_VERBATIM = "\\\\?\\"
# A virus scanner or the search index opens each new file for a moment.
_PATIENCE = 2.0
_PAUSE = 0.02
# Others cannot read a locked byte, so this one lies far beyond anything that the file holds.
_LOCKED_BYTE = 1 << 30


def local_name(name: str) -> str:
    name = _FORBIDDEN.sub("_", name)
    return f"_{name}" if _DEVICE.match(name) else name


def long_path(path: Path) -> Path:
    """Any other form ends at 260 characters, unless the machine has long paths switched on."""
    text = os.path.abspath(path)  # noqa: PTH100 - this form allows no `..`, and links must stay
    if text.startswith((_VERBATIM, "\\\\.\\")):
        return Path(text)
    return Path(f"{_VERBATIM}UNC{text[1:]}" if text.startswith("\\\\") else _VERBATIM + text)


def patiently(change: Callable[..., T], *paths: Path) -> T:
    give_up = time.monotonic() + _PATIENCE
    while time.monotonic() < give_up:
        with contextlib.suppress(PermissionError):
            return change(*paths)
        time.sleep(_PAUSE)
    return change(*paths)


def remove_tree(folder: Path) -> None:
    folder = long_path(folder)
    give_up = time.monotonic() + _PATIENCE
    shutil.rmtree(folder, ignore_errors=True)
    while folder.is_dir() and time.monotonic() < give_up:
        time.sleep(_PAUSE)
        shutil.rmtree(folder, ignore_errors=True)


def publish(draft: Path, target: Path) -> None:
    """A rename replaces nothing here, and needs no file system with hard links."""
    patiently(Path.rename, draft, target)


def make_private(path: Path) -> None:
    """The system and its administrators keep their access, as root does elsewhere."""
    inherited = "OICI" if path.is_dir() else ""
    entries = (f"(A;{inherited};FA;;;{who})" for who in (api.user_sid(), "SY", "BA"))
    api.set_access(str(path), f"D:P{''.join(entries)}")


def sync_folder(folder: Path) -> None:
    """Windows has no call for it. NTFS keeps a journal of names."""


def scratch_parent() -> str:
    return tempfile.gettempdir()


def try_lock(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_BINARY)
    try:
        api.LockFile(msvcrt.get_osfhandle(descriptor), _LOCKED_BYTE, 0, 1, 0)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, PermissionError):
            return None
        raise
    return descriptor


def claim(mark: Path) -> int:
    """A file cannot be deleted while it is open."""
    return os.open(mark, os.O_CREAT | os.O_EXCL | os.O_WRONLY)


@contextlib.contextmanager
def abandoned(mark: Path) -> Iterator[None]:
    mark.unlink()
    yield
