"""Which stored row each row of a send is: by its job.id, else its key, else what it asks for.

The nth of several identical rows is the nth that was sent, so two in one sheet are two jobs.
"""

import json
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from leasewright.errors import Conflict
from leasewright.model import rows
from leasewright.model.rows import row_key
from leasewright.model.values import quoted
from leasewright.model.work import as_stored
from leasewright.store.db import sql
from leasewright.store.db.schema import batch_rows, jobs, row_aliases
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import dependencies, enqueue, job_rows
from leasewright.store.sheets.sheet import Sheet
from leasewright.store.sheets.unchanged import Unchanged


class Known(NamedTuple):
    """A row of a batch, without its cells. A job from elsewhere has no `batch`."""

    job: int
    fingerprint: str = ""
    key: str | None = None
    batch: str = ""
    row: int = 0
    position: int = 0
    content: str | None = None
    layout: int | None = None
    cells_digest: str | None = None
    is_stored: bool = True
    """Otherwise its key and fingerprint were only now worked out from its job."""
    aliases: tuple[str, ...] = ()
    """Not always all of them, but those that a row of this send has."""


_KNOWN = select(*(batch_rows.c[name] for name in Known._fields[:-2]))
_ALIASED = select(*row_aliases.c["batch", "row", "digest"])
_ASKED = select(*job_rows.REQUEST, *jobs.c["fingerprint", "edited", "unmet", "pruned"])


class Places:
    """By index, what each row of a send has in the store, or 0. A sheet has too many for a dict."""

    def __init__(self, count: int) -> None:
        self.jobs, self.rows, self.positions = (array(code, [0]) * count for code in "qii")

    def put(self, index: int, job: int, row: int, position: int) -> None:
        self.jobs[index], self.rows[index], self.positions[index] = job, row, position


class Matches:
    """Pairs rows of a send, by index, with stored rows. Each is paired once at most."""

    def __init__(self, sheet: Sheet, indexes: Iterable[int], stored: Sequence[Known]) -> None:
        self._sheet, self.open = sheet, array("i", indexes)
        self.free = list(stored)
        self.found: dict[int, Known] = {}
        self.outdated: set[int] = set()
        """Those that were found only by what their row asked for at another time."""

    def pair(
        self,
        old: Callable[[Known], Iterable[Hashable]],
        new: Callable[[int], Iterable[Hashable]],
        *,
        across_keys: bool = False,
    ) -> list[int]:
        """By the signs that they share. Two rows that have different keys are different rows."""
        if not (self.open and self.free):
            return []
        # Each has its first at the end. A deque would take ten times the memory.
        queues = defaultdict[tuple[Hashable, bool], list[int]](list)
        for place in reversed(range(len(self.free))):
            for sign in filter(None, old(row := self.free[place])):
                queues[sign, across_keys or row.key is None].append(place)
        taken, paired = set[int](), []
        for index in self.open if queues else ():
            kinds = (True,) if self._sheet.key(index) else (True, False)
            alike = (queues.get((sign, keyless)) for sign in new(index) for keyless in kinds)
            for queue in filter(None, alike):
                while queue and queue[-1] in taken:
                    queue.pop()
                if queue:
                    taken.add(place := queue.pop())
                    self.found[index] = self.free[place]
                    paired.append(index)
                    break
        self.open = array("i", (index for index in self.open if index not in self.found))
        self.free = [row for place, row in enumerate(self.free) if place not in taken]
        return paired

    def pair_by_identity(self) -> None:
        sheet = self._sheet
        self.pair(lambda row: [row.fingerprint], lambda index: [sheet.marks[index].identity])
        self.pair(lambda row: [row.fingerprint], sheet.digests)


def in_batch(
    tx: Tx, sheet: Sheet, indexes: Sequence[int], batch: Row[Any] | None, places: Places
) -> Matches:
    """The rows of a file that are just as the batch has them are only put in `places`."""
    layouts = json.loads(batch.layouts) if batch else []
    sheet.take_keys(indexes, layouts)
    stored: list[Known] = []
    if batch and sheet.file:
        stored = _changed(tx, Unchanged(tx, sheet, batch.name, layouts), batch.name, places)
    elif batch:
        stored = _candidates(tx, sheet, indexes, batch.name)
    matches = Matches(sheet, (index for index in indexes if not places.jobs[index]), stored)
    if sheet.file:
        _pair_by_id(tx, sheet, matches)
    matches.pair(lambda row: [row.key], lambda index: [sheet.key(index)], across_keys=True)
    if sheet.file:
        matches.pair(lambda row: [row.key], lambda i: [sheet.key(i, former=True)], across_keys=True)
        _refuse_lost_zeros(sheet, matches)
    # Of several rows that ask for the same, the one whose other cells agree too.
    matches.pair(
        lambda row: [(row.fingerprint, row.cells_digest)],
        lambda index: [(sheet.marks[index].identity, sheet.marks[index].cells)],
    )
    _pair_by_cells(sheet, matches, layouts)
    matches.pair_by_identity()
    # An option or a file has changed, and the row itself has not.
    matches.pair(lambda row: [row.content], lambda index: [sheet.marks[index].content])
    # A workbook's cell says more than its bare value, by which the row was sent.
    matches.pair(lambda row: [row.fingerprint], sheet.former_digests)
    matches.pair(lambda row: [row.content], lambda index: [sheet.former_content(index)])
    matches.outdated.update(
        matches.pair(
            lambda row: row.aliases,
            lambda index: [*sheet.digests(index), sheet.marks[index].content],
        )
    )
    return matches


