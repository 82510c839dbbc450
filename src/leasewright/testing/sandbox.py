"""`Sandbox`: a temporary store, and the real worker run on it."""

import asyncio
import copy
import dataclasses
import json
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack

from leasewright.client.client import Client
from leasewright.client.connection import run_blocking
from leasewright.client.jobs import settled
from leasewright.errors import Conflict, InvalidInput, with_hint
from leasewright.model import limits
from leasewright.model.job_options import ROUTE_FIELDS, JobOptions, TaskLike, task_name
from leasewright.model.records import Artifact, BlockReason, Event, JobRecord, Phase, State
from leasewright.model.references import JobLike, Reference, job_ids
from leasewright.model.values import name_in, quoted, to_json
from leasewright.probe.template import Template
from leasewright.sheets.sending.batch_rows import BatchRow
from leasewright.tasks.app import App, registry_of
from leasewright.tasks.options import Options
from leasewright.tasks.spec import TaskSpec
from leasewright.testing.answers import Answers
from leasewright.testing.lock_contract import LockHistory, LockWindow
from leasewright.testing.twins import TWINS, UNSENT_WORKSPACE, Twin, with_way_out
from leasewright.worker.evidence import missed_selector
from leasewright.worker.execution.coverage import UNCOVERED
from leasewright.worker.execution.run import CHECKPOINTS, JobRun
from leasewright.worker.foreground.hastened import HastenedWorker

Arguments = Mapping[str, Any] | None
Checkpoints = str | Sequence[str] | None

_TABS = 4
_LAST_CHECKPOINTS = ("after_collect", "after_run")

_VERDICTS = ("receipt", "intent_cleared")


