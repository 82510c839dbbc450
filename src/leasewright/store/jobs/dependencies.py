"""Jobs that wait for other jobs to succeed.

A waiting job is queued with no `due_at`, so no scan or claim meets it. Its `unmet` counts down in
the commit of each upstream job's success. A failure writes nothing: that a job is blocked by it is
worked out on reading, and so a retry unblocks it.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import (
    Select,
    bindparam,
    insert,
    literal_column,
    select,
    true,
    update,
)

from leasewright.errors import Conflict
from leasewright.model.records import State
from leasewright.model.references import Upstream
from leasewright.model.work import NewJob, each_file
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import Id, dependencies, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import chains, job_rows

# Heartbeats may be waiting for the commit. Maintenance meets the rest.
MET_AT_ONCE = 20_000

_SHOWN = 3
_ENDED_BADLY = (State.FAILED.value, State.CANCELLED.value)
_UNMET = dependencies.c.met.is_(False)
_ADD = insert(dependencies).from_select(
    ["job", "upstream"], select(sql.rows("added", job=Id, upstream=Id))
)
_LOCK = (
    select(*jobs.c["id", "state", "unmet", "pruned", "run_at", "created_at", "replaced_by"])
    .where(sql.among(jobs.c.id, "ids"))
    .order_by(jobs.c.id)
    .with_for_update(key_share=True)
)
_LOCK_UPSTREAM = _LOCK.add_columns(*chains.COLUMNS)
_MARK = update(jobs).where(sql.among(jobs.c.id, "ids"))
_on_these = sql.among(dependencies.c.upstream, "ids"), _UNMET
# A sum, so that the primary key cannot serve it.
_dependent = dependencies.c.job + literal_column("0")
_LAST_TO_MEET = select(_dependent).where(*_on_these).order_by(_dependent).limit(1)
_MEET = (
    update(dependencies)
    .where(*_on_these, _dependent <= bindparam("last", type_=Id))
    .values(met=True)
    .returning(dependencies.c.job)
)
# No test of the state that an index could serve: it would tempt the planner to the wrong one.
_AWAITED_AND_FINAL = select(jobs.c.id).where(
    jobs.c.awaited.is_(True), jobs.c.finished_at.is_not(None)
)
_AWAITED_IN_VAIN = _AWAITED_AND_FINAL.where(jobs.c.state != State.SUCCEEDED.value)
# In the order of an index, or PostgreSQL may read the table and hope to meet one soon.
_ANY_IN_VAIN = _AWAITED_IN_VAIN.order_by(jobs.c.chain, jobs.c.id).limit(literal_column("1"))
_GIVEN = select(sql.rows("ids", id=Id))
_EDGES = select(*dependencies.c["job", "upstream"]).where(sql.among(dependencies.c.job, "ids"))
_UNMET_EDGES = _EDGES.where(_UNMET)
OVERDUE = select(jobs.c.id).where(
    jobs.c.awaited.is_(True), jobs.c.result.is_not(None), jobs.c.state + "" == State.SUCCEEDED.value
)
"""Jobs that succeeded with more dependents than one commit meets."""

IS_BLOCKED = jobs.c.id.in_(select(sql.rows("blocked", id=Id)))
"""Give it what `blocked` returns."""


class Awaited(NamedTuple):
    jobs: list[int]
    """The first few."""
    total: int
    failed: tuple[int, str] | None
    """A job that it waits for, directly or through others, that failed or was cancelled."""


def add(tx: Tx, added: Sequence[tuple[int, NewJob]], ids: Mapping[Any, int]) -> None:
    """For jobs that were just inserted as waiting. `ids` has those of follow-ups' handles."""
    named = {each if isinstance(each, int) else ids[each] for _, job in added for each in job.after}
    replaced = job_rows.replacements(tx, named)

    def id_of(job: Upstream) -> int:
        id = job if isinstance(job, int) else ids[job]
        return replaced.get(id, id)

    waits, settled = [], []
    for id, job in added:
        upstream = set(map(id_of, job.after))
        waits.append((id, job.after_batch, upstream))
        if not upstream.issuperset(job.after):
            settled.append({"id": id, "unmet": len(upstream), "refs": job.stored_references(id_of)})
    job_rows.change(tx, settled)
    for part in sql.pack_in_parts((id, each) for id, _, upstream in waits for each in upstream):
        tx.run(_ADD, added=part)
    # Locked last, since their workers wait from here on. Either one has committed its success
    # and we see it, or it will find the flag.
    wanted = {each for *_, upstream in waits for each in upstream}
    if len(wanted) > 1:
        turns.take(tx)
    found = tx.all(_LOCK_UPSTREAM, ids=sql.pack_each(wanted))
    if gone := wanted - {row.id for row in found if can_succeed(row)}:
        raise job_rows.no_job(min(gone))
    if late := [row.id for row in found if row.replaced_by]:
        raise Conflict(f"Job {late[0]} was replaced this moment. Nothing was sent. Try again.")
    tx.run(_MARK, ids=sql.pack_each(wanted), awaited=True)
    chains.extend(tx, waits, found)
    succeeded = [row.id for row in found if row.state == State.SUCCEEDED]
    while not release(tx, succeeded):
        pass


