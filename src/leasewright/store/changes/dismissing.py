"""Takes a failure off what needs a person. Nothing else about its job changes."""

from collections.abc import Collection, Sequence

from sqlalchemy import select

from leasewright.errors import Conflict
from leasewright.model.records import State
from leasewright.model.values import moment
from leasewright.store.changes import decisions
from leasewright.store.db import sql
from leasewright.store.db.schema import UNDISMISSED_FAILURE, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import job_rows


def dismiss(
    tx: Tx, ids: Sequence[int], user: str, failed_by: float | None, only: Collection[State] = ()
) -> int:
    """With `only`, a job that cannot be dismissed is passed over. A token's name replaces `user`.

    A failure later than `failed_by` is one that the person has not seen.
    """
    changed = []
    for job in decisions.lock(tx, ids, only):
        if job.state != State.FAILED:
            raise Conflict(
                f"Job {job.id} cannot be dismissed: its state is {job.state}. "
                "Only a job that has failed can be."
            )
        if _is_later(job.finished_at, failed_by):
            if not only:
                raise Conflict(f"Job {job.id} has failed since then, and was not dismissed.")
        elif not job.dismissed:
            changed.append({"id": job.id, "dismissed": True})
            tx.emit("dismissed", job.id, by=tx.actor or user)
    job_rows.change(tx, changed)
    return len(changed)


def among(
    tx: Tx, ids: Sequence[int], failed_after: float | None, failed_by: float | None
) -> list[int]:
    """Those of these failed jobs that failed in that time, and have yet to be dismissed."""
    query = select(jobs.c.id, jobs.c.finished_at).where(
        sql.among(jobs.c.id, "ids"), UNDISMISSED_FAILURE
    )
    return [
        id
        for id, at in tx.all(query, ids=sql.pack_each(ids))
        if (failed_after is None or _is_later(at, failed_after)) and not _is_later(at, failed_by)
    ]


def _is_later(at: float, than: float | None) -> bool:
    # A job's record has its time rounded, and that is the time that callers give.
    return than is not None and moment(at) > moment(than)
