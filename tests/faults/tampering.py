"""Changes to a worker process, chosen by name in its TAMPER variable."""

import asyncio
import contextlib
import os
import signal
import threading
from pathlib import Path

from leasewright import Worker
from leasewright.browser.chromium.watchdog import Watchdog
from leasewright.lease import browserless, drivers, heartbeat, profile_browser
from leasewright.model import funds, limits
from leasewright.store.db.database import Database
from leasewright.store.money import charges
from leasewright.store.runs import runs
from leasewright.worker.execution.locks import LockHold, Locks


def apply(names):
    signal.signal(signal.SIGUSR1, _log_what_is_awaited)
    for name in names:
        globals()[name]()


def _log_what_is_awaited(*_):
    for task in asyncio.all_tasks():
        places, step = [], task.get_coro()
        while frame := getattr(step, "cr_frame", None):
            places.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")
            step = step.cr_await
        print("awaiting", " > ".join(places), flush=True)
    print("end of tasks", flush=True)


def park():
    """Hold each job for ever at the boundary that its profile is named after."""

    async def checkpoint(boundary, run):
        if boundary == run.held.lease.profile:
            Path(f"parked-{boundary}").touch()
            await asyncio.Event().wait()

    _at_each_boundary(checkpoint)


def die_once():
    """Kill the first worker in which a job reaches the boundary that its batch is named after."""

    async def checkpoint(boundary, run):
        if boundary == run.job.batch:
            with contextlib.suppress(FileExistsError):
                Path(os.environ["DEATHS"], f"died-{boundary}").touch(exist_ok=False)
                signal.raise_signal(signal.SIGKILL)

    _at_each_boundary(checkpoint)


def _at_each_boundary(checkpoint):
    run = Worker.run

    async def run_with_checkpoint(self, **options):
        self._checkpoint = checkpoint
        await run(self, **options)

    Worker.run = run_with_checkpoint


def freeze_in_transaction():
    """Stop the process once, with the intent written and not committed."""
    store_intent = runs.store_intent

    def store_and_freeze(*args):
        refusal = store_intent(*args)
        runs.store_intent = store_intent
        Path("frozen").touch()
        signal.raise_signal(signal.SIGSTOP)
        return refusal

    runs.store_intent = store_and_freeze


def freeze_before_request():
    """Stop the process once, when a poll has found its lease good and is about to send.

    On waking, the request races the worker's own clean-up, which would cut it off. Here it wins.
    """
    guarded, write, writing = browserless.Browserless._send, Database.write, threading.RLock()
    end, late = browserless.Browserless._end, []

    def write_in_turn(*args, **options):
        with writing:
            return write(*args, **options)

    async def send_late(self, send):
        def freeze_and_send():
            if late:
                return send()
            # Not inside a transaction, for which the watchdog would kill it.
            with writing:
                Path("frozen").touch()
                signal.raise_signal(signal.SIGSTOP)
            late.append(asyncio.ensure_future(send()))
            return asyncio.shield(late[0])

        return await guarded(self, freeze_and_send)

    async def end_after_it(self):
        await asyncio.gather(*late, return_exceptions=True)
        await end(self)

    browserless.Browserless._send, Database.write = send_late, write_in_turn
    browserless.Browserless._end = end_after_it


def soon_stuck():
    heartbeat.STUCK_AFTER = 2.0


def soon_poisonous():
    limits.INTERRUPTIONS, limits.INTERRUPTIONS_IN_COMPANY = 3, 1


def soon_worn():
    profile_browser.TABS_PER_BROWSER = 2
    drivers.TABS_PER_DRIVER = 4


def no_watchdog():
    Watchdog.arm = lambda self, guard, deadline: None


def no_recover():
    """The chaos run's flow then guesses that a job in doubt was not submitted."""


def no_budget():
    funds._over_budget = lambda purse, need: None


def no_refund():
    charges.correct = lambda *_: None


def no_lock():
    Locks.hold = lambda self, name, job: contextlib.nullcontext(LockHold())
