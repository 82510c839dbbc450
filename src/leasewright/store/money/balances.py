"""What a site says of an account's credit: its balance, and that it has run out."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import func, select, update

from leasewright.model import funds, limits, money
from leasewright.model.funds import Dry, dry_units
from leasewright.model.records import Phase
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import accounts, jobs, submissions
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.money import charges, purses

# Or a site that always says "in 0 seconds" would be asked without a pause.
_SHORTEST_WAIT = 1.0
UNREAD: dict[str, Any] = {"read_at": 0, "check_at": 0, "trouble": None}


class Reading(NamedTuple):
    since: float
    """When the hook began."""
    balances: Mapping[str, int | None]
    """By unit. None is for one of which the hook said nothing."""
    trouble: str | None = None


def record(fenced: FencedTx, job: int, reading: Reading) -> None:
    """`job` asked for it, and so is not submitting."""
    tx, account = fenced.tx, fenced.lease.account
    owner, dry = funds.of_account(account), _dry(tx, account)
    rows = tx.all(select(schema.purses).where(schema.purses.c.owner == owner))
    before = {row.unit: row for row in rows}
    for unit, read in reading.balances.items():
        balance = None if read is None else read - _taken_since(fenced, job, unit, reading.since)
        same = unit in before and before[unit].balance == balance
        pause = funds.next_pause(before[unit].pause if same else 0)
        times = {"read_at": reading.since, "check_at": tx.now + pause, "pause": pause}
        purses.change(tx, owner, unit, balance=balance, trouble=reading.trouble, **times)
        # The balance explains the refusal, and from now on says by itself what can be paid.
        if balance is not None and unit in dry and balance < (dry[unit].price or balance):
            del dry[unit]
            _set_dry(tx, account, dry)
    said = {u: str(money.exact(read)) for u, read in reading.balances.items() if read is not None}
    fenced.emit("balance_read", balance=said, error=reading.trouble)
    tx.notify()


def _taken_since(fenced: FencedTx, job: int, unit: str, since: float) -> int:
    """A flow that takes no lock may submit while the hook reads."""
    submitting = select(jobs.c.id).where(jobs.c.id == submissions.c.job, jobs.c.id != job)
    submitting = submitting.where(jobs.c.token.is_not(None), jobs.c.phase == Phase.SUBMIT.value)
    query = select(func.sum(submissions.c.cost)).where(
        submissions.c.account == fenced.lease.account,
        submissions.c.unit == unit,
        submissions.c.taken_at > since,
        (submissions.c.taken_at < charges.UNSETTLED) | submitting.exists(),
    )
    return int(fenced.tx.scalar(query) or 0)


def run_dry(
    fenced: FencedTx, task: str, unit: str, price: int | None, resets_in: float | None
) -> None:
    """Until the site's time, or for a pause that grows, after which a job may try again."""
    tx, account = fenced.tx, fenced.lease.account
    dry = {u: each for u, each in _dry(tx, account).items() if _is_recent(each, tx.now)}
    last = dry.get(unit, Dry(0, 0, [], price))
    if resets_in is not None:
        until, pause = tx.now + min(max(resets_in, _SHORTEST_WAIT), limits.SECONDS), 0.0
    elif last.until > tx.now:
        until, pause = last.until, last.pause
    else:
        pause = funds.next_pause(last.pause)
        until = tx.now + pause
    dry[unit] = Dry(until, pause, sorted({task, *last.tasks}), last.price and price)
    _set_dry(tx, account, dry)
    fenced.emit("out_of_credit", unit=unit, resets_in=resets_in)


def _is_recent(dry: Dry, now: float) -> bool:
    return dry.until > now - funds.SLOWEST_RECHECK


def _dry(tx: Tx, account: str) -> dict[str, Dry]:
    return dict(dry_units(tx.scalar(select(accounts.c.dry).where(accounts.c.name == account))))


def _set_dry(tx: Tx, account: str, dry: Mapping[str, Dry]) -> None:
    stored = json.dumps(dry) if dry else None
    tx.run(update(accounts).where(accounts.c.name == account).values(dry=stored))


def forget(tx: Tx, account: str | None = None) -> None:
    """Have the hook run before the next job that costs anything, on that account or on all."""
    purse = schema.purses.c
    which: Any = purse.owner == funds.of_account(account) if account else purse.read_at > 0
    tx.run(update(schema.purses).where(which).values(**UNREAD, pause=0))


def look_again(tx: Tx) -> None:
    """A worker that starts does not take an earlier one's word that an account cannot pay.

    It leaves what is locked, since whoever has that looks again in time.
    """
    told = select(*accounts.c["name", "dry"]).where(accounts.c.dry.is_not(None))
    for name, stored in tx.all(told.with_for_update(key_share=True, skip_locked=True)):
        timed = {u: dry for u, dry in dry_units(stored).items() if not dry.pause}
        _set_dry(tx, name, {u: dry for u, dry in timed.items() if dry.until > tx.now})
    purse = schema.purses.c
    free = select(purse.owner + purse.unit).where(purse.check_at > tx.now)
    keys = [*tx.run(free.with_for_update(key_share=True, skip_locked=True)).scalars()]
    if keys:
        theirs = sql.within(purse.owner + purse.unit, keys)
        tx.run(update(schema.purses).where(theirs).values(check_at=0))
