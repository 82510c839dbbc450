"""The last tick of each schedule. Moving it and enqueueing its jobs is one commit."""

import dataclasses
from collections.abc import Sequence

from sqlalchemy import select, update

from leasewright.model import routes
from leasewright.model.work import Batch
from leasewright.store import enqueue, standings
from leasewright.store.schema import schedules
from leasewright.store.transaction import Tx


def last_tick(tx: Tx, name: str) -> float:
    """A schedule that is new starts from now."""
    tx.run(tx.upsert(schedules).on_conflict_do_nothing(), name=name, last_tick=tx.now)
    return float(tx.scalar(select(schedules.c.last_tick).where(schedules.c.name == name)))


def fire(
    tx: Tx, name: str, seen: float, last: float, due: Sequence[float], one: Batch
) -> int | None:
    """Enqueue a copy of the one job for each tick and profile, and return how many.

    None means that another worker has moved the schedule on from `seen`.
    """
    unmoved = update(schedules).where(schedules.c.name == name, schedules.c.last_tick == seen)
    if not tx.run(unmoved.values(last_tick=last)).rowcount:
        return None
    (job,) = one.jobs
    names = sorted(profile.name for profile in standings.serving(tx, [job.route]))
    jobs = [
        dataclasses.replace(job, route=routes.route(routes.PROFILE, profile), run_at=tick)
        for tick in due
        for profile in names
    ]
    return len(enqueue.insert(tx, dataclasses.replace(one, jobs=jobs)))
