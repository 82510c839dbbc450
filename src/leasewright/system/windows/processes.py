"""Starting, watching and ending other processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402

from leasewright.system.windows import api, console  # noqa: E402

# With a hidden console of its own, it also misses Ctrl-Break and the closing of the window.
APART: Mapping[str, Any] = {
    "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
}
SYSTEM_VARIABLES = (
    "SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT OS COMPUTERNAME SESSIONNAME LOGONSERVER "
    "USERNAME USERDOMAIN* USERDNSDOMAIN USERPROFILE HOMEDRIVE HOMEPATH APPDATA LOCALAPPDATA "
    "PUBLIC ALLUSERSPROFILE PROGRAMDATA PROGRAMFILES* PROGRAMW6432 COMMONPROGRAM* PROCESSOR_* "
    "NUMBER_OF_PROCESSORS"
)
TEMP_VARIABLES = ("TEMP", "TMP")

_PIPE_BYTES = 1 << 16
_PIPE_NOWAIT = 1
_PAUSE = 0.02
_WAL_WRITE_LOCK = 120
_WAL_HEADER_BYTES = 48
# Names the file in which a process that wants a restart leaves the next one's variables.
_RESTART_NOTE = "_LEASEWRIGHT_RESTART"
_restart_note: str | None = None
# A virtual environment's python.exe only starts the real one, which is the one to watch.
_REAL_PYTHON: str = getattr(sys, "_base_executable", sys.executable)
# Any other exit code of the go-between is Python's own for an error, or the system's for a crash.
_PROCESS_IDS = range(4, 1 << 31)


def _python(
    arguments: list[str], variables: Mapping[str, str], **options: Any
) -> "subprocess.Popen[bytes]":
    launcher = {} if sys.executable == _REAL_PYTHON else {"__PYVENV_LAUNCHER__": sys.executable}
    return subprocess.Popen(
        [_REAL_PYTHON, *arguments], env=os.environ | launcher | {**variables}, **options
    )


class Helper:
    def __init__(self, arguments: list[str], claim: int) -> None:
        theirs, self._input = _winapi.CreatePipe(None, _PIPE_BYTES)
        with os.fdopen(msvcrt.open_osfhandle(theirs, os.O_RDONLY), "rb") as stdin:
            try:
                _winapi.SetNamedPipeHandleState(self._input, _PIPE_NOWAIT, None, None)
                self.process = _python(
                    arguments, {}, stdin=stdin, stdout=subprocess.PIPE, bufsize=0, **APART
                )
            except BaseException:
                _winapi.CloseHandle(self._input)
                raise

    def send(self, line: bytes, timeout: float) -> None:
        give_up = time.monotonic() + timeout
        while line := line[_winapi.WriteFile(self._input, line)[0] :]:
            if time.monotonic() > give_up:
                raise BlockingIOError
            time.sleep(_PAUSE)

    def end(self) -> None:
        with self.process:
            self.process.kill()
        _winapi.CloseHandle(self._input)


def start_detached(
    arguments: list[str], log: Path, *, folder: Path, environment: Mapping[str, str]
) -> int:
    """Some clients keep a server in a Job Object that nothing may leave, and end it all at once.

    A process has the jobs of its parent, so there the nearest ancestor outside is named as that.
    """
    log.open("ab").close()
    script = [_REAL_PYTHON, "-I", "-S", str(Path(__file__).with_name("go_between.py"))]

    def start(where: str, parent: int | None) -> int:
        command = [*script, where, str(log.absolute()), sys.executable, *arguments]
        code = api.run(command, str(folder), environment, parent)
        if code and code not in _PROCESS_IDS:
            raise ChildProcessError(f"Could not start a background process. See {log}.")
        return code

    if pid := start("outside", None):
        return pid
    furthest = None
    for ancestor in _own_ancestors():
        with contextlib.suppress(OSError):
            if pid := start("outside", ancestor):
                return pid
            furthest = ancestor
    return start("anywhere", furthest)


def _own_ancestors() -> Iterator[int]:
    """Nearest first, and only this user's, since a process also has the rights of its parent."""
    import psutil

    with contextlib.suppress(psutil.Error):
        process = psutil.Process()
        user = process.username()
        while (parent := process.parent()) and parent.username() == user:
            yield parent.pid
            process = parent


