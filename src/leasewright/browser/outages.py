"""Notices that a site is down, from what a tab or the request context was answered.

An error page has no "Sign out" link and lists no submissions, so code that reads it draws wrong
conclusions without raising anything.
"""

from __future__ import annotations

import contextvars
import functools
import re
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from leasewright.browser import lookout
from leasewright.browser.listeners import tab_of
from leasewright.browser.refusals import Refusals
from leasewright.browser.tunnel.failures import with_true_cause
from leasewright.model.url_patterns import READS, REDIRECTS, address

if TYPE_CHECKING:
    from playwright.async_api import (
        APIRequestContext,
        APIResponse,
        BrowserContext,
        Page,
        Request,
        Response,
    )

TOO_MANY_REQUESTS = 429
_FIRST_ERROR, _UNAUTHORIZED = 400, 401
# From 520 on they are a CDN's words for an origin that it cannot reach.
_STATUSES = frozenset({TOO_MANY_REQUESTS, 502, 503, 504, *range(520, 525)})
_UNREACHABLE = re.compile(
    r"ERR_(?:CONNECTION_[A-Z_]+|EMPTY_RESPONSE|TIMED_OUT|NAME_NOT_RESOLVED|NAME_RESOLUTION_FAILED"
    r"|ADDRESS_UNREACHABLE|INTERNET_DISCONNECTED|NETWORK_CHANGED|TUNNEL_CONNECTION_FAILED"
    # With a certificate, the browser connects through a SOCKS proxy in the driver.
    r"|SOCKS_CONNECTION_[A-Z_]+)"
    r"|\bE(?:CONNREFUSED|CONNRESET|TIMEDOUT|HOSTUNREACH|NETUNREACH|NOTFOUND|AI_AGAIN)\b"
    r"|socket hang up"
)
REQUEST_METHODS = ("get", "head", "post", "put", "patch", "delete", "fetch")
LONGEST_WAIT = 15 * 60.0
_MOST_REMEMBERED = 100
_WATCH = "_leasewright_outages"


class Outage(NamedTuple):
    cause: str
    certain: bool
    """False for a request that a page made by itself, whose failure may not matter."""
    status: int | None = None
    retry_after: float = 0.0


class Visit(NamedTuple):
    """Where a tab or a call through `request` ended."""

    url: str
    status: int
    redirected: bool
    """It asked to read another address."""


class Shown:
    """What one tab has been answered since it loaded its page, which may be many polls ago."""

    def __init__(self, page: Visit) -> None:
        self.page = page
        self.latest: Visit | None = None
        """The last answer that its script had from the page's own site, if that was a bad one."""
        self.bad: dict[str, Visit] = {}
        """All such answers, by address, until a later one from there makes up for them."""

    def note(self, response: Response) -> None:
        asked, url, status = before_redirects(response.request).url, response.url, response.status
        if lookout.site_of(asked) != lookout.site_of(self.page.url) or status in REDIRECTS:
            return
        down = status in _STATUSES and status != TOO_MANY_REQUESTS
        bad = down or status == _UNAUTHORIZED or (asked != url and lookout.is_sign_in_address(url))
        self.latest = Visit(url, status, asked != url) if bad else None
        self.bad.pop(address(asked), None)
        if self.latest and len(self.bad) < _MOST_REMEMBERED:
            self.bad[address(asked)] = self.latest


class OutageWatch:
    """For one attempt or hook. A later good answer from the same address makes up for a bad one."""

    def __init__(self, on_outage: Callable[[], None] = lambda: None) -> None:
        self._on_outage = on_outage
        self._outages: dict[str, Outage] = {}
        self.failed: deque[str] = deque(maxlen=_MOST_REMEMBERED)
        """Every request that went wrong, outage or not, for a failure's report."""
        self.pages: list[Page] = []
        self.last: Visit | None = None
        self.shown: dict[Page, Shown] = {}
        self.refusals = Refusals()
        self.sent = False
        """A `submit` that says "not submitted" had sent something."""
        self.write: str | None = None
        """The first write through `request`, or to its own site by a tab of `watch_writes`."""

    @property
    def outage(self) -> Outage | None:
        return max(reversed(self._outages.values()), key=lambda each: each.certain, default=None)

    def at(self, url: str) -> Outage | None:
        return self._outages.get(url.partition("#")[0])

    def forget(self) -> None:
        self._outages.clear()

    def watch(self, page: Page) -> None:
        """In place of whichever watch the page had. Its context must have had `watch_tabs`."""
        self.pages.append(page)
        vars(page)[_WATCH] = self
        page.on("popup", self.watch)

    def watch_writes(self, page: Page) -> None:
        def on_request(request: Request) -> None:
            # Analytics go to other sites. So may the site's own API, but with the login's token.
            if request.method not in READS and (
                _weight(page, request, None) is not None or "authorization" in request.headers
            ):
                self.note_write(request.method, request.url)

        page.on("request", on_request)
        page.on("popup", self.watch_writes)

    def note_write(self, method: str, url: str) -> None:
        self.write = self.write or f"{method} {address(url)}"

    def note_answer(self, url: str, status: int, headers: Mapping[str, str], certain: bool) -> None:
        if status not in _STATUSES:
            self._outages.pop(url, None)
            return
        seconds = headers.get("retry-after", "")[:10]
        wait = min(int(seconds), LONGEST_WAIT) if seconds.isdecimal() else 0
        self._note(url, Outage(f"{_host(url)} answered {status}", certain, status, wait))

    def note_failure(self, url: str, error: str, certain: bool) -> None:
        if found := _UNREACHABLE.search(error):
            self._note(url, Outage(f"{_host(url)} cannot be reached ({found[0]})", certain))

    def note_failed(self, method: str, url: str, how: str) -> None:
        self.failed.append(f"{method.upper()} {address(url)}: {how}")

    def _note(self, url: str, outage: Outage) -> None:
        if outage.certain or len(self._outages) < _MOST_REMEMBERED:
            self._outages[url] = outage
        if outage.certain:
            self._on_outage()

    def note_response(self, page: Page, response: Response) -> None:
        request = response.request
        if request.is_navigation_request() and request.frame is page.main_frame:
            self.last = Visit(response.url, response.status, _was_redirected(request))
            self.shown[page] = Shown(self.last)
        elif request.resource_type in ("xhr", "fetch") and page in self.shown:
            self.shown[page].note(response)
        if (status := response.status) >= _FIRST_ERROR:
            self.note_failed(response.request.method, response.url, f"HTTP {status}")
            if request.method not in READS:
                self.refusals.note_answer(before_redirects(request), status)
        if status not in _STATUSES:
            self._outages.pop(response.url, None)
        elif (certain := _weight(page, response.request, status)) is not None:
            self.note_answer(response.url, status, response.headers, certain)

    def note_request_failed(self, page: Page, request: Request) -> None:
        error = with_true_cause(request.failure or "", request.url)
        self.note_failed(request.method, request.url, error)
        if _UNREACHABLE.search(error) and (certain := _weight(page, request, None)) is not None:
            self.note_failure(request.url, error, certain)


