"""Shows work as it goes: a live display on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from rich.console import Group, RenderableType
from rich.text import Text

from leasewright.cli import output
from leasewright.cli.questions import words as questions
from leasewright.client import words
from leasewright.client.client import Client, backend_of
from leasewright.client.waiting import display
from leasewright.client.waiting.display import tally as tally
from leasewright.client.waiting.watches import BatchWatch, JobsWatch, Watch, most_active
from leasewright.client.words import time_left as time_left
from leasewright.errors import LeasewrightError, TimedOut
from leasewright.model.records import BlockReason, JobRecord, State
from leasewright.model.references import job_ids
from leasewright.model.values import check_name

_LOOK_EVERY = 0.25
# After a look, rest for this many times as long as it took, so a long queue costs little.
_REST_PER_LOOK = 5
_REPORT_EVERY = 10.0


def what_remains(client: Client) -> str:
    left = tally((each.state, each.count) for each in client.jobs.counts(final=False))
    if not left:
        return "The queue is empty."
    how = questions.open_in(client) or "See why with: leasewright job list"
    return f"Left in the queue: {left}. {how}"


@contextmanager
def queue_display(client: Client) -> Iterator[None]:
    """Keep the state of the queue under a worker's log lines."""
    done = threading.Event()

    def keep_drawing() -> None:
        rest = 2 * _LOOK_EVERY
        while not done.wait(rest):
            started = time.monotonic()
            # The worker reports trouble with the store.
            with suppress(LeasewrightError):
                draw(_queue(client))
            rest = max(2 * _LOOK_EVERY, (time.monotonic() - started) * _REST_PER_LOOK)

    with display.at_terminal() as draw:
        drawer = threading.Thread(target=keep_drawing, name="display", daemon=True)
        drawer.start()
        try:
            yield
        finally:
            done.set()
            drawer.join()


def _queue(client: Client) -> RenderableType:
    counts = client.jobs.counts(final=False)
    jobs = most_active(backend_of(client).db, {each.state for each in counts})
    summary = tally((each.state, each.count) for each in counts) or Text("empty")
    asked = display.lines([*questions.of_profiles(client), questions.open_in(client)])
    return Group("", Text.assemble(("Queue: ", "bold"), summary), display.jobs_table(jobs), *asked)


def wait(client: Client, ids: Sequence[int], timeout: float | None) -> list[JobRecord]:
    """As `client.jobs.wait_all`, with progress on standard error even if that is no terminal.

    It also ends once the jobs that are left have been stopped by the budgets of their batches.
    """
    watch = JobsWatch(backend_of(client).db, job_ids(ids))

    def look() -> bool:
        goes_on = watch.look()
        for job in watch.just_settled:
            if not sys.stderr.isatty() or job.state is not State.SUCCEEDED:
                output.note(output.one_line(job.detail or f"Job {job.id} {job.state}."))
        if goes_on and _stopped_by_budget(client, watch.active):
            output.note(output.one_line(watch.summary()))
            return False
        return goes_on

    _follow(watch, look, timeout)
    return watch.result


def _stopped_by_budget(client: Client, jobs: Sequence[JobRecord]) -> bool:
    if not all(job.batch and job.reason == BlockReason.OVER_BUDGET for job in jobs):
        return False
    if any(client.batches.get(name).pending for name in {str(job.batch) for job in jobs}):
        return False
    # They may have run and ended since they were read.
    return all(job.state is State.BLOCKED for job in client.jobs.get_many(job.id for job in jobs))


def wait_for_batch(client: Client, name: str, timeout: float | None) -> None:
    watch = BatchWatch(backend_of(client).db, check_name("batch", name))
    _follow(watch, watch.look, timeout)


def _follow(watch: Watch, look: Callable[[], bool], timeout: float | None) -> None:
    started = looked = time.monotonic()
    reported, quiet_until, had_asked = "", started, False
    with display.at_terminal() if sys.stderr.isatty() else nullcontext() as draw:
        while look():
            found, now = watch.standing(), time.monotonic()
            late = timeout is not None and now - started >= timeout
            summary, asked = display.summary(found), " ".join(filter(None, found.asked))
            # The cause may lie with a job that these wait for, or with a less active one.
            first = {*map(words.why, found.active[:1])}
            causes = () if asked else watch.hold_ups(fresh=late)
            more = [each.message for each in causes if each.message not in first]
            why = asked or " ".join([*first, *more])
            if late:
                raise TimedOut(f"Not finished after {timeout:g} s: {summary}. {why}")
            if draw:
                draw(display.progress(found, more))
            elif reported != (facts := f"{summary} {why}") and (
                now >= quiet_until or (asked and not had_asked)
            ):
                output.note(output.one_line(f"Waiting: {summary}{display.remaining(found)}. {why}"))
                reported, quiet_until, had_asked = facts, now + _REPORT_EVERY, bool(asked)
            rest = max(_LOOK_EVERY, (now - looked) * _REST_PER_LOOK)
            time.sleep(rest if timeout is None else min(rest, started + timeout - now))
            looked = time.monotonic()
