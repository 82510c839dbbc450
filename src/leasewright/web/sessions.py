"""Who may come in: whoever has the token, or a cookie that the token earned."""

import hashlib
import hmac
import re
import secrets
import time

from starlette.requests import HTTPConnection

from leasewright.errors import InvalidInput

SESSION_SECONDS = 12 * 3600
_MOST_SESSIONS = 1_000
_SHORTEST_TOKEN = 16


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def cookie_name(request: HTTPConnection) -> str:
    """Browsers share cookies between ports, so two servers on one host need two names."""
    port = re.search(r":(\d{1,5})$", request.headers.get("host", ""))
    return f"leasewright_{port[1]}" if port else "leasewright"


class Sessions:
    """Kept in memory, so that signing out is final and a restart signs every browser out.

    Only digests are compared, so the time of a comparison says nothing about a secret.
    """

    def __init__(self, token: str) -> None:
        if len(token) < _SHORTEST_TOKEN or not re.fullmatch(r"[!-~]+", token):
            raise InvalidInput(
                f"LEASEWRIGHT_TOKEN needs {_SHORTEST_TOKEN} or more ASCII characters, without "
                "spaces. Make one with: openssl rand -hex 32"
            )
        self._token = _digest(token)
        self._expiries: dict[bytes, float] = {}

    def has_token(self, request: HTTPConnection) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(_digest(given.strip()), self._token)
        return matches and scheme.lower() == "bearer"

    def admits(self, request: HTTPConnection) -> bool:
        """A wrong token is refused even beside a good cookie."""
        if request.headers.get("authorization", "").lower().startswith("bearer"):
            return self.has_token(request)
        return self._expiries.get(self._key(request), 0) > time.time()

    def open(self) -> str:
        """The value of a new session's cookie."""
        if len(self._expiries) >= _MOST_SESSIONS:
            del self._expiries[next(iter(self._expiries))]
        cookie = secrets.token_urlsafe(32)
        self._expiries[_digest(cookie)] = time.time() + SESSION_SECONDS
        return cookie

    def close(self, request: HTTPConnection) -> None:
        self._expiries.pop(self._key(request), None)

    def _key(self, request: HTTPConnection) -> bytes:
        return _digest(request.cookies.get(cookie_name(request), ""))
