"""Runs Playwright's recorder in a person's window, and keeps what it wrote however that ends."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from leasewright.authoring.recording.activity import Activity
from leasewright.authoring.recording.passwords import Typing
from leasewright.backend import Backend
from leasewright.browser import playwright_internals
from leasewright.browser.bounded import first_line, to_the_end
from leasewright.browser.chromium.finder import find_browser, has_display
from leasewright.errors import BrowserError, Conflict
from leasewright.profiles.login_window import Window, open_window, whole_url
from leasewright.store.profiles import profile_states
from leasewright.store.views.holders import ByHand

_START_TIMEOUT = 60.0
# The recorder holds a click back for 0.5 s, in case it is double, and writes 0.25 s after that.
_CATCH_UP = 1.5


@dataclass
class Recording:
    """It belongs to the caller, who so has the steps even if `record` raises."""

    url: str
    script: str | None = field(default=None, repr=False)
    """As the recorder wrote it, passwords included. None if the recorder never started."""
    typing: Typing = field(default_factory=Typing)
    activity: Activity = field(default_factory=Activity)


def check_start(backend: Backend, name: str, url: str) -> str:
    """Refuse a recording that cannot work, and return the whole URL to open."""
    if backend.db.read(profile_states.one, name).cdp_url:
        raise Conflict(
            f"Profile {name} attaches to a running browser, whose other tabs would be recorded "
            "too. Record on a profile that has a browser of its own."
        )
    url = whole_url(url, "The page to record on")
    if not has_display():
        raise BrowserError(
            "There is no display to open the recorder on. Run this command on a desktop, or "
            "forward one with ssh -X."
        )
    find_browser(backend.settings.browser, headless=False)
    return url


async def record(
    backend: Backend,
    name: str,
    recording: Recording,
    done: threading.Event,
    timeout: float,
    on_wait: Callable[[str], None],
) -> None:
    """Returns once the person has closed the window, or `done` is set, and the login is saved."""
    async with open_window(backend, name, ByHand.RECORDING, timeout, on_wait) as window:
        # The watchdog removes this folder even if we are killed, and the passwords with it.
        script = window.browser.scratch / "recording.py"
        await _start(window, recording, script)
        try:
            await window.attend(recording.url, done)
            died = await window.has_died()
        finally:
            await to_the_end(_finish(window, recording, script))
        if died:
            raise BrowserError(
                f"The browser of profile {name} crashed or was ended from outside. Its cookies "
                "and local storage were saved until then. Record the remaining steps separately."
            )


async def _start(window: Window, recording: Recording, script: Path) -> None:
    from playwright.async_api import Error

    try:
        async with asyncio.timeout(_START_TIMEOUT):
            await recording.typing.watch(window.browser.context)
            await recording.activity.watch(window.browser.context)
            await playwright_internals.start_recorder(window.browser.context, script)
    except (Error, TimeoutError) as error:
        raise BrowserError(
            f"Playwright's recorder did not open: {first_line(error)}. "
            "Check the browser and the display with: leasewright doctor"
        ) from None


async def _finish(window: Window, recording: Recording, script: Path) -> None:
    try:
        await recording.activity.stop()
        await window.held.browser.close()
        # Only a clean close makes the recorder write at once.
        if not await window.browser.close():
            await asyncio.sleep(_CATCH_UP)
    finally:
        recording.script = _take(script)


def _take(script: Path) -> str:
    text = ""
    with contextlib.suppress(FileNotFoundError):
        text = script.read_bytes().decode(errors="replace")
        script.unlink()
    return text