class Sandbox:
    """Use the `leasewright_sandbox` fixture, or a `with` block. Every file goes when it closes.

    `poll_every` and `settle` stand in for the tasks' longer ones, and `timeout` bounds a run or a
    drain. They are seconds, and attributes that a test may change. So is `action_timeout`, which
    stands in for the 30 s that Playwright waits for an element.

    `poll_every` also stands in for the wait after a flow's `Busy`. If ten such waits pass and no
    job ends, the jobs are returned as they are. Each run or drain looks afresh for room and credit.
    """

    profile = "test"
    """The profile that it starts with, which has four tabs."""
    retry_selectors = False
    """Whether a job that waits in vain for an element gets another attempt, as on a worker."""

    def __init__(
        self,
        *,
        poll_every: float = 0.1,
        settle: float = 0.2,
        timeout: float = 120,
        action_timeout: float | None = None,
    ):
        self.poll_every, self.settle, self.timeout = poll_every, settle, timeout
        self.action_timeout = action_timeout
        self._temp = tempfile.TemporaryDirectory(prefix="leasewright-")
        self._folder = Path(self._temp.name)
        # All four are given, so that no LEASEWRIGHT_ variable can point at a real store.
        self._store: dict[str, Any] = {
            "home": str(self._folder / "home"),
            "db": f"sqlite:///{self._folder / 'home' / 'leasewright.db'}",
            "blobs": str(self._folder / "blobs"),
            "key": secrets.token_hex(32),
        }
        self._crashed_leases: dict[int, int] = {}
        """By job, the token of the lease that it last crashed under."""
        self._workspace_read: set[tuple[int, str]] = set()
        """Each job and checkpoint that an attempt reached after its code read `job.workspace`."""
        self.client = Client(**self._store)
        self.client.profiles.add(self.profile, tabs=_TABS)
        self._answers = Answers(self.client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self._temp.cleanup()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a `Client` or another process at this store."""
        return {f"LEASEWRIGHT_{name.upper()}": value for name, value in self._store.items()}

    def sign_in(self, state: Mapping[str, Any] | str | os.PathLike[str]) -> None:
        """Give the profile a Playwright storage state, or the path of one."""
        if isinstance(state, Mapping):
            text, state = json.dumps(state), self._folder / "state.json"
            state.write_text(text)
        self.client.profiles.import_login(self.profile, state)

    def set_profile(self, **settings: Any) -> None:
        """Change the settings of the sandbox's profile, as `Client.profiles.set` does."""
        self.client.profiles.set(self.profile, **settings)

    def set_secret(self, name: str, value: str) -> None:
        """Give the profile a secret, for `profile.secret` or `profile.totp`."""
        self.client.profiles.set_secret(self.profile, name, value)

    def answer(self, question: str, *answers: Any) -> None:
        """Say beforehand what a person answers to each question that has this text in it.

        Several answers are given in turn, and the last one stays. A function is called with the
        `QuestionRecord`, and returns an answer, one of its `choices`, or None for no answer. Of
        two calls that fit a question, the later counts.

        With no answer, a job that lets go is returned as `blocked`, and code that waits in place
        gets `TimedOut` at once.
        """
        self._answers.add(question, answers)

    def enqueue(
        self,
        task: TaskLike,
        args: Arguments = None,
        *,
        app: App | None = None,
        **options: Unpack[JobOptions],
    ) -> JobRecord:
        """Add a job as `Client.enqueue` does, by default for the sandbox's profile."""
        return self.client.enqueue(task, args, app=app, **self._routed(options))

    def enqueue_file(
        self, task: TaskLike, path: str | os.PathLike[str], **options: Any
    ) -> list[BatchRow]:
        """Add a file's jobs as `Client.enqueue_file` does, by default for the sandbox's profile."""
        return self.client.enqueue_file(task, path, **self._routed(options))

    def _routed(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        routed = any(options.get(kind) is not None for kind in ROUTE_FIELDS)
        return options if routed else {**options, "profile": self.profile}

    def run(
        self,
        app: App,
        task: TaskLike,
        args: Arguments = None,
        *,
        crash_at: Checkpoints = (),
        **options: Unpack[JobOptions],
    ) -> JobRecord:
        """Enqueue one job, run it and no other, and return it in whatever state it came to rest.

        At each checkpoint in `crash_at`, once, the lease is lost and the browser is killed. The job
        goes on from what was stored. `options` are those of `enqueue`.
        """
        return run_blocking(self.run_async(app, task, args, crash_at=crash_at, **options))

    async def run_async(
        self,
        app: App,
        task: TaskLike,
        args: Arguments = None,
        *,
        crash_at: Checkpoints = (),
        **options: Unpack[JobOptions],
    ) -> JobRecord:
        """Do what `run` does, on the caller's event loop."""
        spec, crashes = registry_of(app).find(task_name(task)), _known_checkpoints(crash_at)
        self._refuse_company(spec)
        job = self.enqueue(spec.name, args, **options)
        await self._work(app, [spec], crashes, only=job.id)
        return self.client.jobs.get(job.id)

    def _refuse_company(self, spec: TaskSpec) -> None:
        for other in self._jobs():
            # The run looks for credit again.
            stays = other.state == State.BLOCKED and other.reason != BlockReason.OUT_OF_CREDIT
            if other.task == spec.name and not (settled(other) or stays):
                raise Conflict(
                    f"Job {other.id} of task {spec.name} is {other.state}, and would run too. "
                    "Drain the sandbox or cancel that job first."
                )

    def drain(self, app: App, *, crash_at: Checkpoints = ()) -> list[JobRecord]:
        """Run all that can run, follow-ups too, and return every job, oldest first."""
        return run_blocking(self.drain_async(app, crash_at=crash_at))

    async def drain_async(self, app: App, *, crash_at: Checkpoints = ()) -> list[JobRecord]:
        """Do what `drain` does, on the caller's event loop."""
        specs = list(registry_of(app).tasks.values())
        await self._work(app, specs, _known_checkpoints(crash_at))
        return self._jobs()

    def read_artifact(self, job: JobLike, name: str | Artifact) -> bytes:
        """Return the bytes of the job's artifact with this name."""
        return b"".join(self.client.jobs.stream(job, name))

    def assert_enqueued(
        self, task: TaskLike, args: Arguments = None, *, count: int = 1, **fields: Any
    ) -> list[JobRecord]:
        """Assert that exactly `count` jobs of the task wait to start, and return them.

        They must have at least these arguments, and these fields of a `JobRecord`. A file is
        matched by its name.
        """
        __tracebackhide__ = True
        if unknown := fields.keys() - {each.name for each in dataclasses.fields(JobRecord)}:
            raise InvalidInput(f"A job has no field {min(unknown)}. Its arguments go in `args`.")
        name = name_in("task", task_name(task))
        wanted = json.loads(json.dumps(dict(args or {}), default=_as_stored))
        waiting = [job for job in self._jobs() if job.state in (State.QUEUED, State.BLOCKED)]
        found = [
            job
            for job in waiting
            if job.task == name
            and wanted.items() <= (job.args | job.files | job.references).items()
            and all(getattr(job, field) == value for field, value in fields.items())
        ]
        if len(found) != count:
            listed = "".join(f"\n  {j.id} {j.task} {j.args | j.files}" for j in waiting)
            raise AssertionError(
                f"Expected {count} enqueued of {name} with {wanted | fields}, and found "
                f"{len(found)}. The queue holds:{listed or ' nothing'}"
            )
        return found

    def assert_lock_contract(
        self, *jobs: JobLike, max_hold: float | None = None
    ) -> list[LockWindow]:
        """Assert the lock's contract for these jobs, or for all, and return their windows.

        `enter`, `submit` and the receipt are inside the lock; other phases and downloads are
        outside it; no two jobs hold it together, and none for over `max_hold` seconds.
        """
        __tracebackhide__ = True
        history = LockHistory(self._events(), {*job_ids(jobs or self._jobs())})
        holders = {window.job for window in history.windows}
        breaches = history.breaches + [
            f"Job {window.job} held the lock {window.lock} for {window.seconds:.2f} s, which is "
            f"over {max_hold:g} s. Wait for results in poll."
            for window in history.windows
            if max_hold is not None and window.seconds > max_hold
        ]
        breaches += [f"Job {id} never took a lock." for id in job_ids(jobs) if id not in holders]
        if not jobs and not holders:
            breaches.append("No job took a lock.")
        if breaches:
            raise AssertionError("\n".join(breaches))
        return history.windows

    def assert_recovers(self, app: App, task: TaskLike, args: Arguments = None) -> list[JobRecord]:
        """Assert that a flow's `recover` tells its own submission from an earlier twin's.

        It submits three jobs with these arguments, and returns them: the twin, one that crashes
        just before `submit`, and one that crashes just after it.

        `{workspace}` in the text of an argument becomes each job's own workspace. Put it only in a
        name that the site takes once, since `recover` is not tried on twins that share that name.
        """
        __tracebackhide__ = True
        spec = registry_of(app).find(task_name(task))
        if Phase.RECOVER not in spec.steps:
            raise InvalidInput(f"Task {spec.name} has no recover phase to try.")
        template = Template(spec.name, args)
        jobs: list[JobRecord] = []
        for twin in TWINS:
            job, complaint = self._run_twin(app, spec, template, twin)
            if complaint:
                raise AssertionError(with_way_out(complaint, job, jobs, template))
            jobs.append(job)
        read = {name for id, name in self._workspace_read if id == jobs[-1].id}
        if template.holders and "after_recover" in read and "after_submit" not in read:
            raise AssertionError(UNSENT_WORKSPACE)
        return jobs

    def _run_twin(
        self, app: App, spec: TaskSpec, template: Template, twin: Twin
    ) -> tuple[JobRecord, str | None]:
        """Return the job, and what is wrong with it."""
        self._refuse_company(spec)
        job = self.enqueue(spec.name, template.filled())
        # A job has no workspace until it is stored, and its first edit gives it another.
        for _ in range(2 if template.holders else 0):
            filled = template.filled(job.workspace)
            job = self.client.jobs.edit(job.id, {name: filled[name] for name in template.holders})
        crashes = _known_checkpoints(twin.crash_at)
        try:
            run_blocking(self._work(app, [spec], crashes, only=job.id))
        except AssertionError:
            # If it failed on its way to the crash, that failure says more.
            if not (crashes and self.client.jobs.get(job.id).state == State.FAILED):
                raise
        job = self.client.jobs.get(job.id)
        story = f"which was to crash at {crashes[0]}" if crashes else twin.story
        if job.state != State.SUCCEEDED:
            error = None if job.state == State.BLOCKED else job.error
            why = with_hint(error.message, error.hint) if error else self._why(job)
            return job, f"Job {job.id}, {story}, is {job.state}: {why}"
        if twin.crash_at and self._verdict_after_crash(job) != twin.verdict:
            return job, f"Job {job.id}, {story}, {twin.mistake}."
        return job, None

    def _verdict_after_crash(self, job: JobRecord) -> str:
        """Only the first counts: `Busy` and `Resubmit` lead to more intents, and rightly so."""
        crashed = self._crashed_leases[job.id]
        later = (each for each in self.client.jobs.events(job.id) if (each.token or 0) > crashed)
        return next((each.kind for each in later if each.kind in _VERDICTS), "")

    def _hastened(self, app: App, specs: list[TaskSpec]) -> App:
        """A copy of the app that knows these tasks, with short waits and no schedules."""

        def changes(options: Options) -> dict[str, Any]:
            return {
                "poll_every": min(options.poll_every or self.poll_every, self.poll_every),
                "settle": min(options.settle, self.settle),
                "schedule": (),
                "action_timeout": self.action_timeout,
                "fails_at_once": None if self.retry_selectors else _missed_selector,
            }

        quick = copy.copy(app)
        quick._registry = registry_of(app).with_options(specs, changes)
        return quick

    async def _work(
        self, app: App, specs: list[TaskSpec], crashes: list[str], only: int | None = None
    ) -> None:
        """A job that lets go is answered between two workers, so that it can have kept nothing."""
        uncovered_before, tasks = self._uncovered(), {spec.name for spec in specs}
        seen: set[int] = set()
        deadline = asyncio.get_running_loop().time() + self.timeout
        await self._answers.release(tasks, only, seen)
        await self._run_worker(app, specs, crashes, only, deadline)
        while await self._answers.release(tasks, only, seen):
            await self._run_worker(app, specs, crashes, only, deadline)
        if crashes:
            raise AssertionError(f"No job reached {crashes[0]} to crash.{self._account_for()}")
        if uncovered := self._uncovered() - uncovered_before:
            raise AssertionError("\n".join(sorted(uncovered)))

    async def _run_worker(
        self, app: App, specs: list[TaskSpec], crashes: list[str], only: int | None, until: float
    ) -> None:
        quick, whole = self._hastened(app, specs), registry_of(app)
        worker = HastenedWorker(quick, whole, self.poll_every, name="sandbox", **self._store)

        async def checkpoint(name: str, run: JobRun) -> None:
            if run.workspace_read:
                self._workspace_read.add((run.id, name))
            if name in crashes:
                crashes.remove(name)
                self._crashed_leases[run.id] = run.held.lease.token
                run.held.validity.end(f"the test crashed job {run.id} at {name}")
                run.held.validity.ensure()
            if run.id == only and name in _LAST_CHECKPOINTS:
                worker.stop()  # Its follow-ups would be claimed in the commit that ends it.

        worker._checkpoint = checkpoint
        work = asyncio.create_task(worker.run(drain=True))
        attending = asyncio.create_task(self._answers.attend(work))
        try:
            await asyncio.wait([attending], timeout=until - asyncio.get_running_loop().time())
            if not attending.done():
                raise AssertionError(f"Not done after {self.timeout:g} s.{self._account_for()}")
            attending.result()
        finally:
            attending.cancel()
            if not work.done():
                worker.stop()
                worker.stop()
            await work

    def _uncovered(self) -> set[str]:
        warnings = ((job.id, text) for job in self._jobs() for text in job.warnings)
        return {f"Job {id}: {text}" for id, text in warnings if text.startswith(UNCOVERED)}

    def _account_for(self) -> str:
        return "".join(
            f"\n  Job {job.id} ({job.task}): {job.state}. {self._why(job) or job.phase or ''}"
            for job in self._jobs()
        )

    def _why(self, job: JobRecord) -> str | None:
        if job.question is None:
            return job.detail
        text = quoted(self.client.questions.get(job.question).text)
        return f"It asks {text}. Give the answer beforehand, with sandbox.answer."

    def _jobs(self) -> list[JobRecord]:
        listed = self.client.jobs.list
        return list(_paged(lambda last: listed(before=last, limit=limits.PAGE_SIZE)))[::-1]

    def _events(self) -> Iterator[Event]:
        return _paged(lambda last: self.client.events(after=last or 0, limit=limits.PAGE_SIZE))


def _missed_selector(phase: Phase, error: BaseException) -> bool:
    # Some polls say "not yet" in this way.
    return phase is not Phase.POLL and missed_selector(error)


def _paged(read: Callable[[int | None], list[Any]]) -> Iterator[Any]:
    last = None
    while page := read(last):
        yield from page
        last = page[-1].id


def _as_stored(value: object) -> Any:
    if isinstance(value, Reference):
        return repr(value)
    return value.name if isinstance(value, Path) else json.loads(to_json("An argument", value))


def _known_checkpoints(crash_at: Checkpoints) -> list[str]:
    names = [crash_at] if isinstance(crash_at, str) else list(crash_at or ())
    for name in names:
        if name not in CHECKPOINTS:
            raise InvalidInput(
                f"{quoted(name)} is not a checkpoint. Use one of: {', '.join(CHECKPOINTS)}."
            )
    return names
