"""The event history, as pages and as a stream."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from leasewright.client.event_feed import EventFeed
from leasewright.errors import StorageError
from leasewright.model.limits import JOB_ID
from leasewright.model.records import Event
from leasewright.model.values import clip
from leasewright.web import limits
from leasewright.web.api.common import Cursor, Limit, Page, next_page
from leasewright.web.permissions import still_allowed

router = APIRouter(prefix="/events", tags=["events"])

_LOOK_EVERY = 0.25
# Proxies close a connection that stays silent.
_LONGEST_SILENCE = 15.0
_EVENT = TypeAdapter(Event)


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def _read(
    request: Request, job: int | None, account: str | None, after: int | None, limit: int
) -> tuple[list[Event], int, bool]:
    return EventFeed(request.state.client).page(job, account and clip(account), after, limit)


@router.get("")
def list_events(
    request: Request,
    job: Cursor = None,
    account: str | None = None,
    after: Cursor = None,
    limit: Limit = 100,
) -> Page[Event]:
    """Oldest first: the first events after that id or, with no id, the last ones.

    History has no last page: `next` gives whatever has happened since.
    """
    found, reached, _ = _read(request, job, account, after, limit)
    return Page(found, next_page(request, after=reached))


@router.get("/stream", response_class=EventStream)
async def stream_events(
    request: Request,
    job: Cursor = None,
    account: str | None = None,
    after: Cursor = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=JOB_ID)] = None,
) -> EventStream:
    """Server-sent events, each with an `Event` as its data: from that id on, or else from now."""
    start = after if last_event_id is None else last_event_id
    if start is None:
        start = await asyncio.to_thread(request.app.state.feed.settled)
    return EventStream(_follow(request, job, account, start), headers={"X-Accel-Buffering": "no"})


async def _follow(
    request: Request, job: int | None, account: str | None, after: int
) -> AsyncIterator[str]:
    state, spoke = request.app.state, time.monotonic()
    # An id with no data moves a browser's place, so that it resumes well even before any event.
    yield f"retry: 1000\nid: {after}\n\n"
    while not state.stopping.is_set():
        found, more = list[Event](), False
        # Asked before the read, which takes its scope from that, and again before it is sent.
        if not await still_allowed(request):
            return
        # Ride out a database that is down: a browser that reconnects to an error gives up.
        with contextlib.suppress(StorageError):
            found, after, more = await asyncio.to_thread(
                _read, request, job, account, after, limits.PAGE_SIZE
            )
        if found and not await still_allowed(request):
            return
        if found or time.monotonic() - spoke > _LONGEST_SILENCE:
            yield "".join(map(_message, found)) or f"id: {after}\n\n"
            spoke = time.monotonic()
        if not more:
            await asyncio.sleep(_LOOK_EVERY)


def _message(event: Event) -> str:
    return f"id: {event.id}\ndata: {_EVENT.dump_json(event).decode()}\n\n"
