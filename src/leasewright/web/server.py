"""Serves the app from a thread."""

import contextlib
import ipaddress
import socket
import threading
from collections.abc import Iterable
from typing import Self
from urllib.parse import quote, urlsplit

import uvicorn

from leasewright.client.client import Client, backend_of
from leasewright.errors import InvalidInput, LeasewrightError
from leasewright.notify import links, sending
from leasewright.settings import Settings
from leasewright.tasks.app import App
from leasewright.web import limits
from leasewright.web.app import create_app

_GRACE_SECONDS = 10
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Server:
    """A context manager. Port 0 takes a free one; with no token, the store's own is used.

    A `temporary` one sends no messages, and no link leads to it.
    """

    def __init__(
        self,
        client: Client,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
        app: App | None = None,
        allowed_hosts: Iterable[str] = (),
        temporary: bool = False,
    ) -> None:
        # In the wrong folder, say so before a token is written there.
        self._backend = backend_of(client)
        settings = self._backend.settings
        self._temporary = temporary
        self._public_url = None if temporary else links.public_url(Settings.load())
        self._senders = sending.Senders(None if temporary else Settings.load())
        self.token = settings.ensure_secret("token") if token is None else token
        hosts = [host, *allowed_hosts, urlsplit(self._public_url or "").hostname or host]
        self.web = create_app(client, self.token, app=app, allowed_hosts=hosts)
        self._host = host
        self._port = port
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                self.web,
                loop="asyncio",
                lifespan="on",
                # Uvicorn's own lines carry whole URLs.
                log_config=None,
                log_level="warning",
                access_log=False,
                server_header=False,
                ws_max_size=limits.SOCKET_MESSAGE_BYTES,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )

    @property
    def url(self) -> str:
        host = _LOOPBACK_OF.get(self._host, self._host)
        return f"http://[{host}]:{self._port}" if ":" in host else f"http://{host}:{self._port}"

    @property
    def sign_in_url(self) -> str:
        """A browser keeps the fragment to itself, so the token reaches no log."""
        return f"{self.url}/#token={quote(self.token, safe='')}"

    @property
    def on_loopback(self) -> bool:
        return ipaddress.ip_address(self._socket.getsockname()[0]).is_loopback

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._socket = stack.enter_context(self._listen())
            self._port = self._socket.getsockname()[1]
            if not self._temporary:
                links.leave_address(self._backend, self._public_url or self.url)
            # Before it answers: the first sender ever tells of all that happens from here on.
            self._senders.start(self._backend)
            stack.callback(self._senders.stop)
            self._start()
            self._parts = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._parts:
            self.web.state.stopping.set()
            self._uvicorn.should_exit = True
            self._thread.join()

    def _start(self) -> None:
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=([self._socket],), name="leasewright-serve", daemon=True
        )
        self._thread.start()
        while not self._uvicorn.started:
            self._thread.join(0.01)
            if not self.running:
                raise LeasewrightError("The server failed to start. Its log has the cause.")

    def _listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            listener = socket.create_server((self._host, self._port), family=family)
        except (OSError, OverflowError) as error:
            raise InvalidInput(
                f"Cannot listen on {self._host}, port {self._port}: {error}. "
                "Choose another with --host or --port."
            ) from None
        # Connections inherit it. Without it, each answer waits for a delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
