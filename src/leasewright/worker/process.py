"""Runs a worker that has its process to itself: it owns the signals, the loop and the exit."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Literal

from leasewright.model.records import State
from leasewright.model.values import count
from leasewright.system import console
from leasewright.worker.containment.scope import GRACE
from leasewright.worker.reloading import Reloader
from leasewright.worker.worker import Worker

log = logging.getLogger("leasewright.worker")

# A job's objects refer to each other, and become old if a collection meets the job running. By
# default the old ones are looked at once in thousands of jobs. Python still waits with the oldest
# until they have grown by a quarter, so the cost stays in proportion.
_COLLECT_AFTER = (10_000, 0, 0)


def run(
    worker: Worker, drain: bool, reloader: Reloader | None = None
) -> Literal["signal", "reload"] | None:
    """What ended it, unless it was drained."""
    signals = 0
    asked = False

    def stop_as_asked() -> None:
        nonlocal asked
        if not signals and not work.done():
            asked = True
            log.info("Restarting on the new code, after any submit that has started.")
            worker.stop()

    def stop_by_signal(number: int) -> None:
        # It may have been stopped once already, and a second stop would cut a submit short.
        if number > 1 or not asked:
            worker.stop()
        _announce_stop(number)

    def ask_to_stop(*_: object) -> None:
        # At once, since a job may be blocking the loop.
        worker._preemption.hurry(force=False)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop_as_asked)

    def leave() -> None:
        if reloader and asked and not signals:
            reloader.restart()
        os._exit(0)

    def on_signal(*_: object) -> None:
        # Not a handler of the loop's, since a job may be blocking that.
        nonlocal signals
        signals += 1
        worker._preemption.hurry(force=signals > 1)
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop_by_signal, signals)

    worker._starts_driver |= not drain
    gc.set_threshold(*_COLLECT_AFTER)
    with asyncio.Runner(loop_factory=console.LOOP_FACTORY) as runner:
        loop = runner.get_loop()
        console.wake_on_stop_signals(loop)
        for number in console.STOP_SIGNALS:
            signal.signal(number, on_signal)
        work = loop.create_task(worker.run(drain=drain))
        with contextlib.ExitStack() as stack:
            if reloader:
                stack.enter_context(reloader.watching(lambda: signals > 0, ask_to_stop))
            see_through(work)
        # Closing the loop waits for every task, and exiting for every thread.
        exit_timer = exit_soon(leave)
    if not signals:
        exit_timer.cancel()
    return "signal" if signals else "reload" if asked else None


def see_through(work: asyncio.Task[None]) -> None:
    """Run its event loop until it is done, whatever a job does to that loop."""
    loop = work.get_loop()
    work.add_done_callback(lambda _: loop.stop())
    while not work.done():
        with contextlib.suppress(SystemExit):
            loop.run_forever()
        if not work.done():
            log.warning("A job tried to stop the event loop. The worker goes on.")
    work.result()


def tally(worker: Worker) -> str:
    """How the jobs that it finished have ended."""
    succeeded, failed = (worker._endings[state] for state in (State.SUCCEEDED, State.FAILED))
    see = " See them with: leasewright job list --state failed." if failed else ""
    return f"{count(succeeded, 'job')} succeeded and {failed:,} failed.{see}"


def _announce_stop(signals: int) -> None:
    if signals == 1:
        log.info("Stopping after any submit that has started. Press Ctrl-C again to force it.")
    elif signals == 2:
        log.warning("Stopping now. A submit that is cut short leaves its job in doubt.")


def exit_soon(leave: Callable[[], None] = lambda: os._exit(0)) -> threading.Timer:
    def give_up() -> None:
        log.warning("A job left a thread, task or process running. The worker exits without it.")
        sys.stdout.flush()
        leave()

    timer = threading.Timer(GRACE, give_up)
    timer.daemon = True
    timer.start()
    return timer
