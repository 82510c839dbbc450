"""Starts this machine's Chromium for each `stand_in` that connects, and kills it with that one."""

import json
import os
import re
import secrets
import signal
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from leasewright.browser.chromium.finder import find_browser
from tests.support.servers import HOST
from tests.wine.messages import change_cbor, change_json, read_cbor, read_json

# The only calls in which Playwright gives Chromium a path.
WITH_PATHS = (b".setDownloadBehavior", b"DOM.setFileInputFiles")
LINKS = ("SingletonLock", "SingletonSocket", "SingletonCookie")


def drop_links(browser, command):
    """Chromium makes none on Windows, and Wine cannot delete them."""
    (folder,) = (word.partition("=")[2] for word in command if "--user-data-dir=" in str(word))
    links = [Path(folder, name) for name in LINKS]
    while browser.poll() is None and not all(link.is_symlink() for link in links):
        time.sleep(0.02)
    for link in links:
        link.unlink(missing_ok=True)


class Bridge(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, wine_prefix):
        super().__init__((HOST, 0), Launch)
        self.token = secrets.token_hex(16)
        self.address = f"{HOST} {self.server_address[1]} {self.token}"
        self.browser = find_browser(None, headless=False)
        self._drives = wine_prefix / "dosdevices"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def in_linux(self, value):
        """The same text or JSON value, with its Windows paths as Linux knows them."""
        if isinstance(value, dict):
            return {name: self.in_linux(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self.in_linux(each) for each in value]
        if isinstance(value, str) and (path := re.fullmatch(r"(--[\w-]+=)?(\w:)\\(.*)", value)):
            drive = (self._drives / path[2].lower()).resolve()
            return (path[1] or "") + str(drive / path[3].replace("\\", "/"))
        return value


class Launch(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        orders = self.request.makefile("rb")
        token, *arguments = json.loads(read_json(orders)[:-1])
        if not secrets.compare_digest(token, self.server.token):
            return
        # Wine's users are all administrators, and cannot tell that Linux's root has no sandbox.
        command = [self.server.browser, "--no-sandbox", *self.server.in_linux(arguments)]
        browser = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        threading.Thread(target=drop_links, args=[browser, command], daemon=True).start()
        answering = threading.Thread(target=self._answer, args=[browser], daemon=True)
        answering.start()
        binary = "--remote-debugging-pipe=cbor" in arguments
        with orders, suppress(OSError):
            while message := (read_cbor if binary else read_json)(orders):
                if any(call in message[:100] for call in WITH_PATHS):
                    change = change_cbor if binary else change_json
                    message = change(message, self.server.in_linux)
                browser.stdin.write(message)
                browser.stdin.flush()
        with suppress(OSError):
            os.killpg(browser.pid, signal.SIGKILL)
        answering.join()

    def _answer(self, browser):
        with suppress(OSError):
            while data := browser.stdout.read1():
                self.request.sendall(data)
        browser.wait()
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
