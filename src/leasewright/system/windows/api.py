"""The calls of the Windows API that Python does not wrap. Each raises `OSError` if it fails."""

import contextlib
import ctypes
import functools
import subprocess
import sys
from collections.abc import Iterator, Mapping
from ctypes import byref, c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPWSTR, UINT
from typing import Any

assert sys.platform == "win32"

import _winapi  # noqa: E402

PROCESS_TERMINATE = 0x1
_PROCESS_CREATE_PROCESS = 0x80
_PROCESS_SET_QUOTA = 0x100
_PARENT_PROCESS = 0x20000
_UNICODE_ENVIRONMENT = 0x400
_EXTENDED_STARTUP = 0x80000
_JOB_OBJECT_TERMINATE = 0x8
_JOB_EXTENDED_LIMITS = 9
_JOB_SILENT_BREAKAWAY_OK = 0x1000
_JOB_KILL_ON_CLOSE = 0x2000
_TOKEN_QUERY = 0x8
_TOKEN_USER = 1
_FILE_OBJECT = 1
_PROTECTED_DACL = 0x80000004

# Our own instances, so that the types set below reach no other user of ctypes.
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)


def _declare(function: Any, result: Any, *arguments: Any, checked: bool = True) -> Any:
    def check(value: Any, *_: object) -> Any:
        if not value:
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    function.restype, function.argtypes = result, arguments
    if checked:
        function.errcheck = check
    return function


