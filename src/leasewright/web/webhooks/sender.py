"""Delivers the webhook, at least once. It reads the events, so no worker ever waits for it."""

import asyncio
import contextlib
import logging
import random
import secrets
import time
from collections.abc import AsyncIterator
from typing import Literal

import httpx
from pydantic import BaseModel, Field

from leasewright.client.client import Client
from leasewright.client.event_feed import Bookmark, EventFeed
from leasewright.errors import StorageError
from leasewright.web.webhooks import messages
from leasewright.web.webhooks.settings import Receiver

log = logging.getLogger("leasewright.webhook")

_ANSWER_SECONDS = 15.0
_FIRST_DELAY = 1.0
_LONGEST_DELAY = 600.0
_GIVE_UP_SECONDS = 3 * 24 * 3600.0
# Past this many undelivered messages, later ones wait in the history, where they do not age.
_MOST_PENDING = 200
_AT_ONCE = 8
_EVENTS_AT_ONCE = 2_000
_LOOK_EVERY = 0.25
_AFTER_TROUBLE = 5.0


class Pending(BaseModel):
    event: int
    body: str
    tries: int = 0
    first_try: float | None = None
    next_try: float = 0


class Outbox(BaseModel):
    version: Literal[1] = 1
    store: str = Field(default_factory=lambda: secrets.token_hex(6))
    """Keeps the ids of two stores apart at one receiver."""
    after: int
    pending: list[Pending] = Field(default_factory=list)


class Webhook:
    def __init__(self, client: Client, feed: EventFeed, receiver: Receiver) -> None:
        self._client = client
        self._feed = feed
        self._receiver = receiver

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Before the server answers: the first one ever tells of all that happens from here on.
        await asyncio.to_thread(self._fill)
        async with httpx.AsyncClient(timeout=None, headers={"user-agent": "leasewright"}) as http:
            task = asyncio.create_task(self._run(http))
            try:
                yield
            finally:
                task.cancel()
                await asyncio.wait([task])

    async def _run(self, http: httpx.AsyncClient) -> None:
        while True:
            try:
                pause = 0 if await self._round(http) else _LOOK_EVERY
            except Exception as error:
                expected = isinstance(error, StorageError)
                log.error("The webhook is held up: %s", error, exc_info=not expected)
                pause = _AFTER_TROUBLE
            await asyncio.sleep(pause)

    async def _round(self, http: httpx.AsyncClient) -> bool:
        """Whether there may be more to do at once."""
        bookmark, behind = await asyncio.to_thread(self._fill)
        outbox, now = bookmark.value, time.time()
        due = sorted((m for m in outbox.pending if m.next_try <= now), key=lambda m: m.next_try)
        await asyncio.gather(*(self._try(http, outbox, message) for message in due[:_AT_ONCE]))
        await asyncio.to_thread(bookmark.save)
        return behind or bool(due)

    def _fill(self) -> tuple[Bookmark[Outbox], bool]:
        """The outbox with the new events' messages in it, and whether more would fit."""
        settled = self._feed.settled()
        bookmark = Bookmark(self._feed, "webhook", Outbox(after=settled))
        outbox = bookmark.value
        if outbox.after >= settled or len(outbox.pending) >= _MOST_PENDING:
            return bookmark, False
        until = min(outbox.after + _EVENTS_AT_ONCE, settled)
        for event in self._feed.of_kinds(messages.KINDS, outbox.after, until):
            if body := messages.message(self._client, event):
                outbox.pending.append(Pending(event=event.id, body=body))
            if len(outbox.pending) >= _MOST_PENDING:
                until = event.id
                break
        outbox.after = until
        return bookmark, until < settled

    async def _try(self, http: httpx.AsyncClient, outbox: Outbox, message: Pending) -> None:
        id = f"msg_{outbox.store}_{message.event}"
        failure, now = await self._post(http, id, message.body.encode()), time.time()
        message.first_try = message.first_try or now
        if failure is None:
            outbox.pending.remove(message)
        elif now - message.first_try > _GIVE_UP_SECONDS:
            outbox.pending.remove(message)
            log.error("Gave up on webhook %s after %d tries: %s.", id, message.tries + 1, failure)
        else:
            delay = min(_FIRST_DELAY * 2 ** min(message.tries, 20), _LONGEST_DELAY)
            message.tries += 1
            message.next_try = now + delay * random.uniform(0.8, 1)
            log.warning("Webhook %s failed: %s. Next try within %g s.", id, failure, delay)

    async def _post(self, http: httpx.AsyncClient, id: str, body: bytes) -> str | None:
        """Why it was not delivered, if it was not. Redirects are not followed."""
        headers = self._receiver.headers(id, int(time.time()), body)
        try:
            async with (
                asyncio.timeout(_ANSWER_SECONDS),
                http.stream("POST", self._receiver.url, content=body, headers=headers) as answer,
            ):
                return None if answer.is_success else f"the answer was {answer.status_code}"
        except TimeoutError:
            return f"no answer in {_ANSWER_SECONDS:g} s"
        except httpx.HTTPError as error:
            return type(error).__name__
