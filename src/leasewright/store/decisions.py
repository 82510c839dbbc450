"""What a person may decide about jobs: cancel, retry and resolve."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Row, select, update

from leasewright.errors import Conflict
from leasewright.model.records import FINAL_STATES, State
from leasewright.store import endings, sql, standings
from leasewright.store.job_views import no_job
from leasewright.store.schema import jobs
from leasewright.store.transaction import CHUNK, Tx

_LOCK = (
    select(jobs)
    .where(sql.among(jobs.c.id, "ids"))
    .order_by(jobs.c.id)
    .with_for_update(key_share=True)
)
_FRESH_START = {"failures": 0, "interruptions": 0}


def _lock(tx: Tx, ids: Sequence[int]) -> Sequence[Row[Any]]:
    rows = tx.all(_LOCK, ids=sql.pack_each(ids))
    if missing := set(ids) - {row.id for row in rows}:
        raise no_job(min(missing))
    tx.notify()
    return rows


def _apply(tx: Tx, changed: Iterable[dict[str, Any]]) -> None:
    """Each has a job's id and new columns. Heartbeats may be waiting, so use few statements."""
    alike: dict[tuple[str, ...], list[Any]] = {}
    for columns in changed:
        alike.setdefault(tuple(columns), []).append(list(columns.values()))
    for names, values in alike.items():
        new = sql.rows("changed", **{name: jobs.c[name].type for name in names})
        statement = update(jobs).where(sql.looked_up(jobs.c.id, new.c.id))
        statement = statement.values({name: new.c[name] for name in names if name != "id"})
        for start in range(0, len(values), CHUNK):
            tx.run(statement, changed=sql.pack(values[start : start + CHUNK]))


def cancel(tx: Tx, ids: Sequence[int]) -> None:
    changed: list[dict[str, Any]] = []
    for job in _lock(tx, ids):
        if job.state in (State.SUCCEEDED, State.FAILED):
            raise Conflict(f"Job {job.id} cannot be cancelled: it has already {job.state}.")
        if job.state == State.RUNNING:
            changed.append({"id": job.id, "cancel_requested": True})
            tx.emit("cancel_requested", job.id)
        elif job.state != State.CANCELLED:
            rest = endings.resting_place(job, job.intent_at, job.receipt)
            changed.append({"id": job.id} | rest | endings.final(tx, State.CANCELLED))
            tx.emit("cancelled", job.id)
    _apply(tx, changed)


def retry(tx: Tx, ids: Sequence[int]) -> None:
    """Start again from what is stored: with a receipt, poll; with an intent alone, recover."""
    locked, changed = _lock(tx, ids), []
    profiles = standings.named(tx, {job.profile for job in locked if job.profile})
    for job in locked:
        if job.state not in (State.FAILED, State.CANCELLED, State.IN_DOUBT):
            raise Conflict(
                f"Job {job.id} cannot be retried: its state is {job.state}. "
                "Only a job that failed, was cancelled or is in doubt can be."
            )
        _refuse_pruned(job)
        changes = endings.resting_place(job, job.intent_at, job.receipt)
        changes |= _FRESH_START
        in_doubt = changes["state"] == State.IN_DOUBT
        changes |= endings.due(tx, (job.settle_until if in_doubt else job.run_at) or 0)
        if job.receipt is not None:
            changes |= {"polling_since": tx.now, "attempts": job.attempts + 1}
        # The profile may have moved to another account while the job was final.
        if profile := profiles.get(changes["profile"]):
            changes["account"] = profile.account
        changed.append({"id": job.id} | changes)
        tx.emit("retried", job.id)
    _apply(tx, changed)


def resolve(tx: Tx, id: int, receipt: str | None) -> None:
    """Settle a doubt with the receipt (JSON text), or with None for "not submitted"."""
    (job,) = _lock(tx, [id])
    _refuse_pruned(job)
    if job.intent_at is None or job.receipt is not None:
        raise Conflict(f"Job {id} is not in doubt: its state is {job.state}. Nothing was changed.")
    if job.state == State.RUNNING:
        raise Conflict(f"Job {id} is in its {job.phase} phase right now. Look again in a moment.")
    intent_at = None if receipt is None else job.intent_at
    changes = endings.resting_place(job, intent_at, receipt) | _FRESH_START
    if receipt is not None:
        changes |= {
            "receipt": receipt,
            "submitted_at": job.intent_at,
            "polling_since": tx.now,
            "attempts": max(job.attempts, 1),
        }
    if job.state in FINAL_STATES:
        changes |= endings.final(tx, State(job.state))
    else:
        changes |= endings.due(tx, tx.now)
    _apply(tx, [{"id": id} | changes])
    tx.emit("resolved", id, submitted=receipt is not None)


def _refuse_pruned(job: Row[Any]) -> None:
    if job.pruned:
        raise Conflict(f"Job {job.id} was pruned, and only its key remains. Enqueue a new job.")
