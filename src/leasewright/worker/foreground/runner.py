"""`Foreground`: a worker for one job. It keeps the lease meanwhile, so no other can take it."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from leasewright.backend import Backend
from leasewright.blobs.disk import read_chunks, write_private
from leasewright.browser.trace import Trace
from leasewright.errors import Conflict, InvalidInput, LeasewrightError
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.standalone import hold
from leasewright.lease.writer import FencedWriter
from leasewright.model import gate, limits, routes
from leasewright.model.records import NEEDS_DECISION, State
from leasewright.model.work import Claimed, NewJob, NewJobs
from leasewright.store.changes import foreground
from leasewright.store.jobs import enqueue
from leasewright.store.profiles import profile_states
from leasewright.tasks.app import App
from leasewright.tasks.spec import TaskSpec
from leasewright.worker import preflight
from leasewright.worker.containment.preemption import Preemption
from leasewright.worker.execution.attempt import Attempt
from leasewright.worker.execution.locks import Locks
from leasewright.worker.execution.readiness import Readiness
from leasewright.worker.execution.run import Interruption, LeaseContext, WorkerContext
from leasewright.worker.foreground import rehearsal
from leasewright.worker.foreground.narration import Narration
from leasewright.worker.worker import Worker

log = logging.getLogger("leasewright.worker")

_HEED_EVERY = 0.1
_LOOK_EVERY = 1.0
_STOPPED = Interruption("it was stopped")


@dataclass(frozen=True, kw_only=True)
class Order:
    job: NewJob | int
    rehearse: bool
    action_timeout: float | None
    trace_to: Path | None


class Foreground(Worker):
    def __init__(self, app: App, order: Order, **options: Any) -> None:
        super().__init__(app, **options)
        self.job_id = order.job if isinstance(order.job, int) else None
        self.rehearsed: rehearsal.Rehearsed | None = None
        self._order = order
        self._preemption = Preemption(attended=True)
        self._attempt: Attempt | None = None

    async def _open_and_work(self, drain: bool) -> None:
        backend = await asyncio.to_thread(Backend, self._settings)
        with contextlib.closing(backend), self._preemption.watching():
            work, heeded = asyncio.create_task(self._perform(backend)), 0
            while not (await asyncio.wait([work], timeout=_HEED_EVERY))[0]:
                if heeded != (heeded := self._stops):
                    if self._attempt:
                        self._attempt.interrupt(_STOPPED, force=heeded > 1)
                    else:
                        work.cancel()
            if not work.cancelled():
                work.result()

    async def _perform(self, backend: Backend) -> None:
        order = self._order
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
                on_wait=lambda why: log.info("Waiting: %s", why),
            ) as held,
            self._context(held, spec) as context,
        ):
            if order.rehearse:
                self.rehearsed = await rehearsal.rehearse(context, claimed)
            else:
                await self._see_through(context, job, spec)

    def _prepare(self, backend: Backend) -> tuple[NewJobs | int, Claimed, str, str] | None:
        """Refuse what can be refused before the profile's holder is asked to give way."""
        asked, db = self._order.job, backend.db
        job: NewJobs | int
        if isinstance(asked, int):
            row = db.read(foreground.read, job := asked)
            claimed = Claimed._make(getattr(row, field) for field in Claimed._fields)
            route, lane = row.route, row.lane
            if self._order.rehearse:
                claimed = _unsubmitted(claimed, row.state)
                route = row.target
            elif row.state == State.SUCCEEDED:
                log.info("Job %d has already succeeded, and is not run again.", job)
                return None
        else:
            (arguments := self._registry.find(asked.task).arguments).check(asked)
            asked = replace(asked, secrets=asked.secrets | arguments.secrets)
            db.read(enqueue.check_routes, [asked])
            job = backend.upload_batch(backend.read_batch([asked]))
            claimed = rehearsal.unstored(asked.task, asked.args, enqueue.describe_files(asked, job))
            route, lane = asked.route, asked.lane
        if self._order.rehearse and not self._registry.find(claimed.task).flags.flow:
            raise InvalidInput(
                f"Task {claimed.task} is a plain task, so nothing marks the step that must not "
                "run. Write it as a Flow to rehearse it, or run it without --rehearse."
            )
        preflight.check(backend, self._registry, self._headless)
        now, profiles = db.read(lambda tx: (tx.now, profile_states.serving(tx, [route])))
        if block := gate.check_any(route, lane, [*map(gate.unchecked, profiles)], now):
            raise Conflict(f"The job cannot start: {block}")
        if keeper := gate.keeper(route, lane, profiles, now):
            route = routes.route(routes.PROFILE, keeper.name)
        return job, claimed, route, lane

    @contextlib.asynccontextmanager
    async def _context(self, held: ActiveLease, spec: TaskSpec) -> AsyncIterator[LeaseContext]:
        order = self._order
        # A person may stay at a breakpoint, and can stop what hangs.
        unlimited = dict.fromkeys(("timeout", "lock_timeout", "poll_timeout"), limits.SECONDS)
        changes = {"action_timeout": order.action_timeout, "fails_at_once": lambda *_: True}
        registry = self._registry.with_options([spec], lambda _: unlimited | changes)
        locks = Locks(cast(FencedWriter, _NoEvents()) if order.rehearse else held.writer, 0)
        readiness = Readiness(held, registry, locks, lambda _: None, lambda _: self._crash())
        held.validity.on_end(self._crash)
        if order.trace_to:
            readiness.trace = Trace(held.resources.scratch / "trace.zip", log.warning)
        narration = Narration(spec.options)
        try:
            yield LeaseContext(
                locks, readiness, WorkerContext(registry, None, narration, self._endings, set())
            )
        finally:
            await readiness.stop()
            await asyncio.to_thread(narration.close)
            if readiness.trace and order.trace_to:
                await readiness.trace.stop()
                if readiness.trace.written:
                    write_private(order.trace_to, read_chunks(readiness.trace.path))
                    log.info("Open the trace with: playwright show-trace %s", order.trace_to)

    async def _see_through(self, context: LeaseContext, job: NewJobs | int, spec: TaskSpec) -> None:
        held = context.readiness.held
        claimed = await _claim(held, foreground.begin, job, spec)
        self.job_id = claimed.id
        log.info("Job %d runs on profile %s.", claimed.id, held.lease.profile)
        while True:
            await self._attempt_once(context, claimed)
            if self._stops or not await _until_due(held, claimed.id):
                return
            await held.check_egress()
            claimed = await _claim(held, foreground.claim, claimed.id, spec)

    async def _attempt_once(self, context: LeaseContext, claimed: Claimed) -> None:
        db = context.readiness.held.resources.backend.db
        attempt = self._attempt = Attempt(context, claimed, 0, lambda _: None)
        try:
            while not (await asyncio.wait([attempt.task], timeout=_LOOK_EVERY))[0]:
                with contextlib.suppress(LeasewrightError):
                    row = await asyncio.to_thread(db.read, foreground.read, claimed.id)
                    if row.cancel_requested:
                        attempt.interrupt(Interruption("it was cancelled"))
        finally:
            self._attempt = None

    def _crash(self) -> None:
        if self._attempt:
            self._attempt.interrupt(Interruption("its browser died", crash=True), force=True)


