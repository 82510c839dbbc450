"""The form for a new batch. Its preview is the dry run of what Start would send."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from leasewright import system
from leasewright.client.client import Client, backend_of
from leasewright.errors import (
    Conflict,
    Hint,
    InvalidInput,
    LeasewrightError,
    NotFound,
    StorageError,
)
from leasewright.model import limits, quotes, routes
from leasewright.model.job_options import COLUMN_FIELDS, ROUTE_FIELDS
from leasewright.model.quotes import Quote
from leasewright.model.records import BatchRecord
from leasewright.model.references import StoredFile
from leasewright.model.rows import Counts
from leasewright.model.values import check_name, count, quoted, safe_file_name
from leasewright.model.work import NO_ROUTE
from leasewright.sheets.sending import json_lines
from leasewright.sheets.sending.memory import Memory
from leasewright.sheets.sending.preview import Choices, Preview, Row
from leasewright.store.views import batch_views, overview
from leasewright.web import limits as web_limits
from leasewright.web.api import uploads
from leasewright.web.api.batch_file import BatchOptions, enqueue_upload
from leasewright.web.api.common import Body, TheClient
from leasewright.web.api.enqueueing import app_with
from leasewright.web.dashboard.job_pages import known_tasks
from leasewright.web.dashboard.rendering import SUGGESTIONS, page_router, render
from leasewright.web.problems import for_a_page

# Room for a number after it, in bytes as well as letters.
_SUGGESTED_LENGTH = 50

router = page_router()


class ChosenFile(Body):
    name: str
    size: int = Field(ge=0)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")


class Draft(Body):
    """Only what the person has set. The batch's memory, or else a guess, gives the rest."""

    options: BatchOptions
    columns: dict[str, str] = Field(default_factory=dict)
    """What a header gives, or nothing to keep it."""
    key_column: str | None = None
    like: str | None = None
    """The batch that the sheet was first shown with. A new one starts from its columns."""
    files: list[ChosenFile] = Field(default_factory=list)


@dataclass
class _Findings:
    """As far as the checks came."""

    name: str
    route: tuple[str, str] = (routes.PROFILE, "")
    other_name: str | None = None
    batch: BatchRecord | None = None
    undecided: bool = False
    """The file has the name of a batch, and nobody has said that it belongs there."""
    table: Preview | None = None
    rows: list[Row] = field(default_factory=list)
    total: int = 0
    counts: Counts | None = None
    left: Sequence[int] = ()
    held: bool = False
    quote: Quote | None = None
    notices: Sequence[str] = ()
    options: BatchOptions | None = None
    """What Start is to send, if it may."""


@router.get("/new-batch")
def new_batch_page(
    request: Request, client: TheClient, batch: str = "", task: str = ""
) -> Response:
    tasks = known_tasks(request, client)
    return render(
        request,
        "new_batch.html",
        tasks=[*tasks],
        units=sorted({each.unit for each in tasks.values() if each.unit}),
        profiles=backend_of(client).db.read(overview.profile_page, limit=SUGGESTIONS),
        route=_usual_route(client, batch and check_name("batch", batch), task),
        most_in_trial=limits.BATCH_JOBS,
        batch=batch,
        task=task,
    )


@router.post("/new-batch/preview")
async def preview_batch(request: Request, client: TheClient) -> Response:
    """A part of the page. It holds the options that the form is to send."""
    async with uploads.received(request) as upload:
        draft, path = upload.json("draft", Draft), upload.take_one("batch")
        facts = await run_in_threadpool(_preview, request, client, draft, path)
    return render(request, "batch_preview.html", **facts)


def _preview(request: Request, client: Client, draft: Draft, path: Path) -> dict[str, Any]:
    name = dict(draft.options)["batch"]
    found = _Findings(_as_a_name(path.stem) if name is None else name)
    problem, bad, asks = "", dict[str, str](), set[str]()
    try:
        _check(request, client, draft, path, found)
    except StorageError:
        raise
    except LeasewrightError as error:
        problem, bad, asks = for_a_page(error), dict(error.rows), {*Hint.of(error.hint).options}
    if found.table:
        found.rows, read = found.table.rows(bad)
        found.total = found.total or read

    def reworded(text: str | None) -> str:
        text = (text or "").replace(NO_ROUTE, "It has nowhere to run. Fill in “Send it to”.")
        return text.replace(str(path), path.name)

    found.rows = [row._replace(problem=reworded(row.problem)) for row in found.rows]
    in_its_row = any(row.problem for row in found.rows)
    return {
        "found": found,
        "problem": reworded(problem),
        "bad": len(bad) if in_its_row else 0,
        "asks": sorted(asks),
        # The page starts without being asked again only if this is what it showed before.
        "outcome": found.quote
        and f"{found.batch and found.name} {found.route} {found.total} {found.counts} "
        f"{found.quote.cost}",
        "price": quotes.describe(found.quote) if found.quote else "",
    }


