"""`ProfileRunner`: one lease in a worker's hands, from its first claim to its release."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

from leasewright.errors import LeaseLost
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import gate, limits
from leasewright.model.profile_state import ProfileState, TaskFlags
from leasewright.model.records import Phase
from leasewright.model.work import Claimed
from leasewright.store.runs import claims
from leasewright.store.runs.admission import Obstacle
from leasewright.worker import delays
from leasewright.worker.execution.attempt import Attempt
from leasewright.worker.execution.balance import BalanceReader
from leasewright.worker.execution.locks import Locks
from leasewright.worker.execution.places import Places
from leasewright.worker.execution.readiness import Readiness
from leasewright.worker.execution.run import Interruption, LeaseContext, WorkerContext

if TYPE_CHECKING:
    from leasewright.browser.chromium.launch import Browser

log = logging.getLogger("leasewright.worker")

# How long a job may ignore its cancellation before a lost lease is given up without it.
_TIME_TO_STOP = 10.0


class SchedulerEvents(Protocol):
    """The scheduler, as a runner sees it."""

    def wants_claims(self) -> None: ...

    def ran_out_of_work(self, runner: ProfileRunner) -> None: ...

    def look_again(self) -> None: ...

    def has_time_to_spare(self) -> bool: ...

    def take_browser_slot(self, runner: ProfileRunner) -> bool: ...


class ProfileRunner:
    def __init__(
        self,
        held: ActiveLease,
        worker_context: WorkerContext,
        scheduler: SchedulerEvents,
        only: int | None = None,
    ) -> None:
        """With `only`, it claims no other job, and keeps the lease between that job's polls."""
        self.held = held
        self.name = held.lease.profile
        self.started = self.claimed_at = time.monotonic()
        self.attempts: dict[int, Attempt] = {}
        self.suspects: set[Attempt] = set()
        """Those of its attempts that run alone."""
        self.claiming = 0
        """How many jobs the claim under way may bring."""
        self.may_have_work = True
        self.obstacle: Obstacle | None = None
        """What its last claim found in the way of the `only` job."""
        self.suspect_next = False
        """Its next job was often cut short, and is claimed only to run alone."""
        self._traced_next = False
        """Its next job is to be traced, and is claimed once the others have ended."""
        self.has_browser_slot = False
        """It may have a browser."""
        self.giving_way: str | None = None
        """Why it claims no more. The scheduler may take this back until the runner is closing."""
        self.closing = False
        self.priority = 0
        self.protected = False
        """It waited long for this turn, so priority does not cut it short."""
        self._scheduler = scheduler
        self._only = only
        locks = Locks(held.writer, held.settle_until - held.lease.now())
        self.readiness = Readiness(
            held,
            worker_context.registry,
            locks,
            self._restart_unsubmitted,
            self._on_browser_death,
            lambda: scheduler.take_browser_slot(self),
        )
        balance = BalanceReader(self.readiness, worker_context.registry)
        flows = {name for name, spec in worker_context.registry.tasks.items() if spec.flags.flow}
        self._places = Places(held, flows, self._may_wait_for_place, self._look_for_work)
        self._lease_context = LeaseContext(
            locks, self.readiness, worker_context, balance, self._places
        )
        self._prices = worker_context.prices
        self._check_egress = only is None and gate.egress_check_at(held.profile) is not None
        self._stopping: Interruption | None = None
        self._idle_since = self.started
        self._worked = False
        self._polled = False
        """Its last claim went to submitted jobs, and none of them has had a result to collect."""
        self._unproven = worker_context.unproven
        self._unfinished: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        held.validity.on_end(self._on_loss)

    @property
    def busy(self) -> int:
        return len(self.attempts) + self.claiming

    @property
    def pinned(self) -> bool:
        kept = any(attempt.run.options.keep_page for attempt in self.attempts.values())
        return kept or self._has_agents_tab

    @property
    def _has_agents_tab(self) -> bool:
        return any(attempt.run.is_agents_tab for attempt in self.attempts.values())

    @property
    def free_slots(self) -> int:
        """How many jobs it would claim now."""
        if not self.may_have_work or self.claiming or self.closing or self._check_egress:
            return 0
        if self._only is not None:
            return 0 if self.attempts or self.giving_way or self._stopping else 1
        # An agent may keep its tab for hours, and the profile must not stand still until then.
        leaving = (self.giving_way or self.held.browser.worn) and not self._has_agents_tab
        if leaving or self._stopping:
            return 0
        if self.readiness.trace or (self._traced_next and self.attempts):
            return 0
        return self.held.profile.tabs - len(self.attempts)

    def claim(
        self,
        count: int,
        tasks: Mapping[str, TaskFlags],
        *,
        alone: bool = False,
        unpaid: frozenset[tuple[str, str]] = frozenset(),
        takes: Callable[[str, str], bool] | None = None,
    ) -> None:
        self.claiming, self.may_have_work, self.claimed_at = count, False, time.monotonic()
        # Or a whole backlog is paid for before anyone sees that `collect` is broken. Only every
        # other time, so that polls for slow results leave room for new work.
        unproven = () if self._polled else frozenset(self._unproven)
        want = claims.ClaimRequest(
            count,
            tasks,
            self.held.revision,
            alone,
            not self.attempts,
            self._only,
            browser=self.has_browser_slot,
            # New work would only join the queue for the lock.
            polls_first=tasks if self._lease_context.locks.is_congested else unproven,
            prices=self._prices,
            unpaid=unpaid,
            ahead=self._scheduler.has_time_to_spare(),
            takes=takes,
        )
        self.held.writer.submit(claims.claim, want).add_done_callback(self._on_answer)

    def take(self, offer: claims.ClaimResult, asked: int) -> None:
        """Start the jobs that a claim has brought."""
        self.suspect_next, self._traced_next = offer.suspect_next, offer.traced_next
        self.obstacle = offer.obstacle
        if offer.profile is not None:
            self.held.profile = offer.profile
        self._polled = any(claimed.intent_at is not None for claimed in offer.jobs)
        for claimed in offer.jobs:
            self._start(claimed)
        if not offer.jobs and self.held.egress_is_due:
            self._check_egress = True
            self._changed.set()
        elif offer.contended or offer.suspect_next or offer.traced_next or len(offer.jobs) == asked:
            self.may_have_work = True
            if self.free_slots:
                self._scheduler.wants_claims()
        else:
            self._scheduler.ran_out_of_work(self)
        self._wake_if_idle()

    def observe(self, profile: ProfileState) -> None:
        """Take in a scan's view, which may be older than our own claim or check of the proxy."""
        own = self.held.profile
        if profile.secrets_revision < own.secrets_revision:
            return
        if profile.token == own.token and profile.route_checked_at >= own.route_checked_at:
            self.held.profile = profile
            self._wake_if_idle()

    def give_way(self, why: str | None) -> None:
        if why != self.giving_way:
            self.giving_way = why
            self._wake_if_idle()

    def stop(self, why: str) -> None:
        """Claim no more, and end agents' tabs and the flows that have not begun to submit."""
        self._stopping = Interruption(why)
        for attempt in self.attempts.values():
            run = attempt.run
            free_tab = run.is_agents_tab and not run.locks.held_by(run.id)
            if free_tab or (run.spec.flags.flow and not run.has_intent):
                attempt.interrupt(self._stopping)
        self._changed.set()

    def hurry(self, *, force: bool) -> None:
        """Interrupt the rest. Unless forced, spare a held lock, a kept page and a last try."""
        assert self._stopping
        self.readiness.stop_asking(self._stopping.why)
        for attempt in self.attempts.values():
            run = attempt.run
            spared = self._lease_context.locks.held_by(run.id) or run.options.keep_page
            if force or not (spared or (run.begun and run.spec.flags.once)):
                attempt.interrupt(self._stopping, force=force)

    async def run(self) -> None:
        why = "an error"
        try:
            with contextlib.suppress(LeaseLost):
                why = await self.serve()
        finally:
            await self.held.release(why)

    async def serve(self) -> str:
        """Work until there is a reason to leave, and return it. The lease is not released."""
        try:
            return await self._until_leaving()
        finally:
            self.closing = True
            await self.readiness.stop()
            if not self.held.validity.holds:
                await self.held.browser.close()
            if self._unfinished:
                await asyncio.wait(self._unfinished, timeout=_TIME_TO_STOP)

    async def _until_leaving(self) -> str:
        while True:
            self._changed.clear()
            self.held.validity.ensure()
            if self._check_egress and not self._stopping:
                await self.held.check_egress()
                self._check_egress = False
                self._look_for_work()
            signing_in = self.readiness.asking and not self._stopping
            if not (self.busy or signing_in) and (why := self._reason_to_leave()):
                return why
            linger = self._time_to_linger()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(linger if linger > 0 else delays.LINGER):
                    await self._changed.wait()

    def _time_to_linger(self) -> float:
        return max(self._idle_since + delays.LINGER, self._places.stay_until) - time.monotonic()

    def _reason_to_leave(self) -> str | None:
        profile, now = self.held.profile, self.held.lease.now()
        if self._stopping:
            return self._stopping.why
        if self._only is not None:
            return self.giving_way
        if block := gate.check(profile, "", now, submitted=True):
            return block.cause
        if profile.revision != self.held.revision:
            return "its settings changed"
        if profile.retry_at > now:
            return "it is backing off"
        if profile.wanted_by_other(profile.holder, now):
            return "another process asked for the account"
        if self.held.browser.worn:
            return "its browser is due to be recycled"
        lingered = not self._worked or self._time_to_linger() <= 0
        return self.giving_way or (
            "it has no work" if lingered and not self.may_have_work else None
        )

    def _on_answer(self, answer: asyncio.Future[claims.ClaimResult]) -> None:
        asked, self.claiming = self.claiming, 0
        if error := answer.exception():
            self.held.validity.end(f"its claim failed: {error}")
        elif self.held.validity.holds:
            self.take(answer.result(), asked)

    def _start(self, claimed: Claimed) -> None:
        taken = {attempt.run.slot for attempt in self.attempts.values()}
        slot = next(number for number in itertools.count() if number not in taken)
        attempt = self.attempts[claimed.id] = Attempt(
            self._lease_context, claimed, slot, self._on_free
        )
        if claimed.interruptions >= limits.INTERRUPTIONS_IN_COMPANY:
            log.warning(
                "Job %d was cut short %d times, and runs alone.", claimed.id, claimed.interruptions
            )
            self.suspects.add(attempt)
        self._worked = True
        self._unfinished.add(attempt.task)
        attempt.task.add_done_callback(self._unfinished.discard)
        if self._stopping:
            attempt.interrupt(self._stopping)

    def _on_free(self, attempt: Attempt) -> None:
        run = attempt.run
        if self.attempts.get(run.id) is attempt:
            del self.attempts[run.id]
        self.suspects.discard(attempt)
        self.may_have_work = True
        self._polled &= run.phase is not Phase.COLLECT
        self._idle_since = time.monotonic()
        if not attempt.succeeded:
            # It may now sleep until a time that the scheduler has yet to hear of.
            attempt.task.add_done_callback(lambda _: self._scheduler.look_again())
        if not self.free_slots:
            self._wake_if_idle()
        self._places.look_again()
        self._scheduler.wants_claims()

    def _look_for_work(self) -> None:
        self.may_have_work = True
        self._scheduler.wants_claims()

    def _may_wait_for_place(self) -> bool:
        """A job that waits must hold up no other work, and least of all the poll that it awaits."""
        stalled = self.giving_way or self.held.browser.worn or self._traced_next
        return not stalled and self._scheduler.has_time_to_spare()

    def _wake_if_idle(self) -> None:
        if not self.busy:
            self._changed.set()

    def _restart_unsubmitted(self, why: str) -> None:
        # Their forms were filled in under the old login, or would go to a site that is down.
        for attempt in self.attempts.values():
            run = attempt.run
            if run.spec.flags.flow and run.browser is not None and not run.has_intent:
                attempt.interrupt(Interruption(why))

    def _on_browser_death(self, browser: Browser) -> None:
        for attempt in self.attempts.values():
            if attempt.run.browser is browser:
                attempt.interrupt(Interruption("its browser died", crash=True), force=True)

    def _on_loss(self) -> None:
        for attempt in self.attempts.values():
            attempt.interrupt(Interruption("the lease was lost", crash=True), force=True)
        self._changed.set()
