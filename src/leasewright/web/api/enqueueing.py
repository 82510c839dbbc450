"""Adds jobs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from leasewright.client.client import Client
from leasewright.errors import InvalidInput
from leasewright.model.records import JobRecord
from leasewright.model.values import quoted
from leasewright.tasks.app import App, registry_of
from leasewright.web.api import uploads
from leasewright.web.api.common import Body, TheClient
from leasewright.web.api.local_files import refuse_file_urls

router = APIRouter(prefix="/jobs", tags=["jobs"])


class JobRow(Body):
    """Give exactly one of `profile`, `account` and `tag`."""

    args: dict[str, Any] = Field(default_factory=dict)
    profile: str | None = None
    account: str | None = None
    tag: str | None = None
    region: str | None = None
    key: str | None = Field(default=None, description="The same key gives the same job.")
    priority: int = 0
    run_at: str | None = Field(
        default=None, description="ISO 8601. With no zone, the server's time."
    )


class JobRequest(JobRow):
    task: str


class BatchRequest(Body):
    task: str
    rows: list[JobRow]


@dataclass
class Enqueued:
    ids: list[int]


def app_with(request: Request, task: str) -> App | None:
    """The server's app checks its own tasks' arguments. Other workers may have other tasks."""
    app: App | None = request.app.state.tasks_app
    return app if app is not None and task in registry_of(app).tasks else None


def _enqueue(
    request: Request, client: Client, job: JobRequest, files: dict[str, list[Path]]
) -> JobRecord:
    refuse_file_urls("An argument", job.args)
    if both := job.args.keys() & files.keys():
        raise InvalidInput(f"The argument {quoted(min(both))} is both in args and a file.")
    args = job.args | {name: each[0] if len(each) == 1 else each for name, each in files.items()}
    fields: dict[str, Any] = dict(job) | {"args": args}
    return client.enqueue(**fields, app=app_with(request, job.task))


@router.post("", status_code=201)
def enqueue(request: Request, client: TheClient, job: JobRequest) -> JobRecord:
    return _enqueue(request, client, job, {})


@router.post(
    "/upload",
    status_code=201,
    openapi_extra=uploads.documented(
        {"job": uploads.json_field(JobRequest)}, ["job"], additionalProperties=uploads.FILE
    ),
)
async def enqueue_with_files(request: Request, client: TheClient) -> JobRecord:
    """Each file's field is named after its argument. Repeat a field for a list of files."""
    async with uploads.received(request) as upload:
        job = upload.json("job", JobRequest)
        return await run_in_threadpool(_enqueue, request, client, job, upload.files)


@router.post("/batch", status_code=201)
def enqueue_many(request: Request, client: TheClient, batch: BatchRequest) -> Enqueued:
    """Add all the jobs or none."""
    for number, row in enumerate(batch.rows, 1):
        refuse_file_urls(f"Row {number}", row.args)
    rows = map(dict, batch.rows)
    return Enqueued(client.enqueue_many(batch.task, rows, app=app_with(request, batch.task)))
