"""For the test kit: ends waits, for a site or for a person, as if their time had passed."""

import json
from typing import Any

from sqlalchemy import func, select, update

from leasewright.model.funds import dry_units
from leasewright.model.records import State
from leasewright.store.db.schema import accounts, events, jobs, questions
from leasewright.store.db.transaction import Tx

_A_DAY = 86_400.0
_LAST_DOUBT = (
    select(events.c.data)
    .where(events.c.job == jobs.c.id, events.c.kind == State.IN_DOUBT.value)
    .order_by(events.c.id.desc())
    .limit(1)
    .scalar_subquery()
)


def _put_off(tx: Tx) -> list[Any]:
    # A wait that follows a failure has a cause, and one for a request to land ends with `settle`.
    return [
        jobs.c.state == State.IN_DOUBT.value,
        jobs.c.wake_at > tx.now,
        func.coalesce(jobs.c.settle_until, 0) <= tx.now,
        ~_LAST_DOUBT.contains('"cause"'),
    ]


def busy_accounts(tx: Tx) -> list[str]:
    # A plain task's `Busy` is a cooldown too, which blocks its jobs and so holds up no drain.
    busy = accounts.c.busy_until > tx.now, accounts.c.cooldown_until <= tx.now
    return [*tx.run(select(accounts.c.name).where(*busy)).scalars()]


def put_off_recoveries(tx: Tx) -> set[tuple[str, str]]:
    """The route and lane of each job whose `recover` was told to come back later."""
    rows = tx.all(select(*jobs.c["route", "lane"]).where(*_put_off(tx)))
    return {(row.route, row.lane) for row in rows}


def end_busy(tx: Tx) -> None:
    tx.run(update(accounts).where(accounts.c.name.in_(busy_accounts(tx))).values(busy_until=0))
    tx.run(update(jobs).where(*_put_off(tx)).values(due_at=tx.now, wake_at=None))
    tx.notify()


def end_question(tx: Tx, id: int) -> None:
    waits = questions.c.id == id, questions.c.until > tx.now
    tx.run(update(questions).where(*waits).values(until=tx.now))


def end_dry(tx: Tx) -> None:
    tx.run(update(accounts).where(accounts.c.dry.is_not(None)).values(dry=None))


def dry_for_now(tx: Tx) -> dict[str, str]:
    """The accounts that would soon be tried again, each with what would keep it dry."""
    found = {}
    told = select(*accounts.c["name", "dry"]).where(accounts.c.dry.is_not(None))
    for name, stored in tx.all(told):
        units = dry_units(stored)
        kept = {
            unit: dry._replace(until=tx.now + _A_DAY)
            for unit, dry in units.items()
            if dry.pause and tx.now < dry.until <= tx.now + dry.pause
        }
        if kept:
            found[name] = json.dumps({**units, **kept})
    return found


def keep_dry(tx: Tx) -> None:
    for name, stored in dry_for_now(tx).items():
        tx.run(update(accounts).where(accounts.c.name == name).values(dry=stored))
