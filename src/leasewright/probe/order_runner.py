"""Runs the flow probe's jobs on a held profile, one step at a time. No step is ever repeated."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping

from leasewright.errors import (
    Busy,
    Cooldown,
    Fail,
    NeedsReview,
    NotSubmitted,
    OutOfCredit,
    Resubmit,
    TimedOut,
)
from leasewright.model.records import Phase
from leasewright.model.values import clip, to_json
from leasewright.probe.flow_report import Submission
from leasewright.probe.orders import CONFIRM, SEND
from leasewright.probe.probe_job import ProbeJob
from leasewright.probe.submit_pause import SubmitPause
from leasewright.probe.tab import Inconclusive
from leasewright.probe.template import Template
from leasewright.tasks.spec import TaskSpec
from leasewright.worker import delays
from leasewright.worker.evidence import summary
from leasewright.worker.execution.phases import call_submit
from leasewright.worker.execution.readiness import NotReady, Readiness

_ASK_PACE_EVERY = 0.5


class OrderRunner:
    def __init__(
        self,
        readiness: Readiness,
        spec: TaskSpec,
        templates: Mapping[str, Template],
    ) -> None:
        self.submissions: list[Submission] = []
        self.flow_read_workspace = False
        self._held = held = readiness.held
        self._readiness = readiness
        self._spec = spec
        self._templates = templates
        self._settled_at = time.monotonic() + held.settle_until - held.lease.now()

    async def play(
        self,
        moves: list[tuple[str, str]],
        template: Template | None = None,
        *,
        stop_at: Callable[[ProbeJob], bool] = lambda _: False,
    ) -> list[ProbeJob]:
        """Make the moves, then poll and collect. A job that fails keeps its error, and stops.

        Once `stop_at` holds for a job after one of its moves, neither job does any more.
        """
        await self.settle()
        readiness = self._readiness
        try:
            browser = await readiness.browser()
        except NotReady as error:
            raise Inconclusive(f"The profile is not ready: {error}") from None
        incidents = readiness.incidents
        jobs = {
            name: ProbeJob(name, slot, self._spec, template or self._templates[name], readiness)
            for slot, name in enumerate(dict(moves))
        }
        try:
            if await self._interleave(jobs, moves, stop_at):
                await self._finish(jobs.values())
        finally:
            for job in jobs.values():
                self.flow_read_workspace |= job.flow_read_workspace
                await job.executor.close_page(for_another=True)
        if any(job.error for job in jobs.values()):
            if browser.dead.is_set():
                raise Inconclusive("The browser died.")
            try:
                await readiness.confirm(incidents)
            except NotReady as cause:
                raise Inconclusive(f"A job failed for a cause outside the flow: {cause}.") from None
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
            self._held.redact(
                f"Job {job.name} failed in {job.executor.phase}: {summary(job.error)}"
            )
        )

    async def _interleave(
        self,
        jobs: dict[str, ProbeJob],
        moves: list[tuple[str, str]],
        stop_at: Callable[[ProbeJob], bool],
    ) -> bool:
        """Return whether all the moves were made."""
        sending: asyncio.Task[None] | None = None
        pause = None
        try:
            for name, move in moves:
                job = jobs[name]
                if move == CONFIRM and sending:
                    if pause:
                        _refuse_unfair_hold(pause, jobs.values(), job)
                        pause.release()
                    await sending
                elif job.error:
                    continue
                elif move == SEND:
                    await job.executor.prepare(Phase.SUBMIT)
                    pause = (
                        await SubmitPause.watch(job.executor.page) if job.executor.page else None
                    )
                    sending = asyncio.create_task(self._submit(job))
                    await _until_held(sending, pause)
                elif move == Phase.SUBMIT:
                    await self._submit(job)
                else:
                    async with self._keeping_error(job):
                        await job.executor.call(Phase(move))
                if stop_at(job):
                    return False
            return True
        finally:
            if pause:
                pause.release()
            if sending:
                sending.cancel()
                await asyncio.wait([sending])

    async def _submit(self, job: ProbeJob) -> None:
        await self._wait_for_turn(job)
        shown = None
        try:
            async with self._keeping_error(job):
                # No check comes before the report says whether this one is in doubt.
                text = job.executor.take_receipt(await call_submit(job.executor, checked=False))
                shown = clip(self._held.redact(text), 200)
        finally:
            in_doubt = shown is None and not isinstance(job.error, NotSubmitted)
            self.submissions.append(Submission(job.name, job.workspace, shown, in_doubt))
            if job.cost and isinstance(job.error, NotSubmitted):
                await self._held.void_unstored(job)
        if not self._spec.options.keep_page:
            await job.executor.close_page(for_another=True)

    async def _wait_for_turn(self, job: ProbeJob) -> None:
        held, spec = self._held, self._spec
        while obstacle := await held.admit_unstored(spec.name, job, spec.options.paced, job.cost):
            if obstacle.until is None:
                why = obstacle.cause
                raise Inconclusive(f"The probe stopped before its next submission: {why}")
            await held.wait_to_start(min(obstacle.until, held.lease.now() + _ASK_PACE_EVERY))

    async def _finish(self, jobs: Iterable[ProbeJob]) -> None:
        for job in jobs:
            if not job.error and Phase.POLL in self._spec.steps:
                async with self._keeping_error(job):
                    await self._poll(job)
        for job in jobs:
            if not job.error:
                async with self._keeping_error(job):
                    job.result = json.loads(
                        to_json("The result", await job.executor.call(Phase.COLLECT))
                    )

    async def _poll(self, job: ProbeJob) -> None:
        options, started = self._spec.options, time.monotonic()
        errors = 0
        while True:
            try:
                if await job.executor.call(Phase.POLL):
                    return
                errors = 0
            except (Fail, Resubmit, NeedsReview, Cooldown):
                raise
            except Exception:
                # A worker would go on until poll_timeout. Here a person is waiting.
                if (errors := errors + 1) >= options.max_attempts:
                    raise
            if (waited := time.monotonic() - started) >= options.poll_timeout:
                raise TimedOut(f"Not ready within the poll_timeout of {options.poll_timeout:g} s.")
            await asyncio.sleep(delays.poll_interval(options, waited))

    @contextlib.asynccontextmanager
    async def _keeping_error(self, job: ProbeJob) -> AsyncIterator[None]:
        """Keep what the user's code raises. The tab closes at once: a click can still fire."""
        job.in_flow = True
        try:
            yield
        except BaseException as error:
            await job.executor.close_page(for_another=True)
            if job.executor.phase in (Phase.ENTER, Phase.SUBMIT) and not isinstance(
                error, NotSubmitted
            ):
                self._settled_at = time.monotonic() + self._spec.options.settle
            if isinstance(error, NeedsReview | Cooldown):
                why = await self._readiness.obey(error, None)
                raise Inconclusive(f"The flow stopped the probe: {why}") from None
            if not isinstance(error, Exception):
                raise
            job.error = error
            # It would count against the order of the steps, and so against the lock.
            if isinstance(error, Busy | OutOfCredit):
                why = self._held.redact(str(error))
                raise Inconclusive(f"The site turned job {job.name} away: {why}") from None
        finally:
            job.in_flow = False


async def _until_held(sending: asyncio.Task[None], pause: SubmitPause | None) -> None:
    """A submit that reads nothing after its write has no middle, and just runs to its end."""
    reached = asyncio.create_task((pause.reached if pause else asyncio.Event()).wait())
    try:
        await asyncio.wait([sending, reached], return_when=asyncio.FIRST_COMPLETED)
    finally:
        reached.cancel()
    if sending.done():
        sending.result()


def _refuse_unfair_hold(pause: SubmitPause, jobs: Iterable[ProbeJob], held: ProbeJob) -> None:
    if pause.reached.is_set() and [job for job in jobs if job.error] == [held]:
        raise Inconclusive(
            f"Job {held.name} gave up while the probe held it in the middle of its submit. Give "
            "submit longer timeouts than another job needs to configure, or to wait for its pace."
        )
