"""Finds where an everyday browser listens, or says what its owner has to do.

It reads only files and the list of processes, so the browser asks its owner nothing.
"""

import contextlib
import json
import os
import re
import socket
import sys
from pathlib import Path

import psutil

from leasewright.errors import BrowserError
from leasewright.model.channels import CHANNELS

SWITCH = '"Allow remote debugging for this browser instance"'
_FIRST_WITH_SWITCH = 144

_system: str = sys.platform


def data_folder(name: str) -> Path:
    """Where Playwright would look for it."""
    channel, variable = CHANNELS[name], os.environ.get
    if _system == "win32":
        local = variable("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
        return Path(local, channel.windows, "User Data")
    if _system == "darwin":
        return Path.home() / "Library" / "Application Support" / channel.macos
    config = variable("CHROME_CONFIG_HOME") or variable("XDG_CONFIG_HOME")
    usual = Path(config or Path.home() / ".config", channel.linux)
    return Path(variable("CHROME_USER_DATA_DIR") or usual)


def folder_of(pid: int) -> Path | None:
    """The data folder of this process, if it is an everyday browser."""
    for folder in map(data_folder, CHANNELS):
        with contextlib.suppress(OSError):
            if (process := _running_in(folder)) and process.pid == pid:
                return folder
    return None


def endpoint(name: str) -> str:
    """Its WebSocket's address. Raises `BrowserError` if it cannot be attached to."""
    folder, page = data_folder(name), CHANNELS[name].switch_page
    switch_on = f"open {page} in it, and turn on {SWITCH}"
    try:
        if not folder.is_dir():
            raise cannot_attach(
                name, f"this user has never run it, as there is no {folder}. Start it, {switch_on}"
            )
        process = _running_in(folder)
        if process and (address := _address(folder, process)):
            return address
    except (OSError, psutil.AccessDenied):
        raise cannot_attach(
            name,
            f"this program may not look at it or at {folder}. Run Leasewright as the browser's "
            "user, and let it read that folder",
        ) from None
    if (version := _version(folder)) < _FIRST_WITH_SWITCH:
        why = f"it has version {version}. Update it to {_FIRST_WITH_SWITCH} or later, {switch_on}"
    elif process:
        why = (
            f"remote debugging is off. Open {page} in it, and turn on {SWITCH}. If that is on, "
            "restart the browser. If it is locked, ask about the policy RemoteDebuggingAllowed"
        )
    elif _was_switched_on(folder):
        why = "it is not running. Start it"
    else:
        why = f"it is not running. Start it, {switch_on}"
    raise cannot_attach(name, why)


def describe(name: str) -> str:
    """With the machine, since a name means another browser on each."""
    return f"{CHANNELS[name].title} on {socket.gethostname()}"


def cannot_attach(name: str, why: str) -> BrowserError:
    return BrowserError(f"Could not attach to {describe(name)}: {why}.")


def _running_in(folder: Path) -> psutil.Process | None:
    if _system != "win32":
        with contextlib.suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            return psutil.Process(int((folder / "SingletonLock").readlink().name.split("-")[-1]))
        return None
    # There the lock names no process, but the program's folder is named as the data's is.
    user = psutil.Process().username()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if (
                Path(process.exe()).parts[-3:-1] == (folder.parent.name, "Application")
                and process.name().lower() in ("chrome.exe", "msedge.exe")
                and not re.search("--(type|user-data-dir)=", " ".join(process.cmdline()))
                and process.username() == user
            ):
                return process
    return None


def _address(folder: Path, process: psutil.Process) -> str | None:
    """The file outlives its server, and by then another browser may have the port."""
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        text = (folder / "DevToolsActivePort").read_text("ascii", "replace")
        if found := re.fullmatch(r"(\d{1,5})\s+(/devtools/browser[\w/-]*)\s*", text):
            for each in process.net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and each.laddr.port == int(found[1]):
                    host = "[::1]" if each.family == socket.AF_INET6 else "127.0.0.1"
                    return f"ws://{host}:{found[1]}{found[2]}"
    return None


def _version(folder: Path) -> int:
    with contextlib.suppress(OSError, ValueError):
        return int((folder / "Last Version").read_bytes().partition(b".")[0])
    return _FIRST_WITH_SWITCH


def _was_switched_on(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        state = json.loads((folder / "Local State").read_bytes())
        return state["devtools"]["remote_debugging"]["user-enabled"] is True
    return False
