"""`Foreground`: a worker for one job. It keeps the lease meanwhile, so no other can take it."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, cast

from leasewright.backend import Backend
from leasewright.blobs.disk import read_chunks, write_private
from leasewright.browser.bounded import to_the_end
from leasewright.browser.trace import Trace
from leasewright.errors import Conflict, InvalidInput, LeasewrightError
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.standalone import hold
from leasewright.lease.writer import FencedWriter
from leasewright.model import gate, limits, routes
from leasewright.model.profile_state import Lease, TaskFlags
from leasewright.model.records import Phase, State
from leasewright.model.values import check_seconds, spell_time
from leasewright.model.work import Claimed, NewJob, NewJobs
from leasewright.settings import Settings
from leasewright.store.changes import foreground
from leasewright.store.jobs import enqueue
from leasewright.store.money import purses
from leasewright.store.profiles import profile_states
from leasewright.store.runs.claims import ClaimResult
from leasewright.tasks.app import App
from leasewright.tasks.options import Options
from leasewright.tasks.spec import TaskSpec
from leasewright.worker.checking import readiness_of
from leasewright.worker.containment.preemption import Preemption
from leasewright.worker.execution.locks import Locks
from leasewright.worker.execution.readiness import Readiness
from leasewright.worker.execution.run import JobRun, LeaseContext, WorkerContext
from leasewright.worker.foreground import rehearsal
from leasewright.worker.foreground.prices import describe_prices
from leasewright.worker.scheduling.profile_runner import ProfileRunner
from leasewright.worker.tracing import Tracing
from leasewright.worker.worker import Worker

log = logging.getLogger("leasewright.worker")

_HEED_EVERY = 0.1
_LOOK_EVERY = 1.0
_STOPPED = "it was interrupted"


@dataclass(frozen=True, kw_only=True)
class Order:
    job: NewJob | int
    rehearse: bool
    action_timeout: float | None
    trace_to: Path | None

    @classmethod
    def check(
        cls,
        job: NewJob | int,
        rehearse: bool,
        timeout: float | timedelta | str | None,
        trace: str | os.PathLike[str] | None,
    ) -> Self:
        path = None if trace is None else Path(trace).absolute()
        if path and (path.is_dir() or not path.parent.is_dir()):
            raise InvalidInput(
                f"Cannot write the trace to {trace}. Name a file in a folder that exists."
            )
        # Playwright takes 0 for no limit.
        wait = None if timeout is None else max(check_seconds("timeout", timeout), 0.001)
        return cls(job=job, rehearse=rehearse, action_timeout=wait, trace_to=path)


class Foreground(Worker):
    def __init__(
        self,
        app: App,
        order: Order,
        settings: Settings,
        tell: Callable[[str], None],
        **options: Any,
    ) -> None:
        """`tell` is given, line by line, what the job does and what it waits for."""
        super().__init__(app, **options)
        self._settings, self._tell = settings, tell
        self.job_id = order.job if isinstance(order.job, int) else None
        self.rehearsed: rehearsal.Rehearsal | None = None
        self.order = order
        self._preemption = Preemption(attended=True)
        self._runner: ProfileRunner | None = None
        self._rehearsal: JobRun | None = None
        self._examples: list[str] = []

    def stop(self) -> None:
        super().stop()
        # At once, or the flow could begin to submit before the next look.
        if self._runner:
            self._runner.stop(_STOPPED)

    async def _open_and_work(self, drain: bool) -> None:
        backend = await asyncio.to_thread(Backend, self._settings)
        with contextlib.closing(backend), self._preemption.watching():
            work, heeded = asyncio.create_task(self._perform(backend)), 0
            while not (await asyncio.wait([work], timeout=_HEED_EVERY))[0]:
                if self._runner and self._stops:
                    self._runner.hurry(force=self._stops > max(heeded, 1))
                elif self._stops > heeded:
                    work.cancel()
                heeded = self._stops
            if not work.cancelled():
                work.result()

    async def _perform(self, backend: Backend) -> None:
        order = self.order
        prepared = await asyncio.to_thread(self._prepare, backend)
        if prepared is None:
            return
        job, claimed, route, lane = prepared
        spec = self._registry.find(claimed.task)
        async with (
            hold(
                backend,
                route,
                "run",
                gated=True,
                timeout=None,
                region=routes.split_lane(lane)[1],
                headless=self._headless,
                ttl=self._ttl,
                attended=True,
                on_wait=lambda why: self._tell(f"Waiting: {why}"),
            ) as held,
            self._context(spec) as context,
        ):
            if order.rehearse:
                await self._rehearse(held, context, claimed)
            else:
                await self._see_through(held, context, job, {spec.name: spec.flags})

    def _prepare(self, backend: Backend) -> tuple[NewJobs | int, Claimed, str, str] | None:
        """Refuse what can be refused before the profile's holder is asked to give way."""
        asked, db = self.order.job, backend.db
        job: NewJobs | int
        owner = None
        if isinstance(asked, NewJob):
            arguments = self._registry.find(asked.task).arguments
            if self.order.rehearse:
                asked, self._examples = rehearsal.with_examples(asked, arguments)
            arguments.check(asked)
            asked = replace(asked, secrets=asked.secrets | arguments.secrets)
            (owner,) = db.read(enqueue.check, job := backend.read_batch([asked]))
            if owner is not None and not self.order.rehearse:
                asked = self.job_id = owner
        if isinstance(asked, int):
            row = db.read(foreground.read, job := asked)
            claimed = Claimed._make(getattr(row, field) for field in Claimed._fields)
            route, lane = row.route, row.lane
            if self.order.rehearse:
                claimed = _unsubmitted(claimed, row.state)
                route = row.target
            elif row.state == State.SUCCEEDED:
                self._tell(f"Job {job} has already succeeded, and is not run again.")
                return None
            elif owner and row.finished_at and row.attempts and self._runs_once(row.task):
                self._tell(f"Job {job} has this key, and has had its one attempt.")
                return None
        else:
            assert isinstance(job, NewJobs)
            db.read(foreground.refuse_unmet, asked)
            job = backend.upload_batch(job)
            claimed = rehearsal.unstored(asked, enqueue.describe_files(asked, job))
            route, lane = asked.route, asked.lane
        if self.order.rehearse and not self._registry.find(claimed.task).flags.flow:
            raise InvalidInput(
                f"Task {claimed.task} is a plain task, so nothing marks the step that must not "
                "run. Write it as a Flow to rehearse it, or run it for real."
            )
        self._preflight(backend)
        spec = self._registry.find(claimed.task)
        # A rehearsal pays for nothing.
        prices = {} if self.order.rehearse else purses.prices_of({spec.name: spec.flags})
        if prices:
            describe_prices(db, self._registry)
        now, profiles = db.read(lambda tx: (tx.now, profile_states.serving(tx, [route])))
        funds = db.read(purses.for_lanes, [(route, lane)], profiles, prices)
        unpaid = funds.on(route, lane, now, hopeful=True) if prices else gate.free
        unchecked = [*map(gate.unchecked, profiles)]
        block = funds.check_lane(route, lane) or gate.check_any(route, lane, unchecked, now, unpaid)
        if block:
            raise Conflict(f"The job cannot start: {block}")
        chosen = gate.keeper(route, lane, profiles, now, unpaid)
        if chosen is None and any(map(unpaid, profiles)):
            able = (
                each for each in unchecked if not gate.check_any(route, lane, [each], now, unpaid)
            )
            chosen = next(able)
        if chosen:
            route = routes.route(routes.PROFILE, chosen.name)
        return job, claimed, route, lane

    def _runs_once(self, task: str) -> bool:
        return self._registry.find(task).flags.once

    @contextlib.asynccontextmanager
    async def _context(self, spec: TaskSpec) -> AsyncIterator[WorkerContext]:
        # A person may stay at a breakpoint, and can stop what hangs.
        unlimited = dict.fromkeys(("timeout", "lock_timeout", "poll_timeout"), limits.SECONDS)
        changes = {"action_timeout": self.order.action_timeout, "fails_at_once": lambda *_: True}
        registry = self._registry.with_options([spec], lambda _: unlimited | changes)
        narration = _Narration(spec.options, self._waited, self._tell)
        try:
            yield WorkerContext(registry, None, narration, self._endings, set())
        finally:
            await asyncio.to_thread(narration.close)

    def _waited(self, job: int) -> float:
        """For how long the job's present run has waited for a person."""
        attempt = self._runner.attempts.get(job) if self._runner else None
        run = attempt.run if attempt else self._rehearsal
        return run.scope.waited if run else 0

    @contextlib.asynccontextmanager
    async def _traced(self, readiness: Readiness) -> AsyncIterator[None]:
        if path := self.order.trace_to:
            readiness.trace = Trace(readiness.held.resources.scratch / "trace.zip", log.warning)
        try:
            yield
        finally:
            if path and readiness.trace:
                await readiness.trace.stop()
                if readiness.trace.written:
                    write_private(path, read_chunks(readiness.trace.path))
                    self._tell(f"Open the trace with: playwright show-trace {path}")

    async def _rehearse(self, held: ActiveLease, context: WorkerContext, claimed: Claimed) -> None:
        if names := ", ".join(self._examples):
            self._tell(f"These arguments were not given, and take their examples: {names}.")
        locks = Locks(cast(FencedWriter, _NoEvents()), 0)
        async with readiness_of(held, context.registry, locks) as ready, self._traced(ready):
            self._rehearsal = await rehearsal.prepare(LeaseContext(locks, ready, context), claimed)
            self.rehearsed = await rehearsal.rehearse(self._rehearsal)
        if names and self.rehearsed.error:
            self._tell("If the site already has what an example names, give that another value.")

    async def _see_through(
        self,
        held: ActiveLease,
        context: WorkerContext,
        job: NewJobs | int,
        tasks: Mapping[str, TaskFlags],
    ) -> None:
        while True:
            try:
                offer = await to_the_end(self._begin(held, job, tasks))
                break
            except foreground.NotYet as wait:
                self._tell(f"Waiting: {wait}")
                await held.wait_to_start(wait.until)
        self._tell(f"Job {self.job_id} runs on profile {held.lease.profile}.")
        one = _OneJob(held, context, tasks, offer.jobs[0].id, self._tell)
        async with self._traced(one.runner.readiness):
            self._runner = one.runner
            if self._stops:
                one.runner.stop(_STOPPED)
            one.runner.take(offer, 1)
            watching = asyncio.create_task(one.watch())
            try:
                await one.runner.serve()
            finally:
                self._runner = None
                watching.cancel()

    async def _begin(
        self, held: ActiveLease, job: NewJobs | int, tasks: Mapping[str, TaskFlags]
    ) -> ClaimResult:
        offer = await held.writer.write(foreground.begin, job, tasks, held.revision)
        self.job_id = offer.jobs[0].id
        return offer


