"""HTTP/1.1 with keep-alive on loopback, served from threads."""

import itertools
import json
import socket
import socketserver
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

HOST = "127.0.0.1"
MAX_BODY_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: bytes
    connection: int  # counts up from 1, and is never reused
    client_port: int

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True))


@dataclass
class Response:
    """A body that is not `bytes` is streamed, and needs a Content-Length among the headers."""

    body: bytes | Iterable[bytes] = b""
    status: int = 200
    content_type: str = "text/html; charset=utf-8"
    headers: dict[str, str] = field(default_factory=dict)


def redirect(location: str) -> Response:
    return Response(status=303, headers={"Location": location})


def as_json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value).encode(), status, "application/json")


class Server(socketserver.ThreadingTCPServer):
    """Answers with `respond`. If that raises `ConnectionError`, the connection is dropped."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int, respond: Callable[[Request], Response]) -> None:
        super().__init__((HOST, port), _Handler)
        self.port = self.server_address[1]
        self.respond = respond
        self.connections: set[socket.socket] = set()
        self.connection_numbers = itertools.count(1)
        self._stopping = False
        self._thread = threading.Thread(target=self._accept, name="demo-site", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        socket.create_connection((HOST, self.port)).close()  # wakes the accepting thread
        self._thread.join()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: object, client_address: object) -> None:
        # Tabs close and browsers die in the middle of requests; that is no fault of the site.
        if not isinstance(sys.exception(), ConnectionError):
            traceback.print_exc()

    def _accept(self) -> None:
        while not self._stopping:
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        self._number = next(self.server.connection_numbers)
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
            self.send_error(413, f"Send a Content-Length of at most {MAX_BODY_BYTES} bytes")
            return
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            raise ConnectionAbortedError
        address = urlsplit(self.path)
        request = Request(
            method=self.command,
            path=address.path,
            query=dict(parse_qsl(address.query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=body,
            connection=self._number,
            client_port=self.client_address[1],
        )
        self._send(self.server.respond(request))

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """The site keeps its own log."""

    def _send(self, response: Response) -> None:
        headers = {"Content-Type": response.content_type, "Cache-Control": "no-store"}
        chunks = response.body
        if isinstance(chunks, bytes):
            headers["Content-Length"] = str(len(chunks))
            chunks = [chunks]
        self.send_response(response.status)
        for name, value in (headers | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.writelines(chunks)
