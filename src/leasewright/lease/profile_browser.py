"""A held profile's browser: restore, launch, save as it changes, close and snapshot."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from leasewright.backend import Backend
from leasewright.browser.finder import find_browser
from leasewright.browser.folder import ProfileFolder
from leasewright.errors import BrowserError, DamagedData, LeaseLost, StorageError
from leasewright.lease.drivers import Drivers
from leasewright.lease.saved_login import SavedLogin
from leasewright.lease.writer import Writer
from leasewright.model.proxy import Proxy
from leasewright.store.leases import Launch

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.browser.driver import Driver
    from leasewright.browser.launch import Browser, LaunchOptions

log = logging.getLogger("leasewright.lease")

PROFILES = "profiles"
# Closing a browser returns its memory, and is when its folder can be snapshotted.
TABS_PER_BROWSER = 500
SECONDS_PER_BROWSER = 30 * 60.0


class Workbench(NamedTuple):
    """What all the browsers of one process share."""

    backend: Backend
    drivers: Drivers
    scratch: Path
    headless: bool


class _Open(NamedTuple):
    browser: Browser
    driver: Driver
    folder: Path | None
    saver: asyncio.Task[None]
    since: float


class ProfileBrowser:
    def __init__(self, bench: Workbench, writer: Writer, launch: Launch, save_every: float) -> None:
        self.login = SavedLogin(bench.backend, writer)
        self.signed_in: bool | None = None
        """What the check last said."""
        self.tabs_opened = 0
        self.lent = False
        """Someone else's code has the context, and would see any tab that we open."""
        self._bench = bench
        self._writer = writer
        self._launch = launch
        self._save_every = save_every
        self._name = writer.lease.profile
        self._open: _Open | None = None
        self._changing = asyncio.Lock()

    @cached_property
    def folder(self) -> ProfileFolder:
        root = self._bench.backend.settings.home / PROFILES / self._name
        return ProfileFolder(root, owner=self._bench.scratch.name)

    @cached_property
    def proxy(self) -> Proxy | None:
        url = self._bench.backend.unseal(self._launch.proxy_sealed, "proxy")
        return None if url is None else Proxy.parse(url)

    @property
    def current(self) -> Browser | None:
        """The browser, if one was started and has not been closed. It may have died."""
        return self._open.browser if self._open else None

    @property
    def worn(self) -> bool:
        return self._open is not None and (
            self.tabs_opened >= TABS_PER_BROWSER
            or time.monotonic() - self._open.since >= SECONDS_PER_BROWSER
        )

    def secrets(self) -> Iterator[str]:
        yield from self.login.secrets()
        if self.proxy and self.proxy.password:
            yield self.proxy.password

    async def open(self) -> Browser:
        """The running browser, started from the saved login if there is none or it has died."""
        async with self._changing:
            if self._open and self._open.browser.dead.is_set():
                await self._close(save=False)
            if self._open is None:
                self._open = await self._start()
            return self._open.browser

    async def save(self, page: Page | None = None, *, storage: bool = True) -> None:
        """Store what changed in the login. Give a page to read only its local storage."""
        browser = self.current
        if browser and not browser.attached and not browser.dead.is_set():
            # A browser that dies just now has nothing more to give.
            with contextlib.suppress(BrowserError):
                await self.login.save(browser, page, storage=storage)

    async def close(self) -> None:
        """Save and snapshot if the lease holds. Either way the browser is gone on return."""
        async with self._changing:
            await self._close(save=self._writer.trust.holds)

    async def _start(self) -> _Open:
        from leasewright.browser.launch import Browser

        bench, trust = self._bench, self._writer.trust
        options = self._options()
        async with contextlib.AsyncExitStack() as undo:
            driver = bench.drivers.borrow()
            undo.push_async_callback(bench.drivers.give_back, driver, 0)
            folder = None
            if options.cdp_url is None:
                await self.login.flush()
                folder = await asyncio.to_thread(self._check_out)
                undo.push_async_callback(asyncio.to_thread, self.folder.discard, folder)
            trust.ensure()
            browser = await Browser.start(driver, folder, options, trust.guard, bench.scratch)
            undo.push_async_callback(browser.kill)
            if folder is not None:
                await browser.restore(self.login.cookies, self.login.storage)
            trust.ensure()
            undo.pop_all()
        self._writer.note("browser_started")
        self.signed_in, self.tabs_opened = None, 0
        saver = asyncio.create_task(self._keep_saving())
        return _Open(browser, driver, folder, saver, time.monotonic())

    def _options(self) -> LaunchOptions:
        from leasewright.browser.launch import LaunchOptions

        backend, headless = self._bench.backend, self._bench.headless
        cdp_url = backend.unseal(self._launch.cdp_url_sealed, "cdp_url")
        return LaunchOptions(
            None if cdp_url else find_browser(backend.settings.browser, headless=headless),
            headless=headless,
            proxy=self.proxy,
            locale=self._launch.locale,
            timezone=self._launch.timezone,
            cdp_url=cdp_url,
            extra_args=backend.settings.browser_flags,
        )

    def _check_out(self) -> Path:
        try:
            self.login.load()
            snapshot = self.login.snapshot
            self._writer.trust.ensure()
            return self.folder.check_out(snapshot, partial(self.login.fetch, str(snapshot)))
        except DamagedData as error:
            raise DamagedData(
                f"The saved login of profile {self._name} cannot be restored. {error} "
                f"To go back to an earlier one: leasewright profile rollback {self._name}"
            ) from None

    async def _keep_saving(self) -> None:
        with contextlib.suppress(LeaseLost):
            while True:
                await asyncio.sleep(self._save_every)
                try:
                    if self.lent and self.current:
                        await self.save(storage=False)
                        for page in self.current.context.pages:
                            await self.save(page)
                    else:
                        await self.save()
                except StorageError as error:
                    log.warning("Cannot save the login of profile %s. %s", self._name, error)

    async def _close(self, *, save: bool) -> None:
        if self._open is None:
            return
        browser, driver, folder, saver, _ = self._open
        saver.cancel()
        snapshot = None
        try:
            if save and not browser.dead.is_set():
                snapshot = await self._close_and_snapshot(browser, folder)
        except (StorageError, BrowserError) as error:
            log.error("Profile %s keeps its last snapshot. %s", self._name, error)
            self._writer.note("snapshot_failed", why=str(error))
        finally:
            self._open = None
            await browser.kill()
            if folder is not None and snapshot is not None:
                await asyncio.to_thread(self.folder.check_in, folder, snapshot)
            elif folder is not None:
                await asyncio.to_thread(self.folder.discard, folder)
            await self._bench.drivers.give_back(driver, self.tabs_opened)

    async def _close_and_snapshot(self, browser: Browser, folder: Path | None) -> str | None:
        if folder is not None:
            # Tabs that are still open are read first, in case the browser does not close cleanly.
            if any(page.url != "about:blank" for page in browser.context.pages):
                await self.login.save(browser, None)
            await browser.close_pages()
            await self.login.save(browser, None, storage=False)
        clean = await browser.close()
        self._writer.note("browser_closed")
        if folder is None or not clean:
            return None
        return await self.login.replace(
            folder, self._bench.scratch, self.login.cookies, None, self.signed_in
        )
