"""Forward proxies that reach only loopback."""

import base64
import http.client
import time
from dataclasses import dataclass
from socket import MSG_WAITALL, SHUT_WR, inet_ntoa
from urllib.parse import quote, urlsplit

from tests.support.listener import BUFFER_BYTES, Listener, connect, exchange
from tests.support.servers import HOST

LOOPBACK_NAMES = {HOST, "localhost"}
HOP_HEADERS = {"connection", "proxy-authorization", "proxy-connection"}


@dataclass(frozen=True)
class ProxyRequest:
    time: float
    method: str
    target: str
    outcome: str  # forwarded, unauthorized, forbidden or unreachable


class ForwardProxy(Listener):
    """`url` carries the credentials and `server` does not.

    `headers` are added to each request, so that a site can tell which proxy it came through.
    That includes plain HTTP inside a CONNECT tunnel, as Playwright's `request` sends it.
    """

    def __init__(self, username=None, password=None, headers=None):
        super().__init__()
        self.username = username
        self.password = password
        self.headers = dict(headers or {})
        self.requests = []
        self.server = f"http://{HOST}:{self.port}"

    @property
    def url(self):
        if self.username is None:
            return self.server
        credentials = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}"
        return f"http://{credentials}@{HOST}:{self.port}"

    def handle(self, client):
        # Unbuffered, so that the body stays in the socket for the relay.
        with client.makefile("rb", buffering=0) as reader:
            request_line = reader.readline().decode("latin-1").split()
            if len(request_line) != 3:
                return
            headers = http.client.parse_headers(reader)
        method, target, _ = request_line
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)

        def log(outcome):
            self.requests.append(ProxyRequest(time.time(), method, target, outcome))

        if not self._is_authorized(headers):
            log("unauthorized")
            _refuse(client, "407 Proxy Authentication Required")
            return
        if address.hostname not in LOOPBACK_NAMES:
            log("forbidden")
            _refuse(client, "403 Forbidden")
            return
        try:
            upstream = connect(address.port or 80)
        except OSError:
            log("unreachable")
            _refuse(client, "502 Bad Gateway")
            return
        log("forwarded")
        with upstream:
            if method == "CONNECT":
                self._tunnel(client, upstream)
            else:
                self._forward(client, upstream, method, address, headers)

    def _is_authorized(self, headers):
        if self.username is None:
            return True
        expected = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        return headers["Proxy-Authorization"] == f"Basic {expected}"

    def _tunnel(self, client, upstream):
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        for chunk, destination in exchange(client, upstream):
            if destination is upstream and chunk.partition(b"\r\n")[0].endswith(b" HTTP/1.1"):
                chunk = _with_headers(chunk, self.headers.items())
            destination.sendall(chunk)

    def _forward(self, client, upstream, method, address, headers):
        """Relay one request. Both sides are told to close, since the next may go elsewhere."""
        closing = [("Connection", "close")]
        path = address._replace(scheme="", netloc="").geturl() or "/"
        kept = [item for item in headers.items() if item[0].lower() not in HOP_HEADERS]
        head = f"{method} {path} HTTP/1.1\r\n\r\n".encode("latin-1")
        upstream.sendall(_with_headers(head, [*kept, *self.headers.items(), *closing]))
        answered = False
        for chunk, destination in exchange(client, upstream):
            if destination is client and not answered:
                chunk, answered = _with_headers(chunk, closing), True
            destination.sendall(chunk)


def _with_headers(message, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers).encode("latin-1")
    return message.replace(b"\r\n", b"\r\n" + lines, 1)


def _refuse(client, status):
    challenge = 'Proxy-Authenticate: Basic realm="proxy"\r\n' if status.startswith("407") else ""
    head = f"HTTP/1.1 {status}\r\n{challenge}Content-Length: 0\r\nConnection: close\r\n\r\n"
    client.sendall(head.encode())
    # Closing with a request body unread would reset the connection before the answer is seen.
    client.shutdown(SHUT_WR)
    while client.recv(BUFFER_BYTES):
        pass


class SecureProxy(Listener):
    """Speaks TLS in front of another proxy."""

    def __init__(self, proxy, tls):
        super().__init__()
        self.url = proxy.url.replace("http", "https", 1).replace(f":{proxy.port}", f":{self.port}")
        self._proxy = proxy
        self._tls = tls

    def handle(self, client):
        secure = self._tls.wrap_socket(client.dup(), server_side=True)
        with secure, connect(self._proxy.port) as upstream:
            for chunk, destination in exchange(secure, upstream):
                destination.sendall(chunk)


class SocksProxy(Listener):
    """`requests` has the host and port of each connection."""

    def __init__(self):
        super().__init__()
        self.url = f"socks5://{HOST}:{self.port}"
        self.requests = []

    def handle(self, client):
        client.recv(client.recv(2, MSG_WAITALL)[1], MSG_WAITALL)
        client.sendall(b"\5\0")
        if not (request := client.recv(4, MSG_WAITALL)):
            return  # The check of a profile's proxy only greets it.
        if request[3] == 1:
            host = inet_ntoa(client.recv(4, MSG_WAITALL))
        else:
            host = client.recv(client.recv(1)[0], MSG_WAITALL).decode()
        port = int.from_bytes(client.recv(2, MSG_WAITALL))
        self.requests.append((host, port))
        if host in LOOPBACK_NAMES:
            with connect(port) as upstream:
                client.sendall(b"\5\0\0\1" + bytes(6))
                for chunk, destination in exchange(client, upstream):
                    destination.sendall(chunk)
