"""Reads jobs as people see them: with `blocked` derived, and what each one waits for."""

import heapq
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, case, func, literal, select, tuple_

from leasewright.errors import with_hint
from leasewright.model import gate, limits, money, references, routes
from leasewright.model.job_options import JobFilter
from leasewright.model.records import (
    FINAL_STATES,
    Artifact,
    BlockReason,
    Boundary,
    Cause,
    Failure,
    JobCount,
    JobRecord,
    Phase,
    State,
)
from leasewright.model.secret_arguments import masked
from leasewright.model.values import moment, moment_or_none
from leasewright.model.work import StoredFile, each_file
from leasewright.store import files, scope, tenures
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import Id, Name, final_counts, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, submissions, task_pauses
from leasewright.store.jobs.job_rows import no_job
from leasewright.store.leases import workers
from leasewright.store.money import purses
from leasewright.store.profiles import backlogs, profile_states
from leasewright.store.views import filter_names, paging, questions, queue_scan, search, tally
from leasewright.store.views.explain import JobSituation, describe
from leasewright.store.views.paging import Page

_BY_ID = select(jobs).where(sql.among(jobs.c.id, "ids"))
_GATED = (State.QUEUED, State.WAITING)
_UNPRUNED = jobs.c.pruned.is_(False)
# The likeliest to be rare come first, since they win a tie.
_INDEXED = ("batch", "profile", "account", "state", "task")
_SAMPLE = 10_000
_TEXTS = jobs.c["args", "files", "refs", "receipt", "result", "result_sealed", "error", "warnings"]
_ARTIFACTS = select(func.count()).where(schema.files.c.job == jobs.c.id).correlate(jobs)
_UPSTREAM = select(func.count()).where(schema.dependencies.c.job == jobs.c.id).correlate(jobs)
# About what these add to its record.
_LISTS_SIZE = case(
    (jobs.c.started_at.is_(None), 0), else_=_ARTIFACTS.scalar_subquery() * limits.FILE_ENTRY_BYTES
) + case((jobs.c.unmet.is_(None), 0), else_=_UPSTREAM.scalar_subquery() * 8)
_WALK_INDEXES = select(
    *(func.set_config(f"enable_{plan}", "off", True) for plan in ("seqscan", "bitmapscan", "sort"))
)
_outcome = final_counts.c.state, final_counts.c.reason
_FINISHED = select(*_outcome, func.sum(final_counts.c.jobs)).group_by(*_outcome)


class Filter(JobFilter, total=False):
    """A checked `JobFilter`, whose names are all text, with what only our own code asks for."""

    before: int | None
    unfinished: bool
    ids: Sequence[int] | None
    backlog_of: str | None
    """A profile: the unfinished jobs that it can take."""


def get(tx: Tx, ids: Sequence[int]) -> list[JobRecord]:
    rows = [row for row in tx.direct(_BY_ID, ids=sql.pack_each(ids)) if scope.has_job(tx, row)]
    found = {job.id: job for job in records(tx, rows)}
    try:
        return [found[id] for id in ids]
    except KeyError as error:
        raise no_job(error.args[0]) from None


def first_of(tx: Tx, ids: Sequence[int]) -> list[JobRecord]:
    """As `get`, for as many of the first of them as fill a page."""
    query = select(jobs.c.id, size(tx)).where(sql.among(jobs.c.id, "ids"))
    sizes = dict(tx.all(query, ids=sql.pack_each(ids)))
    return get(tx, paging.fitting(((id, sizes.get(id, 0)) for id in ids), len(ids)).items)


def listed(tx: Tx, wanted: Filter, limit: int) -> list[JobRecord]:
    """The newest jobs that fit, whatever their size."""
    queries, given = _fitting(tx, wanted)
    rows = [row for query in queries for row in tx.all(query.limit(limit), **given)]
    return records(tx, heapq.nlargest(limit, rows, key=lambda row: row.id))


def page(tx: Tx, wanted: Filter, limit: int) -> Page[JobRecord]:
    """As `listed`, but with fewer jobs if they are large."""
    queries, given = _fitting(tx, wanted)
    measures, read = (jobs.c.id, size(tx)), partial(records, tx)
    return paging.read(tx, queries, measures, limit, read, newest_first=True, **given)


def size(tx: Tx) -> ColumnElement[int]:
    """About how many bytes a job's record has, beyond what every record does."""
    return paging.size_of(tx, *_TEXTS) + _LISTS_SIZE


def ids(tx: Tx, wanted: Filter) -> list[int]:
    """Of all the jobs that fit, oldest first."""
    queries, given = _fitting(tx, wanted)
    narrow = [query.with_only_columns(jobs.c.id) for query in queries]
    return sorted(id for query in narrow for (id,) in tx.all(query, **given))


