"""Arranges the lanes of many small batches, so that a claim or a scan does not read each of them.

Lanes that differ only in their batches *share a line*, which has an index of its own in the order
of claims. A lane that a batch holds back is *parked*, and no claim reads it. Both are a mark before
the lane's text, so the gate still sees the job's batch and decides as it would without the mark.

A resume, a new budget and the end of a batch's last run unpark lanes in their own commits. Any
other end of a hold, such as a refund or a cancel, is found by the next `plan`.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import literal_column, select, update

from leasewright.model import routes
from leasewright.store.db import sql
from leasewright.store.db.schema import Name, batch_rows, jobs
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.money import purses
from leasewright.store.runs import lanes

# So many lanes cost a claim less than marking their jobs would.
FEW = 8
# A batch with more rows keeps its lanes, so that no pause or resume of it causes writes to jobs.
SMALL = 1_000
_LANES_AT_ONCE = 50
_JOBS_IN_A_COMMIT = 4 * CHUNK


class Move(NamedTuple):
    route: str
    lane: str
    to: str
    line: str | None


_moves = sql.rows("moves", **dict.fromkeys(Move._fields, Name))
_due = jobs.alias()
_its_jobs = (
    select(_due.c.id)
    .where(_due.c.due_at.is_not(None), _due.c.route == _moves.c.route, _due.c.lane == _moves.c.lane)
    .order_by(_due.c.priority.desc(), _due.c.due_at, _due.c.id)
    .limit(literal_column(str(SMALL)))
    .with_for_update(key_share=True, skip_locked=True)
    .correlate(_moves)
)
_MOVE = (
    update(jobs)
    .where(sql.one_of(jobs.c.id, _its_jobs), _moves.c.to.is_not(None))
    .values(lane=_moves.c.to, line=_moves.c.line)
)
_named = sql.rows("names", name=Name)
_last_row: Any = (
    select(batch_rows.c.row)
    .where(batch_rows.c.batch == _named.c.name)
    .order_by(batch_rows.c.row.desc())
    .limit(literal_column("1"))
    .scalar_subquery()
)
_LARGE = select(_named.c.name).where(_last_row > literal_column(str(SMALL)))


def plan(tx: Tx) -> tuple[int, list[Move]]:
    """How many lanes there are, and how they are to be marked."""
    every = lanes.every_head(tx)
    terms = {head: routes.terms_of(head.lane) for head in every}
    found = [head for head, its in terms.items() if its.batch or its.after_batch]
    # By the stored prices, so that workers agree, and without what running jobs may give back.
    funds = purses.for_lanes(tx, {(head.route, head.lane) for head in found}, ()).settled()
    held = lanes.holders(tx, found, funds)
    unmarked = {terms[head].batch for head in found if head.lane > routes.AFTER_MARKS}
    large = {name for (name,) in tx.direct(_LARGE, names=sql.pack_each(unmarked))}
    # Whether an account can pay for their jobs differs from batch to batch.
    priced = {its.batch for its in terms.values() if its.price}
    lines = {head: (head.route, routes.line_of(head.lane)) for head in found}
    sharers = Counter(line for head, line in lines.items() if head.id not in held)
    many_held = len({terms[head][:3] for head in found if head.id in held}) > FEW

    moves = []
    for head in found:
        batch, own = terms[head].batch, routes.unmarked(head.lane)
        is_marked, to, line = own != head.lane, own, None
        if not is_marked and batch in large:
            continue
        if head.id in held:
            if is_marked or many_held:
                to, line = routes.PARKED + own, held[head.id]
        elif batch not in priced and (
            sharers[lines[head]] > FEW or head.lane.startswith(routes.SHARED)
        ):
            to, line = routes.SHARED + own, lines[head][1]
        if to != head.lane or (line and line != every[head]):
            moves.append(Move(head.route, head.lane, to, line))
    return len(every), moves


def carry_out(tx: Tx, moves: Sequence[Move]) -> bool:
    """False if some were left for another commit. Jobs that others have locked stay as they are."""
    moved = 0
    for start in range(0, len(moves), _LANES_AT_ONCE):
        if moved >= _JOBS_IN_A_COMMIT:
            return False
        moved += tx.run(_MOVE, moves=sql.pack(moves[start : start + _LANES_AT_ONCE])).rowcount
    return True
