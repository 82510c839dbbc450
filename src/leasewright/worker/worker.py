"""`Worker`: scans the queue until it is stopped or, when draining, until nothing is left."""

import asyncio
import contextlib
import copy
import logging
import math
import os
import time
from collections import Counter
from collections.abc import AsyncIterator
from datetime import timedelta

from leasewright.agents.in_worker.task import with_agent_tabs
from leasewright.backend import Backend
from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.chromium.finder import confinement_warning, find_browser, has_display
from leasewright.errors import BrowserError, Conflict, InvalidInput, StorageError
from leasewright.lease.heartbeat import SHORTEST_TTL
from leasewright.lease.holder import DEFAULT_TTL, LeaseHolder, default_name
from leasewright.model.records import AGENT_TAB, State
from leasewright.model.values import check_integer, check_line, check_seconds, count
from leasewright.notify.sending import Senders
from leasewright.settings import Settings
from leasewright.store.db.notifications import Listener
from leasewright.store.jobs import secret_arguments
from leasewright.store.leases import workers
from leasewright.store.profiles import profiles
from leasewright.tasks import sources
from leasewright.tasks.app import App, Registry, in_use, registry_of
from leasewright.worker.containment import event_loop
from leasewright.worker.containment.preemption import Preemption
from leasewright.worker.execution.run import CheckpointHook, WorkerContext
from leasewright.worker.scheduling.cron import CronRunner
from leasewright.worker.scheduling.poller import QueuePoller
from leasewright.worker.scheduling.scheduler import Capacity, Scheduler
from leasewright.worker.tracing import Tracing
from leasewright.worker.work_filter import WorkFilter

log = logging.getLogger("leasewright.worker")

# How long a stopping worker lets plain tasks, polls and downloads go on.
GRACE = 5.0
# Chromium opens this many HTTP/1.1 connections to a host, and an event stream keeps one.
_CONNECTIONS_PER_HOST = 6

_loops: dict["Worker", asyncio.AbstractEventLoop] = {}
"""Those of the workers that are running."""


