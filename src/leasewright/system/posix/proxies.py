"""The system's proxy settings, read from where Chromium reads them."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

_LIKE_GNOME = re.compile("GNOME|Unity|Cinnamon|Deepin|Pantheon|UKUI")


def of_system() -> tuple[str, str] | None:
    """As the values of `--proxy-server` and `--proxy-bypass-list`. None if a script decides."""
    desktop = os.getenv("XDG_CURRENT_DESKTOP", "")
    if sys.platform == "darwin":
        return _of_macos(_output("scutil", "--proxy"))
    if _LIKE_GNOME.search(desktop):
        settings = _of_gnome(_output("gsettings", "list-recursively", "org.gnome.system.proxy"))
    else:
        settings = _of_kde() if "KDE" in desktop else ("", "")
    return _of_environment() if settings == ("", "") else settings


def _of_environment() -> tuple[str, str] | None:
    found = {name.lower(): value for name, value in sorted(os.environ.items())}
    if "auto_proxy" in found:
        return None
    servers = found.get("all_proxy") or _by_scheme(
        http=found.get("http_proxy"), https=found.get("https_proxy")
    )
    if not servers and (socks := found.get("socks_server")):
        version = "4" if found.get("socks_version") == "4" else "5"
        servers = f"socks{version}://{socks.rpartition('://')[2]}"
    # Here a name also stands for all the names that end in it.
    names = re.findall(r"[^,;\s]+", found.get("no_proxy", ""))
    return servers, ",".join(re.sub(r"^(?=[\w.-]*[a-zA-Z][\w.:-]*$)", "*", n) for n in names)


def _of_gnome(listing: str) -> tuple[str, str] | None:
    lines = re.findall(r"^org\.gnome\.system\.proxy\.?(\w*) (\S+) (.*)$", listing, re.MULTILINE)
    found = {f"{group}.{key}": value.strip("'") for group, key, value in lines}
    if found.get(".mode") != "manual":
        return None if found.get(".mode") == "auto" else ("", "")
    http, https, socks = (
        host and f"{host}:{found.get(f'{kind}.port')}"
        for kind in ("http", "https", "socks")
        for host in [found.get(f"{kind}.host")]
    )
    servers = _by_scheme(http=http, https=https, socks=socks and f"socks5://{socks}")
    return servers, ",".join(re.findall("'(.*?)'", found.get(".ignore-hosts", "")))


def _of_kde() -> tuple[str, str] | None:
    found = {}
    with contextlib.suppress(OSError, ValueError):
        file = Path(os.getenv("XDG_CONFIG_HOME") or Path.home() / ".config", "kioslaverc")
        found = dict(re.findall(r"^(\w+)=(.*)$", file.read_text("utf-8"), re.MULTILINE))
    kind = found.get("ProxyType", "0")
    if kind in ("0", "4"):  # No proxy, or that of the environment.
        return "", ""
    if kind != "1" or found.get("ReversedException") == "true":
        return None
    servers = {k: found.get(f"{k}Proxy", "").replace(" ", ":") for k in ("http", "https", "socks")}
    return _by_scheme(**servers), found.get("NoProxyFor", "")


def _of_macos(listing: str) -> tuple[str, str] | None:
    found = dict(re.findall(r"^  (\w+) : (.*)$", listing, re.MULTILINE))
    if "1" in (found.get("ProxyAutoConfigEnable"), found.get("ProxyAutoDiscoveryEnable")):
        return None
    http, https, socks = (
        f"{found.get(f'{kind}Proxy')}:{found.get(f'{kind}Port')}"
        if found.get(f"{kind}Enable") == "1"
        else None
        for kind in ("HTTP", "HTTPS", "SOCKS")
    )
    bypass = re.findall(r"^    \d+ : (.*)$", listing, re.MULTILINE)
    bypass += ["<local>"] * (found.get("ExcludeSimpleHostnames") == "1")
    return _by_scheme(http=http, https=https, socks=socks and f"socks5://{socks}"), ",".join(bypass)


def _by_scheme(**servers: str | None) -> str:
    return ";".join(f"{scheme}={server}" for scheme, server in servers.items() if server)


def _output(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
    return ""
