"""A profile's folder on this machine.

A frozen worker would keep a file lock for ever, so exclusion is by atomic rename. The clean copy
rests at `idle`, marked with the snapshot that it equals. Each launch works in a `live-*` folder
of its own, which is dirty until it is checked in, and is never taken as current.
"""

import contextlib
import json
import logging
import re
import secrets
import shutil
import socket
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from leasewright.browser import _archive
from leasewright.browser._archive import MAX_PROFILE_BYTES, disk_error, pack
from leasewright.browser._sentry import command_lines
from leasewright.errors import BrowserError, InvalidInput

__all__ = ["MAX_PROFILE_BYTES", "ProfileFolder", "copy_chromium_folder", "pack"]

log = logging.getLogger(__name__)

_MARKER = ".leasewright-snapshot"
_PROFILE_SIGNS = ("Preferences", "Cookies", "Network/Cookies", "Local Storage")
_TIME_TO_DIE = 1.0


class ProfileFolder:
    def __init__(self, root: Path, owner: str = "lw") -> None:
        """Working copies end in `.OWNER`, by which a dead worker's watchdog finds them."""
        self._owner = owner
        self._root = root.absolute()
        self._idle = self._root / "idle"

    def check_out(self, snapshot: str | None, fetch: Callable[[Path], None]) -> Path:
        """A copy of the snapshot for one launch. `fetch` writes its archive, if need be."""
        live = self._new_name("live")
        archive = self._new_name("archive")
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Listed first: a worker that stalls here must not sweep its successor's folder.
            leftovers = [p for kind in ("live", "archive", "trash") for p in self._all(kind)]
            self._refuse_if_open()
            for leftover in leftovers:
                self.discard(leftover)
            if snapshot is None or not self._take_idle(snapshot, live):
                live.mkdir(mode=0o700)
                if snapshot is not None:
                    fetch(archive)
                    _archive.unpack(archive, live)
                self.discard(self._idle)
            for lock in live.glob("Singleton*"):
                lock.unlink()
        except BaseException as error:
            self.discard(live)
            if isinstance(error, OSError) and error.errno:
                raise disk_error(f"prepare the profile folder {self._root}", error) from None
            raise
        finally:
            self.discard(archive)
        return live

    def check_in(self, live: Path, snapshot: str) -> None:
        """Keep a closed browser's folder as the local copy of the snapshot made from it."""
        try:
            (live / _MARKER).write_text(snapshot, encoding="utf-8")
            self.discard(self._idle)
            live.rename(self._idle)
        except OSError:
            # The copy only saves a download: the snapshot itself is already stored.
            self.discard(live)

    def discard(self, live: Path) -> None:
        # Renamed first, so that nobody can pack or take a folder that is half deleted.
        with contextlib.suppress(OSError):
            trash = live.rename(self._new_name("trash"))
            if trash.is_dir():
                shutil.rmtree(trash, ignore_errors=True)
            else:
                trash.unlink()

    def remove(self) -> None:
        self.discard(self._idle)
        shutil.rmtree(self._root, ignore_errors=True)

    def _new_name(self, kind: str) -> Path:
        return self._root / f"{kind}-{secrets.token_hex(6)}.{self._owner}"

    def _all(self, kind: str) -> list[Path]:
        return list(self._root.glob(f"{kind}-*"))

    def _take_idle(self, snapshot: str, live: Path) -> bool:
        marker = snapshot.encode()
        with contextlib.suppress(FileNotFoundError):
            if (self._idle / _MARKER).read_bytes() == marker:
                self._idle.rename(live)
                # Read again now that it is ours: another may have been checked in meanwhile.
                if (live / _MARKER).read_bytes() == marker:
                    (live / _MARKER).unlink()
                    return True
        self.discard(live)
        return False

    def _refuse_if_open(self) -> None:
        give_up = time.monotonic() + _TIME_TO_DIE
        while (pid := _browser_in(self._root)) is not None:
            if time.monotonic() > give_up:
                raise BrowserError(
                    f"A running browser (process {pid}) has the profile folder {self._root} open. "
                    "Close that browser first."
                )
            time.sleep(0.1)


