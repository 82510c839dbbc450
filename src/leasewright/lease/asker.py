"""`Asker`: puts a question to a person, while the code that asked waits where it is."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, Protocol

from leasewright.errors import LeasewrightError, StorageError, TimedOut
from leasewright.model.profile_state import ProfileState
from leasewright.model.questions import Answer, NewQuestion, QuestionEnd, check_text
from leasewright.model.values import check_seconds, clip, spell_seconds
from leasewright.store.runs import asking
from leasewright.tasks.job import Profile, with_secrets

if TYPE_CHECKING:
    from leasewright.lease.profile_browser import BrowserResources
    from leasewright.lease.vault import Vault
    from leasewright.lease.writer import FencedWriter

log = logging.getLogger("leasewright.lease")

listener: ContextVar[Callable[[int], None] | None] = ContextVar("listener", default=None)
"""A command that asks at its terminal sets this, and is told each id in place of the log."""

_LOOK_EVERY = 0.2


class Held(Protocol):
    """An `ActiveLease`."""

    profile: ProfileState
    resources: BrowserResources
    vault: Vault
    writer: FencedWriter

    def redact(self, text: str) -> str: ...


class Asker:
    """This one is a script's. A worker's knows the tab and the time limits of the code."""

    job: int | None = None

    def __init__(self, held: Held) -> None:
        self.asked = False
        self.unanswered: str | None = None
        """Why the profile needs review, if a `profile.ask` has timed out."""
        self.holds_up: set[int] = set()
        """The jobs that wait for the hook which has this asker."""
        self._held = held

    @property
    def profile(self) -> Profile:
        row = self._held.profile
        return with_secrets(Profile(row.name, row.account, row.tags.split(), row.region), self)

    def secret(self, name: str) -> str:
        return self._held.vault.secret(name)

    async def totp(self, name: str) -> str:
        return await self._held.vault.totp(name)

    async def ask(self, question: str, wait: float | timedelta | str) -> str:
        new = NewQuestion(clip(self._held.redact(check_text(question))), secret=True)
        try:
            answer = await self.wait_for(new, check_wait(wait))
        except TimedOut as error:
            self.unanswered = str(error)
            raise
        self.unanswered = None
        self._held.vault.hide_answer(answer.text)
        return answer.text

    async def wait_for(self, new: NewQuestion, wait: float) -> Answer:
        held, writer = self._held, self._held.writer
        self.asked = True
        with self._untimed():
            new = new._replace(picture=await self._picture(new), holds_up=sorted(self.holds_up))
            storing = writer.submit(asking.hold, self.job, new, wait, job=self.job)
            try:
                if id := await asyncio.shield(storing):
                    await self._until_over(id, new)
            except BaseException:
                storing.add_done_callback(self._withdraw)
                raise
            end = await writer.write(asking.take, id, job=self.job) if id else None
        held.profile = held.profile._replace(question=None)
        if isinstance(end, Answer):
            return end
        if end is not QuestionEnd.TIMED_OUT:
            await self._on_withdrawal()
        raise TimedOut(f'Nobody answered "{clip(new.text, 200)}" within {spell_seconds(wait)}.')

    def _withdraw(self, storing: asyncio.Future[int | None]) -> None:
        writer = self._held.writer
        if not storing.exception() and (id := storing.result()) and writer.validity.holds:
            writer.post(asking.take, id, job=self.job)

    async def _until_over(self, id: int, new: NewQuestion) -> None:
        held = self._held
        who = f"Profile {held.profile.name}" if self.job is None else f"Job {self.job}"
        how = f"Answer with: leasewright question answer {id}"
        if tell := listener.get():
            tell(id)
        else:
            log.warning("%s asks: %r. %s", who, clip(new.text, 200), how)
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            held.writer.validity.ensure()
            with contextlib.suppress(StorageError):
                if await asyncio.to_thread(held.resources.backend.db.read, asking.is_over, id):
                    return

    def _untimed(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    async def _picture(self, new: NewQuestion) -> bytes | None:
        return None

    async def _on_withdrawal(self) -> None:
        """It must not read as a timeout, which the code may take for leave to go on."""
        raise LeasewrightError("The question was withdrawn before anybody had answered it.")


def check_wait(wait: object) -> float:
    return check_seconds("wait", wait, 0.1)
