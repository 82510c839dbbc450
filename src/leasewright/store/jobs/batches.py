"""A batch's own row: its name, and whether it is paused. Pausing writes nothing else."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, case, exists, func, literal_column, select, update

from leasewright.errors import Forbidden, InvalidInput, NotFound
from leasewright.model import funds, limits, routes
from leasewright.model.gate import BatchState, Mode
from leasewright.model.money import Budget
from leasewright.model.values import quoted
from leasewright.model.work import NewJob
from leasewright.store import scope
from leasewright.store.db import bulk, sql
from leasewright.store.db.schema import (
    Name,
    batch_rows,
    batches,
    has_mark,
    jobs,
    purses,
    row_aliases,
)
from leasewright.store.db.transaction import Tx
from leasewright.store.money import budgets

Version = tuple[Row[Any], str, Sequence[str]]
"""A job that is being changed, its identity until now, and its new digests."""

_UNFINISHED = exists().where(jobs.c.batch == batches.c.name, jobs.c.finished_at.is_(None))
_its_purse = purses.c.owner == literal_column(f"'{funds.of_batch('')}'", Name) + batches.c.name
_UNMATCHED = select(func.min(purses.c.unit)).where(_its_purse, purses.c.unmatched).scalar_subquery()
_STATES = select(
    batches.c.name,
    batches.c.mode,
    _UNMATCHED,
    case((sql.among(batches.c.name, "awaited"), _UNFINISHED)),
).where(sql.among(batches.c.name, "names"))
_parked, _other = jobs.alias(), jobs.alias()
_holders = sql.rows("names", name=Name)


def _unpark(holders: Any) -> Any:
    its = has_mark(_parked.c.lane, routes.PARKED), sql.one_of(_parked.c.line, holders)
    free = select(_parked.c.id).where(*its).with_for_update(key_share=True, skip_locked=True)
    lane = func.substr(jobs.c.lane, literal_column("2"))
    return update(jobs).where(sql.one_of(jobs.c.id, free)).values(lane=lane)


_UNPARK = _unpark(select(_holders.c.name))
# Not EXISTS, for which PostgreSQL may read every batch's unfinished jobs.
_first_open = (
    select(_other.c.batch)
    .where(_other.c.batch == _holders.c.name, _other.c.finished_at.is_(None))
    .order_by(_other.c.finished_at)
    .limit(literal_column("1"))
    .scalar_subquery()
)
_UNPARK_FOLLOWERS = _unpark(select(_holders.c.name).where(_first_open.is_(None)))
_SPELLED = select(batches.c.folded_name, batches.c.name).where(
    sql.among(batches.c.folded_name, "names")
)
_ROW_COLUMNS = {column.name: column.type for column in batch_rows.c}
_ROWS = select(*batch_rows.c["batch", "row", "job"])
# Spelled so that no index of the batch can serve them.
_home = bindparam("home", type_=Name)
_ROWS_ELSEWHERE = _ROWS.where(
    sql.among(batch_rows.c.fingerprint, "digests"), batch_rows.c.batch + "" != _home
)
_ALIASES_ELSEWHERE = select(*row_aliases.c["batch", "row"]).where(
    sql.among(row_aliases.c.digest, "digests"), row_aliases.c.batch + "" != _home
)
_add_rows = bulk.Inserter(batch_rows)
_add_aliases = bulk.Inserter(row_aliases, lambda insert: insert.on_conflict_do_nothing())


def states(tx: Tx, lanes: Iterable[str]) -> dict[str, BatchState]:
    """Of the batches that these lanes are in or wait for."""
    terms = {routes.terms_of(lane) for lane in lanes if "/" in lane}
    awaited = {each.after_batch for each in terms if each.after_batch}
    if not (names := awaited | {each.batch for each in terms if each.batch}):
        return {}
    found = tx.all(_STATES, names=sql.pack_each(names), awaited=sql.pack_each(awaited))
    return {
        name: BatchState(mode, bool(unfinished), unit) for name, mode, unit, unfinished in found
    }


def spellings(tx: Tx, names: Iterable[str]) -> dict[str, str]:
    """The stored names, by their case-folded forms. Letter case never makes a second batch."""
    folded = {name.casefold() for name in names}
    return dict(tx.all(_SPELLED, names=sql.pack_each(folded))) if folded else {}


def find(tx: Tx, name: str) -> Row[Any] | None:
    return tx.run(select(batches).where(batches.c.folded_name == name.casefold())).first()


def one(tx: Tx, name: str) -> Row[Any]:
    if (found := find(tx, name)) is None or not _in_scope(tx, found):
        raise no_batch(name)
    return found


def _in_scope(tx: Tx, batch: Row[Any]) -> bool:
    itself = select(batches.c.name).where(batches.c.name == batch.name, scope.batches(tx))
    return tx.scope is None or tx.first(itself) is not None


def refuse_if_foreign(tx: Tx, name: str) -> None:
    if tx.scope is not None and (found := find(tx, name)) and not _in_scope(tx, found):
        raise Forbidden(f"With this token, the name {name} cannot be used for a batch.")


def no_batch(name: str) -> NotFound:
    return NotFound(
        f"There is no batch {quoted(name)}.", hint="See them with: leasewright batch list"
    )


def no_row(name: str, row: int) -> NotFound:
    return NotFound(f"Batch {name} has no row {row}.")


def layouts(tx: Tx, name: str) -> list[dict[str, Any]]:
    refuse_if_foreign(tx, name)
    batch = find(tx, name)
    return [] if batch is None else list(json.loads(batch.layouts))


def lock(tx: Tx, name: str) -> Row[Any]:
    """Make the batch if it is new, and keep others from adding rows to it until the commit."""
    new = {"name": name, "folded_name": name.casefold(), "mode": Mode.OPEN, "layouts": "[]"}
    tx.run(tx.upsert(batches).on_conflict_do_nothing(), **new, created_at=tx.now, resumed_at=tx.now)
    named = select(batches).where(batches.c.folded_name == name.casefold())
    return tx.run(named.with_for_update(key_share=True)).one()


def change(tx: Tx, name: str, **columns: Any) -> None:
    tx.run(update(batches).where(batches.c.name == one(tx, name).name).values(columns))


def set_mode(tx: Tx, name: str, mode: Mode) -> None:
    change(tx, name, mode=mode.value, resumed_at=tx.now)
    stored = one(tx, name).name
    if mode is not Mode.PAUSED:
        tx.direct(_UNPARK, names=sql.pack_each([stored]))
    kind = "batch_resumed" if mode is Mode.OPEN else "batch_paused"
    tx.emit(kind, batch=stored, trial=mode is Mode.TRIAL)
    tx.notify()


def set_budget(tx: Tx, name: str, given: Sequence[Budget] | None) -> None:
    """None lifts it in all units. A sender calls this last, since workers wait for its locks."""
    budgets.set_batch(tx, stored := one(tx, name).name, given)
    tx.direct(_UNPARK, names=sql.pack_each([stored]))


def unpark_followers(tx: Tx, names: Collection[str]) -> None:
    """Put the jobs that were parked behind these batches back in line, if those have finished."""
    if names:
        tx.direct(_UNPARK_FOLLOWERS, names=sql.pack_each(names))


def restart_clock(tx: Tx, name: str) -> None:
    """So that the time for which the batch stood still does not lower its rate."""
    change(tx, name, resumed_at=tx.now)


def last_row(tx: Tx, name: str) -> int:
    stored = spellings(tx, [name]).get(name.casefold(), name)
    rows = select(batch_rows.c.row).where(batch_rows.c.batch == stored)
    # Not max(), which PostgreSQL may plan as a scan while it believes that there are few rows.
    return tx.scalar(rows.order_by(batch_rows.c.row.desc()).limit(1)) or 0


class Numbering:
    """Gives jobs their batches' stored names, and a row if they have none.

    A row has its number in the sheet, unless the batch already has that one or a higher one.
    `new` has at least one job with each name.
    """

    def __init__(self, tx: Tx, new: Sequence[NewJob], *, rehearse: bool = False) -> None:
        self._last: dict[str, int] = {}
        for name in sorted({job.batch for job in new if job.batch and job.row is None}):
            self._last[name.casefold()] = last_row(tx, name if rehearse else lock(tx, name).name)
        given = {name for job in new for name in (job.batch, job.after_batch) if name}
        stored = spellings(tx, given)
        self.names = {name: stored.get(name.casefold(), name) for name in given}

    def place(self, job: NewJob) -> NewJob:
        job = job.copy()
        job.after_batch = job.after_batch and self.names[job.after_batch]
        job.batch = job.batch and self.names[job.batch]
        job.row = self.row_for(job)
        return job

    def row_for(self, job: NewJob) -> int | None:
        if not job.batch or job.row is not None:
            return job.row
        folded, wanted = job.batch.casefold(), job.sheet_row.number if job.sheet_row else 0
        row = self._last[folded] = max(self._last[folded] + 1, wanted)
        if row > limits.BATCH_ROWS:
            raise InvalidInput(
                f"Batch {self.names.get(job.batch, job.batch)} would pass row "
                f"{limits.BATCH_ROWS:,}. Start another batch."
            )
        return row


def add_rows(tx: Tx, columns: Mapping[str, Sequence[Any]]) -> None:
    _add_rows(tx, {"position": columns["row"], **columns})


def change_rows(tx: Tx, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Each has its batch, its number, and then the values of these columns."""
    by_batch: dict[str, list[Sequence[Any]]] = {}
    for row in rows:
        by_batch.setdefault(row[0], []).append(row)
    for batch, own in by_batch.items():
        # Were the batch a constant, SQLite would read the whole list for each row that it has.
        new = sql.rows("changed", **{name: _ROW_COLUMNS[name] for name in ("batch", "row", *names)})
        its_row = sql.looked_up(batch_rows.c.row, new.c.row, batch=batch)
        statement = update(batch_rows).where(batch_rows.c.batch == new.c.batch, its_row)
        for part in sql.pack_in_parts(own):
            tx.run(statement.values({name: new.c[name] for name in names}), changed=part)


