"""Notices that what a phase read was not the page that it asked for.

A sign-in page and an error page both list no submissions, so they read as an empty history.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from html.parser import HTMLParser
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.frames import ask_frames
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import READS, REDIRECTS, address

if TYPE_CHECKING:
    from playwright.async_api import APIResponse, BrowserContext, Frame, Page, Request, Response

# 419 and 440 are what Laravel and IIS answer once a session has ended.
_TURNED_AWAY = (401, 403, 407, 419, 440)
_NO_SUCH_THING = (404, 410)
_READ_BY_CODE = ("document", "xhr", "fetch")
_PASSWORD = "input[type=password i]"
_SIGN_IN_PATH = re.compile(r"(?i)/(?:(?:log|sign)[-_]?(?:in|on)|sso)(?:\.\w+)?(?:[/?#]|$)")
_MOVES = re.compile(r"\blocation(?:(?:\.href)?\s*=[^=]|\.(?:replace|assign)\()")
_ON_A_CONDITION = re.compile(r"\b(?:if|function\s+\w+|catch)\b|click|submit")
_UNASKED = ("scriptInitiated", "metaTagRefresh", "httpHeaderRefresh")
_LONGEST_PAGE = 5_000_000
_MOST_ANSWERS = 2_000
_TIMEOUT = 5.0


class Sign(NamedTuple):
    """A reason to doubt what was read."""

    seen: str
    unread: bool = False
    """A request was refused or failed, which no check that passes later can make good."""
    wrong_page: bool = False
    """The code was surely shown something else, so even what it found there is suspect."""
    broken: bool = False
    """The site failed, so the login is not in question."""


class _Answer(NamedTuple):
    method: str
    url: str
    status: int
    headers: Mapping[str, str]
    direct: bool
    """The code asked for it. A page's own requests, and its frames, may not matter."""
    text: Callable[[], Awaitable[str]]


