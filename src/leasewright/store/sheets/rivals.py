"""Decides between rows of a send that one job answers to, because it has asked for each in turn.

`matching` gives the job to whichever row fits first. Here a row that is left with none takes it
over, if the job now asks for just that, or if the first row can have another job.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from leasewright.store.db.transaction import Tx
from leasewright.store.sheets import matching
from leasewright.store.sheets.matching import Known
from leasewright.store.sheets.sheet import Sheet

_Sign = tuple[str, str | None]
"""A case-folded batch, if the send may have several, and a digest."""


def settle(
    tx: Tx, sheet: Sheet, held: Mapping[int, Known], jobless: Iterable[int], spare: Iterable[Known]
) -> dict[int, Known | None]:
    """By index, what each row that changes its place has now."""
    signs = {sign for row in held.values() if row.aliases for sign in _of_job(sheet, row)}
    if not signs:
        return {}
    waiting = {i: asked for i in jobless if signs.intersection(asked := _of_row(sheet, i))}
    wanted = {sign for asked in waiting.values() for sign in asked}
    # For each row that could give way, all that it can be known by.
    holders = {
        index: [*_of_row(sheet, index), (_batch(sheet, row), sheet.marks[index].content)]
        for index, row in sorted(held.items())
        if row.aliases
        and wanted.intersection(_of_job(sheet, row)).difference(_of_row(sheet, index))
        and sheet.marks[index].exported_as is None
        and not (row.key and sheet.key(index))
    }
    if not holders:
        return {}
    keyed = {index for index in sorted([*waiting, *holders]) if sheet.key(index)}
    present = matching.present_identities(tx, (held[index].job for index in holders))
    others, taken = defaultdict[_Sign, list[Known]](list), set[int]()
    for row in reversed([*spare]):
        for sign in [
            *_of_job(sheet, row),
            *[(_batch(sheet, row), row.content)] * bool(row.content),
        ]:
            others[sign].append(row)

    def another(index: int) -> Known | None:
        for queue in filter(None, map(others.get, holders[index])):
            while queue and (queue[-1].job in taken or (queue[-1].key and index in keyed)):
                queue.pop()
            if queue:
                taken.add(queue[-1].job)
                return queue.pop()
        return None

    moves: dict[int, Known | None] = {}
    for only_present in (True, False):
        queues = defaultdict[tuple[_Sign, bool], list[int]](list)
        for index in reversed(holders):
            row = held[index]
            now = [(_batch(sheet, row), present.get(row.job, ""))]
            for sign in {*(now if only_present else _of_job(sheet, row))} - {*holders[index]}:
                queues[sign, row.key is None].append(index)
        for index, asked in waiting.items():
            kinds = (True,) if index in keyed else (True, False)
            for queue in (queues[sign, keyless] for sign in asked for keyless in kinds):
                while queue and index not in moves:
                    holder = queue.pop()
                    if holder not in moves and ((instead := another(holder)) or only_present):
                        moves[index], moves[holder] = held[holder], instead
    return moves


def _batch(sheet: Sheet, row: Known) -> str:
    return "" if sheet.file else row.batch.casefold()


def _of_job(sheet: Sheet, row: Known) -> list[_Sign]:
    return [(_batch(sheet, row), digest) for digest in (row.fingerprint, *row.aliases)]


def _of_row(sheet: Sheet, index: int) -> list[_Sign]:
    batch = "" if sheet.file else (sheet.new.jobs[index].batch or "").casefold()
    digests = sheet.digests(index) if sheet.skip_sent else [sheet.marks[index].identity]
    return [(batch, digest) for digest in digests]
