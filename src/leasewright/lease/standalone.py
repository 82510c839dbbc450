"""One lease outside a queue worker: for a person, an operator's command or someone's script."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable

from leasewright.backend import Backend
from leasewright.errors import LeaseLost, StorageError, TimedOut
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.giving_up import raise_if_given_up
from leasewright.lease.holder import DEFAULT_TTL, LeaseHolder, default_name
from leasewright.model import gate, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.values import one_line, spell_time
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import leases
from leasewright.store.profiles import profile_states

log = logging.getLogger("leasewright.client")

_ASK_EVERY = 0.1
# A worker gives way soon, but a script does not. After this long, one more holder is asked too.
_PATIENCE = 3.0


@contextlib.asynccontextmanager
async def hold(
    backend: Backend,
    route: str,
    purpose: str,
    *,
    gated: bool,
    timeout: float | None,
    region: str | None = None,
    headless: bool = True,
    ttl: float = DEFAULT_TTL,
    attended: bool = False,
    on_wait: Callable[[str], None] | None = None,
    refuse: Callable[[Tx], None] | None = None,
) -> AsyncIterator[ActiveLease]:
    """Wait for a profile on the route. Its present holder is asked to give way.

    With `gated`, only a profile that passes the gate will do, and a submission that may still be on
    the wire gets its time to land. If the lease is lost, the body is cancelled and `LeaseLost` is
    raised in its place. `on_wait` is told why there is a wait, and again when the reason changes.
    `refuse` is called before each try, and ends the wait by raising.
    """
    name = f"{purpose} on {default_name()}"
    async with LeaseHolder(backend, name, ttl=ttl, headless=headless, attended=attended) as holder:
        wait = _Wait(holder, route, (region or "").casefold(), gated, timeout, on_wait, refuse)
        held = await wait.lease()
        body = asyncio.current_task()
        assert body is not None
        inside = True
        cut_short = False

        def on_loss() -> None:
            nonlocal cut_short
            if inside:
                cut_short = True
                body.cancel()

        held.validity.on_end(on_loss)
        try:
            held.validity.ensure()
            yield held
            held.validity.ensure()
        except (Exception, asyncio.CancelledError, LeaseLost):
            if held.validity.holds or (cut_short and body.uncancel() > 0):
                raise
            raise held.validity.error() from None
        finally:
            inside = False
            await held.release(f"{purpose} ended")


class _Wait:
    def __init__(
        self,
        holder: LeaseHolder,
        route: str,
        region: str,
        gated: bool,
        timeout: float | None,
        on_wait: Callable[[str], None] | None,
        refuse: Callable[[Tx], None] | None,
    ) -> None:
        self._holder = holder
        self._db = holder.backend.db
        self._route = route
        self._region = region
        self._gated = gated
        self._timeout = math.inf if timeout is None else timeout
        self._started = time.monotonic()
        self._on_wait = on_wait
        self._refuse = refuse
        self._told: str | None = None

    async def lease(self) -> ActiveLease:
        async with contextlib.AsyncExitStack() as undo:
            try:
                held = await self._take_turn()
                undo.push_async_callback(held.release, "its wait was given up")
            finally:
                with contextlib.suppress(StorageError):
                    await asyncio.to_thread(self._db.write, leases.withdraw, self._holder.holder_id)
            if self._gated:
                await self._settle(held)
            raise_if_given_up()
            undo.pop_all()
        return held

    @property
    def _waited(self) -> float:
        return time.monotonic() - self._started

    def _timed_out(self, why: str) -> TimedOut:
        return TimedOut(f"No lease within {self._timeout:g} s: {why}")

    def _tell(self, why: str, *, blocked: bool = False) -> None:
        if why != self._told:
            self._told = why
            if self._on_wait:
                self._on_wait(why)
            elif blocked:
                # Unlike a wait for a turn, this one may not end until a person acts.
                log.warning("Waiting for a lease: %s", one_line(why))

    async def _take_turn(self) -> ActiveLease:
        while True:
            raise_if_given_up()
            now, profiles = await asyncio.to_thread(self._db.read, self._read)
            if held := await self._try_each(profiles, now):
                return held
            if self._waited >= self._timeout:
                now, profiles = await asyncio.to_thread(self._db.read, self._read)
                raise self._timed_out(self._why(profiles, now))
            self._tell(self._why(profiles, now), blocked=bool(self._block(profiles, now)))
            await asyncio.sleep(_ASK_EVERY)

    async def _settle(self, held: ActiveLease) -> None:
        left = held.settle_until - held.lease.now()
        if left <= 0:
            return
        why = (
            f"a request of account {held.lease.account} may still be on its way to the "
            f"site until {spell_time(held.settle_until)}."
        )
        if self._waited + left > self._timeout:
            raise self._timed_out(why)
        self._tell(why)
        await asyncio.sleep(left)

    def _read(self, tx: Tx) -> tuple[float, list[ProfileState]]:
        profiles = profile_states.serving(tx, [self._route])
        kind, name = routes.split_route(self._route)
        if not profiles and kind != routes.TAG:
            raise (
                profile_states.no_profile if kind == routes.PROFILE else profile_states.no_account
            )(name)
        if self._refuse:
            self._refuse(tx)
        return tx.now, profiles

    def _admit(self, profile: ProfileState, now: float) -> bool:
        return not self._gated or gate.worth_leasing(
            profile, self._region, now, self._holder.started_at, routes.is_submitted(self._route)
        )

    async def _try_each(self, profiles: list[ProfileState], now: float) -> ActiveLease | None:
        me = self._holder.holder_id.id
        fitting = [p for p in profiles if self._admit(p, now) and not p.wanted_by_other(me, now)]
        fitting.sort(key=lambda p: (p.leased(now), p.wanted_by != me, p.served_at, p.name))
        may_ask = 1 + self._waited // _PATIENCE
        for profile in fitting:
            held = await self._try(profile.name)
            if held and await self._passes(held):
                return held
            may_ask -= profile.leased(now)
            if not may_ask:
                break
        return None

    async def _try(self, profile: str) -> ActiveLease | None:
        asking = asyncio.create_task(self._holder.try_acquire(profile, self._admit, queue=True))
        try:
            return await asyncio.shield(asking)
        except asyncio.CancelledError:
            # The transaction goes on, and a lease that nobody releases would count as lost.
            with contextlib.suppress(StorageError):
                if held := await asking:
                    await held.release("its wait was given up")
            raise

    async def _passes(self, held: ActiveLease) -> bool:
        passes = False
        try:
            if self._gated:
                await held.check_egress()
            now, submitted = held.lease.now(), routes.is_submitted(self._route)
            passes = not (self._gated and gate.check(held.profile, self._region, now, submitted))
        finally:
            if not passes:
                await held.release("the gate is shut")
        return passes

    def _block(self, profiles: list[ProfileState], now: float) -> gate.Block | None:
        if profiles and not self._gated:
            return None
        return gate.check_any(self._route, routes.lane("", self._region), profiles, now)

    def _why(self, profiles: list[ProfileState], now: float) -> str:
        if block := self._block(profiles, now):
            return str(block)
        for profile in profiles:
            if profile.leased(now):
                return f"account {profile.account} is held by {profile.holder_name}."
        return "another process is ahead in the queue for the account."


def hold_profile(
    backend: Backend,
    name: str,
    purpose: str,
    timeout: float | None,
    *,
    headless: bool = True,
    gated: bool = False,
    on_wait: Callable[[str], None] | None = None,
    refuse: Callable[[Tx], None] | None = None,
) -> contextlib.AbstractAsyncContextManager[ActiveLease]:
    """Unless `gated`, it is for a person or an operator, whom the gate does not stop."""
    route = routes.route(routes.PROFILE, name)
    return hold(
        backend,
        route,
        purpose,
        gated=gated,
        timeout=timeout,
        headless=headless,
        on_wait=on_wait,
        refuse=refuse,
    )
