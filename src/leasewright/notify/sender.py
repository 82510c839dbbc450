"""Fills one receiver's outbox and delivers it, from threads that no job ever waits for."""

import contextlib
import logging
import queue
import random
import secrets
import threading
import time

from leasewright.backend import Backend
from leasewright.errors import Conflict, StorageError
from leasewright.model.values import count
from leasewright.notify import outbox as outboxes
from leasewright.notify import quiet
from leasewright.notify.news import News, Reader
from leasewright.notify.outbox import Outbox, Pending
from leasewright.notify.receiver import Receiver
from leasewright.store.db import meta
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import continuity
from leasewright.store.views import horizon

log = logging.getLogger("leasewright.notify")

# How long a dead or frozen process stays the sender, and keeps the messages that it had taken.
_TTL = 15.0
_LOOK_EVERY = 0.5
_STAND_BY_EVERY = 1.0
_AFTER_TROUBLE = 5.0
_HANGS_AFTER = 60.0
_FIRST_DELAY = 1.0
_LONGEST_DELAY = 600.0
_GIVE_UP_SECONDS = 3 * 24 * 3600.0
# Past this many undelivered messages, later ones wait in the history, where they do not age.
_MOST_PENDING = 200
_TRIES_WHILE_LEAVING = 2


class Sender(threading.Thread):
    def __init__(self, backend: Backend, receiver: Receiver) -> None:
        super().__init__(name="leasewright-notify", daemon=True)
        self._db, self._receiver = backend.db, receiver
        self._outbox, self._me = receiver.outbox_name(backend), secrets.token_hex(8)
        self._reader = Reader(receiver)
        self.progress_at = time.monotonic()
        self._sending: dict[str, float] = {}
        """By id, when each message that is under way was taken."""
        self._ended: queue.SimpleQueue[tuple[str, str | None]] = queue.SimpleQueue()
        self._outcomes: dict[str, str | None] = {}
        self._wakeup = threading.Event()
        self._drained: bool | None = None
        """None until it is asked to leave."""
        self._last_tries: dict[str, int] = {}
        self._failures_in_a_row = 0
        self._left = 0
        self._abandoned = False
        if self._db.read(outboxes.read, self._outbox) is None:
            # From the present, so that nobody is told of the past.
            first = Outbox(after=self._db.read(horizon.settled))
            self._db.write(meta.settle, self._outbox, first.model_dump_json())

    def leave(self, drained: bool) -> None:
        """Send what is due, whoever the sender is, and end. If `drained`, nothing is gathered."""
        self._drained = drained
        self._wakeup.set()

    def abandon(self) -> None:
        self._abandoned = True
        self._wakeup.set()
        if self._left:
            log.warning(
                "%s for %s may not have arrived, and will be sent by the next worker or server.",
                count(self._left, "message"),
                self._receiver.label,
            )

    def run(self) -> None:
        complaint = None
        while not self._abandoned:
            self._wakeup.clear()
            leaving = self._drained is not None
            try:
                pause, complaint = self._round(leaving), None
            except Exception as error:
                if complaint != (complaint := str(error)):
                    expected = isinstance(error, StorageError | Conflict)
                    log.error("Messages are held up: %s", error, exc_info=not expected)
                pause = None if leaving else _AFTER_TROUBLE
            if pause is None:
                break
            self._wakeup.wait(pause)
        with contextlib.suppress(StorageError):
            if not self._abandoned:
                self._db.write(self._resign)

    def _round(self, leaving: bool) -> float | None:
        """How long to rest, or None once it has left."""
        started = time.monotonic()
        self._collect()
        who, left = self._db.read(outboxes.sender, self._outbox)
        active = leaving or who in (None, self._me)
        if not (active or self._sending or self._outcomes):
            return _STAND_BY_EVERY
        news, has_due, address = (
            self._db.read(self._look, leaving) if active else (None, False, None)
        )
        must_renew = left < _TTL * 2 / 3 if who in (None, self._me) else bool(self._sending)
        outbox = None
        if news or has_due or must_renew or self._outcomes or leaving:
            taken_at = time.monotonic()
            outbox, taken, stale = self._db.write(self._change, news, active, leaving)
            if stale:
                self._reader.start_over()
            self._outcomes.clear()
            # If it was frozen since, another process may have sent them. They are taken again.
            for message in taken if time.monotonic() - taken_at < _TTL / 2 else ():
                self._begin(outbox.store, message, address)
        if leaving and outbox and self._has_left(outbox):
            return None
        if self._reader.behind:
            return 0
        return min(max(_LOOK_EVERY, (time.monotonic() - started) * 4), _TTL / 5)

    def _look(self, tx: Tx, leaving: bool) -> tuple[News | None, bool, str | None]:
        """What is new, whether a message is due, and the server's address."""
        # A copy of a store, or one that has gone back in time, would repeat itself.
        continuity.refuse_if_suspect(tx)
        outbox = self._read(tx)
        free = len(self._sending) < self._receiver.at_once
        has_due = free and any(each.next_try <= tx.now for each in outbox.pending)
        news, self._reader.behind = None, False
        if len(outbox.pending) < _MOST_PENDING and self._reader.last_event is None:
            before = outbox.model_dump_json()
            room = _MOST_PENDING - len(outbox.pending)
            news = self._reader.read(tx, outbox, room, leaving, bool(self._drained))
            if outbox.model_dump_json() == before:
                news = None
        return news, has_due, meta.get(tx, meta.ADDRESS)

    def _read(self, tx: Tx, *, lock: bool = False) -> Outbox:
        """It is gone if the store was replaced by one that never had it."""
        return outboxes.read(tx, self._outbox, lock=lock) or Outbox(after=horizon.head(tx).last)

    def _change(
        self, tx: Tx, news: News | None, active: bool, leaving: bool
    ) -> tuple[Outbox, list[Pending], bool]:
        """The outbox, the messages that it has taken, and whether another had the news first."""
        outbox = self._read(tx, lock=True)
        before = outbox.model_dump_json()
        ours = outboxes.sender(tx, self._outbox)[0] in (None, self._me)
        if ours and active:
            outboxes.set_sender(tx, self._outbox, self._me, _TTL)
        self._settle(tx.now, outbox)
        stale = bool(news and news.outbox.revision != outbox.revision)
        if news and not stale:
            news.add_to(outbox)
        # For a person, what is still to be read may make those that wait pointless.
        wait = self._receiver.is_person and (self._reader.behind or stale)
        may_take = (leaving or (ours and active)) and not wait
        taken = self._take(tx.now, outbox, leaving) if may_take else []
        for message in taken:
            message.taken_by, message.next_try = self._me, tx.now + _TTL
        if outbox.model_dump_json() != before:
            outboxes.save(tx, self._outbox, outbox)
        return outbox, taken, stale

    def _settle(self, now: float, outbox: Outbox) -> None:
        for message in list(outbox.pending):
            if message.id in self._sending:
                message.taken_by, message.next_try = self._me, now + _TTL
            elif message.id not in self._outcomes:
                if message.taken_by not in (None, self._me) and message.next_try <= now:
                    # Its sender may only have waited for the database, as this one has.
                    message.taken_by, message.next_try = None, now + _TTL / 5
            elif (failure := self._outcomes[message.id]) is None or self._gives_up(
                now, outbox, message, failure
            ):
                outbox.pending.remove(message)

    def _gives_up(self, now: float, outbox: Outbox, message: Pending, failure: str) -> bool:
        which = f"message {_id(outbox.store, message)} for {self._receiver.label}"
        message.first_try = message.first_try or now
        if now - message.first_try > _GIVE_UP_SECONDS:
            log.error("Gave up on %s after %d tries: %s.", which, message.tries + 1, failure)
            return True
        delay = min(_FIRST_DELAY * 2 ** min(message.tries, 20), _LONGEST_DELAY)
        message.tries += 1
        message.taken_by, message.next_try = None, now + delay * random.uniform(0.8, 1)
        log.warning("The %s failed: %s. Next try within %g s.", which, failure, delay)
        return False

    def _take(self, now: float, outbox: Outbox, leaving: bool) -> list[Pending]:
        def is_due(message: Pending) -> bool:
            # The receiver may be back, and this may be the last process for a long time.
            last_chance = leaving and not message.taken_by and message.id not in self._last_tries
            return message.id not in self._sending and (message.next_try <= now or last_chance)

        due = sorted(
            filter(is_due, self._owed(outbox) if leaving else outbox.pending),
            key=lambda message: (message.tries, message.next_try),
        )
        return due[: self._receiver.at_once - len(self._sending)]

    def _owed(self, outbox: Outbox) -> list[Pending]:
        """What it has yet to try before it leaves."""
        if self._failures_in_a_row >= _TRIES_WHILE_LEAVING * (self._receiver.at_once + 1):
            return []
        return [
            each
            for each in outbox.pending
            if (self._reader.last_event is None or each.event <= self._reader.last_event)
            and self._last_tries.get(each.id, 0) < _TRIES_WHILE_LEAVING
            and not (each.id in self._last_tries and each.tries > _TRIES_WHILE_LEAVING)
        ]

    def _has_left(self, outbox: Outbox) -> bool:
        ids = {each.id for each in outbox.pending}
        if self._reader.behind or (len(ids) < self._left and not self._failures_in_a_row):
            self.progress_at = time.monotonic()
        self._left = len(ids)
        read_all = self._reader.last_event is not None or len(ids) >= _MOST_PENDING
        return read_all and not (self._reader.behind or self._sending or self._owed(outbox))

    def _resign(self, tx: Tx) -> None:
        self._read(tx, lock=True)
        if outboxes.sender(tx, self._outbox)[0] == self._me:
            outboxes.set_sender(tx, self._outbox, self._me, 0)

    def _begin(self, store: str, message: Pending, address: str | None) -> None:
        def send() -> None:
            try:
                failure = self._receiver.send(_id(store, message), message.body, address)
            except Exception as error:
                failure = quiet.describe(error)
            self._ended.put((message.id, failure))
            # Those that end together share a commit.
            if self._ended.qsize() >= len(self._sending):
                self._wakeup.set()

        self._sending[message.id] = time.monotonic()
        if self._drained is not None:
            self._last_tries[message.id] = self._last_tries.get(message.id, 0) + 1
        threading.Thread(target=send, name="leasewright-notify", daemon=True).start()

    def _collect(self) -> None:
        for id, since in self._sending.items():
            if time.monotonic() - since > _HANGS_AFTER:
                self._ended.put((id, f"no answer in {_HANGS_AFTER:g} s"))
        while not self._ended.empty():
            id, failure = self._ended.get()
            if self._sending.pop(id, None) is None and failure:
                continue
            self._outcomes[id] = failure and self._outcomes.get(id, failure)
            if failure is None:
                self.progress_at, self._failures_in_a_row = time.monotonic(), 0
            elif self._drained is not None:
                self._failures_in_a_row += 1


def _id(store: str, message: Pending) -> str:
    return f"msg_{store}_{message.id}"
