"""The one door of the server. Every request and socket passes it, so no route can forget it."""

import asyncio
import ipaddress
import logging
import re
from collections.abc import Iterable

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leasewright.errors import InvalidInput, StorageError
from leasewright.model.access import Role
from leasewright.model.limits import MB
from leasewright.model.values import quoted
from leasewright.web.limits import body_limit
from leasewright.web.permissions import lacks_role, still_allowed
from leasewright.web.problems import log, problem
from leasewright.web.sessions import Sessions, bearer
from leasewright.web.sign_in import sign_in_page

_READS = ("GET", "HEAD")
_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::\d{1,5})?")
_POLICY_VIOLATION = 1008
_ASK_AGAIN_AFTER = 0.5
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_ENDED = "The token or the sign-in ended while this request was under way."
# A route may set its own, as artifacts do with a stricter policy.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; "
        "img-src 'self' data: blob:; media-src 'self'; font-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def _host_name(host: str) -> str | None:
    match = _HOST.fullmatch(host.lower())
    return match and (match["address"] or match["name"])


def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def check_hosts(hosts: Iterable[str]) -> frozenset[str]:
    """The names that the server answers to. An address is always good: no DNS can rebind it."""
    names = {"localhost"}
    for host in hosts:
        if not (name := host if is_address(host) else _host_name(host)):
            raise InvalidInput(f"{quoted(host)} is not a host name such as jobs.example.com.")
        names.add(name)
    return frozenset(names)


class Security:
    def __init__(self, app: ASGIApp, sessions: Sessions, hosts: frozenset[str]) -> None:
        self._app = app
        self._sessions = sessions
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._socket(HTTPConnection(scope), receive, send)
        else:
            await self._request(HTTPConnection(scope), receive, send)

    async def _request(self, request: HTTPConnection, receive: Receive, send: Send) -> None:
        scope, started = request.scope, False

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                _log(scope, message["status"])
            await send(message)

        try:
            if refusal := await self._refusal(request):
                await refusal(scope, receive, send_with_headers)
            else:
                limited = _limited(receive, body_limit(scope["path"]))
                exchange = _Exchange(self._sessions, request, limited, send_with_headers)
                await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except Exception:
            if not started:
                # Uvicorn drops the connection once it has logged the exception.
                detail = "The server failed. Its log has the cause."
                failure = problem(500, detail, {"Connection": "close"})
                await failure(scope, receive, send_with_headers)
            raise

    async def _socket(self, request: HTTPConnection, receive: Receive, send: Send) -> None:
        if refusal := await self._refusal(request):
            _log(request.scope, refusal.status_code)
            await refusal(request.scope, receive, send)
            return

        async def receive_while_signed_in() -> Message:
            coming = asyncio.ensure_future(receive())
            try:
                while True:
                    # A viewer that sends nothing must be let go too.
                    came, _ = await asyncio.wait([coming], timeout=_ASK_AGAIN_AFTER)
                    if came and coming.result()["type"] != "websocket.receive":
                        return coming.result()
                    if not await still_allowed(request):
                        await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
                        return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}
                    if came:
                        return coming.result()
            finally:
                coming.cancel()

        await self._app(request.scope, receive_while_signed_in, send)

    async def _refusal(self, request: HTTPConnection) -> Response | None:
        reads = request.scope.get("method") in _READS
        if reads and request.scope["path"] == "/healthz":
            return None
        try:
            caller = request.state.caller = await self._sessions.caller(request)
            detail = "" if caller else await self._sessions.why_refused(request)
        except StorageError as error:
            log.error("%s", error)
            return problem(503, "The database cannot be used, so nobody can be let in.")
        if caller is None:
            if reads and "text/html" in request.headers.get("accept", ""):
                return sign_in_page()
            return problem(401, detail, _CHALLENGE)
        if reads:
            return None
        if why := self._wrong_host(request) or self._wrong_origin(request):
            return problem(403, why)
        # Each route asks for its own role too, but only once it has read the body.
        if caller.role is Role.VIEWER and request.scope["path"] != "/api/v1/session":
            return problem(403, lacks_role(caller, Role.OPERATOR))
        limit = body_limit(request.scope["path"])
        if int(request.headers.get("content-length", 0)) > limit:
            return problem(413, _too_large(limit))
        return None

    def _wrong_host(self, request: HTTPConnection) -> str | None:
        name = _host_name(request.headers.get("host", ""))
        if name and (name in self._hosts or is_address(name)):
            return None
        return (
            f"This server does not answer to the host {quoted(name or '')}. "
            "If that is its name, start it with: leasewright serve --allow-host NAME"
        )

    def _wrong_origin(self, request: HTTPConnection) -> str | None:
        """SameSite does not tell ports apart, so a page on another local port has our cookie."""
        origin, host = request.headers.get("origin"), request.headers["host"].lower()
        if origin is None and bearer(request) is not None:
            return None
        # A proxy that ends TLS may not say so.
        secure = request.scope["scheme"] in ("https", "wss")
        if origin == f"https://{host}" or (origin == f"http://{host}" and not secure):
            return None
        return (
            "The request did not come from this server's own pages. "
            "A reverse proxy must pass the Host header on unchanged."
        )


class _Exchange:
    """Ends an upload, a wait or a download as soon as its token or its sign-in has ended."""

    def __init__(
        self, sessions: Sessions, request: HTTPConnection, receive: Receive, send: Send
    ) -> None:
        self._sessions, self._request = sessions, request
        self._receive, self._send = receive, send
        self._reads = request.scope["method"] in _READS
        self._answering = self._is_download = False

    async def receive(self) -> Message:
        message = await self._receive()
        is_last = message["type"] == "http.request" and not message.get("more_body")
        if is_last and not (self._reads or self._answering) and await self._has_ended():
            raise HTTPException(401, _ENDED, _CHALLENGE)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._answering = True
            # A change that has been made is reported, also one that ended its own token.
            if self._reads and await self._has_ended():
                refusal = problem(401, _ENDED, _CHALLENGE)
                await refusal(self._request.scope, self._receive, self._send)
                raise ClientDisconnect
            # The stream of events asks for itself, and has a clean end.
            kind = MutableHeaders(scope=message).get("content-type", "")
            self._is_download = self._reads and not kind.startswith("text/event-stream")
        elif self._is_download and message.get("more_body") and await self._has_ended():
            # The connection is dropped, so that nobody takes a part for the whole.
            raise ClientDisconnect
        await self._send(message)

    async def _has_ended(self) -> bool:
        # Only /healthz comes without a caller.
        if not hasattr(self._request.state, "caller"):
            return False
        try:
            return await self._sessions.caller(self._request) is None
        except StorageError:
            return False  # No token can be removed meanwhile.


def _too_large(limit: int) -> str:
    return f"The request's body is larger than this route's limit of {limit // MB:,} MiB."


def _limited(receive: Receive, limit: int) -> Receive:
    """Counts what arrives, since a chunked body declares no length."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return counted


def _log(scope: Scope, status: int) -> None:
    # Only the path of a route that let the caller in: a URL may hold a misplaced token.
    method = scope.get("method", "SOCKET")
    path = quoted(scope["path"]) if "route" in scope and status < 400 else "refused"
    routine = method in _READS and status < 400
    caller = (scope.get("client") or ["unknown"])[0]
    level = logging.DEBUG if routine else logging.INFO
    log.log(level, "%s %s from %s: %d", method, path, caller, status)
