"""The requests that a click's tabs have made since the click, and how each was answered."""

import time

from playwright.async_api import Request, Response

from leasewright.browser.downloads.arrivals import Arrivals
from leasewright.browser.downloads.click_trace import Work
from leasewright.browser.outages import before_redirects
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import address

_CALLS = ("fetch", "xhr")
_LONG_LIVED = ("eventsource", "websocket")
_MOST_REQUESTS = 1_000
_ANNOUNCED_WITHIN = 2.5


class RequestLog:
    def __init__(self, arrivals: Arrivals) -> None:
        self.answers: dict[Request, Response | None] = {}
        self.connected = False
        """Whether a socket, an event stream or a worker was opened, which may bring a file."""
        self.loaded_at = 0.0
        """When a tab last asked for a page or a part of one."""
        self._arrivals = arrivals
        self._under_way: set[Request] = set()
        self._settled: dict[str, float] = {}
        arrivals.listen("request", self._on_request)
        arrivals.listen("response", self._on_response)
        arrivals.listen("requestfinished", self._on_end)
        arrivals.listen("requestfailed", self._on_end)
        for event in ("websocket", "worker"):
            arrivals.listen(event, self._on_connected)

    def calls(self, work: Work) -> list[Request]:
        """The click's own requests. If the page took `fetch` before ours, any call may be one."""
        found: dict[Request, None] = {}
        for request in self.answers:
            call = request.resource_type in _CALLS and (not work.asked or request.url in work.asked)
            if call or request.url in work.opened or request.redirected_from in found:
                found[request] = None
        return [*found]

    def loading(self, work: Work) -> bool:
        """Whether a call of the click's, a page or a part of one is under way."""
        calls = self.calls(work)
        return any(r in calls or r.resource_type not in _CALLS for r in self._under_way)

    def still_asks(self, url: str) -> bool:
        """Whether the tab has asked for it since the click, and has had no answer at all."""
        made = [r for r in self.answers if r.url == url and not r.redirected_from]
        return bool(made) and all(r in self._under_way and not self.answers[r] for r in made)

    def awaits_answer(self, work: Work, unseen: int = 0) -> bool:
        """For an address that the click opened, beyond that many answers which went `unseen`."""
        answered = self._arrivals.responses.pages | {f.asked for f in self._arrivals.files}
        answered |= {url for url, at in self._settled.items() if at <= time.monotonic()}
        # A form adds its fields to the address.
        answered |= {url.partition("?")[0] for url in answered}
        left = [url for url in work.opened if origin_of(url) and url not in answered]
        return len(left) > unseen or any(map(self.still_asks, left))

    def refusal(self, work: Work) -> str | None:
        """A request of the click's own that the site refused, and that was not made again."""
        page = self._arrivals.tabs[0]
        last = {r.url: r for r in self.answers if r.url in (*work.asked, *work.opened)}
        for url, request in last.items():
            if url in work.opened or origin_of(url) == origin_of(page.url):
                status = (response := self.answers[request]) and response.status
                if status and status >= 400:
                    return f"the site answered HTTP {status} to {address(url)}"
        return None

    def _on_request(self, request: Request) -> None:
        if request.resource_type in _LONG_LIVED:
            self.connected = True
            return
        if request.resource_type not in _CALLS:
            self.loaded_at = time.monotonic()
        self.answers[request] = None
        self._under_way.add(request)
        if len(self.answers) > _MOST_REQUESTS:
            del self.answers[next(iter(self.answers))]

    def _on_response(self, response: Response) -> None:
        if response.request in self.answers:
            self.answers[response.request] = response

    def _on_end(self, request: Request) -> None:
        self._under_way.discard(request)
        if request.is_navigation_request() and not request.redirected_to:
            # One that becomes a download is aborted first, and announced a moment later.
            at = time.monotonic() + (_ANNOUNCED_WITHIN if request.failure else 0)
            self._settled[before_redirects(request).url] = at

    def _on_connected(self, _channel: object) -> None:
        self.connected = True