async def _claim(
    held: ActiveLease, write: Callable[..., Claimed], job: NewJobs | int, spec: TaskSpec
) -> Claimed:
    while True:
        try:
            return await held.writer.write(write, job, {spec.name: spec.flags}, held.revision)
        except foreground.NotYet as wait:
            log.info("Waiting: %s", wait)
            await asyncio.sleep(wait.until - held.lease.now())


async def _until_due(held: ActiveLease, id: int) -> bool:
    """False if the job is final, or needs a person."""
    while True:
        job = await asyncio.to_thread(held.resources.backend.db.read, foreground.read, id)
        if job.finished_at is not None or job.reason == NEEDS_DECISION:
            return False
        if (left := (job.wake_at or 0) - held.lease.now()) <= 0:
            return True
        await asyncio.sleep(min(left, _LOOK_EVERY))


class _NoEvents:
    """A rehearsal's turns at the lock belong to no stored job."""

    def note(self, *_: object, **__: object) -> None:
        pass


def _unsubmitted(claimed: Claimed, state: str) -> Claimed:
    if claimed.intent_at is not None and state != State.SUCCEEDED:
        raise Conflict(
            f"Job {claimed.id} is past the point where a rehearsal stops. Run it without "
            "--rehearse: it goes on from what is stored, and what the site took is not sent again."
        )
    return claimed._replace(intent_at=None, receipt=None)
