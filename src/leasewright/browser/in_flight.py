"""Which requests each tab has in flight, and which of them are worth waiting for.

Nothing marks the request that renews a login, so any may be it that could bring a token.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from playwright.async_api import BrowserContext, Error, Page, Request, Response

from leasewright.browser.outages import before_redirects
from leasewright.model.url_patterns import READS, address

# Sites renew by GET too. But so do they hold most long polls, so a read is given up on sooner.
_READ_WITHIN = 3.0
_WRITE_WITHIN = 15.0
# The end of a stream never comes, and Chromium does not tell of one that the page leaves unread.
_BODY_WITHIN = 2.0
_MAY_RENEW = ("document", "xhr", "fetch", "ping")
_FIRST_ERROR = 400
_MOST_REMEMBERED = 1000


class Call(NamedTuple):
    """What makes two requests the same. A retry may have another query or body."""

    method: str
    address: str

    @property
    def writes(self) -> bool:
        return self.method not in READS


@dataclass
class Flight:
    call: Call
    began: float
    due: float
    """After this it is not waited for."""
    writes: bool
    """It is a write, or the redirect of one."""
    status: int | None = None


@dataclass
class Traffic:
    """One page's, with its frames and workers."""

    flights: dict[Request, Flight] = field(default_factory=dict)
    calls: set[Call] = field(default_factory=set)
    ended: float = 0.0
    """When a request that was worth waiting for last ended."""
    succeeded: float = 0.0
    """When one was last answered, and not with an error."""
    wrote: float = 0.0
    """When a script's write was last answered so."""


class InFlight:
    def __init__(self, context: BrowserContext) -> None:
        self.unowned = Traffic()
        """Of service workers, and of pop-ups that have yet to get their first answer."""
        self._pages: dict[Page, Traffic] = {}
        self._open: dict[Request, Traffic] = {}
        self._long_polls: set[Call] = set()
        # On the context, since listening to each page would cost it a message for each event.
        context.on("page", self._on_page)
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_end)
        context.on("requestfailed", self._on_end)
        for page in context.pages:
            self._on_page(page)

    def of(self, pages: Iterable[Page]) -> list[Traffic]:
        return [self._pages[page] for page in pages if page in self._pages]

    def forget(self, page: Page) -> None:
        """The tab begins anew."""
        self._on_close(page)
        self._pages[page] = Traffic()

    def note_unanswered(self, flights: Iterable[Flight]) -> None:
        """A read that was waited for in vain is not waited for again, until it is seen to end."""
        now = time.monotonic()
        self._long_polls.update(f.call for f in flights if not f.call.writes and f.due <= now)

    def _on_page(self, page: Page) -> None:
        self._pages[page] = Traffic()
        page.on("close", self._on_close)

    def _on_close(self, page: Page) -> None:
        for request in self._pages.pop(page, Traffic()).flights:
            del self._open[request]

    def _on_request(self, request: Request) -> None:
        kind, method = request.resource_type, request.method
        may_renew = kind in _MAY_RENEW or method not in READS
        if not (may_renew or kind == "eventsource") or not request.url.startswith("http"):
            return
        try:
            traffic = self._pages.get(request.frame.page, self.unowned)
        except Error:
            traffic = self.unowned
        call, now = Call(method, address(request.url)), time.monotonic()
        writes = before_redirects(request).method not in READS
        patience = _READ_WITHIN if may_renew and call not in self._long_polls else 0
        traffic.flights[request] = Flight(
            call, now, now + (_WRITE_WITHIN if writes else patience), writes
        )
        self._open[request] = traffic
        if traffic is not self.unowned:
            traffic.calls.add(call)
        if len(traffic.flights) > _MOST_REMEMBERED:
            self._on_end(next(iter(traffic.flights)))

    def _on_response(self, response: Response) -> None:
        if traffic := self._open.get(request := response.request):
            flight, now = traffic.flights[request], time.monotonic()
            flight.status = response.status
            if flight.due > now:
                flight.due = now + _BODY_WITHIN
                self._note_answer(request, traffic, flight)

    def _on_end(self, request: Request) -> None:
        if traffic := self._open.pop(request, None):
            flight, now = traffic.flights.pop(request), time.monotonic()
            if flight.status and now - flight.began < _READ_WITHIN:
                self._long_polls.discard(flight.call)
            if flight.due > now:
                traffic.ended = now
                if not request.failure:
                    self._note_answer(request, traffic, flight)

    def _note_answer(self, request: Request, traffic: Traffic, flight: Flight) -> None:
        if flight.status and flight.status < _FIRST_ERROR:
            traffic.succeeded = time.monotonic()
            if flight.writes and request.resource_type in ("xhr", "fetch"):
                traffic.wrote = traffic.succeeded
