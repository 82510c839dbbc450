"""Reads an uploaded batch file. Its rows can name the files that came with it, and no others."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from pydantic import Field

from leasewright.client.client import Client, backend_of
from leasewright.errors import InvalidInput
from leasewright.model import declared
from leasewright.model.job_options import FileOptions
from leasewright.model.references import InputFile
from leasewright.model.rows import Counts
from leasewright.model.values import quoted
from leasewright.sheets.sending import from_file
from leasewright.sheets.sending.from_file import Sender, Sent
from leasewright.tasks.app import App
from leasewright.web.api.common import Body, with_fields
from leasewright.web.api.local_files import refuse_file_urls


@with_fields(FileOptions)
class BatchOptions(Body):
    """`args`, and the options that a single job takes, apply to rows that do not give their own."""

    task: str
    args: dict[str, Any] | None = None
    expect: Counts | None = Field(default=None, description="If it does not hold, nothing is sent.")


def enqueue_upload(
    client: Client, path: Path, inputs: Sequence[InputFile], options: BatchOptions, app: App | None
) -> Sent:
    """A dry run needs only the digests of the `inputs`."""
    uploaded: dict[str, InputFile] = {}
    for file in inputs:
        if uploaded.setdefault(file.name, file) is not file:
            raise InvalidInput(f"Two files are called {quoted(file.name)}. Rename one of them.")
    sender = Sender(
        app,
        uploaded,
        lambda job: refuse_file_urls(job.complaint("An argument"), json.loads(job.args)),
        options.expect,
    )
    said = cast(
        FileOptions, {name: getattr(options, name) for name in declared.fields(FileOptions)}
    )
    return from_file.enqueue_file(
        backend_of(client), options.task, path, options.args, said, sender
    )
