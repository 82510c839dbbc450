"""A person's visit to a profile: wait for its lease, show its browser, and hand it back."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from leasewright.browser.bounded import in_background
from leasewright.client.client import Client, backend_of
from leasewright.errors import Forbidden, InvalidInput, LeaseLost, LeasewrightError, without_hint
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.standalone import hold_profile
from leasewright.model.access import TokenRecord
from leasewright.model.records import ProfileRecord
from leasewright.model.values import count
from leasewright.store.views.holders import ByHand
from leasewright.tasks.app import App, Registry, registry_of
from leasewright.tasks.supply import Step
from leasewright.web.problems import for_a_page
from leasewright.web.remote.messages import Hello, Message, Signal, Size, web_address
from leasewright.web.remote.view import View
from leasewright.worker.checking import check_visit, readiness_of
from leasewright.worker.evidence import summary
from leasewright.worker.execution.readiness import Readiness, call_hook

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.browser.chromium.launch import Browser

log = logging.getLogger("leasewright.web")

IDLE_SECONDS = 600.0
# Long enough to fetch a code from another app on a phone, which drops the socket meanwhile.
GONE_SECONDS = 60.0
_LOOK_EVERY = 0.25
_USES = ("down", "key", "paste", "answer", "go")
_SHUT_OUT = "You are signed out of the control room, or may no longer sign in to this profile."


class Status(StrEnum):
    WAITING = "waiting"
    OPEN = "open"
    CHECKING = "checking"
    SAVING = "saving"
    HANDED_BACK = "handed_back"
    RELEASED = "released"


class Visitor(NamedTuple):
    caller: TokenRecord
    client: Client
    """It acts in the caller's name."""
    still_allowed: Callable[[], Awaitable[bool]]


