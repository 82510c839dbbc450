"""Decides when a concern is news: once, and again if it was mended and has come back."""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from leasewright.model.records import AGENT_TAB, FINAL_STATES, State
from leasewright.model.values import clip
from leasewright.store.db.transaction import Tx
from leasewright.store.views import concerns
from leasewright.store.views.concerns import EXPIRING, WORKER_KINDS, Concern, Kind

HOUR = 3600.0

_MENDS = {
    "approved": (Kind.REVIEW,),
    "task_resumed": (Kind.PAUSED_TASK, Kind.FAILURES),
    "budget_changed": (Kind.BATCH_BUDGET, Kind.ACCOUNT_BUDGET),
    "resumed": (Kind.CREDIT,),
    **dict.fromkeys(("retried", "replaced", "sent_again"), (Kind.FAILURES, Kind.BATCH_END)),
}
EVENTS = (*FINAL_STATES, *_MENDS, "in_doubt", "receipt", "out_of_credit", "question_asked")

# More of one kind at a time make one message together.
_MOST_APART = 3
# Past so many messages of one kind in that time, the next ones are gathered.
_BURST, _BURST_SECONDS = 5, 600.0
_FIRST_GAP = 60.0
_MOST_CAUSES = 20
_FAILURES_KEPT = 30 * 24 * HOUR
_WHY_LENGTH = 400


class _Rule(NamedTuple):
    gather: float = 0
    """It must have stood for so long. It may pass, or more of its kind may follow."""
    linger: float = 0
    """It comes and goes by itself, so only after so long an absence is it taken as mended."""
    longest_gap: float = HOUR
    """Between messages, if it keeps coming back."""


_RULES = dict.fromkeys(Kind, _Rule()) | {
    Kind.HELD_QUESTIONS: _Rule(longest_gap=120),
    Kind.QUESTIONS: _Rule(gather=3, longest_gap=900),
    Kind.DECISIONS: _Rule(gather=10),
    Kind.PROXY: _Rule(gather=10),
    Kind.REGION: _Rule(gather=10),
    Kind.NO_PROFILE: _Rule(gather=10),
    Kind.NOT_READY: _Rule(gather=300),
    Kind.NO_WORKER: _Rule(gather=600),
    Kind.DEAD_WORKER: _Rule(gather=60),
    Kind.SCHEDULE: _Rule(gather=600, linger=HOUR),
    Kind.BATCH_BUDGET: _Rule(linger=HOUR),
    Kind.ACCOUNT_BUDGET: _Rule(linger=HOUR),
    Kind.AGENT_BUDGET: _Rule(linger=HOUR),
    Kind.CREDIT: _Rule(linger=HOUR),
    Kind.BATCH_END: _Rule(linger=math.inf),
    Kind.FAILURES: _Rule(gather=15),
}


class Note(BaseModel):
    concern: Concern
    since: float | None = None
    """It has waited to be told since then."""
    told_at: float = 0
    told_last: float = 0
    """The concern's `last` at that time."""
    times: int = 0
    """How often it has been told lately, with no person mending it in between."""
    mended: bool = False
    gone_at: float | None = None
    """It has not been seen since."""


class Memory(BaseModel):
    notes: dict[str, Note] = Field(default_factory=dict)
    batches: set[str] = Field(default_factory=set)
    """These may have ended."""
    succeeded: dict[str, float] = Field(default_factory=dict)
    """When a job of each task last did, outside a batch."""
    sent: dict[Kind, list[float]] = Field(default_factory=dict)
    """The times of the latest messages."""


