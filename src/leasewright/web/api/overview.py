"""The store as a whole, with its tasks, workers and schedules."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from leasewright.client.schedule_list import ScheduleRecord
from leasewright.errors import NotFound
from leasewright.model.records import TaskRecord, WorkerRecord
from leasewright.model.values import quoted
from leasewright.upkeep.audit import AuditReport
from leasewright.upkeep.pruning import Pruned
from leasewright.web.api.common import Body, TheClient

MOST_RESUMED = 100

router = APIRouter(tags=["store"])


class Pruning(Body):
    older_than: float | str = Field(examples=["30d"], description="Seconds, or a time with a unit.")


@router.get("/tasks")
def list_tasks(client: TheClient) -> list[TaskRecord]:
    """Every task that a worker has offered, with the JSON Schema of its arguments."""
    return client.tasks()


@router.post("/tasks/{name}/pause")
def pause_task(client: TheClient, name: str) -> TaskRecord:
    """Start none of its jobs, and let none begin to submit."""
    return client.pause_task(name)


@router.post("/tasks/{name}/resume")
def resume_task(client: TheClient, name: str, all: bool = False) -> TaskRecord:
    """The jobs whose failures paused it run again, and unless `all` is set, one tries first."""
    return client.resume_task(name, all=all)


@router.post("/tasks/resume")
def resume_tasks(
    client: TheClient, task: Annotated[list[str], Query(max_length=MOST_RESUMED)], all: bool = False
) -> list[TaskRecord]:
    """Resume each `task` that is named. If one of them is not listed, none is resumed."""
    if unknown := set(task).difference(each.name for each in client.tasks()):
        raise NotFound(f"There is no task {quoted(min(unknown))}. Nothing was resumed.")
    return [client.resume_task(name, all=all) for name in dict.fromkeys(task)]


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