class RemoteSession:
    """It outlives a viewer's socket by `GONE_SECONDS`, so that the page can reconnect.

    It belongs to the token that opened it, in whose name it approves, and ends with that token.
    """

    def __init__(self, visitor: Visitor, app: App | None, name: str, hello: Hello) -> None:
        self.name = name
        self.visitor = visitor
        self.stage = Status.WAITING
        self.words = "Taking the lease."
        self.view: View | None = None
        self.viewer: str | None = None
        self.changed = asyncio.Event()
        """Replaced for each socket, which tells the socket before it to stop."""
        self._client = visitor.client
        self._registry = registry_of(app) if app else Registry()
        self._url = web_address(hello.url) if hello.url.strip() else None
        self._size = hello.size
        self._last_input = self._gone_since = time.monotonic()
        self.held: ActiveLease | None = None
        self._done = asyncio.Event()
        """The person hands the browser back or, with `_why_closed`, has only stopped using it."""
        self._why_closed: str | None = None
        self._found = ""
        self._leading_in: asyncio.Task[Any] | None = None
        self._verdict: str | None = None
        self._all_is_well = False
        self._why_released: str | None = None
        self._holding = in_background(self._hold())
        self.task = in_background(self._watch_over())

    @property
    def over(self) -> bool:
        return self.stage in (Status.HANDED_BACK, Status.RELEASED)

    @property
    def abandoned_in(self) -> float | None:
        """If nobody is watching: in how many seconds it lets go."""
        if self.over or self.viewer is not None:
            return None
        return max(self._gone_since + GONE_SECONDS - time.monotonic(), 0)

    def attach(self, viewer: str, size: Size) -> asyncio.Event:
        self.changed.set()
        self.viewer, self.changed = viewer, asyncio.Event()
        self.changed.set()
        self._resize(size)
        return self.changed

    def detach(self, attached: asyncio.Event) -> None:
        if attached is self.changed:
            self.viewer, self._gone_since = None, time.monotonic()

    def describe(self) -> dict[str, Any]:
        shown = self.view.describe() if self.view else {}
        return {"stage": self.stage, "words": self.words, "good": self._all_is_well, **shown}

    def take(self, message: Message) -> None:
        if isinstance(message, Hello):
            return
        if isinstance(message, Size):
            self._resize(message)
            return
        self._last_input = time.monotonic()
        if message.type == "leave":
            self._close("You closed the view.")
        elif self.view is None or self.stage is not Status.OPEN:
            return
        elif isinstance(message, Signal):
            self._done.set()
        else:
            if self.held and message.type in _USES:
                # A hand back that failed has left a verdict.
                self.held.browser.note_use(touch=message.type != "go")
            if self._leading_in and message.type != "move":
                self._leading_in.cancel()
            try:
                self.view.take(message)
            except InvalidInput as error:
                self.view.say(str(error))

    def release(self, why: str) -> None:
        """Let go of the lease, and approve nothing."""
        if self._why_released is None and self.stage is not Status.SAVING and not self.over:
            self._why_released = why
            self._move_to(Status.SAVING, "Closing the browser.")
            self._holding.cancel()

    def _close(self, why: str) -> None:
        """As `release`, but the check first sees what has become of the login."""
        if self.stage is Status.OPEN:
            self._why_closed = why
            self._move_to(Status.CHECKING, "Saving the login.")
            self._done.set()
        else:
            self.release(why)

    def _resize(self, size: Size) -> None:
        self._size = size
        if self.view:
            self.view.take(size)

    def _notify(self) -> None:
        self.changed.set()

    def _move_to(self, stage: Status, words: str) -> None:
        self.stage, self.words = stage, words
        self._notify()

    async def _watch_over(self) -> None:
        while not (await asyncio.wait([self._holding], timeout=_LOOK_EVERY))[0]:
            now = time.monotonic()
            if not await self.visitor.still_allowed():
                self.release(_SHUT_OUT)
            elif self._why_closed:
                continue
            elif self.viewer is None and now - self._gone_since > GONE_SECONDS:
                self._close("The view was left.")
            elif self.stage is Status.OPEN and now - self._last_input > IDLE_SECONDS:
                self._close(f"There was no input for {idle_time()}.")
        error = None if self._holding.cancelled() else self._holding.exception()
        if error and not isinstance(error, LeasewrightError | LeaseLost):
            log.error("The view of profile %s failed: %s", self.name, summary(error))
            error = LeasewrightError("The view failed. The server's log has the cause.")
        if self._verdict:
            self._move_to(Status.HANDED_BACK, self._verdict)
        else:
            why = self._why_released or self._why_closed or "The server is stopping."
            said = for_a_page(error) if error else why + self._found
            self._move_to(Status.RELEASED, f"{said} The lease is free, and nothing was approved.")

    async def _hold(self) -> None:
        explaining = in_background(self._explain_wait())
        try:
            async with hold_profile(
                backend_of(self._client), self.name, ByHand.VIEW, timeout=None
            ) as held:
                explaining.cancel()
                self._move_to(Status.WAITING, "Starting the browser.")
                self.held = held
                held.browser.for_person = held.browser.untouched = True
                browser = await held.browser.open()
                async with readiness_of(held, self._registry) as readiness:
                    await self._visit(readiness, browser)
        finally:
            explaining.cancel()

    async def _explain_wait(self) -> None:
        account = (await asyncio.to_thread(self._client.profiles.get, self.name)).account
        while self.stage is Status.WAITING:
            holder = (await asyncio.to_thread(self._client.accounts.get, account)).holder
            if holder and self.stage is Status.WAITING:
                self._move_to(
                    Status.WAITING,
                    f"Waiting for the lease of account {account}, which {holder} holds. "
                    "It has been asked to give way, and a submit that has started finishes first.",
                )
            await asyncio.sleep(1)

    async def _visit(self, readiness: Readiness, browser: Browser) -> None:
        held = readiness.held
        death_watch = in_background(self._watch_for_death(browser))
        check = self._registry.checks.find(held.profile.tags.split())
        try:
            await self._show(readiness, browser, check)
            if self._why_closed is None:
                await self._approve(held, bool(check))
            elif check:
                self._move_to(Status.CHECKING, "Saving the login and checking it.")
                await held.browser.save()
                found = await check_visit(readiness, check, handing_back=False)
                self._found = f" {found.words}."
            self._move_to(Status.SAVING, "Closing the browser.")
        finally:
            death_watch.cancel()

    async def _show(self, readiness: Readiness, browser: Browser, check: Step | None) -> None:
        """Returns once the view is closed, or is handed back and the check has no doubt."""
        held, view = readiness.held, View(browser, self._size, self._notify)
        try:
            page = await view.open()
            self.view = view
            view.take(self._size)
            self._lead_in(held, browser, view, page, check)
            while True:
                self._last_input = time.monotonic()
                self._done.clear()
                self._move_to(Status.OPEN, "You hold the lease. Sign in, then hand it back.")
                await self._done.wait()
                if self._why_closed:
                    return
                self._move_to(Status.CHECKING, "Saving the login and checking it.")
                await view.dismiss_dialogs()
                await held.browser.save()
                found = check and await check_visit(readiness, check, handing_back=True)
                if not found or found.passed:
                    return
                view.say(f"{found.words}. Nothing was approved.")
        finally:
            self.view = None
            if self._leading_in:
                self._leading_in.cancel()
            await view.close()

    async def _approve(self, held: ActiveLease, checked: bool) -> None:
        if not await self.visitor.still_allowed():
            raise Forbidden(_SHUT_OUT)
        self._move_to(Status.SAVING, "Closing the browser.")
        await held.approve()
        profile = await asyncio.to_thread(self._client.profiles.get, self.name)
        self._all_is_well = checked and profile.ready
        self._verdict = _verdict(checked, profile)

    async def _watch_for_death(self, browser: Browser) -> None:
        await browser.dead.wait()
        self.release("The browser died.")

    def _lead_in(
        self, held: ActiveLease, browser: Browser, view: View, page: Page, check: Step | None
    ) -> None:
        """With no address, the check's own way to the site ends where a person is needed."""
        if self._url:
            view.go(self._url)
        elif check and "page" in check.wants:
            self._leading_in = in_background(call_hook(check, held, browser, page))
        else:
            view.say("Type the site's address above.")


def _verdict(checked: bool, profile: ProfileRecord) -> str:
    found = (
        "The check says that it is signed in."
        if checked
        else "What the browser had is saved, but not yet checked. "
        "A worker checks whether it is signed in before the next job."
    )
    if not profile.ready:
        return (
            f"{found} Its jobs still cannot run. {without_hint(str(profile.detail), profile.hint)}"
        )
    return f"{found} Its jobs can run again." if checked else found


def idle_time() -> str:
    return count(round(IDLE_SECONDS / 60), "minute")
