"""One running browser: how it starts, what it holds, and how it ends."""

import asyncio
import contextlib
import re
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from playwright.async_api import BrowserContext, Page, Playwright, ProxySettings, ViewportSize

from leasewright.browser import extra_headers
from leasewright.browser.attached import Guest
from leasewright.browser.bounded import first_line, in_background, succeeds, to_the_end
from leasewright.browser.chromium import extensions
from leasewright.browser.chromium.driver import Driver
from leasewright.browser.chromium.environment import for_browser, temp_in
from leasewright.browser.chromium.finder import is_shell
from leasewright.browser.chromium.sandbox import Mode, SandboxRequired, launch_with_sandbox
from leasewright.browser.chromium.watchdog_process import guard_flag
from leasewright.browser.everyday import consent
from leasewright.browser.in_flight import InFlight
from leasewright.browser.lingering import LingeringTabs
from leasewright.browser.logins.cookies import read_cookies, replace_cookies
from leasewright.browser.logins.local_storage import LocalStorage
from leasewright.browser.logins.login import Cookies, Storage
from leasewright.browser.logins.session_storage import SessionStorage
from leasewright.browser.playwright_internals import (
    ATTACHING,
    CERTIFICATES,
    COOKIE_BYTES,
    Unsupported,
)
from leasewright.browser.reuse import ReusedTabs
from leasewright.browser.site_access import SiteAccess
from leasewright.browser.tabs import Tabs, new_window
from leasewright.browser.tunnel.routes import NOWHERE, Routes
from leasewright.browser.tunnel.tunnel import Tunnel
from leasewright.errors import BrowserError
from leasewright.model.channels import CHANNELS
from leasewright.model.proxy import Proxy
from leasewright.system import command_lines, files, processes

_START_TIMEOUT = 60.0
_CALL_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 15.0
_PING_TIMEOUT = 5.0
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
# Chrome and the headless shell spell this switch differently.
_WEBRTC_THROUGH_PROXY = (
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)


@dataclass(frozen=True)
class LaunchOptions:
    executable: Path | None = None
    headless: bool = True
    proxy: Proxy | None = None
    locale: str | None = None
    timezone: str | None = None
    cdp_url: str | None = field(default=None, repr=False)
    extra_args: tuple[str, ...] = ()
    sandbox: Mode = "auto"
    access: SiteAccess = field(default_factory=SiteAccess)
    permissions: tuple[str, ...] = ()
    viewport: ViewportSize | None = None
    user_agent: str | None = None
    extensions: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """A ZIP file for each name."""
    tunnel: bool = False
    """Start it behind a tunnel, if one can stand."""


