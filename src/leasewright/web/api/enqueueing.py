"""Adds jobs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, model_validator

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs import copies
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.job_options import JobOptions
from leasewright.model.records import JobRecord
from leasewright.model.references import Reference, file_of, result_of
from leasewright.model.values import header_key, quoted
from leasewright.sheets.sending.sending import TOO_MANY_JOBS
from leasewright.tasks.app import App, registry_of
from leasewright.tasks.offered import app_for
from leasewright.web.api import uploads
from leasewright.web.api.common import Body, Budget, TheClient, with_fields
from leasewright.web.api.large_bodies import CountedRoute
from leasewright.web.api.local_files import refuse_file_urls

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=CountedRoute)

_MOST_FIELDS = 100

BatchBudget = Annotated[Budget | None, Field(description="The most that `batch` may spend in all.")]
Check = Annotated[
    bool, Query(description="Without the task's code, check against the schema that it offered.")
]


class FileOf(Body):
    job: int
    name: str | None = Field(default=None, description="Leave it out if the job has only one file.")


class ResultOf(Body):
    job: int
    path: list[str | int] = Field(default_factory=list, description="Keys and indexes.")


class WithArguments(Body):
    args: dict[str, Any] = Field(default_factory=dict)
    file_of: dict[str, FileOf | list[FileOf]] | None = Field(
        default=None, description="The arguments that are files of other jobs."
    )
    result_of: dict[str, ResultOf | list[ResultOf]] | None = Field(
        default=None, description="The arguments that are results of other jobs."
    )

    def for_client(self, files: dict[str, list[Path]]) -> dict[str, Any]:
        args = dict(self.args)
        uploads = {name: each[0] if len(each) == 1 else each for name, each in files.items()}
        for name, given in [*(self.file_of or {}).items(), *(self.result_of or {}).items()]:
            if name in args or name in uploads:
                raise InvalidInput(f"The argument {quoted(name)} is given twice.")
            args[name] = [*map(_reference, given)] if isinstance(given, list) else _reference(given)
        if both := args.keys() & uploads.keys():
            raise InvalidInput(f"The argument {quoted(min(both))} is both in args and a file.")
        fields = {name: value for name, value in self if name not in ("file_of", "result_of")}
        return fields | {"args": args | uploads}


@with_fields(JobOptions)
class JobRow(WithArguments):
    """Give exactly one of `profile`, `account` and `tag`."""


def _reference(given: Any) -> Reference:
    if isinstance(given, FileOf):
        return file_of(given.job, given.name)
    return result_of(given.job, *given.path)


class JobRequest(JobRow):
    task: str
    copy_of: int | None = Field(
        default=None,
        ge=0,
        le=limits.JOB_ID,
        description="A job of this task, which gives the files and secrets that are left out here. "
        "If it failed or was cancelled, it is mended or replaced, and is not left to be retried.",
    )
    pay_again: bool = Field(default=False, description="Needed if `copy_of` failed once submitted.")
    budget: BatchBudget = None


class BatchRequest(Body):
    task: str
    rows: list[JobRow] = Field(fail_fast=True)
    batch: str | None = None
    trial: int | None = Field(default=None, description="So many rows run, until it is resumed.")
    budget: BatchBudget = None
    resubmit: bool = Field(
        default=False, description="Pay again for changed rows whose jobs failed once submitted."
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_early(cls, body: Any) -> Any:
        """Before a model is built for each row, or a complaint for each unknown field."""
        # Not InvalidInput, which pydantic would reword as it does any ValueError.
        rows = body.get("rows") if isinstance(body, dict) else None
        rows = rows if isinstance(rows, list) else []
        if len(rows) > limits.BATCH_JOBS:
            raise HTTPException(422, TOO_MANY_JOBS)
        if any(isinstance(each, dict) and len(each) > _MOST_FIELDS for each in (body, *rows)):
            raise HTTPException(422, "There are unknown fields. The task's arguments go in args.")
        return body


@dataclass
class Enqueued:
    ids: list[int]


def app_with(request: Request, task: str, offered: bool = False) -> App | None:
    """The server's app checks its own tasks' arguments. Other workers may have other tasks.

    With `offered`, those are checked against the schema that a worker last gave.
    """
    app: App | None = request.app.state.tasks_app
    if app is not None and task in registry_of(app).tasks:
        return app
    known = request.state.client.tasks() if offered else ()
    return next((app_for(each) for each in known if each.name == task and each.arguments), None)


def _enqueue(
    request: Request, response: Response, job: JobRequest, files: dict[str, list[Path]], check: bool
) -> JobRecord:
    client: Client = request.state.client
    refuse_file_urls("An argument", job.args)
    fields, backend = job.for_client(files), backend_of(client)
    app, pay_again = app_with(request, job.task, check), fields.pop("pay_again")
    if (original := fields.pop("copy_of")) is not None:
        if job.budget is not None:
            raise InvalidInput("A copy cannot set a budget. Change that of the batch itself.")
        if sent := copies.instead_of_copy(backend, original, fields, app, pay_again):
            response.headers.update({"Idempotent-Replayed": "true"} if sent.repeated else {})
            return client.jobs.get(sent.id)
        given = {*map(header_key, fields["args"])}
        for name, value in copies.hidden_arguments(backend, original, job.task).items():
            fields["args"] |= {} if header_key(name) in given else {name: value}
    repeated = fields["key"] is not None and copies.is_repeat(backend, fields["key"])
    record = client.enqueue(**fields, app=app)
    if repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return record


@router.post("", status_code=201)
def enqueue(
    request: Request, response: Response, job: JobRequest, check: Check = False
) -> JobRecord:
    """If the key has a job already, that is the answer, with the header `Idempotent-Replayed`."""
    return _enqueue(request, response, job, {}, check)


@router.post(
    "/upload",
    status_code=201,
    openapi_extra=uploads.documented(
        {"job": uploads.json_field(JobRequest)}, ["job"], additionalProperties=uploads.FILE
    ),
)
async def enqueue_with_files(
    request: Request, response: Response, check: Check = False
) -> JobRecord:
    """Each file's field is named after its argument. Repeat a field for a list of files."""
    async with uploads.received(request) as upload:
        job = upload.json("job", JobRequest)
        return await run_in_threadpool(_enqueue, request, response, job, upload.files, check)


@router.post("/batch", status_code=201)
def enqueue_many(request: Request, client: TheClient, batch: BatchRequest) -> Enqueued:
    """Add all the jobs or none."""
    for number, row in enumerate(batch.rows, 1):
        refuse_file_urls(f"Row {number}", row.args)
    rows, app = (row.for_client({}) for row in batch.rows), app_with(request, batch.task)
    ids = client.enqueue_many(
        batch.task,
        rows,
        batch=batch.batch,
        trial=batch.trial,
        budget=batch.budget,
        resubmit=batch.resubmit,
        app=app,
    )
    return Enqueued(ids)
