"""Tabs that stay open a moment after their job, for the answers to what they have sent.

A site that renews a single-use token has spent the old one before it answers. If the tab closed
then, the new one would be lost, and the login with it.
"""

from __future__ import annotations

import asyncio
import enum
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from leasewright.browser.bounded import in_background, succeeds
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import READS, address

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.browser.in_flight import Flight, InFlight, Traffic
    from leasewright.browser.tabs import Tabs

LONGEST = 5.0
MOST_TABS = 6
# Of the six that Chromium opens to one origin. The rest are left to the jobs.
MOST_CONNECTIONS = 4
# For the page's script to store an answer, or to send the next request of a chain.
_MOMENT = 0.5
# Less for an answer that came before the job's end, since most submissions end on one.
_JUST_ANSWERED = 0.1
_FILTER_WITHIN = 5.0
_LOOK_EVERY = 0.025

Reuse = Callable[[], Awaitable[bool]]


class Chain(enum.Enum):
    """What a lingering tab may send in the moment after an answer. It repeats no write."""

    NOTHING = enum.auto()
    NEW_READS = enum.auto()
    ANYTHING_NEW = enum.auto()
    """A write only if the tab was waiting for one."""


class _Stay:
    """One tab's, with its pop-ups."""

    def __init__(self, pages: list[Page], traffic: list[Traffic], chain: Chain) -> None:
        self.pages = pages
        self.over = False
        self._traffic = traffic
        self._chain = chain
        self._began = time.monotonic()
        self._held: Counter[tuple[str, str]] = Counter()
        self._writing = self._just_wrote or any(each.writes for each in self.awaited)
        self._sent: set[tuple[str, str]] = {each.call for each in self.flights}
        for each in traffic:
            self._sent.update(c for c in each.calls if c.writes or chain is Chain.NEW_READS)

    @property
    def flights(self) -> list[Flight]:
        """Without those that were held back."""
        held, found = self._held.copy(), []
        for flight in (f for each in self._traffic for f in reversed(each.flights.values())):
            if flight.began >= self._began and held[flight.call]:
                held[flight.call] -= 1
            else:
                found.append(flight)
        return found

    @property
    def awaited(self) -> list[Flight]:
        now = time.monotonic()
        return [each for each in self.flights if each.due > now]

    @property
    def waiting(self) -> bool:
        now = time.monotonic()
        if self.over or now >= self._began + LONGEST:
            return False
        heard = any(max(self._began, now - _MOMENT) < each.ended for each in self._traffic)
        return heard or self._just_wrote or bool(self.awaited)

    @property
    def _just_wrote(self) -> bool:
        return any(each.wrote > time.monotonic() - _JUST_ANSWERED for each in self._traffic)

    def lets_pass(self, method: str, url: str) -> bool:
        call = method, address(url)
        since = max(self._began - _JUST_ANSWERED, time.monotonic() - _MOMENT)
        follows = self.waiting and any(each.succeeded > since for each in self._traffic)
        if method in READS:
            allowed = self._chain is not Chain.NOTHING
        else:
            allowed = self._chain is Chain.ANYTHING_NEW and self._writing
        if follows and allowed and call not in self._sent:
            self._sent.add(call)
            return True
        self._held[call] += 1
        return False


