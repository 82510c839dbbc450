"""The built-in task behind an agent's tab."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import time
from typing import TYPE_CHECKING, Any

from leasewright.agents.in_worker.actions import Actions
from leasewright.agents.in_worker.channel import Channel, Closed
from leasewright.agents.in_worker.terms import tab_task
from leasewright.browser.tunnel.failures import name_true_cause
from leasewright.errors import LeasewrightError
from leasewright.model import gate
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.worker import evidence
from leasewright.worker.execution.running_job import RunningJob

if TYPE_CHECKING:
    from playwright.async_api import Page

LONGEST_LIFE = 24 * 3600
_LOOK_AT_THE_GATE = 1.0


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
        return await _Orders(job, page, channel, idle, lock_timeout).follow()


class _Ended(Exception):
    """Its text says why, in words that follow "The tab was closed because"."""


class _GateShut(_Ended):
    """The profile must not be used, so the tab does not linger."""


class _Orders:
    def __init__(
        self, job: RunningJob, page: Page, channel: Channel, idle: float, lock_timeout: float
    ) -> None:
        self._job, self._run = job, job._run
        self._actions = Actions(job, page)
        self._channel = channel
        self._idle, self._lock_timeout = idle, lock_timeout
        self._lock: str | None = None
        self._acted_at = 0.0

    async def follow(self) -> str:
        try:
            while True:
                await self._obey(await self._next())
        except _Ended as ended:
            if isinstance(ended, _GateShut):
                await self._run.close_page()
            self._channel.send({"ended": str(ended)})
            return str(ended)
        except evidence.LockTimeout:
            why = f"it held the lock for longer than {self._lock_timeout:g} s"
            self._channel.send({"ended": why})
            raise

    async def _next(self) -> dict[str, Any]:
        held, idle_at = self._run.held, time.monotonic() + self._idle
        reading = asyncio.create_task(self._channel.receive())
        try:
            while True:
                await asyncio.wait([reading], timeout=_LOOK_AT_THE_GATE)
                if block := gate.check(held.profile, "", held.lease.now()):
                    raise _GateShut(f"{block.cause}. A person must act. {block.hint}")
                if self._run.page_died or self._actions.closed:
                    raise _Ended("its page crashed or closed itself")
                if reading.done():
                    return reading.result()
                if time.monotonic() >= idle_at:
                    raise _Ended(f"it was not used for {self._idle:g} s")
        except Closed:
            raise _Ended("its agent went away") from None
        finally:
            reading.cancel()
            reading.add_done_callback(lambda _: reading.cancelled() or reading.exception())

    async def _obey(self, order: dict[str, Any]) -> None:
        action = order.pop("action")
        if action == "close_tab":
            raise _Ended("its agent closed it")
        if action == "lock":
            await self._hold(**order)
        elif action == "unlock":
            self._channel.send({"locked": False})
        else:
            self._channel.send(await self._act(action, order))

    async def _act(self, action: str, order: dict[str, Any]) -> dict[str, Any]:
        self._job.log(" ".join([action, order.get("ref") or ""]).strip())
        try:
            return await self._actions.perform(action, order)
        except Exception as error:
            name_true_cause(error)
            return {"error": self._run.held.redact(evidence.summary(error))}
        finally:
            self._acted_at = time.monotonic()

    async def _hold(self, name: str, wait: float) -> None:
        locked = {"locked": True, "lock_timeout": self._lock_timeout}
        if self._lock:
            other = {"error": f"This tab holds the lock {self._lock}. Call unlock first."}
            self._channel.send(locked if name == self._lock else other)
            return
        async with contextlib.AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(wait):
                    await stack.enter_async_context(self._job.lock_for(name, self._lock_timeout))
            except (TimeoutError, LeasewrightError) as error:
                busy = f"Others had the lock for all of {wait:g} s. Call lock again."
                self._channel.send({"error": str(error) or busy})
                return
            self._lock = name
            try:
                self._channel.send(locked)
                while (order := await self._next())["action"] != "unlock":
                    await self._obey(order)
            except BaseException:
                # As after a flow's cut-off `enter`: a click may yet fire, or its request land.
                await self._run.close_page()
                self._run.locks.shut_for(
                    self._acted_at + self._run.options.settle - time.monotonic()
                )
                raise
            self._lock = None
        self._channel.send({"locked": False})
