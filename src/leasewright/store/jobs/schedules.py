"""The last tick of each schedule. Moving it and enqueueing its jobs is one commit."""

import dataclasses
import json
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any, NamedTuple

from sqlalchemy import select, update

from leasewright.errors import Conflict, NotFound
from leasewright.model import routes
from leasewright.model.records import OPEN_STATES
from leasewright.model.values import moment
from leasewright.model.work import NewJobs
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, schedules, workers
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import enqueue
from leasewright.store.profiles import profile_states

_STATES = select(jobs.c.id, jobs.c.state).where(sql.among(jobs.c.id, "ids"))


class Fired(NamedTuple):
    made: int
    skipped: int
    unfinished: dict[str, int]
    """By profile, the job for which ticks were skipped."""


class Described(NamedTuple):
    schedule: dict[str, Any]
    route: str
    offered: bool
    """A live worker has it."""
    last_tick: float


def last_tick(tx: Tx, name: str) -> float:
    """A schedule that is new starts from now."""
    tx.run(tx.upsert(schedules).on_conflict_do_nothing(), name=name, last_tick=tx.now)
    return float(tx.scalar(select(schedules.c.last_tick).where(schedules.c.name == name)))


def offer(tx: Tx, worker: str, tasks: Collection[str], own: Mapping[str, dict[str, Any]]) -> None:
    """Note a starting worker's schedules, and that its tasks no longer have any others."""
    for name in sorted(own):
        last_tick(tx, name)
    rows = tx.all(select(schedules).order_by(schedules.c.name).with_for_update())
    live = _live_workers(tx)
    for row in rows:
        known = json.loads(row.definition or "{}")
        if row.name in own:
            watching = sorted({worker, *live.intersection(known.get("workers", ()))})
            known = {"schedule": own[row.name], "workers": watching, "dropped": False}
        elif known and not known["dropped"] and known["schedule"]["task"] in tasks:
            known["dropped"] = True
        else:
            continue
        tx.run(update(schedules).where(schedules.c.name == row.name), definition=json.dumps(known))


def described(tx: Tx, live: Set[str]) -> list[Described]:
    """Those within the caller's tags. One that was dropped is listed while a live worker has it."""
    found = []
    query = select(schedules).where(schedules.c.definition.is_not(None))
    for row in tx.all(query.order_by(schedules.c.name)):
        known = json.loads(row.definition)
        own, offered = known["schedule"], not live.isdisjoint(known["workers"])
        kind = routes.PROFILE if own["profile"] else routes.TAG
        route = routes.route(kind, own["profile"] or own["tag"])
        if (offered or not known["dropped"]) and scope.has_route(tx, route):
            found.append(Described(own, route, offered, row.last_tick))
    return found


def dismiss(tx: Tx, task: str, live: Set[str], user: str) -> None:
    """Drop the task's schedules that no live worker has. A worker that has one brings it back."""
    rows = tx.all(select(schedules).order_by(schedules.c.name).with_for_update())
    each = {row.name: json.loads(row.definition) for row in rows if row.definition}
    own = {name: known for name, known in each.items() if known["schedule"]["task"] == task}
    if not own:
        raise NotFound(
            f"Task {task} has no schedule.", hint="See them with: leasewright schedule list"
        )
    if not (idle := [name for name, known in own.items() if live.isdisjoint(known["workers"])]):
        raise Conflict(f"A live worker has the schedules of task {task}. None was dismissed.")
    if new := [name for name in idle if not own[name]["dropped"]]:
        tx.emit("schedules_dismissed", task=task, by=tx.actor or user)
    for name in new:
        dropped = json.dumps(own[name] | {"dropped": True})
        tx.run(update(schedules).where(schedules.c.name == name), definition=dropped)


def _live_workers(tx: Tx) -> set[str]:
    return set(tx.run(select(workers.c.id).where(workers.c.expires_at > tx.now)).scalars())


def fire(
    tx: Tx, name: str, seen: float, last: float, due: Sequence[float], one: NewJobs, skip: bool
) -> Fired | None:
    """Enqueue a copy of the one job for each tick and profile.

    With `skip`, a profile gets only the latest tick's, and none while its last is unfinished.
    None means that another worker has moved the schedule on from `seen`.
    """
    this = update(schedules).where(schedules.c.name == name)
    moving = this.where(schedules.c.last_tick == seen).values(last_tick=last)
    if (row := tx.first(moving.returning(schedules.c.last_jobs))) is None:
        return None
    (job,) = one.jobs
    accounts = {each.name: each.account for each in profile_states.serving(tx, [job.route])}
    # Kept without `skip` too, so that it holds from the first tick after it is turned on.
    last_jobs: dict[str, int] = json.loads(row.last_jobs or "{}")
    busy = _unfinished(tx, last_jobs) if skip else {}
    every = [(tick, profile) for tick in due for profile in sorted(accounts)]
    chosen = [(tick, p) for tick, p in every if not skip or (tick == due[-1] and p not in busy)]
    new = [
        dataclasses.replace(job, route=routes.route(routes.PROFILE, profile), run_at=tick)
        for tick, profile in chosen
    ]
    if added := enqueue.insert(tx, dataclasses.replace(one, jobs=new)):
        last_jobs |= {profile: id for (_, profile), (id, _) in zip(chosen, added, strict=True)}
        tx.run(this.values(last_jobs=json.dumps(last_jobs)))
    skipped = sorted(set(every).difference(chosen))
    for tick, profile in skipped:
        facts = {"task": job.task, "tick": moment(tick).isoformat(), "last_job": last_jobs[profile]}
        tx.emit("tick_skipped", None, accounts[profile], profile, **facts)
    return Fired(len(added), len(skipped), {profile: last_jobs[profile] for _, profile in skipped})


def _unfinished(tx: Tx, last_jobs: Mapping[str, int]) -> Collection[str]:
    states = dict(tx.all(_STATES, ids=sql.pack_each(last_jobs.values())))
    return {profile for profile, id in last_jobs.items() if states.get(id) in OPEN_STATES}
