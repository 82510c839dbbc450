"""Streams the event history in the orders that the audit needs.

Each stream is one statement, and so one snapshot: neither a late commit nor pruning can leave a
hole in it. PostgreSQL's ids are not in commit order across the store, but they are within an
account, a purse and a job's submissions, whose writers take their ids while they hold that row.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, and_, case, cast, func, literal_column, select, union_all

from leasewright.model.funds import of_account, of_batch
from leasewright.store.db.schema import events, jobs, purses, submissions
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs.submissions import EVENT as RESUBMITTED
from leasewright.store.money import agent_budgets, budgets, charges

BUDGET, CHARGE = budgets.EVENT, charges.EVENT

_ROWS_AT_A_TIME = 1_000


class Entry(NamedTuple):
    id: int
    kind: str
    job: int | None
    account: str
    token: int
    holder_name: str
    data: str | None
    """JSON text."""


_ENTRIES = select(*(events.c[field] for field in Entry._fields))


def size(tx: Tx) -> int:
    return int(tx.scalar(select(func.count()).select_from(events)))


def by_account(tx: Tx) -> Iterator[Entry]:
    """Everything written under a lease, one account after another."""
    query = _ENTRIES.where(events.c.account.is_not(None), events.c.token.is_not(None))
    return _stream(tx, query.order_by(events.c.account, events.c.id))


def by_job(tx: Tx, kinds: Collection[str]) -> Iterator[Entry]:
    query = _ENTRIES.where(events.c.job.is_not(None), events.c.kind.in_(kinds))
    return _stream(tx, query.order_by(events.c.job, events.c.id))


def of_kinds(tx: Tx, kinds: Collection[str]) -> Iterator[Entry]:
    return _stream(tx, _ENTRIES.where(events.c.kind.in_(kinds)).order_by(events.c.id))


def standing_budgets(tx: Tx) -> Sequence[tuple[str, str, int, float | None]]:
    query = select(*purses.c["owner", "unit", "budget", "period"])
    return tx.all(query.where(purses.c.budget.is_not(None), purses.c.profiles.is_(None)))


def budgets_of_agents(tx: Tx) -> Sequence[Any]:
    """They never change, and so have no events."""
    return agent_budgets.every(tx)


def horizon(tx: Tx) -> int | None:
    """The oldest event that is of no job. None of those has been pruned since."""
    oldest: int | None = tx.scalar(select(func.min(events.c.id)).where(events.c.job.is_(None)))
    return oldest


def wrong_sums(tx: Tx) -> Sequence[tuple[str, str, int, int]]:
    """Each owner and unit whose `spent` is not the sum of its submissions, and those two."""
    zero, paid = literal_column("0", BigInteger), submissions.c
    parts = union_all(
        select(*purses.c["owner", "unit", "spent"], zero.label("cost")),
        *(
            select(prefix + name, paid.unit, zero, paid.cost).where(name.is_not(None))
            for prefix, name in ((of_batch(""), paid.batch), (of_account(""), paid.account))
        ),
    ).subquery()
    key = parts.c.owner, parts.c.unit
    spent, cost = (cast(func.sum(each), BigInteger) for each in (parts.c.spent, parts.c.cost))
    return tx.all(select(*key, spent, cost).group_by(*key).having(spent != cost).order_by(*key))


def shared_receipts(tx: Tx) -> list[tuple[Entry, int]]:
    """Each event of a receipt, recovered or given by hand, that a job like its own has or had."""
    restart, own = events.alias(), submissions.alias()
    number = select(func.count()).where(
        restart.c.job == events.c.job, restart.c.kind == RESUBMITTED, restart.c.id < events.c.id
    )
    recovered = (events.c.kind == "receipt") & events.c.data.endswith('"recovered":true}')
    given = (events.c.kind == "resolved") & events.c.data.startswith('{"submitted":true')
    found = _ENTRIES.add_columns(number.scalar_subquery().label("number"))
    got = found.where(recovered | given).subquery()
    ended = own.c.job == jobs.c.id, own.c.number == got.c.number, own.c.number < jobs.c.resubmits
    receipt, account = (
        case((own.c.job.is_(None), jobs.c[name]), else_=own.c[name])
        for name in ("receipt", "account")
    )
    other, past = jobs.alias(), submissions.alias()
    has = select(func.min(other.c.id)).where(
        other.c.receipt.is_not(None),
        other.c.receipt == receipt,
        other.c.task == jobs.c.task,
        other.c.account == account,
        other.c.id != jobs.c.id,
    )
    had = select(func.min(other.c.id)).where(
        past.c.receipt.is_not(None),
        past.c.receipt == receipt,
        past.c.account == account,
        past.c.job == other.c.id,
        other.c.task == jobs.c.task,
        past.c.number < case((other.c.id == jobs.c.id, got.c.number), else_=other.c.resubmits),
    )
    twin = func.coalesce(has.scalar_subquery(), had.scalar_subquery())
    query = select(*got.c[Entry._fields], twin).join_from(got, jobs, jobs.c.id == got.c.job)
    with tx.run(_in_parts(query.outerjoin(own, and_(*ended)))) as rows:
        return [(Entry._make(row[:-1]), row[-1]) for row in rows if row[-1] is not None]


def _in_parts(query: Any) -> Any:
    return query.execution_options(yield_per=_ROWS_AT_A_TIME)


def _stream(tx: Tx, query: Any) -> Iterator[Entry]:
    with tx.run(_in_parts(query)) as rows:
        yield from map(Entry._make, rows)
