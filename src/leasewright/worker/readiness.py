"""Makes a profile's browser ready for jobs, and finds the true cause when one fails."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from leasewright.errors import (
    BrowserError,
    Cooldown,
    DamagedData,
    LeasewrightError,
    NeedsReview,
    StorageError,
)
from leasewright.lease.held import Held
from leasewright.model.values import clip
from leasewright.store import health
from leasewright.tasks.app import Registry
from leasewright.tasks.job import Profile
from leasewright.tasks.supply import Step
from leasewright.worker.evidence import summary
from leasewright.worker.locks import EVERY_LOCK, Locks

if TYPE_CHECKING:
    from leasewright.browser.launch import Browser

log = logging.getLogger("leasewright.worker")

CHECK_TIMEOUT = 60.0
LOGIN_TIMEOUT = 300.0
_LOGINS_WITHOUT_PROGRESS = 2


class NotReady(LeasewrightError):
    """The profile cannot run jobs now. The cause is stored, and keeps the gate or claims shut."""


class _Unknown(NotReady):
    """The check could not tell."""


class Readiness:
    def __init__(
        self,
        held: Held,
        registry: Registry,
        locks: Locks,
        on_new_login: Callable[[], None],
        on_death: Callable[[Browser], None],
    ) -> None:
        self.logins = 0
        """How often this lease has found the profile signed out."""
        self.had_setback = False
        self._held = held
        self._registry = registry
        self._locks = locks
        self._on_new_login = on_new_login
        self._on_death = on_death
        self._mourner: tuple[Browser, asyncio.Task[None]] | None = None
        self._ready: Browser | None = None
        self._checked_at = 0.0
        self._work: asyncio.Task[Browser] | None = None
        self._stumbled = bool(held.profile.logins or held.profile.setbacks)

    @property
    def profile(self) -> Profile:
        row = self._held.profile
        return Profile(row.name, row.account, row.tags.split(), row.region)

    async def browser(self) -> Browser:
        """A running browser that has passed the check, or `NotReady`."""
        if self._ready and not self._ready.dead.is_set() and self._work is None:
            return self._ready
        return await self._prepare_once()

    async def true_cause(self, logins_before: int, failed_at: float) -> str | None:
        """What was wrong with the profile when a job failed, or None if the job is to blame."""
        try:
            if error := await self._held.check_route():
                return error
            # One check that began after the failure answers for every job that failed with it.
            while self.logins == logins_before and self._checked_at < failed_at:
                await self._prepare_once()
        except NotReady as error:
            if self.logins == logins_before:
                return None if isinstance(error, _Unknown) else str(error)
        return None if self.logins == logins_before else "the profile was signed out"

    async def obey(self, signal: NeedsReview | Cooldown) -> str:
        """Do what user code asked for, and return it in words."""
        if isinstance(signal, Cooldown):
            await self._held.writer.write(health.cool_down, signal.seconds)
            return str(signal)
        return await self._send_to_review(str(signal) or "a task asked for a person")

    async def set_back(self, why: str) -> None:
        why = clip(self._held.redact(why))
        log.warning("Profile %s backs off. %s", self._held.lease.profile, why)
        self.had_setback = self._stumbled = True
        await self._held.writer.write(health.record_setback, why)

    def note_progress(self) -> None:
        if self._stumbled:
            self._stumbled = self.had_setback = False
            self._held.writer.post(health.record_progress)

    async def stop(self) -> None:
        if self._mourner:
            self._mourner[1].cancel()
        if self._work:
            self._work.cancel()
            await asyncio.wait([self._work])

    async def _prepare_once(self) -> Browser:
        # Shielded: one job's cancellation must not stop what its neighbours wait for.
        if self._work is None:
            self._work = asyncio.create_task(self._prepare())
            self._work.add_done_callback(self._forget)
        return await asyncio.shield(self._work)

    def _forget(self, work: asyncio.Task[Browser]) -> None:
        self._work = None
        if not work.cancelled():
            work.exception()

    async def _prepare(self) -> Browser:
        self._ready = None
        self._checked_at = time.monotonic()
        try:
            browser = await self._held.browser.open()
        except DamagedData as error:
            raise NotReady(await self._send_to_review(str(error))) from None
        except (BrowserError, StorageError) as error:
            await self.set_back(str(error))
            raise NotReady(str(error)) from None
        if self._mourner is None or self._mourner[0] is not browser:
            self._mourner = browser, asyncio.create_task(self._mourn(browser))
        if check := self._registry.checks.find(self.profile.tags):
            async with self._locks.hold(EVERY_LOCK, None):
                self._checked_at = time.monotonic()
                if not await self._check(check, browser):
                    await self._sign_in(check, browser)
            await self._held.browser.save(storage=False)
        if self._held.profile.trouble:
            self._held.writer.post(health.record_ready)
        self._ready = browser
        return browser

    async def _mourn(self, browser: Browser) -> None:
        # A call to a dead driver may never return, so jobs are told.
        await browser.dead.wait()
        self._on_death(browser)

    async def _check(self, check: Step, browser: Browser) -> bool:
        try:
            answer = await self._run_hook(check, browser, CHECK_TIMEOUT)
            if answer is None:
                raise TypeError("it returned None; return True when signed in, and False when not")
        except NotReady:
            raise
        except Exception as error:
            why = f"The check could not tell whether it is signed in: {summary(error)}"
            await self.set_back(why)
            raise _Unknown(self._held.redact(why)) from None
        # An error page from a dead proxy looks signed out too.
        if not answer and (dead := await self._held.check_route()):
            raise NotReady(dead)
        self._held.browser.signed_in = bool(answer)
        self._held.writer.note("checked", signed_in=bool(answer))
        return bool(answer)

    async def _sign_in(self, check: Step, browser: Browser) -> None:
        self.logins += 1
        self._stumbled = True
        self._on_new_login()
        login = self._registry.logins.find(self.profile.tags)
        if login is None:
            why = "the check says that it is signed out"
        elif not await self._held.writer.write(health.count_login, _LOGINS_WITHOUT_PROGRESS):
            why = "it was signed out again after two logins, with no job done between"
        else:
            try:
                await self._run_hook(login, browser, LOGIN_TIMEOUT)
            except NotReady:
                raise
            except Exception as error:
                why = f"the login hook failed: {summary(error)}"
            else:
                if await self._check(check, browser):
                    return
                why = "it is still signed out after the login hook ran"
        raise NotReady(await self._send_to_review(why))

    async def _run_hook(self, hook: Step, browser: Browser, timeout: float) -> Any:
        page = None
        try:
            async with asyncio.timeout(timeout):
                if "page" in hook.wants:
                    page = await browser.new_page()
                offered = {
                    "page": page,
                    "request": browser.context.request,
                    "profile": self.profile,
                }
                answer = await hook.function(**{name: offered[name] for name in hook.wants})
            await self._held.browser.save(page, storage=page is not None)
            return answer
        except (NeedsReview, Cooldown) as signal:
            raise NotReady(await self.obey(signal)) from None
        except Exception:
            if not await browser.responsive():
                await browser.kill()
                await self.set_back("The browser died while a hook ran.")
                raise NotReady("the browser died") from None
            if dead := await self._held.check_route():
                raise NotReady(dead) from None
            raise
        finally:
            if page:
                await browser.close_page(page)

    async def _send_to_review(self, why: str) -> str:
        why = clip(self._held.redact(why))
        log.warning("Profile %s needs review: %s", self._held.lease.profile, why)
        await self._held.writer.write(health.send_to_review, why)
        return why
