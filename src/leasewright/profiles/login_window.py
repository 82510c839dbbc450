"""Gives a person a real window on a profile, under its lease, and lets them sign in there."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from leasewright.backend import Backend
from leasewright.browser.chromium.finder import find_browser, has_display
from leasewright.errors import BrowserError, Conflict, InvalidInput, StorageError
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.standalone import hold_profile
from leasewright.store.profiles import health, profile_states
from leasewright.store.views import holders

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Page

    from leasewright.browser.chromium.launch import Browser

log = logging.getLogger("leasewright.client")

_SAVE_EVERY = 0.25
# Long, so that a slow machine does not cost a person their sign-in.
_ANSWER_TIMEOUT = 30.0
_KEEPER = """<!doctype html><title>Leasewright</title>
<p style="font: 16px system-ui; margin: 2em">Use the other window, then close it.
This one goes by itself once the login is saved.</p>
<script>addEventListener("beforeunload", event => event.preventDefault())</script>"""


def check_start(backend: Backend, name: str, url: str | None) -> str | None:
    """Refuse a sign-in that cannot work, and return the whole URL to open."""
    if backend.db.read(profile_states.one, name).cdp_url:
        raise Conflict(
            f"Profile {name} attaches to a running browser, which keeps its own login. "
            "Sign in there, and then approve it.",
            hint=f"Do so with: leasewright profile approve {name}",
        )
    return None if url is None else whole_url(url, "The page to sign in on")


def whole_url(url: str, what: str) -> str:
    whole = url.strip() if "://" in url else f"https://{url.strip()}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(whole)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return whole
    raise InvalidInput(f"{what} must be an http or https URL.")


async def sign_in(
    backend: Backend, name: str, url: str | None, done: threading.Event | None, timeout: float
) -> None:
    """Returns once the person has closed the window, or `done` is set, and the login is saved."""
    url = check_start(backend, name, url)
    if not has_display():
        raise BrowserError(
            "There is no display to open a window on.",
            hint=f"Sign in from another machine with: leasewright profile login {name} --remote",
        )
    async with open_window(backend, name, holders.ByHand.WINDOW, timeout) as window:
        await window.attend(url, done or threading.Event())
        await window.held.browser.save()
        if await window.has_died():
            raise BrowserError(
                f"The browser of profile {name} crashed or was ended from outside. Its cookies "
                "and local storage were saved until then.",
                hint=f"If you had signed in, run: leasewright profile approve {name}",
            )
        await window.held.writer.write(health.approve)


@contextlib.asynccontextmanager
async def open_window(
    backend: Backend,
    name: str,
    purpose: str,
    timeout: float,
    on_wait: Callable[[str], None] | None = None,
) -> AsyncIterator[Window]:
    """Take the profile's lease and show an empty window. The login is saved on the way out."""
    from playwright.async_api import Error

    find_browser(backend.settings.browser, headless=False)
    holding = hold_profile(backend, name, purpose, timeout, headless=False, on_wait=on_wait)
    async with holding as held:
        # A tab opened to save the login would take the focus from the person.
        held.browser.lent = held.browser.for_person = True
        window = Window(held, await held.browser.open())
        try:
            await window.open()
        except (Error, TimeoutError) as error:
            problem = str(error).partition("\n")[0] or "it did not answer"
            raise BrowserError(f"The browser did not open a window: {problem}") from None
        yield window


class Window:
    """The person's window, and a minimised keeper that outlasts it.

    With its last window Chromium drops the cookies that have no expiry, and exits. The keeper also
    objects to being unloaded, so that Quit becomes a dialog, which we take to mean "done".
    """

    _page: Page

    def __init__(self, held: ActiveLease, browser: Browser) -> None:
        self.held = held
        self.browser = browser
        self._keeper: Page | None = None
        self._quit = False
        self._waiter: str | None = None

    async def attend(self, url: str | None, done: threading.Event) -> None:
        """Go to the URL, and return once the person has finished or the browser has died."""
        from playwright.async_api import Error

        browser = self.browser
        if url is not None:
            try:
                await self._page.goto(url, wait_until="commit")
            except Error as error:
                problem = self.held.redact(str(error).partition("\n")[0])
                log.warning("The page did not load. %s", problem.removeprefix("Page.goto: "))
        log.info("The window of profile %s is open.", self.held.lease.profile)
        while not (done.is_set() or self._quit or browser.dead.is_set()):
            pages = [page for page in browser.context.pages if page is not self._keeper]
            if not pages:
                return
            # Often, so that even a crash keeps the sign-in.
            await self.held.browser.save(pages[-1])
            await self._tell_of_waiter()
            await asyncio.sleep(_SAVE_EVERY)

    async def _tell_of_waiter(self) -> None:
        db, name = self.held.resources.backend.db, self.held.lease.profile
        with contextlib.suppress(StorageError):
            waiter = await asyncio.to_thread(db.read, holders.waiter, name)
            if waiter and waiter != self._waiter:
                log.warning("Someone is waiting for you to close the window: %s.", waiter)
            self._waiter = waiter

    async def has_died(self) -> bool:
        """Asks the browser, since the tabs of a dead one are reported closed before it is."""
        return not await self.browser.responsive(_ANSWER_TIMEOUT)

    async def open(self) -> None:
        context = self.browser.context
        keeper = self._keeper = await self.browser.new_page()
        # With no listener, Playwright would dismiss the dialogs that a site shows the person.
        context.on("dialog", self._on_dialog)
        await keeper.set_content(_KEEPER)
        # Chromium lets a page object only once it has been used.
        await keeper.mouse.click(1, 1)
        session = await context.new_cdp_session(keeper)
        window = (await session.send("Browser.getWindowForTarget"))["windowId"]
        self._page = await self.browser.new_window()
        minimised = {"windowId": window, "bounds": {"windowState": "minimized"}}
        await session.send("Browser.setWindowBounds", minimised)
        await self._page.bring_to_front()

    async def _on_dialog(self, dialog: Dialog) -> None:
        from playwright.async_api import Error

        if dialog.page is self._keeper:
            with contextlib.suppress(Error):
                await dialog.dismiss()
            self._quit = True
