"""Checks the event history against the guarantees.

Pruning removes a job's events together, and other events oldest first. So a history may lack the
start of a lease or of a lock, and never has the start without the end that followed.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from typing import Any

from leasewright.model.record_marks import shows
from leasewright.model.records import Phase
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.views import history
from leasewright.store.views.history import Entry
from leasewright.upkeep import audit_spending

_EVERY_LOCK = "*"
_LEASE_ENDS = ("lease_released", "lease_lost")
_PUT_BACK = ("requeued", "waiting", "in_doubt", "failed", "cancelled", "needs_review")
_SUBMISSION_KINDS = ("intent", "intent_cleared", "receipt", "resolved", "resubmitted")
_UNLOCKED_PHASES = (Phase.POLL, Phase.COLLECT)


class BreachKind(StrEnum):
    """This says which rule a `Breach` broke."""

    OVERLAPPING_LEASES = "overlapping_leases"
    STALE_WRITE = "stale_write"
    OVERLAPPING_LOCKS = "overlapping_locks"
    POLL_IN_LOCK = "poll_in_lock"
    SECOND_SUBMIT = "second_submit"
    SHARED_RECEIPT = "shared_receipt"
    OVER_BUDGET = "over_budget"
    WRONG_SPENT = "wrong_spent"


@shows("kind", "message")
@dataclass(frozen=True, slots=True, kw_only=True)
class Breach:
    """This is one place in the history at which a guarantee did not hold."""

    kind: BreachKind
    message: str
    events: tuple[int, ...]
    """The ids of the events that show it, oldest first. A wrong sum has none."""


@shows("events", counted=["breaches"])
@dataclass(frozen=True, slots=True, kw_only=True)
class AuditReport:
    """This is what `audit` found. With no `breaches`, the history keeps the guarantees."""

    events: int
    """How many events were checked."""
    breaches: list[Breach]


def audit(db: Database) -> AuditReport:
    """Read the whole history. It is safe while workers run."""
    return db.read(_audit)


def _audit(tx: Tx) -> AuditReport:
    checked = history.size(tx)
    found: list[Breach] = []
    for _, entries in groupby(history.by_account(tx), lambda entry: entry.account):
        found += _check_account(entries)
    for _, entries in groupby(history.by_job(tx, _SUBMISSION_KINDS), lambda entry: entry.job):
        found += _check_submissions(entries)
    found += map(_shared_receipt, history.shared_receipts(tx))
    for kind, findings in (
        (BreachKind.OVER_BUDGET, audit_spending.over_budget(tx)),
        (BreachKind.WRONG_SPENT, audit_spending.wrong_sums(tx)),
    ):
        found += (Breach(kind=kind, message=text, events=ids) for text, ids in findings)
    return AuditReport(events=checked, breaches=sorted(found, key=lambda each: each.events[-1:]))


def _check_account(entries: Iterable[Entry]) -> Iterator[Breach]:
    # The newest lease's first event that is left, or its end.
    lease: Entry | None = None
    locks: dict[tuple[str, int | None], Entry] = {}
    # A lost lease puts its jobs back just before its own end, and their locks die with it.
    unless_lost: list[Breach] = []
    for entry in entries:
        if entry.kind == "write_refused":
            continue
        if entry.kind == "lease_lost":
            unless_lost.clear()
        elif entry.kind not in _PUT_BACK:
            yield from unless_lost
            unless_lost.clear()
        if lease is None or entry.token > lease.token or entry.kind == "lease_acquired":
            if lease and (lease.kind == "lease_acquired" or entry.token <= lease.token):
                yield _overlapping_leases(lease, entry)
            lease, locks = entry, {}
        elif entry.token < lease.token or lease.kind in _LEASE_ENDS:
            yield _stale_write(lease, entry)
            continue
        if entry.kind in _LEASE_ENDS:
            lease = entry
        if entry.kind == "waiting":
            unless_lost += _check_locks(locks, entry)
        else:
            yield from _check_locks(locks, entry)
    yield from unless_lost


def _check_locks(locks: dict[tuple[str, int | None], Entry], entry: Entry) -> Iterator[Breach]:
    if entry.kind == "lock_acquired":
        name = _data(entry)["lock"]
        for (held, _), other in locks.items():
            if name == held or _EVERY_LOCK in (name, held):
                message = (
                    f"On account {entry.account}, {_who(entry)} took {_lock(name)} "
                    f"while {_who(other)} held {_lock(held)}."
                )
                yield _breach(BreachKind.OVERLAPPING_LOCKS, message, other, entry)
        locks[name, entry.job] = entry
    elif entry.kind == "lock_released":
        locks.pop((_data(entry)["lock"], entry.job), None)
    elif locks and (activity := _slow_activity(entry)):
        for (held, job), taken in locks.items():
            if job == entry.job:
                message = f"Job {job} began to {activity} while it held {_lock(held)}."
                yield _breach(BreachKind.POLL_IN_LOCK, message, taken, entry)


def _slow_activity(entry: Entry) -> str | None:
    if entry.kind in ("phase", "claimed") and (phase := _data(entry)["phase"]) in _UNLOCKED_PHASES:
        return str(phase)
    return {"download": "download", "waiting": "wait for its result"}.get(entry.kind)


def _check_submissions(entries: Iterable[Entry]) -> Iterator[Breach]:
    intent: Entry | None = None
    receipt: Entry | None = None
    for entry in entries:
        if entry.kind == "intent":
            if earlier := receipt or intent:
                what = "it had a receipt" if receipt else "its earlier intent was never cleared"
                message = f"Job {entry.job} began to submit again, though {what}."
                yield _breach(BreachKind.SECOND_SUBMIT, message, earlier, entry)
            intent = entry
        elif entry.kind == "resubmitted":
            # What is in doubt has not ended, so nothing excuses another.
            intent, receipt = None if receipt else intent, None
        elif entry.kind == "receipt" or _data(entry).get("submitted"):
            receipt = entry
        elif _data(entry).get("replaced") and receipt and receipt.kind == "resolved":
            # A person has taken back a receipt for which there was only a person's word.
            intent = receipt = None
        else:
            intent = None


def _shared_receipt(found: tuple[Entry, int]) -> Breach:
    entry, other = found
    got = "was given" if entry.kind == "resolved" else "recovered"
    whose = "its earlier submission" if other == entry.job else f"job {other}"
    message = f"Job {entry.job} {got} the receipt of {whose}, so one of them is wrong."
    return _breach(BreachKind.SHARED_RECEIPT, message, entry)


def _overlapping_leases(first: Entry, second: Entry) -> Breach:
    used = second.token <= first.token
    message = (
        f"{second.holder_name} took account {second.account} with token {second.token} "
        f"{'after' if used else 'while'} {first.holder_name} held it with token {first.token}."
    )
    return _breach(BreachKind.OVERLAPPING_LEASES, message, first, second)


def _stale_write(lease: Entry, entry: Entry) -> Breach:
    message = (
        f"The store accepted a write ({entry.kind}) from {entry.holder_name} on account "
        f"{entry.account} after its lease with token {entry.token} had ended."
    )
    return _breach(BreachKind.STALE_WRITE, message, lease, entry)


def _breach(kind: BreachKind, message: str, *entries: Entry) -> Breach:
    return Breach(kind=kind, message=message, events=tuple(entry.id for entry in entries))


def _data(entry: Entry) -> Any:
    return json.loads(entry.data or "{}")


def _who(entry: Entry) -> str:
    return "a hook" if entry.job is None else f"job {entry.job}"


def _lock(name: str) -> str:
    return "every lock" if name == _EVERY_LOCK else f"the lock {name}"
