"""Starting, watching and ending other processes."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn

assert sys.platform != "win32"

APART: Mapping[str, Any] = {"start_new_session": True}
"""The options of `Popen` that put a process out of reach of the terminal's Ctrl-C."""
SYSTEM_VARIABLES = ""
"""Patterns for the variables without which this system's programs do not run."""
TEMP_VARIABLES = ("TMPDIR", "MAC_CHROMIUM_TMPDIR") if sys.platform == "darwin" else ("TMPDIR",)

_WAL_WRITE_LOCK = 120
# It ends at once, so that its child is nobody's descendant. A process with threads cannot safely
# fork, and a shell would change the environment and have the child ignore Ctrl-C's signal.
_GO_BETWEEN = """
import os, sys
if pid := os.fork():
    print(pid)
else:
    os.setsid()
    os.dup2(2, 1)
    os.execv(sys.argv[1], sys.argv[1:])
"""


class Helper:
    """A Python process that may outlive this one, with a pipe each way."""

    def __init__(self, arguments: list[str], claim: int) -> None:
        """It shares the claim of `files.claim`, if it needs to."""
        self.process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            pass_fds=[claim],
            **APART,
        )
        assert self.process.stdin
        self._input = self.process.stdin.fileno()
        os.set_blocking(self._input, False)

    def send(self, line: bytes, timeout: float) -> None:
        """Raises `OSError` if it has died, or reads nothing for that long."""
        try:
            os.write(self._input, line)
        except BlockingIOError:
            _becomes(self._input, select.POLLOUT, timeout)
            os.write(self._input, line)

    def end(self) -> None:
        with self.process:
            self.process.kill()


def start_detached(
    arguments: list[str], log: Path, *, folder: Path, environment: Mapping[str, str]
) -> int:
    """Start this Python so that it outlives this process, its group, its tree and its terminal.

    It gets no input, appends its output to the log, and inherits nothing else that is open here.
    Returns its id, or raises `OSError`.
    """
    with os.fdopen(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as output:
        pid = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _GO_BETWEEN, sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            cwd=folder,
            env=environment,
            check=False,
            **APART,
        ).stdout
    if not pid:
        raise ChildProcessError(f"Could not start a background process. See {log}.")
    return int(pid)


def is_readable(pipe: int, timeout: float) -> bool:
    """Wait until it has data, or has been closed."""
    return _becomes(pipe, select.POLLIN, timeout)


def _becomes(descriptor: int, event: int, timeout: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(timeout * 1000))


class Parent:
    """The process that started this helper."""

    # One that has only just woken may be seen in an ordinary, short transaction.
    STUCK_FOR = 0.2

    def __init__(self, pid: int) -> None:
        self._pid = pid

    @property
    def alive(self) -> bool:
        return os.getppid() == self._pid

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def may_be_writing(self, database: str) -> bool:
        """Whether it holds SQLite's write lock.

        Never ask in a process that uses the database: closing the file drops that one's locks.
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
            return False
        return bool(answer[type_at] != fcntl.F_UNLCK and answer[pid_at] == self._pid)


def own_group() -> int:
    return os.getpgrp()


def kill_marked(flags: Collection[str], *, spare_group: int | None = None, wait: float = 0) -> None:
    """Kill whatever has one of these flags, with all that it started, and wait for it to be gone.

    In `spare_group`, which is our own unless it is given, only the marked process is killed.
    """
    from leasewright.system.command_lines import marked

    spare_group = own_group() if spare_group is None else spare_group
    groups = set()
    for process in marked(flags):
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
    import psutil

    for pid in psutil.pids():
        with contextlib.suppress(Exception):
            if os.getpgid(pid) in groups and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


class Family:
    """Ties a process and all that it starts to our own life, where no process group holds them.

    Here a browser leads a group, which keeps even its orphans in reach of `kill_marked`.
    """

    def __init__(self, pid: int, folder: Path) -> None:
        """Other processes know it by the folder."""

    def end(self) -> None:
        """Kill what is left of it."""

    @staticmethod
    def end_at(folder: Path) -> None:
        """The same, from another process."""


def stay_restartable() -> None:
    """Call it at the start of a process that may call `restart`."""


def restart(environment: Mapping[str, str], changes: Mapping[str, str]) -> NoReturn:
    """Run this command anew, so that a service manager or a shell sees one process throughout."""
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**environment, **changes})
