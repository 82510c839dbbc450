"""A threaded TCP listener on loopback that can drop every connection it holds."""

import select
import socket
import threading
from contextlib import suppress

from tests.support.servers import HOST, free_port

BUFFER_BYTES = 65536


class Listener:
    """Subclasses give `handle(client)`. It can stop, and start again on the same port."""

    def __init__(self):
        self.port = free_port()
        self._sockets = set()
        self._accepting = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()

    def start(self):
        if self._accepting is None:
            server = socket.create_server((HOST, self.port), backlog=128)
            stopped, self._stopper = socket.socketpair()
            self._accepting = threading.Thread(
                target=self._accept, args=(server, stopped), daemon=True
            )
            self._accepting.start()

    def stop(self):
        """Drop every connection and refuse new ones."""
        if self._accepting is not None:
            self._stopper.close()
            self._accepting.join()
            self._accepting = None
            self.cut()

    def cut(self):
        """Drop every open connection. New ones are still accepted."""
        hang_up(*self._sockets.copy())

    def _accept(self, server, stopped):
        with server, stopped:
            while stopped not in readable(server, stopped):
                with suppress(ConnectionError):
                    client, _ = server.accept()
                    self._sockets.add(client)
                    threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            try:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.handle(client)
            finally:
                self._sockets.discard(client)


def connect(port):
    upstream = socket.create_connection((HOST, port))
    upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return upstream


def readable(*sockets):
    """Wait until some of the sockets have data or have closed, and return those."""
    poller = select.poll()
    for each in sockets:
        poller.register(each, select.POLLIN)
    ready = dict(poller.poll())
    return [each for each in sockets if each.fileno() in ready]


def exchange(client, upstream):
    """Yield each chunk from either side with the socket it is meant for, until one side closes."""
    while True:
        for source in readable(client, upstream):
            chunk = source.recv(BUFFER_BYTES)
            if not chunk:
                return
            yield chunk, upstream if source is client else client


def hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