class Worker:
    """Runs an app's jobs. `db`, `home`, `blobs` and `key` override their variables."""

    _filter: WorkFilter | None = None
    _starts_driver = False
    """Before there is work for it, which brings the first page half a second nearer."""
    _keeps_schedules = True
    _sends_messages = True

    def __init__(
        self,
        app: App,
        *,
        browsers: int = 4,
        concurrency: int = 32,
        lease_ttl: float | timedelta = DEFAULT_TTL,
        turn: float | timedelta = 20,
        name: str | None = None,
        headless: bool = True,
        db: str | None = None,
        home: str | os.PathLike[str] | None = None,
        blobs: str | os.PathLike[str] | None = None,
        key: str | None = None,
    ) -> None:
        self._app, self._registry = app, self._registry_for(app)
        self._capacity = Capacity(
            check_integer("browsers", browsers, 1, 1_000),
            check_integer("concurrency", concurrency, 1, 10_000),
            check_seconds("turn", turn, 0.1),
        )
        self._ttl = check_seconds("lease_ttl", lease_ttl, SHORTEST_TTL)
        self.name = check_line("worker's name", default_name() if name is None else name)
        self._headless = headless
        self._settings = Settings.load(db=db, home=home, blobs=blobs, key=key)
        self._checkpoint: CheckpointHook | None = None
        """For `leasewright.testing` and the flow probe."""
        self._scheduler: Scheduler | None = None
        self._preemption = Preemption()
        self._endings: Counter[State] = Counter()
        self._stops = 0

    def stop(self) -> None:
        """Have `run` finish any started submit, save its profiles, release them and return.

        A second call interrupts those submits too, which leaves their jobs in doubt.
        Call it on the event loop's thread.
        """
        self._stops += 1
        self._preemption.hurry(force=self._stops > 1)
        if self._scheduler:
            self._scheduler.stop("the worker is stopping")
            self._scheduler.wakeup.set()

    async def run(self, *, drain: bool = False) -> None:
        """Work until `stop` or cancellation, which act alike, or with `drain` until done.

        It keeps the tasks and hooks that the app has now, so that no job mixes two versions.
        """
        if self in _loops:
            raise Conflict("This worker is already running. Make another Worker.")
        self._registry = self._registry_for(self._app)
        event_loop.prepare(asyncio.get_running_loop())
        _loops[self] = asyncio.get_running_loop()
        work = asyncio.create_task(self._open_and_work(drain))
        cancelled = None
        try:
            with in_use(self._app, self.name):
                while not work.done():
                    try:
                        await asyncio.wait([work])
                    except asyncio.CancelledError as error:
                        cancelled = error
                        self.stop()
            work.result()
        finally:
            del _loops[self]
            self._scheduler, self._stops = None, 0
        if cancelled:
            raise cancelled

    def _registry_for(self, app: App) -> Registry:
        registry = copy.copy(registry_of(app))
        if not registry.tasks:
            raise InvalidInput("The app has no tasks. Mark a function with @app.task.")
        has_browser = any(spec.flags.browser for spec in registry.tasks.values())
        return with_agent_tabs(registry) if has_browser else registry

    def _preflight(self, backend: Backend) -> None:
        """Refuse to start a worker that could only fail."""
        backend.blobs  # noqa: B018 - reading it checks that it is reachable and ours.
        specs = self._registry.tasks.values()
        if not any(spec.flags.browser for spec in specs):
            return
        all_attached, most_tabs = backend.db.read(profiles.extremes)
        if not all_attached:
            if warning := confinement_warning(
                find_browser(backend.settings.browser, headless=self._headless)
            ):
                log.warning("%s", warning)
            if not self._headless and not has_display():
                raise BrowserError(
                    "There is no display to show a browser on. Run without --headed."
                )
        if most_tabs >= _CONNECTIONS_PER_HOST and any(spec.options.keep_page for spec in specs):
            log.warning(
                "A task has keep_page, and a profile has %d tabs. If each kept tab holds an event "
                "stream, six of them stall every other request to that site: use 5 tabs or fewer.",
                most_tabs,
            )

    def _cron_runner(self, holder: LeaseHolder) -> CronRunner:
        if not self._keeps_schedules:
            return CronRunner(holder.backend, Registry())
        cron = CronRunner(holder.backend, self._registry)
        cron.offer(holder.holder_id.id)
        return cron

    async def _open_and_work(self, drain: bool) -> None:
        # A frozen worker's transaction must end before its leases do.
        idle_limit = min(max(self._ttl * 0.75, 2), 15)
        senders = Senders(self._settings if self._sends_messages else None)
        backend = await asyncio.to_thread(Backend, self._settings, idle_limit=idle_limit)
        with contextlib.closing(backend), self._preemption.watching(), sources.pinned():
            await asyncio.to_thread(self._preflight, backend)
            async with (
                self._sending(senders, backend, drain),
                LeaseHolder(
                    backend,
                    self.name,
                    ttl=self._ttl,
                    headless=self._headless,
                    browsers=self._capacity.browsers,
                    concurrency=self._capacity.concurrency,
                ) as holder,
            ):
                await self._work(holder, drain)

    @contextlib.asynccontextmanager
    async def _sending(
        self, senders: Senders, backend: Backend, drain: bool
    ) -> AsyncIterator[None]:
        if senders:
            await asyncio.to_thread(senders.start, backend)
        try:
            yield
        finally:
            if senders:
                # A stop cuts a drain's patience short, and a second one all of it.
                drained = drain and not self._stops
                await asyncio.to_thread(senders.stop, drained, lambda: self._stops)

    async def _work(self, holder: LeaseHolder, drain: bool) -> None:
        db, loop = holder.backend.db, asyncio.get_running_loop()
        specs = self._registry.tasks.values()
        if self._starts_driver and any(spec.flags.browser for spec in specs):
            # A failure is met again, and reported, by the first job that needs a browser.
            in_background(succeeds(holder.resources.drivers.current().running(), math.inf))
        known = [(spec.record(), spec.flags) for spec in specs]
        await asyncio.to_thread(db.write, workers.offer, holder.holder_id.id, known)
        hidden = {name: spec.arguments.secrets for name, spec in self._registry.tasks.items()}
        await asyncio.to_thread(secret_arguments.protect, db, hidden)
        cron = await asyncio.to_thread(self._cron_runner, holder)
        tracing = await asyncio.to_thread(Tracing)
        unproven = {spec.name for spec in specs if spec.flags.flow and spec.options.halt_after}
        context = WorkerContext(self._registry, self._checkpoint, tracing, self._endings, unproven)
        scheduler = Scheduler(holder, context, self._capacity, self._filter)
        poller = QueuePoller(holder, scheduler, cron)
        self._scheduler = scheduler
        listener = Listener(db, lambda route: loop.call_soon_threadsafe(scheduler.hear, route))
        names = [name for name in scheduler.tasks if not name.startswith(AGENT_TAB)]
        listed = ", ".join(names) or "it only opens tabs"
        log.info("Worker %s is ready with %s: %s", self.name, count(len(names), "task"), listed)
        storing = asyncio.create_task(holder.keep_storing())
        try:
            await poller.watch(lambda: self._stops > 0, drain)
        finally:
            listener.stop()
            storing.cancel()
            await self._wind_down(holder, scheduler)
            await asyncio.wait([storing])
            await asyncio.to_thread(tracing.close)

    async def _wind_down(self, holder: LeaseHolder, scheduler: Scheduler) -> None:
        scheduler.stop("the worker is stopping")
        if running := scheduler.running():
            log.info("Stopping: %s to finish or put back.", count(len(running), "job"))
            with contextlib.suppress(StorageError):
                await asyncio.to_thread(
                    holder.backend.db.write, workers.mark_stopping, holder.holder_id.id
                )
        patient_until = time.monotonic() + GRACE
        forced = False
        while scheduler.work:
            await asyncio.wait(scheduler.work, timeout=0.1)
            if not forced and (self._stops > 1 or time.monotonic() >= patient_until):
                forced = self._stops > 1
                holder.committer.hurry(force=forced)
                for runner in scheduler.runners.values():
                    runner.hurry(force=forced)


def on_this_thread(*, leasing: bool = False) -> list[str]:
    """The names of the workers that a blocking call would stall, or of those that have a lease."""
    here = asyncio._get_running_loop()
    return [
        worker.name
        for worker, loop in _loops.copy().items()
        if loop is here and (not leasing or (worker._scheduler and worker._scheduler.runners))
    ]