def _fitting(tx: Tx, wanted: Filter) -> tuple[list[Select[Any]], dict[str, str]]:
    """A query for each stored state that can fit, and their parameters."""
    if tx.postgresql:
        tx.run(_WALK_INDEXES)
    wanted = filter_names.as_meant(tx, wanted)
    state, reason, before = wanted.get("state"), wanted.get("reason"), wanted.get("before")
    if state is None and reason in list(BlockReason):
        state = State.BLOCKED
    given: dict[str, Any] = {**wanted, "state": state}
    if (batch := wanted.get("batch")) is not None:
        given["batch"] = batches.one(tx, str(batch)).name
    query = select(jobs).where(_UNPRUNED, scope.jobs(tx))
    if (chosen := wanted.get("ids")) is not None:
        query = query.where(jobs.c.id.in_(chosen))
    if (profile := wanted.get("profile")) and (since := tenures.reused_at(tx, str(profile))):
        query = query.where(func.coalesce(jobs.c.finished_at, since) >= since)
    if (profile := wanted.get("backlog_of")) is not None:
        query = query.where(backlogs.has_job(tx, profile_states.one(tx, profile)))
    if words := wanted.get("search"):
        query = query.where(_matches(tx, words))
    if wanted.get("unfinished"):
        query = query.where(jobs.c.state.not_in([each.value for each in FINAL_STATES]))
    if reason is not None and state != State.BLOCKED:
        query = query.where(jobs.c.reason == reason)
    equal = {name: given[name] for name in _INDEXED if given.get(name) is not None}
    if state not in (State.BLOCKED, *_GATED):
        return [_newest(tx, query, equal, before)], {}

    open_work = queue_scan.open_work(tx)
    fitting = [
        lane
        for lane in open_work.lanes
        for shown, why in [open_work.shown(lane)]
        if shown == state and reason in (None, why)
    ]
    whole = [lane for lane in fitting if lane.reason != BlockReason.UPSTREAM_FAILED]
    lanes = sql.pack_each({f"{lane.route} {lane.lane} {lane.reason or ''}" for lane in whole})
    in_lanes = queue_scan.PLACE.in_(select(sql.rows("lanes", lane=Name)))
    blocked = dependencies.IS_BLOCKED
    query = query.where(in_lanes & ~blocked if whole == fitting else in_lanes | blocked)
    each = [equal | {"state": stored} for stored in {lane.state for lane in fitting}]
    queries = [_newest(tx, query, columns, before) for columns in each]
    return queries, {"lanes": lanes, "blocked": open_work.blocked}


def _newest(tx: Tx, query: Select[Any], equal: dict[str, str], before: int | None) -> Select[Any]:
    """Walk the index with the fewest fitting jobs, whatever statistics the planner has or lacks."""
    before = limits.JOB_ID if before is None else before
    if not equal:
        return query.where(jobs.c.id < before).order_by(jobs.c.id.desc())

    def walk(query: Select[Any], name: str) -> Select[Any]:
        column, value = jobs.c[name], str(equal[name])
        if not tx.postgresql:
            return query.where(column == value, jobs.c.id < before).order_by(jobs.c.id.desc())
        # As a range, or PostgreSQL may walk the primary key and hope to meet enough that fit.
        end = tuple_(column, jobs.c.id) < tuple_(literal(value), literal(before, Id))
        return query.where(column >= value, end).order_by(column.desc(), jobs.c.id.desc())

    def sample(name: str) -> int:
        some = select(jobs.c.id) if name == "state" else select(jobs.c.id).where(_UNPRUNED)
        counted = select(func.count()).select_from(walk(some, name).limit(_SAMPLE).subquery())
        return int(tx.scalar(counted))

    rarest = min(equal, key=sample) if len(equal) > 1 else next(iter(equal))
    others = [jobs.c[name] + "" == str(value) for name, value in equal.items() if name != rarest]
    return walk(query.where(*others), rarest)


def _matches(tx: Tx, words: str) -> ColumnElement[bool]:
    found, id = search.in_jobs(tx, words), id_in(words)
    return found if id is None else found | (jobs.c.id == id)


def id_in(words: str) -> int | None:
    found = re.fullmatch(r"(?:#|job )?([0-9]{1,18})", words.strip().lower())
    return int(found[1]) if found else None


def waiting_for(tx: Tx, job: int, after: int, limit: int) -> Page[JobRecord]:
    """The next of the jobs that name this one, oldest first."""
    edge = schema.dependencies.c
    named = select(edge.job).where(edge.upstream == job, edge.job > after)
    return _oldest(tx, named, limit)


def awaited_by(tx: Tx, job: int, after: int, limit: int) -> Page[JobRecord]:
    edge = schema.dependencies.c
    named = select(edge.upstream).where(edge.job == job, edge.upstream > after)
    return _oldest(tx, named, limit)


def _oldest(tx: Tx, ids: Select[Any], limit: int) -> Page[JobRecord]:
    query = select(jobs).where(sql.one_of(jobs.c.id, ids), scope.jobs(tx)).order_by(jobs.c.id)
    return paging.read(tx, [query], (jobs.c.id, size(tx)), limit, partial(records, tx))


