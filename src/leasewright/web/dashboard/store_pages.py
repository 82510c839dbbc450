"""The pages about the store as a whole: the overview, tasks, workers and people."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.routing import APIRoute

from leasewright.client.client import backend_of
from leasewright.client.jobs import actions
from leasewright.errors import Conflict, NotFound
from leasewright.model.access import Role
from leasewright.model.values import count, moment, quoted
from leasewright.store.views import attention, questions, tags, worker_views
from leasewright.web.api.common import Cursor, TheClient
from leasewright.web.api.jobs import Chosen
from leasewright.web.dashboard.confirmations import Confirmation
from leasewright.web.dashboard.rendering import PAGE, STATIC, page_router, render, sliced

# Not `mimetypes`: Windows' registry often calls a script plain text, which no browser then runs.
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

_Skip = Annotated[int, Query(ge=0, le=1_000_000)]
_Time = Annotated[float, Query(ge=0, le=2**33)]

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


def ask_about_dismissing(
    client: TheClient, wanted: Chosen, failed_by: _Time, failed_after: _Time = 0
) -> Confirmation:
    """The times are the page's, so a failure that it did not count is left out."""
    ids = actions.to_dismiss(backend_of(client).db, wanted, failed_after, failed_by)
    if not ids:
        raise Conflict("By now, each of these jobs has been dismissed or retried.")
    after, by = (moment(each).isoformat() for each in (failed_after, failed_by))
    effect = "A dismissed job stays failed, and can still be retried."
    query: dict[str, int | str] = {"failed_after": after, "failed_by": by, "at_most": len(ids)}
    return Confirmation(f"Dismiss {count(len(ids), 'failed job')}? {effect}", query)


# A script reads its answers, so its errors are no pages.
router.add_api_route("/ask/jobs/dismiss", ask_about_dismissing, route_class_override=APIRoute)


@router.get("/tasks")
def tasks_page(
    request: Request, client: TheClient, skip: Cursor = None, skip_schedules: Cursor = None
) -> Response:
    return render(
        request,
        "tasks.html",
        tasks=sliced(client.tasks(), skip),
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
        tags=backend_of(client).db.read(tags.in_use),
    )
