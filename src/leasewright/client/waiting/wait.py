"""The client's waits. They log what holds them up, and show progress where a person looks on."""

from __future__ import annotations

import asyncio
import logging
import sys
import time
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from leasewright.client import notebook
from leasewright.client.connection import Patience
from leasewright.client.waiting.watches import Standing, Watch
from leasewright.errors import Conflict, TimedOut
from leasewright.model.values import one_line
from leasewright.store.leases import workers
from leasewright.store.views.explain import START_A_WORKER
from leasewright.store.views.hold_ups import HoldUp

if TYPE_CHECKING:
    from leasewright.client.waiting.display import Draw

log = logging.getLogger("leasewright.client")

# A short wait says nothing, and a worker that has just been started has time to be heard.
_QUIET = 1.0
_DRAW_EVERY = 0.25
# A hold-up that has been gone for this long is news when it comes back.
_FORGET_AFTER = 10.0
# Tasks that are defined in cells have no file to give to the command.
_OR_IN_A_CELL = ", or in a cell: await Worker(app).run(drain=True)"


def wait(watch: Watch, timeout: float | None) -> None:
    brief_until = time.monotonic() + _QUIET
    with closing(_Wait(watch, timeout)) as waiting:
        while True:
            pause = waiting.look()
            waiting.tell()
            if pause is None:
                return
            if time.monotonic() >= brief_until:
                _refuse_to_stall(watch)
            time.sleep(pause)


def _refuse_to_stall(watch: Watch) -> None:
    """A worker on this thread's event loop stands still for as long as the wait blocks."""
    if asyncio._get_running_loop() is None:
        return
    from leasewright.worker.worker import on_this_thread

    if (here := on_this_thread()) and (
        on_this_thread(leasing=True)
        or all(each.name in here for each in watch.db.read(workers.listed))
    ):
        raise Conflict(
            f"Worker {here[0]} is on this event loop, and cannot work while this call blocks. "
            "The jobs go on. Await the same method of an AsyncClient."
        )


async def wait_async(watch: Watch, timeout: float | None) -> None:
    with closing(_Wait(watch, timeout)) as waiting:
        while True:
            pause = await asyncio.to_thread(waiting.look)
            waiting.tell()
            if pause is None:
                return
            await asyncio.sleep(pause)


class _Wait:
    """Only `tell` writes, so a `look` that outlives a cancelled wait leaves nothing on screen."""

    def __init__(self, watch: Watch, timeout: float | None) -> None:
        self._watch, self._patience = watch, Patience(timeout)
        self._speak_at = time.monotonic() + _QUIET
        self._seen_at: dict[str, float] = {}
        self._hold_ups: list[HoldUp] = []
        self._standing: Standing | None = None
        self._notebook = notebook.is_kernel()
        self._shows = self._notebook or _at_terminal()
        self._screen = ExitStack()
        self._draw: Draw | None = None

    def look(self) -> float | None:
        """How long to pause, or None once the wait is over."""
        watch, self._standing = self._watch, None
        if not watch.look():
            # It also ends for jobs that are left to a person, which its caller may not expect.
            self._hold_ups = watch.hold_ups(fresh=True)
            return None
        if time.monotonic() >= self._speak_at:
            self._hold_ups = watch.hold_ups()
            self._standing = watch.standing() if self._shows else None
            self._speak_at = time.monotonic() + _DRAW_EVERY
        try:
            return self._patience.pause(watch.summary())
        except TimedOut as error:
            causes = (each.message for each in watch.hold_ups(fresh=True))
            more = [one_line(each) for each in causes if each not in str(error)]
            raise TimedOut(" ".join([one_line(error), *more])) from None

    def tell(self) -> None:
        now = time.monotonic()
        for kind, message in self._hold_ups:
            if kind not in self._seen_at:
                in_cell = self._notebook and message.endswith(START_A_WORKER)
                log.warning("%s", one_line(message) + _OR_IN_A_CELL * in_cell)
            self._seen_at[kind] = now
        self._seen_at = {k: at for k, at in self._seen_at.items() if now - at < _FORGET_AFTER}
        if self._standing:
            from leasewright.client.waiting import display

            # Another wait may have the screen for now.
            self._draw = self._draw or self._screen.enter_context(display.if_free(self._notebook))
            if self._draw:
                self._draw(display.progress(self._standing))
            else:
                self._screen.close()

    def close(self) -> None:
        self._screen.close()


def _at_terminal() -> bool:
    # A program may have no standard error, or have closed it.
    with suppress(AttributeError, ValueError):
        return sys.stderr.isatty()
    return False
