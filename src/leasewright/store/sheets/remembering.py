"""Stores what a batch needs to know its rows again, and to give them back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from leasewright.model.secret_arguments import masked_cells, secret_columns
from leasewright.store.db import bulk
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, secret_arguments
from leasewright.store.sheets import defaults, matching, workbooks
from leasewright.store.sheets.planning import Plan
from leasewright.store.sheets.sheet import Sheet

_SHOWN = ("content", "layout", "cells_digest", "cells")


def remember(
    tx: Tx, sheet: Sheet, plan: Plan, added: Sequence[int], names: Mapping[str, str]
) -> None:
    """`added` has the indexes of the new rows, and `names` the stored name of each batch."""
    layout, secret = _layout(tx, sheet, plan)
    with bulk.larger_cache(tx):
        for chunk in bulk.chunks(added):
            _add_rows(tx, sheet, plan, chunk, names, layout, secret)
    _change_rows(tx, sheet, plan, layout, secret)
    if not (sheet.file and plan.batches):
        return
    (batch,) = plan.batches.values()
    defaults.remember(tx, batch, sheet.file, sheet.new.stored)
    if sheet.workbook:
        workbooks.keep(tx, batch.name, sheet.workbook)
    if not plan.others:
        # The file has every row, so its order is the export's.
        numbers, were = plan.places.rows, plan.places.positions
        places = zip(numbers, were, sorted(numbers), strict=True)
        moved = ((batch.name, row, at) for row, was, at in places if at != (was or row))
        for some in bulk.chunks(moved):
            batches.change_rows(tx, ["position"], some)


def _add_rows(
    tx: Tx,
    sheet: Sheet,
    plan: Plan,
    indexes: list[int],
    names: Mapping[str, str],
    layout: int | None,
    secret: set[int],
) -> None:
    new, marks = [sheet.new.jobs[i] for i in indexes], [sheet.marks[i] for i in indexes]
    of, numbers = [names[str(job.batch)] for job in new], [plan.places.rows[i] for i in indexes]
    columns: dict[str, list[Any]] = {
        "batch": of,
        "row": numbers,
        "job": [plan.places.jobs[index] for index in indexes],
        "key": [each.key or sheet.taken_key(i) for i, each in zip(indexes, marks, strict=True)],
        "fingerprint": [each.identity for each in marks],
        "content": [each.content for each in marks],
        "layout": [layout] * len(indexes),
        "cells_digest": [each.cells for each in marks],
        "cells": [job.sheet_row and masked_cells(job.sheet_row.cells, secret) for job in new],
    }
    batches.add_rows(tx, columns)
    aliases = zip(of, numbers, [each.other_form for each in marks], strict=True)
    batches.add_aliases(tx, (each for each in aliases if each[2]))
    # A job from elsewhere may have been changed since it asked for what its new row does.
    present = matching.present_identities(tx, filter(None, map(plan.elsewhere.get, indexes)))
    each_row = zip(of, numbers, columns["job"], marks, strict=True) if present else ()
    batches.add_aliases(
        tx,
        (
            (batch, number, present[job])
            for batch, number, job, its in each_row
            if present.get(job, its.identity) != its.identity
        ),
    )


def _change_rows(tx: Tx, sheet: Sheet, plan: Plan, layout: int | None, secret: set[int]) -> None:
    def shown(index: int, content: str | None) -> tuple[Any, ...]:
        row = sheet.new.jobs[index].sheet_row
        return content, layout, sheet.marks[index].cells, row and masked_cells(row.cells, secret)

    named = [
        (row.batch, row.row, row.key, row.fingerprint) for row in plan.others if not row.is_stored
    ]
    aliases: list[Any] = []
    reworded: list[Any] = []
    for index, row in plan.known.items():
        correction = plan.corrections.get(index)
        now = sheet.key(index) or row.key, correction.identity if correction else row.fingerprint
        if now != (row.key, row.fingerprint) or not row.is_stored:
            named.append((row.batch, row.row, *now))
        if correction and correction.identity != row.fingerprint:
            others = row.fingerprint, row.content, *sheet.other_forms(correction.new)
            aliases += [(row.batch, row.row, each) for each in others if each]
        # A table's cells stay until they are wrong, or another table has taken their place.
        outdated = correction or layout is not None or row.layout is None
        # The file that the row first came in must still find it after its export was sent.
        content = (not correction and row.content) or sheet.marks[index].content
        was = row.content, row.layout, row.cells_digest
        if outdated and was != (content, layout, sheet.marks[index].cells):
            reworded.append((row, index, content))
    batches.change_rows(tx, ["key", "fingerprint"], named)
    for chunk in bulk.chunks((row.batch, row.row, *shown(*now)) for row, *now in reworded):
        batches.change_rows(tx, _SHOWN, chunk)
    batches.add_aliases(tx, aliases)
    for some in bulk.chunks(c for c in plan.corrections.values() if c.identity != c.former):
        batches.tell_other_batches(tx, [(each.old, each.former, [each.identity]) for each in some])


def _layout(tx: Tx, sheet: Sheet, plan: Plan) -> tuple[int | None, set[int]]:
    """The number of a table's layout in its batch, and its columns that hold secrets."""
    if not (sheet.file and (layout := sheet.file.layout) and plan.batches):
        return None, set()
    (batch,) = plan.batches.values()
    layouts = json.loads(batch.layouts)
    if layout not in layouts:
        layouts.append(layout)
        batches.change(tx, batch.name, layouts=json.dumps(layouts))
    # Rows that were sent before may declare a secret too.
    secret_arguments.of_jobs(tx, sheet.samples(range(len(sheet.marks))))
    hidden = secret_arguments.of_task(tx, layout["task"])
    return layouts.index(layout), secret_columns(layout, hidden) if hidden else set()
