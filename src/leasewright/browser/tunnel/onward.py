"""Opens the tunnel's connections to sites, directly or through a proxy."""

import base64
import contextlib
import ipaddress
import itertools
import queue
import re
import socket
import threading
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Protocol

from leasewright.browser.tunnel.routes import Routes, authority_of
from leasewright.model.proxy import Proxy

if TYPE_CHECKING:
    from ssl import SSLContext

_CONNECT_TIMEOUT = 120.0
_NEXT_ADDRESS_AFTER = 0.3
_KEEP_ALIVE_AFTER = 45
_LONGEST_HEAD = 1 << 18


class Stream(Protocol):
    def recv(self, size: int, /) -> bytes: ...
    def sendall(self, data: bytes, /) -> None: ...
    def shutdown(self, how: int, /) -> None: ...
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class Unreachable(Exception):
    """Its text is the name that Chromium has for the error."""


def connect(routes: Routes, host: str, port: int, proxy: Proxy | None, *, plain: bool) -> Stream:
    """An HTTP proxy takes `plain` requests one by one, so pass those through `for_proxy`."""
    with _failing_as("ERR_PROXY_CONNECTION_FAILED" if proxy else None):
        first = (proxy.host, proxy.port) if proxy else (host, port)
        connection = _connect(*routes.mapped(*first))
    with contextlib.ExitStack() as undo:
        undo.callback(connection.close)
        stream: Stream = connection
        if proxy and proxy.scheme == "https":
            with _failing_as("ERR_PROXY_CERTIFICATE_INVALID"):
                stream = _InsideTls(connection, proxy.host)
        if proxy and proxy.scheme == "socks5":
            with _failing_as("ERR_SOCKS_CONNECTION_FAILED"):
                _ask_socks(stream, host, port)
        elif proxy and not plain:
            with _failing_as("ERR_TUNNEL_CONNECTION_FAILED"):
                _ask_http(stream, proxy, authority_of(host, port))
        connection.settimeout(None)
        undo.pop_all()
    return stream


