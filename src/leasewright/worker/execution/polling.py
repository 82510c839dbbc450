"""Times a submitted job's polls, and notes what they tell of how long its task's renders take."""

import asyncio
import contextlib

from leasewright.errors import StorageError
from leasewright.model import limits
from leasewright.store.runs import renders
from leasewright.worker import delays, poll_times
from leasewright.worker.execution.run import JobRun


def usual_delay(run: JobRun) -> float:
    """Seconds until the next poll, whatever the task's history says."""
    if run.options.keep_page:
        return delays.poll_interval(run.options, run.polled_for)
    lease = run.held.lease
    since = run.claimed.polling_since or lease.now()
    return delays.poll_delay(run.options, lease.profile, lease.now(), since)


async def next_delay(run: JobRun) -> float:
    """Seconds until the next poll of a job that was just submitted, or found not ready."""
    if run.options.poll_every:
        return usual_delay(run)
    held, history = run.held, renders.History([], 0, 1)
    with contextlib.suppress(StorageError):
        db = held.resources.backend.db
        history = await asyncio.to_thread(db.read_indexed, renders.history, run.spec.name)
    waited = run.polled_for
    since = held.lease.now() - waited
    at, near = poll_times.plan(run.options, held.lease.profile, run.id, since, waited, history)
    due_soon_at = None if near is None else since + near
    if near is not None and run.places:
        run.places.expect_result(near + limits.TIME_TO_CONFIGURE - waited)
    held.writer.post(renders.go_on, run.id, run.polled_at, due_soon_at, job=run.id)
    return usual_delay(run) if at is None else at - waited


def end_render(run: JobRun, *, ready: bool) -> None:
    """The latest poll has found that the site is done: `ready`, or with no result."""
    if run.places:
        took = None if run.options.poll_every else run.polled_at
        run.places.end_render(run.id, took, ready=ready)