class Watch:
    """It changes the memory, within one transaction."""

    def __init__(self, tx: Tx, memory: Memory, kinds: Collection[Kind]) -> None:
        self._tx, self._now = tx, tx.now
        self._memory, self._notes = memory, memory.notes
        self._kinds = kinds
        self.over: set[str] = set()
        """The keys of the concerns that were found mended."""

    def hear(self, events: Sequence[Any]) -> None:
        failed = [each.job for each in events if each.kind == State.FAILED and not each.foreground]
        wanted = failed and Kind.FAILURES in self._kinds
        failures = concerns.failures(self._tx, failed) if wanted else {}
        awaited = [each.job for each in events if each.awaited and each.kind in FINAL_STATES[1:]]
        self._memory.batches |= concerns.batches_behind(self._tx, awaited)
        dry, mend = self._of(Kind.CREDIT), None
        for event in events:
            if event.batch and event.kind in (*FINAL_STATES, State.IN_DOUBT):
                self._memory.batches.add(event.batch)
            if event.kind in _MENDS:
                data = json.loads(event.data or "{}")
                # A retry of a whole batch is as many events that say the same.
                if mend != (mend := (event.kind, event.batch, event.task, event.account, data)):
                    self._mend(event, data)
            elif event.kind == State.FAILED and event.job in failures:
                self._fail(failures[event.job], event.at)
            elif event.kind == "out_of_credit":
                self._run_dry(event.account, json.loads(event.data)["unit"])
            elif event.kind in (State.SUCCEEDED, "receipt"):
                for note in dry:
                    note.mended |= _shows_credit(event, note)
                if event.task and not event.batch and event.kind == State.SUCCEEDED:
                    self._memory.succeeded[event.task] = event.at

    def look_at_expiring_questions(self) -> None:
        if Kind.SECRET_QUESTION in self._kinds:
            self._compare(EXPIRING, concerns.expiring_questions(self._tx))

    def look_at_all(self, kinds: Collection[Kind]) -> None:
        self.look_at_expiring_questions()
        names = self._memory.batches | {
            note.concern.name for note in self._of(Kind.BATCH_END) if note.since
        }
        self._memory.batches = set()
        ends = filter(None, (concerns.batch_end(self._tx, name) for name in sorted(names)))
        kept = concerns.kept_questions(self._tx) if Kind.QUESTIONS in kinds else ()
        found = [*concerns.standing(self._tx), *kept, *ends]
        self._compare({*kinds} - {*EXPIRING, Kind.FAILURES}, found)
        for key, note in list(self._notes.items()):
            span = _FAILURES_KEPT if note.concern.kind is Kind.FAILURES else HOUR
            if note.gone_at and not note.since and self._now - note.gone_at > span:
                del self._notes[key]

    def due(self, kinds: Collection[Kind], *, at_once: bool) -> list[list[Concern]]:
        """What is to be told now, message by message. With `at_once`, nothing is gathered."""
        messages = []
        for kind in (each for each in Kind if each in kinds):
            waiting = [note for note in self._of(kind) if note.since]
            if kind in WORKER_KINDS or not at_once:
                waiting = self._ripe(kind, waiting)
            if not waiting:
                continue
            found = [note.concern for note in waiting]
            for note in waiting:
                self._told(note)
            apart = len(found) <= _MOST_APART and (at_once or self._room(kind) >= len(found))
            new = [[each] for each in found] if apart else [found]
            times = [*self._memory.sent.get(kind, ()), *[self._now] * len(new)]
            self._memory.sent[kind] = times[-_BURST:]
            messages += new
        return messages

    def _of(self, kind: Kind) -> list[Note]:
        return [note for note in self._notes.values() if note.concern.kind is kind]

    def _room(self, kind: Kind) -> int:
        if kind is Kind.SECRET_QUESTION:
            return _BURST
        lately = (at > self._now - _BURST_SECONDS for at in self._memory.sent.get(kind, ()))
        return _BURST - sum(lately)

    def _ripe(self, kind: Kind, waiting: list[Note]) -> list[Note]:
        rule = _RULES[kind]

        def gap(times: int) -> float:
            return min(_FIRST_GAP * 2.0 ** min(times - 2, 20), rule.longest_gap) * (times > 1)

        free = [note for note in waiting if self._now >= note.told_at + gap(note.times)]
        ripe = [note for note in free if self._now >= (note.since or 0) + rule.gather]
        urgent = kind is Kind.HELD_QUESTIONS
        if not ripe or not (urgent or self._room(kind)):
            return []
        return ripe if kind in WORKER_KINDS else free

    def _told(self, note: Note) -> None:
        concern = note.concern
        note.times = note.times + 1 if self._now - note.told_at < 2 * HOUR else 1
        note.since, note.told_at, note.told_last = None, self._now, concern.last
        note.concern = replace(concern, why="", hint="")
        if concern.kind not in (Kind.BATCH_END, Kind.PAUSED_TASK):
            return
        # Those messages name the failures too.
        for other in self._of(Kind.FAILURES):
            its = other.concern
            ours = its.batch == concern.batch if concern.batch else {*its.ids} & {*concern.ids}
            if other.since and ours:
                self._told(other)

    def _compare(self, kinds: Collection[Kind], found: Iterable[Concern]) -> None:
        present: dict[str, Concern] = {}
        for concern in (each for each in found if each.kind in kinds):
            present.setdefault(concern.key, concern)
        for concern in present.values():
            self._raise(concern)
        for key, note in self._notes.items():
            if (kind := note.concern.kind) not in kinds or key in present:
                continue
            note.gone_at = note.gone_at or self._now
            # An account that has run dry is news even if others have taken its jobs.
            if kind is not Kind.CREDIT:
                note.since = None
            if not note.mended and self._now - note.gone_at >= _RULES[kind].linger:
                note.mended = True
                self.over.add(key)

    def _raise(self, concern: Concern) -> Note:
        concern = replace(concern, why=clip(concern.why, _WHY_LENGTH))
        note = self._notes.get(concern.key)
        if note is None:
            note = self._notes[concern.key] = Note(concern=concern)
        all_new = concern.first > note.told_last
        more = concern.last > note.told_last and self._now - note.told_at > HOUR
        came_back = note.mended and concern.kind is not Kind.BATCH_END
        if note.since or not note.told_at or came_back or all_new or more:
            note.concern, note.since = concern, note.since or self._now
        elif concern.task and concern.kind is Kind.CREDIT:
            note.concern = replace(concern, why="", hint="")
        note.mended, note.gone_at = False, None
        return note

    def _run_dry(self, account: str, unit: str) -> None:
        hint = f"Workers keep looking. To look at once: leasewright account resume {account}"
        self._raise(
            Concern(Kind.CREDIT, account, unit, f"account {account} is out of {unit}", hint)
        )

    def _fail(self, concern: Concern, at: float) -> None:
        end = self._notes.get(Concern(Kind.BATCH_END, concern.batch or "").key)
        if concern.name.startswith(AGENT_TAB) or (end and end.told_at >= at):
            return
        if concern.key not in self._notes:
            place = concern.batch, concern.task
            others = [n for n in self._of(Kind.FAILURES) if _place(n) == place and not n.mended]
            if len(others) >= _MOST_CAUSES:
                why = f"Various, such as: {concern.why}"
                concern = replace(concern, detail=concern.batch or "", why=why)
        if (note := self._notes.get(concern.key)) and note.since:
            concern = replace(note.concern, count=note.concern.count + 1)
        elif note and not concern.batch and (seen := note.gone_at or 0) < at - HOUR:
            note.mended |= self._memory.succeeded.get(concern.name, 0) > seen
        self._raise(concern).gone_at = at

    def _mend(self, event: Any, data: dict[str, Any]) -> None:
        """A person has done something about it, so they are told at once if it is back."""
        for kind in _MENDS[event.kind]:
            for note in self._of(kind):
                if note.told_at < event.at and _is_mended(note.concern, event, data):
                    note.since, note.mended, note.times = None, True, 0
                    if kind is not Kind.BATCH_END:
                        self.over.add(note.concern.key)


def _place(note: Note) -> tuple[str | None, str | None]:
    return note.concern.batch, note.concern.task


def _is_mended(concern: Concern, event: Any, data: dict[str, Any]) -> bool:
    if event.job is not None:
        return concern.batch == event.batch and concern.task in (None, event.task)
    names = {
        Kind.REVIEW: event.profile,
        Kind.BATCH_BUDGET: data.get("batch"),
        Kind.ACCOUNT_BUDGET: event.account,
        Kind.CREDIT: None if event.profile else event.account,
    }
    return bool(concern.name == names.get(concern.kind, data.get("task")))


def _shows_credit(event: Any, note: Note) -> bool:
    """Whether the site has taken such a job as it could not be paid for. Its tries do not count."""
    dry = note.concern
    same = event.unit == dry.detail if event.unit else event.task == dry.task
    later = not note.since and (event.began_at or 0) > note.told_at
    return bool(event.account == dry.name and same and later and (event.price or 0) >= dry.price)
