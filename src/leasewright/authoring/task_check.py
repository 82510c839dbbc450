"""Finds the unfinished jobs that a worker with new code would refuse, before there is one."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from leasewright.errors import InvalidInput
from leasewright.model import funds
from leasewright.model.masking import Mask
from leasewright.model.record_marks import shows
from leasewright.model.records import AGENT_TAB, FINAL_STATES
from leasewright.model.secret_arguments import texts_in, values_of
from leasewright.model.secrets import redact
from leasewright.model.values import clip
from leasewright.model.work import NewJob, map_files
from leasewright.store.changes import edits
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import workers
from leasewright.store.money import purses
from leasewright.store.profiles import accounts
from leasewright.store.runs import references
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.tasks.spec import TaskSpec

Kind = Literal["invalid_arguments", "unknown_task", "no_longer_a_flow", "invalid_cost"]

# The worker validates before it fetches the files, so there too they do not exist yet.
_NOT_FETCHED = Path("/leasewright-inputs")


@shows("task", "kind", "jobs", if_set=["to_set", "to_unset"])
@dataclass(frozen=True, slots=True, kw_only=True)
class TaskProblem:
    """This groups the jobs of one task that a worker would refuse for one cause."""

    task: str
    kind: Kind
    message: str
    """As it is for the first of them."""
    submitted: bool
    """They were or may have been, so they cannot be edited."""
    to_set: list[str]
    """The arguments that are missing or wrong."""
    to_unset: list[str]
    """The arguments that the task does not take."""
    jobs: list[int]


@shows("checked", counted=["problems", "warnings"])
@dataclass(frozen=True, slots=True, kw_only=True)
class TaskCheck:
    """This says which unfinished jobs a worker with a given app would refuse."""

    checked: int
    """How many jobs are unfinished."""
    problems: list[TaskProblem]
    elsewhere: dict[str, int]
    """How many jobs each task has that belongs to a live worker with another app."""
    warnings: list[str] = field(default_factory=list)
    """Each names a balance hook or a budget that would not work with the app's costs."""


class Refusal(NamedTuple):
    message: str
    to_set: tuple[str, ...] = ()
    to_unset: tuple[str, ...] = ()
    kind: Kind = "invalid_arguments"


def check(db: Database, app: App) -> TaskCheck:
    specs = registry_of(app).tasks
    # A worker that shares a task with the app runs its old code, and is about to be replaced.
    others = [each.tasks for each in db.read(workers.listed) if specs.keys().isdisjoint(each.tasks)]
    elsewhere = dict.fromkeys(itertools.chain(*others), 0)
    problems: dict[Any, TaskProblem] = {}
    checked, batches = 0, set()
    for row, job in each_stored(db, db.read_indexed(edits.unfinished)):
        if row.state in FINAL_STATES or job.task.startswith(AGENT_TAB):
            continue
        checked += 1
        if job.task in elsewhere:
            elsewhere[job.task] += 1
            continue
        if row.batch and row.intent_at is None:
            batches.add(row.batch)
        if found := _judge(db, specs.get(job.task), row, job):
            submitted = row.intent_at is not None or row.restored
            cause = job.task, found.kind, submitted, found.to_set, found.to_unset
            if cause not in problems:
                problems[cause] = TaskProblem(
                    task=job.task,
                    kind=found.kind,
                    message=found.message,
                    submitted=submitted,
                    to_set=[*found.to_set],
                    to_unset=[*found.to_unset],
                    jobs=[],
                )
            problems[cause].jobs.append(row.id)
    # The smallest edit first, so that a larger one meets only the jobs that need all of it.
    ordered = sorted(problems.values(), key=lambda p: (p.task, len(p.to_set) + len(p.to_unset)))
    waiting = {task: jobs for task, jobs in elsewhere.items() if jobs}
    warnings = db.read(_money_warnings, registry_of(app), batches)
    return TaskCheck(checked=checked, problems=ordered, elsewhere=waiting, warnings=warnings)


