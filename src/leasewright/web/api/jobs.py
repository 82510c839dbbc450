"""Finds jobs, waits for them, and decides about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter

from leasewright.client.client import backend_of
from leasewright.client.event_feed import EventFeed
from leasewright.client.jobs import actions, filters, settled
from leasewright.model.job_options import JobFilter
from leasewright.model.limits import JOB_ID
from leasewright.model.quotes import Quote
from leasewright.model.records import Event, Evidence, JobCount, JobRecord
from leasewright.store.views import job_views
from leasewright.web import limits
from leasewright.web.api import paying
from leasewright.web.api.common import (
    Body,
    Changed,
    Cursor,
    JobId,
    Limit,
    Page,
    TheClient,
    from_query,
    look_until,
    next_page,
)
from leasewright.web.api.local_files import refuse_file_urls
from leasewright.web.api.paying import QuoteId, Resubmit, Resubmitted, RetryQuote

router = APIRouter(prefix="/jobs", tags=["jobs"])

_EVENTS = TypeAdapter(list[Event])

JobNumber = Annotated[int, Field(ge=0, le=JOB_ID)]


class Resolution(Body):
    """Give the receipt, or say that the job was not submitted."""

    receipt: Any = None
    not_submitted: bool = False
    profile: str | None = None
    """After a restore: the one that submitted it, if several could have."""
    replace: bool = Field(default=False, description="Correct a receipt that a person gave.")


@dataclass(frozen=True, slots=True, kw_only=True)
class ResubmittedJob(JobRecord):
    quote: Quote


Filter = Annotated[JobFilter, from_query(JobFilter)]


async def _chosen(
    wanted: Filter,
    id: Annotated[list[JobNumber] | None, Query(max_length=limits.PAGE_SIZE)] = None,
) -> filters.Filter:
    return filters.job_filter(wanted) | {"ids": id}


Chosen = Annotated[filters.Filter, Depends(_chosen)]
AtMost = Annotated[
    int | None, Query(ge=0, description="Change nothing if more jobs than this fit by now.")
]
BatchCause = Annotated[str | None, Query(description="That of one of the batch's problems.")]


@router.get("")
def list_jobs(
    request: Request, client: TheClient, wanted: Filter, before: Cursor = None, limit: Limit = 100
) -> Page[JobRecord]:
    """Newest first. A page of large jobs has fewer than `limit`, so follow `next`."""
    jobs, last = backend_of(client).db.read(
        job_views.page, filters.job_filter(wanted, before), limit
    )
    return Page(jobs, None if last is None else next_page(request, before=last))


@router.get("/counts")
def count_jobs(client: TheClient, final: bool = True) -> list[JobCount]:
    """How many jobs have each state and reason. Leaving out final jobs is quicker."""
    return client.jobs.counts(final=final)


@router.get("/quote")
def quote_jobs(client: TheClient, wanted: Chosen, cause: BatchCause = None) -> RetryQuote:
    """Which of the jobs that fit a retry with `resubmit` would pay for again, and how much."""
    return paying.quote(client, wanted, cause)


@router.post("/cancel")
def cancel_jobs(client: TheClient, wanted: Chosen, at_most: AtMost = None) -> Changed:
    """Cancel the unfinished jobs that fit. It needs at least one filter, or ids."""
    return Changed(actions.cancel(backend_of(client).db, wanted, at_most=at_most))


@router.post("/retry")
def retry_jobs(
    client: TheClient,
    wanted: Chosen,
    cause: BatchCause = None,
    at_most: AtMost = None,
    resubmit: Resubmit = False,
    quote: QuoteId = None,
) -> Resubmitted | Changed:
    """Retry the jobs that fit. With no `state` those are the failed ones or, among ids, the failed
    and the cancelled. It needs at least one filter, or ids.
    """
    return paying.retry(client, wanted, resubmit, quote, cause=cause, at_most=at_most)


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
    """Answer when the job is final or needs a person, or else as it is when the time is up."""
    return await look_until(request, lambda: client.jobs.get(id), settled, timeout)


@router.get("/{id}/events", response_model=list[Event])
def list_job_events(client: TheClient, id: JobId) -> StreamingResponse:
    """The job's history and log, oldest first."""
    pages = EventFeed(client).of_job(client.jobs.get(id).id, limits.PAGE_SIZE)
    return StreamingResponse(_as_one_list(pages), media_type="application/json")


def _as_one_list(pages: Iterable[list[Event]]) -> Iterator[bytes]:
    yield b"["
    for number, page in enumerate(filter(None, pages)):
        yield b"," * bool(number) + _EVENTS.dump_json(page)[1:-1]
    yield b"]"


@router.get("/{id}/evidence")
def get_evidence(client: TheClient, id: JobId) -> Evidence:
    """The accessibility tree, console errors and failed requests at the job's latest failure."""
    return client.jobs.evidence(id)


@router.post("/{id}/cancel")
def cancel_job(client: TheClient, id: JobId) -> JobRecord:
    return client.jobs.cancel(id)


@router.post("/{id}/retry")
def retry_job(
    client: TheClient,
    id: JobId,
    trace: bool = False,
    resubmit: Resubmit = False,
    quote: QuoteId = None,
) -> ResubmittedJob | JobRecord:
    """With `resubmit`, the answer also has the quote."""
    price = paying.agreed(client, {"ids": [id]}, None, resubmit, quote)
    job = client.jobs.retry(id, trace=trace, resubmit=price or False)
    facts = {field.name: getattr(job, field.name) for field in fields(job)}
    return ResubmittedJob(**facts, quote=price) if price else job


@router.post("/{id}/resolve")
def resolve_job(client: TheClient, id: JobId, resolution: Resolution) -> JobRecord:
    """Settle a doubt. With its receipt the job is polled; if not submitted, it restarts."""
    refuse_file_urls("The receipt", resolution.receipt)
    return client.jobs.resolve(id, **dict(resolution))
