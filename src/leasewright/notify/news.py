"""Finds what one receiver has yet to be told: in the events, and in how things stand."""

import secrets
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from leasewright.notify import watch
from leasewright.notify.outbox import Outbox, Pending
from leasewright.notify.receiver import Receiver
from leasewright.store.db.transaction import Tx
from leasewright.store.views import concerns, horizon
from leasewright.store.views.concerns import EXPIRING, WORKER_KINDS, Kind

_LOOK_ALL_EVERY = 1.0
# After a look at the whole queue, rest for this many times as long as it took.
_REST_PER_LOOK, _LONGEST_REST = 25, 30.0
_EVENTS_AT_ONCE = 2_000
_TOO_OLD_FOR_PEOPLE = 24 * 3600.0
_WORKERS_START_WITHIN = 60.0
_RESTORED = "store_restored"


class News(NamedTuple):
    outbox: Outbox
    """As it was read, with its new `after` and `memory`."""
    messages: list[Pending]
    over: set[str]
    restored: bool

    def add_to(self, outbox: Outbox) -> None:
        outbox.after, outbox.memory = self.outbox.after, self.outbox.memory
        outbox.revision += 1
        for message in list(outbox.pending):
            still = [key for key in message.about if key not in self.over]
            if self.restored or (message.about and not still):
                outbox.pending.remove(message)
            message.about = still
        outbox.pending += self.messages


class Reader:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._started_at, self._look_all_at = time.monotonic(), 0.0
        self._goal: int | None = None
        self.behind = False
        """More events are to be read at once."""
        self.last_event: int | None = None
        """It is leaving, and had its last look at this event."""

    def start_over(self) -> None:
        """Another process stored its news first, so the last ones that were read do not count."""
        self._look_all_at, self.last_event, self.behind = 0, None, True

    def read(self, tx: Tx, outbox: Outbox, room: int, leaving: bool, drained: bool) -> News:
        receiver = self._receiver
        events = self._next_events(tx, outbox, room, leaving)
        messages = [Pending(event=id, body=body) for id, body in receiver.of_events(tx, events)]
        restored = 0
        if receiver.is_person:
            # What a backup had yet to say was said long ago. What still stands is told anew.
            if restored := max((each.id for each in events if each.kind == _RESTORED), default=0):
                outbox.memory = watch.Memory()
            oldest = tx.now - _TOO_OLD_FOR_PEOPLE
            events = [each for each in events if each.id > restored and each.at > oldest]
        eye = watch.Watch(tx, outbox.memory, receiver.kinds)
        eye.hear(events)
        kinds: set[Kind] = set()
        if not self.behind and (leaving or time.monotonic() >= self._look_all_at):
            kinds = self._look_at_all(eye, leaving)
            self.last_event = outbox.after if leaving else None
        elif any(each.kind == "question_asked" for each in events):
            eye.look_at_expiring_questions()
            kinds = {*EXPIRING}
        for found in eye.due(kinds, at_once=drained or not receiver.is_person):
            about = [each.key for each in found] if receiver.is_person else []
            for body in receiver.of_concerns(tx, found, outbox.after):
                # Not a count, which a restored store would give out again.
                part = f"_{secrets.token_hex(4)}"
                messages.append(Pending(event=outbox.after, part=part, body=body, about=about))
        return News(outbox, messages, eye.over, bool(restored))

    def _next_events(self, tx: Tx, outbox: Outbox, room: int, leaving: bool) -> Sequence[Any]:
        settled = horizon.settled(tx)
        if leaving:
            # Other workers may go on adding events for ever.
            self._goal = self._goal or settled
        events: Sequence[Any] = ()
        if outbox.after < settled:
            most = _EVENTS_AT_ONCE if self._receiver.is_person else room
            kinds = {*watch.EVENTS, _RESTORED, *self._receiver.events}
            events, outbox.after = concerns.events_after(tx, kinds, outbox.after, settled, most)
        self.behind = outbox.after < (self._goal or settled)
        return events

    def _look_at_all(self, eye: watch.Watch, leaving: bool) -> set[Kind]:
        started, kinds = time.monotonic(), {*self._receiver.kinds}
        if leaving or started - self._started_at < _WORKERS_START_WITHIN:
            kinds -= {*WORKER_KINDS}
        eye.look_at_all(kinds)
        rest = min((time.monotonic() - started) * _REST_PER_LOOK, _LONGEST_REST)
        self._look_all_at = time.monotonic() + max(rest, _LOOK_ALL_EVERY)
        return kinds
