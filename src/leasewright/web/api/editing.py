"""Changes the arguments of jobs."""

from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs.edits import Edited
from leasewright.model.records import JobRecord
from leasewright.store.views import filter_names
from leasewright.web.api import uploads
from leasewright.web.api.common import JobId, TheClient
from leasewright.web.api.enqueueing import WithArguments, app_with
from leasewright.web.api.jobs import Filter
from leasewright.web.api.local_files import refuse_file_urls

router = APIRouter(prefix="/jobs", tags=["jobs"])


class JobEdit(WithArguments):
    """The arguments that are not named stay as they are."""

    unset: list[str] = Field(default_factory=list, description="Arguments to remove.")


def _edit(
    request: Request, client: Client, id: int, edit: JobEdit, files: dict[str, list[Path]]
) -> JobRecord:
    refuse_file_urls("An argument", edit.args)
    app = app_with(request, client.jobs.get(id).task)
    return client.jobs.edit(id, **edit.for_client(files), app=app)


@router.post("/edit")
def edit_jobs(request: Request, client: TheClient, wanted: Filter, edit: JobEdit) -> Edited:
    """Edit the jobs that fit and can be. With `task`, the server's app checks them."""
    refuse_file_urls("An argument", edit.args)
    wanted = backend_of(client).db.read(filter_names.as_meant, wanted)
    app = app_with(request, str(wanted.get("task") or ""))
    return client.jobs.edit_all(**edit.for_client({}), app=app, **wanted)


@router.post("/{id}/edit")
def edit_job(request: Request, client: TheClient, id: JobId, edit: JobEdit) -> JobRecord:
    """Change a job that is not running and was not submitted. A failed one still needs a retry."""
    return _edit(request, client, id, edit, {})


@router.post(
    "/{id}/edit/upload",
    openapi_extra=uploads.documented(
        {"edit": uploads.json_field(JobEdit)}, ["edit"], additionalProperties=uploads.FILE
    ),
)
async def edit_job_with_files(request: Request, client: TheClient, id: JobId) -> JobRecord:
    """Each file's field is named after its argument. Repeat a field for a list of files."""
    async with uploads.received(request) as upload:
        edit = upload.json("edit", JobEdit)
        return await run_in_threadpool(_edit, request, client, id, edit, upload.files)