SetEvent = _declare(_kernel.SetEvent, BOOL, HANDLE)
LockFile = _declare(_kernel.LockFile, BOOL, HANDLE, *[DWORD] * 4)
UnlockFile = _declare(_kernel.UnlockFile, BOOL, HANDLE, *[DWORD] * 4)
_console_mode = _declare(_kernel.GetConsoleMode, BOOL, HANDLE, c_void_p, checked=False)
_free = _declare(_kernel.LocalFree, c_void_p, c_void_p, checked=False)
_create_job = _declare(_kernel.CreateJobObjectW, HANDLE, c_void_p, LPCWSTR)
_open_job = _declare(_kernel.OpenJobObjectW, HANDLE, DWORD, BOOL, LPCWSTR)
_limit_job = _declare(_kernel.SetInformationJobObject, BOOL, HANDLE, UINT, c_void_p, DWORD)
_assign_to_job = _declare(_kernel.AssignProcessToJobObject, BOOL, HANDLE, HANDLE)
_terminate_job = _declare(_kernel.TerminateJobObject, BOOL, HANDLE, UINT)
_create_process = _declare(
    _kernel.CreateProcessW,
    *(BOOL, LPCWSTR, LPWSTR, c_void_p, c_void_p, BOOL, DWORD, c_void_p, LPCWSTR, *[c_void_p] * 2),
)
_new_attributes = _declare(
    _kernel.InitializeProcThreadAttributeList, BOOL, c_void_p, DWORD, DWORD, c_void_p
)
_set_attribute = _declare(
    _kernel.UpdateProcThreadAttribute,
    *(BOOL, c_void_p, DWORD, c_size_t, c_void_p, c_size_t, c_void_p, c_void_p),
)
_delete_attributes = _declare(_kernel.DeleteProcThreadAttributeList, None, c_void_p, checked=False)
_open_token = _declare(_security.OpenProcessToken, BOOL, HANDLE, DWORD, c_void_p)
_read_token = _declare(_security.GetTokenInformation, BOOL, HANDLE, UINT, c_void_p, DWORD, c_void_p)
_spell_sid = _declare(_security.ConvertSidToStringSidW, BOOL, c_void_p, c_void_p)
_parse_descriptor = _declare(
    _security.ConvertStringSecurityDescriptorToSecurityDescriptorW,
    *(BOOL, LPCWSTR, DWORD, c_void_p, c_void_p),
)
_dacl_of = _declare(_security.GetSecurityDescriptorDacl, BOOL, *[c_void_p] * 4)
_set_security = _declare(
    _security.SetNamedSecurityInfoW, DWORD, LPCWSTR, UINT, DWORD, *[c_void_p] * 4, checked=False
)


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("working_set", c_size_t * 2),
        ("processes", DWORD),
        ("affinity", c_size_t),
        ("priorities", DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", ctypes.c_uint64 * 6), ("memory", c_size_t * 4))


class _Startup(ctypes.Structure):
    _fields_ = (
        ("size", DWORD),
        ("names", c_void_p * 3),
        ("window", DWORD * 9),
        ("handles", c_void_p * 4),
        ("attributes", c_void_p),
    )


class _Started(ctypes.Structure):
    _fields_ = (("process", HANDLE), ("thread", HANDLE), ("ids", DWORD * 2))


@contextlib.contextmanager
def _closing(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        _winapi.CloseHandle(handle)


def job_around(pid: int, name: str | None, *, children_leave: bool = False) -> int:
    """The handle of a new Job Object with this process in it. Closing that kills its processes."""
    limits = _ExtendedLimits()
    limits.basic.flags = _JOB_KILL_ON_CLOSE | (_JOB_SILENT_BREAKAWAY_OK if children_leave else 0)
    job: int = _create_job(None, name)
    try:
        _limit_job(job, _JOB_EXTENDED_LIMITS, byref(limits), ctypes.sizeof(limits))
        rights = _PROCESS_SET_QUOTA | PROCESS_TERMINATE
        with _closing(_winapi.OpenProcess(rights, False, pid)) as process:
            _assign_to_job(job, process)
    except BaseException:
        _winapi.CloseHandle(job)
        raise
    return job


def run(command: list[str], folder: str, environment: Mapping[str, str], parent: int | None) -> int:
    """Run it with no console and no handle of ours, and return its exit code.

    It is in those of its parent's Job Objects that it may not leave. `Popen` cannot name a parent.
    """
    variables = sorted((name.upper(), value) for name, value in environment.items())
    block = ctypes.create_unicode_buffer("".join(f"{n}={v}\0" for n, v in variables) + "\0")
    line = ctypes.create_unicode_buffer(subprocess.list2cmdline(command))
    # One attribute takes 48 bytes.
    attributes, started = (c_void_p * 32)(), _Started()
    startup = _Startup(size=ctypes.sizeof(_Startup), attributes=ctypes.addressof(attributes))

    def create(flags: int) -> None:
        flags |= subprocess.DETACHED_PROCESS | _UNICODE_ENVIRONMENT | _EXTENDED_STARTUP
        _create_process(
            command[0],
            line,
            None,
            None,
            False,
            flags,
            block,
            folder,
            *map(byref, (startup, started)),
        )

    with contextlib.ExitStack() as stack:
        _new_attributes(attributes, 1, 0, byref(c_size_t(ctypes.sizeof(attributes))))
        stack.callback(_delete_attributes, attributes)
        if parent is not None:
            opened = _winapi.OpenProcess(_PROCESS_CREATE_PROCESS, False, parent)
            handle = HANDLE(stack.enter_context(_closing(opened)))
            _set_attribute(
                attributes, 0, _PARENT_PROCESS, byref(handle), ctypes.sizeof(handle), None, None
            )
        try:
            create(subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            create(0)
    with _closing(started.thread), _closing(started.process) as process:
        _winapi.WaitForSingleObject(process, _winapi.INFINITE)
        return _winapi.GetExitCodeProcess(process)


def is_console(handle: int) -> bool:
    return bool(_console_mode(handle, byref(DWORD())))


def end_job(name: str) -> None:
    with _closing(_open_job(_JOB_OBJECT_TERMINATE, False, name)) as job:
        _terminate_job(job, 1)


@functools.cache
def user_sid() -> str:
    token, text = HANDLE(), LPWSTR()
    # A pointer to the id comes first, and the id itself takes at most 68 bytes.
    user = (c_void_p * 32)()
    _open_token(_winapi.GetCurrentProcess(), _TOKEN_QUERY, byref(token))
    with _closing(token.value or 0):
        _read_token(token, _TOKEN_USER, user, ctypes.sizeof(user), byref(DWORD()))
    _spell_sid(user[0], byref(text))
    try:
        return str(text.value)
    finally:
        _free(text)


def set_access(path: str, sddl: str) -> None:
    """Replace the file's access list, so that it inherits nothing from its folder."""
    descriptor, dacl = c_void_p(), c_void_p()
    _parse_descriptor(sddl, 1, byref(descriptor), None)
    try:
        _dacl_of(descriptor, byref(BOOL()), byref(dacl), byref(BOOL()))
        if code := _set_security(path, _FILE_OBJECT, _PROTECTED_DACL, None, None, dacl, None):
            raise ctypes.WinError(code)
    finally:
        _free(descriptor)
