"""Reads jobs as people see them: with `blocked` derived, and what each one waits for."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, Select, func, or_, select, tuple_

from leasewright.errors import NotFound
from leasewright.model import gate, routes
from leasewright.model.explain import Scene, describe
from leasewright.model.records import (
    FINAL_STATES,
    Artifact,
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
from leasewright.store.schema import Name, jobs
from leasewright.store.transaction import Tx

_BY_ID = select(jobs).where(sql.among(jobs.c.id, "ids"))
_GATED = (State.QUEUED, State.WAITING)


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
    query = select(jobs).where(~jobs.c.pruned).order_by(jobs.c.id.desc()).limit(limit)
    for column in ("task", "profile", "account"):
        if (value := getattr(wanted, column)) is not None:
            query = query.where(jobs.c[column] == value)
    if wanted.before is not None:
        query = query.where(jobs.c.id < wanted.before)
    if wanted.search:
        query = query.where(_matches(wanted.search))
    given: dict[str, str] = {}
    if wanted.state in (State.BLOCKED, *_GATED):
        query, given = _by_gate(tx, query, wanted)
    elif wanted.state is not None:
        query = query.where(jobs.c.state == wanted.state.value)
    if wanted.reason is not None and wanted.state is not State.BLOCKED:
        query = query.where(jobs.c.reason == wanted.reason)
    return _records(tx, tx.all(query, **given))


def _matches(search: str) -> Any:
    as_stored = json.dumps(search)[1:-1]
    texts = [(jobs.c.task, search), (jobs.c.key, search), (jobs.c.workspace, search)]
    texts += [(jobs.c.args, as_stored), (jobs.c.receipt, as_stored)]
    tests = [column.icontains(text, autoescape=True) for column, text in texts]
    if search.isascii() and search.isdigit() and len(search) < 19:
        tests.append(jobs.c.id == int(search))
    return or_(*tests)


def _by_gate(tx: Tx, query: Select[Any], wanted: Filter) -> tuple[Select[Any], dict[str, str]]:
    outlook = survey.outlook(tx)
    fitting = [
        lane
        for lane in outlook.lanes
        if (state_and_reason := _shown(lane, outlook))[0] is wanted.state
        and wanted.reason in (None, state_and_reason[1])
    ]
    lanes = select(sql.rows("lanes", route=Name, lane=Name))
    query = query.where(
        jobs.c.state.in_({lane.state for lane in fitting}),
        tuple_(jobs.c.route, jobs.c.lane).in_(lanes),
    )
    return query, {"lanes": sql.pack({(lane.route, lane.lane) for lane in fitting})}


def _shown(lane: survey.OpenLane, outlook: survey.Outlook) -> tuple[State, str | None]:
    block = outlook.block(lane)
    return (State.BLOCKED, block.reason.value) if block else (State(lane.state), lane.reason)


def counts(tx: Tx, final: bool) -> list[JobCount]:
    outlook = survey.outlook(tx)
    totals: Counter[tuple[State, str | None]] = Counter()
    for lane in outlook.lanes:
        totals[_shown(lane, outlook)] += lane.jobs
    if final:
        for state in (State.SUCCEEDED, State.CANCELLED):
            # These have no reason, so the index alone can count them.
            totals[state, None] = tx.scalar(select(func.count()).where(jobs.c.state == state.value))
        failed = select(jobs.c.reason, func.count()).where(jobs.c.state == State.FAILED.value)
        for reason, number in tx.all(failed.group_by(jobs.c.reason)):
            totals[State.FAILED, reason] = number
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
