"""The watchdog's process. It is run by file path, so it imports nothing of the package.

It reads one order a line from the worker; times are `time.monotonic`, which processes share:

    arm GUARD DEADLINE SENT_AT
    disarm GUARD
    pulse DEADLINE
"""

import contextlib
import fcntl
import math
import os
import select
import shutil
import signal
import struct
import sys
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

_BUSY_TICK = 0.05
_IDLE_TICK = 0.5
_WAL_WRITE_LOCK = 120
# A worker that has only just woken may be seen in an ordinary, short transaction.
_STUCK_FOR = 0.2


def guard_flag(guard: str) -> str:
    return f"--leasewright-guard={guard}"


def command_lines() -> Iterator[tuple[psutil.Process, str]]:
    """Each process with its arguments as one string, since Chromium rewrites its own that way."""
    for pid in psutil.pids():
        try:
            process = psutil.Process(pid)
            line = " ".join(process.cmdline())
        except (psutil.Error, OSError):
            continue
        yield process, line


def kill_marked(flags: Collection[str], *, spare_group: int, wait: float = 0) -> None:
    """Kill the process group of whatever has one of these flags, and wait for it to be gone."""
    wanted = set(flags)
    groups = set()
    for process, line in command_lines() if wanted else ():
        if wanted.isdisjoint(line.split()):
            continue
        with contextlib.suppress(OSError):
            group = os.getpgid(process.pid)
            if group == spare_group:
                os.kill(process.pid, signal.SIGKILL)
            else:
                os.killpg(group, signal.SIGKILL)
                groups.add(group)
    give_up = time.monotonic() + wait
    while groups and time.monotonic() < give_up and _any_running(groups):
        time.sleep(0.01)


def _any_running(groups: set[int]) -> bool:
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(pid) in groups and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def wal_writer(database: str) -> int | None:
    """The pid that holds SQLite's write lock.

    Never call it in a process that uses the database: closing the file drops that one's locks.
    """
    if sys.platform == "darwin":
        layout, pid_at, type_at = "qqihh", 2, 3
        query = struct.pack(layout, _WAL_WRITE_LOCK, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
    else:
        layout, pid_at, type_at = "hhqqi4x", 4, 0
        query = struct.pack(layout, fcntl.F_WRLCK, os.SEEK_SET, _WAL_WRITE_LOCK, 1, 0)
    try:
        with Path(f"{database}-shm").open("rb") as index:
            answer = struct.unpack(layout, fcntl.fcntl(index, fcntl.F_GETLK, query))
    except OSError:
        return None
    return None if answer[type_at] == fcntl.F_UNLCK else int(answer[pid_at])


class Sentry:
    def __init__(self, worker: int, worker_group: int, database: str) -> None:
        self._worker = worker
        self._worker_group = worker_group
        self._database = database
        self._deadlines: dict[str, float] = {}
        self._expired: set[str] = set()
        self._pulse = math.inf
        self._writing_since = math.inf

    def watch(self) -> None:
        """Return once the worker has closed its pipe or died."""
        unread = b""
        next_look = 0.0
        # A child that the worker forked may keep the pipe open after the worker's death.
        while os.getppid() == self._worker:
            if select.select([0], [], [], self._time_to_sleep())[0]:
                if not (data := os.read(0, 1 << 20)):
                    return
                *orders, unread = (unread + data).split(b"\n")
                for order in orders:
                    self._obey(*order.decode().split())
            now = time.monotonic()
            due = [guard for guard, deadline in self._deadlines.items() if deadline <= now]
            for guard in due:
                self._expire(guard)
            if due or now >= next_look:
                next_look = now + _BUSY_TICK
                self._kill(self._expired)
                self._end_stuck_writer(now)

    def kill_all(self) -> None:
        self._kill({*self._deadlines, *self._expired}, wait=5)

    def _time_to_sleep(self) -> float:
        now = time.monotonic()
        if self._expired or self._pulse <= now:
            return _BUSY_TICK
        return max(0, min(now + _IDLE_TICK, self._pulse, *self._deadlines.values()) - now)

    def _obey(self, verb: str, *words: str) -> None:
        if verb == "pulse":
            self._pulse = float(words[0])
        elif verb == "disarm":
            self._deadlines.pop(words[0], None)
            if words[0] in self._expired:
                self._expired.remove(words[0])
                self._kill([words[0]])
        elif words[0] in self._expired or self._deadlines.get(words[0], math.inf) < float(words[2]):
            self._expire(words[0])
        else:
            self._deadlines[words[0]] = float(words[1])

    def _expire(self, guard: str) -> None:
        self._deadlines.pop(guard, None)
        self._expired.add(guard)

    def _kill(self, guards: Collection[str], wait: float = 0) -> None:
        kill_marked([guard_flag(g) for g in guards], spare_group=self._worker_group, wait=wait)

    def _end_stuck_writer(self, now: float) -> None:
        if not self._database or now < self._pulse or wal_writer(self._database) != self._worker:
            self._writing_since = math.inf
            return
        self._writing_since = min(self._writing_since, now)
        if now - self._writing_since >= _STUCK_FOR:
            with contextlib.suppress(OSError):
                os.kill(self._worker, signal.SIGKILL)
                os.write(2, b"leasewright: killed a worker frozen inside a SQLite transaction\n")


def _tidy(scratch: Path, profiles: str) -> None:
    """Remove the scratch, and the working copies of profiles that are named after it."""
    copies = Path(profiles).glob(f"*/*.{scratch.name}") if profiles else ()
    for path in [scratch, *copies]:
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            path.unlink()


def main(worker: str, worker_group: str, scratch: str, database: str, profiles: str = "") -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sentry = Sentry(int(worker), int(worker_group), database)
    try:
        os.write(1, b"ready\n")
        sentry.watch()
    finally:
        sentry.kill_all()
        _tidy(Path(scratch), profiles)
    if os.getppid() != int(worker):
        # The dead worker's driver may still have been starting a browser, or writing its files.
        time.sleep(_IDLE_TICK)
        sentry.kill_all()
        _tidy(Path(scratch), profiles)


if __name__ == "__main__":
    main(*sys.argv[1:])
