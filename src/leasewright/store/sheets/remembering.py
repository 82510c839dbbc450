"""Stores what a batch needs to know its rows again, and to give them back."""

import json
from collections.abc import Sequence
from typing import Any

from leasewright.model.secret_arguments import masked_cells, secret_columns
from leasewright.model.work import NewJob
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, secret_arguments
from leasewright.store.sheets import defaults, workbooks
from leasewright.store.sheets.planning import Plan
from leasewright.store.sheets.sheet import Sheet

_SHOWN = ("content", "layout", "cells_digest", "cells")


def remember(
    tx: Tx, sheet: Sheet, plan: Plan, placed: dict[int, NewJob], ids: Sequence[int | None]
) -> None:
    """`placed` has the new rows by index, and `ids` the job of every row."""
    _rows(tx, sheet, plan, placed, ids)
    if not (sheet.file and plan.batches):
        return
    (batch,) = plan.batches.values()
    defaults.remember(tx, batch, sheet.file, sheet.new.stored)
    if sheet.workbook:
        workbooks.keep(tx, batch.name, sheet.workbook)
    if not plan.others:
        # The file has every row, so its order is the export's.
        in_order = [*plan.numbers(placed).values()]
        was = {row.row: row.position for row in plan.known.values()}
        places = zip(in_order, sorted(in_order), strict=True)
        moved = ((batch.name, row, at) for row, at in places if at != was.get(row, row))
        batches.change_rows(tx, ["position"], moved)


def _rows(
    tx: Tx, sheet: Sheet, plan: Plan, placed: dict[int, NewJob], ids: Sequence[int | None]
) -> None:
    layout, secret = _layout(tx, sheet, plan)

    def shown(index: int, content: str | None = None) -> tuple[Any, ...]:
        row = sheet.new.jobs[index].sheet_row
        cells = masked_cells(row.cells, secret) if row else None
        return content or sheet.contents[index], layout, sheet.cells[index], cells

    batches.add_rows(
        tx,
        (
            {"batch": job.batch, "row": job.row, "position": job.row, "job": ids[index]}
            | {"key": sheet.key(index), "fingerprint": sheet.identities[index]}
            | dict(zip(_SHOWN, shown(index), strict=True))
            for index, job in placed.items()
        ),
    )
    named = [
        (row.batch, row.row, row.key, row.fingerprint) for row in plan.others if not row.is_stored
    ]
    aliases: list[Any] = [
        (job.batch, job.row, each) for job in placed.values() for each in sheet.other_forms(job)
    ]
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
        content = (not correction and row.content) or sheet.contents[index]
        was = row.content, row.layout, row.cells_digest
        if outdated and was != (content, layout, sheet.cells[index]):
            reworded.append((row, index, content))
    batches.change_rows(tx, ["key", "fingerprint"], named)
    batches.change_rows(tx, _SHOWN, ((row.batch, row.row, *shown(*now)) for row, *now in reworded))
    batches.add_aliases(tx, aliases)


def _layout(tx: Tx, sheet: Sheet, plan: Plan) -> tuple[int | None, set[int]]:
    """The number of a table's layout in its batch, and its columns that hold secrets."""
    if not (sheet.file and (layout := sheet.file.layout) and plan.batches):
        return None, set()
    (batch,) = plan.batches.values()
    layouts = json.loads(batch.layouts)
    if layout not in layouts:
        layouts.append(layout)
        batches.change(tx, batch.name, layouts=json.dumps(layouts))
    hidden = secret_arguments.of_jobs(tx, sheet.new.jobs).get(layout["task"])
    return layouts.index(layout), secret_columns(layout, hidden) if hidden else set()
