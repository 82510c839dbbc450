"""Times a submitted job's polls, and notes what they tell of how long its task's renders take."""

import asyncio
import contextlib

from leasewright.errors import StorageError
from leasewright.model import limits
from leasewright.model.forecast import Forecast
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
    waited, due_soon_at = run.polled_for, None
    since = held.lease.now() - waited
    usual = poll_times.usual(run.options, held.lease.profile, since)
    # Nobody can wake a job that waits in its tab, so it leaves no poll to the others.
    waiting = 1 if run.options.keep_page else history.waiting
    turn = poll_times.Turn(run.id % waiting, waiting)
    at: float | None
    if history.spans:
        forecast = Forecast(history.spans)
        at = poll_times.learned(waited, usual, turn, forecast, since - history.last_end)
        if (near := _near_from(forecast, waited)) is not None:
            due_soon_at = since + near
    else:
        at = poll_times.staggered(waited, usual, turn)
    held.writer.post(renders.go_on, run.id, run.polled_at, due_soon_at, job=run.id)
    return at - waited if at and at < run.options.poll_timeout else usual_delay(run)


def _near_from(forecast: Forecast, waited: float) -> float | None:
    """When the next job may configure. None if it would most likely do so in vain."""
    if forecast.is_overdue(waited):
        return None
    begin = forecast.time_for(0.1, waited) - limits.TIME_TO_CONFIGURE
    return begin if forecast.time_for(0.9, waited) - begin <= limits.DUE_SOON_FOR else None


def end_render(run: JobRun, *, ready: bool) -> None:
    """The latest poll has found that the site is done: `ready`, or with no result."""
    if run.places:
        took = None if run.options.poll_every else run.polled_at
        run.places.end_render(run.id, took, ready=ready)
