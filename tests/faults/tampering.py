"""Changes to a worker process, chosen by name in its TAMPER variable."""

import asyncio
import contextlib
import signal
from pathlib import Path

from leasewright import NotSubmitted, Worker
from leasewright.browser.watchdog import Watchdog
from leasewright.lease import drivers, heartbeat, profile_browser
from leasewright.store import runs
from leasewright.worker.locks import Locks, Window
from tests.support.generation import Generate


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


def soon_stuck():
    heartbeat.STUCK_AFTER = 2.0


def soon_worn():
    profile_browser.TABS_PER_BROWSER = 2
    drivers.TABS_PER_DRIVER = 4


def no_watchdog():
    Watchdog.arm = lambda self, guard, deadline: None


def no_recover():
    """Guess that a job in doubt was not submitted."""

    async def recover(self):
        raise NotSubmitted

    Generate.recover = recover


def no_lock():
    Locks.hold = lambda self, name, job: contextlib.nullcontext(Window())