current: contextvars.ContextVar[OutageWatch | None] = contextvars.ContextVar("watch", default=None)
"""Whose calls these are. All the jobs of a browser share one request context."""
_watched_contexts: weakref.WeakSet[APIRequestContext] = weakref.WeakSet()


def watch_requests(context: APIRequestContext) -> None:
    """Playwright has no events for these calls, so this object's methods are wrapped."""
    if context in _watched_contexts:
        return
    _watched_contexts.add(context)
    for name in REQUEST_METHODS:
        setattr(context, name, _watched(getattr(context, name)))


def watch_tabs(context: BrowserContext) -> None:
    """Pass each tab's answers to its watch. To listen on the tab would cost the driver messages."""
    new_page = context.new_page

    def on_request(request: Request) -> None:
        if not request.redirected_from and (found := _watch_of(request)):
            found[0].refusals.note_request(request)

    def on_response(response: Response) -> None:
        if found := _watch_of(response.request):
            found[0].note_response(found[1], response)

    def on_failure(request: Request) -> None:
        if found := _watch_of(request):
            found[0].note_request_failed(found[1], request)

    async def watched() -> Page:
        page = await new_page()
        # A tab that `submit` or `recover` opens by itself has no opener to tell whose it is.
        if (watch := current.get()) and lookout.current.get():
            watch.watch(page)
        return page

    context.on("request", on_request)
    context.on("response", on_response)
    context.on("requestfailed", on_failure)
    vars(context)["new_page"] = watched


def _watch_of(request: Request) -> tuple[OutageWatch, Page] | None:
    page = tab_of(request)
    return (watch, page) if page and (watch := vars(page).get(_WATCH)) else None


def _watched(send: Callable[..., Awaitable[APIResponse]]) -> Callable[..., Any]:
    @functools.wraps(send)
    async def watched(*args: Any, **options: Any) -> APIResponse:
        watch = current.get()
        if watch is None:
            return await send(*args, **options)
        target = args[0] if args else options.get("url") or options.get("url_or_request")
        url = str(getattr(target, "url", target))
        method = (options.get("method") or send.__name__).upper().replace("FETCH", "GET")
        if method not in READS:
            watch.note_write(method, url)
        try:
            response = await send(*args, **options)
        except Exception as error:
            watch.note_failure(url, how := str(error).partition("\n")[0], True)
            watch.note_failed(method, url, how)
            raise
        if response.status >= _FIRST_ERROR:
            watch.note_failed(method, url, f"HTTP {response.status}")
        watch.note_answer(url, response.status, response.headers, True)
        moved = method == "GET" and address(url) != address(response.url)
        watch.last = Visit(response.url, response.status, moved)
        if looking := lookout.current.get():
            looking.note_call(method, url, options.get("params") or {}, response)
        return response

    return watched


def _was_redirected(request: Request) -> bool:
    first = before_redirects(request)
    return first is not request and first.method == "GET"


def _weight(page: Page, request: Request, status: int | None) -> bool | None:
    """Whether a bad answer to this request is certain to matter, or None if it does not."""
    if request.is_navigation_request():
        if request.frame.parent_frame is None:
            return True
    elif request.resource_type not in ("xhr", "fetch"):
        return None
    # Analytics are often throttled, and a third party's trouble is not the site's.
    if status == TOO_MANY_REQUESTS and request.method != "GET":
        return None
    return False if lookout.site_of(request.url) == lookout.site_of(page.url) else None


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2] or "The site"


def before_redirects(request: Request) -> Request:
    while request.redirected_from:
        request = request.redirected_from
    return request
