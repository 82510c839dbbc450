"""Gives back the names of network errors, which the browser cannot learn through a tunnel.

To Chromium, a refused connection, an unknown host and a dead proxy are all one SOCKS error.
"""

import contextlib
import re
import time
from collections import deque
from urllib.parse import urlsplit

NOT_CONNECTED = "ERR_SOCKS_CONNECTION_FAILED"
SPOILED_TLS = "ERR_SSL_PROTOCOL_ERROR"
SPOILED_HTTP = "ERR_RESPONSE_HEADERS_MULTIPLE_CONTENT_LENGTH"

_REMEMBERED_FOR = 60.0
_recent: deque[tuple[float, str, int, str, str]] = deque(maxlen=256)


def note(host: str, port: int, seen: str, cause: str) -> None:
    _recent.appendleft((time.monotonic(), host, port, seen, cause))


def with_true_cause(error: str, url: str = "") -> str:
    """The text of a browser's error, as it would have read without the tunnel."""
    named = re.search(r"ERR_\w+ at (\S+)", error)
    place = _place(url or (named[1] if named else ""))
    for at, host, port, seen, cause in list(_recent):
        recent = time.monotonic() - at < _REMEMBERED_FOR
        if recent and seen in error and place in (None, (host, port)):
            return error.replace(seen, cause)
    return error


def name_true_cause(error: BaseException) -> None:
    if len(error.args) == 1 and isinstance(text := error.args[0], str) and "net::" in text:
        error.args = (with_true_cause(text),)


def _place(url: str) -> tuple[str, int] | None:
    with contextlib.suppress(ValueError):
        if (parts := urlsplit(url)).hostname:
            return parts.hostname, parts.port or (80 if parts.scheme == "http" else 443)
    return None
