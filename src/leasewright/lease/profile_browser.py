"""A held profile's browser: restore, launch, save as it changes, close and snapshot."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from leasewright.backend import Backend
from leasewright.browser.bounded import in_background
from leasewright.browser.chromium.finder import find_browser
from leasewright.browser.chromium.folder import ProfileFolder, Unsaved, folder_name, is_whole
from leasewright.browser.chromium.origins import origins_in
from leasewright.browser.logins.login import Databases, Login
from leasewright.browser.site_access import SiteAccess
from leasewright.errors import BrowserError, DamagedData, LeaseLost, StorageError
from leasewright.lease import log_masking
from leasewright.lease.browserless import REQUESTS_PER_CONTEXT, Browserless
from leasewright.lease.drivers import Drivers
from leasewright.lease.saved_folder import SavedFolder
from leasewright.lease.saved_login import SavedLogin
from leasewright.lease.writer import FencedWriter
from leasewright.model.masking import Mask
from leasewright.model.profile_state import Review
from leasewright.model.proxy import Proxy
from leasewright.model.secrets import SHORTEST_SECRET
from leasewright.store.leases.leases import Launch
from leasewright.store.profiles import health, logins, profiles

if TYPE_CHECKING:
    from playwright.async_api import APIRequestContext, Page

    from leasewright.browser.chromium.driver import Driver
    from leasewright.browser.chromium.launch import Browser, LaunchOptions

log = logging.getLogger("leasewright.lease")

PROFILES = "profiles"
# Closing a browser returns its memory, and is when its folder can be snapshotted.
TABS_PER_BROWSER = 500
SECONDS_PER_BROWSER = 30 * 60.0
# How long a launch waits for the answers to requests that were sent without it.
_WAIT_FOR_ANSWERS = 30.0
_SEALED_ACCESS = (
    "http_credentials",
    "client_certificates",
    "trusted_certificates",
    "extra_headers",
)


class BrowserResources(NamedTuple):
    """What all the browsers of one process share."""

    backend: Backend
    drivers: Drivers
    scratch: Path
    headless: bool
    attended: bool = False
    """A person may keep the process at a breakpoint for any length of time."""


class _Open(NamedTuple):
    browser: Browser
    driver: Driver
    folder: Path | None
    saver: asyncio.Task[None]
    since: float


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


def _has_tabs(browser: Browser) -> bool:
    return any(page.url != "about:blank" for page in browser.context.pages)


class ProfileBrowser:
    def __init__(
        self,
        resources: BrowserResources,
        writer: FencedWriter,
        launch: Launch,
        save_every: float,
        guard_driver: Callable[[bool], None],
    ) -> None:
        self.login = SavedLogin(resources.backend, writer)
        self.tabs_opened = 0
        self.lent = False
        """Someone else's code has the context, and would see any tab that we open."""
        self.for_person = False
        """Someone may sign in, in any tab."""
        self.untouched = False
        """That person is known to have neither typed nor clicked."""
        self.for_flows = False
        """A flow may submit in it, so it is started behind a tunnel."""
        self._signed_in: bool | None = None
        self._has_login = False
        self._resources = resources
        self._writer = writer
        self._launch = launch
        self._log_mask = Mask()
        self._save_every = save_every
        self._name = writer.lease.profile
        self._open: _Open | None = None
        self._browserless: Browserless | None = None
        self._guard_driver = guard_driver
        self._changing = asyncio.Lock()

    @property
    def signed_in(self) -> bool | None:
        """What the check last said."""
        return self._signed_in

    @signed_in.setter
    def signed_in(self, answer: bool | None) -> None:
        self._signed_in = answer
        if answer:
            self.note_login()
        if answer is False:
            # They have run out or are another user's, and a sign-in must not carry them.
            self.login.authorizations.replace({})

    def note_login(self) -> None:
        """A check or a person says that someone has signed in."""
        self._has_login = True

    def note_use(self, *, touch: bool) -> None:
        """The person goes on, and a check's verdict holds only for the login that it looked at."""
        self.untouched &= not touch
        if self.signed_in is not None:
            self.signed_in = None
            self._writer.post(health.forget_check)

    @cached_property
    def folder(self) -> ProfileFolder:
        root = self._resources.backend.settings.home / PROFILES / folder_name(self._name)
        return ProfileFolder(root, owner=self._resources.scratch.name)

    @cached_property
    def saved(self) -> SavedFolder:
        home, scratch = self._resources.backend.settings.home, self._resources.scratch
        return SavedFolder(self.folder, self.login, self._writer, home, scratch)

    @cached_property
    def proxy(self) -> Proxy | None:
        url = self._resources.backend.unseal(self._launch.proxy_sealed, "proxy")
        return None if url is None else Proxy.parse(url)

    @cached_property
    def access(self) -> SiteAccess:
        sealed = {
            name: self._resources.backend.unseal(data, name)
            for name in _SEALED_ACCESS
            if (data := getattr(self._launch, f"{name}_sealed"))
        }
        access = SiteAccess(
            **sealed,
            ignore_https_errors=self._launch.ignore_https_errors,
            authorizations=self.login.authorizations,
        )
        # Playwright's errors list a request's headers, and any code may log one.
        for secret in access.secrets():
            if len(secret) >= SHORTEST_SECRET:
                self._log_mask.add(secret)
                log_masking.watch(self._log_mask)
        return access

    @property
    def current(self) -> Browser | None:
        """The browser, if one was started and has not been closed. It may have died."""
        return self._open.browser if self._open else None

    @property
    def worn(self) -> bool:
        if self._browserless:
            return self._browserless.sent >= REQUESTS_PER_CONTEXT
        return self._open is not None and (
            self.tabs_opened >= TABS_PER_BROWSER
            or time.monotonic() - self._open.since >= SECONDS_PER_BROWSER
            or not self._whole
        )

    def signed_out(self, why: str) -> Review:
        """The reason why the profile is signed out, with a likely cause if there is one."""
        if self.login.facts.carries_session_storage or not self.login.session_storage:
            return Review(why)
        return Review(
            f"{why}. {logins.IN_SESSION_STORAGE} If the site keeps its login there, carry it over "
            "with the profile's session storage option",
            f"Set that with: leasewright profile set {self._name} --session-storage",
        )

    @property
    def _whole(self) -> bool:
        folder = self._open and self._open.folder
        return folder is None or is_whole(folder)

    def origins(self) -> set[str]:
        """Those that the open browser is known to keep something for."""
        folder = self._open and self._open.folder
        return self.login.origins | (origins_in(folder) if folder else set())

    def secrets(self) -> Iterator[str]:
        yield from self.login.secrets()
        if self.proxy and self.proxy.password:
            yield self.proxy.password
        # One that is damaged was never used, and the error that says so must get through.
        with contextlib.suppress(DamagedData):
            yield from self.access.secrets()

    async def open(self) -> Browser:
        """The running browser, started from the saved login if there is none or it has died."""
        async with self._changing:
            if self._open and self._open.browser.dead.is_set():
                await self._close(save=False)
            elif self._open and not self._whole and not _has_tabs(self._open.browser):
                await self._close(save=True)
            if self._open is None:
                await self._end_browserless(_WAIT_FOR_ANSWERS)
                self._open = await self._start()
            return self._open.browser

    async def browserless(self) -> APIRequestContext | None:
        """A request context on the stored cookies. None if a browser is open, or has to be."""
        if self._open is not None:
            return None
        async with self._changing:
            if self._browserless and self._browserless.dead:
                await self._end_browserless()
            if self._open is None and self._browserless is None:
                try:
                    self._browserless = await self._start_browserless()
                except (BrowserError, StorageError) as error:
                    log.info("Profile %s is polled in its browser. %s", self._name, error)
            return self._browserless.request if self._browserless else None

    async def save(self, page: Page | None = None, *, storage: bool = True) -> None:
        """Store what changed in the login. Give a page to read only its local storage."""
        browser = self.current
        if browser and not browser.attached and not browser.dead.is_set():
            # A browser that dies just now has nothing more to give.
            with contextlib.suppress(BrowserError):
                await self._save(browser, page, storage=storage)

    async def close(self) -> None:
        """Save and snapshot if the lease holds. Either way the browser is gone on return."""
        async with self._changing:
            await self._end_browserless()
            await self._close(save=self._writer.validity.holds)

    async def replace(self, folder: Path, login: Login | None) -> None:
        """Make a folder the whole login, with the contents of a storage state added to it."""
        if login is not None:
            if login.databases:
                await self._fill(folder, login.databases)
            self.login.cookies, self.login.storage = login.cookies, login.storage
            self.login.session_storage = login.session_storage
            self.login.authorizations.replace(login.authorizations)
        await self.login.replace(folder, self._resources.scratch)

    async def _fill(self, folder: Path, databases: Databases) -> None:
        from leasewright.browser.chromium.launch import Browser
        from leasewright.browser.indexed_db import write_databases

        resources, guard = self._resources, self._writer.validity.guard
        driver, options = resources.drivers.current(), self._options()
        browser = await Browser.start(driver, folder, options, guard, resources.scratch)
        try:
            await write_databases(browser, databases)
        finally:
            clean = await browser.close()
        if not clean:
            raise BrowserError("The browser died before it wrote IndexedDB. Import again.")

    async def _save(self, browser: Browser, page: Page | None, *, storage: bool) -> None:
        await self.login.save(
            browser, page, storage=storage, signed_in=self.signed_in, whole=self._whole
        )

    async def _start_browserless(self) -> Browserless | None:
        user_agent = self._launch.user_agent or self._launch.seen_user_agent
        if user_agent is None or self._launch.cdp_url_sealed:
            return None
        # Saving a cookie would make a folder that has yet to be stored count as out of date.
        if await self.saved.store_unsaved() or self.login.facts.failure:
            return None
        if self.login.cookies is None:
            return None  # They are only in an imported folder.
        validity, drivers, proxy = self._writer.validity, self._resources.drivers, self.proxy
        made = Browserless(self.login, validity, drivers, self.access, self._guard_driver)
        return await made.start(user_agent, proxy)

    async def _end_browserless(self, patience: float = 0) -> None:
        ending, self._browserless = self._browserless, None
        if ending:
            try:
                await ending.close(patience)
            except StorageError as error:
                log.warning("Cannot save the login of profile %s. %s", self._name, error)

    async def _start(self) -> _Open:
        from leasewright.browser.chromium.launch import Browser

        resources, validity = self._resources, self._writer.validity
        options = self._options()
        if self.for_flows and not self.lent:
            options = replace(options, tunnel=True)
        if self._launch.extensions:
            options = replace(options, extensions=await asyncio.to_thread(self._extensions))
        async with contextlib.AsyncExitStack() as undo:
            driver = resources.drivers.borrow(options.access.trusted_certificates)
            undo.push_async_callback(resources.drivers.give_back, driver, 0)
            in_background(driver.running())  # While the folder is fetched and unpacked.
            folder = None
            if options.cdp_url is None:
                unsaved = await self.saved.store_unsaved()
                folder = await asyncio.to_thread(self.saved.check_out, unsaved)
                undo.push_async_callback(asyncio.to_thread, self.folder.discard, folder)
            if self.for_person:
                self.login.authorizations.expect_another_user()
                await self._writer.write(health.forget_check)
            validity.ensure()
            browser = await Browser.start(
                driver, folder, options, validity.guard, resources.scratch
            )
            undo.push_async_callback(browser.kill)
            browser.lingering.save = self.save
            validity.on_end(browser.lingering.stop)
            if folder is not None:
                await browser.restore(self.login.cookies, self.login.storage)
                if (user_agent := await browser.user_agent()) != self._launch.seen_user_agent:
                    self._launch = self._launch._replace(seen_user_agent=user_agent)
                    self._writer.post(health.record_user_agent, user_agent)
                carried = self.login.facts.carries_session_storage
                await browser.carry_session_storage(
                    self.login.session_storage,
                    carried=carried,
                    any_tab_signs_in=self.for_person or (self.lent and carried),
                )
            validity.ensure()
            undo.pop_all()
        if browser.why_no_sandbox:
            _warn_once(f"Chromium's sandbox is off: {browser.why_no_sandbox}")
        self._writer.note("browser_started")
        self.signed_in, self.tabs_opened = None, 0
        saver = asyncio.create_task(self._keep_saving(browser))
        return _Open(browser, driver, folder, saver, time.monotonic())

    def _options(self) -> LaunchOptions:
        from leasewright.browser.chromium.launch import LaunchOptions

        backend, headless = self._resources.backend, self._resources.headless
        cdp_url = backend.unseal(self._launch.cdp_url_sealed, "cdp_url")
        width, _, height = (self._launch.viewport or "").partition("x")
        return LaunchOptions(
            None if cdp_url else self._executable(),
            headless=headless,
            proxy=self.proxy,
            locale=self._launch.locale,
            timezone=self._launch.timezone,
            cdp_url=cdp_url,
            extra_args=backend.settings.browser_flags,
            sandbox=backend.settings.browser_sandbox,
            access=self.access,
            permissions=tuple(json.loads(self._launch.permissions or "[]")),
            viewport={"width": int(width), "height": int(height)} if width else None,
            user_agent=self._launch.user_agent,
        )

    def _executable(self) -> Path:
        configured, headless = self._resources.backend.settings.browser, self._resources.headless
        if not (headless and self._launch.extensions):
            return find_browser(configured, headless=headless)
        try:
            return find_browser(configured, headless=False)
        except BrowserError as error:
            raise BrowserError(
                f"Profile {self._name} has an extension, which needs the full browser. {error}"
            ) from None

    def _extensions(self) -> dict[str, bytes]:
        backend = self._resources.backend
        sealed = backend.db.read(profiles.sealed_extensions, self._name)
        packed = backend.unseal(sealed, "extensions") or {}
        return {name: base64.b64decode(archive) for name, archive in packed.items()}

    async def _keep_saving(self, browser: Browser) -> None:
        with contextlib.suppress(LeaseLost):
            while True:
                wait = self._save_every
                # A job's own save may have covered everything. Ours could fall between two jobs,
                # and would then have to open a tab to read the local storage.
                while wait > 0:
                    await asyncio.sleep(wait)
                    wait = browser.all_storage_read_at + self._save_every - time.monotonic()
                try:
                    if self.lent:
                        await self.save(storage=False)
                        for page in browser.context.pages:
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
        kept = None
        try:
            if save and not browser.dead.is_set():
                kept = await self._close_and_keep(browser, folder)
        except (StorageError, BrowserError) as error:
            self.saved.report(error, kept=False)
        finally:
            self._open = None
            await browser.kill()
            if folder is not None and kept is None:
                await asyncio.to_thread(self.folder.discard, folder)
            await self._resources.drivers.give_back(driver, self.tabs_opened)
        blank = self._is_still_blank(kept)
        if kept is not None:
            # The folder has its local storage, at least as new as ours.
            self.login.copy_storage()
            overlay, self.login.storage = self.login.storage, {}
            try:
                await self.saved.store(kept)
            finally:
                self.login.storage = overlay
        if blank and save:
            self._writer.post(logins.keep_blank)

    def _is_still_blank(self, kept: Unsaved | None) -> bool:
        """A sign-in page sets cookies too, so a save alone does not show that anyone signed in."""
        login = self.login
        if self._has_login or not login.facts.blank:
            return False
        if self.untouched:
            return True
        if login.session_storage:
            return False  # The check's new tab may not have been given it.
        if self.signed_in is None and self.for_person and kept:
            return not (login.cookies or login.origins or origins_in(kept.path))
        return self.signed_in is False

    async def _close_and_keep(self, browser: Browser, folder: Path | None) -> Unsaved | None:
        await browser.lingering.finish_all()
        self._writer.validity.ensure()
        if folder is not None:
            # Read first in case the browser does not close cleanly, or the folder is not stored:
            # the local storage that we have saved is then laid over it.
            if _has_tabs(browser) or self.login.storage:
                await self._save(browser, None, storage=True)
            await browser.close_pages()
            await self._save(browser, None, storage=False)
        clean = await browser.close()
        self._writer.note("browser_closed")
        if folder is None:
            return None
        if not clean:
            raise BrowserError("The browser did not close cleanly.")
        marks = self.login.marks(ours=True)
        return await asyncio.to_thread(self.folder.keep, folder, marks, self.signed_in)