def is_readable(pipe: int, timeout: float) -> bool:
    """Nothing can wait for an anonymous pipe, so it is polled. What is no pipe counts as ready."""
    give_up = time.monotonic() + timeout
    with contextlib.suppress(OSError):
        while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
            if (left := give_up - time.monotonic()) <= 0:
                return False
            time.sleep(min(left, _PAUSE))
    return True


class Parent:
    # Longer than another process's ordinary transaction, which cannot be told from the parent's.
    STUCK_FOR = 2.0

    def __init__(self, pid: int) -> None:
        # While this is open, its id cannot pass to another process.
        self._handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE | api.PROCESS_TERMINATE, False, pid)
        self._header = b""

    @property
    def alive(self) -> bool:
        return _winapi.WaitForSingleObject(self._handle, 0) == _winapi.WAIT_TIMEOUT

    def kill(self) -> None:
        _winapi.TerminateProcess(self._handle, 1)

    def may_be_writing(self, database: str) -> bool:
        """Windows does not say who has a lock: only that it is held, and nothing is committed."""
        before = self._header
        try:
            with Path(f"{database}-shm").open("rb", buffering=0) as index:
                self._header = index.read(_WAL_HEADER_BYTES)
                lock = (msvcrt.get_osfhandle(index.fileno()), _WAL_WRITE_LOCK, 0, 1, 0)
                try:
                    api.LockFile(*lock)
                except PermissionError:
                    return self._header == before
                api.UnlockFile(*lock)
        except OSError:
            pass
        return False


def own_group() -> int:
    return 0


def kill_marked(flags: Collection[str], *, spare_group: int | None = None, wait: float = 0) -> None:
    import psutil

    from leasewright.system.command_lines import marked

    doomed: set[psutil.Process] = set()
    found = roots = set(marked(flags))
    # Each is suspended before its children are listed, so that it can start none unseen.
    while found:
        doomed |= found
        for process in found:
            with contextlib.suppress(Exception):
                process.suspend()
        found = set()
        for process in roots:
            with contextlib.suppress(Exception):
                found |= set(process.children(recursive=True)) - doomed
    for process in doomed:
        with contextlib.suppress(Exception):
            process.kill()
    with contextlib.suppress(Exception):
        psutil.wait_procs(doomed, timeout=wait)


class Family:
    """A Job Object, which nothing can leave. Windows ends it when its last handle is closed."""

    def __init__(self, pid: int, folder: Path) -> None:
        self._job: int | None = api.job_around(pid, _job_name(folder))

    def end(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            _winapi.CloseHandle(job)

    @staticmethod
    def end_at(folder: Path) -> None:
        with contextlib.suppress(OSError):
            api.end_job(_job_name(folder))


def _job_name(folder: Path) -> str:
    return f"leasewright-{folder.parent.name}-{folder.name}"


def stay_restartable() -> None:
    """No program can take another's place here. So the first only starts the others, in turn."""
    global _restart_note
    if _restart_note := os.environ.pop(_RESTART_NOTE, None):
        return
    for number in console.STOP_SIGNALS:
        # The console sends it to the child too.
        signal.signal(number, lambda *_: None)
    changes: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="leasewright-restart-") as folder:
        note = Path(folder, "variables.json")
        while True:
            child = _python(sys.orig_argv[1:], changes | {_RESTART_NOTE: str(note)})
            # The child must not outlive this process, but its watchdog must outlive the child.
            job = api.job_around(child.pid, None, children_leave=True)
            code = child.wait()
            _winapi.CloseHandle(job)
            if not note.exists():
                sys.exit(code)
            changes = json.loads(note.read_bytes())
            note.unlink()


def restart(environment: Mapping[str, str], changes: Mapping[str, str]) -> NoReturn:
    assert _restart_note
    Path(_restart_note).write_bytes(json.dumps(changes).encode())
    os._exit(0)