class Lookout:
    """For one call of `submit` or `recover`. `pages` are the job's tabs, and grow with pop-ups."""

    def __init__(self, pages: Sequence[Page], *, checked: bool, submitting: bool) -> None:
        """Where a check will tell whether the profile is signed in, only statuses are weighed."""
        self._pages = pages
        self._checked = checked
        self._submitting = submitting
        self._signs: list[Sign] = []
        self._latest: dict[str, Sign | None] = {}
        self._undecided: list[Response] = []
        self._documents: dict[Frame, str] = {}
        self._bodies: list[_Answer] = []
        self._reading: list[asyncio.Task[None]] = []
        self._answers = 0
        self._flush: Callable[[], Awaitable[Any]] | None = None
        self.sent = False
        """It loaded a page, called `request`, or had its page write something."""

    @contextlib.asynccontextmanager
    async def watching(self, context: BrowserContext | None) -> AsyncIterator[None]:
        if context is None:
            yield
            return
        async with contextlib.AsyncExitStack() as undo:
            # A pop-up's first answer comes before there is a page to listen to.
            listeners: dict[Any, Any] = {
                "request": self._on_request,
                "response": self._on_response,
                "requestfailed": self._on_failure,
            }
            for event, listener in listeners.items():
                context.on(event, listener)
                undo.callback(context.remove_listener, event, listener)
            undo.callback(current.reset, current.set(self))
            undo.callback(lambda: [task.cancel() for task in self._reading])
            if self._thorough and (tabs := self._open_tabs()):
                await self._follow_moves(tabs[0])
            yield

    async def sign(self, *, found: bool = False) -> Sign | None:
        """The best reason not to believe "not submitted", or with `found`, a receipt."""
        if self._flush:
            await succeeds(self._flush(), _TIMEOUT)
        for response in self._undecided:
            if self._is_ours(response.request):
                self._note_response(response)
        if self._checked:
            signs = [each for each in self._latest.values() if each and each.unread]
        else:
            if self.sent or not self._submitting:
                await self._look_at_pages()
            signs = self._signs
        signs = [each for each in signs if each.wrong_page or not found]
        return max(signs, key=lambda each: (each.unread, each.wrong_page), default=None)

    def note_call(self, method: str, url: str, params: Any, response: APIResponse) -> None:
        """Take the answer to a call through `request`, which follows redirects in silence."""
        self.sent = True
        if not _is_same_address(url, params, response.url):
            self._note_move(url, response.url)
        self._note(_Answer(method, url, response.status, response.headers, True, response.text))

    @property
    def _thorough(self) -> bool:
        """Every job submits and few are refused, so `submit` is looked into only afterwards."""
        return not (self._checked or self._submitting)

    def _open_tabs(self) -> list[Page]:
        return [page for page in self._pages if not page.is_closed()]

    def _is_ours(self, request: Request) -> bool | None:
        """None while its tab is still opening, and for a service worker's request."""
        try:
            return request.frame.page in self._pages
        except Exception:
            return None

    def _on_request(self, request: Request) -> None:
        if request.is_navigation_request() or request.method not in READS:
            self.sent = self.sent or self._is_ours(request) is not False

    def _on_response(self, response: Response) -> None:
        if response.request.resource_type in _READ_BY_CODE:
            if ours := self._is_ours(response.request):
                self._note_response(response)
            elif ours is None and len(self._undecided) < _MOST_ANSWERS:
                self._undecided.append(response)

    def _on_failure(self, request: Request) -> None:
        # All that a page learns when another origin's refusal has no CORS header.
        hidden = request.failure == "net::ERR_FAILED" and request.resource_type in _READ_BY_CODE
        if hidden and self._is_ours(request):
            self._signs.append(Sign(f"the page's request for {address(request.url)} failed"))

    def _note_response(self, response: Response) -> None:
        request, url, status = response.request, response.url, response.status
        direct = False
        if request.is_navigation_request():
            direct = request.frame.parent_frame is None
            self._note_document(request)
        elif _is_analytics(request) and status not in _TURNED_AWAY:
            return
        if origin := request.redirected_from:
            self._note_move(origin.url, url)
        self._note(_Answer(request.method, url, status, response.headers, direct, response.text))

    def _note_document(self, request: Request) -> None:
        """Where the browser does not say why a frame moved on, only `goto` is known to be asked."""
        if self._checked or (self._flush and request.frame is self._pages[0].main_frame):
            return
        before = self._documents.get(request.frame, request.url)
        self._documents[request.frame] = request.url
        if before != request.url and "referer" in request.headers:
            self._note_move(before, request.url)

    def _note_move(self, source: str, target: str) -> None:
        seen = f"{address(source)} redirected to {address(target)}"
        self._signs.append(Sign(seen, wrong_page=is_sign_in_address(target)))

    def _note(self, answer: _Answer) -> None:
        sign = self._latest[answer.url] = self._weigh(answer)
        self._answers += 1
        if sign:
            self._signs.append(sign)
        elif not self._checked and self._answers <= _MOST_ANSWERS and _is_page(answer.headers):
            if self._thorough:
                # At once, because the browser drops a body when its tab moves on.
                self._reading.append(in_background(self._read(answer)))
            else:
                self._bodies.append(answer)

    def _weigh(self, answer: _Answer) -> Sign | None:
        status = answer.status
        seen = f"{address(answer.url)} answered {status}"
        if status in REDIRECTS or "url" in answer.headers.get("refresh", "").lower():
            return Sign(f"{address(answer.url)} answered with a redirect")
        if status < 400 or status in _NO_SUCH_THING:
            return None
        if self._submitting and answer.method not in READS and status < 500:
            # This is how a site refuses a submission.
            return Sign(seen) if status in _TURNED_AWAY else None
        return Sign(seen, answer.direct or status >= 500, answer.direct, status not in _TURNED_AWAY)

    async def _follow_moves(self, page: Page) -> None:
        """Only the browser can tell a script's or a meta tag's redirect from a click on a link."""

        def on_request(event: dict[str, Any]) -> None:
            unasked = event["reason"] in _UNASKED and event["frameId"] == top
            if unasked and event["url"].partition("#")[0] != page.url.partition("#")[0]:
                self._note_move(page.url, event["url"])

        session = await page.context.new_cdp_session(page)
        top = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        session.on("Page.frameRequestedNavigation", on_request)
        await session.send("Page.enable")
        self._flush = lambda: session.send("Page.getFrameTree")

    async def _look_at_pages(self) -> None:
        self._reading += [in_background(self._read(answer)) for answer in self._bodies]
        frames = [frame for page in self._open_tabs() for frame in page.frames]
        # A frame that is only busy may be the sign-in form, so each gets the whole time.
        looking = in_background(ask_frames(frames, has_password_field, _TIMEOUT))
        if self._reading:
            await asyncio.wait(self._reading, timeout=_TIMEOUT)
        asks_for_password = await looking
        # A script may have drawn the form, or changed the address with no request.
        for frame in frames:
            if asks_for_password.get(frame):
                self._note_password(frame.url or frame.page.url)
            elif is_sign_in_address(frame.url):
                self._signs.append(Sign(f"it was shown {address(frame.url)}", wrong_page=True))

    async def _read(self, answer: _Answer) -> None:
        text = (await answer.text())[:_LONGEST_PAGE]
        markup = _Markup()
        await asyncio.to_thread(markup.feed, text)
        if markup.password:
            self._note_password(answer.url)
        elif markup.redirects:
            self._signs.append(Sign(f"{address(answer.url)} is a page that redirects"))

    def _note_password(self, url: str) -> None:
        self._signs.append(Sign(f"{address(url)} has a password field", wrong_page=True))


