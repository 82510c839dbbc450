"""Spreadsheets in and out: batch files, profiles from a table, and jobs as CSV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from leasewright.client.client import Client
from leasewright.errors import Conflict, InvalidInput, NotFound, message_of
from leasewright.model import job_options
from leasewright.model.quotes import Quote
from leasewright.model.records import ProfileRecord
from leasewright.sheets.sending.from_file import Sent
from leasewright.web.api import uploads
from leasewright.web.api.artifacts import send_file
from leasewright.web.api.batch_file import BatchOptions, enqueue_upload
from leasewright.web.api.common import TheClient, with_fields
from leasewright.web.api.enqueueing import Check, app_with
from leasewright.web.api.jobs import Filter
from leasewright.web.api.profiles import ProfileSettings

router = APIRouter()


@with_fields(job_options.TableOptions)
class TableOptions(ProfileSettings):
    """The settings fill empty cells."""


@dataclass
class SentRow:
    source: str
    id: int | None
    """Null in a dry run, unless the row was sent before."""
    new: bool
    replaced: bool
    resubmitted: bool
    cost: Decimal | None
    """Its price, if that is known and this send gives it a job to run."""
    unit: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class FileQuote(Quote):
    """This says what a file's new and corrected rows will cost if each submits once."""

    notices: list[str]


class Csv(StreamingResponse):
    media_type = "text/csv"


@contextmanager
def _by_its_own_name(path: Path) -> Iterator[None]:
    """Errors name the sender's file, and not our copy of it."""
    try:
        yield
    except (InvalidInput, NotFound, Conflict) as error:
        raise type(error)(
            message_of(error).replace(str(path), path.name), hint=error.hint
        ) from None


def _enqueue(
    request: Request, client: Client, upload: uploads.Upload, check: bool, **forced: bool
) -> tuple[Sent, Path]:
    options, path = upload.json("options", BatchOptions), upload.take_one("batch")
    options, inputs = options.model_copy(update=forced), upload.files.pop("files", [])
    upload.refuse_other_files()
    with _by_its_own_name(path):
        sent = enqueue_upload(client, path, inputs, options, app_with(request, options.task, check))
    return sent, path


_FILE_FORM = uploads.documented(
    {
        "options": uploads.json_field(BatchOptions),
        "batch": uploads.FILE,
        "files": {"type": "array", "items": uploads.FILE},
    },
    ["options", "batch"],
)


@router.post("/jobs/batch/upload", tags=["jobs"], openapi_extra=_FILE_FORM)
async def enqueue_file(request: Request, client: TheClient, check: Check = False) -> list[SentRow]:
    """Add a job for each row of a .jsonl, CSV, TSV or Excel file: all of them, or none.

    Where a row names an input file, that is the name of one of the uploaded `files`.
    """
    async with uploads.received(request) as upload:
        sent, path = await run_in_threadpool(_enqueue, request, client, upload, check)
    return [
        SentRow(
            str(row.source).replace(str(path), path.name),
            row.id,
            row.new,
            row.replaced,
            row.resubmitted,
            row.cost,
            row.unit,
        )
        for row in sent.rows
    ]


@router.post("/jobs/batch/upload/quote", tags=["jobs"], openapi_extra=_FILE_FORM)
async def quote_file(request: Request, client: TheClient, check: Check = False) -> FileQuote:
    """A dry run of the same upload, which sums its price and sets that against the budget."""
    async with uploads.received(request) as upload:
        sent, _ = await run_in_threadpool(_enqueue, request, client, upload, check, dry_run=True)
    return FileQuote(**asdict(sent.quote), notices=sent.notices)


@router.post(
    "/profiles/batch/upload",
    status_code=201,
    tags=["profiles"],
    openapi_extra=uploads.documented(
        {"options": uploads.json_field(TableOptions), "table": uploads.FILE}, ["table"]
    ),
)
async def add_profiles_from_file(request: Request, client: TheClient) -> list[ProfileRecord]:
    """Add each row of a CSV, TSV or Excel file, or none."""
    async with uploads.received(request) as upload:
        options = upload.json("options", TableOptions) if upload.texts else TableOptions()
        path = upload.take_one("table")
        upload.refuse_other_files()
        with _by_its_own_name(path):
            given = options.model_dump(exclude_unset=True)
            return await run_in_threadpool(client.profiles.add_from_file, path, **given)


@router.get("/jobs/export", tags=["jobs"], response_class=Csv)
def export_jobs(
    client: TheClient, wanted: Filter, id: Annotated[list[int] | None, Query()] = None
) -> StreamingResponse:
    """The jobs with these ids, or all that fit, with their arguments and results."""
    return send_file("jobs.csv", "text/csv", lambda path: client.jobs.export(path, id, **wanted))