def _check(request: Request, client: Client, draft: Draft, path: Path, found: _Findings) -> None:
    given = dict(draft.options)
    _look_up_batch(client, found, chosen=given["batch"] is not None)
    backend, options = backend_of(client), draft.options.model_copy(update={"batch": found.name})
    if (task := known_tasks(request, client).get(options.task)) is None:
        raise InvalidInput(f"No worker has offered the task {quoted(options.task)}.")
    # With a name that cannot be used, the columns are still shown. The dry run then refuses it.
    earlier = Memory(backend, found.name if found.batch else None, task.name)
    model = found.name if found.batch else draft.like
    found.route = kind, route = _usual_route(client, model, task.name)
    if route and not (found.batch or any(given[each] for each in ROUTE_FIELDS)):
        options = options.model_copy(update={kind: route})
    if path.suffix.lower() not in json_lines.SUFFIXES:
        found.table = table = Preview(
            backend,
            task.name,
            task.arguments,
            path,
            earlier,
            Choices(draft.columns, draft.key_column, Memory(backend, model, task.name).columns),
            encoding=given["encoding"],
            sheet=given["sheet"],
            prefer_sheet=earlier.sheet,
            hidden_rows=given["hidden_rows"] or earlier.reading.get("hidden_rows"),
        )
        said = {name: getattr(table.options, name) for name in COLUMN_FIELDS}
        options = options.model_copy(update={**said, "sheet": table.table.chosen})
    app = app_with(request, task.name, offered=True)
    files = _as_uploads(draft.files, path)
    rehearsal = {"dry_run": True, "resubmit": None}
    try:
        sent = enqueue_upload(client, path, files, options.model_copy(update=rehearsal), app)
    except (Conflict, InvalidInput) as error:
        if "resubmit" not in Hint.of(error.hint).options:
            raise
        # The page then offers to pay again, by a button that says so, in place of Start.
        rehearsal["resubmit"] = True
        sent = enqueue_upload(client, path, files, options.model_copy(update=rehearsal), app)
    if sent.counts.had and not found.batch:
        raise Conflict(f"Someone has just made a batch {found.name}. Choose Start to check again.")
    found.counts, found.total = sent.counts, len(sent.rows)
    found.left, found.held = sent.left, sent.held
    found.quote, found.notices = sent.quote, sent.notices
    if not found.undecided:
        found.options = options.model_copy(
            update={"expect": found.counts, "resubmit": rehearsal["resubmit"]}
        )


def _look_up_batch(client: Client, found: _Findings, *, chosen: bool) -> None:
    def is_taken(name: str) -> bool:
        return backend_of(client).db.read(batch_views.is_name_taken, name)

    try:
        found.batch = client.batches.get(found.name)
        found.name, found.undecided = found.batch.name, not chosen
    except InvalidInput:
        found.other_name = _as_a_name(found.name)
        return
    except NotFound:
        pass
    if found.undecided or (not found.batch and is_taken(found.name)):
        numbered = (f"{_as_a_name(found.name)}-{number}" for number in itertools.count(2))
        found.other_name = next(name for name in numbered if not is_taken(name))


def _as_a_name(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    # Many scripts write their vowels as marks, which `\w` does not match.
    marks = "".join({each for each in text if unicodedata.category(each) in ("Mn", "Mc")})
    name = re.sub(rf"(?:-|[^\w.@+{marks}])+", "-", text)
    return re.sub(r"^\W+", "", name)[:_SUGGESTED_LENGTH].rstrip("-.") or "batch"


def _usual_route(client: Client, batch: str | None, task: str) -> tuple[str, str]:
    """Where the batch's jobs run or, for a new one, the only profile that there is."""
    if (earlier := Memory(backend_of(client), batch, task)).exists:
        return routes.split_route(earlier.route) if earlier.route else (routes.PROFILE, "")
    profiles = backend_of(client).db.read(overview.profile_page, limit=2)
    return routes.PROFILE, profiles[0].name if len(profiles) == 1 else ""


def _as_uploads(files: list[ChosenFile], sheet: Path) -> list[StoredFile]:
    """Start's upload would meet these limits before any row is read."""
    if len(files) >= web_limits.UPLOAD_FILES:
        raise InvalidInput(
            f"One upload can have {count(web_limits.UPLOAD_FILES, 'file')}, the sheet included. "
            "Send the rows in parts to this batch, each with its own files."
        )
    if sheet.stat().st_size + sum(file.size for file in files) > web_limits.UPLOAD_BYTES:
        raise InvalidInput(
            f"One upload can have {web_limits.UPLOAD_BYTES // limits.GB} GiB. "
            "Send the rows in parts to this batch, each with its own files."
        )
    if large := [file.name for file in files if file.size > limits.INPUT_FILE_BYTES]:
        most = limits.INPUT_FILE_BYTES // limits.GB
        raise InvalidInput(f"{quoted(large[0])} is larger than the limit of {most} GiB. Remove it.")
    return [
        StoredFile(system.files.local_name(safe_file_name(file.name)), file.sha256, file.size)
        for file in files
    ]