class _OneJob:
    """Stands in for the scheduler, with one lease and no queue to share it with."""

    def __init__(
        self,
        held: ActiveLease,
        context: WorkerContext,
        tasks: Mapping[str, TaskFlags],
        id: int,
        tell: Callable[[str], None],
    ) -> None:
        self.runner = ProfileRunner(held, context, self, only=id)
        self.runner.has_browser_slot = True
        self._tasks = tasks
        self._id = id
        self._timer: asyncio.TimerHandle | None = None
        self._tell, self._told = tell, ""

    def has_time_to_spare(self) -> bool:
        return False

    async def watch(self) -> None:
        """Notice a cancellation, whether the job runs or waits."""
        db = self.runner.held.resources.backend.db
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            with contextlib.suppress(LeasewrightError):
                attempt = self.runner.attempts.get(self._id)
                job = await asyncio.to_thread(db.read, foreground.read, self._id)
                if attempt and (job.cancel_requested or job.overruled):
                    attempt.cancel()
                elif job.wake_at is None:
                    self.look_again()

    def wants_claims(self) -> None:
        if self.runner.free_slots and self.runner.held.validity.holds:
            self.runner.claim(1, self._tasks, alone=True)

    def ran_out_of_work(self, runner: ProfileRunner) -> None:
        obstacle = runner.obstacle
        if obstacle is None or obstacle.until is None:
            runner.give_way("its job has ended, or needs a person")
            return
        if obstacle.cause and obstacle.cause != self._told:
            self._tell(f"Waiting: {obstacle.cause}, until {spell_time(obstacle.until)}.")
        self._told = obstacle.cause
        if self._timer:
            self._timer.cancel()
        left = obstacle.until - runner.held.lease.now()
        self._timer = asyncio.get_running_loop().call_later(left, self.look_again)

    def look_again(self) -> None:
        self.runner.may_have_work = True
        self.wants_claims()

    def take_browser_slot(self, runner: ProfileRunner) -> bool:
        return True


