"""The system's proxy settings, read from where Chromium reads them."""

import ctypes
import sys
from functools import cache

assert sys.platform == "win32"

_BY_DHCP_OR_DNS = 3


class _Settings(ctypes.Structure):
    _fields_ = (
        ("detects", ctypes.c_int),
        ("script", ctypes.c_wchar_p),
        ("servers", ctypes.c_wchar_p),
        ("bypass", ctypes.c_wchar_p),
    )


def of_system() -> tuple[str, str] | None:
    found = _Settings()
    ctypes.WinDLL("winhttp").WinHttpGetIEProxyConfigForCurrentUser(ctypes.byref(found))
    if found.script or (found.detects and _network_has_script()):
        return None
    return found.servers or "", found.bypass or ""


@cache
def _network_has_script() -> bool:
    """Windows looks for one by default, and few networks have one. Looking may take seconds."""
    detect = ctypes.WinDLL("winhttp").WinHttpDetectAutoProxyConfigUrl
    return bool(detect(_BY_DHCP_OR_DNS, ctypes.byref(ctypes.c_wchar_p())))