current: contextvars.ContextVar[Lookout | None] = contextvars.ContextVar("lookout", default=None)


class _Markup(HTMLParser):
    """For a page that no tab shows, or that has yet to move on."""

    password = redirects = _in_script = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: (value or "").lower() for name, value in attrs}
        self._in_script = tag == "script"
        self.password |= tag == "input" and given.get("type") == "password"
        if tag == "meta" and given.get("http-equiv") == "refresh":
            self.redirects |= bool(re.search(r"[;,]\s*\S", given.get("content", "")))
        self.redirects |= tag == "body" and _moves_on(given.get("onload", ""))

    def handle_endtag(self, tag: str) -> None:
        self._in_script = False

    def handle_data(self, data: str) -> None:
        self.redirects |= self._in_script and _moves_on(data)


def _moves_on(script: str) -> bool:
    return bool(_MOVES.search(script)) and not _ON_A_CONDITION.search(script)


async def has_password_field(frame: Frame) -> bool:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(_TIMEOUT):
            return await frame.locator(_PASSWORD).count() > 0
    return False


def is_sign_in_address(url: str) -> bool:
    parts = urlsplit(url)
    return bool(_SIGN_IN_PATH.search(f"{parts.path}#{parts.fragment}"))


def site_of(url: str) -> list[str]:
    return (urlsplit(url).hostname or "").split(".")[-2:]


def _is_analytics(request: Request) -> bool:
    return request.method not in READS and site_of(request.url) != site_of(request.frame.page.url)


def _is_page(headers: Mapping[str, str]) -> bool:
    return "html" in headers.get("content-type", "html")


def _is_same_address(asked: str, params: Any, answered: str) -> bool:
    """The driver spells an address its own way, and adds the call's `params` to it."""
    first, last = urlsplit(asked), urlsplit(answered)
    paths = {unquote(each.path) or "/" for each in (first, last)}
    wanted, got = (dict(parse_qsl(each.query, keep_blank_values=True)) for each in (first, last))
    added = dict(parse_qsl(params, keep_blank_values=True) if isinstance(params, str) else params)
    kept = all(got.get(name) == value for name, value in wanted.items() if name not in added)
    same_query = kept and got.keys() <= {*wanted, *added}
    return origin_of(asked) == origin_of(answered) and len(paths) == 1 and same_query
