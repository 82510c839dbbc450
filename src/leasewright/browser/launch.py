"""One running browser: how it starts, what it holds, and how it ends."""

import asyncio
import contextlib
import logging
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

from playwright.async_api import BrowserContext, Page, Playwright, ProxySettings

from leasewright.browser._bounded import first_line, in_background, succeeds, to_the_end
from leasewright.browser._sentry import guard_flag, kill_marked
from leasewright.browser._storage import LocalStorage
from leasewright.browser._tabs import Tabs
from leasewright.browser.driver import Driver
from leasewright.browser.finder import is_shell
from leasewright.browser.login import Cookies, Storage
from leasewright.errors import BrowserError
from leasewright.model.proxy import Proxy

log = logging.getLogger(__name__)

_START_TIMEOUT = 60.0
_CALL_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 15.0
_PING_TIMEOUT = 5.0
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


class Browser:
    """Make one with `start`, and end it with `close` or `kill`, even once it is dead."""

    context: BrowserContext
    _driver_exit: asyncio.Task[int]

    def __init__(self, options: LaunchOptions, scratch: Path) -> None:
        self.attached = options.cdp_url is not None
        self.scratch = scratch
        self.dead = asyncio.Event()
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
        try:
            self = cls(options, scratch)
        except OSError as error:
            raise _start_error(error, options) from None
        opening = in_background(self._open(running.playwright, folder, guard))
        try:
            async with asyncio.timeout(_START_TIMEOUT + _PING_TIMEOUT):
                await asyncio.shield(opening)
        except BaseException as error:
            await to_the_end(self._abandon(opening))
            if isinstance(error, Exception):
                raise _start_error(error, options) from None
            raise
        self._driver_exit = running.exited
        self._driver_exit.add_done_callback(self._mark_dead)
        return self

    async def responsive(self) -> bool:
        """Whether the browser itself answers, however busy its pages are."""
        if self.dead.is_set():
            return False
        return await succeeds(self.context.cookies("http://leasewright.invalid"), _PING_TIMEOUT)

    async def new_page(self) -> Page:
        async with self._trying_to("open a tab"):
            return await self._tabs.open()

    def crashed(self, page: Page) -> bool:
        return self._tabs.crashed(page)

    async def close_page(self, page: Page) -> None:
        """On return the tab and its pop-ups can do nothing more, if need be by a kill."""
        await to_the_end(self._close_page(page))

    async def close_pages(self) -> None:
        await to_the_end(self._close_page(None))

    async def close(self) -> bool:
        """Return once the processes are gone. True if the browser wrote out its folder and left."""
        if self._ending is None:
            self._ending = in_background(self._end())
        return await to_the_end(_result(self._ending))

    async def kill(self) -> None:
        self._killed = self._killed or not (self._ending and self._ending.done())
        if not self.attached:
            self.dead.set()
            await to_the_end(self._kill_processes())
        await self.close()

    async def cookies(self) -> Cookies:
        async with self._trying_to("give its cookies"):
            jar: Cookies = [dict(cookie) for cookie in await self.context.cookies()]
        return sorted(jar, key=_cookie_identity)

    async def local_storage(self, page: Page | None = None) -> Storage:
        """Of one page's frames; or of every origin that is open or was since the last such call.

        An origin that cannot be read just now is left out, and an empty one gives {}.
        """
        if self.dead.is_set():
            return {}
        return await (self._storage.of_page(page) if page else self._storage.of_visited())

    async def all_local_storage(self, origins: Iterable[str]) -> Storage:
        async with self._trying_to("give its local storage", timeout=None):
            return await self._storage.of_origins(origins)

    async def restore(self, cookies: Cookies | None, storage: Storage) -> None:
        """Replace the whole jar, unless it is None, and the local storage of the listed origins."""
        if cookies is not None:
            async with self._trying_to("take the saved cookies"):
                await self.context.clear_cookies()
                await self._add_cookies(cookies)
        async with self._trying_to("take the saved local storage", timeout=None):
            await self._storage.replace(storage)

    async def _open(self, playwright: Playwright, folder: Path | None, guard: str) -> None:
        if self._options.cdp_url is not None:
            browser = await playwright.chromium.connect_over_cdp(
                self._options.cdp_url, timeout=_CALL_TIMEOUT * 1000
            )
            self.context = browser.contexts[0]
            browser.on("disconnected", self._mark_dead)
        else:
            await self._launch(playwright, folder, guard)
        self.context.on("close", self._mark_dead)
        executable, headless = self._options.executable, self._options.headless
        full = executable is not None and not is_shell(executable)
        self._tabs = Tabs(
            self.context,
            attached=self.attached,
            window=(full or not headless) and not self.attached,
            window_each=full and headless and not self.attached,
        )
        self._storage = LocalStorage(self.context, self._tabs)

    async def _launch(self, playwright: Playwright, folder: Path | None, guard: str) -> None:
        options = self._options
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
            no_viewport=None if options.headless else True,
            proxy=_proxy_settings(options.proxy) if options.proxy else None,
            locale=options.locale,
            timezone_id=options.timezone,
            args=[
                guard_flag(guard),
                self._flag,
                "--hide-crash-restore-bubble",
                *(_WEBRTC_THROUGH_PROXY if options.proxy else ()),
                *options.extra_args,
            ],
            env={**os.environ, "TMPDIR": str(self._temp)},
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
        if self.attached and hasattr(self, "context"):
            await self._disconnect()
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
        if self.attached:
            clean = await self._tabs.close_all() and clean
            await self._disconnect()
        elif clean:
            clean = await succeeds(self.context.close(), _CLOSE_TIMEOUT)
        self.dead.set()
        self._driver_exit.remove_done_callback(self._mark_dead)
        await self._clean_up()
        return clean and not self._killed and not self._driver_exit.done()

    async def _disconnect(self) -> None:
        if self.context.browser:
            await succeeds(self.context.browser.close(), _PING_TIMEOUT)

    async def _clean_up(self) -> None:
        await self._kill_processes()
        await asyncio.to_thread(shutil.rmtree, self._temp, ignore_errors=True)

    async def _kill_processes(self) -> None:
        if not self.attached:
            await asyncio.to_thread(kill_marked, [self._flag], spare_group=os.getpgrp(), wait=10)

    def _mark_dead(self, _source: object) -> None:
        self.dead.set()

    async def _add_cookies(self, cookies: Cookies) -> None:
        """Chromium refuses a whole batch for one bad cookie, which must not cost the login."""
        if not cookies:
            return
        try:
            await self.context.add_cookies(cast(Any, cookies))
        except Exception:
            if not await self.responsive():
                raise
            if len(cookies) == 1:
                log.warning("The browser refused a saved cookie of %r.", cookies[0].get("domain"))
                return
            await self._add_cookies(cookies[: len(cookies) // 2])
            await self._add_cookies(cookies[len(cookies) // 2 :])

    @contextlib.asynccontextmanager
    async def _trying_to(
        self, what: str, timeout: float | None = _CALL_TIMEOUT
    ) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(timeout):
                yield
        except Exception as error:
            raise BrowserError(f"The browser did not {what}: {first_line(error)}") from None


async def _result(task: asyncio.Task[bool]) -> bool:
    return await task


def _cookie_identity(cookie: dict[str, Any]) -> list[str]:
    parts = ("domain", "path", "name", "partitionKey", "_crHasCrossSiteAncestor")
    return [str(cookie.get(part, "")) for part in parts]


def _proxy_settings(proxy: Proxy) -> ProxySettings:
    settings: ProxySettings = {"server": proxy.server}
    if proxy.username or proxy.password:
        settings.update({"username": proxy.username or "", "password": proxy.password or ""})
    return settings


def _start_error(error: Exception, options: LaunchOptions) -> BrowserError:
    cause = first_line(error).removeprefix("BrowserType.").split(": ", 1)[-1]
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
