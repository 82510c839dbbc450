"""What needs a person, and dismissing what no longer does."""

from typing import Annotated

from fastapi import APIRouter, Query

from leasewright.client.client import backend_of
from leasewright.client.jobs import actions
from leasewright.model.records import JobRecord
from leasewright.model.status import Status
from leasewright.web.api.common import Changed, JobId, TheClient
from leasewright.web.api.jobs import AtMost, Chosen

router = APIRouter()

FailedAfter = Annotated[str | None, Query(description="Only failures after this ISO 8601 time.")]
FailedBy = Annotated[str | None, Query(description="No failure later than this ISO 8601 time.")]


@router.get("/status", tags=["store"])
def get_status(client: TheClient) -> Status:
    """What needs a person, with the live and dead workers and the schedules that make no jobs."""
    return client.status()


@router.post("/jobs/dismiss", tags=["jobs"])
def dismiss_jobs(
    client: TheClient,
    wanted: Chosen,
    failed_after: FailedAfter = None,
    failed_by: FailedBy = None,
    at_most: AtMost = None,
) -> Changed:
    """Dismiss the failed jobs that fit. It needs at least one filter, or ids."""
    db = backend_of(client).db
    return Changed(actions.dismiss(db, wanted, failed_after, failed_by, at_most=at_most))


@router.post("/jobs/{id}/dismiss", tags=["jobs"])
def dismiss_job(client: TheClient, id: JobId, failed_by: FailedBy = None) -> JobRecord:
    """The job stays failed, and needs no person unless it is retried and fails anew."""
    return client.jobs.dismiss(id, failed_by=failed_by)


@router.post("/workers/{name}/dismiss", tags=["store"], status_code=204)
def dismiss_worker(client: TheClient, name: str) -> None:
    """Take a dead worker off the list, by its name or its id."""
    client.dismiss_worker(name)


@router.post("/tasks/{name}/schedules/dismiss", tags=["store"], status_code=204)
def dismiss_schedules(client: TheClient, name: str) -> None:
    """Forget the task's schedules that no live worker has, until one offers them again."""
    client.dismiss_schedules(name)
