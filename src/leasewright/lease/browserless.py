"""Requests under a lease from the stored cookies, while the profile has no browser open.

It and a browser never run together, since each has a jar and a site may rotate a cookie in either.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urljoin

from leasewright.browser.bounded import to_the_end
from leasewright.browser.logins.login import Cookies, Login, as_storage_state
from leasewright.browser.site_access import SiteAccess
from leasewright.errors import BrowserError, LeasewrightError
from leasewright.lease.drivers import Drivers
from leasewright.lease.heartbeat import LeaseValidity
from leasewright.lease.saved_login import SavedLogin
from leasewright.model.proxy import Proxy
from leasewright.model.url_patterns import address

if TYPE_CHECKING:
    from playwright.async_api import APIRequestContext, APIResponse

    from leasewright.browser.request_context import RequestContext, Send

# The driver keeps every answer until its context ends.
REQUESTS_PER_CONTEXT = 2_000
# What a request adds to the driver's wear, beside a tab.
_REQUESTS_PER_TAB = 50
_READ_TIMEOUT = 30.0
_NOT_MODIFIED = 304
TAKEN_OVER = "The profile's browser has taken over its cookies."


class NeedsBrowser(LeasewrightError):
    """The request is to be made again once the browser is open and the check has passed."""


class Browserless:
    _context: RequestContext

    def __init__(
        self,
        login: SavedLogin,
        validity: LeaseValidity,
        drivers: Drivers,
        access: SiteAccess,
        guard_driver: Callable[[bool], None],
    ) -> None:
        self.sent = 0
        self._login = login
        self._validity = validity
        self._drivers = drivers
        self._access = access
        self._guard_driver = guard_driver
        self._driver = drivers.borrow(access.trusted_certificates)
        self._ending = False
        self._under_way = 0
        self._quiet = asyncio.Event()
        self._quiet.set()

    async def start(self, user_agent: str, proxy: Proxy | None) -> Self:
        from leasewright.browser.request_context import RequestContext

        cookies = self._login.cookies or []
        try:
            self._guard_driver(True)
            self._context = await RequestContext.start(
                self._driver, cookies, user_agent, proxy, self._access, self._send
            )
        except BaseException:
            await to_the_end(self._let_go())
            raise
        vars(self.request)["storage_state"] = self._storage_state
        return self

    @property
    def request(self) -> APIRequestContext:
        return self._context.request

    @property
    def dead(self) -> bool:
        return self._context.dead

    async def close(self, patience: float) -> None:
        """Wait that long for answers, which may rotate a cookie, and save if the lease holds."""
        self._ending = True
        try:
            if self._validity.holds and not self.dead:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._quiet.wait(), patience)
                with contextlib.suppress(BrowserError):
                    await self._save()
        finally:
            await to_the_end(self._end())

    async def _end(self) -> None:
        await self._context.close()
        await self._let_go()

    async def _let_go(self) -> None:
        self._guard_driver(False)
        await self._drivers.give_back(self._driver, self.sent // _REQUESTS_PER_TAB)

    async def _send(self, send: Send) -> APIResponse:
        self._validity.ensure()
        if self._ending:
            raise NeedsBrowser(TAKEN_OVER)
        self.sent += 1
        self._under_way += 1
        self._quiet.clear()
        try:
            response = await send()
            # The driver answers a request for a password itself, and hides that answer's headers.
            if "set-cookie" in response.headers or self._access.http_credentials:
                await self._save()
        except Exception:
            # An answer that broke off may have set one too.
            with contextlib.suppress(LeasewrightError):
                await self._save()
            raise
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._quiet.set()
        if 300 <= response.status < 400 and response.status != _NOT_MODIFIED:
            to = address(urljoin(response.url, response.headers.get("location", "")))
            raise NeedsBrowser(f"HTTP {response.status}, a redirect to {to}")
        return response

    async def _storage_state(
        self, *, indexed_db: bool = False, opfs: bool = False, path: str | Path | None = None
    ) -> dict[str, Any]:
        """The driver is not given the local storage, or each reading of cookies would carry it."""
        if indexed_db or opfs:
            raise NeedsBrowser("storage_state was asked for what only the browser's folder has")
        state = as_storage_state(Login(await self._cookies(), self._login.local_storage, {}, {}))
        if path:
            await asyncio.to_thread(_write, Path(path), state)
        return state

    async def _save(self) -> None:
        await self._login.save_cookies(self._cookies)

    async def _cookies(self) -> Cookies:
        try:
            async with asyncio.timeout(_READ_TIMEOUT):
                return await self._context.cookies()
        except TimeoutError:
            raise BrowserError("The driver gave no cookies in time.") from None


def _write(path: Path, state: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(state, indent=2), encoding="utf-8")
