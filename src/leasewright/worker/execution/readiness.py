"""Makes a profile's browser ready for jobs, and finds the true cause when one fails.

Whoever wants to know whether a profile is signed in asks `Readiness`: a worker, a script,
`profile check`, the remote sign-in and the probe.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from leasewright.browser import lookout, outages
from leasewright.browser.lingering import Chain
from leasewright.browser.outages import Outage, OutageWatch
from leasewright.browser.trace import Trace
from leasewright.errors import (
    BrowserError,
    Cooldown,
    DamagedData,
    LeasewrightError,
    NeedsReview,
    StorageError,
    hint_of,
    message_of,
    without_hint,
)
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import limits
from leasewright.model.profile_state import Review
from leasewright.model.values import clip
from leasewright.store.profiles import health, identity, secrets
from leasewright.tasks.app import Registry
from leasewright.tasks.supply import Step
from leasewright.worker.containment import shared_browser
from leasewright.worker.containment.scope import GRACE, Scope
from leasewright.worker.evidence import summary
from leasewright.worker.execution.locks import EVERY_LOCK, Locks
from leasewright.worker.execution.signed_in import weigh_answer
from leasewright.worker.execution.tab_asker import TabAsker
from leasewright.worker.sync_code.stand_ins import SyncCaller

if TYPE_CHECKING:
    from playwright.async_api import APIRequestContext, Page

    from leasewright.browser.chromium.launch import Browser

log = logging.getLogger("leasewright.worker")

CHECK_TIMEOUT = 60.0
LOGIN_TIMEOUT = 300.0
SIGNED_OUT = "the check says that it is signed out"
CANNOT_TELL = "The check could not tell whether it is signed in"
_LOGINS_WITHOUT_PROGRESS = 2
# About five minutes. Some sign-in pages always have a request that fails.
_SETBACKS_ON_SUSPICION = 10


class NotReady(LeasewrightError):
    """The profile cannot run jobs now. The cause is stored, and keeps the gate or claims shut."""


class SiteDown(NotReady):
    """The check or the login met an outage, so what it found means nothing."""


async def call_hook(
    hook: Step,
    held: ActiveLease,
    browser: Browser,
    page: Page | None,
    timeout: float = CHECK_TIMEOUT,
    asker: TabAsker | None = None,
) -> Any:
    await held.vault.refresh()
    asker = asker or TabAsker(held, _scope_of(hook, held), lambda: page)
    offered = {"page": page, "request": browser.context.request, "profile": asker.profile}
    scope = asker.scope
    function = partial(SyncCaller().call, hook.function) if hook.sync else hook.function
    async with scope.limit(limits.SECONDS if held.resources.attended else timeout):
        return await scope.run(function(**{each: offered[each] for each in hook.wants}))


def _scope_of(hook: Step, held: ActiveLease) -> Scope:
    name = hook.function.__name__
    return Scope(lambda text: log.warning("The hook %s: %s", name, held.redact(text)))


class Readiness:
    def __init__(
        self,
        held: ActiveLease,
        registry: Registry,
        locks: Locks,
        on_incident: Callable[[str], None],
        on_death: Callable[[Browser], None],
        take_browser_slot: Callable[[], bool] = lambda: True,
    ) -> None:
        self.incidents = 0
        """How often, under this lease, the check did not pass."""
        self.had_setback = False
        self.site_down = False
        """The last setback was an outage."""
        self.who: str | None = None
        """Who the last check found signed in, if it said."""
        self.review: Review | None = None
        """Why the profile was last sent to review under this lease."""
        self.held = held
        self.trace: Trace | None = None
        """Of the job that has the browser to itself."""
        held.browser.for_flows = any(task.sends_once for task in registry.tasks.values())
        self._registry = registry
        self._locks = locks
        self._on_incident = on_incident
        self._on_death = on_death
        self._take_browser_slot = take_browser_slot
        self._browserless: APIRequestContext | None = None
        self._death_watch: tuple[Browser, asyncio.Task[None]] | None = None
        self._ready: Browser | None = None
        self._last_incident = ""
        self._checks_begun = self._last_passed = 0
        self._work: asyncio.Task[Browser] | None = None
        self._askers: list[TabAsker] = []
        """Of the hooks that `_work` has run."""
        self._had_trouble = bool(held.profile.logins or held.profile.setbacks)

    async def browser(self) -> Browser:
        """A running browser that has passed the check, or `NotReady`."""
        if self._ready and not self._ready.dead.is_set() and self._work is None:
            return self._ready
        if not self._take_browser_slot():
            raise NotReady("it needs a browser, and all of this worker's are in use")
        return await asyncio.shield(self._start_preparing())

    async def browserless(self) -> APIRequestContext | None:
        """A request context that no check has passed for, unless the browser is to be used."""
        # Only a check that passes ends a profile's trouble.
        if self._work or self.trace or self.had_setback or self.held.profile.trouble:
            return None
        request = await self.held.browser.browserless()
        if request is not None and request is not self._browserless:
            self._browserless = request
            outages.watch_requests(request)
            shared_browser.guard_requests(request)
        return request

    @property
    def checks(self) -> bool:
        """Whether opening the browser would tell anything about the login."""
        check = self._registry.checks.find(self.held.for_user_code.tags)
        return bool(check or self.held.profile.set_identity)

    @property
    def asking(self) -> bool:
        """The sign-in under way has asked a person, so to cut it short would waste a code."""
        return any(asker.asked for asker in self._askers)

    def stop_asking(self, why: str) -> None:
        """Jobs that wait for the check cannot be interrupted, and a person may take minutes."""
        for asker in self._askers:
            if asker.scope.is_untimed:
                asker.scope.fail(NotReady(why))

    async def confirm(self, incidents_before: int) -> None:
        """Raise `NotReady` unless a check that begins now passes, and none has failed since.

        What a job has read so far then came from a signed-in account on a working site.
        """
        wanted = self._checks_begun + 1
        if error := await self.held.check_egress():
            raise NotReady(error)
        # One check answers for every job that asked before it began.
        while self.incidents == incidents_before and self._last_passed < wanted:
            await asyncio.shield(self._start_preparing())
        if self.incidents != incidents_before:
            raise NotReady(self._last_incident)

    async def signed_in(self, check: Step) -> bool:
        """Run the check alone, with no login to follow, where no job runs.

        It raises `NotReady` if the check cannot tell, or finds the wrong user.
        """
        browser = await self._open_browser()
        await browser.lingering.wait()
        signed_in = await self._check(check, browser)
        await browser.lingering.wait()
        return signed_in

    async def ask(self, hook: Step) -> tuple[Any, float]:
        """Run another hook as the check is run, and return its answer and when it got its turn."""
        browser = await self.browser()
        async with self._locks.hold(EVERY_LOCK, None):
            began = self.held.lease.now()
            # In a task of its own, since the hook's requests are not those of the job that asks.
            answer = await asyncio.create_task(
                self._run_hook(hook, browser, OutageWatch(), CHECK_TIMEOUT, signs_in=False)
            )
            return answer, began

    def check_soon(self) -> None:
        """A job has met an outage, which may be over by the time the job fails of it."""
        if self._ready and not self._ready.dead.is_set():
            self._start_preparing()

    async def obey(
        self,
        signal: NeedsReview | Cooldown,
        outage: Outage | None,
        *,
        by_check: bool = False,
        submitted: bool = False,
    ) -> str:
        """Do what user code asked for, and return it in words."""
        if isinstance(signal, Cooldown):
            # Jobs that are paid for need the hooks too, and ask them again before results expire.
            silent = signal.seconds if submitted else by_check * outages.LONGEST_WAIT
            await self.held.writer.write(health.cool_down, signal.seconds, silent)
            return str(signal)
        # A challenge for a person often comes with 429. No person can mend a 502.
        if outage and outage.certain and outage.status != outages.TOO_MANY_REQUESTS:
            return str(await self._wait_out(outage))
        review = Review(str(signal) or "a task asked for a person")
        return str(await self._send_to_review(review, by_check))

    async def set_back(self, why: str, outage: Outage | None = None) -> None:
        why = clip(self.held.redact(why))
        log.warning("Profile %s backs off. %s", self.held.lease.profile, why)
        self.had_setback = self._had_trouble = True
        self.site_down = outage is not None
        await self.held.writer.write(health.record_setback, why, outage and outage.retry_after)

    def note_progress(self) -> None:
        # A job may end well while the check that failed beside it still stands.
        if self._had_trouble and (self._ready or not self.incidents):
            self._had_trouble = self.had_setback = False
            self.held.writer.post(health.record_progress)

    async def stop(self) -> None:
        self._ready = None
        if self._death_watch:
            self._death_watch[1].cancel()
        # A hook that ends just as it is cancelled keeps its answer, and the work goes on.
        while self._work:
            self._work.cancel()
            await asyncio.wait([self._work], timeout=GRACE)

    def _start_preparing(self) -> asyncio.Task[Browser]:
        """Await it shielded: one job's cancellation must not stop what its neighbours wait for."""
        if self._work is None:
            self._ready = None
            self._work = asyncio.create_task(self._prepare())
            self._work.add_done_callback(self._forget)
        return self._work

    def _forget(self, work: asyncio.Task[Browser]) -> None:
        self._work, self._askers = None, []
        if not work.cancelled():
            work.exception()

    async def _prepare(self) -> Browser:
        try:
            browser = await self._open_browser()
            if check := self._registry.checks.find(self.held.for_user_code.tags):
                # While a token is being renewed, the check, and then a job, would find it spent.
                await browser.lingering.wait()
                async with self._locks.hold(EVERY_LOCK, None):
                    self._checks_begun += 1
                    if not await self._check(check, browser):
                        await self._sign_in(check, browser)
                await browser.lingering.wait()
                await self.held.browser.save(storage=False)
            elif expected := self.held.profile.set_identity:
                review = identity.unchecked(self.held.lease.profile, expected)
                raise await self._send_to_review(review, by_check=True)
            else:
                self._checks_begun += 1
        except NotReady as error:
            self._note_incident(str(error))
            raise
        self.held.writer.post(health.record_ready)
        self._ready, self._last_passed = browser, self._checks_begun
        return browser

    async def _open_browser(self) -> Browser:
        try:
            browser = await self.held.browser.open()
        except DamagedData as error:
            raise await self._send_to_review(Review(message_of(error), error.hint)) from None
        except (BrowserError, StorageError) as error:
            await self.set_back(str(error))
            raise NotReady(str(error)) from None
        if self._death_watch is None or self._death_watch[0] is not browser:
            self._death_watch = browser, asyncio.create_task(self._watch_for_death(browser))
            outages.watch_requests(browser.context.request)
            outages.watch_tabs(browser.context)
            shared_browser.guard(browser.context)
        return browser

    def _note_incident(self, why: str) -> None:
        self.incidents += 1
        self._last_incident = why
        self._on_incident(why)

    async def _watch_for_death(self, browser: Browser) -> None:
        # A call to a dead driver may never return, so jobs are told.
        await browser.dead.wait()
        self.stop_asking("the browser died")
        self._on_death(browser)

    async def _check(self, check: Step, browser: Browser) -> bool:
        watch = OutageWatch()
        try:
            answer = await self._run_hook(check, browser, watch, CHECK_TIMEOUT, signs_in=False)
            if answer is None:
                raise TypeError("it returned None; return True when signed in, and False when not")
        except NotReady:
            raise
        except Exception as error:
            why = f"{CANNOT_TELL}: {summary(error)}"
            await self.set_back(why)
            raise NotReady(self.held.redact(why)) from None
        # An error page from a dead proxy looks signed out too.
        if not answer and (dead := await self.held.check_egress()):
            raise NotReady(dead)
        verdict = await weigh_answer(self.held, check, answer, watch)
        self.who = verdict.who
        if verdict.objection is None:
            return verdict.signed_in
        # No login follows: a person must find out what else was done on that account.
        if verdict.in_review:
            raise self._in_review(verdict.objection)
        raise await self._send_to_review(verdict.objection, by_check=True)

    async def _sign_in(self, check: Step, browser: Browser) -> None:
        self._had_trouble = True
        self._note_incident("the profile was signed out")
        login, hint = self._registry.logins.find(self.held.for_user_code.tags), ""
        secrets_seen = self.held.vault.revision
        if login is None:
            why = SIGNED_OUT
        elif not await self.held.writer.write(health.count_login, _LOGINS_WITHOUT_PROGRESS):
            why = "it is signed out after two runs of the login hook, with no job done since"
        else:
            if self.trace:
                await self.trace.stop()  # It would have the password.
            try:
                await browser.lingering.wait()  # A late answer would undo the new login.
                await self._run_hook(login, browser, OutageWatch(), LOGIN_TIMEOUT, signs_in=True)
                await browser.lingering.wait()
                if await self._check(check, browser):
                    return
                why = "it is still signed out after the login hook ran"
            except SiteDown:
                if not self.asking:
                    self.held.writer.post(health.uncount_login)
                raise
            except NotReady:
                raise
            except Exception as error:
                hint = hint_of(error)
                why = f"the login hook failed: {without_hint(summary(error), hint)}"
        review = Review(why, hint) if hint else self.held.browser.signed_out(why)
        in_review = await self._send_to_review(review, by_check=True)
        await self.held.writer.write(secrets.mend_if_set_since, secrets_seen)
        raise in_review

    async def _run_hook(
        self, hook: Step, browser: Browser, watch: OutageWatch, timeout: float, *, signs_in: bool
    ) -> Any:
        page, scope = None, _scope_of(hook, self.held)
        asker = TabAsker(self.held, scope, lambda: page)
        self._askers += [asker] if self._work else []
        outages.current.set(watch)
        lookout.current.set(None)
        try:
            if "page" in hook.wants:
                page = await browser.new_page(signs_in=signs_in)
                watch.watch(page)
            answer = await call_hook(hook, self.held, browser, page, timeout, asker)
            await self.held.browser.save(page, storage=page is not None)
        except Exception as error:
            if asker.unanswered:
                # Whatever else went wrong, another try would have the site send another code.
                raise await self._send_to_review(Review(asker.unanswered), by_check=True) from None
            if isinstance(error, NeedsReview | Cooldown):
                raise NotReady(await self.obey(error, watch.outage, by_check=True)) from None
            if not await browser.responsive():
                await browser.kill()
                await self.set_back("The browser died while a hook ran.")
                raise NotReady("the browser died") from None
            if dead := await self.held.check_egress():
                raise NotReady(dead) from None
            await self._refuse_if_down(watch.outage, went_well=False)
            raise
        else:
            await self._refuse_if_down(watch.outage, went_well=signs_in or bool(answer))
            chain = Chain.ANYTHING_NEW if scope.ended else Chain.NOTHING
            if page and await browser.lingering.take(page, chain):
                page = None
            return answer
        finally:
            if page:
                await browser.close_page(page)

    async def _refuse_if_down(self, outage: Outage | None, went_well: bool) -> None:
        suspicious = not went_well and self.held.profile.setbacks < _SETBACKS_ON_SUSPICION
        if outage and (outage.certain or suspicious):
            raise await self._wait_out(outage)

    async def _wait_out(self, outage: Outage) -> NotReady:
        if dead := await self.held.check_egress():
            return NotReady(dead)
        await self.set_back(f"The site is down: {outage.cause}.", outage)
        return SiteDown(f"the site is down: {outage.cause}")

    async def _send_to_review(self, review: Review, by_check: bool = False) -> NotReady:
        why, hint = (clip(self.held.redact(each)) for each in review)
        error = self._in_review(Review(why, hint))
        await self.held.writer.write(health.send_to_review, why, by_check, hint)
        return error

    def _in_review(self, review: Review) -> NotReady:
        self.review, error = review, NotReady(review.why, hint=review.hint)
        log.warning("Profile %s needs review: %s", self.held.lease.profile, error)
        return error
