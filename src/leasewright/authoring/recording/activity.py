"""Watches a recording for what its script does not tell: times, writes and their answers."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
import time
from collections import deque
from dataclasses import dataclass, field
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote_plus

from pydantic import TypeAdapter, ValidationError

from leasewright.browser import playwright_internals
from leasewright.browser.bounded import in_background
from leasewright.browser.lookout import site_of
from leasewright.model.url_patterns import READS, address

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext, Page, Request

SOCKET = "WebSocket"

_MOST_EVENTS = 100_000
_MOST_VALUES = 2_000
"""Of one JSON answer."""
_HEARTBEAT_BYTES = 32
_READING_SECONDS = 20
_ID = re.compile(r"(?i:(.*[_-])?(uu|gu)?id|slug|url|number)|.*[a-z](Id|ID|Url)")
_NOT_AN_ID = re.compile(r"(?i)user|account|owner|author|session|csrf|trace|token|client")
_SUCCESS = ("ok", "success", "saved")
_GRAPHQL_READ = re.compile(r'"query"\s*:\s*"(\\n|\s)*(query\b[^"{]*)?\{')


@dataclass
class Action:
    """What the person did. Without a `selector` the recorder made no step of it."""

    name: str
    at: float
    """In milliseconds since 1970, as all times here are."""
    url: str = ""
    selector: str | None = None
    text: str | None = field(default=None, repr=False)
    element: float = 0
    appeared: float = 0
    """When the element came into the page."""
    loaded: float = 0
    """When its document did."""
    link: str = ""
    files: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """What the page calls the element, with its label first."""
    finder: tuple[Literal["get_by_label", "get_by_text"], str] | None = None
    """How to find what was pressed, should the recorder have missed it."""
    button: str = ""
    """The words on the button that it pressed, even if it did so by Enter in a field."""
    fields: str = ""
    """The names of those that were in sight, which tell one page of a form from the next."""
    tab: int = 0
    ended: float = 0
    """When the typing or the choice of a file was over."""


@dataclass
class Visit:
    at: float
    url: str
    loads: bool = False
    """Whether it is a new document."""
    typed: bool = False
    """Whether the person went there, and was not taken there by the page."""
    tab: int = 0


@dataclass
class Sight:
    """How often the page showed each text that had been typed."""

    at: float
    counts: dict[str, int]
    buttons: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Write:
    at: float
    method: str
    url: str
    """It has no query."""
    navigates: bool = False
    has_query: bool = False
    status: int | None = None
    answered: float = 0
    ids: dict[str, str] = field(default_factory=dict)
    """What its answer has that looks like a new id, by field, with the likeliest first."""
    success: str | None = None
    """The field of its answer that says so."""
    names_file: bool = False
    """Whether its answer names an uploaded file."""
    common: bool = False
    """Whether several steps sent such a request."""
    routine: bool = False
    """Whether it is common, or is also sent without any button, as a draft is."""

    @property
    def redirected(self) -> bool:
        return 300 <= (self.status or 0) < 400

    @property
    def refused(self) -> bool:
        return (self.status or 0) >= 400


class Activity:
    def __init__(self) -> None:
        self.actions: list[Action] = []
        self.visits: list[Visit] = []
        self.sights: list[Sight] = []
        self.writes: list[Write] = []
        self._typed: dict[float, str] = {}
        self._files: set[str] = set()
        self._tabs: dict[Page, int] = {}
        self._reading: dict[Request, asyncio.Task[None]] = {}

    @property
    def is_full(self) -> bool:
        """Whether some of what happened may be missing."""
        return max(len(self.actions), len(self.visits), len(self.writes)) >= _MOST_EVENTS

    async def watch(self, context: BrowserContext) -> None:
        script = files(__package__).joinpath("watch.js").read_text(encoding="utf-8")
        await context.expose_binding("__leasewrightSaw", self._on_report)
        await context.add_init_script(f"({script})({json.dumps(playwright_internals.RECORDS)})")
        context.on("request", self._on_request)
        context.on("page", self._watch_sockets)
        for page in context.pages:
            self._watch_sockets(page)

    async def stop(self) -> None:
        """Call it before the browser closes, which would lose the answers that have just come."""
        if self._reading:
            await asyncio.wait(self._reading.values(), timeout=1)
        # A stream, or an answer that the page does not read, never ends. The rest are only slow.
        ended = [task for sent, task in self._reading.items() if sent.timing["responseEnd"] >= 0]
        if ended:
            await asyncio.wait(ended, timeout=_READING_SECONDS)
        for task in self._reading.values():
            task.cancel()

    async def _on_report(self, source: dict[str, Any], kind: object, told: object) -> None:
        if not isinstance(told, dict):
            return
        page = source["page"]
        told = told | {"tab": self._tabs.setdefault(page, len(self._tabs))}
        # The page's own scripts can report too.
        with contextlib.suppress(ValidationError):
            if kind == "visit":
                _add(self.visits, _VISIT.validate_python(told))
            elif kind == "text":
                self._note_sight(
                    _SIGHT.validate_python(told | {"counts": {}}), str(told.get("text"))
                )
            elif kind == "action":
                action = _ACTION.validate_python(told)
                action.url = action.url or page.url
                self._note_action(action)
                action.files = await _paths(page, action.files)

    def _note_action(self, action: Action) -> None:
        self._files.update(action.files)
        last = self.actions[-1] if self.actions else None
        if action.name == "implied":
            if last and last.at == action.at:
                last.button = action.button
            return
        if action.name == "fill":
            self._typed[action.element] = action.text or ""
            same = action.name, action.selector, action.element
            if last and (last.name, last.selector, last.element) == same:
                last.ended = action.ended
                return
        _add(self.actions, action)

    def _note_sight(self, sight: Sight, text: str) -> None:
        typed = filter(None, self._typed.values())
        sight.counts = {each: text.count(each) for each in typed if each in text}
        last = self.sights[-1] if self.sights else None
        if not last or (last.counts, last.buttons) != (sight.counts, sight.buttons):
            _add(self.sights, sight)

    def _watch_sockets(self, page: Page) -> None:
        def on_frame(url: str, frame: str | bytes) -> None:
            if len(frame) > _HEARTBEAT_BYTES and site_of(url) == site_of(page.url):
                _add(self.writes, Write(time.time() * 1000, SOCKET, address(url)))

        page.on("websocket", lambda ws: ws.on("framesent", lambda sent: on_frame(ws.url, sent)))

    def _on_request(self, request: Request) -> None:
        if request.method in READS or request.resource_type in ("ping", "cspviolationreport"):
            return
        if request.redirected_from is None:
            url, navigates = address(request.url), request.is_navigation_request()
            write = Write(time.time() * 1000, request.method, url, navigates, "?" in request.url)
            _add(self.writes, write)
            task = self._reading[request] = in_background(self._read(write, request))
            task.add_done_callback(lambda _: self._reading.pop(request))

    async def _read(self, write: Write, request: Request) -> None:
        from playwright.async_api import Error

        with contextlib.suppress(Error, ValueError, RecursionError):
            sent = (request.post_data_buffer or b"").decode(errors="replace")
            if _GRAPHQL_READ.search(sent) and "mutation" not in sent:
                self.writes.remove(write)
                return
            response = await request.response()
            # The browser's own time, since we may hear of a request only after the next step.
            write.at = min(write.at, request.timing["startTime"] or write.at)
            write.answered = time.time() * 1000
            write.status = response.status if response else None
            if not write.navigates and await self._is_tracking(request, sent):
                self.writes.remove(write)
            elif response and "json" in response.headers.get("content-type", ""):
                answer = await response.text()
                write.names_file = any(name in answer for name in self._files)
                self._read_answer(write, json.loads(answer))

    async def _is_tracking(self, request: Request, sent: str) -> bool:
        """Another site is told something, with no login and none of the person's input."""
        if site_of(request.url) in [site_of(visit.url) for visit in self.visits[-20:]]:
            return False
        headers = await request.all_headers()
        if any(re.search("cookie|auth|key|token", name) for name in headers if name[0] != ":"):
            return False
        spellings = sent + unquote_plus(sent)
        texts = [form for text in self._typed.values() for form in (text, json.dumps(text)[1:-1])]
        return not (self._files or any(text and text in spellings for text in texts))

    def _read_answer(self, write: Write, answer: object) -> None:
        known = " ".join([write.url, *(v.url for v in self.visits[-20:] if v.at < write.at)])
        old = set(re.split(r"[/?&=# ]", known))
        found: dict[str, str] = {}
        waiting: deque[tuple[str, object]] = deque([("", answer)])
        for _ in range(_MOST_VALUES):
            if not waiting:
                break
            path, value = waiting.popleft()
            if isinstance(value, dict):
                waiting += [
                    (f"{path}.{key}", each) for key, each in value.items() if "." not in key
                ]
            elif isinstance(value, list):
                # A longer list is a history, in which ours could be anywhere.
                waiting += [(f"{path}.0", each) for each in value if len(value) == 1]
            elif value is True and path.rpartition(".")[2] in _SUCCESS:
                write.success = write.success or path[1:]
            elif type(value) in (str, int) and value and str(value) not in old and _is_id(path):
                found[path[1:]] = str(value)
        order = sorted(found, key=lambda path: (path.count("."), not re.search(r"\bid$", path)))
        write.ids = {path: found[path] for path in order}


_ACTION, _VISIT, _SIGHT = TypeAdapter(Action), TypeAdapter(Visit), TypeAdapter(Sight)


def _add(events: list[Any], event: object) -> None:
    if len(events) < _MOST_EVENTS:
        events.append(event)


def _is_id(path: str) -> bool:
    return bool(_ID.fullmatch(path.rpartition(".")[2])) and not _NOT_AN_ID.search(path)


async def _paths(page: Page, names: list[str]) -> list[str]:
    """A page is told only the names of its files. They stay if the browser knows no more."""
    from playwright.async_api import Error

    if not names:
        return names
    with contextlib.suppress(Error, KeyError):
        session = await page.context.new_cdp_session(page)
        paths = []
        for index in range(len(names)):
            expression = f"__leasewrightFiles[{index}]"
            file = (await session.send("Runtime.evaluate", {"expression": expression}))["result"]
            found = await session.send("DOM.getFileInfo", {"objectId": file["objectId"]})
            paths.append(found["path"])
        await session.detach()
        pairs = zip(paths, names, strict=True)
        return [path if path.endswith(name) else name for path, name in pairs]
    return names
