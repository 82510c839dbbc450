"""Says what it would cost to submit failed jobs again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sqlalchemy import select

from leasewright.errors import NotFound
from leasewright.model import funds, quotes
from leasewright.model.money import Price
from leasewright.model.quotes import Quote
from leasewright.model.values import moment
from leasewright.store import scope
from leasewright.store.changes import decisions
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import batches
from leasewright.store.money import purses

_JOBS = select(jobs).where(sql.among(jobs.c.id, "ids"), ~jobs.c.pruned).order_by(jobs.c.id)


def quote(tx: Tx, ids: Sequence[int]) -> Quote:
    """For those of the jobs that a retry with `resubmit` would pay for again."""
    described = purses.prices(tx)
    again: list[int] = []
    ends = []
    prices: list[Price | None] = []
    names: set[str | None] = set()
    for start in range(0, len(ids), CHUNK):
        page = tx.all(_JOBS.where(scope.jobs(tx)), ids=sql.pack_each(ids[start : start + CHUNK]))
        page = [
            job for job in page if decisions.may_resubmit(job) and scope.has_route(tx, job.target)
        ]
        for job in scope.restartable(tx, page, strict=False):
            price = described.get(job.task)
            if price and price.amount is None and job.unit == price.unit:
                price = Price(price.unit, job.price)
            again.append(job.id)
            ends.append(moment(job.finished_at))
            prices.append(price)
            names.add(job.batch)
    left: dict[str, int] = {}
    if len(names) == 1 and (name := names.pop()):
        # A token may see a job and not its batch.
        with suppress(NotFound):
            own = purses.read(tx, [funds.of_batch(batches.one(tx, name).name)]).values()
            left = {p.unit: max(p.budget - p.counted, 0) for p in own if p.budget is not None}
    return replace(quotes.quote(prices, again, left), last_failed_at=max(ends, default=None))
