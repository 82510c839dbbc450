"""A shift: one lease in a worker's hands, from its first claim to its release."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

from leasewright.errors import LeaseLost
from leasewright.lease.held import Held
from leasewright.model import gate
from leasewright.model.standing import Standing, Traits
from leasewright.model.work import Claimed
from leasewright.store import claims
from leasewright.worker import delays
from leasewright.worker.attempt import Attempt
from leasewright.worker.locks import Locks
from leasewright.worker.readiness import Readiness
from leasewright.worker.run import Account, Interruption, Kit, Run

if TYPE_CHECKING:
    from leasewright.browser.launch import Browser

# How long a job may ignore its cancellation before a lost lease is given up without it.
_TIME_TO_STOP = 10.0


class Foreman(Protocol):
    """The scheduler, as a shift sees it."""

    def wants_claims(self) -> None: ...

    def ran_dry(self, shift: Shift) -> None: ...

    def look_again(self) -> None: ...


class Shift:
    def __init__(self, held: Held, kit: Kit, foreman: Foreman) -> None:
        self.held = held
        self.name = held.lease.profile
        self.started = self.claimed_at = time.monotonic()
        self.attempts: dict[int, Attempt] = {}
        self.claiming = 0
        """How many jobs the claim under way may bring."""
        self.hungry = True
        """There may be work for it."""
        self.has_place = False
        """It may have a browser."""
        self.giving_way: str | None = None
        """Why it claims no more. The scheduler may take this back until the shift is closing."""
        self.closing = False
        self.priority = 0
        self.protected = False
        """It waited long for this turn, so priority does not cut it short."""
        self._registry = kit.registry
        self._foreman = foreman
        locks = Locks(held.writer, held.settle_until - held.lease.now())
        self.readiness = Readiness(
            held, kit.registry, locks, self._restart_unsubmitted, self._on_browser_death
        )
        self._account = Account(held, locks, self.readiness, kit.checkpoint, kit.tracing)
        self._check_route = gate.route_check_at(held.profile) is not None
        self._stopping: Interruption | None = None
        self._idle_since = self.started
        self._worked = False
        self._unfinished: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        held.trust.on_end(self._on_loss)

    @property
    def busy(self) -> int:
        return len(self.attempts) + self.claiming

    @property
    def pinned(self) -> bool:
        return any(attempt.run.options.keep_page for attempt in self.attempts.values())

    @property
    def appetite(self) -> int:
        """How many jobs it would claim now."""
        if not self.hungry or self.claiming or self.closing or self._check_route:
            return 0
        if self.giving_way or self._stopping or (self.held.browser.worn and not self.pinned):
            return 0
        return self.held.profile.tabs - len(self.attempts)

    def claim(self, count: int, tasks: Mapping[str, Traits]) -> None:
        self.claiming, self.hungry, self.claimed_at = count, False, time.monotonic()
        want = claims.Want(count, tasks, self.held.revision)
        self.held.writer.submit(claims.claim, want).add_done_callback(self._take)

    def observe(self, profile: Standing) -> None:
        """Take in a survey's view, which may be older than our own check of the route."""
        own = self.held.profile
        if profile.token == own.token and profile.route_checked_at >= own.route_checked_at:
            self.held.profile = profile
            self._wake_if_idle()

    def give_way(self, why: str | None) -> None:
        if why != self.giving_way:
            self.giving_way = why
            self._wake_if_idle()

    def stop(self, why: str) -> None:
        """Claim no more, and send back the flows that have not begun to submit."""
        self._stopping = Interruption(why)
        for attempt in self.attempts.values():
            if attempt.run.spec.traits.flow and not attempt.run.has_intent:
                attempt.interrupt(self._stopping)
        self._changed.set()

    def hurry(self, *, force: bool) -> None:
        """Interrupt the rest. Unless forced, spare a held lock and a result in a kept page."""
        assert self._stopping
        for attempt in self.attempts.values():
            run = attempt.run
            spared = self._account.locks.held_by(run.id) or run.options.keep_page
            if force or not spared:
                attempt.interrupt(self._stopping, force=force)

    async def run(self) -> None:
        why = "an error"
        try:
            with contextlib.suppress(LeaseLost):
                why = await self._serve()
        finally:
            self.closing = True
            await self.readiness.stop()
            if not self.held.trust.holds:
                await self.held.browser.close()
            if self._unfinished:
                await asyncio.wait(self._unfinished, timeout=_TIME_TO_STOP)
            await self.held.release(why)

    async def _serve(self) -> str:
        while True:
            self._changed.clear()
            self.held.trust.ensure()
            if self._check_route and not self._stopping:
                await self.held.check_route()
                self._check_route, self.hungry = False, True
                self._foreman.wants_claims()
            if not self.busy and (why := self._reason_to_leave()):
                return why
            linger = self._idle_since + delays.LINGER - time.monotonic()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(linger if linger > 0 else delays.LINGER):
                    await self._changed.wait()

    def _reason_to_leave(self) -> str | None:
        profile, now = self.held.profile, self.held.lease.now()
        if self._stopping:
            return self._stopping.why
        if block := gate.check(profile, "", now):
            return block.cause
        if profile.revision != self.held.revision:
            return "its settings changed"
        if profile.retry_at > now:
            return "it is backing off"
        if profile.wanted_by_other(profile.holder, now):
            return "another process asked for the account"
        if self.held.browser.worn:
            return "its browser is due to be recycled"
        lingered = not self._worked or time.monotonic() - self._idle_since >= delays.LINGER
        return self.giving_way or ("it has no work" if lingered and not self.hungry else None)

    def _take(self, answer: asyncio.Future[claims.Offer]) -> None:
        asked, self.claiming = self.claiming, 0
        if error := answer.exception():
            self.held.trust.end(f"its claim failed: {error}")
            return
        if not self.held.trust.holds:
            return
        offer = answer.result()
        if offer.profile is not None:
            self.held.profile = offer.profile
        for claimed in offer.jobs:
            self._start(claimed)
        check_at = gate.route_check_at(self.held.profile)
        if not offer.jobs and check_at is not None and check_at <= self.held.lease.now():
            self._check_route = True
            self._changed.set()
        elif offer.contended or len(offer.jobs) == asked:
            self.hungry = True
            if self.appetite:
                self._foreman.wants_claims()
        else:
            self._foreman.ran_dry(self)
        self._wake_if_idle()

    def _start(self, claimed: Claimed) -> None:
        taken = {attempt.run.slot for attempt in self.attempts.values()}
        slot = next(number for number in itertools.count() if number not in taken)
        run = Run(self._account, self._registry.tasks[claimed.task], claimed, slot)
        attempt = self.attempts[claimed.id] = Attempt(run, self._on_free)
        self._worked = True
        self._unfinished.add(attempt.task)
        attempt.task.add_done_callback(self._unfinished.discard)
        if self._stopping:
            attempt.interrupt(self._stopping)

    def _on_free(self, attempt: Attempt) -> None:
        run = attempt.run
        if self.attempts.get(run.id) is attempt:
            del self.attempts[run.id]
        self.hungry = True
        self._idle_since = time.monotonic()
        if not attempt.succeeded:
            # It may now sleep until a time that the scheduler has yet to hear of.
            attempt.task.add_done_callback(lambda _: self._foreman.look_again())
        if not self.appetite:
            self._wake_if_idle()
        self._foreman.wants_claims()

    def _wake_if_idle(self) -> None:
        if not self.busy:
            self._changed.set()

    def _restart_unsubmitted(self) -> None:
        # Their forms were filled in under the old login.
        for attempt in self.attempts.values():
            run = attempt.run
            if run.spec.traits.flow and run.browser is not None and not run.has_intent:
                attempt.interrupt(Interruption("the profile was signed out"))

    def _on_browser_death(self, browser: Browser) -> None:
        for attempt in self.attempts.values():
            if attempt.run.browser is browser:
                attempt.interrupt(Interruption("its browser died", crash=True), force=True)

    def _on_loss(self) -> None:
        for attempt in self.attempts.values():
            attempt.interrupt(Interruption("the lease was lost", crash=True), force=True)
        self._changed.set()
