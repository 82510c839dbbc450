"""One run of a job: its tab, its inputs, and calling one phase at a time."""

from __future__ import annotations

import asyncio
import contextlib
import json
import secrets
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from leasewright.errors import DamagedData, InvalidInput, TimedOut
from leasewright.lease.held import Held
from leasewright.model.records import Cause, Phase
from leasewright.model.work import Claimed, NewJob
from leasewright.store import runs
from leasewright.tasks.app import Registry
from leasewright.tasks.job import Job
from leasewright.tasks.spec import TaskSpec
from leasewright.worker import evidence
from leasewright.worker.evidence import Failed, LockTimeout, Sight
from leasewright.worker.locks import Locks
from leasewright.worker.readiness import Readiness
from leasewright.worker.tracing import Tracing

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.browser.launch import Browser
    from leasewright.browser.send_once import SendOnce

# Where a test can pause or crash a job, in the order that a flow passes them.
BOUNDARIES = (
    "before_configure",
    "after_configure",
    "before_enter",
    "after_enter",
    "after_intent",
    "after_submit",
    "after_receipt",
    "after_recover",
    "after_poll",
    "after_collect",
    "after_run",
)
Checkpoint = Callable[[str, "Run"], Awaitable[None]]


class Kit(NamedTuple):
    """What all the jobs of one worker share."""

    registry: Registry
    checkpoint: Checkpoint | None
    tracing: Tracing


class Account(NamedTuple):
    """What the jobs of one lease share."""

    held: Held
    locks: Locks
    readiness: Readiness
    checkpoint: Checkpoint | None
    tracing: Tracing


class Interruption(NamedTuple):
    why: str
    crash: bool = False


class Interrupted(BaseException):
    """The job is stopping for a cause outside it. It is raised only between phases."""


class Run:
    job: Job

    def __init__(self, account: Account, spec: TaskSpec, claimed: Claimed, slot: int) -> None:
        self.account = account
        self.held = account.held
        self.spec = spec
        self.options = spec.options
        self.claimed = claimed
        self.id = claimed.id
        self.slot = slot
        self.phase = claimed.first_phase(spec.traits.flow)
        self.has_intent = claimed.intent_at is not None
        self.receipt = claimed.receipt
        """JSON text, once it is stored."""
        self.followups: list[NewJob] = []
        self.interruption: Interruption | None = None
        self.protected = False
        """From just before the intent until the receipt, only a crash interrupts."""
        self.unsettled = False
        self.browser: Browser | None = None
        self.page: Page | None = None
        self.sender: SendOnce | None = None
        self.logins_at_start = 0
        self.sight: Sight | None = None
        self.deadline: asyncio.Timeout | None = None
        self._subject: tuple[Any, ...] = ()
        self._keywords: dict[str, Any] = {}
        self._unfetched: dict[Path, str] = {}

    @cached_property
    def folder(self) -> Path:
        return self.held.bench.scratch / f"job-{self.id}-{secrets.token_hex(4)}"

    def validate(self) -> None:
        claimed = self.claimed
        given = json.loads(claimed.args)
        for name, value in json.loads(claimed.files).items() if claimed.files else ():
            is_list = isinstance(value, list)
            given[name] = list(map(self._place, value)) if is_list else self._place(value)
        try:
            validated = self.spec.arguments.validate(given, from_table=claimed.from_table)
        except InvalidInput as error:
            raise Failed(Cause.INVALID_ARGUMENTS, str(error)) from None
        if self.spec.traits.flow:
            self._subject = (validated,)
        else:
            self._keywords = self.spec.arguments.keywords(validated)

    async def reach(self, boundary: str) -> None:
        if self.account.checkpoint:
            await self.account.checkpoint(boundary, self)
        self.held.trust.ensure()
        if self.interruption and not self.protected:
            raise Interrupted

    async def prepare(self, phase: Phase) -> None:
        """Open what the phase asks for. This counts against no timeout, and takes no lock."""
        step = self.spec.steps.get(phase)
        if step is None:
            return
        if self._unfetched and phase is not Phase.POLL:
            await asyncio.to_thread(self._fetch_inputs)
        if step.needs_browser:
            browser = await self.need_browser()
            if "page" in step.wants and self.page is None:
                await self._open_page(browser)

    async def need_browser(self) -> Browser:
        if self.browser is None:
            self.browser = await self.account.readiness.browser()
            self.logins_at_start = self.account.readiness.logins
        return self.browser

    async def call(self, phase: Phase) -> Any:
        """Run one phase of the user's code, if the task has it."""
        step = self.spec.steps.get(phase)
        if step is None:
            return None
        if phase is not self.phase:
            self.phase = phase
            self.held.writer.post(runs.set_phase, self.id, phase, self.options.settle, job=self.id)
        await self.prepare(phase)
        supplied = {name: self._supply(name) for name in step.wants}
        limit = self.options.timeout
        try:
            with self.account.tracing.span(phase, self.claimed, self.held.lease):
                async with asyncio.timeout(limit) as self.deadline:
                    return await step.function(*self._subject, **supplied, **self._keywords)
        except TimeoutError as error:
            if self.deadline and self.deadline.expired():
                message = f"{phase} did not finish within its timeout of {limit:g} s."
                raise TimedOut(message) from error.__cause__
            raise
        finally:
            self.deadline = None

    @contextlib.asynccontextmanager
    async def lock_timeout(self) -> AsyncIterator[None]:
        limit = self.options.lock_timeout
        try:
            async with asyncio.timeout(limit) as deadline:
                yield
        except TimeoutError as error:
            if deadline.expired():
                message = f"The lock was held for longer than its lock_timeout of {limit:g} s."
                raise LockTimeout(message) from error.__cause__
            raise

    async def save_login(self) -> None:
        if self.browser is not None:
            await self.held.browser.save(self.page, storage=self.page is not None)

    async def abandon_page(self) -> None:
        """Close the tab of a job that is going wrong, keeping what it showed."""
        try:
            if self.sight is None and self.interruption is None and self.held.trust.holds:
                self.sight = await evidence.look(self.page)
        finally:
            await self.close_page()

    async def close_page(self) -> None:
        if self.browser is not None and self.page is not None:
            await self.browser.close_page(self.page)

    @property
    def page_died(self) -> bool:
        if self.browser is None:
            return False
        return self.browser.dead.is_set() or bool(self.page and self.browser.crashed(self.page))

    async def remove_files(self) -> None:
        if "folder" in vars(self):
            await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)

    def _supply(self, name: str) -> Any:
        if name == "receipt":
            return json.loads(str(self.receipt))
        if name == "request":
            return self.browser and self.browser.context.request
        return self.page if name == "page" else self.job

    async def _open_page(self, browser: Browser) -> None:
        self.page = await browser.new_page()
        self.held.browser.tabs_opened += 1
        if self.options.send_once and not self.has_intent:
            from leasewright.browser.send_once import send_once

            self.sender = await send_once(self.page, self.options.send_once)

    def _place(self, file: dict[str, Any]) -> Path:
        # A folder for each, since two inputs may have one name.
        path = self.folder / str(len(self._unfetched)) / str(file["name"])
        self._unfetched[path] = file["blob"]
        return path

    def _fetch_inputs(self) -> None:
        for path, blob in self._unfetched.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.held.bench.backend.blobs.get(blob, path)
            except DamagedData as error:
                raise Failed(Cause.ERROR, f"The input {path.name} is lost. {error}") from None
        self._unfetched = {}