def for_proxy(proxy: Proxy, host: str, port: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Give each plain request its whole URL and the password, as a browser would."""
    origin = f" http://{authority_of(host, port).removesuffix(':80')}".encode()
    rest, body_left = b"", 0
    for chunk in chunks:
        rest += chunk
        while rest:
            if body_left:
                body, rest = rest[:body_left], rest[body_left:]
                body_left -= len(body)
                yield body
                continue
            head, end, after = rest.partition(b"\r\n\r\n")
            if not end:
                break
            # Over HTTP/1.1, Chromium states the length of every body.
            length = re.search(rb"\r\ncontent-length: *(\d+)", head, re.IGNORECASE)
            rest, body_left = after, int(length[1]) if length else 0
            yield head.replace(b" ", origin, 1) + b"\r\n" + _authorization(proxy) + b"\r\n"


def read_exactly(stream: Stream, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := stream.recv(size - len(data))):
            raise ConnectionResetError
        data += more
    return data


def read_socks_address(stream: Stream) -> tuple[int, str, int]:
    """A SOCKS5 request's command or a reply's status, and its host and port."""
    _, code, _, kind = read_exactly(stream, 4)
    if kind == 3:
        host = read_exactly(stream, read_exactly(stream, 1)[0]).decode("latin-1")
    else:
        host = str(ipaddress.ip_address(read_exactly(stream, 4 if kind == 1 else 16)))
    return code, host, int.from_bytes(read_exactly(stream, 2))


def _authorization(proxy: Proxy) -> bytes:
    if not (proxy.username or proxy.password):
        return b""
    login = base64.b64encode(f"{proxy.username or ''}:{proxy.password or ''}".encode())
    return b"Proxy-Authorization: Basic " + login + b"\r\n"


@contextlib.contextmanager
def _failing_as(name: str | None) -> Iterator[None]:
    try:
        yield
    except (socket.gaierror, UnicodeError):
        raise Unreachable(name or "ERR_NAME_NOT_RESOLVED") from None
    except ConnectionRefusedError:
        raise Unreachable(name or "ERR_CONNECTION_REFUSED") from None
    except TimeoutError:
        raise Unreachable(name or "ERR_CONNECTION_TIMED_OUT") from None
    except OSError:
        raise Unreachable(name or "ERR_ADDRESS_UNREACHABLE") from None


def _connect(host: str, port: int) -> socket.socket:
    """Race the host's addresses as a browser does, since IPv6 often leads nowhere."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    first = [each[4] for each in found if each[0] == found[0][0]]
    second = [each[4] for each in found if each[0] != found[0][0]]
    addresses = [each for pair in itertools.zip_longest(first, second) for each in pair if each]
    results: queue.SimpleQueue[socket.socket | OSError] = queue.SimpleQueue()

    def attempt(address: str) -> None:
        try:
            results.put(socket.create_connection((address, port), _CONNECT_TIMEOUT))
        except OSError as error:
            results.put(error)

    # The connections that lose the race are closed along with the queue.
    failed: list[OSError] = []
    while len(failed) < len(found):
        if addresses:
            threading.Thread(target=attempt, args=[addresses.pop(0)[0]], daemon=True).start()
        with contextlib.suppress(queue.Empty):
            result = results.get(timeout=_NEXT_ADDRESS_AFTER if addresses else None)
            if isinstance(result, socket.socket):
                return _tuned(result)
            failed.append(result)
    raise next((each for each in failed if isinstance(each, ConnectionRefusedError)), failed[0])


def _tuned(connection: socket.socket) -> socket.socket:
    """As Chromium's own are, so that a router on the way does not forget an idle one."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in vars(socket).keys() & {"TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"}:
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, vars(socket)[name], _KEEP_ALIVE_AFTER)
    return connection


def _ask_socks(stream: Stream, host: str, port: int) -> None:
    stream.sendall(b"\5\1\0")
    if read_exactly(stream, 2) != b"\5\0":
        raise ConnectionRefusedError
    stream.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode("latin-1") + port.to_bytes(2))
    if read_socks_address(stream)[0]:
        raise ConnectionRefusedError


def _ask_http(stream: Stream, proxy: Proxy, authority: str) -> None:
    head = f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n".encode("latin-1")
    stream.sendall(head + _authorization(proxy) + b"\r\n")
    answer = b""
    while not answer.endswith((b"\n\r\n", b"\n\n")) and len(answer) < _LONGEST_HEAD:
        answer += read_exactly(stream, 1)
    if re.match(rb"HTTP/\S+ +407\b", answer):
        raise Unreachable("ERR_PROXY_AUTH_REQUESTED")
    if not re.match(rb"HTTP/\S+ +200\b", answer):
        raise ConnectionRefusedError


class _InsideTls:
    """A connection to an HTTPS proxy. Unlike an `SSLSocket`, two threads may use it at once."""

    def __init__(self, connection: socket.socket, host: str) -> None:
        # Few tunnels need it, and it would slow the start of all.
        import ssl

        self._wants_more = ssl.SSLWantReadError
        self._connection = connection
        self.shutdown, self.close = connection.shutdown, connection.close
        self.fileno = connection.fileno
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = _trust().wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._lock = threading.Lock()
        self._plain = b""
        while True:
            with contextlib.suppress(self._wants_more):
                self._tls.do_handshake()
                return
            connection.sendall(self._outgoing.read())
            if not (more := connection.recv(_LONGEST_HEAD)):
                raise ConnectionResetError
            self._incoming.write(more)

    def sendall(self, data: bytes) -> None:
        with self._lock:
            self._tls.write(data)
            sealed = self._outgoing.read()
        self._connection.sendall(sealed)

    def recv(self, size: int) -> bytes:
        while not self._plain and (sealed := self._connection.recv(size + _LONGEST_HEAD)):
            with self._lock, contextlib.suppress(self._wants_more):
                self._incoming.write(sealed)
                while more := self._tls.read(_LONGEST_HEAD):
                    self._plain += more
                break
        data, self._plain = self._plain[:size], self._plain[size:]
        return data


@cache
def _trust() -> "SSLContext":
    import ssl

    return ssl.create_default_context()
