"""Every use of Playwright's private parts, and the features that need them.

Any release may move these parts, so jobs run without them. A feature is checked at its first use,
and then fails alone or gives way to Playwright's own behaviour. `doctor` runs the same checks.
The parts inside Playwright's driver are in `chromium/in_driver/`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import json
import logging
import os
import re
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.browser.bounded import in_background, succeeds
from leasewright.errors import BrowserError
from leasewright.model import causes

if TYPE_CHECKING:
    from playwright.async_api import (
        APIRequestContext,
        BrowserContext,
        CDPSession,
        Download,
        Playwright,
    )
    from playwright.sync_api import Browser

log = logging.getLogger("leasewright.browser")

TESTED = "1.66.1"
"""The release in `constraints.txt`."""

RECORDS = "__pw_recorderRecordAction"
"""The function that the recorder calls in a page for each step."""

_DISPLAY = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY")
_NOTES_VARIABLE = "PWTEST_SERVER_REGISTRY"
_NOWHERE = "check.leasewright.invalid"
_CHANGED = (AttributeError, LookupError, TypeError)

own_drivers: weakref.WeakSet[Playwright] = weakref.WeakSet()
"""Those whose process was started with our environment, and apart from the terminal."""
_verdicts: weakref.WeakKeyDictionary[Any, dict[Feature, bool]] = weakref.WeakKeyDictionary()


class Unsupported(BrowserError):
    pass


@dataclass(frozen=True)
class Feature:
    name: str
    need: str
    """It completes "Leasewright cannot"."""
    instead: str
    """What happens without it, or what the user can do."""
    in_package: Callable[[], bool] = lambda: True
    in_driver: Callable[[Playwright], Awaitable[bool]] | None = None
    in_browser: Callable[[BrowserContext], Awaitable[bool]] | None = None

    async def works(
        self, context: BrowserContext | None = None, *, playwright: Playwright | None = None
    ) -> bool:
        """It is tried on what is given, once for each. A browser that has died raises."""
        trials: list[tuple[Any, Any]] = [(playwright, self.in_driver), (context, self.in_browser)]
        if not self.in_package():
            return False
        for subject, trial in trials:
            if subject is None or trial is None:
                continue
            if self not in (known := _verdicts.setdefault(subject, {})):
                try:
                    known[self] = await trial(subject)
                except (*_CHANGED, Unsupported):
                    known[self] = False
            if not known[self]:
                return False
        return True

    async def require(self, context: BrowserContext | None = None) -> None:
        if not await self.works(context):
            raise self.error()

    def error(self) -> Unsupported:
        return Unsupported(
            f"Playwright {installed()} has changed, and Leasewright cannot {self.need} with it. "
            f"{self.instead} Upgrade Leasewright, or run: pip install playwright=={TESTED}"
        )

    def warn(self) -> None:
        """Once in a process, as it gives way."""
        _warn_once(str(self.error()))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            yield
        except _CHANGED:
            raise self.error() from None


@functools.cache
def installed() -> str:
    return version("playwright")


def is_newer_than_tested() -> bool:
    ours, theirs = ([*map(int, re.findall(r"\d+", each)[:3])] for each in (TESTED, installed()))
    return theirs > ours


@functools.cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


def _package() -> Path | None:
    spec = importlib.util.find_spec("playwright")
    return Path(spec.origin).parent if spec and spec.origin else None


@functools.cache
def _mentions(files: str, *words: str) -> bool:
    """Whether its source has them all. It checks a part that cannot be tried in advance."""
    left = {re.compile(re.escape(word.encode()) + rb"(?!\w)") for word in words}
    for file in package.rglob(files) if (package := _package()) else ():
        text = file.read_bytes()
        if not (left := {each for each in left if not each.search(text)}):
            return True
    return False


@contextlib.asynccontextmanager
async def _browser_session(context: BrowserContext) -> AsyncIterator[CDPSession]:
    assert context.browser
    session = await context.browser.new_browser_cdp_session()
    try:
        yield session
    finally:
        in_background(session.detach())


# Cookies


async def _take_over_cookies(context: BrowserContext) -> bool:
    """The driver changes nothing unless it has every part that the rules need."""
    from playwright.async_api import Error

    async with _browser_session(context) as session:
        try:
            await session.send("Leasewright.takeOverCookies", {"tested": installed() == TESTED})
        except Error:
            await session.send("Browser.getVersion")  # It may be the browser that failed.
            return False
    return True


def jar_request() -> dict[str, Any]:
    """A cookie that asks the driver to give a new request context our jar, which leaves it out."""
    value = "tested" if installed() == TESTED else "untested"
    return _check_cookie(value) | {"httpOnly": False, "secure": False, "sameSite": "Lax"}


async def has_our_jar(requests: APIRequestContext) -> bool:
    return all(each["domain"] != _NOWHERE for each in (await requests.storage_state())["cookies"])


async def _gives_our_jar(playwright: Playwright) -> bool:
    state: Any = {"cookies": [jar_request()], "origins": []}
    requests = await playwright.request.new_context(storage_state=state)
    try:
        return await has_our_jar(requests)
    finally:
        await requests.dispose()


async def _keeps_bytes(context: BrowserContext) -> bool:
    from playwright.async_api import Error

    cookie: Any = _check_cookie("\udcf6")
    try:
        with contextlib.suppress(Error):
            await context.add_cookies([cookie])
        return [each["value"] for each in await context.cookies(f"http://{_NOWHERE}")] == ["\udcf6"]
    finally:
        await context.clear_cookies(domain=_NOWHERE)


def _check_cookie(value: str) -> dict[str, Any]:
    return {"name": "leasewright", "value": value, "domain": _NOWHERE, "path": "/", "expires": -1}


# An attached browser


def on_listeners(subject: Any, event: str, tell: Callable[[bool], None]) -> None:
    """Say whether a page or a context has listeners beyond its present ones, as that changes.

    A wait such as `expect_download` counts as a listener.
    """
    with ATTACHING.in_use():
        emitter = subject._impl_obj
        present = emitter.listener_count(event)

        def on_change(added: int, changed: str, _listener: object) -> None:
            if changed == event:
                tell(emitter.listener_count(event) + added > present)

        emitter.on("newListener", functools.partial(on_change, 1))
        emitter.on("removeListener", functools.partial(on_change, 0))


def send_at_once(session: CDPSession, method: str, params: dict[str, Any]) -> None:
    """Send a command ahead of whatever the caller does next, from code that cannot await."""
    with ATTACHING.in_use():
        send = session._impl_obj._channel.send
    with contextlib.suppress(Exception):  # The browser may be gone.
        in_background(succeeds(send(method=method, params=params, timeout=0), 30))


def file_name_of(download: Download) -> str:
    """Under which it is being saved. The public way waits for its end."""
    with ATTACHING.in_use():
        return Path(download._impl_obj._artifact._initializer["absolutePath"]).name


async def _spares_the_owner(context: BrowserContext) -> bool:
    """In use, neither a listener that goes unheard nor a command that is not sent would raise."""
    heard: list[bool] = []
    async with _browser_session(context) as session:
        on_listeners(session, "Leasewright.check", heard.append)
        session.on("Leasewright.check", print)
        session.remove_listener("Leasewright.check", print)
        await session._impl_obj._channel.send(method="Browser.getVersion", params={}, timeout=0)
    return heard == [True, False]


# A browser that is lent to synchronous code


async def share(playwright: Playwright, context: BrowserContext, scratch: Path) -> str:
    """Returns where another Playwright can join the browser.

    Playwright notes the launch options in a file, with the environment and the proxy's password.
    """
    assert context.browser
    if not await LENDING.works(playwright=playwright):
        raise LENDING.error()
    try:
        endpoint = (await context.browser.bind("leasewright"))["endpoint"]
    finally:
        for note in scratch.glob("driver-*/bound/*"):
            note.unlink(missing_ok=True)
    if not any(scratch.glob("driver-*/bound")):
        await context.browser.unbind()  # This removes the file, wherever it is.
        raise LENDING.error()
    return endpoint


def treat_as_local(browser: Browser) -> None:
    """Playwright takes every socket for remote, and then refuses `download.path()`."""
    try:
        connection = browser._impl_obj._connection
        vars(connection).pop("_is_remote")
        connection._is_remote = False
    except _CHANGED:
        LENT_DOWNLOADS.warn()


async def _has_remote_flag(context: BrowserContext) -> bool:
    return "_is_remote" in vars(context._impl_obj._connection)


# The recorder


async def start_recorder(context: BrowserContext, script: Path) -> None:
    """Show the Inspector, recording. It keeps `script` up to date, a moment behind the person.

    `page.pause()` shows it too, but not recording, and gives no way to read what it wrote.
    """
    options = {"language": "python", "mode": "recording", "outputFile": str(script)}
    await RECORDING.require(context)
    with RECORDING.in_use():
        await context._impl_obj._show_recorder(
            options | {"handleSIGINT": False, "omitCallTracking": True}
        )


async def _has_recorder(context: BrowserContext) -> bool:
    return callable(context._impl_obj._show_recorder)


# The driver, its browsers and its errors


def driver_variables(temp: Path) -> dict[str, str]:
    return {
        # `Browser.bind` would leave the launch options, secrets included, in the user's cache.
        _NOTES_VARIABLE: str(temp / "bound"),
        "PWTEST_SOCKETS_DIR": str(temp),
        # The Inspector is a browser of its own, which gets the driver's environment.
        **{name: os.environ[name] for name in _DISPLAY if name in os.environ},
    }


async def _is_own(playwright: Playwright) -> bool:
    return playwright in own_drivers


def package_folder() -> Path | None:
    return package / "driver" / "package" if (package := _package()) else None


def browser_revisions() -> dict[str, str]:
    """By name, those that this release was made for. The public way is to start its driver."""
    with contextlib.suppress(OSError, ValueError, *_CHANGED):
        if package := package_folder():
            builds = json.loads((package / "browsers.json").read_bytes())["browsers"]
            return {build["name"]: build["revision"] for build in builds}
    return {}


async def _names_the_locator(context: BrowserContext) -> bool:
    from playwright.async_api import TimeoutError

    # A short wait can end before Playwright has looked, and then names nothing.
    for milliseconds in (50, 500, 3000):
        try:
            await context.pages[0].locator("#leasewright").wait_for(timeout=milliseconds)
        except TimeoutError as error:
            if "#leasewright" in (causes.selector(str(error)) or ""):
                return True
    return False


RECORDING = Feature(
    "record",
    "open its recorder",
    "Its own `playwright codegen` writes steps that you can paste into a flow.",
    in_package=lambda: _mentions("*.py", "outputFile") and _mentions("*.js", RECORDS),
    in_browser=_has_recorder,
)
ATTACHING = Feature(
    "attaching",
    "attach to a running browser",
    "It could not leave the owner's dialogs and downloads alone, so use a profile with no CDP URL.",
    in_package=lambda: _mentions("*.py", "._artifact", "._initializer", "absolutePath"),
    in_browser=_spares_the_owner,
)
LENDING = Feature(
    "Client.lease",
    "lend a browser to synchronous code",
    "`AsyncClient.lease` still works.",
    in_package=lambda: _mentions("*.js", _NOTES_VARIABLE),
    in_driver=_is_own,
)
LENT_DOWNLOADS = Feature(
    "download.path",
    "give `download.path()` under `Client.lease`",
    "`download.save_as` still works.",
    in_browser=_has_remote_flag,
)
COOKIE_RULES = Feature(
    "cookie rules",
    "have `request` treat cookies by Chromium's rules",
    "It follows Playwright's own, and sends nothing that needs a cookie which is not ASCII.",
    in_browser=_take_over_cookies,
)
COOKIE_BYTES = Feature(
    "cookie bytes",
    "keep a cookie that is not UTF-8",
    "A profile whose saved login has one is not opened.",
    in_browser=_keeps_bytes,
)
BROWSERLESS_POLLS = Feature(
    "polls without a browser",
    "poll without a browser",
    "Polls open the profile's browser.",
    in_driver=_gives_our_jar,
)
CERTIFICATES = Feature(
    "certificates",
    "use a profile's certificates in a flow",
    "Such a profile is not opened by a worker that has flows.",
    in_package=lambda: _mentions("*.js", "socks5://127.0.0.1:"),
)
OWN_DRIVER = Feature(
    "driver",
    "start its driver apart from the terminal",
    "Ctrl-C may leave a started submit in doubt, and no profile can have trusted certificates.",
    in_driver=_is_own,
)
OWN_BUILD = Feature(
    "browser build",
    "tell which build of Chromium goes",
    "It takes the newest one that Playwright has installed.",
    in_package=lambda: "chromium" in browser_revisions(),
)
LOCATORS = Feature(
    "locators in failures",
    "tell which element a failed call waited for",
    "Such a failure is reported and retried like any other.",
    in_browser=_names_the_locator,
)
FEATURES = (
    *(RECORDING, ATTACHING, LENDING, LENT_DOWNLOADS, COOKIE_RULES, COOKIE_BYTES),
    *(BROWSERLESS_POLLS, CERTIFICATES, OWN_DRIVER, OWN_BUILD, LOCATORS),
)
