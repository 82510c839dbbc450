"""Follows the requests that an agent's actions send, and says what became of them."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from leasewright.browser.listeners import Listeners, tab_of
from leasewright.browser.outages import before_redirects
from leasewright.browser.tunnel.failures import with_true_cause
from leasewright.model.url_patterns import READS, REDIRECTS, address

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page, Request, Response

LONGEST_REST = 3.0
LOOK_EVERY = 0.025
# After an action the page counts as at rest once it has asked for nothing new for this long.
_QUIET = 0.1
# How long an answer is waited for. A script's read may be a long poll, which has none.
_READ_WITHIN, _WRITE_WITHIN = 30.0, 300.0
# A request is the action's if it comes this soon after it, or after the answer to another.
AFTER_ACTION, _AFTER_ANSWER = 3.0, 0.5
_FIRST_ERROR = 400
_NO_CONTENT = (204, 205)
_MOST_SHOWN = 10
_MAYBE_TAKEN = " The site may have carried it out all the same."


@dataclass
class _Sent:
    words: str
    due: float
    writes: bool = False
    tab: Page | None = None
    navigates: bool = False
    """The tab or a pop-up, and not a frame."""
    late: bool = False
    """It was unanswered when its action ended, so its end is news."""


class Requests:
    def __init__(
        self,
        listeners: Listeners,
        send: Callable[[dict[str, Any]], None],
        shown: Callable[[str, int], str],
    ) -> None:
        self.loading = False
        """Something has navigated since the action began."""
        self._tabs, self._send, self._shown = listeners.tabs, send, shown
        # None stands for a download link's request, of which Chromium tells nothing.
        self._unanswered: dict[Request | None, _Sent] = {}
        self._unfinished: set[Request] = set()
        self._reads: set[str] = set()
        self._of_pop_ups: dict[Request, str] = {}
        self._pending: list[str] = []
        self._acting = self._arrived = False
        self._acted_at = self._changed_at = self._follow_until = 0.0
        self._landing_by = 0.0
        self._leaving: set[Page] = set()
        # On the context, which alone hears of a pop-up's first request.
        for event, listener in {
            "request": self._on_request,
            "response": self._on_response,
            "requestfinished": self._on_finished,
            "requestfailed": self._on_failed,
        }.items():
            listeners.listen_to(self._tabs[0].context, event, listener)
        listeners.listen("framenavigated", self._on_navigated)
        listeners.listen("popup", self._on_pop_up)
        listeners.listen("download", self._on_download)
        listeners.listen("close", lambda tab: self._cut_off(tab, "its page was closed"))

    def busy(self) -> bool:
        """Whether closing the page now could cut off what an action began."""
        now = time.monotonic()
        for request, sent in [*self._unanswered.items()]:
            if sent.due <= now:
                self._end(request, "has had no answer, and is no longer waited for", sent.writes)
        return bool(self._unanswered) or now < max(self._landing_by, self._changed_at + _QUIET)

    def navigating(self, tab: Page, *, by_a_write: bool = False) -> bool:
        """Chromium answers nothing about such a tab until the site has answered."""
        own = (each for each in self._unanswered.values() if each.navigates and each.tab is tab)
        return any(each.writes or not by_a_write for each in own)

    @contextlib.contextmanager
    def of_action(self) -> Iterator[None]:
        self._unfinished.clear()
        self._reads.clear()
        self._acting, self._arrived, self.loading = True, False, False
        self._acted_at = time.monotonic()
        try:
            yield
        finally:
            self._acting, self._follow_until = False, time.monotonic() + AFTER_ACTION
            for sent in self._unanswered.values():
                sent.late = True

    def expect_file(self, url: str) -> None:
        due = time.monotonic() + _READ_WITHIN * 2
        self._unanswered[None] = _Sent(f"The download of {self._address(url)}", due)
        self._show_pending()

    async def rest(self) -> None:
        """A click often only begins something, such as a request that a navigation follows."""
        self._changed_at = began = time.monotonic()
        while (now := time.monotonic()) < began + LONGEST_REST:
            link = self._unanswered.get(None)
            going = self._unfinished or (link and not link.late)
            if not going and now >= max(self._landing_by, self._changed_at + _QUIET):
                break
            await asyncio.sleep(LOOK_EVERY)

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in ("document", "fetch", "xhr"):
            return
        tab, navigates, now = tab_of(request), request.is_navigation_request(), time.monotonic()
        caused = self._acting or now < self._follow_until
        if tab not in self._tabs and not (tab is None and navigates and caused):
            return
        if self._acting:
            self._unfinished.add(request)
        self.loading |= navigates
        top = navigates and (tab is None or request.frame.parent_frame is None)
        first = before_redirects(request)
        writes, words = first.method not in READS, f"{first.method} {self._address(first.url)}"
        # What a new page reads for itself is not the action's, and nor is a poll.
        own_read = not self._arrived and (words not in self._reads or first is not request)
        due = (now if top else self._acted_at) + (_WRITE_WITHIN if writes or top else _READ_WITHIN)
        if top or (caused and now < due and (writes or own_read)):
            self._reads.add(words)
            # Until it opens, a pop-up cannot be told from another job's.
            words = words if tab else "The first request of a pop-up"
            late = not self._acting and first is not request
            self._unanswered[request] = _Sent(words, due, writes, tab, top, late)
            if navigates:
                self._unanswered.pop(None, None)  # A link to another origin is only followed.
            self._show_pending()

    def _on_response(self, response: Response) -> None:
        if (sent := self._unanswered.get(request := response.request)) is None:
            return
        status = response.status
        if request.is_navigation_request() and status not in (*REDIRECTS, *_NO_CONTENT):
            # Next it is shown, or becomes a download.
            self._landing_by = time.monotonic() + LONGEST_REST
            if sent.navigates and sent.tab:
                self._leaving.add(sent.tab)
        news = status >= _FIRST_ERROR or (sent.late and status not in REDIRECTS)
        self._end(request, f"was answered with HTTP {status}", news)

    def _on_finished(self, request: Request) -> None:
        if request in self._unfinished:
            self._unfinished.remove(request)
            self._changed_at = time.monotonic()

    def _on_failed(self, request: Request) -> None:
        self._on_finished(request)
        if sent := self._unanswered.get(request):
            why = with_true_cause(request.failure or "no answer", request.url)
            # Pages often withdraw a read that they no longer need.
            news = sent.writes or sent.late or "ERR_ABORTED" not in why
            self._end(request, f"failed ({why})", news, unsure=sent.writes)

    def _on_navigated(self, frame: Frame) -> None:
        self._landing_by = 0
        if frame.parent_frame is None and frame.page in self._leaving:
            self._leaving.remove(frame.page)
            self._arrived = True
            self._cut_off(frame.page, "its page was left")

    def _on_pop_up(self, tab: Page) -> None:
        self.loading, self._landing_by = True, 0
        for request in [each for each in self._of_pop_ups if tab_of(each) is tab]:
            self._send({"event": self._of_pop_ups.pop(request)})

    def _on_download(self, _: object) -> None:
        self._landing_by, self._changed_at = 0, time.monotonic()
        self._leaving.clear()
        self._unanswered.pop(None, None)
        self._show_pending()

    def _cut_off(self, tab: Page, why: str) -> None:
        """Chromium does not always tell of these."""
        for request, sent in [*self._unanswered.items()]:
            if request and sent.tab is tab and (tab.is_closed() or not sent.navigates):
                self._unfinished.discard(request)
                self._end(request, f"had no answer when {why}", sent.writes, unsure=sent.writes)

    def _end(self, request: Request | None, how: str, news: bool, *, unsure: bool = False) -> None:
        sent, now = self._unanswered.pop(request), time.monotonic()
        self._changed_at, self._follow_until = now, max(self._follow_until, now + _AFTER_ANSWER)
        if news:
            event = f"{sent.words} {how}.{_MAYBE_TAKEN * unsure}"
            if request and sent.tab is None and tab_of(request) not in self._tabs:
                self._of_pop_ups[request] = event
            else:
                self._send({"event": event})
        self._show_pending()

    def _show_pending(self) -> None:
        first = sorted(self._unanswered.values(), key=lambda each: not each.writes)[:_MOST_SHOWN]
        if (pending := [each.words for each in first]) != self._pending:
            self._pending = pending
            self._send({"unanswered": pending})

    def _address(self, url: str) -> str:
        return self._shown(address(url), 200)