def _changed(tx: Tx, unchanged: Unchanged, batch: str, places: Places) -> list[Known]:
    """Every row of the batch that the file lacks, or has in another way."""
    found: dict[int, Known] = {}
    for row in _stream(tx, _KNOWN.where(batch_rows.c.batch == batch).order_by(batch_rows.c.row)):
        job, fingerprint, key, _, number, position, content, layout, cells = row
        index = unchanged.index_of(number, job, key, fingerprint, cells, content, layout)
        if index is None:
            found[number] = Known(job, fingerprint, key, batch, *row[4:])
        else:
            places.put(index, job, number, position)
    aliases = _stream(tx, _ALIASED.where(row_aliases.c.batch == batch)) if found else ()
    for _, number, digest in aliases:
        if row := found.get(number):
            found[number] = row._replace(aliases=(*row.aliases, digest))
    return _identified(tx, [*found.values()])


def _stream(tx: Tx, query: Any) -> Iterator[Any]:
    with tx.run(query.execution_options(yield_per=CHUNK)) as result:
        for part in result.partitions():
            yield from part


def _candidates(tx: Tx, sheet: Sheet, indexes: Sequence[int], batch: str) -> list[Known]:
    """A program may send few rows at a time, so those are looked up."""
    if tx.first(_KNOWN.where(batch_rows.c.batch == batch).limit(1)) is None:
        return []
    # Spelled so that no index of the batch can serve them.
    among = _KNOWN.where(batch_rows.c.batch + "" == batch)
    digests = {digest for index in indexes for digest in sheet.digests(index)}
    found = [
        *_look_up(tx, among, batch_rows.c.fingerprint, digests),
        *_look_up(tx, among, batch_rows.c.key, set(filter(None, map(sheet.key, indexes)))),
        *tx.all(among.where(batch_rows.c.fingerprint.is_(None))),
    ]
    among = _ALIASED.where(row_aliases.c.batch + "" == batch)
    aliased = _look_up(tx, among, row_aliases.c.digest, digests)
    return _identified(tx, _known(tx, found, aliased))


def _known(tx: Tx, found: Iterable[Any], aliased: Iterable[Any]) -> list[Known]:
    """The rows that were found, and those that have these aliases."""
    known = {(row.batch, row.row): Known(*row) for row in found}
    aliases, unread = defaultdict[Any, list[str]](list), defaultdict[str, set[int]](set)
    for batch, number, digest in aliased:
        aliases[batch, number].append(digest)
        if (batch, number) not in known:
            unread[batch].add(number)
    for batch, numbers in unread.items():
        more = _look_up(tx, _KNOWN.where(batch_rows.c.batch == batch), batch_rows.c.row, numbers)
        known |= {(batch, row.row): Known(*row) for row in more}
    return [row._replace(aliases=(*aliases.get(at, ()),)) for at, row in sorted(known.items())]


def _look_up(tx: Tx, query: Any, column: Any, values: Collection[Any]) -> Iterator[Any]:
    query = query.where(sql.among(column, "values"))
    for part in sql.pack_in_parts((value,) for value in values):
        yield from tx.all(query, values=part)


def _identified(tx: Tx, stored: list[Known]) -> list[Known]:
    """Release 1.1 stored no identity for a row that came from no file."""
    found: dict[int, tuple[str, str | None]] = {}
    for part in sql.pack_in_parts((row.job,) for row in stored if row.fingerprint is None):
        page = tx.all(_ASKED.where(sql.among(jobs.c.id, "ids")), ids=part)
        for job, digests in zip(page, _digests_of_jobs(tx, page), strict=True):
            found[job.id] = digests[0], row_key(job.task, job.key)
    return [
        row._replace(fingerprint=fingerprint, key=key, is_stored=False)
        if row.fingerprint is None
        else row
        for row in stored
        for fingerprint, key in [found.get(row.job, ("", None))]
    ]


