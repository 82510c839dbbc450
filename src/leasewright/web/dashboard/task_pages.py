"""What a person needs to mend a task: what the page had at a failure, and what resuming does."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from leasewright.client.client import backend_of
from leasewright.errors import Conflict
from leasewright.model import controls
from leasewright.model.values import check_name, clip, count
from leasewright.store.views import paused_tasks
from leasewright.web.api.common import JobId, TheClient
from leasewright.web.api.overview import MOST_RESUMED
from leasewright.web.dashboard.confirmations import Confirmation
from leasewright.web.dashboard.rendering import page_router, render

router = page_router()
asking = APIRouter(include_in_schema=False)


@router.get("/jobs/{id}/evidence")
def evidence_page(request: Request, client: TheClient, id: JobId) -> Response:
    job, evidence = client.jobs.get(id), client.jobs.evidence(id)
    # Not the failure's own `page_has`, which those of release 1.1 lack.
    page_has = controls.likeliest(job.error.selector if job.error else None, evidence.tree)
    return render(request, "evidence.html", job=job, evidence=evidence, page_has=page_has)


@asking.get("/ask/tasks/resume")
def ask_about_resuming(
    client: TheClient, task: Annotated[list[str], Query(max_length=MOST_RESUMED)], all: bool = False
) -> Confirmation:
    names = [check_name("task", each) for each in task]
    found = backend_of(client).db.read(paused_tasks.outlook, names)
    if not found.tasks:
        raise Conflict("Nothing was changed: someone has resumed that already.")
    which = f"task{'s' * (len(found.tasks) > 1)} {clip(', '.join(found.tasks), 300)}"
    priced = any(each.unit for each in client.tasks() if each.name in found.tasks)
    return Confirmation(" ".join([f"Resume {which}?", *_effects(found, all, priced)]))


def _effects(found: paused_tasks.Outlook, every: bool, priced: bool) -> Iterator[str]:
    if every:
        yield "No job tries first."
    elif found.on_trial:
        which = "each" if found.on_trial == found.tasks else clip(", ".join(found.on_trial), 300)
        yield f"One job of {which} tries first, and the rest follow if it works."
    if found.going:
        yield f"{count(found.going, 'job')} will run."
    if found.unserved:
        yield f"{count(found.unserved, 'job')} will run once a worker has the task."
    if not (found.going or found.unserved):
        yield "No job will run now."
    elif priced:
        yield "Each that submits is paid for, as far as budgets and credit allow."
    if found.held:
        yield f"{count(found.held, 'job')} will still wait for something else."
