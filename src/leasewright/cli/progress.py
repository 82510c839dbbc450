"""Shows work as it goes: a live display on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from leasewright.cli import output
from leasewright.client.client import Client
from leasewright.client.jobs import check_id, settled
from leasewright.errors import LeasewrightError, TimedOut
from leasewright.model.records import JobRecord, State
from leasewright.store import job_views

_ROWS = 10
_LOOK_EVERY = 0.25
# After a look, rest for this many times as long as it took, so a long queue costs little.
_REST_PER_LOOK = 5
_REPORT_EVERY = 10.0
_MOST_ACTIVE_FIRST = (State.RUNNING, State.IN_DOUBT, State.WAITING, State.BLOCKED, State.QUEUED)


def activity(job: JobRecord) -> str:
    """What the job is doing or waiting for, or how it ended, in a few words."""
    if job.state is State.RUNNING:
        percent = None if job.progress is None else f"{job.progress:.0%}"
        return " ".join(filter(None, [job.phase, percent, job.progress_text]))
    if job.state is State.SUCCEEDED:
        result = [] if job.result is None else [output.one_line(output.value(job.result), 100)]
        return ", ".join(result + [artifact.name for artifact in job.artifacts])
    detail = (job.detail or "").removeprefix(f"Job {job.id} ").removeprefix("is ")
    return detail.removeprefix("blocked: ").removeprefix("failed ")


def route(job: JobRecord) -> str:
    return job.profile or (f"tag {job.tag}" if job.tag else f"account {job.account}")


def tally(counts: Iterable[tuple[State, int]]) -> Text:
    totals: Counter[State] = Counter()
    for state, number in counts:
        totals[state] += number
    return Text(", ").join(
        Text(f"{totals[state]:,} {state}", output.state(state).style)
        for state in State
        if totals[state]
    )


def what_remains(client: Client) -> str:
    left = tally((each.state, each.count) for each in client.jobs.counts(final=False))
    return (
        f"Left in the queue: {left}. See why with: leasewright job list"
        if left
        else ("The queue is empty.")
    )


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
                live.update(_queue(client), refresh=True)
            rest = max(2 * _LOOK_EVERY, (time.monotonic() - started) * _REST_PER_LOOK)

    with _live() as live:
        drawer = threading.Thread(target=keep_drawing, name="display", daemon=True)
        drawer.start()
        try:
            yield
        finally:
            done.set()
            drawer.join()


def _queue(client: Client) -> RenderableType:
    counts = client.jobs.counts(final=False)
    jobs: list[JobRecord] = []
    for state in _MOST_ACTIVE_FIRST:
        if len(jobs) < _ROWS and any(each.state is state for each in counts):
            jobs += reversed(client.jobs.list(state=state, limit=_ROWS - len(jobs)))
    summary = tally((each.state, each.count) for each in counts) or Text("empty")
    return Group("", Text.assemble(("Queue: ", "bold"), summary), _jobs_table(jobs))


def wait(client: Client, ids: Sequence[int], timeout: float | None) -> list[JobRecord]:
    """As `client.jobs.wait_all`, with progress on standard error."""
    jobs: dict[int, JobRecord] = {}
    pending = list(dict.fromkeys(map(check_id, ids)))
    started = time.monotonic()
    reported, quiet_until = "", started
    with _live() if sys.stderr.isatty() else nullcontext() as live:
        while True:
            looked = time.monotonic()
            found = client._connection.db.read_indexed(job_views.get, pending)
            jobs |= {job.id: job for job in found}
            for job in filter(settled, found):
                if not live or job.state is not State.SUCCEEDED:
                    output.note(output.one_line(job.detail or f"Job {job.id} {job.state}."))
            unsettled = [job for job in found if not settled(job)]
            pending = [job.id for job in unsettled]
            if not pending:
                return [jobs[id] for id in ids]
            unsettled.sort(key=lambda job: _MOST_ACTIVE_FIRST.index(job.state))
            summary = tally((job.state, 1) for job in jobs.values())
            first, now = unsettled[0], time.monotonic()
            why = first.detail or f"Job {first.id} is in its {first.phase} phase."
            if timeout is not None and now - started >= timeout:
                raise TimedOut(f"Not finished after {timeout:g} s: {summary}. {why}")
            if live:
                bar = _bar(len(jobs) - len(pending), len(jobs), summary)
                live.update(Group(bar, _jobs_table(unsettled[:_ROWS])), refresh=True)
            elif now >= quiet_until and reported != (line := f"Waiting: {summary}. {why}"):
                output.note(output.one_line(line))
                reported, quiet_until = line, now + _REPORT_EVERY
            rest = max(_LOOK_EVERY, (now - looked) * _REST_PER_LOOK)
            time.sleep(rest if timeout is None else min(rest, started + timeout - now))


def _live() -> Live:
    return Live(
        console=output.console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )


def _bar(done: int, total: int, summary: Text) -> Table:
    line = Table.grid(padding=(0, 2))
    line.add_row(ProgressBar(total, done, width=20), Text(f"{done:,}/{total:,}"), summary)
    return line


def _jobs_table(jobs: Sequence[JobRecord]) -> Table:
    table = Table.grid(padding=(0, 2), expand=True)
    for ratio in (None, None, None, None, 1):
        table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
    for job in jobs:
        cells = (job.id, job.task, route(job), output.state(job.state), activity(job))
        table.add_row(*map(output.rich_text, cells))
    return table
