"""A proxy that answers for every host itself, so that cookies can be tried on any address."""

import socket
import ssl
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from leasewright.browser.site_access import SiteAccess
from leasewright.model.proxy import Proxy
from tests.browser.site import Handler, Site
from tests.support.certificates import SERVER

ANY_CERTIFICATE = SiteAccess(ignore_https_errors=True)


class Web(Site):
    """`seen` has the path and the Cookie header of each request that `at` was asked for."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.proxy = Proxy.parse(self.origin)
        self.answers = []
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "site.pem")).write_bytes(SERVER.pem + SERVER.key_pem())
            self.tls.load_cert_chain(file)

    def at(self, url, *cookies, status=200, body="", **headers):
        """That address, answered with these Set-Cookie lines. Each character is a byte."""
        lines = [("Set-Cookie", each) for each in cookies]
        lines += [(name.replace("_", "-"), value) for name, value in headers.items()]
        self.answers.append((url, status, lines, body.encode()))
        return f"{url}?answer={len(self.answers) - 1}"

    def take_seen(self):
        seen, self.seen = self.seen, []
        return seen


class _Handler(Handler):
    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
            self.request = self.server.tls.wrap_socket(self.request.dup(), server_side=True)
            with self.request:
                self.setup()
                self.handle()
        else:
            self.handle()
        self.close_connection = True

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, lines, body = 404, [], b""
        if (query := urlsplit(self.path).query).startswith("answer="):
            url, status, lines, body = self.server.answers[int(query.partition("=")[2])]
            assert "leasewright-frame" not in self.headers
            self.server.seen.append((url, self.headers.get("Cookie", "")))
        self.send_response_only(status)
        for name, value in [*lines, ("Content-Type", "text/html"), ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET
