"""Every use of Playwright's private parts, which no public call can replace.

Each has a test in `tests/browser/test_playwright_internals.py`, and says so clearly if a release
of Playwright lacks what it needs. Those inside its driver are in `chromium/in_driver/`.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import importlib.util
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.browser.bounded import in_background, succeeds
from leasewright.errors import BrowserError

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, CDPSession, Download, Page
    from playwright.sync_api import Browser, Playwright

Fetch = Callable[[dict[str, Any]], Awaitable[Any]]

RECORDS = "__pw_recorderRecordAction"
"""The function that the recorder calls in a page for each step."""

_FETCH_TAKES = {"url", "request", "method", "headers", "params", "data", "form", "multipart"}
_DISPLAY = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY")


def unsupported(need: str) -> BrowserError:
    return BrowserError(
        f"Playwright {version('playwright')} has changed, and Leasewright cannot {need} with it. "
        "Upgrade Leasewright, or install the release of Playwright in its constraints.txt."
    )


@contextlib.contextmanager
def _needed_to(need: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError):
        raise unsupported(need) from None


def treat_as_local(browser: Browser) -> None:
    """Playwright takes every socket for remote, and then refuses `download.path()`."""
    with _needed_to("lend a browser to synchronous code"):
        connection = browser._impl_obj._connection
        vars(connection).pop("_is_remote")
        connection._is_remote = False


def wrap_fetch(requests: Any, around: Callable[[Fetch, dict[str, Any]], Awaitable[Any]]) -> None:
    """Pass each call of a request context, sync or async, and of `route.fetch`, through `around`.

    It gets the function that sends, and the call's arguments by name.
    """
    with _needed_to("add headers to requests, or send them without a browser,"):
        fetch = requests._impl_obj._inner_fetch
        signature = inspect.signature(fetch)
        for name in (*_FETCH_TAKES, "max_redirects", "timeout"):
            signature.parameters[name]

    @functools.wraps(fetch)
    async def wrapped(*args: Any, **named: Any) -> Any:
        return await around(lambda call: fetch(**call), signature.bind(*args, **named).arguments)

    requests._impl_obj._inner_fetch = wrapped


def on_listeners(subject: Any, event: str, tell: Callable[[bool], None]) -> None:
    """Say whether a page or a context has listeners beyond its present ones, as that changes.

    A wait such as `expect_download` counts as a listener.
    """
    with _needed_to("leave a person's dialogs and downloads alone"):
        emitter = subject._impl_obj
        present = emitter.listener_count(event)

        def on_change(added: int, changed: str, _listener: object) -> None:
            if changed == event:
                tell(emitter.listener_count(event) + added > present)

        emitter.on("newListener", functools.partial(on_change, 1))
        emitter.on("removeListener", functools.partial(on_change, 0))


def send_at_once(session: CDPSession, method: str, params: dict[str, Any]) -> None:
    """Send a command ahead of whatever the caller does next, from code that cannot await."""
    with _needed_to("steer an attached browser's downloads"):
        send = session._impl_obj._channel.send
    with contextlib.suppress(Exception):  # The browser may be gone.
        in_background(succeeds(send(method=method, params=params, timeout=0), 30))


def file_name_of(download: Download) -> str:
    """Under which it is being saved. The public way waits for its end."""
    with _needed_to("tell a person's downloads from its own"):
        return Path(download._impl_obj._artifact._initializer["absolutePath"]).name


async def tab_ids(session: CDPSession, page: Page) -> tuple[str, set[str]]:
    """Its target's id, and those of the tabs that are not its pop-ups, from a browser's session."""
    with _needed_to("tell which tab a download is from"):
        guid = page._impl_obj._guid
    found = await session.send("Leasewright.getTabIds", {"guid": guid})
    return found["tab"], set(found["others"])


def running_on(loop: asyncio.AbstractEventLoop) -> Playwright | None:
    """The synchronous Playwright whose loop this is. Playwright keeps no list of its instances."""
    from playwright.sync_api import Playwright

    with _needed_to("join a synchronous Playwright that is running"):
        return next(
            (p for p in gc.get_objects() if type(p) is Playwright and p._loop is loop), None
        )


async def start_recorder(context: BrowserContext, script: Path) -> None:
    """Show the Inspector, recording. It keeps `script` up to date, a moment behind the person.

    `page.pause()` shows it too, but not recording, and gives no way to read what it wrote.
    """
    options = {"language": "python", "mode": "recording", "outputFile": str(script)}
    with _needed_to("open its recorder"):
        await context._impl_obj._show_recorder(
            options | {"handleSIGINT": False, "omitCallTracking": True}
        )


def driver_variables(temp: Path) -> dict[str, str]:
    return {
        # `Browser.bind` would leave the launch options, secrets included, in the user's cache.
        "PWTEST_SERVER_REGISTRY": str(temp / "bound"),
        "PWTEST_SOCKETS_DIR": str(temp),
        # The Inspector is a browser of its own, which gets the driver's environment.
        **{name: os.environ[name] for name in _DISPLAY if name in os.environ},
    }


def remove_bind_notes(scratch: Path) -> None:
    for note in scratch.glob("driver-*/bound/*"):
        note.unlink()


def package_folder() -> Path | None:
    spec = importlib.util.find_spec("playwright")
    return Path(spec.origin).parent / "driver" / "package" if spec and spec.origin else None


def browser_revisions() -> dict[str, str]:
    """By name, those that this release was made for. The public way is to start its driver."""
    if (package := package_folder()) is None or not (package / "browsers.json").exists():
        return {}
    with _needed_to("find the browser that Playwright installed"):
        builds = json.loads((package / "browsers.json").read_bytes())["browsers"]
        return {build["name"]: build["revision"] for build in builds}


def timeout_of(expect: Any) -> float | None:
    """What `expect.set_options` was given."""
    with _needed_to("run `expect` in a plain def"):
        timeout: float | None = expect._timeout
        return timeout
