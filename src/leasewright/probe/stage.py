"""Runs the flow probe's jobs on a held profile, one step at a time. No step is ever repeated."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any

from leasewright.errors import Cooldown, Fail, NeedsReview, NotSubmitted, ReceiptError, TimedOut
from leasewright.lease.held import Held
from leasewright.model import gate, limits
from leasewright.model.records import Phase
from leasewright.model.standing import UNLIMITED
from leasewright.model.values import clip, to_json
from leasewright.probe.flow_report import Submission
from leasewright.probe.midway import Midway
from leasewright.probe.orders import CONFIRM, SEND
from leasewright.probe.probe_job import ProbeJob
from leasewright.probe.tab import Inconclusive
from leasewright.store import endings, standings
from leasewright.store.fence import Fenced
from leasewright.tasks.spec import TaskSpec
from leasewright.worker import delays
from leasewright.worker.evidence import summary
from leasewright.worker.readiness import NotReady, Readiness

_ASK_PACE_EVERY = 0.5


class Stage:
    def __init__(
        self,
        held: Held,
        readiness: Readiness,
        spec: TaskSpec,
        args: Mapping[str, Mapping[str, Any]],
    ) -> None:
        self.submissions: list[Submission] = []
        self._held = held
        self._readiness = readiness
        self._spec = spec
        self._args = args
        self._settled_at = time.monotonic() + held.settle_until - held.lease.now()

    async def play(self, moves: list[tuple[str, str]]) -> list[ProbeJob]:
        """Make the moves, then poll and collect. A job that fails keeps its error, and stops."""
        await self.settle()
        readiness, scratch = self._readiness, self._held.bench.scratch
        try:
            browser = await readiness.browser()
        except NotReady as error:
            raise Inconclusive(f"The profile is not ready: {error}") from None
        logins = readiness.logins
        jobs = {
            name: ProbeJob(
                name, slot, self._spec, self._args[name], browser, readiness.profile, scratch
            )
            for slot, name in enumerate(dict(moves))
        }
        try:
            await self._interleave(jobs, moves)
            await self._finish(jobs.values())
        finally:
            for job in jobs.values():
                await job.close_page()
        if any(job.error for job in jobs.values()):
            if browser.dead.is_set():
                raise Inconclusive("The browser died.")
            if cause := await readiness.true_cause(logins, time.monotonic()):
                raise Inconclusive(f"A job failed for a cause outside the flow: {cause}.")
        else:
            readiness.note_progress()
        await self._held.browser.save()
        return list(jobs.values())

    async def settle(self) -> None:
        """Let a request that may be on the wire land before anyone else uses the account."""
        await asyncio.sleep(self._settled_at - time.monotonic())

    def failure(self, job: ProbeJob) -> str:
        assert job.error
        return clip(
            self._held.redact(f"Job {job.name} failed in {job.phase}: {summary(job.error)}")
        )

    async def _interleave(self, jobs: dict[str, ProbeJob], moves: list[tuple[str, str]]) -> None:
        sending: asyncio.Task[None] | None = None
        midway = None
        try:
            for name, move in moves:
                job = jobs[name]
                if move == CONFIRM and sending:
                    if midway:
                        _refuse_unfair_hold(midway, jobs.values(), job)
                        midway.release()
                    await sending
                elif job.error:
                    continue
                elif move == SEND:
                    await job.prepare(Phase.SUBMIT)
                    midway = await Midway.watch(job.page) if job.page else None
                    sending = asyncio.create_task(self._submit(job))
                    await _until_held(sending, midway)
                elif move == Phase.SUBMIT:
                    await self._submit(job)
                else:
                    async with self._minding(job):
                        await job.call(Phase(move))
        finally:
            if midway:
                midway.release()
            if sending:
                sending.cancel()
                await asyncio.wait([sending])

    async def _submit(self, job: ProbeJob) -> None:
        await self._wait_for_turn(job)
        shown = None
        try:
            async with self._minding(job):
                receipt = await job.call(Phase.SUBMIT)
                if receipt is None or receipt is False or receipt in ("", [], {}):
                    raise ReceiptError(f"It returned {receipt!r}, which is no receipt.")
                text = to_json("The receipt", receipt, limits.RECEIPT_BYTES)
                job.receipt, shown = json.loads(text), clip(self._held.redact(text), 200)
        finally:
            in_doubt = shown is None and not isinstance(job.error, NotSubmitted)
            self.submissions.append(Submission(job.name, job.workspace, shown, in_doubt))
        if not self._spec.options.keep_page:
            await job.close_page()

    async def _wait_for_turn(self, job: ProbeJob) -> None:
        while True:
            answer = await self._held.writer.write(self._take_turn, job.workspace)
            if isinstance(answer, str):
                raise Inconclusive(f"The probe stopped before its next submission: {answer}")
            if answer:
                return
            await asyncio.sleep(_ASK_PACE_EVERY)

    def _take_turn(self, fenced: Fenced, workspace: str) -> bool | str:
        """Whether the account's pace lets a submission start now, or why the gate is shut."""
        tx = fenced.tx
        profile = standings.one(tx, fenced.lease.profile)
        if block := gate.check(profile, "", tx.now):
            return block.cause
        if profile.revision != self._held.revision:
            return "its settings changed"
        if profile.paced and self._spec.options.paced:
            if standings.rooms(tx, [profile]).get(profile.account, UNLIMITED).paced <= 0:
                return False
            endings.count_start(fenced, tx.now)
        fenced.emit("probe_submitted", task=self._spec.name, workspace=workspace)
        return True

    async def _finish(self, jobs: Iterable[ProbeJob]) -> None:
        for job in jobs:
            if not job.error and Phase.POLL in self._spec.steps:
                async with self._minding(job):
                    await self._poll(job)
        for job in jobs:
            if not job.error:
                async with self._minding(job):
                    job.result = json.loads(to_json("The result", await job.call(Phase.COLLECT)))

    async def _poll(self, job: ProbeJob) -> None:
        options, started = self._spec.options, time.monotonic()
        errors = 0
        while True:
            try:
                if await job.call(Phase.POLL):
                    return
                errors = 0
            except (Fail, NeedsReview, Cooldown):
                raise
            except Exception:
                # A worker would go on until poll_timeout. Here a person is waiting.
                if (errors := errors + 1) >= options.max_attempts:
                    raise
            if (waited := time.monotonic() - started) >= options.poll_timeout:
                raise TimedOut(f"Not ready within the poll_timeout of {options.poll_timeout:g} s.")
            await asyncio.sleep(delays.poll_interval(options, waited))

    @contextlib.asynccontextmanager
    async def _minding(self, job: ProbeJob) -> AsyncIterator[None]:
        """Keep what the user's code raises. The tab closes at once: a click can still fire."""
        try:
            yield
        except BaseException as error:
            await job.close_page()
            if job.phase in (Phase.ENTER, Phase.SUBMIT) and not isinstance(error, NotSubmitted):
                self._settled_at = time.monotonic() + self._spec.options.settle
            if isinstance(error, NeedsReview | Cooldown):
                why = await self._readiness.obey(error)
                raise Inconclusive(f"The flow stopped the probe: {why}") from None
            if not isinstance(error, Exception):
                raise
            job.error = error


async def _until_held(sending: asyncio.Task[None], midway: Midway | None) -> None:
    """A submit that reads nothing after its write has no middle, and just runs to its end."""
    reached = asyncio.create_task((midway.reached if midway else asyncio.Event()).wait())
    try:
        await asyncio.wait([sending, reached], return_when=asyncio.FIRST_COMPLETED)
    finally:
        reached.cancel()
    if sending.done():
        sending.result()


def _refuse_unfair_hold(midway: Midway, jobs: Iterable[ProbeJob], held: ProbeJob) -> None:
    if midway.reached.is_set() and [job for job in jobs if job.error] == [held]:
        raise Inconclusive(
            f"Job {held.name} gave up while the probe held it in the middle of its submit. Give "
            "submit longer timeouts than another job needs to configure, or to wait for its pace."
        )
