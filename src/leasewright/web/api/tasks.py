"""Lists, pauses and resumes tasks."""

from fastapi import APIRouter

from leasewright.model.records import TaskRecord
from leasewright.web.api.common import TheClient

router = APIRouter(prefix="/tasks", tags=["store"])


@router.get("")
def list_tasks(client: TheClient) -> list[TaskRecord]:
    """Every task that a worker has offered, with the JSON Schema of its arguments."""
    return client.tasks()


@router.post("/{name}/pause")
def pause_task(client: TheClient, name: str) -> TaskRecord:
    """Start none of its jobs, and let none begin to submit."""
    return client.pause_task(name)


@router.post("/{name}/resume")
def resume_task(client: TheClient, name: str, all: bool = False) -> TaskRecord:
    """The jobs whose failures paused it run again, and unless `all` is set, one tries first."""
    return client.resume_task(name, all=all)
