"""Renews leases from a thread of its own, so that a job that blocks the event loop loses none."""

import asyncio
import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from leasewright.browser.watchdog import Watchdog, kill_browser
from leasewright.errors import LeaseLost, LeasewrightError, StorageError
from leasewright.model.standing import Lease
from leasewright.store import leases
from leasewright.store.database import Database

log = logging.getLogger("leasewright.lease")

SHORTEST_TTL = 1.0
STUCK_AFTER = 120.0


@dataclass(frozen=True)
class Timing:
    """Each is counted from before a renewal is sent: renew < trust < kill < ttl."""

    ttl: float

    @property
    def renew(self) -> float:
        return min(self.ttl / 6, 5.0)

    @property
    def trust(self) -> float:
        return self.ttl * 0.75

    @property
    def kill(self) -> float:
        return self.ttl * 0.8


class Trust:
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
    def __init__(self, db: Database, asker: leases.Asker, watchdog: Watchdog) -> None:
        self.timing = Timing(asker.ttl)
        self._db = db
        self._asker = asker
        self._watchdog = watchdog
        self._loop = asyncio.get_running_loop()
        self._loop_turned = time.monotonic()
        self._trusts: set[Trust] = set()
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

    def add(self, lease: Lease, asked_at: float) -> Trust:
        trust = Trust(lease, asked_at + self.timing.trust)
        with self._lock:
            self._watchdog.arm(trust.guard, asked_at + self.timing.kill)
            self._trusts.add(trust)
        return trust

    def remove(self, trust: Trust) -> None:
        """Call this once the lease's browser is gone."""
        trust.forget()
        with self._lock:
            self._trusts.discard(trust)
            self._watchdog.disarm(trust.guard)

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            try:
                work()
            except Exception:
                # Were the thread to end, this process would go on taking leases and losing them.
                log.exception("The heartbeat missed a beat")
            self._stopped.wait(self.timing.renew)

    def _renew(self) -> None:
        sent = time.monotonic()
        if sent - self._loop_turned > STUCK_AFTER:
            self._end_all(f"the event loop has been stuck for {STUCK_AFTER:g} s")
            return
        with self._lock:
            trusts = [trust for trust in self._trusts if trust.holds]
        try:
            renewed = self._db.write(leases.renew, self._asker, [trust.lease for trust in trusts])
        except StorageError as error:
            if not self._failing and not self._stopped.is_set():
                log.warning("Cannot renew leases. %s", error)
            self._failing = True
            return
        self._failing = False
        with self._lock:
            for trust in self._trusts.intersection(trusts):
                if (trust.lease.account, trust.lease.token) not in renewed:
                    trust.end("it expired")
                    self._watchdog.arm(trust.guard, 0)
                elif trust.holds:
                    self._watchdog.arm(trust.guard, sent + self.timing.kill)
                    # Asked again: if we froze just now, the watchdog has already acted.
                    if trust.holds:
                        trust.deadline = sent + self.timing.trust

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

    def _note_turn(self) -> None:
        self._loop_turned = time.monotonic()

    def _end_all(self, why: str) -> None:
        with self._lock:
            trusts = [trust for trust in self._trusts if trust.ended is None]
        for trust in trusts:
            trust.end(why)
        for trust in trusts:
            kill_browser(trust.guard)
