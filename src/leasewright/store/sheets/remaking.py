"""Has a row that has ended made again, for the price that a person has seen.

A row's own job that failed or was cancelled is sent again as `mending` does it. Any other gives its
place to a new job, and keeps its answer and files. Another row that has that job goes on having it.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Row, func, select, update

from leasewright.errors import Conflict, NotFound
from leasewright.model import funds, money, quotes, routes
from leasewright.model.money import CREDITS, Price
from leasewright.model.quotes import RowQuote
from leasewright.model.records import FINAL_STATES, REPLACED, State
from leasewright.model.work import NewJob, NewJobs, as_stored, stored_digests
from leasewright.store import scope
from leasewright.store.changes import decisions, mending
from leasewright.store.db import schema, sql, turns
from leasewright.store.db.schema import batch_rows, events, jobs, submissions, tasks
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, enqueue, job_rows
from leasewright.store.money import purses

_OUTLINE = select(
    *jobs.c["id", "parent", "replaced_by", "state", "finished_at", "intent_at", "receipt"],
    jobs.c.restored,
)


class _Work(NamedTuple):
    batch: str
    row: int
    job: Row[Any]
    followups: list[Row[Any]]

    @property
    def is_own(self) -> bool:
        """Otherwise the row got its job from elsewhere, by a key or by `--skip-sent`."""
        return (self.job.batch, self.job.row) == (self.batch, self.row)


def quote(tx: Tx, batch: str, row: int) -> RowQuote:
    return _quote(tx, _work(tx, batches.one(tx, batch).name, row))


def make_again(tx: Tx, batch: str, row: int, quoted: str) -> int:
    """Whoever comes with a quote that has been used gets the job that came of it."""
    batch = batches.lock(tx, batches.one(tx, batch).name).name
    turns.take(tx)
    if earlier := _made_for(tx, batch, row, quoted):
        return earlier
    work = _work(tx, batch, row)
    if _quote(tx, work).id != quoted:
        raise Conflict(
            f"Nothing was paid for: row {row} or its price has changed since it was shown. "
            "Look at it again."
        )
    (old,) = decisions.lock(tx, [work.job.id])
    job = _request(tx, old)
    if work.is_own and old.state != State.SUCCEEDED:
        version = mending.standing(tx, old.id).version
        request = mending.Request(job, job, [], quoted, version, pay_again=True)
        return mending.send_again(tx, old.id, request).id
    new = _supersede(tx, work, job)
    way = mending.Way.REPLACE if work.is_own else mending.Way.COPY
    tx.emit(mending.EVENT, old.id, way=way.value, as_job=new, request=quoted)
    return new


def _stored_row(tx: Tx, batch: str, row: int) -> Row[Any]:
    its = batch_rows.c.batch == batch, batch_rows.c.row == row
    found: Row[Any] | None = tx.first(select(*batch_rows.c["job", "shared_job"]).where(*its))
    if found is None:
        raise batches.no_row(batch, row)
    return found


def _work(tx: Tx, batch: str, row: int) -> _Work:
    id = _stored_row(tx, batch, row).job
    job = tx.first(select(jobs).where(jobs.c.id == id))
    if job is None or job.pruned or not scope.has_job(tx, job):
        raise NotFound(f"Row {row} cannot be made again: its job {id} was pruned.")
    family = sorted(tx.all(job_rows.of_row(_OUTLINE, batch, row)), key=lambda each: each.id)
    others = {id, *job_rows.superseded(family)}
    return _Work(batch, row, job, [each for each in family if each.id not in others])


def _made_for(tx: Tx, batch: str, row: int, quoted: str) -> int | None:
    family = tx.all(job_rows.of_row(select(jobs.c.id), batch, row))
    ids = [_stored_row(tx, batch, row).shared_job or 0, *(id for (id,) in family)]
    sent = select(events.c.data).where(
        sql.among(events.c.job, "ids"), events.c.kind == mending.EVENT
    )
    said = (json.loads(data) for (data,) in tx.all(sent, ids=sql.pack_each(ids)))
    return next((each["as_job"] for each in said if each["request"] == quoted), None)


def _quote(tx: Tx, work: _Work) -> RowQuote:
    job = work.job
    if why := _objection(tx, work):
        raise Conflict(f"Row {work.row} cannot be made again: {why}.")
    enqueue.check_routes(tx, [NewJob(job.task, "{}", {}, job.target)])
    price, own = _price(tx, job), purses.read(tx, [funds.of_batch(work.batch)]).values()
    left = {p.unit: max(p.budget - p.counted, 0) for p in own if p.budget is not None}
    ends = [(each.id, each.finished_at) for each in (job, *work.followups)]
    facts = work.batch, work.row, ends, job.args, job.files, job.refs, job.target, price
    return RowQuote(
        **asdict(quotes.quote([price], [], left)),
        id=hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16],
        followups=len(work.followups),
        followup_cost=_spent_on(tx, work.followups),
    )


def _objection(tx: Tx, work: _Work) -> str | None:
    for job in (work.job, *work.followups):
        ended = job.state in FINAL_STATES
        unsettled = job.receipt is None and (job.intent_at is not None or job.restored)
        if job.state == State.IN_DOUBT or (ended and unsettled and job.state != State.SUCCEEDED):
            return f"job {job.id} may have been submitted, and must be resolved first"
        if not ended:
            return f"job {job.id} has not ended"
    link = schema.dependencies.c
    waits = select(jobs.c.finished_at).where(jobs.c.id == link.job).scalar_subquery().is_(None)
    awaited = select(link.upstream).where(sql.among(link.upstream, "ids"), ~link.met, waits)
    if id := tx.scalar(awaited.limit(1), ids=sql.pack_each(_ended_badly(work.followups))):
        return f"other jobs wait for its job {id}. Retry that job, or cancel them"
    return None


def _ended_badly(followups: Sequence[Row[Any]]) -> list[int]:
    return [job.id for job in followups if job.state != State.SUCCEEDED]


def _price(tx: Tx, job: Row[Any]) -> Price | None:
    """Where it depends on the arguments, it is what the same ones came to before."""
    task = tx.first(select(*tasks.c["unit", "price"]).where(tasks.c.name == job.task))
    if task is None:
        return Price(CREDITS, None)
    if task.unit is None:
        return None
    return Price(
        task.unit, job.price if task.price is None and job.unit == task.unit else task.price
    )


def _spent_on(tx: Tx, followups: Sequence[Row[Any]]) -> dict[str, Decimal]:
    theirs = sql.among(submissions.c.job, "ids"), submissions.c.unit.is_not(None)
    query = select(submissions.c.unit, func.sum(submissions.c.cost)).where(*theirs)
    ids = sql.pack_each(job.id for job in followups)
    sums = tx.all(query.group_by(submissions.c.unit), ids=ids)
    return {unit: money.exact(int(amount)) for unit, amount in sorted(sums) if amount}


def _request(tx: Tx, job: Row[Any]) -> NewJob:
    return as_stored(job, tx.cipher, dependencies.upstream_of(tx, [job.id]).get(job.id, ()))


def _supersede(tx: Tx, work: _Work, job: NewJob) -> int:
    old, own = work.job, work.is_own
    if own:
        job_rows.change(tx, [{"id": old.id, "key": None}])
    # Once it has started, its arguments have all that it took from the jobs before it.
    after = job.after if old.unmet or old.refs else ()
    trial = own and routes.terms_of(old.lane).trial
    key = job.key if own else None
    job = replace(job, batch=work.batch, row=work.row, trial=trial, after=after, key=key)
    digests: dict[Any, Any] = stored_digests(job)
    ((new, _),) = enqueue.insert(tx, NewJobs([job], digests, {file: file for file in digests}))

    changed = [{"id": new, "fingerprint": old.fingerprint, "edited": old.edited}]
    if own:
        changed += [{"id": new, "parent": old.parent}, {"id": old.id, "replaced_by": new}]
    # Or a retry of the batch would pay for a step of the result that was rejected.
    closed = {"replaced_by": new, "reason": REPLACED, "key": None}
    job_rows.change(tx, [*changed, *({"id": id} | closed for id in _ended_badly(work.followups))])
    its = batch_rows.c.batch == work.batch, batch_rows.c.row == work.row
    tx.run(update(batch_rows).where(*its), job=new, **({} if own else {"shared_job": old.id}))
    return new
