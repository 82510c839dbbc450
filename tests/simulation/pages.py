"""The parts of Playwright that the jobs and the worker use, over a network that can fail."""

import asyncio
import contextlib
from collections import defaultdict
from types import SimpleNamespace
from urllib.parse import urlsplit

from playwright.async_api import Error

from tests.simulation.site import SIGN_IN_PAGE

CLOSED = "Target page, context or browser has been closed"


class _Emitter:
    def __init__(self):
        self._listeners = defaultdict(list)

    def on(self, event, listener):
        self._listeners[event].append(listener)

    def remove_listener(self, event, listener):
        self._listeners[event].remove(listener)

    def emit(self, event, value):
        for listener in list(self._listeners[event]):
            listener(value)


class Context(_Emitter):
    new_page = None  # The worker wraps it, and no job opens a tab.

    def __init__(self, browser):
        super().__init__()
        self.pages = []
        self.request = RequestContext(browser)


class _Client(_Emitter):
    """Sends requests. Cancelling a call does not stop one, and closing stops only the unsent."""

    def __init__(self, browser):
        super().__init__()
        self._browser = browser
        self._machine = browser.machine
        self._world = browser.machine.world
        self._closed = False
        self._calls = []

    def end(self):
        self._closed = True
        for call in self._calls:
            self._browser.process.loop.call_soon(_fail, call, CLOSED)

    async def _fetch(self, url, method):
        if self._closed:
            raise Error(CLOSED)
        call = asyncio.get_running_loop().create_future()
        request = Request(url, method, self)
        self._calls.append(call)
        self.emit("request", request)
        self._world.after(self._machine.latency(), self._send, request, call)
        try:
            return await call
        finally:
            self._calls.remove(call)

    def _send(self, request, call):
        if not self._closed:
            fault = self._machine.fault(self._browser)
            delay = fault if isinstance(fault, float) else self._machine.latency()
            self._machine.site.on_the_wire[request.path] += 1
            self._world.after(delay, self._land, request, call, self._browser.session, fault)

    def _land(self, request, call, session, fault):
        site = self._machine.site
        site.on_the_wire[request.path] -= 1
        status, body = site.outage, {}
        if status is None:
            body = site.answer(self._browser, session, request.path)
            status = body.get("refused", 200)
        said = "the sign-in page" if body is SIGN_IN_PAGE else body or status
        self._world.note("site", f"{request.path} from {self._browser}: {said}")
        if fault == "lost response":
            status, body = 504, {}
        self._world.after(self._machine.latency(), self._receive, request, call, status, body)

    def _receive(self, request, call, status, body):
        if not self._closed:
            self._browser.session = body.get("session", self._browser.session)
            self._browser.process.loop.call_soon(self._tell, request, call, status, body)

    def _tell(self, request, call, status, body):
        if status == "refused":
            request.failure = "net::ERR_CONNECTION_REFUSED"
            self.emit("requestfailed", request)
            _fail(call, self._refusal.format(request.url))
        else:
            response = Response(request, status, body)
            self.emit("response", response)
            if not call.done():
                call.set_result(response)


def _fail(call, message):
    with contextlib.suppress(asyncio.InvalidStateError):
        call.set_exception(Error(message))


class RequestContext(_Client):
    _refusal = "APIRequestContext.fetch: connect ECONNREFUSED {}"

    async def get(self, url):
        return await self._fetch(url, "GET")

    # The worker wraps them all, and the jobs use only `get`.
    fetch = post = put = patch = delete = head = None


class Page(_Client):
    _refusal = "Page.goto: net::ERR_CONNECTION_REFUSED at {}"
    url = "about:blank"

    def __init__(self, browser):
        super().__init__(browser)
        self.context = browser.context
        self.main_frame = SimpleNamespace(page=self, parent_frame=None)

    async def goto(self, url):
        """It stands for a click too, and the one that submits sends a form."""
        self.url = url
        return await self._fetch(url, "POST" if "/submit/" in url else "GET")

    def is_closed(self):
        return self._closed

    async def screenshot(self):
        return None

    def emit(self, event, value):
        super().emit(event, value)
        self.context.emit(event, value)

    def end(self):
        if not self._closed:
            super().end()
            self.context.pages.remove(self)


class Request:
    resource_type = "document"
    failure = redirected_from = None

    def __init__(self, url, method, client):
        self.url = url
        self.path = urlsplit(url).path
        self.method = method
        self.frame = getattr(client, "main_frame", None)

    def is_navigation_request(self):
        return True


class Response:
    def __init__(self, request, status, body):
        self.request = request
        self.url = request.url
        self.frame = request.frame
        self.status = status
        self.ok = status == 200
        self.headers = {"set-cookie": "session"} if "session" in body else {}
        self._body = body

    async def json(self):
        return self._body

    async def text(self):
        return ""
