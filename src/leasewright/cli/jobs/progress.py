"""Shows work as it goes: a live display on a terminal, and plain lines elsewhere."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from leasewright.cli import output
from leasewright.cli.jobs import paying
from leasewright.cli.jobs.words import activity, route
from leasewright.cli.questions import words as questions
from leasewright.client.client import Client
from leasewright.client.jobs import settled
from leasewright.errors import LeasewrightError, TimedOut
from leasewright.model.records import FINAL_STATES, BlockReason, JobRecord, State

_ROWS = 10
_LOOK_EVERY = 0.25
# After a look, rest for this many times as long as it took, so a long queue costs little.
_REST_PER_LOOK = 5
_REPORT_EVERY = 10.0
_MOST_ACTIVE_FIRST = (State.RUNNING, State.IN_DOUBT, State.WAITING, State.BLOCKED, State.QUEUED)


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
    jobs = _most_active(client, {each.state for each in counts})
    summary = tally((each.state, each.count) for each in counts) or Text("empty")
    asked = _lines([*questions.of_profiles(client), questions.open_in(client)])
    return Group("", Text.assemble(("Queue: ", "bold"), summary), _jobs_table(jobs), *asked)


def _lines(asked: Iterable[str]) -> Iterator[Text]:
    return (output.rich_text(output.Styled(line, "bold yellow")) for line in asked if line)


def _most_active(
    client: Client, states: Container[State], batch: str | None = None
) -> list[JobRecord]:
    jobs: list[JobRecord] = []
    for state in _MOST_ACTIVE_FIRST:
        if len(jobs) < _ROWS and state in states:
            jobs += reversed(client.jobs.list(state=state, batch=batch, limit=_ROWS - len(jobs)))
    return jobs


def time_left(seconds: float | None) -> str | None:
    if not seconds:
        return None
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min" if hours else f"about {minutes} min"


class _Standing(NamedTuple):
    """How far a wait has come."""

    done: int
    total: int
    summary: Text
    seconds_left: float | None
    active: Sequence[JobRecord]
    """The most active first."""
    asked: Sequence[str]
    """The questions that hold it up, and how to answer them."""


def wait(client: Client, ids: Sequence[int], timeout: float | None) -> list[JobRecord]:
    """As `client.jobs.wait_all`, with progress on standard error.

    It also ends once the jobs that are left have been stopped by the budgets of their batches.
    """
    jobs: dict[int, JobRecord] = {}
    pending = list(dict.fromkeys(ids))
    began: tuple[float, int] | None = None

    def look() -> _Standing | None:
        nonlocal pending, began
        found = client.jobs.get_many(pending)
        jobs.update({job.id: job for job in found})
        for job in filter(settled, found):
            if not sys.stderr.isatty() or job.state is not State.SUCCEEDED:
                output.note(output.one_line(job.detail or f"Job {job.id} {job.state}."))
        active = [job for job in found if not settled(job)]
        if not (pending := [job.id for job in active]):
            return None
        if _stopped_by_budget(client, active):
            output.note(output.one_line(_why(active[0])))
            return None
        active.sort(key=lambda job: _MOST_ACTIVE_FIRST.index(job.state))
        since, before = began = began or (time.monotonic(), len(pending))
        ended = before - len(pending)
        left = (time.monotonic() - since) / ended * len(pending) if ended else None
        summary = tally((job.state, 1) for job in jobs.values())
        asked = [*questions.of_profiles(client, active), questions.open_of(active)]
        return _Standing(len(jobs) - len(pending), len(jobs), summary, left, active[:_ROWS], asked)

    _follow(look, timeout)
    return [jobs[id] for id in ids]


def _stopped_by_budget(client: Client, jobs: Sequence[JobRecord]) -> bool:
    if not all(job.batch and job.reason == BlockReason.OVER_BUDGET for job in jobs):
        return False
    if any(client.batches.get(name).pending for name in {str(job.batch) for job in jobs}):
        return False
    # They may have run and ended since they were read.
    return all(job.state is State.BLOCKED for job in client.jobs.get_many(job.id for job in jobs))


def wait_for_batch(client: Client, name: str, timeout: float | None) -> None:
    def look() -> _Standing | None:
        if not (batch := client.batches.get(name)).pending:
            return None
        done = sum(batch.counts[state] for state in FINAL_STATES)
        active = _most_active(client, batch.counts, name)
        summary = tally(batch.counts.items())
        summary += f", spent {spent}" if (spent := paying.spent(batch)) else ""
        asked = [*questions.of_profiles(client, active), questions.open_in(client, batch.name)]
        return _Standing(done, done + batch.pending, summary, batch.seconds_left, active, asked)

    _follow(look, timeout)


def _follow(look: Callable[[], _Standing | None], timeout: float | None) -> None:
    started = looked = time.monotonic()
    reported, quiet_until, had_asked = "", started, False
    with _live() if sys.stderr.isatty() else nullcontext() as live:
        while found := look():
            now, asked = time.monotonic(), " ".join(filter(None, found.asked))
            why = asked or "".join(map(_why, found.active[:1]))
            if timeout is not None and now - started >= timeout:
                raise TimedOut(f"Not finished after {timeout:g} s: {found.summary}. {why}")
            left = f", {words} left" if (words := time_left(found.seconds_left)) else ""
            if live:
                bar = _bar(found.done, found.total, found.summary + left)
                live.update(
                    Group(bar, _jobs_table(found.active), *_lines(found.asked)), refresh=True
                )
            elif reported != (facts := f"{found.summary} {why}") and (
                now >= quiet_until or (asked and not had_asked)
            ):
                output.note(output.one_line(f"Waiting: {found.summary}{left}. {why}"))
                reported, quiet_until, had_asked = facts, now + _REPORT_EVERY, bool(asked)
            rest = max(_LOOK_EVERY, (now - looked) * _REST_PER_LOOK)
            time.sleep(rest if timeout is None else min(rest, started + timeout - now))
            looked = time.monotonic()


def _why(job: JobRecord) -> str:
    return job.detail or f"Job {job.id} is in its {job.phase} phase."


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
