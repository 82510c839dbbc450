"""The demo site, with faults that a test switches on."""

import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import psutil

from leasewright.demo.site import DemoSite
from leasewright.demo.site.routes import with_login
from leasewright.demo.site.server import Response, as_json
from tests.support.waiting import until, until_async

LARGE_BLOCK = hashlib.shake_128(b"large download").digest(1024 * 1024)


@dataclass(eq=False)
class Hold:
    """Keeps matching requests waiting until `release`. `reached` is set by the first of them."""

    path: str
    method: str | None = None
    times: float = 1
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def wait(self):
        until(self.reached.is_set, what=f"a request for {self.path}")

    async def wait_async(self):
        await until_async(self.reached.is_set, what=f"a request for {self.path}")

    def release(self):
        self.released.set()

    def keep(self):
        self.reached.set()
        self.released.wait()


class FaultySite(DemoSite):
    """Adds three pages that need no login.

    `/region` answers with the X-Region header, which a test proxy can add, or else with `region`:
    as text, or with `?format=json` as `{"country": ...}`. `/large?megabytes=N` is a streamed
    download, and `/large-link?megabytes=N` a page with a Download link to it.

    With `trace_browsers`, `browser_of(visit)` tells which process sent a request.
    """

    def __init__(self, *args, trace_browsers=False, **kwargs):
        super().__init__(*args, **kwargs)
        self.region = "US"
        self.pages = {}
        """More pages, by path. They need no login."""
        self.renamed = {}
        """New texts of buttons and links, by their old ones."""
        self._holds = {"before": [], "after": [], "halfway": [], "drop": [], "cut": [], "out": []}
        self._answers = {}
        self._outage = None
        self._rotating = set()
        self._senders = Senders() if trace_browsers else None

    def __exit__(self, *exc_info):
        self.come_up()
        super().__exit__(*exc_info)
        for holds in self._holds.values():
            for hold in holds:
                hold.release()

    def hold(self, path, method=None, *, after=False, times=1):
        """Hold the next requests for a path or glob: before the site acts on them, or `after`."""
        return self._add("after" if after else "before", Hold(path, method, times))

    def hold_submission(self, *, after=False, times=1):
        """Let a submission land late, or with `after`, take it at once and answer late."""
        return self.hold("/submit", "POST", after=after, times=times)

    def hold_large_download(self):
        """Hold the next download of `/large` halfway."""
        return self._add("halfway", Hold("/large"))

    def drop(self, path, method=None, *, times=1):
        """Act on the next requests for a path or glob, then drop the connection unanswered."""
        return self._add("drop", Hold(path, method, times)).reached

    def drop_submission(self, *, times=1):
        return self.drop("/submit", "POST", times=times)

    def cut(self, path, *, times=1):
        """Send only the first half of the next answers for a path or glob."""
        return self._add("cut", Hold(path, None, times)).reached

    def sign_out_at(self, path, *, times=1):
        """End the sender's login just before the next requests for a path or glob."""
        return self._add("out", Hold(path, None, times)).reached

    def answer(self, path, *responses):
        """Give these to the next requests for a path, on which the site does not act."""
        self._answers[path] = list(responses)

    def go_down(self, how):
        """Answer every request with this status, as a proxy does, or be "refused"."""
        self._outage = how
        if how == "refused":
            self._server.stop()

    def come_up(self):
        if self._outage == "refused":
            self.__enter__()
        self._outage = None

    def rotate_login(self, user):
        """Answer the user's next request with a new login cookie, and end the old ones."""
        self._rotating.add(user)

    def browser_of(self, visit):
        """Return the sender's process group: a browser's own, or for `request` its worker's."""
        return self._senders.groups[visit.connection]

    def handle(self, request):
        if self._senders:
            self._senders.note(request)
        return super().handle(request)

    def respond(self, request, account):
        if self._outage == "refused":
            # Connections close one by one, and Chromium sends a cut-off POST again on the next.
            raise ConnectionAbortedError
        if isinstance(status := self._outage, int):
            return Response(b"<h1>Come back later</h1>", status)
        if account and (ending := self._take("out", request)):
            self.sign_out(account.name)
            account = None
            ending.reached.set()
        self._pause("before", request)
        response = self._extra_page(request) or super().respond(request, account)
        if isinstance(response.body, bytes):
            for old, new in self.renamed.items():
                response.body = response.body.replace(f">{old}<".encode(), f">{new}<".encode())
        with self._lock:
            if account and account.name in self._rotating:
                self._rotating.remove(account.name)
                self.sign_out(account.name)
                with_login(response, self._new_login(account.name))
        self._pause("after", request)
        if dropped := self._take("drop", request):
            dropped.reached.set()
            raise ConnectionAbortedError
        if response.status == 200 and (cut := self._take("cut", request)):
            cut.reached.set()
            response.headers["Content-Length"] = str(len(response.body))
            response.body = _first_half(response.body)
        return response

    def _extra_page(self, request):
        with self._lock:
            if waiting := self._answers.get(request.path):
                return waiting.pop(0)
        if request.path in self.pages:
            return Response(self.pages[request.path].encode())
        if request.path == "/region":
            region = request.headers.get("x-region", self.region)
            if request.query.get("format") == "json":
                return as_json({"country": region})
            return Response(region.encode(), content_type="text/plain")
        megabytes = int(request.query.get("megabytes", 300))
        if request.path == "/large-link":
            return Response(f'<a href="/large?megabytes={megabytes}">Download</a>'.encode())
        if request.path == "/large":
            headers = {
                "Content-Length": str(megabytes * len(LARGE_BLOCK)),
                "Content-Disposition": 'attachment; filename="large.bin"',
            }
            blocks = self._large_blocks(request, megabytes)
            return Response(blocks, content_type="application/octet-stream", headers=headers)
        return None

    def _large_blocks(self, request, megabytes):
        for sent in range(megabytes):
            if sent == megabytes // 2:
                self._pause("halfway", request)
            yield LARGE_BLOCK

    def _add(self, moment, hold):
        self._holds[moment].append(hold)
        return hold

    def _pause(self, moment, request):
        if hold := self._take(moment, request):
            hold.keep()

    def _take(self, moment, request):
        with self._lock:
            for hold in self._holds[moment]:
                matches = hold.method in (None, request.method) and fnmatchcase(
                    request.path, hold.path
                )
                if matches and hold.times > 0 and not hold.released.is_set():
                    hold.times -= 1
                    return hold
        return None


def _first_half(body):
    yield body[: len(body) // 2]
    raise ConnectionAbortedError


class Senders:
    """Traces connections to the process groups that opened them, among our own descendants.

    A cookie could not tell browsers apart, since it moves with the login.
    """

    def __init__(self):
        self.groups = {}
        # Remembered, because a browser stops being a descendant when its worker is killed.
        self._family = {psutil.Process()}
        self._lock = threading.Lock()

    def note(self, request):
        with self._lock:
            if request.connection not in self.groups:
                self.groups[request.connection] = self._group_using(request.client_port)

    def _group_using(self, port):
        self._family.update(psutil.Process().children(recursive=True))
        self._family = {process for process in self._family if process.is_running()}
        for process in self._family:
            with suppress(psutil.Error, ProcessLookupError):
                if any(each.laddr.port == port for each in process.net_connections("tcp4")):
                    return os.getpgid(process.pid)
        return None


def large_digest(megabytes):
    """Return the SHA-256 of `/large?megabytes=N`."""
    digest = hashlib.sha256()
    for _ in range(megabytes):
        digest.update(LARGE_BLOCK)
    return digest.hexdigest()
