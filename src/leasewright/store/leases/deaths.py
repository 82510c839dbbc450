"""What is kept of a worker that falls silent. One that stops deletes its row, and leaves nothing.

A silent worker may only be frozen, and nothing tells it from a live one between two heartbeats. So
what is noted on its row counts only until it is next heard from.
"""

import json
from collections.abc import Collection
from typing import Any

from sqlalchemy import Row, select, update

from leasewright.errors import Conflict, NotFound
from leasewright.model.records import AGENT_TAB, State
from leasewright.model.values import quoted
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, workers
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import renewal_notes

NOT_DISMISSED = workers.c.task_flags.is_not(None) & (
    workers.c.dismissed_at.is_(None) | (workers.c.dismissed_at < workers.c.seen_at)
)
# Waiting for another worker's row would break the order of locks, and one that is locked is in use.
_UNLESS_IN_USE = select(workers).where(NOT_DISMISSED).with_for_update(skip_locked=True)


def tasks_of(worker: Row[Any]) -> list[str]:
    return sorted(name for name in json.loads(worker.task_flags) if not name.startswith(AGENT_TAB))


def losses_of(worker: Row[Any]) -> dict[str, list[int]]:
    """By profile, the jobs that were running under the leases that have expired in its silence."""
    since, lost = json.loads(worker.lost or "[null, {}]")
    return lost if since == worker.seen_at else {}


def running_on(tx: Tx, account: Row[Any]) -> list[int]:
    held = jobs.c.account + "" == account.name, jobs.c.token == account.token
    query = select(jobs.c.id).where(jobs.c.state == State.RUNNING.value, *held)
    return [*tx.run(query).scalars()]


def note_loss(tx: Tx, account: Row[Any]) -> None:
    """Call it before an expired lease is ended, which leaves no trace of what its holder had."""
    if worker := tx.first(_UNLESS_IN_USE.where(workers.c.id == account.holder)):
        lost = losses_of(worker) | {account.leased_profile: running_on(tx, account)}
        its = update(workers).where(workers.c.id == worker.id)
        tx.run(its, lost=json.dumps([worker.seen_at, lost]))


def replace(tx: Tx, new: str, tasks: Collection[str]) -> None:
    """A worker that starts takes the place of any silent one whose name or whose tasks it has."""
    name = tx.scalar(select(workers.c.name).where(workers.c.id == new))
    others = tx.all(_UNLESS_IN_USE.where(workers.c.id != new))
    _dismiss(tx, [each for each in others if each.name == name or {*tasks_of(each)} <= {*tasks}])


def dismiss(tx: Tx, name_or_id: str, user: str) -> None:
    renewal_notes.enter(tx)
    named = (workers.c.name == name_or_id) | (workers.c.id == name_or_id)
    if not (found := tx.all(select(workers).where(named, workers.c.task_flags.is_not(None)))):
        raise NotFound(
            f"There is no worker {quoted(name_or_id)}.", hint="See them with: leasewright status"
        )
    if all(each.expires_at > tx.now for each in found):
        raise Conflict(f"Worker {found[0].name} is alive. Only a dead one can be dismissed.")
    dead = tx.all(_UNLESS_IN_USE.where(named, workers.c.expires_at <= tx.now))
    _dismiss(tx, dead)
    for each in dead:
        tx.emit("worker_dismissed", name=each.name, by=tx.actor or user)


def _dismiss(tx: Tx, found: Collection[Row[Any]]) -> None:
    if found:
        theirs = update(workers).where(sql.among(workers.c.id, "ids"))
        tx.run(theirs.values(dismissed_at=tx.now), ids=sql.pack_each(each.id for each in found))
