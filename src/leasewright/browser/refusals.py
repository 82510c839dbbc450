"""Whether a refusal still stands. A page that is told "not now" may try again by itself."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from leasewright.browser.bounded import succeeds
from leasewright.model.url_patterns import READS, address

if TYPE_CHECKING:
    from playwright.async_api import Page, Request

_STATUSES = (402, 429)
_HOLD_WITHIN = 5.0
# A web worker tells of its requests apart from its page.
_TIME_TO_HEAR = 0.1
# A page's script runs on for some milliseconds after its tab counts as closed.
_TIME_TO_DIE = 5.0
_MOST_REMEMBERED = 1000


class Refusals:
    """Of the writes that a job's tabs make in one phase. A request stands for its redirects."""

    def __init__(self) -> None:
        self._wrote = False
        self._refused: set[str] = set()
        self._repeats: set[Request] = set()

    def note_request(self, request: Request) -> None:
        if request.method in READS or request.resource_type == "ping":
            return
        self._wrote = True
        if len(self._repeats) < _MOST_REMEMBERED and _call(request) in self._refused:
            self._repeats.add(request)

    def note_answer(self, write: Request, status: int) -> None:
        if status in _STATUSES:
            self._repeats.discard(write)
            if len(self._refused) < _MOST_REMEMBERED:
                self._refused.add(_call(write))

    async def uphold(self, tabs: list[Page]) -> str | None:
        """Have the tabs write no more. Returns why the site may have taken something after all."""
        pages = [page for page in tabs if not page.is_closed()]
        if self._wrote and pages:
            held = await succeeds(_hold_writes(pages), _HOLD_WITHIN)
            if self._refused and not held:
                return "the page could not be kept from trying again"
        if self._repeats:
            return f"the page sent {min(map(_call, self._repeats))} again after it was refused"
        return None


async def _hold_writes(pages: list[Page]) -> None:
    """Until they are closed. On return, every request that got past has been heard of.

    A route would not do: Chromium sends what a tab's route holds when the tab closes.
    """
    from leasewright.browser.request_filter import RequestFilter

    requests = RequestFilter(pages, lambda method, _: method in READS)
    left = set(pages)

    def on_close(page: Page) -> None:
        left.discard(page)
        if not left:
            asyncio.get_running_loop().call_later(_TIME_TO_DIE, requests.remove)

    for page in pages:
        page.once("close", on_close)
    await requests.install()
    await asyncio.sleep(_TIME_TO_HEAR)
    # A page answers only after it has told of its earlier requests.
    await asyncio.gather(*(page.evaluate("0") for page in left))


def _call(request: Request) -> str:
    return f"{request.method} {address(request.url)}"
