"""Finds the new jobs that would wait for ever: for what does not exist, or for themselves."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Select, func, or_, select

from leasewright.errors import InvalidInput, LeasewrightError, NotFound, placed
from leasewright.model.records import State
from leasewright.model.work import NewJob
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import HAS_UNMET, Id, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, job_rows

_ADVISORY_LOCK = 0x6261746368
_GIVEN = select(sql.rows("ids", id=Id))
_FOUND = select(*jobs.c["id", "state", "pruned", "route", "target"]).where(
    sql.among(jobs.c.id, "ids")
)
_UNSUCCEEDED = jobs.c.state != State.SUCCEEDED.value


class Judge:
    """It is asked about each of the new jobs in turn. One that it accepts counts from then on."""

    def __init__(self, tx: Tx, new: Sequence[NewJob]) -> None:
        self._any_waits = any(job.after or job.after_batch for job in new)
        if not self._any_waits:
            return
        ids = {each for job in new for each in job.after if isinstance(each, int)}
        # To wait for a job that was replaced is to wait for the one in its place.
        replaced = job_rows.replacements(tx, ids)
        rows = tx.all(_FOUND.where(scope.jobs(tx)), ids=sql.pack_each({*ids, *replaced.values()}))
        for row in rows:
            # What it will give is not yet the token's, and may never be.
            if row.state != State.SUCCEEDED:
                scope.refuse_leaving(tx, row)
        usable = {row.id for row in rows if dependencies.can_succeed(row)}
        self._usable = {row.id for row in rows if replaced.get(row.id, row.id) in usable}
        awaited = {job.after_batch for job in new if job.after_batch}
        self._named = set(batches.spellings(tx, awaited))
        # Only a job of a batch can close a circle.
        self._graph = _Graph(tx, ids if any(job.batch for job in new) else ())
        # The batches that each accepted follow-up waits for, itself or through other jobs.
        self._awaited_by: dict[Any, set[str]] = {}

    def refusal(self, job: NewJob) -> LeasewrightError | None:
        try:
            if self._any_waits:
                self._accept(job)
        except (InvalidInput, NotFound) as error:
            return placed(job.source, error)
        return None

    def _accept(self, job: NewJob) -> None:
        own, after = (name and name.casefold() for name in (job.batch, job.after_batch))
        ids = frozenset(each for each in job.after if isinstance(each, int))
        awaited = self._graph.awaited_by(ids)
        for each in job.after:
            if isinstance(each, int) and each not in self._usable:
                raise job_rows.no_job(each)
            if not isinstance(each, int):
                if each not in self._awaited_by:
                    raise InvalidInput(f"It waits for {each!r}, which was not enqueued.")
                awaited = awaited | self._awaited_by[each]
        if after:
            if after != own and after not in self._named:
                raise batches.no_batch(str(job.after_batch))
            awaited = awaited | {after}
        if own and awaited and not self._graph.add(own, awaited):
            raise InvalidInput(waits_for_itself(str(job.batch)))
        self._named.add(own or "")
        self._awaited_by[job.handle] = awaited


def waits_for_itself(batch: str) -> str:
    return (
        f"A job of batch {batch} cannot wait for that batch, directly or through other jobs: "
        "neither would ever finish. Put it in another batch, or in none."
    )


class _Graph:
    """Which batches wait for which. Names are case-folded."""

    def __init__(self, tx: Tx, ids: Collection[int]) -> None:
        self._tx = tx
        self._edges: dict[str, set[str]] = {}
        self._locked = False
        self._any_awaited = bool(ids and self._behind(ids))
        self.awaited_by = cache(self._awaited_by)

    def add(self, batch: str, awaited: set[str]) -> bool:
        """Have the batch wait for these, unless that would close a circle."""
        if self._tx.postgresql and not self._locked:
            # Two transactions could each add one half of a circle.
            self._tx.run(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            self._locked = True
        reached, unseen = set(), set(awaited)
        while unseen:
            reached.add(name := unseen.pop())
            unseen |= self._of_batch(name) - reached
        if batch in reached:
            return False
        self._of_batch(batch).update(awaited)
        return True

    def _awaited_by(self, ids: frozenset[int]) -> set[str]:
        return self._behind(ids) if self._any_awaited else set()

    def _of_batch(self, name: str) -> set[str]:
        if name not in self._edges:
            stored = batches.spellings(self._tx, [name]).get(name, "")
            waiting = or_(HAS_UNMET, jobs.c.after_batch.is_not(None))
            seeds = select(jobs.c.id).where(jobs.c.batch == stored, waiting)
            self._edges[name] = self._names(_awaited(self._tx.postgresql, seeds))
        return self._edges[name]

    def _behind(self, ids: Collection[int]) -> set[str]:
        return self._names(_awaited_by_given(self._tx.postgresql), ids=sql.pack_each(ids))

    def _names(self, query: Select[Any], **parameters: Any) -> set[str]:
        return {name.casefold() for name in self._tx.run(query, **parameters).scalars() if name}


def _awaited(postgresql: bool, seeds: Select[Any]) -> Select[Any]:
    # Failed and cancelled jobs count, since a retry would close the circle.
    above = dependencies.with_awaited_batches(postgresql, seeds)
    return select(jobs.c.after_batch).where(sql.one_of(jobs.c.id, above), _UNSUCCEEDED).distinct()


@cache
def _awaited_by_given(postgresql: bool) -> Select[Any]:
    return _awaited(postgresql, _GIVEN)
