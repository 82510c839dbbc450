"""The work that stands still for want of a worker. Pages, messages and metrics all ask here."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, select

from leasewright.model import cron, gate, routes
from leasewright.model.records import State
from leasewright.model.status import DeadWorker, StalledSchedule
from leasewright.model.values import moment_or_none
from leasewright.store import scope
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import accounts, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import schedules
from leasewright.store.leases import deaths, workers
from leasewright.store.leases.workers import known_tasks as known_tasks
from leasewright.store.views import tally

DEAD_DAYS = 7


def dead(tx: Tx) -> list[DeadWorker]:
    """Those that are neither dismissed, replaced nor old. The last to be heard from comes first."""
    own = schema.workers.c
    lately = select(schema.workers).where(own.seen_at > tx.now - DEAD_DAYS * 86_400)
    rows = tx.all(lately.where(deaths.NOT_DISMISSED).order_by(own.seen_at.desc(), own.id))
    alive = workers.alive(tx)
    if not (rows := [row for row in rows if row.id not in alive]):
        return []
    had = {row.id: deaths.losses_of(row) for row in rows}
    for account in _held_by_the_dead(tx):
        if account.holder in had:
            had[account.holder][account.leased_profile] = deaths.running_on(tx, account)
    ids = sql.pack_each(id for lost in had.values() for ids in lost.values() for id in ids)
    query = select(jobs.c.id).where(sql.among(jobs.c.id, "ids"), scope.jobs(tx))
    seen, known = {*tx.run(query, ids=ids).scalars()}, known_tasks(tx)
    return [
        DeadWorker(
            **workers.facts(row),
            profiles=sorted(p for p in had[row.id] if not tx.scope or p in tx.scope.profiles),
            jobs=sorted(id for ids in had[row.id].values() for id in ids if id in seen),
            unserved=[task for task in deaths.tasks_of(row) if task not in known],
        )
        for row in rows
    ]


def _held_by_the_dead(tx: Tx) -> list[Row[Any]]:
    lease = select(*accounts.c["name", "holder", "leased_profile", "token"])
    held = tx.all(lease.where(accounts.c.holder.is_not(None)))
    alive = workers.alive(tx) if held else ()
    return [account for account in held if account.holder not in alive]


def stranded(tx: Tx) -> Sequence[str]:
    """The task of each job that is left running, until someone ends its dead holder's lease."""
    if not (held := [account.name for account in _held_by_the_dead(tx)]):
        return []
    running = select(jobs.c.task).where(jobs.c.state == State.RUNNING.value, scope.jobs(tx))
    return tx.run(running.where(sql.within(jobs.c.account, held))).scalars().all()


def stalled_schedules(tx: Tx) -> list[StalledSchedule]:
    found = schedules.described(tx, workers.claiming(tx))
    lanes = {(each.route, routes.lane(each.schedule["task"], None)) for each in found}
    served = gate.by_route(tally.deciding(tx, lanes))
    stalled = []
    for each in found:
        own = {name: each.schedule[name] for name in ("task", "cron", "timezone", "profile", "tag")}
        due = next(cron.ticks_after(own["cron"], own["timezone"], each.last_tick), tx.now)
        missed = due if due < tx.now - cron.ON_TIME else None
        if not each.offered:
            reason, detail = "no_worker", "No live worker has it."
        elif not served.get(each.route):
            lacking = "is named" if own["profile"] else "has the tag"
            reason, detail = "no_profile", f"No profile {lacking} {own['profile'] or own['tag']}."
        elif missed:
            reason, detail = "late", "Its worker has not enqueued its jobs."
        else:
            continue
        at = moment_or_none(missed)
        stalled.append(StalledSchedule(**own, reason=reason, detail=detail, missed_at=at))
    return stalled