def add_versions(tx: Tx, changed: Sequence[Version]) -> None:
    """Let every row of these jobs be known by the digests, so that a sheet with them finds it."""
    own = ((job, digests) for job, _, digests in changed if job.batch and job.parent is None)
    add_aliases(tx, ((job.batch, job.row, each) for job, digests in own for each in digests))
    tell_other_batches(tx, changed)


def tell_other_batches(tx: Tx, changed: Sequence[Version]) -> None:
    """The same for the rows that got these jobs by a key or by `--skip-sent`.

    No index leads from a job to those, but each is known by what its job has asked for until now.
    """
    by_home = defaultdict[str, list[Version]](list)
    for version in changed:
        by_home[version[0].batch or ""].append(version)
    for home, own in by_home.items():
        new = {job.id: digests for job, _, digests in own}
        # Release 1.1 gave a row the fingerprint of its job.
        known = {each for job, was, _ in own for each in (was, *(job.fingerprint or "").split())}
        given = {"home": home, "digests": sql.pack_each(known)}
        found, aliased = [*tx.all(_ROWS_ELSEWHERE, **given)], defaultdict[str, set[int]](set)
        for name, row in tx.all(_ALIASES_ELSEWHERE, **given):
            aliased[name].add(row)
        for name, numbers in aliased.items():
            those = batch_rows.c.batch == name, sql.among(batch_rows.c.row, "rows")
            found += tx.all(_ROWS.where(*those), rows=sql.pack_each(numbers))
        add_aliases(tx, ((name, row, each) for name, row, id in found for each in new.get(id, ())))


def add_aliases(tx: Tx, rows: Iterable[tuple[str, int, str]]) -> None:
    """Each has its batch, its number, and a digest by which it is to be known as well."""
    for chunk in bulk.chunks(rows):
        names, numbers, digests = zip(*chunk, strict=True)
        _add_aliases(tx, {"digest": digests, "batch": names, "row": numbers})
