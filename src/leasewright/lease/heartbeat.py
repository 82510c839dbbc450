"""Renews leases from a thread of its own, so that a job that blocks the event loop loses none."""

import asyncio
import contextlib
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from leasewright.browser.chromium.watchdog import Watchdog, kill_browser
from leasewright.errors import LeaseLost, LeasewrightError, StorageError
from leasewright.model.profile_state import Lease
from leasewright.store.db import stalls
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import leases, renewal_notes

log = logging.getLogger("leasewright.lease")

SHORTEST_TTL = 1.0
STUCK_AFTER = 120.0

_Renewed = tuple[float, set[tuple[str, int]]]


def run_past_breakpoints() -> None:
    """The debuggers of VS Code and PyCharm stop every thread but those with these marks."""
    vars(threading.current_thread()).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)


@dataclass(frozen=True)
class Timing:
    """Each is counted from before a renewal is sent: renew < trust < kill < ttl."""

    ttl: float

    @property
    def renew(self) -> float:
        return min(self.ttl / 6, 5.0)

    @property
    def validity(self) -> float:
        return self.ttl * 0.75

    @property
    def kill(self) -> float:
        return self.ttl * 0.8


class LeaseValidity:
    """This process's belief that it holds a lease. Once ended, it never comes back."""

    def __init__(self, lease: Lease, deadline: float) -> None:
        self.lease = lease
        self.guard = secrets.token_hex(8)
        self.deadline = deadline
        self.ended: str | None = None
        self._listeners: list[Callable[[], object]] = []
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_soon(self._watch)

    @property
    def holds(self) -> bool:
        if self.ended is None and time.monotonic() >= self.deadline:
            self.end("it could not be renewed in time")
        return self.ended is None

    def ensure(self) -> None:
        if not self.holds:
            raise self.error()

    def error(self) -> LeaseLost:
        return LeaseLost(f"The lease on account {self.lease.account} was lost: {self.ended}.")

    def on_end(self, listener: Callable[[], object]) -> None:
        """Call this on the event loop when the lease is lost."""
        self._listeners.append(listener)

    def end(self, why: str) -> None:
        """Any thread may call this."""
        if self.ended is None:
            self.ended = why
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._tell)

    def forget(self) -> None:
        self._listeners.clear()
        self._timer.cancel()
        self.ended = self.ended or "it was released"

    def _watch(self) -> None:
        # The heartbeat may hang on a silent network, so the deadline needs a timer too.
        if self.holds:
            self._timer = self._loop.call_later(self.deadline - time.monotonic(), self._watch)

    def _tell(self) -> None:
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener()


