"""The processes that take leases, and the tasks that they know."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, select, update

from leasewright.model.records import TaskRecord, WorkerRecord
from leasewright.model.standing import Traits
from leasewright.model.values import moment
from leasewright.store.leases import Asker
from leasewright.store.schema import accounts, tasks, workers
from leasewright.store.transaction import Tx


def register(tx: Tx, asker: Asker, facts: dict[str, Any]) -> float:
    """`facts` are the row's host, pid, browsers and concurrency. Returns the database's time."""
    times = {"started_at": tx.now, "seen_at": tx.now, "expires_at": tx.now + asker.ttl}
    tx.put(workers, id=asker.id, name=asker.name, **facts, **times)
    return tx.now


def offer(tx: Tx, worker: str, known: Sequence[tuple[TaskRecord, Traits]]) -> None:
    for task, _ in sorted(known, key=lambda pair: pair[0].name):
        described = {"description": task.description, "arguments": json.dumps(task.arguments)}
        tx.put(tasks, name=task.name, flow=task.flow, **described)
    traits = json.dumps({task.name: traits._asdict() for task, traits in known})
    tx.run(update(workers).where(workers.c.id == worker).values(tasks=traits))


def mark_stopping(tx: Tx, worker: str) -> None:
    tx.run(update(workers).where(workers.c.id == worker).values(stopping=True))


def unregister(tx: Tx, worker: str) -> None:
    tx.run(delete(workers).where(workers.c.id == worker))


def _live(tx: Tx) -> Any:
    return select(workers).where(workers.c.expires_at > tx.now, workers.c.tasks.is_not(None))


def known_tasks(tx: Tx) -> dict[str, Traits]:
    """The tasks of the workers that still claim jobs."""
    return {
        name: Traits(*(traits[field] for field in Traits._fields))
        for worker in tx.all(_live(tx).where(~workers.c.stopping))
        for name, traits in json.loads(worker.tasks).items()
    }


def listed(tx: Tx) -> list[WorkerRecord]:
    held: dict[str, list[str]] = {}
    leases = select(accounts.c.holder, accounts.c.leased_profile)
    for holder, profile in tx.all(leases.where(accounts.c.holder.is_not(None))):
        held.setdefault(holder, []).append(profile)
    return [
        WorkerRecord(
            id=worker.id,
            name=worker.name,
            host=worker.host,
            pid=worker.pid,
            tasks=sorted(json.loads(worker.tasks)),
            browsers=worker.browsers,
            concurrency=worker.concurrency,
            stopping=worker.stopping,
            profiles=sorted(held.get(worker.id, [])),
            started_at=moment(worker.started_at),
            seen_at=moment(worker.seen_at),
        )
        for worker in tx.all(_live(tx).order_by(workers.c.started_at))
    ]


def described_tasks(tx: Tx) -> list[TaskRecord]:
    return [
        TaskRecord(
            name=task.name,
            flow=task.flow,
            description=task.description,
            arguments=json.loads(task.arguments),
        )
        for task in tx.all(select(tasks).order_by(tasks.c.name))
    ]
