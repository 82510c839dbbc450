"""Who may come in: whoever has a token, or a cookie that a token earned."""

import asyncio
import hashlib
import hmac
import re
import secrets

from starlette.requests import HTTPConnection

from leasewright.client.callers import Callers
from leasewright.client.client import Client
from leasewright.errors import InvalidInput
from leasewright.model.access import SERVERS_OWN, TokenRecord

SESSION_SECONDS = 12 * 3600
_SHORTEST_TOKEN = 16


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def cookie_name(request: HTTPConnection) -> str:
    """Browsers share cookies between ports, so two servers on one host need two names."""
    port = re.search(r":(\d{1,5})$", request.headers.get("host", ""))
    return f"leasewright_{port[1]}" if port else "leasewright"


def bearer(request: HTTPConnection) -> str | None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else None


class Sessions:
    """Sign-ins are in the store, so they outlive a server, and every server of it knows them.

    Only digests are compared, so the time of a comparison says nothing about a secret.
    """

    def __init__(self, client: Client, token: str) -> None:
        if len(token) < _SHORTEST_TOKEN or not re.fullmatch(r"[!-~]+", token):
            raise InvalidInput(
                f"LEASEWRIGHT_TOKEN needs {_SHORTEST_TOKEN} or more ASCII characters, without "
                "spaces. Make one with: openssl rand -hex 32"
            )
        self._own = _digest(token)
        self.callers = Callers(client, token)

    async def caller(self, request: HTTPConnection) -> TokenRecord | None:
        """As of now. A wrong token is refused even beside a good cookie."""
        if (token := bearer(request)) is not None:
            if self._is_own(token):
                return SERVERS_OWN
            found = await asyncio.to_thread(self.callers.by_token, token)
        else:
            cookie = request.cookies.get(cookie_name(request))
            found = await asyncio.to_thread(self.callers.by_cookie, cookie) if cookie else None
        return None if found and found.unconfirmed else found

    async def why_refused(self, request: HTTPConnection) -> str:
        """The words for a request that has no caller."""
        if (token := bearer(request)) is None:
            return "Send a token in the header Authorization: Bearer TOKEN."
        if found := await asyncio.to_thread(self.callers.by_token, token):
            return (
                f"The store was restored or copied, so the token {found.name} does not work until "
                "an admin has confirmed it. Ask one to do that on the People page, or to run: "
                f"leasewright token confirm {found.name}"
            )
        return "This server does not know that token."

    def open(self, token: str) -> str:
        """The value of a new sign-in's cookie."""
        cookie = secrets.token_urlsafe(32)
        self.callers.sign_in(cookie, token, self._is_own(token), SESSION_SECONDS)
        return cookie

    def close(self, request: HTTPConnection) -> None:
        if cookie := request.cookies.get(cookie_name(request)):
            self.callers.sign_out(cookie)

    def _is_own(self, token: str) -> bool:
        return hmac.compare_digest(_digest(token), self._own)
