"""A process that holds one connection to an everyday browser, and lends it to Playwright.

Each borrower gets a CDP session of its own, whose end undoes all that it has set up. It is shown
only the tabs that it opens. It is kept to the browser's profile in which the person pressed Allow,
since CDP otherwise acts in whichever profile was last in front.

It is a process so that the person's new tabs, which wait for us, load while a worker is suspended.
It ends with its standard input or its connection. Each line of input has the browser's address, and
is answered with one of:

    asking      The person has not answered.
    refused     The person has refused.
    elsewhere   Another of the browser's profiles is in front.
    ws://...    An address that admits one borrower.
"""

import asyncio
import contextlib
import inspect
import itertools
import json
import logging
import os
import secrets
import sys
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.http11 import Request, Response

Message = dict[str, Any]

_IN_A_PROFILE = {
    "Target.createTarget",
    "Storage.getCookies",
    "Storage.setCookies",
    "Storage.clearCookies",
    "Browser.grantPermissions",
    "Browser.resetPermissions",
}
# A browser with no window refuses by itself, sooner than a person could.
_QUICKEST_PERSON = 0.4
_CALL_TIMEOUT = 30.0
# The id of a call of ours on a borrower's session. Playwright counts upwards from 1.
_UNHEEDED = -1
_PLAIN: dict[str, Any] = {"max_size": None, "ping_interval": None, "compression": None}


@dataclass(eq=False)
class _Borrower:
    session: str
    outbox: asyncio.Queue[str] = field(default_factory=asyncio.Queue)
    tabs: set[str] = field(default_factory=set)
    opening: set[int] = field(default_factory=set)
    """The ids of its calls that open a tab."""
    unknown: list[Message] = field(default_factory=list)
    """Tabs that appeared meanwhile. The browser tells of a tab before it says whose it is."""


