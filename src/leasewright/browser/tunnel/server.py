"""The SOCKS5 server in the tunnel's process.

It reads one order a line from the worker, and writes one report a line, both as JSON:

    ["routes", ROUTES]      no connection is served before this
    ["guard", NUMBER]       a submit begins; the answer is ["guarding", NUMBER]
    ["release", NUMBER]

Unasked, it reports ["used"] at the first connection, and ["failed", HOST, PORT, SEEN, CAUSE].
"""

import contextlib
import json
import math
import os
import socket
import sys
import threading
import time
from functools import partial

import psutil

from leasewright.browser.tunnel import failures, onward
from leasewright.browser.tunnel.link import Link
from leasewright.browser.tunnel.routes import NOWHERE, Routes
from leasewright.system import sockets
from leasewright.system.command_lines import marked

_CONNECTED, _FAILED = (bytes([5, status, 0, 1]) + bytes(6) for status in (0, 1))
# The browser may ask for a new connection just before we see it leave the old one.
_LEAVES_WITHIN = 0.5
_RETRIES_WITHIN = 5.0


class Server:
    def __init__(self, browser_flag: str) -> None:
        self._flag = browser_flag
        self._routes = Routes()
        self._guards: dict[int, float] = {}
        self._guarded_since = math.inf
        self._links: dict[Link, tuple[str, int]] = {}
        self._network_process: int | None = None
        self._searching = threading.Lock()
        self._reporting = threading.Lock()

    def run(self, for_plain_http: socket.socket, for_the_rest: socket.socket) -> None:
        """Serve until the worker is gone."""
        for line in sys.stdin.buffer:
            order, value = json.loads(line)
            if order == "routes":
                self._routes = Routes(*value)
                for listening in ((for_plain_http, True), (for_the_rest, False)):
                    threading.Thread(target=self._accept, args=listening, daemon=True).start()
            elif order == "guard":
                self._guards[value] = time.monotonic()
            else:
                del self._guards[value]
            self._guarded_since = min(self._guards.values(), default=math.inf)
            if order == "guard":
                self._report("guarding", value)
        # Python's own way out would wait for a thread that is writing a report.
        os._exit(0)

    def _report(self, *words: object) -> None:
        with self._reporting:
            print(json.dumps(words), flush=True)

    def _accept(self, listener: socket.socket, plain: bool) -> None:
        while True:
            try:
                browser, _ = listener.accept()
                threading.Thread(target=self._serve, args=(browser, plain), daemon=True).start()
            except (OSError, RuntimeError):
                time.sleep(0.05)  # Out of files or threads, until another connection ends.

    def _serve(self, browser: socket.socket, plain: bool) -> None:
        with browser, contextlib.suppress(OSError):
            if not self._is_from_browser(browser):
                return
            browser.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            onward.read_exactly(browser, onward.read_exactly(browser, 2)[1])
            browser.sendall(b"\5\0")
            _, host, port = onward.read_socks_address(browser)
            try:
                self._connect(browser, host, port, plain)
            except onward.Unreachable as cause:
                self._report("failed", host, port, failures.NOT_CONNECTED, str(cause))
                browser.sendall(_FAILED)

    def _connect(self, browser: socket.socket, host: str, port: int, plain: bool) -> None:
        if host == NOWHERE:
            raise onward.Unreachable("ERR_NAME_NOT_RESOLVED")
        if self._may_be_a_retry(host, port):
            raise onward.Unreachable("ERR_CONNECTION_TIMED_OUT")
        proxy = self._routes.proxy_for(host, port, plain=plain)
        site = onward.connect(self._routes, host, port, proxy, plain=plain)

        def on_spoil(seen: str) -> None:
            self._report("failed", host, port, seen, "ERR_CONNECTION_CLOSED")

        link = Link(browser, site, lambda: self._guarded_since, on_spoil)
        self._links[link] = host, port
        try:
            with contextlib.closing(site):
                browser.sendall(_CONNECTED)
                if proxy and plain and proxy.scheme != "socks5":
                    link.carry(partial(onward.for_proxy, proxy, host, port))
                else:
                    link.carry()
            if link.may_have_failed_ping:
                time.sleep(_RETRIES_WITHIN)
        finally:
            del self._links[link]

    def _may_be_a_retry(self, host: str, port: int) -> bool:
        return any(
            link.stuck or link.browser_left.wait(_LEAVES_WITHIN)
            for link, place in self._links.copy().items()
            if place == (host, port) and link.may_have_failed_ping
        )

    def _is_from_browser(self, connection: socket.socket) -> bool:
        """Chromium can give a SOCKS proxy no password, so the system is asked who is calling."""
        holds_other_end = sockets.peer_test(connection)
        with self._searching:
            if self._network_process and holds_other_end(self._network_process):
                return True
            for leader in marked([self._flag]):
                with contextlib.suppress(psutil.Error):
                    for process in (leader, *leader.children(recursive=True)):
                        if holds_other_end(process.pid):
                            self._network_process = process.pid
                            self._report("used")
                            return True
        return False