def hand_over(tx: Tx, old: int, new: int) -> None:
    """Have the jobs that wait for `old` wait for `new`, and take its files and its result."""
    moved = update(dependencies).where(dependencies.c.upstream == old).values(upstream=new)
    if not (waiting := tx.run(moved.returning(dependencies.c.job)).scalars().all()):
        return
    referring = select(*jobs.c["id", "refs"]).where(sql.among(jobs.c.id, "ids"))
    changed: list[dict[str, Any]] = [{"id": old, "awaited": False}, {"id": new, "awaited": True}]
    for id, text in tx.all(referring.where(jobs.c.refs.is_not(None)), ids=sql.pack_each(waiting)):
        refs = json.loads(text)
        for item in each_file(refs):
            item |= {"job": new} if item.get("job") == old else {}
        changed.append({"id": id, "refs": json.dumps(refs)})
    job_rows.change(tx, changed)
    on_new = select(dependencies.c.job).where(dependencies.c.upstream == new)
    chains.hand_over(tx, old, new, _below(tx.postgresql, on_new))


def can_succeed(job: Any) -> bool:
    return not job.pruned or job.state == State.SUCCEEDED


def release(tx: Tx, succeeded: Collection[int]) -> bool:
    """Meet the dependencies on these jobs, whose rows are locked. Returns whether all were."""
    if not succeeded:
        return True
    ids = sql.pack_each(succeeded)
    last = tx.scalar(_LAST_TO_MEET.offset(MET_AT_ONCE - 1), ids=ids)
    met = Counter(tx.run(_MEET, ids=ids, last=2**62 if last is None else last).scalars())
    changed = []
    for job in tx.all(_LOCK, ids=sql.pack_each(met)):
        changed.append(columns := {"id": job.id, "unmet": job.unmet - met[job.id]})
        if not columns["unmet"] and job.state == State.QUEUED:
            columns |= job_rows.first_place(tx, job)
            tx.notify()
    job_rows.change(tx, changed)
    if last is None:
        tx.run(_MARK, ids=ids, awaited=False)
    return last is None


def release_overdue(tx: Tx) -> None:
    some = OVERDUE.limit(MET_AT_ONCE).with_for_update(key_share=True, skip_locked=True)
    release(tx, tx.run(some).scalars().all())


def upstream_of(tx: Tx, ids: Collection[int]) -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for job, upstream in sorted(tx.all(_EDGES, ids=sql.pack_each(ids))) if ids else ():
        found.setdefault(job, []).append(upstream)
    return found


def with_awaited_batches(postgresql: bool, seeds: Select[Any]) -> Select[Any]:
    """These ids, and enough of the jobs that they still wait for to show every `after_batch`."""
    return _closure(postgresql, seeds, "job", chains.past_batches)


def _below(postgresql: bool, seeds: Select[Any]) -> Select[Any]:
    return _closure(postgresql, seeds, "upstream", attrgetter("job"))


def _closure(
    postgresql: bool, seeds: Select[Any], start: str, end: Callable[[Any], Any]
) -> Select[Any]:
    found, edges = seeds.cte("closure", recursive=True), dependencies.alias().c
    step = select(end(edges).label("id")).where(edges[start] == found.c[0], edges.met.is_(False))
    if postgresql:
        # Or, with statistics from when the table was small, it would read all of it at each step.
        each = step.correlate(found).offset(literal_column("0")).lateral()
        step = select(each.c[0]).join_from(found, each, true())
    return select(found.union(step).c[0])


@cache
def _ways_up(postgresql: bool) -> Select[Any]:
    """Each step from the given jobs to the bad ends above them, with the state that it leads to."""
    passed = _closure(postgresql, _GIVEN, "job", chains.towards_failure)
    steps = select(dependencies.c.job, chains.towards_failure(dependencies.c).label("above"))
    each = steps.where(sql.one_of(dependencies.c.job, passed), _UNMET).distinct().subquery()
    return select(each, select(jobs.c.state).where(jobs.c.id == each.c.above).scalar_subquery())


@cache
def _below_failures(postgresql: bool) -> Select[Any]:
    on_them = sql.one_of(dependencies.c.upstream, _AWAITED_IN_VAIN)
    return _below(postgresql, select(dependencies.c.job).where(on_them, _UNMET))


def awaited_by(tx: Tx, ids: Collection[int]) -> dict[int, Awaited]:
    if not ids:
        return {}
    given = sql.pack_each(ids)
    upstream: dict[int, list[int]] = {}
    for job, above in sorted(tx.all(_UNMET_EDGES, ids=given)):
        upstream.setdefault(job, []).append(above)
    failed = _failures_above(tx, given) if tx.first(_ANY_IN_VAIN) else {}
    return {
        job: Awaited(each[:_SHOWN], len(each), failed.get(job)) for job, each in upstream.items()
    }


def _failures_above(tx: Tx, ids: str) -> dict[int, tuple[int, str]]:
    failed: dict[int, tuple[int, str]] = {}
    below: dict[int, list[int]] = {}
    steps = (step for step in tx.all(_ways_up(tx.postgresql), ids=ids) if step.above)
    for job, above, state in sorted(steps):
        below.setdefault(above, []).append(job)
        if state in _ENDED_BADLY:
            failed.setdefault(job, (above, state))
    # Not in the order of ids: a replacement is newer than the jobs that wait for it.
    reached = list(failed)
    for above in reached:
        for job in below.get(above, ()):
            if job not in failed:
                failed[job] = failed[above]
                reached.append(job)
    return failed


def blocked(tx: Tx) -> str:
    """The jobs that wait, by any path, for one that failed or was cancelled."""
    return sql.pack_each(tx.run(_below_failures(tx.postgresql)).scalars())
