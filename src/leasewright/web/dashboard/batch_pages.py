"""The list of batches, one batch as its sheet or as a gallery, and the large view of a row."""

from typing import Any, Literal

from fastapi import Request, Response

from leasewright.client.client import Client, backend_of
from leasewright.errors import Conflict, Forbidden, NotFound
from leasewright.model import quotes
from leasewright.model.records import Cause, State
from leasewright.model.values import check_name, clip
from leasewright.sheets.export.rows import BatchReader
from leasewright.store.views import attention, batch_views, money_views, questions, row_views
from leasewright.store.views.row_views import RowState
from leasewright.web.api.batches import RowNumber
from leasewright.web.api.common import Cursor, TheClient
from leasewright.web.dashboard import gallery
from leasewright.web.dashboard.rendering import page_router, render
from leasewright.web.permissions import allows
from leasewright.web.problems import for_a_page

# Fewer than other lists have, since each batch is counted, and each row may have pictures.
_BATCHES = 20
_ROWS = {"table": 25, "gallery": 60}
_FAILURES_GROUPED = 2_000

router = page_router()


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
def batch_page(
    request: Request,
    client: TheClient,
    batch: str,
    after: Cursor = None,
    view: Literal["gallery", "table"] | None = None,
    state: RowState | None = None,
) -> Response:
    db, record = backend_of(client).db, client.batches.get(batch)
    now = db.read(money_views.now)
    reader = BatchReader(db, record.name)
    files = db.read_indexed(row_views.files_of, record.name, record.rows > record.total)
    visual = any(gallery.kind_of(name) in gallery.VISUAL for name in files.names)
    shown_as = view or ("gallery" if visual else "table")
    paged = _page_of_rows(client, reader, state, after or 0, _ROWS[shown_as])
    tasks = [row.result.jobs[0].task for row in paged["rows"] if row.result]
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
        task=tasks[-1] if tasks else "",
        from_workbook=any(layout.get("title") for layout in reader.layouts),
        has_files=files.fetchable,
        has_pictures=visual or any(row.result and row.result.main for row in paged["rows"]),
        view=view,
        shown_as=shown_as,
        state=state,
        after=after,
        look_ahead=row_views.LOOK_AHEAD,
        **paged,
    )


def _page_of_rows(
    client: Client, reader: BatchReader, state: RowState | None, after: int, size: int
) -> dict[str, Any]:
    """The rows, and the cursors of the pages on either side."""
    read = backend_of(client).db.read_indexed
    ahead = read(row_views.walk, reader.name, state, after, size + 1)
    positions = [place.position for place in ahead.places]
    fitting = read(batch_views.rows_that_fit, reader.name, 0, size, positions)
    lines, position_of = reader.at(positions[:fitting]), dict(ahead.places)
    behind = read(row_views.walk, reader.name, state, after + 1, size + 1, backwards=True)
    previous = behind.stopped_at - 1 if behind.stopped_at else 0
    return {
        "rows": [
            gallery.shown_row(line, position_of[line.number], len(reader.headers)) for line in lines
        ],
        "following": positions[fitting - 1] if positions[fitting:] else ahead.stopped_at,
        "previous": behind.places[size].position if behind.places[size:] else previous,
    }


@router.get("/batches/{batch}/rows/{row}")
def batch_row_view(
    request: Request, client: TheClient, batch: str, row: RowNumber, state: RowState | None = None
) -> Response:
    """The parts of the large view, which the batch's page puts in its dialog."""
    db = backend_of(client).db
    reader = BatchReader(db, check_name("batch", batch))
    position = db.read_indexed(row_views.place_of, reader.name, row).position
    # Before the row is read, so that a change in between makes the quote too old, and not the row.
    offer = _offer(client, batch, row) if allows(request.state.caller, "make_row_again") else {}
    lines = reader.at([position])
    shown = gallery.shown_row(lines[0], position, len(reader.headers)) if lines else None
    firsts = [each.jobs[0].id for each in shown.earlier] if shown else []
    ways = {"first": 0, "next": position, "previous": position, "last": row_views.END}
    return render(
        request,
        "row_view.html",
        batch=reader.name,
        row=shown or gallery.ShownRow(row, position, [], None, []),
        headers=reader.headers,
        asked=db.read_indexed(row_views.sent_again, firsts),
        ways={
            way: db.read_indexed(
                row_views.walk, reader.name, state, start, 1, backwards=way in ("previous", "last")
            )
            for way, start in ways.items()
        },
        offer=offer,
    )


def _offer(client: Client, batch: str, row: int) -> dict[str, str]:
    try:
        quote = client.batches.quote_row(batch, row)
    except (Conflict, Forbidden, NotFound) as refusal:
        return {"refusal": for_a_page(refusal)}
    return {"id": quote.id, "price": quotes.row_price(quote), "note": quotes.row_remarks(quote)}
