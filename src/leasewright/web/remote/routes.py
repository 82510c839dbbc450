"""The sign-in page, and the socket that carries its pictures one way and its input the other."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from leasewright.browser.bounded import in_background
from leasewright.client.client import backend_of
from leasewright.errors import Conflict, InvalidInput, LeasewrightError, NotFound, StorageError
from leasewright.store.views import holders
from leasewright.web.dashboard.rendering import PageRoute, render
from leasewright.web.permissions import still_allowed
from leasewright.web.remote import messages, session
from leasewright.web.remote.messages import Hello, Message
from leasewright.web.remote.session import RemoteSession, Visitor

# Each is a browser on this host.
MOST_VIEWS = 8
_HELLO_TIMEOUT = 30.0
_LOOK_FOR_WAITER_EVERY = 1.0


def visits_of(app: FastAPI) -> dict[str, RemoteSession]:
    """The latest visit to each profile."""
    visits: dict[str, RemoteSession] = app.state.visits
    return visits


@contextlib.asynccontextmanager
async def _release_at_shutdown(app: FastAPI) -> AsyncIterator[None]:
    try:
        yield
    finally:
        visits = list(visits_of(app).values())
        for each in visits:
            each.release("The server is stopping.")
        await asyncio.gather(*(each.task for each in visits))


router = APIRouter(include_in_schema=False, route_class=PageRoute, lifespan=_release_at_shutdown)


@router.get("/profiles/{name}/sign-in")
def sign_in_page(request: Request, name: str, url: str = "") -> Response:
    current = visits_of(request.app).get(name)
    return render(
        request,
        "sign_in.html",
        profile=request.state.client.profiles.get(name),
        url=url,
        under_way=current and not current.over and current.visitor.caller == request.state.caller,
        has_app=request.app.state.tasks_app is not None,
        idle_time=session.idle_time(),
        gone_seconds=session.GONE_SECONDS,
    )


@router.websocket("/profiles/{name}/view")
async def view_socket(socket: WebSocket, name: str) -> None:
    await socket.accept()
    # Starlette raises RuntimeError for a send to a socket that has just closed.
    with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
        try:
            hello = await asyncio.wait_for(_receive(socket), _HELLO_TIMEOUT)
            if not isinstance(hello, Hello):
                raise InvalidInput("The first message must be a hello.")
            state = socket.state
            visitor = Visitor(state.caller, state.client, partial(still_allowed, socket))
            await _relay(socket, await _join(socket.app, visitor, name, hello), hello)
        except LeasewrightError as error:
            await socket.send_json({"stage": "refused", "words": str(error)})
        await socket.close()


async def _join(app: FastAPI, visitor: Visitor, name: str, hello: Hello) -> RemoteSession:
    visits = visits_of(app)
    while (current := visits.get(name)) and not current.over:
        is_own = current.visitor.caller == visitor.caller
        watched = current.viewer not in (None, hello.viewer if is_own else None)
        if watched and await current.visitor.still_allowed():
            raise Conflict(f"Profile {name} is open in another window. Close that one first.")
        if is_own and not watched:
            current.visitor = visitor
            return current
        if not hello.start:
            break
        # Nobody carries on in another's view, with their tabs and under their name.
        current.release("The view was left, and someone else has opened the profile.")
        await asyncio.wait([current.task])
    if current and current.over and current.visitor.caller == visitor.caller and not hello.start:
        return current
    if not hello.start:
        raise NotFound("This view has ended, and nothing was approved.")
    if sum(not each.over for each in visits.values()) >= MOST_VIEWS:
        raise Conflict(f"{MOST_VIEWS} profiles are open already. Hand one back first.")
    visits[name] = RemoteSession(visitor, app.state.tasks_app, name, hello)
    return visits[name]


async def _receive(socket: WebSocket) -> Message:
    received = await socket.receive()
    if received["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    try:
        return messages.read.validate_json(received.get("text") or "")
    except ValidationError:
        raise InvalidInput("The page sent a message that the view cannot read. Reload.") from None


async def _relay(socket: WebSocket, session: RemoteSession, hello: Hello) -> None:
    changed = session.attach(hello.viewer, hello.size)
    # One picture is on its way at a time, so a slow link skips pictures and does not lag.
    wants_frame = True
    waiter: str | None = None

    async def listen() -> None:
        nonlocal wants_frame
        while True:
            message = await _receive(socket)
            if message.type == "shown":
                wants_frame = True
                changed.set()
            else:
                session.take(message)

    async def look_for_waiter() -> None:
        nonlocal waiter
        db = backend_of(session.visitor.client).db
        while True:
            await asyncio.sleep(_LOOK_FOR_WAITER_EVERY)
            if session.view:
                with contextlib.suppress(StorageError):
                    waiter = await asyncio.to_thread(db.read, holders.waiter, session.name)
                changed.set()

    listening, looking = in_background(listen()), in_background(look_for_waiter())
    listening.add_done_callback(lambda _: changed.set())
    told: dict[str, Any] = {}
    sent = None
    try:
        while await changed.wait() and changed is session.changed:
            changed.clear()
            if listening.done():
                listening.result()
            over = session.over
            if (state := session.describe() | {"waiter": session.view and waiter}) != told:
                await socket.send_json(told := state)
            if over:
                return
            if wants_frame and session.view and (frame := session.view.frame) and frame is not sent:
                wants_frame, sent = False, frame
                await socket.send_bytes(frame)
    finally:
        listening.cancel()
        looking.cancel()
        session.detach(changed)
