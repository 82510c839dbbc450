"""Follows batches, acts on them, and gives their sheets and files back."""

import itertools
from collections.abc import Iterable
from datetime import datetime
from stat import S_IFREG
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from leasewright.client.batches import BatchReport
from leasewright.client.client import Client, backend_of
from leasewright.client.jobs.filters import Filter
from leasewright.errors import InvalidInput, NotFound
from leasewright.model.limits import BATCH_ROWS, MB
from leasewright.model.quotes import RowQuote
from leasewright.model.records import BatchRecord, JobRecord, State
from leasewright.model.values import check_name
from leasewright.sheets.export import DEFAULT_PATTERN
from leasewright.sheets.export.files import NamedFile, named_files
from leasewright.web import limits
from leasewright.web.api import paying
from leasewright.web.api.artifacts import BYTES, file_headers, send_file
from leasewright.web.api.common import Body, Budget, Changed, Limit, TheClient, look_until
from leasewright.web.api.jobs import BatchCause
from leasewright.web.api.paying import QuoteId, Resubmit, Resubmitted, RetryQuote

router = APIRouter(prefix="/batches", tags=["batches"])

_MEDIA_TYPES = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "jsonl": "application/jsonl",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "xlsm": "application/vnd.ms-excel.sheet.macroEnabled.12",
}

RowNumber = Annotated[int, Path(ge=1, le=BATCH_ROWS)]
RowQuoteId = Annotated[
    str, Query(pattern=r"^[0-9a-f]{16}$", description="The `id` of the row's quote.")
]


class BatchLimits(Body):
    """What is left out stays as it is. Null lifts a limit."""

    budget: Budget | None = Field(
        default=None,
        description="For all that it spends, or has spent. Other units stay as they are.",
        examples=[500, "12.5", {"video": 8, "image": None}],
    )


@router.get("")
def list_batches(
    client: TheClient, limit: Limit = 100, before: str | None = None
) -> list[BatchRecord]:
    """Newest first. For the next page, give the last name as `before`."""
    return client.batches.list(limit=limit, before=before)


@router.get("/{batch}")
def show_batch(client: TheClient, batch: str) -> BatchReport:
    """With the jobs that failed, are blocked or are in doubt, grouped by cause."""
    return client.batches.show(batch)


@router.patch("/{batch}")
def change_batch(client: TheClient, batch: str, limits: BatchLimits) -> BatchRecord:
    """Jobs that its budget has blocked go on as soon as they fit."""
    if "budget" not in limits.model_fields_set:
        return client.batches.get(batch)
    return client.batches.set(batch, budget=limits.budget)


@router.get("/{batch}/wait")
async def wait_for_batch(
    request: Request,
    client: TheClient,
    batch: str,
    timeout: Annotated[float, Query(ge=0, le=limits.WAIT_SECONDS)] = 30,
) -> BatchRecord:
    """Answer when `pending` is 0, or else as the batch is when the time is up."""
    return await look_until(
        request, lambda: client.batches.get(batch), lambda found: not found.pending, timeout
    )


@router.post("/{batch}/pause")
def pause_batch(client: TheClient, batch: str) -> BatchRecord:
    client.batches.pause(batch)
    return client.batches.get(batch)


@router.post("/{batch}/resume")
def resume_batch(client: TheClient, batch: str) -> BatchRecord:
    """End a pause or a trial."""
    client.batches.resume(batch)
    return client.batches.get(batch)


@router.post("/{batch}/cancel")
def cancel_batch(client: TheClient, batch: str) -> Changed:
    return Changed(client.batches.cancel(batch))


@router.post("/{batch}/retry")
def retry_batch(
    client: TheClient,
    batch: str,
    cancelled: bool = False,
    cause: BatchCause = None,
    resubmit: Resubmit = False,
    quote: QuoteId = None,
) -> Resubmitted | Changed:
    """Run the failed jobs again, and with `cancelled` those too."""
    if quote and cancelled:
        raise InvalidInput("A quote has no cancelled jobs. Retry those in a request of their own.")
    if quote:
        return paying.retry(client, _failed(batch), resubmit, quote, cause=cause)
    price = paying.agreed(client, _failed(batch), cause, resubmit, None)
    done = client.batches.retry(batch, cancelled=cancelled, cause=cause, resubmit=price or False)
    return Resubmitted(done, price) if price else Changed(done)


@router.get("/{batch}/quote")
def quote_batch(client: TheClient, batch: str, cause: BatchCause = None) -> RetryQuote:
    """Which of its jobs a retry with `resubmit` would pay for again, and how much."""
    return paying.quote(client, _failed(batch), cause)


@router.get("/{batch}/rows/{row}/quote")
def quote_row(client: TheClient, batch: str, row: RowNumber) -> RowQuote:
    """What it costs to have the row made again. Unless it has ended, the answer is 409."""
    return client.batches.quote_row(batch, row)


@router.post("/{batch}/rows/{row}/again")
def make_row_again(client: TheClient, batch: str, row: RowNumber, quote: RowQuoteId) -> JobRecord:
    """Pay for the row again, and answer with the job that will do its work.

    If the row or its price has changed since the quote, the answer is 409. A quote that has been
    used gives the same job, so the request is safe to repeat.
    """
    return client.batches.make_again(batch, row, quote=quote)


def _failed(batch: str) -> Filter:
    return Filter(state=State.FAILED, batch=check_name("batch", batch))


@router.get("/{batch}/export", response_class=StreamingResponse, responses={200: BYTES})
def export_batch(
    client: TheClient, batch: str, format: Literal["csv", "tsv", "xlsx", "jsonl", "xlsm"] = "csv"
) -> StreamingResponse:
    """The sheet that was sent, with each row's answer beside it."""
    return send_file(
        f"{batch}.{format}", _MEDIA_TYPES[format], lambda path: client.batches.export(batch, path)
    )


@router.get("/{batch}/files", response_class=StreamingResponse, responses={200: BYTES})
def fetch_batch(client: TheClient, batch: str, name: str = DEFAULT_PATTERN) -> StreamingResponse:
    """A zip archive of the files of the jobs that succeeded. `name` is each one's pattern.

    While there is no such file, the answer is 404.
    """
    files = named_files(backend_of(client).db, check_name("batch", batch), name)
    if (first := next(files, None)) is None:
        raise NotFound(f"Batch {batch} has no files yet.")
    chunks = _zipped(client, itertools.chain([first], files))
    return StreamingResponse(chunks, 200, file_headers(f"{batch}.zip"), "application/zip")


def _zipped(client: Client, files: Iterable[NamedFile]) -> Iterable[bytes]:
    # Its import is slow, and most servers never need it.
    from stream_zip import ZIP_AUTO, MemberFile, stream_zip

    now, mode = datetime.now(), S_IFREG | 0o600

    def member(file: NamedFile) -> MemberFile:
        # Deflated, since some readers need that of an archive that was written as a stream.
        method = ZIP_AUTO(file.artifact.size, level=1)
        return str(file.path), now, mode, method, client.jobs.stream(file.job, file.artifact.name)

    return stream_zip(map(member, files), chunk_size=MB)
