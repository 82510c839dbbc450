"""The list of jobs, one job, and the form for a new one."""

import secrets
from contextlib import suppress
from typing import Annotated

from fastapi import Request, Response
from pydantic import BeforeValidator

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs.filters import job_filter
from leasewright.client.jobs.mending import standing_of
from leasewright.errors import NotFound
from leasewright.model import controls, declared, routes
from leasewright.model.job_options import JobFilter, JobOptions, Placement
from leasewright.model.records import Cause, JobRecord, State, TaskRecord
from leasewright.model.values import clip, moment
from leasewright.store.views import filter_names, job_views, money_views, overview, questions
from leasewright.store.views.paging import Page
from leasewright.tasks.app import registry_of
from leasewright.web.api.common import Cursor, JobId, TheClient, from_query
from leasewright.web.dashboard import task_form
from leasewright.web.dashboard.rendering import PAGE, SUGGESTIONS, page_router, render, sliced
from leasewright.web.dashboard.timeline_pages import draw_with_waits
from leasewright.web.problems import for_a_page
from leasewright.web.timeline import timeline

_EVENTS_READ = 20_000
_LINES = 200
_NEIGHBOURS = 20

router = page_router()

# A form sends its empty fields too.
_Filled = Annotated[
    JobFilter, from_query(JobFilter, BeforeValidator(lambda text: text.strip() or None))
]


def known_tasks(request: Request, client: Client) -> dict[str, TaskRecord]:
    """By name: those that workers have offered, and the server's own."""
    tasks = {each.name: each for each in client.tasks() if each.arguments}
    if app := request.app.state.tasks_app:
        tasks |= {name: spec.record() for name, spec in registry_of(app).tasks.items()}
    return dict(sorted(tasks.items()))


@router.get("/jobs")
def jobs_page(
    request: Request,
    client: TheClient,
    wanted: _Filled,
    backlog_of: str = "",
    before: Cursor = None,
) -> Response:
    read = backend_of(client).db.read
    # The page's buttons carry the stored names, so no name that comes later changes what they take.
    chosen = read(filter_names.as_meant, job_filter(wanted, before))
    if backlog_of:
        backlog_of = client.profiles.get(read(filter_names.meant, "profile", clip(backlog_of))).name
    found: Page[JobRecord] = Page([], None)
    with suppress(NotFound):
        found = read(overview.job_page, chosen | {"backlog_of": backlog_of or None}, PAGE)
    unknown = None if found.items else read(filter_names.unknown, chosen)
    return render(
        request,
        "jobs.html",
        jobs=found.items,
        older=found.next,
        wanted={name: str(chosen.get(name, "")) for name in declared.fields(JobFilter)},
        unknown=unknown,
        why=unknown and for_a_page(unknown.error),
        backlog_of=backlog_of,
        before=before,
        states=list(State),
        tasks=[each.name for each in client.tasks()],
    )


@router.get("/new-job")
def new_job_page(
    request: Request, client: TheClient, task: str = "", profile: str = "", copy_of: Cursor = None
) -> Response:
    # In this order, so that the form is refused if the job changes in between.
    standing = None if copy_of is None else standing_of(backend_of(client), copy_of)
    original = None if copy_of is None else client.jobs.get(copy_of)
    tasks = known_tasks(request, client)
    chosen = tasks.get(original.task if original else task or next(iter(tasks), ""))
    profiles = backend_of(client).db.read(overview.profile_page, limit=SUGGESTIONS)
    target = "profile", profile or (profiles[0].name if len(profiles) == 1 else "")
    return render(
        request,
        "new_job.html",
        tasks=[*tasks],
        task=chosen,
        fields=task_form.fields(chosen.arguments, original) if chosen else [],
        options=task_form.options(Placement if original else JobOptions),
        start=task_form.start_time(original),
        typed_args=task_form.plain_arguments(original),
        profiles=profiles,
        target=routes.split_route(standing.route) if standing else target,
        original=original,
        standing=standing,
        form_key=f"form-{secrets.token_hex(8)}",
    )


@router.get("/jobs/{id}")
def job_page(
    request: Request,
    client: TheClient,
    id: JobId,
    upstream: Cursor = None,
    downstream: Cursor = None,
    artifacts: Cursor = None,
    log: Cursor = None,
    events: Cursor = None,
    answers: Cursor = None,
) -> Response:
    """The cursors say where each of its lists begins."""
    backend = backend_of(client)
    read = backend.db.read
    seen_at, job = read(money_views.now), client.jobs.get(id)
    history, _, now = read(overview.job_history, id, _EVENTS_READ)
    drawn = timeline.build(history, moment(now))
    lines, logged = read(overview.job_log, id, log or 0, _LINES)
    payable = job.state is State.FAILED and (
        job.reason == Cause.NO_RESULT or read(money_views.units)
    )
    undecided = job.reason == "needs_decision"
    asked = sliced(read(questions.ended_ids, id), answers)
    return render(
        request,
        "job.html",
        job=job,
        standing=standing_of(backend, id) if job.final else None,
        chart=draw_with_waits(client, drawn, history) if drawn.bars else None,
        recovers=undecided
        and (task := known_tasks(request, client).get(job.task))
        and task.recovers,
        receipt_by_hand=read(overview.has_receipt_by_hand, job),
        quote=client.jobs.quote([id]) if payable else None,
        seen_at=seen_at,
        asking=read(questions.awaited_by, job),
        answers=asked._replace(shown=read(questions.some, asked.shown)) if asked.shown else asked,
        traced=any(event.kind == "traced" for event in history),
        upstream=read(job_views.awaited_by, id, upstream or 0, _NEIGHBOURS) if job.after else None,
        downstream=read(job_views.waiting_for, id, downstream or 0, _NEIGHBOURS),
        cursors={"upstream": upstream, "downstream": downstream},
        artifacts=sliced(job.artifacts, artifacts),
        log=sliced(range(logged), log, _LINES)._replace(shown=lines),
        history=sliced(history[::-1], events, _LINES),
    )


@router.get("/jobs/{id}/evidence")
def evidence_page(request: Request, client: TheClient, id: JobId) -> Response:
    job, evidence = client.jobs.get(id), client.jobs.evidence(id)
    page_has = controls.page_has(job.error, evidence) if job.error else []
    return render(request, "evidence.html", job=job, evidence=evidence, page_has=page_has)
