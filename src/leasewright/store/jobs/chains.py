"""Shortcuts up a line of waiting jobs, so that the cost of reading one does not grow with the line.

A job is given two when it is added, and each is the id of a job that it waits for by some path:

- `root`: whatever else it waits for has the same `root` and a lower id, or is above that root. If
  none of those that share the root has ended badly, a walk can pass them all.
- `chain`: the same, and it also waits for every job with that `chain` and a lower id. So the last
  of them that has ended badly is the one that blocks it.

No job that is passed waits for another batch than this job does. Where a shortcut is null, as in a
job of an earlier release, a walk takes one dependency at a time and finds the same.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    case,
    func,
    literal_column,
    select,
    tuple_,
    update,
)

from leasewright.model.records import State
from leasewright.store.db import sql
from leasewright.store.db.schema import Id, jobs
from leasewright.store.db.transaction import Tx

_found = sql.rows("found", id=Id, root=Id, chain=Id)
_STORE = (
    update(jobs)
    .where(sql.looked_up(jobs.c.id, _found.c.id))
    .values(root=_found.c.root, chain=_found.c.chain)
)


@dataclass(slots=True)
class _Link:
    id: int
    root: int | None
    chain: int | None
    after_batch: str | None
    awaited: bool


COLUMNS = jobs.c["root", "chain", "after_batch", "awaited"]


def extend(tx: Tx, added: Iterable[tuple[int, str | None, set[int]]], rows: Sequence[Any]) -> None:
    """Give shortcuts to new jobs, each an id, an `after_batch` and the ids of its upstream jobs.

    `rows` are those upstream jobs, locked, with their `COLUMNS` as they were before.
    """
    links = {
        row.id: _Link(row.id, row.root, row.chain, row.after_batch, row.awaited)
        for row in rows
        if row.state != State.SUCCEEDED
    }
    found = []
    for id, after_batch, upstream in added:
        above = [links[each] for each in upstream if each in links]
        if above and all(
            each.id < id and each.after_batch in (None, after_batch) for each in above
        ):
            root = _shared({each.root or each.id for each in above})
            # A chain grows only at its end, which is its one job that nothing waits for.
            at_end = not all(each.awaited for each in above)
            chain = _shared({each.chain or each.id for each in above}) if at_end else None
            if root or chain:
                found.append((id, root, chain))
            if own := links.get(id):
                own.root, own.chain = root, chain
        for each in above:
            each.awaited = True
    for part in sql.pack_in_parts(found):
        tx.direct(_STORE, found=part)


def _shared(starts: set[int]) -> int | None:
    return starts.pop() if len(starts) == 1 else None


def hand_over(tx: Tx, old: int, new: int, behind: Select[Any]) -> None:
    """Mend the shortcuts that lead to a replaced job or past it. `behind` is all that waited."""
    was = tx.first(select(*jobs.c["root", "chain", "unmet"]).where(jobs.c.id == old))
    moves = [("root", old, new), ("chain", old, new), ("root", was.root, None)]
    # If the old job still waited, they may too, for jobs that the new one does not wait for.
    moves.append(("chain", was.chain, None if was.unmet else new))
    for name, before, after in moves:
        stale = update(jobs).where(sql.one_of(jobs.c.id, behind), jobs.c[name] + 0 == before)
        # Until none is left: a sender that held one of these rows may have passed its shortcut on.
        while before and tx.all(stale.values({name: after}).returning(jobs.c.id)):
            pass


def past_batches(edges: Any) -> ColumnElement[Any]:
    """Where a walk that looks for awaited batches goes from the job of one of these edges."""
    own = jobs.alias().c
    above = select(func.coalesce(own.root, own.chain, edges.upstream))
    return above.where(own.id == edges.job).correlate(edges.job.table).scalar_subquery()


def towards_failure(edges: Any) -> ColumnElement[Any]:
    """The same for one that looks for a bad end. It goes nowhere from a job that has ended."""
    own = jobs.alias().c
    is_sound = own.root.is_not(None) & _last_bad_end(own, "root").is_(None)
    in_chain = func.coalesce(_last_bad_end(own, "chain"), own.chain, edges.upstream)
    above = select(case((is_sound, own.root), else_=in_chain))
    above = above.where(own.id == edges.job, own.finished_at.is_(None))
    return above.correlate(edges.job.table).scalar_subquery()


def _last_bad_end(own: Any, name: str) -> ColumnElement[Any]:
    other = jobs.alias().c
    query = select(other.id).where(
        other.awaited.is_(True),
        other.finished_at.is_not(None),
        other.state != State.SUCCEEDED.value,
        # As a range, or PostgreSQL may walk the primary key and hope to meet one soon.
        other[name] >= own[name],
        tuple_(other[name], other.id) < tuple_(own[name], own.id),
    )
    query = query.order_by(other[name].desc(), other.id.desc()).limit(literal_column("1"))
    return query.correlate(own.id.table).scalar_subquery()
