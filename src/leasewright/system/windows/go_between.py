"""Starts a process and ends, so that no walk down a tree of processes finds that one.

It runs as a script with only the standard library. It inherits no handle, since it may be started
as another process's child, so it opens the log itself and gives the new id as its exit code.
"""

import ctypes
import os
import subprocess
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE

assert sys.platform == "win32"

import msvcrt  # noqa: E402

_JOB_BASIC_LIMITS = 2
# These say only who may leave a job, and when its processes end.
_LIFETIME_FLAGS = 0x3C00
# Without the right to write elsewhere, every write goes to the end, whoever makes it.
_APPEND_ONLY = 0x120194
_SHARE_ALL = 7
_OPEN_ALWAYS = 4

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = HANDLE


def _tied_to_a_job() -> bool:
    """A Job Object that also limits memory or the like is meant to confine, and is not left."""
    inside = BOOL()
    _kernel.IsProcessInJob(HANDLE(-1), None, ctypes.byref(inside))
    limits = (DWORD * (16 if sys.maxsize > 2**32 else 12))()
    _kernel.QueryInformationJobObject(None, _JOB_BASIC_LIMITS, limits, ctypes.sizeof(limits), None)
    return bool(inside) and not limits[4] & ~_LIFETIME_FLAGS


def main(where: str, log: str, launcher: str, *arguments: str) -> int:
    """Returns 0 if it is to start the process only outside a job, and is in one."""
    if where == "outside" and _tied_to_a_job():
        return 0
    handle = _kernel.CreateFileW(log, _APPEND_ONLY, _SHARE_ALL, None, _OPEN_ALWAYS, 0, None)
    sys.stderr = os.fdopen(msvcrt.open_osfhandle(handle, 0), "w", encoding="utf-8")
    if launcher != sys.executable:
        os.environ["__PYVENV_LAUNCHER__"] = launcher
    return subprocess.Popen(
        [sys.executable, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        stderr=sys.stderr,
        # Without a hidden console, each program that it starts would open a window.
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW,
    ).pid


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
