"""The processes that take leases, and the tasks that they know."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sqlalchemy import Row, bindparam, delete, select, update

from leasewright.model import money
from leasewright.model.gate import Mode
from leasewright.model.profile_state import TaskFlags
from leasewright.model.records import AGENT_TAB, TaskRecord, WorkerRecord
from leasewright.model.values import moment
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import accounts, tasks, workers
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import task_pauses
from leasewright.store.leases import continuity, deaths, renewal_notes
from leasewright.store.money import balances, budgets
from leasewright.store.runs import lanes

if TYPE_CHECKING:
    from leasewright.store.leases.leases import HolderId
_HEARD = (workers.c.expires_at > bindparam("now")) | sql.among(workers.c.id, "noted")
_LIVE = select(workers).where(_HEARD, workers.c.task_flags.is_not(None))
_CLAIMING = _LIVE.with_only_columns(*workers.c["id", "task_flags"]).where(~workers.c.stopping)


def register(tx: Tx, holder_id: HolderId, facts: dict[str, Any]) -> float:
    """`facts` are the row's host, pid, browsers and concurrency. Returns the database's time."""
    continuity.refuse_if_suspect(tx)
    times = {"started_at": tx.now, "seen_at": tx.now, "expires_at": tx.now + holder_id.ttl}
    tx.put(workers, id=holder_id.id, name=holder_id.name, **facts, **times)
    return tx.now


def offer(tx: Tx, worker: str, known: Sequence[tuple[TaskRecord, TaskFlags]]) -> None:
    describe(tx, known)
    flags = json.dumps({task.name: flags._asdict() for task, flags in known})
    tx.run(update(workers).where(workers.c.id == worker).values(task_flags=flags))
    deaths.replace(tx, worker, [task.name for task, _ in known])


def describe(tx: Tx, known: Sequence[tuple[TaskRecord, TaskFlags]], *, keep: bool = False) -> None:
    """With `keep`, what workers have said of a task stands, unless its cost is in a new unit."""
    for task, own in sorted(known, key=lambda pair: pair[0].name):
        if not (task.name.startswith(AGENT_TAB) or (keep and _is_described(tx, task))):
            described = {"description": task.description, "arguments": json.dumps(task.arguments)}
            kind = {"flow": task.flow, "recovers": task.recovers, "once": own.once}
            tx.put(tasks, name=task.name, unit=own.unit, price=own.price, **kind, **described)
    budgets.match_all(tx)
    balances.look_again(tx)
    lanes.forget_prices(tx, {task.name for task, _ in known})


def _is_described(tx: Tx, task: TaskRecord) -> bool:
    same = tasks.c.name == task.name, tasks.c.unit == task.unit
    return tx.first(select(tasks.c.name).where(*same)) is not None


def mark_stopping(tx: Tx, worker: str) -> None:
    tx.run(update(workers).where(workers.c.id == worker).values(stopping=True))


def unregister(tx: Tx, worker: str) -> None:
    tx.run(delete(workers).where(workers.c.id == worker))


def _alive(tx: Tx) -> dict[str, Any]:
    return {"now": tx.now, "noted": sql.pack_each(renewal_notes.read(tx))}


def alive(tx: Tx) -> set[str]:
    """The ids of all the live processes that take leases."""
    return {*tx.run(select(workers.c.id).where(_HEARD), **_alive(tx)).scalars()}


def claiming(tx: Tx) -> set[str]:
    """The ids of the workers that still claim jobs, and so keep their schedules."""
    return {worker.id for worker in tx.direct(_CLAIMING, **_alive(tx))}


def known_tasks(tx: Tx, but: str | None = None) -> dict[str, TaskFlags]:
    """The tasks of the workers that still claim jobs, but for the one with that id."""
    return {
        name: TaskFlags(**flags)
        for worker in tx.direct(_CLAIMING, **_alive(tx))
        if worker.id != but
        for name, flags in json.loads(worker.task_flags).items()
    }


def listed(tx: Tx) -> list[WorkerRecord]:
    held: dict[str, list[str]] = {}
    leases = select(accounts.c.holder, accounts.c.leased_profile)
    seen = accounts.c.holder.is_not(None), scope.profiles(tx, accounts.c.leased_profile)
    for holder, profile in tx.all(leases.where(*seen)):
        held.setdefault(holder, []).append(profile)
    return [
        WorkerRecord(**facts(worker), profiles=sorted(held.get(worker.id, [])))
        for worker in tx.all(_LIVE.order_by(workers.c.started_at), **_alive(tx))
    ]


def facts(worker: Row[Any]) -> dict[str, Any]:
    """The fields of its record, but for its profiles."""
    plain = "id", "name", "host", "pid", "browsers", "concurrency", "stopping"
    return {name: getattr(worker, name) for name in plain} | {
        "tasks": deaths.tasks_of(worker),
        "agent_tabs": any(name.startswith(AGENT_TAB) for name in json.loads(worker.task_flags)),
        "started_at": moment(worker.started_at),
        "seen_at": moment(worker.seen_at),
    }


def described_tasks(tx: Tx) -> list[TaskRecord]:
    """With any that was paused before a worker offered it."""
    found = {
        task.name: TaskRecord(
            name=task.name,
            flow=task.flow,
            description=task.description,
            arguments=json.loads(task.arguments),
            recovers=task.recovers,
            unit=task.unit,
            cost=None if task.price is None else money.exact(task.price),
        )
        for task in tx.all(select(tasks))
    }
    for name, state in task_pauses.states(tx).items():
        found[name] = replace(
            found.get(name, _not_offered(name)),
            paused=state.mode is Mode.PAUSED,
            trial=state.mode is Mode.TRIAL,
            cause=state.cause,
            failed_jobs=state.failed_jobs,
        )
    return [found[name] for name in sorted(found)]


def described_task(tx: Tx, name: str) -> TaskRecord:
    return next((task for task in described_tasks(tx) if task.name == name), _not_offered(name))


def _not_offered(name: str) -> TaskRecord:
    return TaskRecord(name=name, flow=False, description="", arguments={})
