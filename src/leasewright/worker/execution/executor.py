"""`PhaseExecutor`: calls one job's phases, for the worker, the test kit and the probe alike."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright import receipts
from leasewright.browser import outages
from leasewright.browser.lingering import Chain
from leasewright.browser.send_once.guard import REQUEST_WITHIN, guarding
from leasewright.browser.tunnel.failures import name_true_cause
from leasewright.errors import Cooldown, InvalidInput, LeaseLost, NotSubmitted, TimedOut
from leasewright.model import limits
from leasewright.model.records import Phase
from leasewright.model.url_patterns import READS
from leasewright.model.values import is_receipt, to_json
from leasewright.system import files
from leasewright.tasks import missing_button
from leasewright.tasks.job import Job
from leasewright.tasks.spec import TaskSpec
from leasewright.tasks.supply import Step
from leasewright.worker import page_capture
from leasewright.worker.containment.scope import Escaped, Scope
from leasewright.worker.execution import coverage, repeated_polls
from leasewright.worker.execution.readiness import NotReady, Readiness
from leasewright.worker.execution.tab_asker import TabAsker
from leasewright.worker.sync_code.stand_ins import SyncCaller

if TYPE_CHECKING:
    from playwright.async_api import APIRequestContext, Page

    from leasewright.browser.chromium.launch import Browser
    from leasewright.browser.send_once.cover import SendOnce

log = logging.getLogger("leasewright.worker")


class PhaseExecutor:
    """It has the job's tab, supplies each phase's parameters and holds its time limit."""

    def __init__(
        self, spec: TaskSpec, readiness: Readiness, make_job: Callable[[Any], Job]
    ) -> None:
        self.spec = spec
        self.options = spec.options
        self.held = readiness.held
        self.mask = self.held.vault.mask
        """The secrets that its receipt and its result must not show."""
        self.readiness = readiness
        self.phase = Phase.CONFIGURE
        self.has_intent = False
        self.receipt: str | None = None
        """JSON text."""
        self.browser: Browser | None = None
        self.page: Page | None = None
        self.sender: SendOnce | None = None
        self.outages = outages.OutageWatch(readiness.check_soon)
        self.capture: page_capture.PageCapture | None = None
        self.scope = Scope(self.warn)
        self.deadline: asyncio.Timeout | None = None
        self._incidents = 0
        self._browserless: APIRequestContext | None = None
        self._subject: tuple[Any, ...] = ()
        self._keywords: dict[str, Any] = {}
        self._make_job = make_job

    @cached_property
    def job(self) -> Job:
        return self._make_job(self)

    @cached_property
    def folder(self) -> Path:
        return self.held.resources.scratch / f"job-{secrets.token_hex(8)}"

    @cached_property
    def asker(self) -> TabAsker:
        return TabAsker(self.held, self.scope, lambda: self.page)

    @property
    def stopping(self) -> bool:
        """Whether the job is being stopped for a cause outside it."""
        return not self.held.validity.holds

    @property
    def page_died(self) -> bool:
        if self.browser is None:
            return False
        return self.browser.dead.is_set() or bool(self.page and self.browser.crashed(self.page))

    def bind(self, validated: Any) -> None:
        """Take the job's arguments, as the task's types have converted them."""
        if self.spec.flags.flow:
            self._subject = (validated,)
        else:
            self._keywords = self.spec.arguments.keywords(validated)

    def warn(self, text: str) -> None:
        """Report what went amiss without failing the job."""
        log.warning("%s", self.held.redact(text))

    async def prepare(self, phase: Phase) -> None:
        """Open what the phase asks for. This counts against no timeout, and takes no lock."""
        await self.held.load_secrets()
        step = self.spec.steps.get(phase)
        if step and step.needs_browser and not self._browserless:
            browser = await self.need_browser()
            if "page" in step.wants and self.page is None:
                await self._open_page(browser)
        if phase is Phase.SUBMIT and await self._misses_tunnel():
            await self._watch_requests(takes_over=True)

    async def call(self, phase: Phase) -> Any:
        """Run one phase of the user's code, if the task has it."""
        step = self.spec.steps.get(phase)
        if step is None:
            return None
        self._enter(phase)
        if self.sender:
            self.sender.active = False
        await self.prepare(phase)
        receipts.used.set([])
        supplied = {name: self._supply(name) for name in step.wants}
        code = partial(self._callable(step), *self._subject, **supplied, **self._keywords)
        limit = self.options.timeout
        try:
            with self._span(phase):
                async with self.scope.limit(limit) as self.deadline:
                    if phase is Phase.SUBMIT:
                        async with self._guarding():
                            return await self._submit(code)
                    return await self.scope.run(code())
        except LeaseLost as error:
            self.held.validity.ensure()
            raise Escaped(error) from error  # It is about some other lease.
        except TimeoutError as error:
            if self.deadline and self.deadline.expired():
                message = f"{phase} did not finish within its timeout of {limit:g} s."
                # The cancellation shows where it waited. Only from Python 3.11.3 is it the cause.
                raise TimedOut(message) from error.__context__
            raise
        except Exception as error:
            name_true_cause(error)
            raise
        finally:
            self.deadline = None

    async def poll_browserless(self) -> bool | None:
        """Whether the result is ready, or None if that must be asked in the browser."""
        incidents = self.readiness.incidents
        self._browserless = await self.readiness.browserless()
        if self._browserless is None:
            return None
        outages.current.set(self.outages)
        ready, raised = False, None
        try:
            ready = bool(await self.call(Phase.POLL))
        except (Cooldown, LeaseLost):
            raise
        except Exception as error:
            if self.asker.unanswered:
                raise
            raised = error
        finally:
            self._browserless = None
        believed = raised is None and not self.outages.failed
        if believed and ready and self.readiness.checks:
            # A sign-in page, or another account's, can read as "ready".
            await self.need_browser()
            believed = self.readiness.incidents == incidents
        if believed:
            return ready
        await repeated_polls.report(self.held, self.job.id, self.outages, raised, self.warn)
        self.outages.failed.clear()
        self.read_afresh()
        return None

    def take_receipt(self, receipt: Any) -> str:
        """Keep what `submit` or `recover` returned, and give it as JSON text."""
        self.receipt, self.has_intent = self._receipt_text(receipt), True
        return self.receipt

    async def need_browser(self) -> Browser:
        if self.browser is None:
            with self._awaiting_check():
                self.browser = await self.readiness.browser()
            self._incidents = self.readiness.incidents
            if self.readiness.trace:
                await self.readiness.trace.start(self.browser)
        outages.current.set(self.outages)
        return self.browser

    async def confirm_signed_in(self) -> None:
        """Raise `NotReady` unless the check passes now, and has since the job began to read."""
        if self.browser is None:
            return
        if not self.page_died:
            with self._awaiting_check():
                await self.readiness.confirm(self._incidents)
        if self.page_died:
            raise NotReady("its tab or browser crashed")

    @contextlib.contextmanager
    def _awaiting_check(self) -> Iterator[None]:
        self.readiness.awaited_by.add(self.job.id)
        try:
            yield
        finally:
            self.readiness.awaited_by.discard(self.job.id)

    def read_afresh(self) -> None:
        """The job tries again in the same tab, and what went wrong before no longer counts."""
        self._incidents = self.readiness.incidents
        self.outages.forget()

    async def capture_page(self) -> None:
        """Keep what the tab shows, for the failure's report."""
        if self.capture is None:
            failed = list(self.outages.failed)
            self.capture = await page_capture.capture(self.page, failed, self.held)

    async def abandon_page(self) -> None:
        """Close the tab of a job that is going wrong, keeping what it showed."""
        try:
            if not self.stopping:
                await self.capture_page()
        finally:
            await self.close_page()

    async def close_page(self, *, for_another: bool = False) -> None:
        """With `for_another`, a later phase gets a new tab."""
        if self.browser is not None and self.page is not None:
            await self.browser.close_page(self.page)
        if for_another:
            self.page = None

    async def pass_page_on(self, chain: Chain) -> None:
        """The job's code has ended well, so its tab may linger, and serve another job.

        If it does neither, close it next.
        """
        browser, page = self.browser, self.page
        if browser is None or page is None or self.stopping:
            return
        if not self.options.reuse_tab:
            self._open_next_tab(browser)
        if not self.scope.ended:
            chain = Chain.NOTHING  # Code that it left running may yet click.
        reuse = partial(self._keep_for_reuse, browser, page)
        if await browser.lingering.take(page, chain, reuse) or await reuse():
            self.page = None

    async def remove_files(self) -> None:
        if "folder" in vars(self):
            await asyncio.to_thread(files.remove_tree, self.folder)

    def _enter(self, phase: Phase) -> None:
        self.phase = phase

    def _span(self, phase: Phase) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def _callable(self, step: Step) -> Callable[..., Any]:
        return partial(self._sync_caller.call, step.function) if step.sync else step.function

    @cached_property
    def _sync_caller(self) -> SyncCaller:
        return SyncCaller()

    def _supply(self, name: str) -> Any:
        if name == "receipt":
            return self.held.vault.open_receipt(str(self.receipt), self.mask)
        if name == "request":
            return self._browserless or (self.browser and self.browser.context.request)
        return self.page if name == "page" else self.job

    def _receipt_text(self, receipt: Any) -> str:
        if not is_receipt(receipt):
            raise InvalidInput(
                f"{self.phase} returned {receipt!r}, which is no receipt. Return what identifies "
                "the submission on the site, or raise NotSubmitted if the site surely did not "
                "take it."
            )
        text = to_json("The receipt", receipt, limits.RECEIPT_BYTES)
        return self.held.vault.seal_receipt(text, self.mask)

    async def _open_page(self, browser: Browser) -> None:
        reusing = self.options.reuse_tab
        self.page = await (browser.page_for(self.spec.name) if reusing else browser.new_page())
        self.held.browser.tabs_opened += 1
        # With one tab, a job may count on being alone, as `context.expect_page` does.
        if self.held.profile.tabs > 1 and not reusing:
            self._open_next_tab(browser)
        self.outages.watch(self.page)
        if (plain := self.spec.steps.get(Phase.RUN)) and "job" in plain.wants:
            self.outages.watch_writes(self.page)
        if seconds := self.options.action_timeout:
            self.page.set_default_timeout(seconds * 1000)
            missing_button.longest_wait.set(seconds)
        self.sender = None
        submits = self.spec.sends_once and not self.has_intent
        if submits and (self.options.send_once or browser.tunnel is None):
            await self._watch_requests(takes_over=browser.tunnel is None)

    async def _keep_for_reuse(self, browser: Browser, page: Page) -> bool:
        if not self.options.reuse_tab or self.sender or self.readiness.trace or self.stopping:
            return False
        from leasewright.browser.downloads.arrivals import gave_up_on_one

        return not gave_up_on_one(page) and await browser.reused.keep(
            page, self.held.profile.tabs, lambda: self.scope.ended
        )

    async def _misses_tunnel(self) -> bool:
        browser, sender = self.browser, self.sender
        if not (browser and browser.tunnel and self.page and self.spec.sends_once):
            return False
        covered = sender is not None and sender.takes_over
        return browser.tunnel.passed_by and not covered and not await browser.uses_tunnel()

    async def _watch_requests(self, *, takes_over: bool) -> None:
        from leasewright.browser.send_once.cover import send_once
        from leasewright.browser.send_once.senders import Relay

        assert self.browser and self.page
        relay = await Relay.of(self.browser, self.held.validity.guard) if takes_over else None
        pattern = self.options.send_once or None
        self.sender = await send_once(self.page, pattern, relay, takes_over=takes_over)

    def _guarding(self) -> contextlib.AbstractAsyncContextManager[None]:
        if self.browser and self.browser.tunnel and self.page and self.spec.sends_once:
            return guarding(self.browser.tunnel, self.page, self.options.settle)
        return contextlib.nullcontext()

    def _open_next_tab(self, browser: Browser) -> None:
        # A second job is the sign that more will come.
        busy = self.held.browser.tabs_opened > 1
        if busy and not (self.readiness.trace or self.stopping):
            browser.open_ahead()

    async def _submit(self, submit: Callable[[], Awaitable[Any]]) -> Any:
        """If all that it did was miss its button, that comes out as `NotSubmitted`."""
        sender, buttons = self.sender, missing_button.ButtonWatch()
        if sender:
            sender.begin()
        try:
            receipt = await self.scope.run(buttons.around(submit), cut_off=self.abandon_page)
        except (Exception, asyncio.CancelledError) as error:
            if self.stopping or isinstance(error, NotSubmitted):
                raise
            if buttons.missed and buttons.did_nothing_else:
                # A cancellation has no text. With no interruption, it comes from a time limit.
                why = str(error).partition("\n")[0] or f"Time ran out waiting for {buttons.missed}."
                raise NotSubmitted(f"{why} Nothing was submitted.") from error
            if buttons.missed:
                error.add_note("submit awaited something else too, which may have submitted.")
            if sender and any(method not in READS for method, _ in sender.seen):
                self._report_coverage()
            raise
        if sender:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REQUEST_WITHIN):
                    await sender.matched.wait()
        self._report_coverage()
        return receipt

    def _report_coverage(self) -> None:
        for warning in coverage.warnings(self.sender, self.options.send_once or None):
            self.warn(warning)