class Heartbeat:
    def __init__(
        self, db: Database, holder_id: leases.HolderId, watchdog: Watchdog, attended: bool = False
    ) -> None:
        self._attended = attended
        self.timing = Timing(holder_id.ttl)
        self._db = db
        self._asker = holder_id
        self._watchdog = watchdog
        self._loop = asyncio.get_running_loop()
        self._loop_turned = time.monotonic()
        self._validities: set[LeaseValidity] = set()
        self.driver_guard = secrets.token_hex(8)
        """Marks this holder's Playwright drivers."""
        self._sending_from_driver: set[LeaseValidity] = set()
        self._drivers_die_at = math.inf
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._failing = False

    def start(self) -> None:
        # Two threads: the one that renews may be waiting for the database.
        for name, work in (("heartbeat", self._renew), ("supervisor", self._supervise)):
            threading.Thread(
                target=self._repeat, args=[work], name=f"leasewright-{name}", daemon=True
            ).start()

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()

    def add(self, lease: Lease, asked_at: float) -> LeaseValidity:
        validity = LeaseValidity(lease, asked_at + self.timing.validity)
        with self._lock:
            self._watchdog.arm(validity.guard, asked_at + self.timing.kill)
            self._validities.add(validity)
        return validity

    def remove(self, validity: LeaseValidity) -> None:
        """Call this once the lease's browser is gone."""
        validity.forget()
        with self._lock:
            self._validities.discard(validity)
            self._watchdog.disarm(validity.guard)

    def guard_drivers(self, validity: LeaseValidity, sending: bool) -> None:
        """While a lease sends with no browser to kill, its deadline holds for the drivers.

        A worker that froze just before a request would otherwise send it on waking.
        """
        with self._lock:
            if sending:
                self._sending_from_driver.add(validity)
            else:
                self._sending_from_driver.discard(validity)
            self._arm_drivers()

    def _arm_drivers(self) -> None:
        first = min((each.deadline for each in self._sending_from_driver), default=math.inf)
        deadline = first + self.timing.kill - self.timing.validity
        if deadline == self._drivers_die_at:
            return
        # A deadline that has passed cannot be moved, and would kill the next driver too.
        if deadline == math.inf or self._drivers_die_at <= time.monotonic():
            self._watchdog.disarm(self.driver_guard)
        if deadline != math.inf:
            self._watchdog.arm(self.driver_guard, deadline)
        self._drivers_die_at = deadline

    def _repeat(self, work: Callable[[], None]) -> None:
        run_past_breakpoints()
        while not self._stopped.is_set():
            try:
                work()
            except Exception:
                # Were the thread to end, this process would go on taking leases and losing them.
                log.exception("The heartbeat missed a beat")
            self._stopped.wait(self.timing.renew)

    def _renew(self) -> None:
        self._extend(self._db.write, lambda tx, held: leases.renew(tx, self._asker, held))

    def _extend(
        self,
        transact: Callable[[Callable[[Tx], _Renewed]], _Renewed],
        renew: Callable[[Tx, list[Lease]], set[tuple[str, int]]],
    ) -> None:
        if time.monotonic() - self._loop_turned > STUCK_AFTER and not self._attended:
            self._end_all(f"the event loop has been stuck for {STUCK_AFTER:g} s")
            return
        with self._lock:
            validities = [validity for validity in self._validities if validity.holds]
        held = [validity.lease for validity in validities]
        try:
            sent, renewed = transact(lambda tx: (tx.asked_at, renew(tx, held)))
        except StorageError as error:
            if not self._failing and not self._stopped.is_set():
                log.warning("Cannot renew leases. %s", error)
            self._failing = True
            return
        self._failing = False
        with self._lock:
            for validity in self._validities.intersection(validities):
                if (validity.lease.account, validity.lease.token) not in renewed:
                    validity.end("it expired")
                    self._watchdog.arm(validity.guard, 0)
                elif validity.holds and sent + self.timing.validity > validity.deadline:
                    self._watchdog.arm(validity.guard, sent + self.timing.kill)
                    # Asked again: if we froze just now, the watchdog has already acted.
                    if validity.holds:
                        validity.deadline = sent + self.timing.validity
            self._arm_drivers()

    def _supervise(self) -> None:
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._note_turn)
        if not self._watchdog.alive and not self._stopped.is_set():
            self._end_all("its watchdog died")
            with self._lock:
                try:
                    if not self._stopped.is_set():
                        self._watchdog.start()
                except LeasewrightError as error:
                    log.error("%s", error)
        self._watchdog.pulse(time.monotonic() + self.timing.kill)
        if self._db.path and stalls.current() > self.timing.renew / 2:
            id, _, ttl = self._asker
            self._extend(self._db.read, lambda tx, held: renewal_notes.leave(tx, id, ttl, held))

    def _note_turn(self) -> None:
        self._loop_turned = time.monotonic()

    def _end_all(self, why: str) -> None:
        with self._lock:
            validities = [validity for validity in self._validities if validity.ended is None]
        for validity in validities:
            validity.end(why)
        for validity in validities:
            kill_browser(validity.guard)
        if not self._sending_from_driver.isdisjoint(validities):
            kill_browser(self.driver_guard)
