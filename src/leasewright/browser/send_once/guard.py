"""Keeps the tunnel on guard for as long as a tab's submission may be waiting for its answer."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from leasewright.browser.listeners import Listeners
from leasewright.model.url_patterns import READS

if TYPE_CHECKING:
    from playwright.async_api import Page, Request, Response

    from leasewright.browser.tunnel.tunnel import Tunnel

REQUEST_WITHIN = 0.5
"""`submit` may return a moment before the request that its click set off."""


@contextlib.asynccontextmanager
async def guarding(tunnel: Tunnel, page: Page, settle: float) -> AsyncIterator[None]:
    """The guard outlasts the block while a write of the tab has no answer, and holds nobody up."""
    writes = _Writes(page, await tunnel.guard(), settle)
    try:
        yield
    finally:
        writes.end_when_answered()


class _Writes:
    def __init__(self, page: Page, release: Callable[[], None], settle: float) -> None:
        self._settle = settle
        self._later = asyncio.get_running_loop().call_later
        self._unanswered: set[Request] = set()
        self._seen = self._ending = False
        self._undo = listeners = Listeners(page)
        listeners.callback(release)
        listeners.listen("request", self._on_request)
        listeners.listen("response", self._on_response)
        listeners.listen("requestfailed", self._on_end)
        listeners.listen_to(page, "close", self._on_close)

    def end_when_answered(self) -> None:
        # One that we have not seen may be yet to come, or a worker's or a pop-up's.
        self._later(max(REQUEST_WITHIN, 0 if self._seen else self._settle), self._end)

    def _on_request(self, request: Request) -> None:
        redirected = request.redirected_from if self._unanswered else None
        if request.method not in READS and (redirected in self._unanswered or not self._ending):
            self._unanswered.add(request)
            self._seen = True
        if redirected:
            self._on_end(redirected)

    def _on_response(self, response: Response) -> None:
        # After these two, the same write goes to another address.
        if response.status not in (307, 308):
            self._on_end(response.request)

    def _on_end(self, request: Request) -> None:
        self._unanswered.discard(request)
        if self._ending:
            self._end()

    def _on_close(self, _page: Page) -> None:
        # A request with `keepalive` outlives its tab, and we hear no more of it.
        self._later(self._settle, self._undo.close)

    def _end(self) -> None:
        self._ending = True
        if not self._unanswered:
            self._undo.close()