def _digests_of_jobs(tx: Tx, page: Sequence[Any]) -> Iterator[list[str]]:
    """For each job, as it was sent and then as it is now."""
    after = dependencies.upstream_of(tx, [job.id for job in page if job.unmet is not None])
    for job in page:
        as_sent = (job.fingerprint or "").split(" ")[:1] if job.edited or job.pruned else []
        now = rows.forms(as_stored(job, tx.cipher, after.get(job.id, ())), waiting=False)
        yield [*as_sent, *(rows.stored_identity(each, tx.cipher) for each in now)]


def present_identities(tx: Tx, ids: Iterable[int]) -> dict[int, str]:
    """What each of these jobs asks for now, unless it was pruned."""
    found = {}
    for part in sql.pack_in_parts((id,) for id in ids):
        page = tx.all(_ASKED.where(sql.among(jobs.c.id, "ids")), ids=part)
        after = dependencies.upstream_of(tx, [job.id for job in page if job.unmet is not None])
        for job in (job for job in page if not job.pruned):
            now = as_stored(job, tx.cipher, after.get(job.id, ()))
            found[job.id] = rows.stored_identity(now, tx.cipher)
    return found


def _pair_by_id(tx: Tx, sheet: Sheet, matches: Matches) -> None:
    if not sheet.has_ids:
        return
    ids = {i: id for i in matches.open if (id := sheet.marks[i].exported_as) is not None}
    matches.pair(lambda row: [row.job], lambda index: [ids.get(index)], across_keys=True)
    # An export that was made before a person sent another job in the row's place.
    replaced = select(*jobs.c["id", "batch", "row"]).where(
        sql.among(jobs.c.id, "ids"), jobs.c.replaced_by.is_not(None)
    )
    rest = sql.pack_each(id for index, id in ids.items() if index not in matches.found)
    places = {job.id: (job.batch, job.row) for job in tx.all(replaced, ids=rest)}
    if matches.open and matches.free:
        its = batch_rows.c.batch == matches.free[0].batch
        shared = select(*batch_rows.c["shared_job", "batch", "row"]).where(
            its, sql.among(batch_rows.c.shared_job, "ids")
        )
        places |= {id: (batch, row) for id, batch, row in tx.all(shared, ids=rest)}
    matches.pair(
        lambda row: [(row.batch, row.row)], lambda i: [places.get(ids.get(i))], across_keys=True
    )
    why = f"is no row of batch {sheet.new.jobs[0].batch}, or stands in a row above."
    _refuse(
        sheet,
        {
            index: f"its job.id {id} {why}"
            for index, id in ids.items()
            if index not in matches.found
        },
        "Send an export to its own batch, or empty job.id where a row is new work.",
    )


def _pair_by_cells(sheet: Sheet, matches: Matches, layouts: list[dict[str, Any]]) -> None:
    """The very same cells are the same row, whatever is now said of their columns."""
    if sheet.file and (now := sheet.file.layout):
        alike = {
            number
            for number, was in enumerate(layouts)
            if (was["task"], was["headers"]) == (now["task"], now["headers"])
        }
        matches.pair(
            lambda row: (row.cells_digest or "").split()[:1] if row.layout in alike else (),
            lambda index: sheet.marks[index].cells.split()[:1],
        )


def _refuse_lost_zeros(sheet: Sheet, matches: Matches) -> None:
    """Excel drops leading zeros from a CSV file that it saves, which would make its rows new."""
    padded = {
        row_key(task, key.lstrip("0")): key
        for row in matches.free
        for task, _, key in [(row.key or "").partition(" ")]
        if key.startswith("0") and key.isdigit() and key.lstrip("0")
    }
    _refuse(
        sheet,
        {
            index: f"its key differs from the batch's {quoted(key)} only in leading zeros."
            for index in (matches.open if padded else ())
            if (key := padded.get(sheet.key(index)))
        },
        "Put the zeros back or, if the rows are new, send the earlier ones with them.",
    )


def _refuse(sheet: Sheet, problems: dict[int, str], advice: str) -> None:
    if problems:
        bad = [rows.bad(sheet.new.jobs[index], Conflict, why) for index, why in problems.items()]
        raise rows.refusal(bad, advice=f"Nothing was sent. {advice}")


