"""A site that speaks each of the web's protocols, and ends connections in each possible way."""

import socket
import ssl
import struct
import tempfile
import threading
from pathlib import Path

import h2.config
import h2.connection
import h2.events

from tests.support.certificates import SERVER
from tests.support.listener import BUFFER_BYTES, Listener
from tests.support.servers import HOST

PROTOCOLS = ("plain", "tls1.2", "tls1.3", "h2-tls1.2", "h2")
FORM = b"""<link rel=icon href=data:,><form method=post action=/submit>
<input name=prompt value=fox><button>Go</button></form>"""


def server_tls(protocol="tls1.3"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "site.pem")).write_bytes(SERVER.pem + SERVER.key_pem())
        tls.load_cert_chain(file)
    if protocol.endswith("1.2"):
        tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.set_alpn_protocols(["h2" if protocol.startswith("h2") else "http/1.1"])
    return tls


class WireSite(Listener):
    """It takes the first request for `/submit`, and then does what `ending` says.

    That is "fin", "reset", "alert", "silence", "half a head", "unsized answer", or None to answer.
    With "refuse" and "go away", it says in HTTP/2 that it did not take the request.
    """

    def __init__(self, protocol, ending=None):
        super().__init__()
        self.ending = ending
        self.url = f"{'http' if protocol == 'plain' else 'https'}://{HOST}:{self.port}"
        self.submissions = []
        """The protocol that each came by."""
        self.may_end = threading.Event()
        self.may_end.set()
        self._tls = None if protocol == "plain" else server_tls(protocol)

    def handle(self, client):
        with client.dup() as copy:
            if self._tls is None:
                return self._http1(copy, client)
            with self._tls.wrap_socket(copy, server_side=True) as secure:
                serve = self._http2 if secure.selected_alpn_protocol() == "h2" else self._http1
                return serve(secure, client)

    def _http1(self, stream, raw):
        with stream.makefile("rb") as reader:
            while line := reader.readline():
                headers = dict(
                    each.lower().split(b":", 1) for each in iter(reader.readline, b"\r\n")
                )
                reader.read(int(headers.get(b"content-length", 0)))
                if ending := self._take(line.split()[1], "http/1.1"):
                    return self._end(ending, stream, raw)
                head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n"
                stream.sendall(head % len(FORM) + FORM)
        return None

    def _http2(self, stream, raw):
        session = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        session.initiate_connection()
        paths = {}
        while data := stream.recv(BUFFER_BYTES):
            for event in session.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    paths[event.stream_id] = dict(event.headers)[b":path"]
                if not isinstance(event, h2.events.StreamEnded):
                    continue
                ending = self._take(paths[event.stream_id], "h2")
                if ending == "refuse":
                    session.reset_stream(event.stream_id, error_code=7)
                elif ending:
                    if ending == "go away":
                        session.close_connection(last_stream_id=max(event.stream_id - 2, 0))
                    elif ending != "silence":
                        session.increment_flow_control_window(1000)  # Bytes, but no answer.
                    stream.sendall(b"" if ending == "silence" else session.data_to_send())
                    return self._end(ending, stream, raw)
                else:
                    head = [(":status", "200"), ("content-type", "text/html")]
                    session.send_headers(event.stream_id, head)
                    session.send_data(event.stream_id, FORM, end_stream=True)
            if self.ending != "silence" or b"/submit" not in paths.values():
                stream.sendall(session.data_to_send())
        return None

    def _take(self, path, protocol):
        if path != b"/submit":
            return None
        ending, self.ending = self.ending, None
        if ending not in ("refuse", "go away"):
            self.submissions.append(protocol)
        return ending

    def _end(self, ending, stream, raw):
        self.may_end.wait()
        if ending == "unsized answer":
            stream.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            stream.sendall(b"all of it")
        elif ending == "half a head":
            stream.sendall(b"HTTP/1.1 200 OK\r\nContent-Ty")
        if ending in ("reset", "half a head"):
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif ending in ("alert", "unsized answer") and self._tls:
            stream.unwrap()  # It waits for the browser's alert, with the connection open.
        elif ending == "silence":
            while raw.recv(BUFFER_BYTES):
                pass
