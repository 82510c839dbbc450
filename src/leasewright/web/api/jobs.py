"""Finds jobs, waits for them, and decides about them."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from leasewright.client.jobs import settled
from leasewright.model.records import Event, JobCount, JobRecord, State
from leasewright.web import limits
from leasewright.web.api.common import Body, Cursor, JobId, Limit, Page, TheClient, next_page
from leasewright.web.api.local_files import refuse_file_urls

router = APIRouter(prefix="/jobs", tags=["jobs"])

_LOOK_EVERY = 0.25


class Resolution(Body):
    """Give the receipt, or say that the job was not submitted."""

    receipt: Any = None
    not_submitted: bool = False


async def _filter(
    state: State | None = None,
    reason: str | None = None,
    task: str | None = None,
    profile: str | None = None,
    account: str | None = None,
    search: str | None = None,
) -> dict[str, Any]:
    return locals()


Filter = Annotated[dict[str, Any], Depends(_filter)]


@router.get("")
def list_jobs(
    request: Request, client: TheClient, wanted: Filter, before: Cursor = None, limit: Limit = 100
) -> Page[JobRecord]:
    """Newest first."""
    jobs = client.jobs.list(**wanted, before=before, limit=limit + 1)
    more = len(jobs) > limit
    return Page(jobs[:limit], next_page(request, before=jobs[limit - 1].id) if more else None)


@router.get("/counts")
def count_jobs(client: TheClient, final: bool = True) -> list[JobCount]:
    """How many jobs have each state and reason. Leaving out final jobs is quicker."""
    return client.jobs.counts(final=final)


@router.get("/{id}")
def get_job(client: TheClient, id: JobId) -> JobRecord:
    return client.jobs.get(id)


@router.get("/{id}/wait")
async def wait_for_job(
    request: Request,
    client: TheClient,
    id: JobId,
    timeout: Annotated[float, Query(ge=0, le=limits.WAIT_SECONDS)] = 30,
) -> JobRecord:
    """Answer when the job is final or needs a decision, or else as it is when the time is up."""
    deadline = time.monotonic() + timeout
    while True:
        job = await asyncio.to_thread(client.jobs.get, id)
        left = deadline - time.monotonic()
        given_up = request.app.state.stopping.is_set() or await request.is_disconnected()
        if settled(job) or left <= 0 or given_up:
            return job
        await asyncio.sleep(min(left, _LOOK_EVERY))


@router.get("/{id}/events")
def list_job_events(client: TheClient, id: JobId) -> list[Event]:
    """The job's history and log, oldest first."""
    return client.jobs.events(id)


@router.post("/{id}/cancel")
def cancel_job(client: TheClient, id: JobId) -> JobRecord:
    return client.jobs.cancel(id)


@router.post("/{id}/retry")
def retry_job(client: TheClient, id: JobId) -> JobRecord:
    return client.jobs.retry(id)


@router.post("/{id}/resolve")
def resolve_job(client: TheClient, id: JobId, resolution: Resolution) -> JobRecord:
    """Settle a doubt. With its receipt the job is polled; if not submitted, it restarts."""
    refuse_file_urls("The receipt", resolution.receipt)
    return client.jobs.resolve(id, **dict(resolution))
