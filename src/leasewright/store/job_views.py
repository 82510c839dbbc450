"""Reads jobs as people see them: with `blocked` derived, and what each one waits for."""

import heapq
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, Select, func, literal, null, or_, select, tuple_, union_all

from leasewright.errors import NotFound
from leasewright.model import gate, limits, routes
from leasewright.model.explain import Scene, describe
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
from leasewright.model.values import moment, moment_or_none
from leasewright.model.work import StoredFile
from leasewright.store import files, sql, standings, survey, workers
from leasewright.store.schema import Id, Name, jobs
from leasewright.store.transaction import Tx

_BY_ID = select(jobs).where(sql.among(jobs.c.id, "ids"))
_GATED = (State.QUEUED, State.WAITING)
_UNPRUNED = jobs.c.pruned.is_(False)
# The likeliest to be rare come first, since they win a tie.
_INDEXED = ("profile", "account", "state", "task")
_SAMPLE = 10_000
_WALK_INDEXES = select(
    *(func.set_config(f"enable_{plan}", "off", True) for plan in ("seqscan", "bitmapscan", "sort"))
)
_outcome = jobs.c.state, jobs.c.reason
_FINISHED = union_all(
    select(*_outcome, func.count()).where(jobs.c.state == State.FAILED.value).group_by(*_outcome),
    # These have no reason, so the index alone can count them.
    *(
        select(literal(state.value), null(), func.count()).where(jobs.c.state == state.value)
        for state in (State.SUCCEEDED, State.CANCELLED)
    ),
    select(*_outcome, -func.count()).where(jobs.c.pruned.is_(True)).group_by(*_outcome),
)


class Filter(NamedTuple):
    state: State | None = None
    reason: str | None = None
    task: str | None = None
    profile: str | None = None
    account: str | None = None
    search: str | None = None
    before: int | None = None


def no_job(id: int) -> NotFound:
    return NotFound(f"There is no job {id}. See them with: leasewright job list")


def get(tx: Tx, ids: Sequence[int]) -> list[JobRecord]:
    found = {job.id: job for job in _records(tx, tx.all(_BY_ID, ids=sql.pack_each(ids)))}
    try:
        return [found[id] for id in ids]
    except KeyError as error:
        raise no_job(error.args[0]) from None


def listed(tx: Tx, wanted: Filter, limit: int) -> list[JobRecord]:
    """The newest jobs that fit."""
    if tx.postgresql:
        tx.run(_WALK_INDEXES)
    if wanted.state is None and wanted.reason in list(BlockReason):
        wanted = wanted._replace(state=State.BLOCKED)
    query = select(jobs).where(_UNPRUNED)
    if wanted.search:
        query = query.where(_matches(wanted.search))
    if wanted.reason is not None and wanted.state is not State.BLOCKED:
        query = query.where(jobs.c.reason == wanted.reason)
    equal = {name: value for name in _INDEXED if (value := getattr(wanted, name)) is not None}
    given: dict[str, str] = {}
    each: list[dict[str, str]] = [equal]
    if wanted.state in (State.BLOCKED, *_GATED):
        fitting = _fitting_lanes(tx, wanted)
        given["lanes"] = sql.pack_each({f"{lane.route} {lane.lane}" for lane in fitting})
        lanes = select(sql.rows("lanes", lane=Name))
        query = query.where((jobs.c.route + " " + jobs.c.lane).in_(lanes))
        each = [equal | {"state": state} for state in {lane.state for lane in fitting}]
    rows = [
        row
        for columns in each
        for row in tx.all(_newest(tx, query, columns, wanted.before).limit(limit), **given)
    ]
    return _records(tx, heapq.nlargest(limit, rows, key=lambda row: row.id))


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


def _matches(search: str) -> Any:
    as_stored = json.dumps(search)[1:-1]
    texts = [(jobs.c.task, search), (jobs.c.key, search), (jobs.c.workspace, search)]
    texts += [(jobs.c.args, as_stored), (jobs.c.receipt, as_stored)]
    tests = [column.icontains(text, autoescape=True) for column, text in texts]
    if search.isascii() and search.isdigit() and len(search) < 19:
        tests.append(jobs.c.id == int(search))
    return or_(*tests)


def _fitting_lanes(tx: Tx, wanted: Filter) -> list[survey.OpenLane]:
    outlook = survey.outlook(tx)
    return [
        lane
        for lane in outlook.lanes
        if (state_and_reason := _shown(lane, outlook))[0] is wanted.state
        and wanted.reason in (None, state_and_reason[1])
    ]


def _shown(lane: survey.OpenLane, outlook: survey.Outlook) -> tuple[State, str | None]:
    block = outlook.block(lane)
    return (State.BLOCKED, block.reason.value) if block else (State(lane.state), lane.reason)


def counts(tx: Tx, final: bool) -> list[JobCount]:
    outlook = survey.outlook(tx)
    totals: Counter[tuple[State, str | None]] = Counter()
    for lane in outlook.lanes:
        totals[_shown(lane, outlook)] += lane.jobs
    if final:
        for state, reason, number in tx.all(_FINISHED):
            totals[State(state), reason] += number
    ordered = sorted(totals.items(), key=lambda item: (list(State).index(item[0][0]), -item[1]))
    return [JobCount(state=state, reason=why, count=n) for (state, why), n in ordered if n]


def _records(tx: Tx, rows: Sequence[Row[Any]]) -> list[JobRecord]:
    resting = {row.route for row in rows if row.state not in (*FINAL_STATES, State.RUNNING)}
    scene = Scene(tx.now, {}, {}, {})
    if resting:
        profiles = standings.serving(tx, resting)
        scene = Scene(
            tx.now, gate.by_route(profiles), standings.rooms(tx, profiles), workers.known_tasks(tx)
        )
    started = [row.id for row in rows if row.started_at is not None]
    artifacts = files.of_jobs(tx, started, files.ARTIFACT) if started else {}
    return [_record(row, artifacts.get(row.id, []), scene) for row in rows]


def _load(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def _record(job: Row[Any], artifacts: list[StoredFile], scene: Scene) -> JobRecord:
    error = _failure(job.error)
    state, reason, detail = describe(job, error, scene)
    kind, target = routes.split_route(job.target)
    return JobRecord(
        id=job.id,
        task=job.task,
        args=json.loads(job.args),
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
        detail=detail,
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
    )


def _failure(stored: str | None) -> Failure | None:
    if stored is None:
        return None
    fields = json.loads(stored)
    kinds = {"phase": Phase, "boundary": Boundary, "cause": Cause}
    return Failure(**fields | {name: kind(fields[name]) for name, kind in kinds.items()})
