"""A request context that has a profile's cookies, proxy and options, and no browser."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self, cast

from playwright.async_api import APIRequestContext, APIResponse

from leasewright.browser import extra_headers, playwright_internals
from leasewright.browser.bounded import first_line, succeeds
from leasewright.browser.chromium.driver import Driver, RunningDriver
from leasewright.browser.chromium.launch import proxy_settings
from leasewright.browser.logins.login import Cookies
from leasewright.browser.request_calls import wrap_requests
from leasewright.browser.site_access import SiteAccess
from leasewright.errors import BrowserError
from leasewright.model.proxy import Proxy

Send = Callable[[], Awaitable[APIResponse]]

_DISPOSE_TIMEOUT = 5.0


class RequestContext:
    def __init__(self, driver: RunningDriver, request: APIRequestContext) -> None:
        self.request = request
        self._driver = driver
        self._state = request.storage_state

    @classmethod
    async def start(
        cls,
        driver: Driver,
        cookies: Cookies,
        user_agent: str,
        proxy: Proxy | None,
        access: SiteAccess,
        around: Callable[[Send], Awaitable[APIResponse]],
    ) -> Self:
        """Each request passes through `around`, and follows no redirect."""
        running, feature = await driver.running(), playwright_internals.BROWSERLESS_POLLS
        cookies = [*cookies, playwright_internals.jar_request()]
        try:
            request = await running.playwright.request.new_context(
                storage_state=cast(Any, {"cookies": cookies, "origins": []}),
                user_agent=user_agent,
                proxy=proxy_settings(proxy) if proxy else None,
                **access.for_playwright(browser=False),
            )
            has_our_jar = await playwright_internals.has_our_jar(request)
        except Exception as error:
            raise BrowserError(f"The driver made no request context: {first_line(error)}") from None
        if not has_our_jar:
            # Playwright's own would merge the cookies of different partitions, which we then save.
            await succeeds(request.dispose(), _DISPOSE_TIMEOUT)
            feature.warn()
            raise feature.error()
        wrap_requests(
            request, lambda send, call: around(partial(send, call | {"max_redirects": 0}))
        )
        extra_headers.add_to_requests(request, access, browser=False)
        return cls(running, request)

    @property
    def dead(self) -> bool:
        return self._driver.exited.done()

    async def cookies(self) -> Cookies:
        """Those that it was given, as answers have changed them."""
        try:
            state = await self._state()
        except Exception as error:
            raise BrowserError(f"The driver gave no cookies: {first_line(error)}") from None
        return cast(Cookies, state["cookies"])

    async def close(self) -> None:
        """It cuts off the requests that are under way."""
        if not self.dead:
            await succeeds(self.request.dispose(), _DISPOSE_TIMEOUT)