def copy_chromium_folder(source: Path, target: Path) -> None:
    """Make `target` a user data folder whose only profile is a copy of the one in `source`.

    `source` is one profile's folder, or a user data folder, whose last used profile is taken.
    It may hold up to 4 GiB without its caches.
    """
    try:
        profile = _profile_in(source.resolve())
        pid = _singleton_owner(profile.parent) or _browser_in(profile.parent, exactly=True)
        if pid is not None:
            raise InvalidInput(
                f"A running browser (process {pid}) has {source} open, so a copy would miss its "
                "latest cookies. Close that browser and import again."
            )
        paths = list(_archive.worth_keeping(profile, depth=1))
        if _archive.too_large(paths):
            raise InvalidInput(
                f"{source} holds more than {_archive.LIMIT} without its caches. "
                "Import a Playwright storage state instead, or sign in with `profile login`."
            )
    except OSError as error:
        raise InvalidInput(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    try:
        (target / "Default").mkdir(mode=0o700, parents=True)
        for path in paths:
            copy = target / "Default" / path.relative_to(profile)
            if path.is_dir():
                copy.mkdir(mode=0o700)
            else:
                shutil.copyfile(path, copy)
    except OSError as error:
        raise disk_error(f"copy {source}", error) from None
    if _has_keyring_cookies(target / "Default"):
        log.warning(
            "The cookies in %s are encrypted with a desktop's keyring, which Playwright's Chromium "
            "does not use, so they will be dropped. If the site then asks, use `profile login`.",
            source,
        )


def _has_keyring_cookies(profile: Path) -> bool:
    # Chromium marks values that are under its built-in key with v10.
    query = "SELECT 1 FROM cookies WHERE CAST(substr(encrypted_value, 1, 3) AS TEXT) > 'v10'"
    for jar in (profile / "Cookies", profile / "Network" / "Cookies"):
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(f"{jar.as_uri()}?mode=ro", uri=True)) as database,
        ):
            if database.execute(query).fetchone():
                return True
    return False


def _profile_in(source: Path) -> Path:
    candidates = [source / "Default", source]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        last_used = json.loads((source / "Local State").read_bytes())["profile"]["last_used"]
        candidates.insert(0, source / Path(last_used).name)
    for candidate in candidates:
        if any((candidate / sign).exists() for sign in _PROFILE_SIGNS):
            return candidate
    raise InvalidInput(
        f"{source} is not a Chromium profile folder. "
        "Give the folder that chrome://version shows as the profile path."
    )


def _singleton_owner(user_data: Path) -> int | None:
    """The browser that a person started with no flags shows only in its lock."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        lock = user_data / "SingletonLock"
        host, _, pid = lock.readlink().name.rpartition("-")
        owner = psutil.Process(int(pid))
        pid_was_reused = owner.create_time() > lock.lstat().st_mtime + 5
        dead = pid_was_reused or owner.status() == psutil.STATUS_ZOMBIE
        if host == socket.gethostname() and not dead:
            return owner.pid
    return None


def _browser_in(folder: Path, *, exactly: bool = False) -> int | None:
    """A process whose user data is in this folder. The headless shell leaves no lock to go by."""
    folder = folder.resolve()
    for process, line in command_lines():
        if found := re.search(r"(?:^| )--user-data-dir=(.+?)(?= --|$)", line):
            with contextlib.suppress(psutil.Error, OSError):
                used = _leading_path(found[1], process)
                if used == folder or (not exactly and used.is_relative_to(folder)):
                    return process.pid
    return None


def _leading_path(text: str, process: psutil.Process) -> Path:
    """The path may have spaces in it, and addresses to open may follow it."""
    base = Path() if text.startswith("/") else Path(process.cwd())
    words = text.split(" ")
    for count in range(len(words), 1, -1):
        with contextlib.suppress(OSError):
            return (base / " ".join(words[:count])).resolve(strict=True)
    return (base / words[0]).resolve()
