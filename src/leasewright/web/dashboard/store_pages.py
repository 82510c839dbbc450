"""The pages about the store as a whole: the overview, tasks, workers and people."""

from typing import Annotated

from fastapi import Query, Request, Response

from leasewright.client.client import backend_of
from leasewright.errors import NotFound
from leasewright.model.access import Role
from leasewright.model.values import quoted
from leasewright.store.views import attention, filter_names, paused_tasks, questions, worker_views
from leasewright.web.api.common import Cursor, TheClient
from leasewright.web.dashboard.rendering import PAGE, STATIC, page_router, render, sliced

# Not `mimetypes`: Windows' registry often calls a script plain text, which no browser then runs.
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

_Skip = Annotated[int, Query(ge=0, le=1_000_000)]

router = page_router()


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in STATIC:
        raise NotFound(f"There is no file {quoted(name)}.")
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(STATIC[name], headers=headers, media_type=_TYPES[name.rpartition(".")[2]])


@router.get("/")
def overview_page(request: Request, client: TheClient, only: str = "", skip: _Skip = 0) -> Response:
    """With `only`, it has a page of one of its lists, and none of the others."""
    read = backend_of(client).db.read
    lists = attention.Lists(only, skip, PAGE) if only else attention.Lists()
    found = read(attention.read, lists)
    return render(
        request,
        "overview.html",
        found=found,
        lists=lists,
        arguments=read(questions.arguments, [question for question, _ in found.expiring]),
        most_shown=attention.SHOWN,
        recent=[] if only else client.jobs.list(limit=8),
    )


@router.get("/tasks")
def tasks_page(
    request: Request, client: TheClient, skip: Cursor = None, skip_schedules: Cursor = None
) -> Response:
    tasks = client.tasks()
    paused = [task for task in tasks if task.paused][:PAGE]
    return render(
        request,
        "tasks.html",
        tasks=sliced(tasks, skip),
        paused=backend_of(client).db.read(paused_tasks.with_examples, paused),
        served=backend_of(client).db.read(worker_views.known_tasks),
        schedules=sliced(client.schedules(runs=1), skip_schedules),
    )


@router.get("/workers")
def workers_page(
    request: Request, client: TheClient, skip: Cursor = None, skip_dead: Cursor = None
) -> Response:
    dead = sliced(backend_of(client).db.read(worker_views.dead), skip_dead)
    return render(request, "workers.html", workers=sliced(client.workers(), skip), dead=dead)


@router.get("/people")
def people_page(request: Request, client: TheClient, skip: Cursor = None) -> Response:
    return render(
        request,
        "people.html",
        tokens=sliced(client.tokens.list(), skip),
        roles=[*Role],
        tags=backend_of(client).db.read(filter_names.present, "tag"),
    )
