"""Reads an uploaded batch file. Its rows can name the files that came with it, and no others."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from leasewright.client import batch_rows, batches
from leasewright.client.client import Client
from leasewright.errors import InvalidInput
from leasewright.model.values import quoted, safe_file_name
from leasewright.model.work import NewJob
from leasewright.tasks.app import App
from leasewright.web.api.common import Body
from leasewright.web.api.local_files import refuse_file_urls

_DEFAULTS = {"args", "profile", "account", "tag", "region", "priority", "run_at"}


class BatchOptions(Body):
    """`args` to `run_at` apply to rows that do not give their own."""

    task: str
    args: dict[str, Any] | None = None
    profile: str | None = None
    account: str | None = None
    tag: str | None = None
    region: str | None = None
    priority: int | None = None
    run_at: str | None = None
    file_columns: list[str] = Field(default_factory=list)
    encoding: str | None = None
    sheet: str | None = None
    skip_sent: bool = False
    dry_run: bool = False


class _TableJobs(batch_rows.TableJobs):
    def _file(self, text: str) -> Path:
        # Not even to see whether it exists may a cell reach the disk.
        return self._path.parent / text


def read_jobs(
    client: Client, path: Path, inputs: list[Path], options: BatchOptions, app: App | None
) -> list[NewJob]:
    uploaded: dict[str, Path] = {}
    for file in inputs:
        if uploaded.setdefault(file.name, file) is not file:
            raise InvalidInput(f"Two files are called {quoted(file.name)}. Rename one of them.")
    rows = batches.read_file(
        client._connection.backend(),
        options.task,
        path,
        options.model_dump(include=_DEFAULTS),
        options.file_columns,
        encoding=options.encoding,
        sheet=options.sheet,
        app=app,
        table=_TableJobs,
    )
    return batches.gather(path, (_bind(job, path.parent, uploaded) for job in rows), app)


def _bind(job: NewJob, folder: Path, uploaded: dict[str, Path]) -> NewJob:
    """Put an upload in the place of each path that the row names."""

    def upload(named: Path) -> Path:
        if named.parent == folder and (found := uploaded.get(safe_file_name(named.name))):
            return found
        problem = (
            f"{quoted(named.name)} was not uploaded under that name. Send it in the field files, "
            "and give its name alone, with no folder."
        )
        raise InvalidInput(job.complaint(problem))

    refuse_file_urls(job.complaint("An argument"), json.loads(job.args))
    files = {
        name: [*map(upload, named)] if isinstance(named, list) else upload(named)
        for name, named in job.files.items()
    }
    return replace(job, files=files)
