"""The fence: the one door for every write that is made under a lease."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import bindparam, select, update

from leasewright.model.profile_state import Lease
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import accounts, workers
from leasewright.store.db.transaction import Tx

A = TypeVar("A")
T = TypeVar("T")

REFUSED = object()

_HOLD = (
    select(accounts.c.name, accounts.c.token)
    .where(sql.among(accounts.c.name, "names"), accounts.c.holder == bindparam("holder"))
    .with_for_update(key_share=True)
)
_ADVANCE = (
    update(workers)
    .where(workers.c.id == bindparam("holder"), workers.c.last_commit < bindparam("serial"))
    .values(last_commit=bindparam("serial"))
    .returning(workers.c.id)
)
_REWRITE = (
    update(workers)
    .where(workers.c.id == bindparam("holder"))
    .values(last_commit=workers.c.last_commit)
)


class FencedTx(NamedTuple):
    """A transaction that has checked this lease's token, and holds its row until the commit."""

    tx: Tx
    lease: Lease
    at: float

    def emit(self, kind: str, job: int | None = None, /, **data: Any) -> None:
        self.tx.emit_under(self.lease, self.at, kind, job, data)


@dataclass(frozen=True, eq=False)
class BatchedWrite(Generic[A, T]):
    """A kind of write that is done for all its callers at once, after the ordinary writes."""

    work: Callable[[Tx, Sequence[tuple[FencedTx, A]]], Sequence[T]]
    name: str
    order: int


class Write(NamedTuple):
    lease: Lease
    at: float
    work: Callable[..., Any] | BatchedWrite[Any, Any]
    args: tuple[Any, ...]
    job: int | None = None


def commit(tx: Tx, holder: str, writes: Sequence[Write]) -> list[Any]:
    """Apply the writes whose token is current. Each of the others is recorded, and REFUSED."""
    turns.share(tx)
    current = _hold(tx, holder, writes)
    results: list[Any] = [REFUSED] * len(writes)
    shared: dict[BatchedWrite[Any, Any], dict[int, tuple[FencedTx, Any]]] = {}
    for index, write in enumerate(writes):
        lease, at, work, args, job = write
        if current.get(lease.account) != lease.token:
            name = work.name if isinstance(work, BatchedWrite) else work.__name__
            tx.emit_under(lease, tx.now, "write_refused", job, {"write": name})
        elif isinstance(work, BatchedWrite):
            shared.setdefault(work, {})[index] = (FencedTx(tx, lease, at), args[0])
        else:
            results[index] = work(FencedTx(tx, lease, at), *args)
    for kind in sorted(shared, key=lambda kind: kind.order):
        calls = shared[kind]
        for index, result in zip(calls, kind.work(tx, list(calls.values())), strict=True):
            results[index] = result
    return results


def _hold(tx: Tx, holder: str, writes: Sequence[Write]) -> dict[str, int]:
    names = sql.pack_each({write.lease.account for write in writes})
    return dict(tx.direct(_HOLD, names=names, holder=holder))


def advance(tx: Tx, holder: str, serial: int) -> bool:
    """Number this commit. False if the number is used: an earlier try went through unanswered.

    If that try is still on its way, this waits for it.
    """
    turns.share(tx)
    if tx.direct(_ADVANCE, holder=holder, serial=serial):
        return True
    # The earlier try may not have reached a synchronous standby. Only a commit that wrote
    # something waits for the standby, and so for everything before it.
    tx.run(_REWRITE, holder=holder)
    # A process that slept for days may find its row pruned. That must not read as "already done".
    blank = {"name": holder, "host": "", "pid": 0, "browsers": 0, "concurrency": 0}
    times = dict.fromkeys(("started_at", "seen_at", "expires_at"), tx.now)
    revive = tx.upsert(workers).on_conflict_do_nothing().returning(workers.c.id)
    return tx.first(revive, id=holder, last_commit=serial, **blank, **times) is not None