class _Relay:
    def __init__(self, browser: ClientConnection) -> None:
        self._browser = browser
        self._ids = itertools.count(1)
        self._calls: dict[int, asyncio.Future[Message]] = {}
        self._sessions: dict[str, _Borrower] = {}
        self._tickets: set[str] = set()
        self._profile: str | None = None
        self._port = 0

    async def start(self) -> None:
        self._profile = await self._profile_in_front()
        server = await serve(self._lend, "127.0.0.1", 0, process_request=self._admit, **_PLAIN)
        self._port = next(iter(server.sockets)).getsockname()[1]

    async def offer(self) -> str:
        if await self._profile_in_front() != self._profile:
            targets = (await self._call("Target.getTargets"))["targetInfos"]
            kept = [each for each in targets if each.get("browserContextId") == self._profile]
            # A profile that is opened again has another id, so only the person can name it.
            return "elsewhere" if any(each["type"] == "page" for each in kept) else ""
        self._tickets.add(ticket := f"/{secrets.token_hex(16)}")
        return f"ws://127.0.0.1:{self._port}{ticket}"

    async def listen(self) -> None:
        async for text in self._browser:
            message = json.loads(text)
            if "sessionId" not in message:
                call = self._calls.pop(message.get("id"), None)
                if call and not call.done():
                    call.set_result(message.get("result", {}))
            elif borrower := self._sessions.get(message["sessionId"]):
                await self._from_browser(borrower, message, str(text))

    async def _call(self, method: str, **params: object) -> Message:
        answer = self._calls[id := next(self._ids)] = asyncio.Future()
        await self._browser.send(json.dumps({"id": id, "method": method, "params": params}))
        return await asyncio.wait_for(answer, _CALL_TIMEOUT)

    async def _profile_in_front(self) -> str | None:
        return (await self._call("Target.getBrowserContexts")).get("defaultBrowserContextId")

    def _admit(self, socket: ServerConnection, request: Request) -> Response | None:
        if request.path not in self._tickets:
            return socket.respond(HTTPStatus.NOT_FOUND, "")
        self._tickets.remove(request.path)
        return None

    async def _lend(self, socket: ServerConnection) -> None:
        borrower = _Borrower((await self._call("Target.attachToBrowserTarget"))["sessionId"])
        self._sessions[borrower.session] = borrower

        async def deliver() -> None:
            with contextlib.suppress(ConnectionClosed):
                while True:
                    await socket.send(await borrower.outbox.get())

        delivering = asyncio.create_task(deliver())
        try:
            async for text in socket:
                await self._browser.send(self._to_browser(borrower, str(text)))
        finally:
            delivering.cancel()
            self._sessions = {id: it for id, it in self._sessions.items() if it is not borrower}
            await self._call("Target.detachFromTarget", sessionId=borrower.session)

    def _to_browser(self, borrower: _Borrower, text: str) -> str:
        message = json.loads(text)
        if message.get("sessionId"):
            return text
        params = message.setdefault("params", {})
        if message["method"] in _IN_A_PROFILE and self._profile:
            # While another profile is in front, the browser refuses this id.
            params.setdefault("browserContextId", self._profile)
        if message["method"] == "Target.createTarget":
            borrower.opening.add(message["id"])
            # With the focus it would get what the person types. Behind a tab it is hardly drawn.
            params |= {"newWindow": True, "background": True}
        return json.dumps(message | {"sessionId": borrower.session})

    async def _from_browser(self, borrower: _Borrower, message: Message, text: str) -> None:
        method, params = message.get("method"), message.get("params", {})
        if method == "Target.detachedFromTarget":
            self._sessions.pop(params["sessionId"], None)
            borrower.unknown = [
                each for each in borrower.unknown if each["sessionId"] != params["sessionId"]
            ]
        if message["sessionId"] != borrower.session:
            if method == "Target.attachedToTarget":
                self._sessions[params["sessionId"]] = borrower
            borrower.outbox.put_nowait(text)
            return
        if method == "Target.attachedToTarget":
            borrower.unknown.append(params)
        elif message.get("id") in borrower.opening:
            borrower.opening.remove(message["id"])
            borrower.tabs.add(message.get("result", {}).get("targetId", ""))
        await self._sort_tabs(borrower)
        if method != "Target.attachedToTarget" and message.get("id") != _UNHEEDED:
            del message["sessionId"]
            borrower.outbox.put_nowait(json.dumps(message))

    async def _sort_tabs(self, borrower: _Borrower) -> None:
        unknown, borrower.unknown = borrower.unknown, []
        for params in unknown:
            target, session = params["targetInfo"], params["sessionId"]
            ours = not borrower.tabs.isdisjoint([target["targetId"], target.get("openerId")])
            if ours or target["type"] != "page":
                borrower.tabs.add(target["targetId"])
                self._sessions[session] = borrower
                event = {"method": "Target.attachedToTarget", "params": params}
                borrower.outbox.put_nowait(json.dumps(event))
            elif borrower.opening:
                borrower.unknown.append(params)
            else:
                await self._let_go(borrower, session)

    async def _let_go(self, borrower: _Borrower, session: str) -> None:
        resume = {"method": "Runtime.runIfWaitingForDebugger", "sessionId": session}
        detach = {"method": "Target.detachFromTarget", "params": {"sessionId": session}}
        for command in (resume, detach | {"sessionId": borrower.session}):
            await self._browser.send(json.dumps(command | {"id": _UNHEEDED}))


async def _open(endpoint: str) -> _Relay | None:
    """None if the person refuses."""
    # From its release 15, the library would follow the system's proxy.
    direct: Any = {"proxy": None} if "proxy" in inspect.signature(connect).parameters else {}
    asked = time.monotonic()
    try:
        browser = await connect(endpoint, open_timeout=None, **direct, **_PLAIN)
    except InvalidStatus as error:
        forbidden = error.response.status_code == HTTPStatus.FORBIDDEN
        if forbidden and time.monotonic() - asked > _QUICKEST_PERSON:
            return None
        raise
    relay = _Relay(browser)
    listening = asyncio.create_task(relay.listen())
    listening.add_done_callback(lambda _: os._exit(0))
    await relay.start()
    return relay


async def _main() -> None:
    opening = None
    with contextlib.suppress(Exception):
        while endpoint := (await asyncio.to_thread(sys.stdin.readline)).strip():
            opening = opening or asyncio.create_task(_open(endpoint))
            if not opening.done():
                answer = "asking"
            else:
                answer = await relay.offer() if (relay := opening.result()) else "refused"
            print(answer, flush=True)
    os._exit(0)


if __name__ == "__main__":
    logging.disable()  # The library's errors would quote tickets and messages.
    asyncio.run(_main())
