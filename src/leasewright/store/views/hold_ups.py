"""Finds what keeps a wait from ending by itself: no worker, a block or a doubt."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from leasewright.errors import NotFound, with_hint
from leasewright.model.records import JobRecord, State
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import dependencies
from leasewright.store.leases import workers
from leasewright.store.profiles import profile_states
from leasewright.store.views import batch_views, job_views, questions
from leasewright.store.views.explain import START_A_WORKER

_MOST_SHOWN = 5
# What the jobs wait for is followed this far up, and this wide.
_STEPS = 20
_JOBS_A_STEP = 20
_BATCHES = 3


class HoldUp(NamedTuple):
    kind: str
    """It stays the same from one look to the next, whichever job is the example."""
    message: str


def of_batch(tx: Tx, name: str) -> list[HoldUp]:
    return of_jobs(tx, _examples(tx, name))


def _examples(tx: Tx, batch: str) -> list[JobRecord]:
    # One running job stands for all of them, and it may be another that asks.
    asking = job_views.get(tx, [q.job for q in questions.listed(tx, batch=batch, limit=2) if q.job])
    return [*{job.id: job for job in asking + batch_views.examples(tx, batch)}.values()]


def of_jobs(tx: Tx, jobs: Sequence[JobRecord]) -> list[HoldUp]:
    """One of each kind, among these jobs and those that they wait for."""
    found: dict[str, HoldUp] = {}
    served, seen = set(workers.known_tasks(tx)), set[int | str]()
    for _ in range(_STEPS):
        if not (jobs := [job for job in jobs if not job.final]):
            break
        for each in _own(tx, jobs, served):
            found.setdefault(each.kind, each)
        seen.update(job.id for job in jobs)
        jobs = _awaited(tx, jobs, seen)
    return [*found.values()][:_MOST_SHOWN]


def _own(tx: Tx, jobs: Sequence[JobRecord], served: set[str]) -> Iterator[HoldUp]:
    # A worker that is stopping offers no task, and still ends the jobs that it runs.
    running = {j.profile for j in jobs if j.state is State.RUNNING and j.task not in served}
    states = profile_states.named(tx, filter(None, running)) if running else {}
    held = {name for name, profile in states.items() if profile.leased(tx.now)}
    # A job's next question is news. Where many jobs ask, one more is not.
    many_ask = sum(bool(job.question) for job in jobs) > 1
    for job in jobs:
        if job.question:
            yield HoldUp("questions" if many_ask else f"question {job.question}", job.detail or "")
        elif job.hint == START_A_WORKER and job.state is not State.BLOCKED:
            yield HoldUp(f"worker {job.task}", job.detail or "")
        elif job.state in (State.BLOCKED, State.IN_DOUBT):
            yield HoldUp(f"{job.state} {job.reason}", job.detail or "")
        elif job.task not in served and not (job.state is State.RUNNING and job.profile in held):
            lacking = f"Job {job.id} needs a worker that knows the task {job.task}, and has none."
            yield HoldUp(f"worker {job.task}", with_hint(lacking, START_A_WORKER))


def _awaited(tx: Tx, jobs: Sequence[JobRecord], seen: set[int | str]) -> list[JobRecord]:
    waiting = [job for job in jobs if job.state is State.QUEUED]
    some = islice((job.id for job in waiting if job.after), _JOBS_A_STEP)
    unmet = dependencies.awaited_by(tx, [*some]).values()
    found = []
    # A token may not see them all.
    for id in sorted({id for each in unmet for id in each.jobs} - seen)[:_JOBS_A_STEP]:
        with suppress(NotFound):
            found += job_views.get(tx, [id])
    names = {job.after_batch for job in waiting if job.after_batch} - seen
    for name in sorted(names)[:_BATCHES]:
        seen.add(name)
        with suppress(NotFound):
            found += _examples(tx, name)
    return found
