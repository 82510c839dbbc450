"""`JobRun`: one claim of a stored job. It alone changes what is known of the job while it runs."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from leasewright.browser.lingering import Chain
from leasewright.errors import DamagedData, InvalidInput, NotSubmitted, message_of
from leasewright.lease import log_masking
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import secret_arguments
from leasewright.model.masking import Mask
from leasewright.model.money import Price
from leasewright.model.records import AGENT_TAB, Cause, Phase, State
from leasewright.model.values import clip, moment
from leasewright.model.work import Claimed, NewJob
from leasewright.store.jobs import restored, workspaces
from leasewright.store.money import purses
from leasewright.store.runs import asking, references, runs, transitions
from leasewright.tasks.app import Registry
from leasewright.tasks.job import Job
from leasewright.worker.evidence import Failed, LockTimeout, timed_out
from leasewright.worker.execution.balance import BalanceReader
from leasewright.worker.execution.executor import PhaseExecutor
from leasewright.worker.execution.locks import Locks
from leasewright.worker.execution.payment import Payment
from leasewright.worker.execution.places import Places
from leasewright.worker.execution.readiness import Readiness
from leasewright.worker.execution.tab_asker import TabAsker
from leasewright.worker.tracing import Tracing

log = logging.getLogger("leasewright.worker")

# Where a test can pause or crash a job, in the order that a flow passes them.
CHECKPOINTS = (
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
    "before_resubmit",
    "after_resubmit",
    "after_run",
)
CheckpointHook = Callable[[str, "JobRun"], Awaitable[None]]

_LONGEST_SHOWN_RECEIPT = 500


class WorkerContext(NamedTuple):
    """What all the jobs of one worker share."""

    registry: Registry
    checkpoint: CheckpointHook | None
    tracing: Tracing
    endings: Counter[State]
    """How many runs have left their jobs in each state."""
    unproven: set[str]
    """The flows that can halt, and of which no job has succeeded here since the last one failed."""

    @property
    def prices(self) -> dict[str, Price]:
        return purses.prices_of({name: spec.flags for name, spec in self.registry.tasks.items()})


class LeaseContext(NamedTuple):
    """What the jobs of one lease share."""

    locks: Locks
    readiness: Readiness
    worker_context: WorkerContext
    balance: BalanceReader | None = None
    places: Places | None = None


class Interruption(NamedTuple):
    why: str
    crash: bool = False


class Interrupted(BaseException):
    """The job is stopping for a cause outside it. It is raised only between phases."""


def _log_warning(held: ActiveLease, job: int, text: str) -> str:
    text = clip(held.redact(text))
    log.warning("Job %d: %s", job, text, extra={"job": job})
    return text


class JobRun(PhaseExecutor):
    def __init__(
        self,
        lease_context: LeaseContext,
        claimed: Claimed,
        slot: int,
        make_job: Callable[[JobRun], Job],
    ) -> None:
        self.claimed = claimed
        self.id = claimed.id
        self.slot = slot
        self.locks = lease_context.locks
        self.places = lease_context.places
        self.unplaced = False
        """It was claimed ahead of a place under `max_pending`, and got none."""
        self.polled_at = 0.0
        """What `polled_for` was when this run's latest poll began."""
        self.followups: list[NewJob] = []
        self.interruption: Interruption | None = None
        self.protected = False
        """From just before the intent until the receipt, only a crash interrupts."""
        self.begun = False
        """Some of its own code has run, or is about to."""
        self.unsettled = False
        """A request of a cut-off `enter` may be on the wire."""
        self.workspace_read = False
        self._worker_context = lease_context.worker_context
        self._ended = False
        self._login_saved = False
        """None of its code has run since."""
        self._waited_before = 0.0
        self._unfetched: dict[Path, str] = {}
        self.registry = lease_context.worker_context.registry
        spec = self.registry.tasks[claimed.task]
        super().__init__(spec, lease_context.readiness, make_job)
        self._given = Mask()
        self._unshown = Mask()
        """Those of `_given` that no other argument shows anyway."""
        self.mask = Mask(self.held.vault.mask, self._unshown)
        self.phase = claimed.first_phase(spec.flags.flow)
        self.has_intent = claimed.intent_at is not None
        self.receipt = claimed.receipt
        self.payment = Payment(spec, self.held, self.id, lease_context.balance)

    @cached_property
    def asker(self) -> TabAsker:
        def cancelled() -> Interrupted:
            self.interrupt(Interruption("it was cancelled"))
            return Interrupted()

        asker = super().asker
        asker.job, asker.on_withdrawal = self.id, cancelled
        return asker

    @property
    def stopping(self) -> bool:
        return self.interruption is not None or super().stopping

    @property
    def is_agents_tab(self) -> bool:
        return self.spec.name.startswith(AGENT_TAB)

    @property
    def chain(self) -> Chain:
        """A later write of a tab that has submitted, or had a lock, could be a part of that."""
        submitted = self.has_intent and self.claimed.intent_at is None
        shared = submitted or self.locks.was_held_by(self.id)
        return Chain.NEW_READS if shared else Chain.ANYTHING_NEW

    @property
    def polled_for(self) -> float:
        """Without the time in which it waited for a person."""
        now = self.held.lease.now()
        return now - (self.claimed.polling_since or now) - self.scope.waited + self._waited_before

    def interrupt(self, interruption: Interruption) -> bool:
        """Note why it must stop. Returns whether to cancel it now."""
        first = self.interruption is None
        if first or interruption.crash:
            self.interruption = interruption
        return first and not self.protected

    def end(self) -> None:
        self._ended = True
        self.held.secret_arguments.pop(self.id, None)
        self.held.job_masks.pop(self.id, None)
        # With no way back from its scope, it is freed at once, and not by the garbage collector.
        self.scope.warn_with(partial(_log_warning, self.held, self.id))

    async def resolve_references(self) -> None:
        db = self.held.resources.backend.db
        try:
            if self.claimed.refs is None:
                if not self.has_intent and secret_arguments.has_masks(self.claimed.args):
                    await asyncio.to_thread(db.read_indexed, references.check_masks, self.claimed)
                return
            found = await asyncio.to_thread(db.read_indexed, references.resolve, self.claimed)
        except InvalidInput as error:
            raise Failed(Cause.INVALID_ARGUMENTS, message_of(error), error.hint) from None
        await self.held.writer.write(references.store, self.id, found, job=self.id)
        self.claimed = self.claimed._replace(args=found.args, files=found.files, refs=None)

    def validate(self) -> None:
        claimed, cipher = self.claimed, self.held.resources.backend.cipher
        args = secret_arguments.opened(cipher, claimed.task, claimed.args)
        self._hide(secret_arguments.carried(cipher, claimed.task, claimed.args))
        given = json.loads(args)
        if names := self.spec.arguments.secrets:
            hidden = secret_arguments.texts_in(secret_arguments.values_of(args, names))
            self.held.secret_arguments[self.id] = [*hidden]
        for name, value in json.loads(claimed.files).items() if claimed.files else ():
            is_list = isinstance(value, list)
            given[name] = list(map(self._place, value)) if is_list else self._place(value)
        try:
            how: dict[str, Any] = {"from_table": claimed.from_table, "notation": claimed.notation}
            how["submitted"] = claimed.intent_at is not None or claimed.receipt is not None
            self.bind(validated := self.spec.arguments.validate(given, **how))
        except BaseException as error:
            # A validator's message may repeat the value.
            self._hide(self.held.secret_arguments.get(self.id, ()))
            if isinstance(error, InvalidInput):
                raise Failed(Cause.INVALID_ARGUMENTS, message_of(error), error.hint) from None
            raise
        if names:
            shown = secret_arguments.masked(json.loads(claimed.args), names).values()
            self._hide(secret_arguments.secret_texts(validated), {*map(str, shown)})
        if self.spec.flags.unit and not (self.has_intent and claimed.price is not None):
            self._work_out_cost(validated)

    def _work_out_cost(self, flow: Any) -> None:
        try:
            self.payment.cost = self.spec.cost_of(flow)
        except InvalidInput as error:
            if not self.has_intent:
                raise Failed(Cause.INVALID_COST, f"Nothing was submitted. {error}") from None
            self.warn(f"No budget counts what it may have cost. {error}")
        if self.has_intent:
            # It was submitted before a restore, or before its task had a cost.
            self.payment.store_cost()

    async def reserve(self) -> None:
        """Set its price aside, or raise `Interrupted`."""
        if refusal := await self.payment.reserve():
            self.interruption = self.interruption or Interruption(refusal)
            raise Interrupted

    async def take_place(self) -> None:
        """Wait for one if it was claimed ahead of it, or raise `Interrupted`."""
        if self.places and not self.claimed.pending and (why := await self.places.take(self.id)):
            self.unplaced, self.interruption = True, self.interruption or Interruption(why)
            raise Interrupted

    async def widen_intent(self) -> None:
        """After a restore, the stored time is not that of a submission which was lost."""
        if self.claimed.restored:
            db = self.held.resources.backend.db
            self.job.intent_at = moment(
                await asyncio.to_thread(db.read, restored.earliest_intent, self.id)
            )

    def _hide(self, secrets: Iterable[str], shown: Container[str] = ()) -> None:
        for secret in secrets:
            self._given.add(secret)
            # An amount that equals the PIN is still an amount, and a mask would give the PIN away.
            if secret not in shown:
                self._unshown.add(secret)
        if self._given:
            self.held.job_masks[self.id] = self._given
            log_masking.watch(self._given)

    async def reach(self, name: str, *, done: bool = False) -> None:
        """Work that is `done` is worth storing, even for a job that was told to stop."""
        if self._worker_context.checkpoint:
            await self._worker_context.checkpoint(name, self)
        if not done:
            self.held.validity.ensure()
            if self.interruption and not self.protected:
                raise Interrupted

    async def prepare(self, phase: Phase) -> None:
        if self._unfetched and phase in self.spec.steps and phase is not Phase.POLL:
            for lost in await asyncio.to_thread(self._fetch_inputs):
                if not self.has_intent:
                    raise Failed(Cause.ERROR, lost)
                # It may be paid for, and the later phases seldom read their inputs.
                self.warn(lost)
        await super().prepare(phase)
        if self.spec.flags.once:
            await self.held.writer.write(runs.begin_last_try, self.id, job=self.id)
        self.begun, self._login_saved = True, False
        if phase is Phase.POLL:
            self.polled_at = self.polled_for

    async def store_intent(self) -> None:
        """Raises `Interrupted` if the job must not submit after all."""
        self.protected = True
        # From here on the store may hold the intent, whatever we get to hear of it.
        self.has_intent, entering, self.phase = True, self.phase, Phase.SUBMIT
        facts = self.id, self.held.revision, self.options.settle, self.payment.cost
        asked_at = self.held.lease.now()
        if refusal := await self.held.writer.write(runs.store_intent, *facts, job=self.id):
            self.has_intent, self.phase = False, entering
            why = refusal if isinstance(refusal, str) else self.payment.refused(refusal)
            self.interruption = self.interruption or Interruption(why)
            raise Interrupted
        self.job.intent_at = moment(asked_at)

    async def store_receipt(self, receipt: Any) -> None:
        text = self._receipt_text(receipt)
        stored = self.held.writer.submit(
            runs.store_receipt, self.id, text, self._shown(text), False, job=self.id
        )
        self._start_polling(text)
        self.payment.end_back_off()
        await stored
        self.protected = False

    async def store_recovered_receipt(self, receipt: Any) -> None:
        text = self._receipt_text(receipt)
        if self.claimed.restored and workspaces.is_edited(self.job.workspace):
            raise Failed(
                Cause.EDIT_LOST,
                f"The site took it as {text} after an edit that the backup may lack, so these may "
                "not be its arguments. Make them what the site shows before you resolve it with "
                "that receipt.",
                hint=f"Edit them with: leasewright job edit {self.id}",
            )
        if self.options.lock:
            # It may be that of a job which is submitting, and has yet to store it.
            await self.locks.wait_out(self.options.lock, self.id)
        owner = await self.held.writer.write(
            runs.store_recovered_receipt, self.id, text, self._shown(text), job=self.id
        )
        if owner is not None:
            whose = "this job's earlier submission" if owner == self.id else f"job {owner}"
            raise Failed(
                Cause.ERROR,
                f"recover returned the receipt of {whose}, so it cannot tell the two apart. "
                "Have it look for something that only this job submitted, such as job.workspace, "
                "or choose from job.unheld(receipts).",
            )
        if self.claimed.restored and await self.held.writer.write(asking.has_unused, self.id):
            self.warn("It was submitted before the restore, so on an earlier answer than yours.")
        self._start_polling(text)

    def note_workspace_read(self) -> None:
        self.workspace_read = True

    def take_edited_workspace(self) -> bool:
        """An edit after the backup would have given it that one. False if none is to be tried."""
        # Code that has not read the workspace would say the same of any other.
        matters = self.claimed.restored and self.workspace_read
        if not matters or workspaces.is_edited(self.job.workspace):
            return False
        self.job.workspace = workspaces.after_edit(self.job.workspace)
        return True

    async def leave_lock(self, error: BaseException) -> None:
        """Close the tab before the lock is released: a pending click can still fire."""
        # Before the next job in line can store its intent.
        self.payment.heed(error)
        if self.has_intent:
            on_the_wire = not isinstance(error, NotSubmitted)
        else:
            # A late request of a cut-off `enter` would switch the draft under the next job.
            cut_off = isinstance(error, asyncio.CancelledError) or timed_out(error)
            on_the_wire = self.unsettled = self.phase is Phase.ENTER and (cut_off or self.page_died)
        try:
            await self.abandon_page()
        finally:
            if on_the_wire:
                self.locks.shut_for(self.options.settle)

    async def leave_own_lock(self) -> None:
        """As `leave_lock`, for a plain task whose `job.lock` block was cut off."""
        try:
            await self.abandon_page()
        finally:
            if self.browser is not None:
                self.locks.shut_for(self.options.settle)
                self.held.writer.post(transitions.shut_locks, self.options.settle)

    def add_followup(self, followup: NewJob) -> None:
        self.followups.append(followup)

    def read_afresh(self) -> None:
        super().read_afresh()
        self.followups.clear()

    @contextlib.asynccontextmanager
    async def lock_timeout(self, limit: float) -> AsyncIterator[None]:
        try:
            async with self.scope.limit(limit) as deadline:
                yield
        except TimeoutError as error:
            if deadline.expired():
                raise LockTimeout(limit) from error.__context__
            raise

    def warn(self, text: str) -> None:
        text = _log_warning(self.held, self.id, text)
        if not self._ended:
            self.held.writer.post(runs.warn, self.id, text, job=self.id)

    async def save_login(self) -> None:
        if self.browser is not None and not self._login_saved:
            await self.held.browser.save(self.page, storage=self.page is not None)
            self._login_saved = True

    def _enter(self, phase: Phase) -> None:
        if phase is not self.phase:
            self.phase = phase
            self.held.writer.post(runs.set_phase, self.id, phase, self.options.settle, job=self.id)

    def _span(self, phase: Phase) -> contextlib.AbstractContextManager[None]:
        return self._worker_context.tracing.span(phase, self.claimed, self.held.lease)

    def _shown(self, receipt: str) -> Any:
        """As events may show it."""
        harmless = len(receipt) <= _LONGEST_SHOWN_RECEIPT and self.held.redact(receipt) == receipt
        return json.loads(receipt) if harmless else None

    def _start_polling(self, receipt: str) -> None:
        self.receipt, self.phase = receipt, Phase.POLL
        self.claimed = self.claimed._replace(polling_since=self.held.lease.now())
        self._waited_before = self.scope.waited

    def _place(self, file: dict[str, Any]) -> Path:
        # A folder for each, since two inputs may have one name.
        path = self.folder / str(len(self._unfetched)) / str(file["name"])
        self._unfetched[path] = file["blob"]
        return path

    def _fetch_inputs(self) -> list[str]:
        """Returns what is to be said of those that are lost."""
        lost = []
        for path, blob in self._unfetched.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.held.resources.backend.blobs.get(blob, path)
            except DamagedData as error:
                lost.append(f"The input {path.name} is lost. {error}")
        self._unfetched = {}
        return lost
