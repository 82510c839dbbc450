"""Sends the jobs that an agent calls for, under its server's budget if that has one."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from leasewright.backend import Backend
from leasewright.client.jobs import mending
from leasewright.errors import InvalidInput
from leasewright.model import money
from leasewright.model.money import CREDITS, Price
from leasewright.model.values import check_name
from leasewright.model.work import NewJob, new_job
from leasewright.store.changes import calls
from leasewright.store.jobs import enqueue
from leasewright.store.money import agent_budgets, purses
from leasewright.store.money.agent_budgets import Limits as Limits
from leasewright.tasks.app import App, registry_of


class Caller(NamedTuple):
    app: App
    profile: str
    budget: Limits | None


def start_budget(
    backend: Backend, app: App, profiles: Collection[str], given: Sequence[str]
) -> Limits:
    """Check a server's `--budget`, and store it for people to see."""
    asked, registry = money.check_budgets(given, periodic=True), registry_of(app)
    if not (profiles and registry.tasks):
        raise InvalidInput(
            "--budget limits calls of tasks, and not clicks in a tab, so here it would hold "
            f"nothing back. Give the server {'its tasks' if profiles else 'a --profile'}."
        )
    # A follow-up may be of a task that only workers have.
    units = registry.units | {each.unit for each in backend.db.read(purses.prices).values()}
    by_unit: dict[str, tuple[int, float]] = {}
    for named, amount, period in asked:
        assert amount is not None and period
        unit = named or money.default_unit({*registry.units})
        if unit is None or unit not in units:
            theirs = f"The tasks have theirs in: {', '.join(sorted(registry.units))}."
            raise InvalidInput(
                f"No task of this server has a cost in {unit or CREDITS}, so that budget would "
                f"hold nothing back. {theirs if registry.units else 'Give the flow a cost.'}"
            )
        if unit in by_unit:
            raise InvalidInput(f"The budget in {unit} is given twice.")
        by_unit[unit] = amount, period
    budget = Limits(frozenset(check_name("profile", each) for each in profiles), by_unit)
    backend.db.write(agent_budgets.store, budget)
    return budget


def send(
    backend: Backend, caller: Caller, task: str, args: Mapping[str, Any], key: str | None
) -> int:
    from leasewright.sheets.sending import sending

    (job,) = sending.gather([new_job(task, args, profile=caller.profile, key=key)], caller.app)
    call, db = _call(caller, job), backend.db
    job.agent = call.agent
    if (new := backend.read_batch([job])).digests:
        db.read_indexed(enqueue.check, new)  # Before any upload.
    id, is_new = db.write(calls.send, backend.upload_batch(new), call)
    if caller.budget and not is_new and db.read_indexed(calls.under_other_budget, id, call):
        db.write(calls.take_over, id, call)
    return id


def correct(backend: Backend, caller: Caller, id: int, changes: mending.Changes, seen: str) -> int:
    request = mending.request_for(backend, id, changes, caller.app, seen, pay_again=False)
    return backend.db.write(calls.correct, id, request, _call(caller, request.job))


def left(backend: Backend, app: App, budget: Limits) -> dict[str, Decimal]:
    return backend.db.read_indexed(calls.left, budget, _prices(app))


def _call(caller: Caller, job: NewJob) -> calls.Call:
    from leasewright.sheets.sending import prices

    spec = registry_of(caller.app).find(job.task)
    price = prices.declared(spec, job) if caller.budget else None
    return calls.Call(job.task, caller.profile, caller.budget, price, _prices(caller.app))


def _prices(app: App) -> dict[str, Price]:
    return purses.prices_of({name: spec.flags for name, spec in registry_of(app).tasks.items()})
