"""Lets a person sign a profile in, in a real window, under its lease."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import threading
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from leasewright.backend import Backend
from leasewright.browser.finder import find_browser, has_display
from leasewright.client.upkeep import hold_profile
from leasewright.errors import BrowserError, Conflict, InvalidInput
from leasewright.lease.held import Held
from leasewright.store import health, standings

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Page

    from leasewright.browser.launch import Browser

log = logging.getLogger("leasewright.client")

_SAVE_EVERY = 0.25
_KEEPER = """<!doctype html><title>Leasewright</title>
<p style="font: 16px system-ui; margin: 2em">Sign in in the other window, then close it.
This one goes by itself once the login is saved.</p>
<script>addEventListener("beforeunload", event => event.preventDefault())</script>"""


def check_start(backend: Backend, name: str, url: str | None) -> str | None:
    """Refuse a sign-in that cannot work, and return the whole URL to open."""
    if backend.db.read(standings.one, name).cdp_url:
        raise Conflict(
            f"Profile {name} attaches to a running browser, which keeps its own login. "
            f"Sign in there, then run: leasewright profile approve {name}"
        )
    if url is None:
        return None
    whole = url.strip() if "://" in url else f"https://{url.strip()}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(whole)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return whole
    raise InvalidInput("The page to sign in on must be an http or https URL.")


async def sign_in(
    backend: Backend, name: str, url: str | None, done: threading.Event | None, timeout: float
) -> None:
    """Returns once the person has closed the window, or `done` is set, and the login is saved."""
    url = check_start(backend, name, url)
    if not has_display():
        raise BrowserError(
            "There is no display to open a window on. Sign in from another machine with: "
            f"leasewright profile login {name} --remote"
        )
    find_browser(backend.settings.browser, headless=False)
    async with hold_profile(backend, name, "profile login", timeout, headless=False) as held:
        # A tab opened to save the login would take the focus from the person.
        held.browser.lent = True
        browser = await held.browser.open()
        await _Windows(held, browser).attend(url, done or threading.Event())
        await held.browser.save()
        if browser.dead.is_set():
            raise BrowserError(
                f"The browser of profile {name} was ended from outside. Its cookies and local "
                "storage were saved until then. If you had signed in, run: "
                f"leasewright profile approve {name}"
            )
        await held.writer.write(health.approve)


class _Windows:
    """The person's window, and a minimised keeper that outlasts it.

    With its last window Chromium drops the cookies that have no expiry, and exits. The keeper also
    objects to being unloaded, so that Quit becomes a dialog, which we take to mean "done".
    """

    def __init__(self, held: Held, browser: Browser) -> None:
        self._held = held
        self._browser = browser
        self._keeper: Page | None = None
        self._quit = False

    async def attend(self, url: str | None, done: threading.Event) -> None:
        from playwright.async_api import Error

        browser = self._browser
        try:
            page = await self._open()
        except (Error, TimeoutError) as error:
            problem = str(error).partition("\n")[0] or "it did not answer"
            raise BrowserError(f"The browser did not open a window: {problem}") from None
        if url is not None:
            try:
                await page.goto(url, wait_until="commit")
            except Error as error:
                problem = self._held.redact(str(error).partition("\n")[0])
                log.warning("The page did not load. %s", problem.removeprefix("Page.goto: "))
        log.info("The window of profile %s is open.", self._held.lease.profile)
        while not (done.is_set() or self._quit or browser.dead.is_set()):
            pages = [page for page in browser.context.pages if page is not self._keeper]
            if not pages:
                return
            # Often, so that even a crash keeps the sign-in.
            await self._held.browser.save(pages[-1])
            await asyncio.sleep(_SAVE_EVERY)

    async def _open(self) -> Page:
        from leasewright.browser._tabs import new_window

        context = self._browser.context
        keeper = self._keeper = await self._browser.new_page()
        # With no listener, Playwright would dismiss the dialogs that a site shows the person.
        context.on("dialog", self._on_dialog)
        await keeper.set_content(_KEEPER)
        # Chromium lets a page object only once it has been used.
        await keeper.mouse.click(1, 1)
        session = await context.new_cdp_session(keeper)
        window = (await session.send("Browser.getWindowForTarget"))["windowId"]
        page = await new_window(context)
        minimised = {"windowId": window, "bounds": {"windowState": "minimized"}}
        await session.send("Browser.setWindowBounds", minimised)
        await page.bring_to_front()
        return page

    async def _on_dialog(self, dialog: Dialog) -> None:
        from playwright.async_api import Error

        if dialog.page is self._keeper:
            with contextlib.suppress(Error):
                await dialog.dismiss()
            self._quit = True