def counts(tx: Tx, final: bool) -> list[JobCount]:
    open_work = tally.of_store(tx)
    totals: Counter[tuple[State, str | None]] = Counter()
    for lane in open_work.lanes:
        totals[open_work.shown(lane)] += lane.jobs
    if final:
        for state, reason, number in tx.all(_FINISHED if tx.scope is None else _finished(tx)):
            totals[State(state), reason] += int(number)
    ordered = sorted(totals.items(), key=lambda item: (list(State).index(item[0][0]), -item[1]))
    return [JobCount(state=state, reason=why, count=n) for (state, why), n in ordered if n]


def _finished(tx: Tx) -> Select[Any]:
    """The counts that triggers keep are of the whole store."""
    final = jobs.c.state.in_([state.value for state in FINAL_STATES])
    query = select(*jobs.c["state", "reason"], func.count()).where(final, _UNPRUNED, scope.jobs(tx))
    return query.group_by(*jobs.c["state", "reason"])


def records(tx: Tx, rows: Sequence[Row[Any]]) -> list[JobRecord]:
    resting = {(r.route, r.lane) for r in rows if r.state not in (*FINAL_STATES, State.RUNNING)}
    scene = JobSituation(tx.now, {}, {}, {}, {}, {}, {})
    if resting:
        profiles = tally.deciding(tx, resting)
        queued = ((row.route, row.lane) for row in rows if row.state == State.QUEUED)
        scene = JobSituation(
            tx.now,
            gate.by_route(profiles),
            profile_states.quotas(tx, profiles),
            workers.known_tasks(tx),
            batches.states(tx, {row.lane for row in rows}),
            dependencies.awaited_by(tx, [row.id for row in rows if row.unmet]),
            task_pauses.states(tx),
            purses.for_lanes(tx, queued, profiles),
        )
    may_ask = [r.id for r in rows if r.token is not None or r.reason == BlockReason.NEEDS_ANSWER]
    scene = scene._replace(questions=questions.of_jobs(tx, may_ask))
    if any(row.token is not None for row in rows):
        scene = scene._replace(hooks_asking=questions.of_hooks(tx))
    started = [row.id for row in rows if row.started_at is not None]
    artifacts = files.of_jobs(tx, started, files.ARTIFACT) if started else {}
    after = dependencies.upstream_of(tx, [row.id for row in rows if row.unmet is not None])
    made = submissions.of_jobs(tx, rows)
    return [
        _record(row, artifacts.get(row.id, []), after.get(row.id, []), made.get(row.id, {}), scene)
        for row in rows
    ]


def _load(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _record(
    job: Row[Any],
    artifacts: list[StoredFile],
    after: list[int],
    made: Mapping[int, Row[Any]],
    scene: JobSituation,
) -> JobRecord:
    error = failure(job.error)
    state, reason, (detail, hint) = describe(job, error, scene)
    kind, target = routes.split_route(job.target)
    paid = sum(each.cost for each in made.values() if each.unit == job.unit)
    return JobRecord(
        id=job.id,
        task=job.task,
        args=masked(json.loads(job.args)),
        files={
            argument: [file["name"] for file in value] if isinstance(value, list) else value["name"]
            for argument, value in (_load(job.files) or {}).items()
        },
        profile=job.profile,
        account=job.account,
        tag=target if kind == routes.TAG else None,
        region=job.region,
        key=job.key,
        priority=job.priority,
        state=state,
        reason=reason,
        detail=detail and with_hint(detail, hint),
        hint=hint,
        phase=None if job.phase is None else Phase(job.phase),
        attempts=job.attempts,
        workspace=job.workspace,
        worker=job.worker,
        progress=job.progress,
        progress_text=job.progress_text,
        receipt=_load(job.receipt),
        result=_load(job.result),
        error=error,
        artifacts=[
            Artifact(name=file.name, size=file.size, sha256=file.sha256) for file in artifacts
        ],
        parent=job.parent,
        cancel_requested=job.cancel_requested,
        created_at=moment(job.created_at),
        run_at=moment_or_none(job.run_at),
        started_at=moment_or_none(job.started_at),
        intent_at=moment_or_none(job.intent_at),
        submitted_at=moment_or_none(job.submitted_at),
        next_at=moment_or_none(job.wake_at),
        finished_at=moment_or_none(job.finished_at),
        warnings=_load(job.warnings) or [],
        restored=job.restored,
        edited=_load(job.edited) or [],
        replaced_by=job.replaced_by,
        dismissed=job.dismissed and state is State.FAILED,
        cost=money.exact(paid) if job.unit else None,
        unit=job.unit,
        submissions=submissions.records(job, made),
        question=scene.questions.get(job.id),
        batch=job.batch,
        row=job.row,
        after=after,
        after_batch=job.after_batch,
        references={name: _spell(each) for name, each in (_load(job.refs) or {}).items()},
    )


def _spell(given: Any) -> str | list[str]:
    spelled = [references.describe(item) for item in each_file({"": given}) if "job" in item]
    return spelled if isinstance(given, list) else spelled[0]


def failure(stored: str | None) -> Failure | None:
    if stored is None:
        return None
    fields = json.loads(stored)
    kinds = {"phase": Phase, "boundary": Boundary, "cause": Cause}
    return Failure(**fields | {name: kind(fields[name]) for name, kind in kinds.items()})
