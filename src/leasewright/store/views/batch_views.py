"""Reads batches: how far each is, what went wrong in it, and its rows with their jobs."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    CompoundSelect,
    Row,
    Select,
    bindparam,
    cast,
    exists,
    false,
    func,
    literal,
    null,
    select,
    tuple_,
    union_all,
)

from leasewright.errors import with_hint
from leasewright.model import causes, funds, money, routes
from leasewright.model.access import NO_END
from leasewright.model.gate import Mode
from leasewright.model.records import (
    FINAL_STATES,
    NEEDS_DECISION,
    OPEN_STATES,
    BatchProblem,
    BatchRecord,
    BlockReason,
    Counts,
    JobRecord,
    State,
    is_settled,
)
from leasewright.model.values import moment
from leasewright.store import scope
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import (
    ENDED_OTHERWISE,
    HAS_UNMET,
    IS_DISMISSED,
    IS_REPLACED,
    Id,
    Name,
    batch_rows,
    jobs,
)
from leasewright.store.db.schema import batches as batch_table
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, job_rows
from leasewright.store.money import purses
from leasewright.store.views import job_views, paging, queue_scan, tally
from leasewright.store.views.queue_scan import OpenLane
from leasewright.store.views.search import in_text

_RATE_WINDOW = 3600.0
_NOT_GONE = jobs.c.id.not_in(select(sql.rows("gone", id=Id)))
_EXAMPLES = 10
_MOST_CAUSES = 50
_ROWS_AT_A_TIME = 500
# Each comes with its arguments.
_FAILURES_AT_A_TIME = 20
_UNDECIDED = "It may have been submitted, and only a person can tell."
_DECIDE = "Look at the site, then use: leasewright job resolve"
_MANY_ROWS = 2_000
_OPEN = [state.value for state in OPEN_STATES]
_OWN = jobs.c.batch == bindparam("batch")


def get(tx: Tx, name: str) -> BatchRecord:
    return _record(tx, batches.one(tx, name), dependencies.blocked(tx))


def listed(tx: Tx, limit: int, before: str | None = None, search: str = "") -> list[BatchRecord]:
    """Newest first, and without those whose jobs were all pruned."""
    own = batch_table.c
    query = select(batch_table).where(exists().where(jobs.c.batch == own.name), scope.batches(tx))
    if search:
        query = query.where(in_text(own.name, search))
    if before is not None:
        last = batches.one(tx, before)
        query = query.where(tuple_(own.created_at, own.name) < (last.created_at, last.name))
    found = tx.all(query.order_by(own.created_at.desc(), own.name.desc()).limit(limit))
    blocked = dependencies.blocked(tx)
    return [_record(tx, batch, blocked) for batch in found]


def gone(tx: Tx, batch: str) -> str:
    """The ids of its replaced jobs, as a parameter. A follow-up counts until it has finished."""
    own = jobs.c.batch == batch
    if not (mended := tx.all(select(jobs.c.row).where(own, IS_REPLACED))):
        return sql.pack_each(())
    family = select(*jobs.c["id", "parent", "replaced_by"]).where(
        own, sql.among(jobs.c.row, "rows")
    )
    found = tx.all(family, rows=sql.pack_each({row for (row,) in mended}))
    return sql.pack_each(job_rows.superseded(found))


def _with_finished(unfinished: Select[Any] | CompoundSelect[Any]) -> CompoundSelect[Any]:
    """One statement, so that the counts add up. Jobs that succeeded are counted in an index alone.

    They are all the finished ones, less those that ended otherwise and those that were replaced.
    """

    def counted(state: Any, number: Any, *where: Any) -> Any:
        nowhere = literal("", Name)
        return select(state, null(), nowhere, nowhere, false(), number).where(*where)

    succeeded, state = literal(State.SUCCEEDED.value, Name), jobs.c.state
    others = counted(state, func.count().label("jobs"), _OWN, ENDED_OTHERWISE).group_by(state)
    ended = others.cte("ended")
    replaced = sql.among(jobs.c.id, "gone"), jobs.c.finished_at + 0 > 0
    return union_all(
        tally.summed(unfinished),
        counted(succeeded, func.count(), _OWN, jobs.c.finished_at.is_not(None)),
        counted(ended.c.state, ended.c.jobs),
        counted(succeeded, -ended.c.jobs),
        counted(state, -func.count(), *replaced).group_by(state),
    )


@cache
def _by_job() -> CompoundSelect[Any]:
    waits = func.coalesce(HAS_UNMET, false()).label("waits")
    each = select(jobs.c.state, queue_scan.REASON, jobs.c.route, jobs.c.lane, waits)
    own = each.where(_OWN, jobs.c.finished_at.is_(None)).subquery()
    return _with_finished(select(*own.c, func.count()).group_by(*own.c))


@cache
def _by_lane() -> CompoundSelect[Any]:
    return _with_finished(queue_scan.open_lanes())


def _lanes(tx: Tx, batch: str, rows: int, blocked: str) -> tally.Tally:
    """Its finished jobs too, each state of them as a lane with no route."""
    # The store's backlog is counted in an index, which is quicker if much of it is this batch's.
    beyond = select(jobs.c.state).where(jobs.c.state.in_(_OPEN)).offset(2 * rows).limit(1)
    by_lane = rows > _MANY_ROWS and tx.first(beyond) is None
    given = {"batch": batch, "gone": gone(tx, batch), "blocked": blocked, "at": tx.now}
    sums: Counter[tuple[Any, ...]] = Counter()
    # No start time is later than that `now`. Here only a wait for other jobs postpones one.
    for *kind, number in tx.all(_by_lane() if by_lane else _by_job(), now=NO_END, **given):
        sums[*kind] += number
    found = (OpenLane._make([*kind, number]) for kind, number in sums.items() if number)
    own = [lane for lane in found if not lane.route or routes.terms_of(lane.lane).batch == batch]
    return tally.judged(tx, own, blocked)


def _count_rows(tx: Tx, batch: str) -> int:
    return int(tx.scalar(select(func.count()).where(batch_rows.c.batch == batch)))


def _record(tx: Tx, batch: Row[Any], blocked: str) -> BatchRecord:
    rows = _count_rows(tx, batch.name)
    work = _lanes(tx, batch.name, rows, blocked)
    counts: Counter[State] = Counter()
    pending = moving = unpaid = behind = 0
    for lane in work.lanes:
        state, reason = work.shown(lane)
        counts[state] += lane.jobs
        left_out_of_trial = reason == BlockReason.BATCH_PAUSED and batch.mode == Mode.TRIAL
        if reason == BlockReason.OVER_BUDGET and (block := work.block(lane)) and block.batch:
            unpaid += lane.jobs
        elif not (is_settled(state, reason) or left_out_of_trial):
            pending += lane.jobs
            moving += lane.jobs * (state is not State.BLOCKED)
            behind += lane.jobs * lane.postponed
    if unpaid and pending and pending == behind and not _may_be_released(tx, batch.name):
        pending = moving = 0
    # PostgreSQL reads the budget after the jobs, and one of them may have started in between.
    if unpaid and not pending and {*_lanes(tx, batch.name, rows, blocked).lanes} != {*work.lanes}:
        pending = unpaid
    own = [*purses.read(tx, [funds.of_batch(batch.name)]).values()]
    rate = _rate(tx, batch) if moving else None
    # A trial that holds nothing back and has nothing left to run is over, until more rows come.
    trial = batch.mode == Mode.TRIAL and not counts.keys() <= set(FINAL_STATES)
    return BatchRecord(
        name=batch.name,
        total=counts.total(),
        rows=rows,
        paused=trial or batch.mode == Mode.PAUSED,
        trial=trial,
        counts=Counts({state: counts[state] for state in State if counts[state]}),
        pending=pending,
        per_minute=rate and rate * 60,
        seconds_left=rate and pending / rate,
        created_at=moment(batch.created_at),
        spent=purses.spent(own),
        budget={each.unit: money.exact(each.budget) for each in own if each.budget is not None},
        budget_left=purses.left(own),
        dismissed=_count_dismissed(tx, batch.name) if counts[State.FAILED] else 0,
    )


def _count_dismissed(tx: Tx, batch: str) -> int:
    own = _OWN, IS_DISMISSED, jobs.c.state == State.FAILED.value, _NOT_GONE
    return int(tx.scalar(select(func.count()).where(*own), batch=batch, gone=gone(tx, batch)))


def _may_be_released(tx: Tx, batch: str) -> bool:
    """Whether a job waits for one that can succeed, or has, while all of its batch stands still."""
    link, upstream = schema.dependencies.c, jobs.alias().c
    outside = upstream.batch.is_distinct_from(batch) & upstream.finished_at.is_(None)
    own = jobs.c.batch == batch, jobs.c.finished_at.is_(None), link.job == jobs.c.id, ~link.met
    theirs = upstream.id == link.upstream, outside | (upstream.state == State.SUCCEEDED.value)
    return bool(tx.scalar(select(exists().where(*own, *theirs))))


def _rate(tx: Tx, batch: Row[Any]) -> float | None:
    """Jobs a second, over the last hour or since the batch last got going."""
    since = max(tx.now - _RATE_WINDOW, batch.resumed_at)
    lately = select(func.count(), func.min(jobs.c.started_at)).where(
        jobs.c.batch == batch.name,
        jobs.c.finished_at > since,
        jobs.c.state + "" != State.CANCELLED.value,
    )
    done, started = tx.first(lately)
    return done / max(tx.now - max(started or since, since), 1) if done else None


def examples(tx: Tx, name: str) -> list[JobRecord]:
    """An unfinished job of each task, state and reason, but for rows that a trial leaves out."""
    batch = batches.one(tx, name)
    work = _lanes(tx, batch.name, _count_rows(tx, batch.name), dependencies.blocked(tx))
    kinds = dict.fromkeys(
        (routes.split_lane(lane.lane)[0], state, reason)
        for lane in work.lanes
        for state, reason in [work.shown(lane)]
        if lane.route and not (reason == BlockReason.BATCH_PAUSED and batch.mode == Mode.TRIAL)
    )
    return [
        job
        for task, state, reason in itertools.islice(kinds, _EXAMPLES)
        for job in job_views.listed(
            tx, job_views.Filter(batch=batch.name, task=task, state=state, reason=reason), 1
        )
    ]


def is_name_taken(tx: Tx, name: str) -> bool:
    """By any batch, even one that the caller may not see."""
    return batches.find(tx, name) is not None


def problems(tx: Tx, name: str) -> list[BatchProblem]:
    """The largest first. Failures with too many different messages are counted together."""
    batch = batches.one(tx, name).name
    return _grouped(itertools.chain(_failures(tx, batch), _hold_ups(tx, batch)))


def failures(tx: Tx, name: str, most: int) -> list[BatchProblem]:
    """As `problems`, for the first failed jobs alone."""
    return _grouped(_failures(tx, batches.one(tx, name).name, most))


def failed_of(tx: Tx, name: str, cause: str) -> list[int]:
    each = _with_causes(_failures(tx, batches.one(tx, name).name))
    return [problem.jobs[0] for problem in each if problem.cause == cause]


def _with_causes(found: Iterable[tuple[str, BatchProblem]]) -> Iterator[BatchProblem]:
    named: dict[Any, str] = {}
    for pattern, one in found:
        kind = one.state, one.reason, one.task, one.phase
        if (key := (kind, pattern)) not in named and len(named) >= _MOST_CAUSES:
            key, one = (kind, ""), replace(one, message=f"Various, such as: {one.message}")
        if key not in named:
            named[key] = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:12]
        yield replace(one, cause=named[key])


def _grouped(found: Iterable[tuple[str, BatchProblem]]) -> list[BatchProblem]:
    groups: dict[str, BatchProblem] = {}
    counts: Counter[str] = Counter()
    for one in _with_causes(found):
        group = groups.get(one.cause) or groups.setdefault(
            one.cause, replace(one, jobs=[], rows=[])
        )
        counts[one.cause] += 1
        if len(group.jobs) < _EXAMPLES:
            group.jobs.extend(one.jobs)
            group.rows.extend(row for row in one.rows if row not in group.rows)
    return [replace(groups[cause], count=number) for cause, number in counts.most_common()]


def _each_job(tx: Tx, query: Select[Any], at_a_time: int, **given: Any) -> Iterator[Row[Any]]:
    streamed = query.order_by(jobs.c.id).execution_options(yield_per=at_a_time)
    with tx.run(streamed, **given) as rows:
        yield from rows


def _problem(
    job: Row[Any],
    state: State,
    reason: str | None,
    message: str,
    hint: str | None,
    phase: Any = None,
) -> BatchProblem:
    facts = {"task": job.task, "phase": phase, "jobs": [job.id], "rows": [job.row]}
    return BatchProblem(
        state=state, reason=reason, count=1, message=with_hint(message, hint), hint=hint, **facts
    )


def _failures(tx: Tx, batch: str, most: int | None = None) -> Iterator[tuple[str, BatchProblem]]:
    query = select(*jobs.c["id", "row", "task", "reason", "args", "error"])
    query = query.where(_OWN, ENDED_OTHERWISE, jobs.c.state == State.FAILED.value, _NOT_GONE)
    for job in _each_job(
        tx, query.limit(most), _FAILURES_AT_A_TIME, batch=batch, gone=gone(tx, batch)
    ):
        if error := job_views.failure(job.error):
            pattern = causes.pattern(causes.summary(error.message), json.loads(job.args))
            yield (
                pattern,
                _problem(job, State.FAILED, job.reason, error.summary, error.hint, error.phase),
            )


def _hold_ups(tx: Tx, batch: str) -> Iterator[tuple[str, BatchProblem]]:
    work = _lanes(tx, batch, _count_rows(tx, batch), dependencies.blocked(tx))
    blocks: dict[Any, Any] = {lane[:4]: work.block(lane) for lane in work.lanes}
    if not any(block or key[1] == NEEDS_DECISION for key, block in blocks.items()):
        return
    query = select(jobs.c.state, queue_scan.REASON, *jobs.c["route", "lane", "id", "row", "task"])
    query = query.where(jobs.c.batch == batch, jobs.c.finished_at.is_(None))
    for job in _each_job(tx, query, _ROWS_AT_A_TIME, blocked=work.blocked):
        common = job.state, job.reason, tally.common_route(job.route), job.lane
        if block := blocks.get(job[:4], blocks.get(common)):
            cause = f"{block.common_cause[0].upper()}{block.common_cause[1:]}."
            yield (
                f"{cause} {block.hint}",
                _problem(job, State.BLOCKED, block.reason.value, cause, block.hint),
            )
        elif job.reason == NEEDS_DECISION:
            yield _UNDECIDED, _problem(job, State(job.state), job.reason, _UNDECIDED, _DECIDE)


class RowWithJobs(NamedTuple):
    number: int
    position: int
    job: int
    layout: int | None
    cells: str | None
    jobs: list[JobRecord]
    """Its own and all its follow-ups, oldest first. Empty once they are pruned."""
    replaced: list[JobRecord]
    """Those that a person sent others in place of, with their follow-ups."""


def _next_rows(batch: str, after: int, limit: int, only: Collection[int] | None) -> Select[Any]:
    row = batch_rows.c
    if only is None:
        chosen = row.position > after
    else:
        chosen = row.position.in_([position for position in only if position > after])
    return select(batch_rows).where(row.batch == batch, chosen).order_by(row.position).limit(limit)


def rows_that_fit(
    tx: Tx, batch: str, after: int, limit: int, only: Collection[int] | None = None
) -> int:
    """How many rows to ask `rows` for, so that they and their jobs are no more than a page."""
    row, size = batch_rows.c, select(func.coalesce(func.sum(job_views.size(tx)), 0))
    own = size.where(jobs.c.batch == row.batch, jobs.c.row == row.row).scalar_subquery()
    elsewhere = size.where(jobs.c.id == row.job, jobs.c.batch.is_distinct_from(row.batch))
    total = cast(paging.size_of(tx, row.cells) + own + elsewhere.scalar_subquery(), Id)
    query = _next_rows(batch, after, limit, only).with_only_columns(row.position, total)
    with tx.run(query) as sizes:
        return len(paging.fitting(sizes, limit).items) or limit


def rows(
    tx: Tx, batch: str, after: int, limit: int, only: Collection[int] | None = None
) -> list[RowWithJobs]:
    """The next rows after that position, or the next of those at the positions in `only`."""
    columns = batch_rows.c["row", "position", "job", "layout", "cells", "shared_job"]
    page = tx.all(_next_rows(batch, after, limit, only).with_only_columns(*columns))
    own = select(jobs).where(jobs.c.batch == batch, sql.among(jobs.c.row, "rows"))
    numbers = [row.row for row in page]
    if tx.postgresql and page:
        # With no statistics, only this keeps it from reading all of the batch's jobs.
        own = own.where(jobs.c.row.between(min(numbers), max(numbers))).order_by(jobs.c.row)
    found = sorted(tx.all(own, rows=sql.pack_each(numbers)), key=lambda job: job.id)
    replaced = job_rows.superseded(found)
    chains: dict[int | None, list[JobRecord]] = {}
    former: dict[int | None, list[JobRecord]] = {}
    for job in job_views.records(tx, found):
        (former if job.id in replaced else chains).setdefault(job.row, []).append(job)
    # A row whose key was taken, or that --skip-sent knew, has a job outside the batch.
    elsewhere = select(jobs).where(sql.among(jobs.c.id, "ids"), jobs.c.pruned.is_(False))
    elsewhere = elsewhere.where(scope.jobs(tx))
    ids = sql.pack_each(
        row.shared_job or row.job for row in page if row.shared_job or row.row not in chains
    )
    others = {job.id: [job] for job in job_views.records(tx, tx.all(elsewhere, ids=ids))}
    return [
        RowWithJobs._make(
            [
                *row[:-1],
                chains.get(row.row) or others.get(row.job, []),
                others.get(row.shared_job, []) + former.get(row.row, []),
            ]
        )
        for row in page
    ]