def by_job_key(tx: Tx, sheet: Sheet, indexes: Iterable[int]) -> dict[int, int]:
    """The jobs outside their batch that have these rows' own keys, and ask for the same."""
    keyed = {index: key for index in indexes if (key := sheet.new.jobs[index].key)}
    owners = {key: id for key, (id, _) in enqueue.key_owners(tx, {*keyed.values()}).items()}
    digests: dict[int, list[str]] = {}
    for part in sql.pack_in_parts((id,) for id in owners.values()):
        page = tx.all(_ASKED.where(sql.among(jobs.c.id, "ids")), ids=part)
        digests |= zip((job.id for job in page), _digests_of_jobs(tx, page), strict=True)
    # A job that was pruned has only the digest of its own spelling, and its row has its identity.
    wanted = {sheet.marks[index].identity for index, key in keyed.items() if key in owners}
    for row in (Known(*each) for each in _look_up(tx, _KNOWN, batch_rows.c.fingerprint, wanted)):
        digests.setdefault(row.job, []).append(row.fingerprint)
    return {
        index: owners[key]
        for index, key in keyed.items()
        if sheet.marks[index].identity in digests.get(owners.get(key, 0), ())
    }


def earlier_jobs(tx: Tx, task: str, after: int) -> list[tuple[int, list[str]]]:
    """The next page of the task's jobs, with the digests that each answers to.

    `--skip-sent` reads these before its transaction, since they may be many. What another
    `--skip-sent` adds meanwhile is found in `anywhere`, by its row or its key.
    """
    later = _ASKED.where(jobs.c.id > after, jobs.c.task == task, jobs.c.pruned.is_(False))
    page = tx.all(later.order_by(jobs.c.id).limit(CHUNK))
    return [*zip((job.id for job in page), _digests_of_jobs(tx, page), strict=True)]


def anywhere(
    tx: Tx, sheet: Sheet, indexes: Sequence[int], spoken_for: Collection[int], also: Iterable[int]
) -> tuple[Matches, dict[int, str]]:
    """For `--skip-sent`: the job of each row that has one, and a key for each of the others.

    Jobs that would do for the rows in `also` are among those that are left free.
    """
    indexes = [index for index in indexes if sheet.new.jobs[index].key is None]
    wanted = Counter(digest for index in (*indexes, *also) for digest in sheet.every_digest(index))
    keys = {
        rows.ROW_KEY.format(identity=digest, occurrence=number): digest
        for digest, count in wanted.items()
        for number in range(1, count + 1)
    }
    owners = enqueue.key_owners(tx, keys)
    signs, row_keys = defaultdict[int, list[str]](list), dict[int, str | None]()
    for digest in wanted:
        for id in sheet.sent_before.get(digest, ()):
            signs[id].append(digest)
    for key, (id, _) in owners.items():
        signs[id].append(keys[key])
    found = _look_up(tx, _KNOWN, batch_rows.c.fingerprint, wanted)
    for row in _known(tx, found, _look_up(tx, _ALIASED, row_aliases.c.digest, wanted)):
        signs[row.job] += [row.fingerprint, *row.aliases]
        row_keys[row.job] = row_keys.get(row.job) or row.key
    # A job that was replaced is no row's any more. The one in its place answers for it.
    for old, new in job_rows.replacements(tx, signs).items():
        signs[new] += signs.pop(old)
    stored = [
        Known(id, key=row_keys.get(id), aliases=(*dict.fromkeys(signs.pop(id)),))
        for id in sorted(signs)
        if id not in spoken_for
    ]
    matches = Matches(sheet, indexes, stored)
    matches.pair(
        lambda row: [(row.key, sign) for sign in row.aliases if row.key],
        lambda index: [(sheet.key(index), sign) for sign in sheet.digests(index)],
        across_keys=True,
    )
    # A job that several different rows could have goes first to one that asks for what it does.
    asked = {sheet.marks[index].identity for index in matches.open}
    contested = (row.job for row in matches.free if len(asked.intersection(row.aliases)) > 1)
    now = present_identities(tx, contested)
    matches.pair(lambda row: [now.get(row.job)], lambda index: [sheet.marks[index].identity])
    matches.pair(lambda row: row.aliases, sheet.digests)
    matches.pair(lambda row: row.aliases, sheet.former_digests)
    unused = defaultdict[str, deque[str]](deque)
    for key in sorted(keys, key=owners.__contains__):
        unused[keys[key]].append(key)
    holders, new_keys = {row.job: index for index, row in matches.found.items()}, {}
    for index in matches.open:
        key = unused[sheet.marks[index].identity].popleft()
        # Its key's job was changed, and has gone to another row. That row's key is to spare.
        while key in owners and (rival := holders.pop(owners[key][0], None)) is not None:
            key = unused[sheet.marks[rival].identity].popleft()
        new_keys[index] = key
    return matches, new_keys