class LingeringTabs:
    def __init__(
        self, tabs: Tabs, in_flight: InFlight, close: Callable[[Page], Awaitable[None]]
    ) -> None:
        self.save: Callable[[Page], Awaitable[None]] | None = None
        """Stores the login as a page has it, just before that closes."""
        self.in_flight = in_flight
        self._tabs = tabs
        self._close = close
        self._stays: dict[_Stay, asyncio.Task[None]] = {}
        self._stopped = False

    async def take(self, page: Page, chain: Chain, reuse: Reuse | None = None) -> bool:
        """Take over a tab that has a request in flight. If not, the caller must close it.

        On return it can send only what `chain` allows. In the end it is closed, unless `reuse`
        says that it has kept it.
        """
        stay = self._stay_for(page, chain)
        if stay is None or not self._make_room(stay):
            return False
        await self._begin(stay, reuse).wait()
        return True

    async def wait(self) -> None:
        """Until those that linger now are gone."""
        if self._stays:
            await asyncio.wait(self._stays.values())

    async def finish_all(self) -> None:
        """Every tab of ours is about to close, so each gets its time, all at once."""
        for page in self._tabs.ours():
            if stay := self._stay_for(page, Chain.ANYTHING_NEW):
                self._begin(stay, None)
        if not self._tabs.attached:
            unowned = _Stay([], [self.in_flight.unowned], Chain.NOTHING)
            while unowned.waiting and not self._stopped:  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_EVERY)
            for flight in unowned.flights:
                flight.due = 0  # It has had its time.
        await self.wait()

    def stop(self) -> None:
        """Have them all close at once, and take no more."""
        self._stopped = True
        for stay in self._stays:
            stay.over = True

    def _stay_for(self, page: Page, chain: Chain) -> _Stay | None:
        if self._stopped or page.is_closed() or any(page in each.pages for each in self._stays):
            return None
        pages = self._tabs.family(page)
        stay = _Stay(pages, self.in_flight.of(pages), chain)
        return stay if stay.waiting else None

    def _begin(self, stay: _Stay, reuse: Reuse | None) -> asyncio.Event:
        """The event is set once the tab's requests are filtered, or it is closed."""
        filtered = asyncio.Event()

        def end(_: object) -> None:
            del self._stays[stay]
            filtered.set()

        self._stays[stay] = in_background(self._linger(stay, filtered, reuse))
        self._stays[stay].add_done_callback(end)
        return filtered

    async def _linger(self, stay: _Stay, filtered: asyncio.Event, reuse: Reuse | None) -> None:
        from leasewright.browser.request_filter import RequestFilter

        page, kept = stay.pages[0], False
        requests = RequestFilter(stay.pages, stay.lets_pass)
        try:
            if not await succeeds(requests.install(), _FILTER_WITHIN):
                return
            filtered.set()
            while stay.waiting and not all(each.is_closed() for each in stay.pages):  # noqa: ASYNC110
                await asyncio.sleep(_LOOK_EVERY)
            stay.over = True
            self.in_flight.note_unanswered(stay.flights)
            if self.save and not self._stopped:
                await asyncio.gather(*(self.save(p) for p in stay.pages if not p.is_closed()))
            kept = bool(reuse and not self._stopped and await reuse())
        finally:
            stay.over = True
            if not kept:
                await self._close(page)
            requests.remove()

    def _make_room(self, new: _Stay) -> bool:
        """End the stays that matter least. False if the new one is among them."""
        stays = [*(each for each in self._stays if not each.over), new]
        while crowd := _crowd(stays):
            least = _least_needed(crowd, stays)
            if least is new:
                return False
            least.over = True
            stays.remove(least)
        return True


def _crowd(stays: list[_Stay]) -> list[_Stay]:
    """Those that are too many together."""
    if len(stays) > MOST_TABS:
        return stays
    origins = {stay: [origin_of(each.call.address) for each in stay.flights] for stay in stays}
    for origin, count in Counter(each for held in origins.values() for each in held).items():
        holders = [stay for stay in stays if origin in origins[stay]]
        if count > MOST_CONNECTIONS and len(holders) > 1:
            return holders
    return []


def _least_needed(crowd: list[_Stay], stays: list[_Stay]) -> _Stay:
    """The newest that has no write of its own, or else the oldest.

    What several tabs wait for is a long poll, telemetry, or a token that only the first can spend.
    """
    writes = {stay: {each.call for each in stay.awaited if each.writes} for stay in stays}
    for stay in reversed(crowd):
        others = (calls for other, calls in writes.items() if other is not stay)
        if not writes[stay].difference(*others):
            return stay
    return crowd[0]
