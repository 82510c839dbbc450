"""Reads an uploaded batch file. Its rows can name the files that came with it, and no others."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from leasewright import system
from leasewright.client.client import Client
from leasewright.client.services import Services
from leasewright.errors import InvalidInput
from leasewright.model.values import quoted, safe_file_name
from leasewright.model.work import NewJob
from leasewright.sheets.sending.batch_rows import BatchRow
from leasewright.sheets.sending.columns import column_options
from leasewright.sheets.sending.from_file import FileOptions
from leasewright.sheets.sending.sending import ROW_FIELDS
from leasewright.tasks.app import App
from leasewright.web.api.common import Body
from leasewright.web.api.local_files import refuse_file_urls

_DEFAULTS = {*ROW_FIELDS} - {"key"}
_COLUMNS = {"map", "keep", "keep_extra", "key_column", "file_columns"}


class BatchOptions(Body):
    """`args` to `after_batch` apply to rows that do not give their own."""

    task: str
    args: dict[str, Any] | None = None
    profile: str | None = None
    account: str | None = None
    tag: str | None = None
    region: str | None = None
    priority: int | None = None
    run_at: str | None = None
    batch: str | None = None
    after: list[int] | None = None
    after_batch: str | None = None
    map: dict[str, str] = Field(default_factory=dict, description="From a column to its argument.")
    keep: list[str] = Field(default_factory=list)
    keep_extra: bool = False
    key_column: str | None = None
    file_columns: list[str] = Field(default_factory=list)
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    trial: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    hidden_rows: Literal["skip", "send"] | None = None
    skip_sent: bool = False
    dry_run: bool = False


def enqueue_upload(
    client: Client, path: Path, inputs: list[Path], options: BatchOptions, app: App | None
) -> list[BatchRow]:
    uploaded: dict[str, Path] = {}
    for file in inputs:
        if uploaded.setdefault(file.name, file) is not file:
            raise InvalidInput(f"Two files are called {quoted(file.name)}. Rename one of them.")
    return Services(client).enqueue_file(
        options.task, path, *how_to_read(path, uploaded, options, app)
    )


def how_to_read(
    path: Path, uploaded: dict[str, Path], options: BatchOptions, app: App | None
) -> tuple[dict[str, Any], FileOptions]:
    """The defaults of a row, and the rest."""
    return options.model_dump(include=_DEFAULTS), FileOptions(
        columns=column_options(**options.model_dump(include=_COLUMNS)),
        **options.model_dump(exclude={"task", *_DEFAULTS, *_COLUMNS}),
        app=app,
        bind_uploads=lambda job: _bind(job, path.parent, uploaded),
    )


def _bind(job: NewJob, folder: Path, uploaded: dict[str, Path]) -> NewJob:
    """Put an upload in the place of each path that the row names."""

    def upload(named: Any) -> Path:
        name = system.files.local_name(safe_file_name(named.name))
        if named.parent == folder and (found := uploaded.get(name)):
            return found
        problem = (
            f"{quoted(named.name)} was not uploaded under that name. Send it among the files, "
            "and give its name alone, with no folder."
        )
        raise InvalidInput(job.complaint(problem))

    refuse_file_urls(job.complaint("An argument"), json.loads(job.args))
    files: dict[str, Any] = {
        name: [*map(upload, named)] if isinstance(named, list) else upload(named)
        for name, named in job.files.items()
    }
    return replace(job, files=files)
