"""The form for a new batch, and its preview of the sheet."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from leasewright import system
from leasewright.client.client import Client
from leasewright.client.control_room import ControlRoom
from leasewright.errors import InvalidInput, LeasewrightError, StorageError
from leasewright.model.secret_arguments import secret_names
from leasewright.model.secrets import MASK
from leasewright.model.values import check_name, header_key, quoted, safe_file_name
from leasewright.sheets.sending import preview
from leasewright.tasks.arguments import takes_files
from leasewright.web.api import uploads
from leasewright.web.api.batch_file import BatchOptions, how_to_read
from leasewright.web.api.common import Body, TheClient
from leasewright.web.api.enqueueing import app_with
from leasewright.web.dashboard.job_pages import known_tasks
from leasewright.web.dashboard.rendering import SUGGESTIONS, page_router, render

_ROWS_SHOWN = 5
_BAD_ROWS_SHOWN = 15

router = page_router()


class Draft(Body):
    options: BatchOptions
    """Without what it says of the columns."""
    columns: dict[str, str] | None = None
    """What each header gives. None until the sender has seen our guess."""
    files: list[str] = Field(default_factory=list)
    """The names of the files that will come with it."""


@router.get("/new-batch")
def new_batch_page(
    request: Request, client: TheClient, batch: str = "", task: str = ""
) -> Response:
    return render(
        request,
        "new_batch.html",
        tasks=[*known_tasks(request, client)],
        profiles=ControlRoom(client).profile_page(limit=SUGGESTIONS),
        batch=batch,
        task=task,
    )


@router.post("/new-batch/preview")
async def preview_batch(request: Request, client: TheClient) -> Response:
    """A part of the page. It holds the options that the form is to send."""
    async with uploads.received(request) as upload:
        draft, path = upload.json("draft", Draft), upload.take_one("batch")
        try:
            facts = await run_in_threadpool(_preview, request, client, draft, path)
        except StorageError:
            raise
        except LeasewrightError as error:
            facts = {"headers": [], "rows": [], "problem": str(error), "options": None}
        if facts["problem"]:
            facts["problem"] = facts["problem"].replace(str(path), path.name)
    return render(request, "batch_preview.html", **facts)


def _preview(request: Request, client: Client, draft: Draft, path: Path) -> dict[str, Any]:
    room, given = ControlRoom(client), draft.options
    if (task := known_tasks(request, client).get(given.task)) is None:
        raise InvalidInput(f"No worker has offered the task {quoted(given.task)}.")
    arguments = task.arguments.get("properties", {})
    sheet = preview.look_at(path, arguments, given.encoding, given.sheet)
    earlier = room.remembered_columns(check_name("batch", given.batch), task.name)
    roles = (
        preview.guess(sheet.headers, arguments, earlier) if draft.columns is None else draft.columns
    )
    roles = {header: roles[header] for header in sheet.headers if roles.get(header)}
    options = given
    if sheet.headers:
        # An argument may have the name of one of the job's own options.
        gives = {h: f"arg.{to}" if to in arguments else to for h, to in roles.items()}
        said = {
            "map": gives,
            "keep": [each for each in dict.fromkeys(sheet.headers) if each and each not in roles],
            "keep_extra": True,
            "key_column": earlier.key_column or given.key_column,
            "file_columns": [to for to in roles.values() if takes_files(arguments.get(to, {}))],
        }
        options = given.model_copy(update=said)
    names = (system.files.local_name(safe_file_name(name)) for name in draft.files)
    app = app_with(request, task.name, offered=True)
    how = how_to_read({name: Path(name) for name in names}, options, app)
    verdict = room.judge_file(task.name, path, *how)
    hidden = secret_names(task.arguments)
    masked = [header_key(roles.get(header, "")) in hidden for header in sheet.headers]
    rows = [
        (
            number,
            [
                MASK if hide and cell else cell
                for cell, hide in zip_longest(cells, masked, fillvalue="")
            ],
            problem and _without_place(problem, path, number),
        )
        for place, (row, problem) in enumerate(zip_longest(sheet.rows, verdict.rows), 1)
        for number, cells in [row or (place, [])]
    ]
    bad = [row for row in rows[_ROWS_SHOWN:] if row[2]]
    return {
        "headers": sheet.headers,
        "roles": roles,
        "choices": [*arguments, *preview.JOB_OPTIONS],
        "rows": rows[:_ROWS_SHOWN] + bad[:_BAD_ROWS_SHOWN],
        "checked": len(verdict.rows),
        "whole": len(verdict.rows) < preview.ROWS_CHECKED,
        "bad": sum(map(bool, verdict.rows)),
        "problem": verdict.problem,
        "options": options,
    }


def _without_place(problem: str, path: Path, row: int) -> str:
    """The preview shows it in its row."""
    place = rf"^{re.escape(str(path))}[^:]*?, row {row}\b(?: \(line \d+\))?[:,] "
    return re.sub(place, "", problem).replace(str(path), path.name)
