"""The list of batches, and one batch as its sheet."""

from typing import Any, NamedTuple

from fastapi import Request, Response

from leasewright.client.client import backend_of
from leasewright.model.records import Cause, JobRecord, State
from leasewright.model.values import clip
from leasewright.sheets.export.rows import BatchLine, BatchReader, value_of
from leasewright.sheets.export.sheet import decisive_job, result_of_row
from leasewright.store.views import attention, batch_views, money_views, questions
from leasewright.web.api.common import Cursor, TheClient
from leasewright.web.dashboard.rendering import page_router, render

# Fewer than other lists have, since each batch is counted, and each row may have pictures.
_BATCHES = 20
_ROWS = 25
_FAILURES_GROUPED = 2_000

router = page_router()


class Row(NamedTuple):
    number: int
    cells: list[Any]
    job: JobRecord | None
    """The one whose state is the row's. None if it was pruned."""
    result: Any
    files: list[tuple[int, str]]
    """Each with its job."""


@router.get("/batches")
def batches_page(
    request: Request, client: TheClient, before: str = "", search: str = ""
) -> Response:
    search = clip(search.strip())
    found = backend_of(client).db.read(
        batch_views.listed, _BATCHES + 1, clip(before) or None, search
    )
    shown, more = found[:_BATCHES], found[_BATCHES:]
    return render(request, "batches.html", batches=shown, more=more, before=before, search=search)


@router.get("/batches/{batch}")
def batch_page(request: Request, client: TheClient, batch: str, after: Cursor = None) -> Response:
    db, record = backend_of(client).db, client.batches.get(batch)
    now = db.read(money_views.now)
    reader = BatchReader(db, record.name)
    fitting = db.read_indexed(batch_views.rows_that_fit, record.name, after or 0, _ROWS)
    lines, following = reader.page(after or 0, fitting)
    tasks = [line.jobs[0].task for line in lines if line.jobs]
    tasks += [layout["task"] for layout in reader.layouts]
    failed, units = record.counts[State.FAILED], db.read(money_views.units)
    failures = db.read(batch_views.failures, batch, _FAILURES_GROUPED) if failed else []
    payable = any(units or each.reason == Cause.NO_RESULT for each in failures)
    return render(
        request,
        "batch.html",
        batch=record,
        failures=failures,
        payable=payable,
        quote=client.batches.quote(batch) if payable and failed <= _FAILURES_GROUPED else None,
        now=now,
        units=units,
        unpaid=db.read(attention.unpaid_in, record.name) if record.counts[State.BLOCKED] else [],
        questions=len(db.read(questions.open_ids, batch=record.name)),
        most_grouped=_FAILURES_GROUPED,
        headers=reader.headers,
        rows=[_row(line, len(reader.headers)) for line in lines],
        task=tasks[-1] if tasks else "",
        from_workbook=any(layout.get("title") for layout in reader.layouts),
        after=after,
        following=following,
    )


def _row(line: BatchLine, width: int) -> Row:
    return Row(
        line.number,
        [value_of(line.cells.get(place) or "") for place in range(width)],
        decisive_job(line.jobs) if line.jobs else None,
        result_of_row(line.jobs),
        [(job.id, artifact.name) for job in line.jobs for artifact in job.artifacts],
    )
