"""A separate process that kills a worker's browsers when their leases can no longer be trusted.

A frozen worker cannot stop its own browser, whose pages carry on. Each browser has its lease's
guard on its command line, so the watchdog needs no pid and also finds one that is still starting.
It cannot help when the whole machine is suspended, or with a browser that we only attached to.
"""

import contextlib
import fcntl
import os
import select
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from leasewright.browser import _sentry
from leasewright.errors import BrowserError, StorageError

_PREFIX = "lw-"
_OWNED = "leasewright-scratch"
# Chromium makes a Unix socket about 70 characters below this, and such a path holds about 104.
_LONGEST_TEMP_DIR = 34
_START_TIMEOUT = 30.0
_STALL_TIMEOUT = 1.0


def kill_browser(guard: str) -> None:
    """Kill every browser that carries this guard, and wait until its processes are gone."""
    _sentry.kill_marked([_sentry.guard_flag(guard)], spare_group=os.getpgrp(), wait=5)


class Watchdog:
    """The worker's end. Any thread may call it. Deadlines are on `time.monotonic`."""

    def __init__(self, sqlite_path: Path | None, profiles: Path | None = None) -> None:
        """If the worker dies, its working copies of the folders in `profiles` are removed."""
        self._profiles = str(profiles or "")
        self._database = str(sqlite_path.resolve()) if sqlite_path else ""
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch: tuple[Path, int] | None = None
        self._deadlines: dict[str, float] = {}

    @property
    def alive(self) -> bool:
        process = self._process
        return process is not None and process.poll() is None

    @property
    def scratch(self) -> Path:
        """A private temp folder that does not outlive the worker."""
        return self._claim_scratch()[0]

    def start(self) -> None:
        """Return once the process is watching. Calling it again replaces one that has died."""
        with self._lock:
            if self.alive:
                return
            self._stop_process()
            scratch, claim = self._claim_scratch()
            _sweep(scratch.parent)
            self._process = self._spawn(scratch, claim)
            for guard, deadline in self._deadlines.items():
                self.arm(guard, deadline)

    def arm(self, guard: str, deadline: float) -> None:
        """Kill this guard's browsers from the deadline on. One that has passed cannot be moved."""
        with self._lock:
            now = time.monotonic()
            if self._deadlines.get(guard, now) >= now:
                self._deadlines[guard] = deadline
            self._send(f"arm {guard} {self._deadlines[guard]} {now}")

    def disarm(self, guard: str) -> None:
        with self._lock:
            self._deadlines.pop(guard, None)
            self._send(f"disarm {guard}")

    def pulse(self, deadline: float) -> None:
        """Past this deadline, kill the worker if it is holding SQLite's write lock."""
        if self._database:
            with self._lock:
                self._send(f"pulse {deadline}")

    def close(self) -> None:
        """Kill the browsers that are still guarded, end the process and remove the scratch."""
        with self._lock:
            flags = [_sentry.guard_flag(guard) for guard in self._deadlines]
            _sentry.kill_marked(flags, spare_group=os.getpgrp(), wait=5)
            self._deadlines.clear()
            self._stop_process()
            if self._scratch:
                shutil.rmtree(self._scratch[0], ignore_errors=True)
                os.close(self._scratch[1])
                self._scratch = None

    def _claim_scratch(self) -> tuple[Path, int]:
        with self._lock:
            if self._scratch is None:
                try:
                    self._scratch = _make_scratch()
                except OSError as error:
                    raise StorageError(
                        f"Cannot make a temporary folder: {error}. Free some space, or set TMPDIR."
                    ) from None
            return self._scratch

    def _spawn(self, scratch: Path, claim: int) -> subprocess.Popen[bytes]:
        arguments = [str(os.getpid()), str(os.getpgrp()), str(scratch), self._database]
        process = subprocess.Popen(
            [sys.executable, "-P", _sentry.__file__, *arguments, self._profiles],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=[claim],
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        with process.stdout as answers:
            ready = _becomes(answers.fileno(), select.POLLIN, _START_TIMEOUT) and answers.read(16)
        if not ready:
            with process:
                process.kill()
            raise BrowserError(
                "The watchdog process did not start, so no browser can run safely. "
                f"Check that {sys.executable} can import psutil."
            )
        os.set_blocking(process.stdin.fileno(), False)
        return process

    def _send(self, order: str) -> None:
        process = self._process
        if process is None or process.stdin is None:
            return
        pipe, line = process.stdin.fileno(), f"{order}\n".encode()
        try:
            try:
                os.write(pipe, line)
            except BlockingIOError:
                _becomes(pipe, select.POLLOUT, _STALL_TIMEOUT)
                os.write(pipe, line)
        except OSError:
            # One that takes no orders guards nothing, and `alive` must say so.
            self._stop_process()

    def _stop_process(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with process:
                process.kill()


def _becomes(descriptor: int, event: int, timeout: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(timeout * 1000))


def _make_scratch() -> tuple[Path, int]:
    """A folder, and a descriptor whose lock lasts while the worker or its watchdog lives."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TEMP_DIR and os.access("/tmp", os.W_OK):
        parent = "/tmp"
    scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    claim = os.open(scratch, os.O_RDONLY)
    fcntl.flock(claim, fcntl.LOCK_EX)
    # Marked only once locked, so that nobody sweeps a folder that is being made.
    (scratch / _OWNED).touch()
    return scratch, claim


def _sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if folder.lstat().st_uid != os.getuid() or not (folder / _OWNED).exists():
                continue
            claim = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
            finally:
                os.close(claim)
