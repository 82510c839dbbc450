"""One connection through the tunnel, and how its end is shown to the browser.

Chromium sends a request again if its connection is closed or reset before the answer begins. It
does not after a protocol error. So where a submission may be waiting for its answer, the site's
end is not passed on, and bytes that are not valid take its place.
"""

import contextlib
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from leasewright.browser.tunnel import failures
from leasewright.browser.tunnel.onward import Stream
from leasewright.system import sockets

_CHUNK = 1 << 18
_ALERT, _HANDSHAKE, _DATA = 21, 22, 23
_HEADER = 5
# What TLS hides can be told by the lengths of its records. In TLS 1.3 an alert looks like data.
_ALERT_LENGTH = 19
# An HTTP/2 preface is longer than the end of a handshake, and shorter than any HTTP/1.1 request.
_PREFACE_LENGTHS = range(70, 128)
_PREFACE_WITHIN = 3
# A site may send its closing alert, and then wait for the browser's.
_WAIT_AFTER_ALERT = 0.25
# Chromium gives up on an HTTP/2 ping after ten seconds in which it has read nothing.
_SILENCE = 9.0
_BAD_RECORD = bytes([_DATA, 3, 3, 0, 64]) + bytes(64)
_BAD_ANSWER = b"HTTP/1.1 502 Dropped\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"


class _Records:
    """Cuts a TLS stream at the ends of its records."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, chunk: bytes) -> tuple[memoryview, list[tuple[int, int]]]:
        """The records that are now whole, and the type and length of each."""
        data, at, found = self._rest + chunk, 0, []
        while at + _HEADER <= len(data):
            length = data[at + 3] << 8 | data[at + 4]
            if at + _HEADER + length > len(data):
                break
            found.append((data[at], length))
            at += _HEADER + length
        self._rest = data[at:]
        return memoryview(data)[:at], found


class Link:
    def __init__(
        self,
        browser: socket.socket,
        site: Stream,
        guarded_since: Callable[[], float],
        on_spoil: Callable[[str], None],
    ) -> None:
        self.browser_left = threading.Event()
        self._browser = browser
        self._site = site
        self._guarded_since = guarded_since
        self._on_spoil = on_spoil
        self._spoke_at = self._heard_at = time.monotonic()
        self._sending = False
        self._over = False
        self._tls = self._tls13 = False
        self._http2 = False
        self._unanswered = False
        self._data_records = 0
        self._tickets: int | None = None
        """The length of a TLS 1.3 session ticket: None before the first, and 0 after the last."""

    @property
    def may_have_failed_ping(self) -> bool:
        """If so, the browser itself ends the connection, and sends its requests on a new one."""
        return self._http2 and self._guarded and time.monotonic() - self._heard_at > _SILENCE

    @property
    def stuck(self) -> bool:
        """The site takes no more bytes, so we would not see the browser leave."""
        return self._sending and time.monotonic() - self._spoke_at > _SILENCE

    @property
    def _guarded(self) -> bool:
        return self._spoke_at >= self._guarded_since()

    @property
    def _at_risk(self) -> bool:
        # On HTTP/2, what the site has sent may answer any other request.
        return self._guarded and (self._http2 or self._unanswered)

    def carry(self, rewrite: Callable[[Iterator[bytes]], Iterable[bytes]] = iter) -> None:
        """Return once both sides have ended."""
        answers = threading.Thread(target=self._carry_answers, daemon=True)
        answers.start()
        with contextlib.suppress(OSError):
            for chunk in rewrite(self._requests()):
                self._sending = True
                # A site that has stopped reading may still have an answer on its way.
                with contextlib.suppress(OSError):
                    self._site.sendall(chunk)
                self._sending = False
        self.browser_left.set()
        self._end_site()
        answers.join()

    def _requests(self) -> Iterator[bytes]:
        records, first = _Records(), True
        while chunk := self._browser.recv(_CHUNK):
            self._spoke_at = time.monotonic()
            if first:
                self._tls, first = chunk[0] == _HANDSHAKE, False
            if self._tls:
                self._note_sent(records.feed(chunk)[1])
            else:
                # Anything shorter is the end of a body, or a WebSocket's farewell.
                self._unanswered |= len(chunk) >= _PREFACE_LENGTHS.start
            # Looked at last, so that no request passes once the end is taken for harmless.
            if not self._over:
                yield chunk

    def _note_sent(self, records: list[tuple[int, int]]) -> None:
        for kind, length in records:
            if kind == _DATA:
                self._data_records += 1
                early = self._data_records <= _PREFACE_WITHIN
                self._http2 |= early and length in _PREFACE_LENGTHS
                self._unanswered |= length >= _PREFACE_LENGTHS.start

    def _carry_answers(self) -> None:
        with contextlib.suppress(OSError):
            reset = self._pass_answers()
            self._over = True
            # Inside TLS, what looked like an answer may have been only a part of its head.
            spoil = self._at_risk or (reset and self._tls and self._guarded)
            self._end_site()
            if self.browser_left.is_set():
                return
            if spoil:
                self._on_spoil(failures.SPOILED_TLS if self._tls else failures.SPOILED_HTTP)
                self._browser.sendall(_BAD_RECORD if self._tls else _BAD_ANSWER)
            if reset and not spoil:
                # A file with no stated length would otherwise pass for whole.
                sockets.reset(self._browser)
            else:
                self._browser.shutdown(socket.SHUT_WR)

    def _pass_answers(self) -> bool:
        """Until the site ends the connection. True if it broke, and was not closed."""
        records, held, tail = _Records(), b"", b""
        while not held or self._site_has_more():
            try:
                chunk = self._site.recv(_CHUNK)
            except OSError:
                return True
            if not chunk:
                break
            self._heard_at = time.monotonic()
            if not self._tls:
                if self._unanswered:
                    self._unanswered, tail = b"\n\r\n" not in tail + chunk, chunk[-2:]
                self._browser.sendall(chunk)
                continue
            whole, found = records.feed(chunk)
            if not found:
                continue
            self._note_heard(found)
            if held:
                self._browser.sendall(held)
                held = b""
            kind, length = found[-1]
            if (kind == _ALERT or length == _ALERT_LENGTH) and self._at_risk:
                whole, held = whole[: -_HEADER - length], bytes(whole[-_HEADER - length :])
            self._browser.sendall(whole)
        return False

    def _note_heard(self, records: list[tuple[int, int]]) -> None:
        for kind, length in records:
            if kind != _DATA or length == _ALERT_LENGTH:
                continue
            if not self._data_records:
                self._tls13 = True
            elif self._tls13 and self._tickets in (None, length):
                # They may arrive after the first request, and are no answer to it.
                self._tickets = length
            else:
                self._tickets, self._unanswered = 0, False

    def _site_has_more(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self._site, selectors.EVENT_READ)
            return bool(selector.select(_WAIT_AFTER_ALERT))

    def _end_site(self) -> None:
        with contextlib.suppress(OSError):
            self._site.shutdown(socket.SHUT_RDWR)
