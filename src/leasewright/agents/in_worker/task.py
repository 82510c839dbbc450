"""The built-in task behind an agent's tab."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from leasewright.agents.in_worker.actions import Actions
from leasewright.agents.in_worker.channel import Channel, Closed
from leasewright.agents.in_worker.terms import Order, tab_task
from leasewright.agents.permissions import Permissions
from leasewright.browser.bounded import to_the_end
from leasewright.browser.tunnel.failures import name_true_cause
from leasewright.errors import LeasewrightError, with_hint
from leasewright.model import gate
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.worker import evidence
from leasewright.worker.execution.run import JobRun
from leasewright.worker.execution.running_job import RunningJob

if TYPE_CHECKING:
    from playwright.async_api import Page

LONGEST_LIFE = 24 * 3600
_LOOK_AT_THE_GATE = 1.0
_LOOK_AT_THE_WORK = 0.05


def with_agent_tabs(registry: Registry) -> Registry:
    builtin, both = App(), copy.copy(registry)
    builtin.task(name=tab_task(), max_attempts=1, timeout=LONGEST_LIFE)(_tab)
    both.tasks = registry.tasks | registry_of(builtin).tasks
    return both


async def _tab(
    page: Page, job: Any, agent: str, port: int, idle: float, lock_timeout: float
) -> str:
    """A tab that an agent drives."""
    run = job._run
    # A browser that has been open for a while may have lost its login.
    await run.confirm_signed_in()
    try:
        channel = await Channel.dial(port, run.held.resources.backend.cipher, job.id)
    except Closed:
        return "its agent had gone"
    with contextlib.closing(channel):
        try:
            # Not among the job's arguments, which anyone who may enqueue could choose.
            folder = await channel.receive()
        except Closed:
            return "its agent went away"
        actions = Actions(job, page, channel.send, _permissions(run, **folder))
        with actions.listeners:
            return await _Orders(job, actions, channel, idle, lock_timeout).follow()


def _permissions(run: JobRun, files: str | None, private: list[str]) -> Permissions | None:
    places = [*map(Path, private), *run.held.resources.backend.own_places]
    with contextlib.suppress(LeasewrightError, OSError):
        return Permissions([], Path(files), places) if files else None
    return None


class _Ended(Exception):
    """Its text says why, in words that follow "The tab was closed because"."""


class _GateShut(_Ended):
    """The profile must not be used, so the tab does not linger."""


class _Orders:
    def __init__(
        self, job: RunningJob, actions: Actions, channel: Channel, idle: float, lock_timeout: float
    ) -> None:
        self._job, self._run = job, job._run
        self._actions = actions
        self._channel = channel
        self._idle, self._lock_timeout = idle, lock_timeout
        self._lock: str | None = None
        self._acted_at = 0.0
        self._ended = False

    async def follow(self) -> str:
        try:
            while True:
                await self._obey(await self._next())
        except _Ended as ended:
            if isinstance(ended, _GateShut):
                await self._run.close_page()
            self._end(str(ended))
            await self._finish_downloads()
            return str(ended)
        except evidence.LockTimeout:
            self._end(f"it held the lock for longer than {self._lock_timeout:g} s")
            await self._finish_downloads()
            raise
        finally:
            await to_the_end(self._actions.downloads.stop())

    def _end(self, why: str) -> None:
        """No more orders are taken. What becomes of earlier ones is still reported."""
        if not self._ended:
            self._ended = True
            self._channel.send({"ended": why})

    def _look_at_the_gate(self) -> None:
        held = self._run.held
        if block := gate.check(held.profile, "", held.lease.now()):
            raise _GateShut(f"{block.cause}. A person must act. {block.hint}")

    async def _wait_while(self, busy: Callable[[], bool]) -> None:
        while busy():
            self._look_at_the_gate()
            await asyncio.sleep(_LOOK_AT_THE_WORK)

    async def _wind_up(self, why: str) -> NoReturn:
        """Closing the page would cut off what the last actions have sent."""
        self._end(why)
        await self._wait_while(lambda: self._has_page and self._actions.needs_page())
        raise _Ended(why)

    async def _finish_downloads(self) -> None:
        """They go on without the page, but not without the job, which keeps the browser open."""
        downloads, browser = self._actions.downloads, self._run.browser
        if downloads.busy and browser:
            await self._run.close_page()
            with contextlib.suppress(_GateShut):
                await self._wait_while(lambda: downloads.busy and not browser.dead.is_set())

    @property
    def _has_page(self) -> bool:
        return not (self._run.page_died or self._actions.closed)

    async def _next(self) -> Order:
        used_at = time.monotonic()
        reading = asyncio.create_task(self._channel.receive())
        try:
            while True:
                await asyncio.wait([reading], timeout=_LOOK_AT_THE_GATE)
                self._look_at_the_gate()
                if not self._has_page:
                    raise _Ended("its page crashed or closed itself")
                waits = self._actions.requests.busy()
                if reading.done():
                    return Order(**reading.result())
                if self._actions.downloads.busy:
                    used_at = time.monotonic()
                if time.monotonic() >= used_at + self._idle and not waits:
                    raise _Ended(f"it was not used for {self._idle:g} s")
        except Closed:
            await self._wind_up("its agent went away")
        finally:
            reading.cancel()
            reading.add_done_callback(lambda _: reading.cancelled() or reading.exception())

    def _answer(self, **answer: Any) -> None:
        self._channel.send({"answer": answer})

    async def _obey(self, order: Order) -> None:
        if order.action == "close_tab":
            await self._wind_up("its agent closed it")
        if order.action == "lock":
            await self._hold(order.arguments["name"], order.by)
        elif order.action == "unlock":
            self._answer(locked=False)
        else:
            self._answer(**await self._act(order))

    async def _act(self, order: Order) -> dict[str, Any]:
        self._job.log(order.words)
        try:
            return await self._actions.perform(order)
        except Exception as error:
            name_true_cause(error)
            words = self._run.held.redact(evidence.summary(error))
            return {"error": with_hint(words, self._actions.delivered)}
        finally:
            self._acted_at = time.monotonic()

    async def _hold(self, name: str, by: float) -> None:
        locked: dict[str, Any] = {"locked": True, "lock_timeout": self._lock_timeout}
        if self._lock:
            other = {"error": f"This tab holds the lock {self._lock}. Call unlock first."}
            self._answer(**(locked if name == self._lock else other))
            return
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(by - time.monotonic()):
                    await stack.enter_async_context(self._job.lock_for(name, self._lock_timeout))
            except (TimeoutError, LeasewrightError) as error:
                busy = "Others had the lock for as long as a call may wait. Call lock again."
                self._answer(error=str(error) or busy)
                return
            self._lock = name
            try:
                self._answer(**locked)
                while (order := await self._next()).action != "unlock":
                    await self._obey(order)
            except BaseException:
                # As after a flow's cut-off `enter`: a click may yet fire, or its request land.
                await self._run.close_page()
                self._run.locks.shut_for(
                    self._acted_at + self._run.options.settle - time.monotonic()
                )
                raise
            self._lock = None
        self._answer(locked=False)