class Browser:
    """Make one with `start`, and end it with `close` or `kill`, even once it is dead."""

    playwright: Playwright
    context: BrowserContext
    _driver_exit: asyncio.Task[int]

    def __init__(self, options: LaunchOptions, scratch: Path) -> None:
        self.attached = options.cdp_url is not None
        self.scratch = scratch
        self.access = options.access
        self.dead = asyncio.Event()
        self.why_no_sandbox: str | None = None
        """None if Chromium's sandbox is on, or if we only attached and cannot tell."""
        self.guest: Guest | None = None
        self.tunnel: Tunnel | None = None
        self._options = options
        self._temp = Path(tempfile.mkdtemp(prefix="", dir=scratch))
        # One lease may start several browsers in turn, and a late kill must miss the next one.
        self._flag = f"--leasewright-launch={secrets.token_hex(8)}"
        self._ending: asyncio.Task[bool] | None = None
        self._killed = False

    @classmethod
    async def start(
        cls, driver: Driver, folder: Path | None, options: LaunchOptions, guard: str, scratch: Path
    ) -> Self:
        """Launch on `folder`, or on a throwaway one for None; or attach to `options.cdp_url`."""
        running = await driver.running()
        if options.cdp_url and options.cdp_url in CHANNELS:
            options = replace(options, cdp_url=await consent.address_of(options.cdp_url))
        try:
            self = cls(options, scratch)
        except OSError as error:
            raise _start_error(error, options) from None
        self.playwright = running.playwright
        opening = in_background(self._open(running.playwright, folder, guard))
        try:
            async with asyncio.timeout(_START_TIMEOUT + _PING_TIMEOUT):
                await asyncio.shield(opening)
        except BaseException as error:
            await to_the_end(self._abandon(opening))
            if isinstance(error, Exception) and not isinstance(
                error, SandboxRequired | Unsupported
            ):
                raise _start_error(error, options) from None
            raise
        self._driver_exit = running.exited
        self._driver_exit.add_done_callback(self._mark_dead)
        if self.tunnel:
            self.tunnel.exited.add_done_callback(self._on_tunnel_exit)
        return self

    async def responsive(self, timeout: float = _PING_TIMEOUT) -> bool:
        """Whether the browser itself answers, however busy its pages are."""
        if self.dead.is_set():
            return False
        return await succeeds(self.context.cookies("http://leasewright.invalid"), timeout)

    async def uses_tunnel(self) -> bool:
        """An administrator's policy or an extension can set another proxy over our flag."""
        if self.tunnel and self.tunnel.passed_by:
            page = await self.new_page()
            try:
                await succeeds(page.goto(f"http://{NOWHERE}"), _PING_TIMEOUT)
            finally:
                await self.close_page(page)
        return self.tunnel is not None and not self.tunnel.passed_by

    async def new_page(self, *, signs_in: bool = False) -> Page:
        """All that a tab which `signs_in` puts in session storage counts as the login."""
        async with self._trying_to("open a tab"):
            page = await self._tabs.open()
        return await self._prepared(page, signs_in=signs_in)

    async def page_for(self, task: str) -> Page:
        """One that `reused.keep` got from this task, or a new one that it may get."""
        if page := self.reused.take(task):
            self.lingering.in_flight.forget(page)
            return page
        page = await self.new_page()
        # A reset would empty the session storage, which there is the login.
        if not self._session_storage.carried:
            self.reused.follow(page, task)
        return page

    def open_ahead(self) -> None:
        """Start to open the tab that `new_page` gives next, unless a person would see it."""
        if self._options.headless and not self.attached:
            self._tabs.open_ahead()

    async def new_window(self) -> Page:
        """A window for a person."""
        return await self._prepared(await new_window(self.context), signs_in=True)

    def crashed(self, page: Page) -> bool:
        return self._tabs.crashed(page)

    async def close_page(self, page: Page) -> None:
        """On return the tab and its pop-ups can do nothing more, if need be by a kill."""
        await to_the_end(self._close_page(page))

    async def close_pages(self) -> None:
        """Each tab first gets its time for what it has in flight."""
        try:
            await self.lingering.finish_all()
        finally:
            await to_the_end(self._close_page(None))

    async def close(self) -> bool:
        """Return once the processes are gone. True if the browser wrote out its folder and left."""
        if self._ending is None:
            self._ending = in_background(self._end())
        return await to_the_end(self._ending)

    async def kill(self) -> None:
        self._killed = self._killed or not (self._ending and self._ending.done())
        if not self.attached:
            self.dead.set()
            await to_the_end(self._kill_processes())
        await self.close()

    async def user_agent(self) -> str:
        """Its own, whatever the profile puts in its place."""
        assert self.context.browser
        async with self._trying_to("give its user agent"):
            session = await self.context.browser.new_browser_cdp_session()
            try:
                return str((await session.send("Browser.getVersion"))["userAgent"])
            finally:
                in_background(session.detach())

    async def cookies(self) -> Cookies:
        async with self._trying_to("give its cookies"):
            return await read_cookies(self.context)

    async def local_storage(self, page: Page | None = None) -> Storage:
        """Of one page's frames; or of every origin that is open or was since the last such call.

        An origin that cannot be read just now is left out, and an empty one gives {}.
        """
        if self.dead.is_set():
            return {}
        return await (self._storage.of_page(page) if page else self._storage.of_visited())

    @property
    def all_storage_read_at(self) -> float:
        """When `local_storage` of one page last covered every origin, on the monotonic clock."""
        return self._storage.all_read_at

    async def all_local_storage(self, origins: Iterable[str]) -> Storage:
        async with self._trying_to("give its local storage", timeout=None):
            return await self._storage.of_origins(origins)

    async def carry_session_storage(
        self, saved: Storage, *, carried: bool, any_tab_signs_in: bool
    ) -> None:
        """Call it before any tab opens. Unless `carried`, a sign-in's is only noted."""
        self._session_storage.begin(saved, carried=carried, any_tab_signs_in=any_tab_signs_in)
        if carried:

            async def new_page() -> Page:
                return await self._prepared(await self._tabs.open_untracked(), signs_in=False)

            # Also for the tabs that a task or a script opens by itself.
            vars(self.context)["new_page"] = new_page
            if any_tab_signs_in:
                # A script may use the tab that the browser starts with.
                for page in self.context.pages:
                    await self._prepared(page, signs_in=True)

    async def session_storage(self, pages: list[Page], *, forget: bool = False) -> Storage:
        """The login's part of it, with all that these tabs have done so far."""
        if forget:
            self._session_storage.login.clear()
        return await self._session_storage.read(pages)

    async def restore(self, cookies: Cookies | None, storage: Storage) -> None:
        """Replace the whole jar, unless it is None, and the local storage of the listed origins."""
        if cookies is not None:
            await self._ensure_it_can_keep(cookies)
            async with self._trying_to("take the saved cookies"):
                await replace_cookies(self.context, cookies, self.responsive)
        async with self._trying_to("take the saved local storage", timeout=None):
            await self._storage.replace(storage)

    async def _ensure_it_can_keep(self, cookies: Cookies) -> None:
        """Otherwise it would be given a cookie garbled, and that would be saved over the login."""
        if any(_NOT_UTF_8.search(each["name"] + each["value"]) for each in cookies):
            async with self._trying_to("take a cookie"):
                can = await COOKIE_BYTES.works(self.context)
            if not can:
                raise COOKIE_BYTES.error()

    async def _prepared(self, page: Page, *, signs_in: bool) -> Page:
        try:
            async with self._trying_to("give a tab its session storage"):
                await self._session_storage.prepare(page, signs_in=signs_in)
        except BaseException:
            await self.close_page(page)
            raise
        return page

    async def _open(self, playwright: Playwright, folder: Path | None, guard: str) -> None:
        if self._options.cdp_url is not None:
            await ATTACHING.require()
            self.guest = await Guest.attach(playwright, self._options.cdp_url, _CALL_TIMEOUT)
            self.context = self.guest.context
            await ATTACHING.require(self.context)
            assert self.context.browser
            self.context.browser.on("disconnected", self._mark_dead)
        else:
            routes = await self._start_tunnel(guard)
            self.why_no_sandbox = await launch_with_sandbox(
                partial(self._launch, playwright, folder, guard),
                self._options.sandbox,
                self._options.executable,
                self._options.extra_args,
            )
            if self.tunnel and routes is None:
                self.tunnel.lead(await asyncio.to_thread(self._routes_of_driver))
        self.context.on("close", self._mark_dead)
        await extra_headers.add_to_browser(self.context, self.access)
        self.access.authorizations.watch(self.context, self.guest.tabs if self.guest else None)
        await extensions.load(self.context, self._options.extensions, self._temp)
        executable, headless = self._options.executable, self._options.headless
        full = executable is not None and not is_shell(executable)
        self._tabs = Tabs(
            self.context,
            guests=self.guest.tabs if self.guest else None,
            window=(full or not headless) and not self.attached,
            window_each=full and headless and not self.attached,
        )
        self.reused = ReusedTabs(self.context, self._tabs)
        self.lingering = LingeringTabs(self._tabs, InFlight(self.context), self.close_page)
        self._storage = LocalStorage(self.context, self._tabs)
        self._session_storage = SessionStorage(self.context)

    async def _start_tunnel(self, guard: str) -> Routes | None:
        """Returns where it leads, unless that is known only once the browser runs."""
        options, routes = self._options, None
        if not options.tunnel:
            return None
        if not options.access.driver_connects:
            routes = await asyncio.to_thread(Routes.of_browser, options.proxy, options.extra_args)
            if routes is None:
                return None
        else:
            await CERTIFICATES.require()
        self.tunnel = await Tunnel.start(guard_flag(guard), self._flag)
        if routes:
            self.tunnel.lead(routes)
        return routes

    def _routes_of_driver(self) -> Routes:
        """To the SOCKS proxy in which the driver makes TLS connections. Our flag overrode its."""
        for _, line in command_lines.command_lines():
            theirs = re.search(r"--proxy-server=(socks5://127\.0\.0\.1:\d+)", line)
            if theirs and self._flag in line:
                return Routes.through(theirs[1])
        raise CERTIFICATES.error()

    def _on_tunnel_exit(self, _exit: object) -> None:
        if self._ending is None:
            in_background(self.kill())

    async def _launch(
        self, playwright: Playwright, folder: Path | None, guard: str, sandbox: bool
    ) -> None:
        options, flags = self._options, self._options.extra_args
        if folder is None:
            folder = self._temp / "profile"
        elif not folder.is_dir():
            # Chromium would make an empty one, which would then be saved over the login.
            raise BrowserError(f"its profile folder {folder} is gone")
        # A restored tab could send its form again.
        shutil.rmtree(folder / "Default" / "Sessions", ignore_errors=True)
        self.context = await playwright.chromium.launch_persistent_context(
            folder.absolute(),
            executable_path=options.executable,
            headless=options.headless,
            no_viewport=None if options.headless or options.viewport else True,
            viewport=options.viewport,
            user_agent=options.user_agent,
            permissions=options.permissions or None,
            ignore_default_args=[extensions.PLAYWRIGHTS_FLAG] if options.extensions else None,
            **options.access.for_playwright(browser=True),
            proxy=proxy_settings(options.proxy) if options.proxy else None,
            locale=options.locale,
            timezone_id=options.timezone,
            args=[
                guard_flag(guard),
                self._flag,
                "--hide-crash-restore-bubble",
                *(_WEBRTC_THROUGH_PROXY if options.proxy else ()),
                *([extensions.FLAG] if options.extensions else ()),
                *(self.tunnel.browser_flags(flags) if self.tunnel else flags),
            ],
            chromium_sandbox=sandbox,
            env={**for_browser(options.executable), **temp_in(self._temp)},
            downloads_path=self._temp / "downloads",
            handle_sigint=False,
            handle_sigterm=False,
            handle_sighup=False,
            timeout=_START_TIMEOUT * 1000,
        )

    async def _abandon(self, opening: asyncio.Task[None]) -> None:
        """The driver cannot be told to stop a launch, so kill whatever comes of it."""
        give_up = asyncio.get_running_loop().time() + _CLOSE_TIMEOUT
        while not opening.done() and asyncio.get_running_loop().time() < give_up:
            await self._kill_processes()
            await asyncio.wait([opening], timeout=0.05)
        opening.cancel()
        if self.guest:
            await self.guest.leave()
        await self._clean_up()

    async def _close_page(self, page: Page | None) -> None:
        closed = not self.dead.is_set() and await (
            self._tabs.close(page) if page else self._tabs.close_all()
        )
        # A browser whose driver has died may outlive it for a moment.
        if not closed or self.dead.is_set():
            await self.kill()

    async def _end(self) -> bool:
        clean = not self.dead.is_set()
        self.lingering.stop()
        if self.guest:
            clean = await self._tabs.close_all() and clean
            # Those that a job opened by itself.
            await asyncio.gather(*map(self._tabs.close, await self.guest.last_tabs()))
            await self.guest.leave()
        elif clean:
            clean = await succeeds(self.context.close(), _CLOSE_TIMEOUT)
        self.dead.set()
        self._driver_exit.remove_done_callback(self._mark_dead)
        await self._clean_up()
        return clean and not self._killed and not self._driver_exit.done()

    async def _clean_up(self) -> None:
        await self._kill_processes()
        if self.tunnel:
            await asyncio.wait([self.tunnel.exited], timeout=_PING_TIMEOUT)
        await asyncio.to_thread(files.remove_tree, self._temp)

    async def _kill_processes(self) -> None:
        if not self.attached:
            await asyncio.to_thread(processes.kill_marked, [self._flag], wait=10)

    def _mark_dead(self, _source: object) -> None:
        self.dead.set()

    @contextlib.asynccontextmanager
    async def _trying_to(
        self, what: str, timeout: float | None = _CALL_TIMEOUT
    ) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(timeout):
                yield
        except Exception as error:
            raise BrowserError(f"The browser did not {what}: {first_line(error)}") from None