def _money_warnings(tx: Tx, registry: Registry, batches: set[str]) -> list[str]:
    found = []
    if registry.balances and not registry.units:
        found.append(
            "The app has a balance hook and no task with a cost, so the balance holds no job "
            "back. Give the flow one, as in @app.task(cost=10)."
        )
    prices = purses.prices(tx)
    kept = registry.units | {
        unit for task, (unit, _) in prices.items() if task not in registry.tasks
    }
    # Until some task has a cost, a budget that names no unit has yet to get one.
    gone = {unit for unit, _ in prices.values()} - kept
    owners = {funds.of_account(each.name): f"Account {each.name}" for each in accounts.listed(tx)}
    owners |= {funds.of_batch(name): f"Batch {name}" for name in batches}
    for (owner, unit), purse in sorted(purses.read(tx, owners).items()):
        if purse.budget is not None and (unit in gone or not kept):
            then = "hold nothing back" if purse.period else "block all its jobs"
            found.append(
                f"{owners[owner]} has a budget in {unit}, and no task would have a cost in that. "
                f"The budget would {then}."
            )
    return found


def each_stored(db: Database, ids: Sequence[int]) -> Iterator[edits.Stored]:
    """A page at a time, and with no transaction open while the user's validators run."""
    end = 0
    while end < len(ids):
        page, end = db.read_indexed(edits.read, ids, end)
        yield from page


def _judge(db: Database, spec: TaskSpec | None, row: Any, job: NewJob) -> Refusal | None:
    if spec is None:
        return Refusal(f"The app has no task {job.task}.", kind="unknown_task")
    if row.intent_at is not None and not spec.flags.flow:
        changed = f"Task {job.task} was a flow, and is now a plain task."
        return Refusal(changed, kind="no_longer_a_flow")
    found = refusal(db, spec, job, row.unmet)
    # A job that is submitted goes on, whatever its cost turns out to be.
    return None if found and found.kind == "invalid_cost" and row.intent_at is not None else found


def refusal(db: Database, spec: TaskSpec, job: NewJob, unmet: int | None) -> Refusal | None:
    """As `JobRun.validate` judges it. With `unmet` jobs to wait for, their part is not known."""
    if job.references and not unmet:
        try:
            job = db.read_indexed(references.resolve_request, job)
        except InvalidInput as error:
            return Refusal(str(error), tuple(job.references or ()))
    found = _refusal(spec, job)
    # A validator's message may repeat the value.
    return found and found._replace(message=Mask.of(job.carried).text(found.message))


def _refusal(spec: TaskSpec, job: NewJob) -> Refusal | None:
    if job.files:
        folders = (_NOT_FETCHED / str(number) for number in itertools.count())
        job = replace(job, files=map_files(job.files, lambda file: next(folders) / file.name))
    try:
        problems = spec.arguments.problems(job)
    except InvalidInput as error:
        return Refusal(str(error))
    except Exception as error:
        what = redact(f"{type(error).__name__}: {error}")
        return Refusal(clip(f"A validator of task {job.task} raised {what}"))
    if not problems:
        return _of_cost(spec, job)
    names = {str(place[0]) for place in problems if place}
    taken = {name for name in names if spec.arguments.takes(name)}
    # The advice on a sheet's columns is for one that is yet to be sent.
    texts = [
        InvalidInput(f"unknown argument {place[0]}")
        if str(each).startswith("unknown argument")
        else each
        for place, each in problems.items()
    ]
    message = redact(str(spec.arguments.complaint(texts)))
    return Refusal(message, tuple(sorted(taken)), tuple(sorted(names - taken)))


def _of_cost(spec: TaskSpec, job: NewJob) -> Refusal | None:
    if job.references or not callable(spec.options.cost):
        return None
    given = json.loads(job.args) | dict(job.files)
    try:
        spec.cost_of(
            spec.arguments.validate(given, from_table=job.from_table, notation=job.notation)
        )
    except InvalidInput as error:
        hidden = Mask.of(texts_in(values_of(job.args, spec.arguments.secrets | job.secrets)))
        return Refusal(clip(redact(hidden.text(str(error)))), kind="invalid_cost")
    return None
