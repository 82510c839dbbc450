"""Runs one batch of generations, and tells of it as it goes."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from rich.console import Console
from rich.live import Live
from rich.text import Text

from leasewright.client.jobs import settled
from leasewright.demo.drawing import MOST_ROWS, Chart, Row
from leasewright.demo.environment import TABS, WORKERS, DemoEnvironment
from leasewright.demo.tasks import PRICE
from leasewright.demo.verdict import Verdict, judge
from leasewright.errors import LeasewrightError, TimedOut
from leasewright.model import limits
from leasewright.model.records import BlockReason, Event, JobRecord, State
from leasewright.model.values import count
from leasewright.web.timeline import timeline

MAIN, PAUSED = "studio", "second"

_LOOK_EVERY = 0.25
# How long nothing may finish or be submitted, beyond a render's own time.
_PATIENCE = 180
_SETBACKS = 3


class Batch:
    """With `tell`, each step is told, one job is on a paused profile, and the credit runs out."""

    def __init__(
        self, environment: DemoEnvironment, jobs: int, console: Console, *, tell: bool
    ) -> None:
        self._environment = environment
        self._size = jobs
        self._console = console
        self._tell = tell
        self._events: list[Event] = []
        self._seen: Counter[tuple[str, int | None]] = Counter()
        self._jobs: list[JobRecord] = []
        self._started = self._moved_at = _now()
        self._resumed: datetime | None = None
        self._blocked_job: int | None = None
        self._ran_dry: datetime | None = None
        self._unpaid: dict[int, datetime | None] = {}
        """The jobs that waited for credit, and when each went on."""

    def run(self) -> Verdict:
        self._enqueue()
        self._started = self._moved_at = _now()
        self._environment.start_workers()
        self._say(f"Started {WORKERS} worker processes.")
        with Live(console=self._console, transient=True, auto_refresh=False) as live:
            while self._look():
                if self._console.is_interactive:
                    live.update(self._chart_so_far(), refresh=True)
                time.sleep(_LOOK_EVERY)
        return judge(self._environment, self._started.timestamp())

    def draw(self) -> None:
        console, story = self._console, timeline.build(self._events, _now())
        rows = self._rows(story)
        console.print("\nWhat each job did", style="bold")
        console.print(Chart(rows, self._started, self._started, story.end))
        windows = [each for each in story.windows if each.account == MAIN and each.job]
        if len(windows) < 2:
            return
        shown = [each for each in windows if each.job not in self._unpaid][:MOST_ROWS] or windows
        by_id = {row.job.id: row for row in rows}
        in_turn = [by_id[id] for id in dict.fromkeys(each.job for each in shown) if id]
        console.print(f"\nThe lock of {MAIN}, close up", style="bold")
        console.print(Chart(in_turn, self._started, shown[0].start, shown[-1].end, legend=False))
        held = sum(window.seconds for window in windows) / len(windows)
        renders = timeline.renders(story)
        console.print(
            f"At most {count(timeline.most_at_once(windows), 'job')} held it at once, for "
            f"{held:.2f} s on average. Up to {timeline.most_at_once(renders)} rendered at once."
        )

    def _enqueue(self) -> None:
        environment = self._environment
        environment.add_profile(MAIN)
        for _ in range(self._size):
            environment.order(MAIN)
        self._say(
            f"Enqueued {count(self._size, 'job')} on profile {MAIN}: one login, {TABS} tabs.", 0
        )
        if self._tell:
            credits = environment.leave_short(MAIN, self._size)
            self._say(f"They cost {self._size * PRICE} credits, and its account has {credits}.", 0)
            environment.add_profile(PAUSED)
            environment.client.profiles.pause(PAUSED)
            self._blocked_job = environment.order(PAUSED).job
            job = environment.client.jobs.get(self._blocked_job)
            self._say(f"Enqueued job {job.id} on profile {PAUSED}.", 0)
            self._say(_first_sentence(job), 0, style="red")

    def _look(self) -> bool:
        """Take in what has happened, and return whether there is more to come."""
        client = self._environment.client
        self._environment.ensure_workers_live()
        self._jobs = client.jobs.list(limit=len(self._environment.orders))[::-1]
        last = self._events[-1].id if self._events else 0
        for event in client.events(after=last, limit=limits.PAGE_SIZE):
            self._events.append(event)
            self._follow(event)
        rest = [job for job in self._jobs if job.id != self._blocked_job]
        halfway = sum(bool(job.submitted_at) or settled(job) for job in rest) * 2 >= len(rest)
        if self._blocked_job and not self._resumed and halfway:
            client.profiles.resume(PAUSED)
            self._resumed = _now()
            self._say(f"Resumed profile {PAUSED}. Nobody touches job {self._blocked_job}.")
        if not self._ran_dry and self._environment.is_dry(MAIN):
            self._top_up()
        unsettled = [job for job in self._jobs if not settled(job)]
        quiet = (_now() - self._moved_at).total_seconds()
        if unsettled and quiet > self._environment.site.render_seconds + _PATIENCE:
            raise TimedOut(f"No job has moved for {quiet:.0f} s. {unsettled[0].detail or ''}")
        return bool(unsettled)

    def _top_up(self) -> None:
        jobs = self._environment.client.jobs.list(profile=MAIN, limit=self._size)[::-1]
        unpaid = [job for job in jobs if not job.submissions]
        if any(job.reason != BlockReason.OUT_OF_CREDIT for job in unpaid):
            return  # One of them is reading the balance just now.
        self._ran_dry, self._unpaid = _now(), dict.fromkeys(job.id for job in unpaid)
        for job in unpaid:
            self._say(_first_sentence(job), style="red")
        self._environment.site.top_up(MAIN, credits := len(unpaid) * PRICE)
        self._say(f"Bought {credits} credits on the site. Nobody tells Leasewright.")

    def _follow(self, event: Event) -> None:
        kind, job, at = event.kind, event.job, (event.at - self._started).total_seconds()
        self._seen[kind, job] += 1
        times = self._seen[kind, job]
        if kind in ("receipt", State.SUCCEEDED, State.FAILED):
            self._moved_at = _now()
        if kind == "needs_review" or (kind == "setback" and times >= _SETBACKS):
            raise LeasewrightError(f"Profile {event.profile} cannot run jobs: {event.data['why']}")
        if kind == "login":
            self._say(f"Profile {event.profile} is signed out, so its login hook signs in.", at)
        elif kind == "claimed" and job == self._blocked_job and times == 1:
            self._say(f"Job {job} started by itself.", at, style="green")
        elif kind == "intent" and job is not None and job in self._unpaid:
            self._unpaid[job] = event.at
            self._say(f"Job {job} found the new credit, and went on by itself.", at, style="green")
        elif self._console.is_interactive:
            return  # The chart shows the rest.
        elif kind == "receipt":
            self._say(f"Job {job} is submitted, and has let go of the lock and its tab.", at)
        elif kind in (State.SUCCEEDED, State.FAILED):
            self._say(f"Job {job} {kind}.", at)

    def _say(self, words: str, at: float | None = None, style: str = "") -> None:
        if self._tell:
            at = (_now() - self._started).total_seconds() if at is None else at
            self._console.print(Text.assemble((f"{at:5.1f} s  ", "dim"), (words, style)))

    def _rows(self, story: timeline.Timeline) -> list[Row]:
        bars = {bar.job: bar for bar in story.bars}
        rows = [Row(job, bars.get(job.id)) for job in self._jobs]
        for row in rows:
            if self._ran_dry and row.job.id in self._unpaid:
                row.blocked = (self._ran_dry, self._unpaid[row.job.id] or _now())
        if self._blocked_job:
            blocked = rows.pop()
            blocked.blocked = (self._started, self._resumed or _now())
            rows.insert(min(len(rows), MOST_ROWS - 1), blocked)
        return rows

    def _chart_so_far(self) -> Chart:
        now, rows = _now(), self._rows(timeline.build(self._events, _now()))
        if len(rows) > MOST_ROWS:
            rows.sort(key=lambda row: row.job.final)
        expected = self._started + timedelta(seconds=self._environment.site.render_seconds + 10)
        return Chart(rows, self._started, self._started, max(now, expected))


def _first_sentence(job: JobRecord) -> str:
    return (job.detail or "").partition(". ")[0] + "."


def _now() -> datetime:
    return datetime.now(UTC)
