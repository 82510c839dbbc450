"""The store as a whole."""

from fastapi import APIRouter

from leasewright.model.records import TaskRecord, WorkerRecord
from leasewright.web.api.common import TheClient

router = APIRouter(tags=["store"])


@router.get("/workers")
def list_workers(client: TheClient) -> list[WorkerRecord]:
    """The workers that are alive."""
    return client.workers()


@router.get("/tasks")
def list_tasks(client: TheClient) -> list[TaskRecord]:
    """Every task that a worker has offered, with the JSON Schema of its arguments."""
    return client.tasks()
