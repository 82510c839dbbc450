"""Find a Chromium executable without starting Playwright's driver."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from leasewright.browser import playwright_internals
from leasewright.errors import BrowserError

_SHELLS = ("chromium-headless-shell", "chrome-headless-shell", "headless_shell")
_FULL = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"),
    *("microsoft-edge", "microsoft-edge-stable"),
)
_LINUX_PROGRAMS = ("/opt/google/chrome/chrome", "/opt/microsoft/msedge/msedge")
_MAC_FOLDERS = ("/Applications", "~/Applications")
_MAC_APPS = ("Chromium", "Google Chrome", "Microsoft Edge")
_WINDOWS_FOLDERS = ("LOCALAPPDATA", "PROGRAMFILES", "PROGRAMFILES(X86)")
_WINDOWS_PROGRAMS = (
    "Chromium/Application/chrome.exe",
    "Google/Chrome/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
)
_SCRIPT_BYTES = 1 << 16
# Type checkers would otherwise read the branch of one system only.
_system: str = sys.platform


def find_browser(configured: str | None, *, headless: bool) -> Path:
    if configured:
        found = shutil.which(str(Path(configured).expanduser()))
        if found is None:
            raise BrowserError(
                f"LEASEWRIGHT_BROWSER is {configured!r}, which is neither an executable file nor "
                "a program on PATH. Correct it, or unset it to use an installed Chromium."
            )
        if headless or not is_shell(Path(found)):
            return Path(found).absolute()
    confined = None
    for candidate in _candidates(headless):
        if (found := shutil.which(str(candidate))) and (headless or not is_shell(Path(found))):
            if not is_confined(Path(found)):
                return Path(found).absolute()
            confined = confined or Path(found).absolute()
    if confined:
        return confined
    lack = "was found" if headless else "that can open a window was found; a headless shell cannot"
    raise BrowserError(
        f"No Chromium, Chrome or Edge {lack}. Set LEASEWRIGHT_BROWSER to the executable of one, "
        f"or get one with: {playwright_command('install chromium')}"
    )


def playwright_command(words: str) -> str:
    """As the user can type it. After `pipx install`, for one, `playwright` is not on PATH."""
    python = Path(sys.executable)
    if (on_path := shutil.which("python")) and Path(on_path).parent == python.parent:
        program = "python"
    elif _system == "win32":
        program = f'"{python}"' if " " in str(python) else str(python)
    else:
        program = shlex.quote(str(python))
    return f"{program} -m playwright {words}"


def is_confined(executable: Path) -> bool:
    """Whether it is a snap or a Flatpak, whose /tmp is not the one where our files are."""
    # /snap/bin/chromium is a link to the program `snap`, and chromium-browser a script around it.
    starts_one = re.search(r"/snap/bin/|\b(snap|flatpak) run\b", script_text(executable))
    return bool(starts_one) or executable.resolve().name == "snap"


def confinement_warning(executable: Path) -> str | None:
    if not is_confined(executable):
        return None
    return (
        f"{executable} is a snap or a Flatpak, with a /tmp of its own, so uploads and downloads "
        f"may fail. Get another browser with: {playwright_command('install chromium')}"
    )


def script_text(executable: Path) -> str:
    """Empty unless it is a script, as many browsers on Linux are."""
    try:
        with executable.open("rb") as file:
            text = file.read(_SCRIPT_BYTES).decode(errors="replace")
    except OSError:
        return ""
    return text if text.startswith("#!") else ""


def has_display() -> bool:
    return _system in ("darwin", "win32") or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))
    )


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
    if _system == "darwin":
        folders = [Path(each).expanduser() for each in _MAC_FOLDERS]
        yield from (at / f"{app}.app/Contents/MacOS/{app}" for app in _MAC_APPS for at in folders)
    elif _system == "win32":
        folders = [Path(os.environ[name]) for name in _WINDOWS_FOLDERS if os.environ.get(name)]
        yield from (at / program for program in _WINDOWS_PROGRAMS for at in folders)
    else:
        yield from _LINUX_PROGRAMS


def _playwright_builds(name: str) -> Iterator[Path]:
    """The executables of the revision that the installed Playwright was released with.

    If it does not say which that is, they are those of every revision, the newest first.
    """
    if (package := playwright_internals.package_folder()) is None:
        return
    revision = playwright_internals.browser_revisions().get(name, "[0-9]*")
    folders = _playwright_cache(package).glob(f"{name.replace('-', '_')}-{revision}")
    for folder in sorted(folders, key=lambda each: (len(each.name), each.name), reverse=True):
        if (folder / "INSTALLATION_COMPLETE").exists():
            for pattern in (*_SHELLS, "chrome", "*.app/Contents/MacOS/*"):
                yield from folder.glob(f"*/{pattern}{'.exe' if _system == 'win32' else ''}")


def _playwright_cache(package: Path) -> Path:
    chosen = os.environ.get("PLAYWRIGHT_BROWSERS_PATH")
    if chosen:
        return package / ".local-browsers" if chosen == "0" else Path(chosen)
    if _system == "darwin":
        caches = Path.home() / "Library/Caches"
    elif _system == "win32":
        caches = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local")
    else:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return caches / "ms-playwright"
