"""Edits a job that has ended, and sends it again."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs import mending
from leasewright.client.jobs.mending import Changes, left_out
from leasewright.model.job_options import Placement
from leasewright.model.records import JobRecord
from leasewright.model.secrets import MASK
from leasewright.web.api import uploads
from leasewright.web.api.common import JobId, with_fields
from leasewright.web.api.enqueueing import Check, WithArguments, app_with
from leasewright.web.api.local_files import refuse_file_urls

router = APIRouter(prefix="/jobs", tags=["jobs"])


@with_fields(Placement)
class JobChanges(WithArguments):
    """What is left out stays as it is, and null removes an argument or clears an option."""

    all_args: dict[str, Any] | None = Field(
        default=None, description="In place of all the arguments but the files and secrets."
    )


async def _terms(
    pay_again: Annotated[
        bool, Query(description="It is needed if the job was submitted or has succeeded.")
    ] = False,
    seen: Annotated[str | None, Query(include_in_schema=False)] = None,
    check: Check = False,
) -> dict[str, Any]:
    return locals()


Terms = Annotated[dict[str, Any], Depends(_terms)]


def _changes(job: JobRecord, asked: JobChanges, files: dict[str, list[Path]]) -> Changes:
    refuse_file_urls("An argument", [asked.args, asked.all_args])
    fields = asked.for_client(files)
    args = {name: each for name, each in fields.pop("args").items() if each is not None}
    unset = [name for name, each in asked.args.items() if each is None]
    options = {name: each for name, each in fields.items() if name in asked.model_fields_set}
    if "all_args" in options:
        args = (options.pop("all_args") or {}) | args
        unset += left_out([name for name, each in job.args.items() if each != MASK], args)
    return Changes(args, unset, options)


def _send(
    request: Request,
    response: Response,
    id: int,
    asked: JobChanges,
    files: dict[str, list[Path]],
    terms: dict[str, Any],
) -> JobRecord:
    client: Client = request.state.client
    job = client.jobs.get(id)
    app = app_with(request, job.task, terms.pop("check"))
    sent = mending.send_again(backend_of(client), id, _changes(job, asked, files), app, **terms)
    if sent.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return client.jobs.get(sent.id)


@router.patch("/{id}/again")
def send_again(
    request: Request, response: Response, id: JobId, changes: JobChanges, terms: Terms
) -> JobRecord:
    """Answer with the job that will do the work.

    That is the same job if the site cannot have seen it. Otherwise it is a new one, which replaces
    a job that failed or was cancelled, and stands beside one that has succeeded.
    """
    return _send(request, response, id, changes, {}, terms)


@router.patch(
    "/{id}/again/upload",
    openapi_extra=uploads.documented(
        {"job": uploads.json_field(JobChanges)}, ["job"], additionalProperties=uploads.FILE
    ),
)
async def send_again_with_files(
    request: Request, response: Response, id: JobId, terms: Terms
) -> JobRecord:
    """Each file's field is named after its argument. Repeat a field for a list of files."""
    async with uploads.received(request) as upload:
        asked = upload.json("job", JobChanges)
        return await run_in_threadpool(_send, request, response, id, asked, upload.files, terms)
