"""The store as a whole."""

from fastapi import APIRouter
from pydantic import Field

from leasewright.client.schedule_list import ScheduleRecord
from leasewright.model.records import WorkerRecord
from leasewright.upkeep.audit import AuditReport
from leasewright.upkeep.pruning import Pruned
from leasewright.web.api.common import Body, TheClient

router = APIRouter(tags=["store"])


class Pruning(Body):
    older_than: float | str = Field(examples=["30d"], description="Seconds, or a time with a unit.")


@router.get("/workers")
def list_workers(client: TheClient) -> list[WorkerRecord]:
    """The workers that are alive."""
    return client.workers()


@router.get("/schedules")
def list_schedules(client: TheClient) -> list[ScheduleRecord]:
    """The schedules that workers have offered, with their next runs."""
    return client.schedules()


@router.get("/audit")
def audit(client: TheClient) -> AuditReport:
    """Check the whole event history against the guarantees."""
    return client.audit()


@router.post("/prune")
def prune(client: TheClient, pruning: Pruning) -> Pruned:
    """Delete final jobs and events older than this, and the blobs that nothing points to."""
    return client.prune(pruning.older_than)