class _Narration(Tracing):
    """Tells the person which phase runs, and which would have been too slow for a worker."""

    def __init__(
        self, declared: Options, waited: Callable[[int], float], tell: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._declared, self._waited, self._tell = declared, waited, tell

    @contextlib.contextmanager
    def span(self, phase: Phase, job: Claimed, lease: Lease) -> Iterator[None]:
        self._tell(phase)
        started, limit = time.monotonic() - self._waited(job.id), self._declared.timeout
        if self._declared.lock and phase in (Phase.ENTER, Phase.SUBMIT):
            limit = min(limit, self._declared.lock_timeout)
        with super().span(phase, job, lease):
            yield
        if (took := time.monotonic() - self._waited(job.id) - started) > limit:
            log.warning("%s took %.0f s. A worker would stop it after %g s.", phase, took, limit)


class _NoEvents:
    """A rehearsal's turns at the lock belong to no stored job."""

    def note(self, *_: object, **__: object) -> None:
        pass


def _unsubmitted(claimed: Claimed, state: str) -> Claimed:
    if claimed.intent_at is not None and state != State.SUCCEEDED:
        raise Conflict(
            f"Job {claimed.id} is past the point where a rehearsal stops. Run it for real: "
            "it goes on from what is stored, and what the site took is not sent again."
        )
    return claimed._replace(intent_at=None, receipt=None)
