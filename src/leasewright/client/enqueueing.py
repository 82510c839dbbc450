"""Takes checked requests to the store: all of them, or none."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.values import quoted
from leasewright.model.work import NewJob, new_job
from leasewright.store import enqueue
from leasewright.tasks.app import App, registry_of

ROUTE_FIELDS = ("profile", "account", "tag")
ROW_FIELDS = (*ROUTE_FIELDS, "args", "region", "key", "priority", "run_at")


def job_from_row(
    task: str, row: Mapping[str, Any], defaults: Mapping[str, Any], source: str, **extra: Any
) -> NewJob:
    """A row's own route replaces the default one. Its arguments add to the default ones."""
    try:
        if not isinstance(row, Mapping):
            raise InvalidInput(f'Expected an object such as {{"args": ...}}, not {quoted(row)}.')
        if unknown := [name for name in row if name not in ROW_FIELDS]:
            raise InvalidInput(
                f"Unknown field {quoted(unknown[0])}. A row may have: {', '.join(ROW_FIELDS)}. "
                "The task's arguments go in args."
            )
        given = {name: value for name, value in row.items() if value is not None}
        routed = any(name in given for name in ROUTE_FIELDS)
        fields = {k: v for k, v in defaults.items() if not (routed and k in ROUTE_FIELDS)} | given
        if defaults.get("args") and isinstance(given.get("args"), Mapping):
            fields["args"] = {**defaults["args"], **given["args"]}
        return new_job(task, **fields, source=source, **extra)
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None


def gather(jobs: Iterable[NewJob], app: App | None) -> list[NewJob]:
    """Read the whole batch and, given the app, check each job's arguments."""
    gathered = list(islice(jobs, limits.BATCH_JOBS + 1))
    if len(gathered) > limits.BATCH_JOBS:
        raise InvalidInput(f"A batch may have up to {limits.BATCH_JOBS:,} jobs. Split it.")
    for job in gathered if app is not None else ():
        assert app is not None
        arguments = registry_of(app).find(job.task).arguments
        try:
            arguments.validate({**json.loads(job.args), **job.files}, from_table=job.from_table)
        except InvalidInput as error:
            raise InvalidInput(job.complaint(str(error))) from None
    return gathered


def rehearse(backend: Backend, jobs: list[NewJob]) -> list[int | None]:
    """Refuse what `send` would, storing nothing. Gives the id of each job whose key is stored."""
    return backend.db.read_indexed(enqueue.check, backend.read_batch(jobs))


def send(backend: Backend, jobs: list[NewJob]) -> list[tuple[int, bool]]:
    """Each job's id, and whether it is new."""
    batch = backend.read_batch(jobs)
    if batch.digests or len(jobs) > 1:
        # Before any upload, and to name the rows of a batch that disagree on a key.
        backend.db.read_indexed(enqueue.check, batch)
    return backend.db.write(enqueue.insert, backend.upload_batch(batch))
