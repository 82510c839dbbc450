"""Reads an uploaded batch file. Its rows can name the files that came with it, and no others."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from leasewright.client.client import Client, backend_of
from leasewright.errors import InvalidInput
from leasewright.model import declared
from leasewright.model.job_options import SharedOptions
from leasewright.model.references import InputFile
from leasewright.model.rows import Counts
from leasewright.model.values import quoted
from leasewright.sheets.sending import from_file
from leasewright.sheets.sending.columns import column_options
from leasewright.sheets.sending.from_file import FileOptions, Sent
from leasewright.tasks.app import App
from leasewright.web.api.common import Body, with_fields
from leasewright.web.api.local_files import refuse_file_urls

_DEFAULTS = {"args", *declared.fields(SharedOptions)}
_COLUMNS = {"map", "keep", "keep_extra", "key_column", "file_columns"}


@with_fields(SharedOptions)
class BatchOptions(Body):
    """`args`, and the options that a single job takes, apply to rows that do not give their own."""

    task: str
    args: dict[str, Any] | None = None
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
    expect: Counts | None = Field(default=None, description="If it does not hold, nothing is sent.")


def enqueue_upload(
    client: Client, path: Path, inputs: Sequence[InputFile], options: BatchOptions, app: App | None
) -> Sent:
    """A dry run needs only the digests of the `inputs`."""
    uploaded: dict[str, InputFile] = {}
    for file in inputs:
        if uploaded.setdefault(file.name, file) is not file:
            raise InvalidInput(f"Two files are called {quoted(file.name)}. Rename one of them.")
    how = FileOptions(
        columns=column_options(**options.model_dump(include=_COLUMNS)),
        **options.model_dump(exclude={"task", "expect", *_DEFAULTS, *_COLUMNS}),
        app=app,
        uploads=uploaded,
        vet=lambda job: refuse_file_urls(job.complaint("An argument"), json.loads(job.args)),
        expect=options.expect,
    )
    defaults = options.model_dump(include=_DEFAULTS)
    return from_file.enqueue_file(backend_of(client), options.task, path, defaults, how)
