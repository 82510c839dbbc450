"""Cancels, retries or dismisses all the jobs that fit a filter."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from leasewright.client.jobs.filters import refuse_all, refuse_unknown
from leasewright.client.user import user_name
from leasewright.errors import Conflict, InvalidInput
from leasewright.model.quotes import Quote
from leasewright.model.records import FINAL_STATES, NEEDS_DECISION, OPEN_STATES, Cause, State
from leasewright.model.values import check_time, quoted
from leasewright.store.changes import decisions, dismissing, resubmitting
from leasewright.store.db import turns
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, job_rows, task_pauses
from leasewright.store.views import batch_views, job_views
from leasewright.store.views.job_views import Filter

_AT_A_TIME = 2_000


def cancel(db: Database, wanted: Filter, *, at_most: int | None = None) -> int:
    """Those that are unfinished. Returns how many."""
    return db.write(_cancel, _unfinished(db, wanted), at_most)


def _cancel(tx: Tx, wanted: Filter, at_most: int | None) -> int:
    """One transaction finds and cancels them, so none can submit or add follow-ups in between."""
    turns.take(tx)
    done = 0
    for part in _parts(_confirmed(job_views.ids(tx, wanted), at_most)):
        done += decisions.cancel(tx, part, OPEN_STATES)
        tx.flush()
    if wanted.get("state") is None and wanted.get("ids") is None:
        _keep_from_resuming(tx, wanted | {"unfinished": False, "state": State.FAILED})
    return done


def _keep_from_resuming(tx: Tx, failed: Filter) -> None:
    """Resuming a task retries the jobs whose failures paused it, but must not undo a cancel."""
    for task, pause in task_pauses.states(tx).items():
        if fitting := set(job_views.ids(tx, failed | {"ids": pause.failed_jobs})):
            rest = [id for id in pause.failed_jobs if id not in fitting]
            task_pauses.change(tx, task, jobs=json.dumps(rest))


def to_cancel(db: Database, wanted: Filter) -> list[int]:
    return db.read(job_views.ids, _unfinished(db, wanted))


def _unfinished(db: Database, wanted: Filter) -> Filter:
    _check(db, wanted)
    if (state := wanted.get("state")) in FINAL_STATES:
        raise InvalidInput(f"A job that has {state} is final, and cannot be cancelled.")
    return wanted | {"unfinished": True}


def retry(
    db: Database,
    wanted: Filter,
    *,
    trace: bool = False,
    cause: str | None = None,
    at_most: int | None = None,
    resubmit: bool | Quote = False,
) -> int:
    """Those that failed, unless the filter names another state. Returns how many."""
    resubmit = check_resubmit(resubmit)
    ids = _confirmed(to_retry(db, wanted, cause), at_most)
    if ids and (batch := wanted.get("batch")) is not None:
        db.write(batches.restart_clock, str(batch))
    only = _retried_states(wanted)
    how: dict[str, Any] = {"trace": trace, "resubmit": resubmit}
    return sum(db.write_and_yield(decisions.retry, part, only, **how) for part in _parts(ids))


def quote(db: Database, wanted: Filter, cause: str | None = None) -> Quote:
    """For the jobs that `retry` with `resubmit` would pay for again."""
    return db.read_indexed(resubmitting.quote, to_retry(db, wanted, cause))


def check_resubmit(resubmit: object) -> bool | Quote:
    if not isinstance(resubmit, bool | Quote):
        raise InvalidInput(f"resubmit must be true, false or a quote, not {quoted(resubmit)}.")
    return resubmit


def to_retry(db: Database, wanted: Filter, cause: str | None = None) -> list[int]:
    """`cause` is that of one of the problems of the filter's batch."""
    _check(db, wanted)
    each = (wanted | {"state": state} for state in _retried_states(wanted))
    ids = {id for one in each for id in db.read(job_views.ids, one)}
    ids.difference_update(db.read(job_rows.replacements, ids))
    if cause is not None:
        if (batch := wanted.get("batch")) is None:
            raise InvalidInput("A cause is one of a batch's problems. Name the batch too.")
        ids.intersection_update(db.read(batch_views.failed_of, str(batch), cause))
    elif wanted.get("ids") is None and wanted.get("reason") is None:
        # Such a follow-up would run without its key or a wait, so a person must ask for it by name.
        refused = wanted | {"state": State.FAILED, "reason": Cause.REFUSED}
        ids.difference_update(db.read(job_views.ids, refused))
    return sorted(ids)


def _retried_states(wanted: Filter) -> list[State]:
    if wanted.get("state") is None and wanted.get("ids") is not None:
        return [State.FAILED, State.CANCELLED]
    usual = State.IN_DOUBT if wanted.get("reason") == NEEDS_DECISION else State.FAILED
    state = State(wanted.get("state") or usual)
    if state not in decisions.RETRIABLE:
        raise InvalidInput(
            f"A {state} job cannot be retried. Use one of: {', '.join(decisions.RETRIABLE)}."
        )
    return [state]


def dismiss(
    db: Database,
    wanted: Filter,
    failed_after: datetime | str | None,
    failed_by: datetime | str | None,
    *,
    at_most: int | None = None,
) -> int:
    """Those that failed in that time. Returns how many."""
    after, by = time_or_none("failed_after", failed_after), time_or_none("failed_by", failed_by)
    ids = _confirmed(to_dismiss(db, wanted, after, by), at_most)
    how = user_name(), by, [State.FAILED]
    return sum(db.write_and_yield(dismissing.dismiss, part, *how) for part in _parts(ids))


def to_dismiss(db: Database, wanted: Filter, after: float | None, by: float | None) -> list[int]:
    _check(db, wanted)
    if (state := wanted.get("state")) not in (None, State.FAILED):
        raise InvalidInput(f"Only a failed job can be dismissed, and not one that is {state}.")
    failed = _parts(db.read(job_views.ids, wanted | {"state": State.FAILED}))
    return sorted(
        id for part in failed for id in db.read_indexed(dismissing.among, part, after, by)
    )


def time_or_none(name: str, given: datetime | str | None) -> float | None:
    return None if given is None else check_time(name, given)


def _confirmed(ids: list[int], at_most: int | None) -> list[int]:
    if at_most is not None and len(ids) > at_most:
        raise Conflict(
            f"By now {len(ids):,} jobs fit, and only {at_most:,} were confirmed. "
            "Nothing was changed. Try again."
        )
    return ids


def _check(db: Database, wanted: Filter) -> None:
    refuse_all(wanted)
    db.read(refuse_unknown, wanted)


def _parts(ids: list[int]) -> Iterator[list[int]]:
    return (ids[start : start + _AT_A_TIME] for start in range(0, len(ids), _AT_A_TIME))