def proxy_settings(proxy: Proxy) -> ProxySettings:
    settings: ProxySettings = {"server": proxy.server}
    if proxy.username or proxy.password:
        settings.update({"username": proxy.username or "", "password": proxy.password or ""})
    return settings


def _start_error(error: Exception, options: LaunchOptions) -> BrowserError:
    cause = first_line(error).removeprefix("BrowserType.")
    cause = cause if isinstance(error, BrowserError) else cause.split(": ", 1)[-1]
    if options.cdp_url is not None:
        # A hosted browser's address often carries its key.
        cause = re.sub(r"\w+://\S+", "its address", cause)
        return BrowserError(
            f"Could not attach to the browser: {cause}. "
            "Check that it is running with remote debugging at the profile's CDP URL."
        )
    if complaints := re.findall(r"\[pid=\d+\]\[err\] +(?:\[\S*\] +)?(\S.*)", str(error)):
        fatal = [line for line in complaints if re.search("X server|librar|Singleton", line)]
        cause = (fatal or complaints[-1:])[0][:300]
    if options.proxy and options.proxy.password:
        cause = cause.replace(options.proxy.password, "***")
    return BrowserError(
        f"The browser {options.executable or 'of Playwright'} did not start: {cause.rstrip('.')}. "
        "Run `leasewright doctor` to check it."
    )
