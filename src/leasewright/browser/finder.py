"""Find a Chromium executable without starting Playwright's driver."""

import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from leasewright.errors import BrowserError

_SHELLS = ("chromium-headless-shell", "chrome-headless-shell", "headless_shell")
_FULL = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_MAC_APPS = ("Chromium", "Google Chrome")
_INSTALL = (
    "Install one with `playwright install chromium` or your system's chromium package, "
    "or set LEASEWRIGHT_BROWSER to its executable."
)


def find_browser(configured: str | None, *, headless: bool) -> Path:
    if configured:
        found = shutil.which(Path(configured).expanduser())
        if found is None:
            raise BrowserError(
                f"LEASEWRIGHT_BROWSER is {configured!r}, which is neither an executable file nor "
                "a program on PATH. Correct it, or unset it to use an installed Chromium."
            )
        if headless or not is_shell(Path(found)):
            return Path(found).absolute()
    for candidate in _candidates(headless):
        if (found := shutil.which(candidate)) and (headless or not is_shell(Path(found))):
            return Path(found).absolute()
    if headless:
        raise BrowserError(f"No Chromium or Chrome was found. {_INSTALL}")
    raise BrowserError(
        f"No Chromium or Chrome that can open a window was found; a headless shell cannot. "
        f"{_INSTALL}"
    )


def has_display() -> bool:
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def is_shell(executable: Path) -> bool:
    names = f"{executable.name} {executable.resolve().name}"
    return "headless-shell" in names.replace("_", "-")


def _candidates(headless: bool) -> Iterator[Path | str]:
    if headless:
        yield from _playwright_builds("chromium-headless-shell")
    yield from _playwright_builds("chromium")
    if headless:
        yield from _SHELLS
    yield from _FULL
    if sys.platform == "darwin":
        for folder in (Path("/Applications"), Path.home() / "Applications"):
            yield from (folder / f"{app}.app/Contents/MacOS/{app}" for app in _MAC_APPS)


def _playwright_builds(name: str) -> Iterator[Path]:
    """The executables of the revision that the installed Playwright was released with."""
    spec = importlib.util.find_spec("playwright")
    if spec is None or spec.origin is None:
        return
    package = Path(spec.origin).parent / "driver" / "package"
    try:
        builds = json.loads((package / "browsers.json").read_bytes())["browsers"]
    except OSError:
        return
    for build in builds:
        if build["name"] == name:
            folder = _playwright_cache(package) / f"{name.replace('-', '_')}-{build['revision']}"
            if (folder / "INSTALLATION_COMPLETE").exists():
                for pattern in (*_SHELLS, "chrome", "*.app/Contents/MacOS/*"):
                    yield from folder.glob(f"*/{pattern}")


def _playwright_cache(package: Path) -> Path:
    chosen = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    if chosen:
        return package / ".local-browsers" if chosen == "0" else Path(chosen)
    if sys.platform == "darwin":
        return Path.home() / "Library/Caches/ms-playwright"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ms-playwright"
