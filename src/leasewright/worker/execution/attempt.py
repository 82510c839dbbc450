"""Sees one claimed job through: run it, interrupt it if need be, and store how it ended."""

import asyncio
import contextlib
import dataclasses
import logging
import secrets
import time
from collections.abc import Callable
from typing import cast

from leasewright.browser.trace import Trace
from leasewright.errors import InvalidInput, LeaseLost, LeasewrightError, StorageError, with_hint
from leasewright.model import limits
from leasewright.model.gate import Mode
from leasewright.model.records import FINAL_STATES, Cause, State
from leasewright.model.secrets import MASK
from leasewright.model.work import AttemptOutcome, Claimed, StoredFile
from leasewright.store import files
from leasewright.store.jobs import task_pauses
from leasewright.store.runs import results, runs, transitions
from leasewright.worker import evidence
from leasewright.worker.evidence import Failed
from leasewright.worker.execution import diagnosis, followups, phases
from leasewright.worker.execution.job_questions import Asked
from leasewright.worker.execution.run import Interruption, JobRun, LeaseContext
from leasewright.worker.execution.running_job import RunningJob

log = logging.getLogger("leasewright.worker")


class Attempt:
    def __init__(
        self,
        lease_context: LeaseContext,
        claimed: Claimed,
        slot: int,
        on_free: Callable[["Attempt"], None],
    ) -> None:
        """`on_free` is called when the tab is closed and the ending is on its way to the store."""
        self.run = JobRun(lease_context, claimed, slot, RunningJob)
        self.started = time.monotonic()
        self.succeeded = False
        self._endings = lease_context.worker_context.endings
        self._unproven = lease_context.worker_context.unproven
        self._on_free: Callable[[Attempt], None] | None = on_free
        self._performing = False
        self._delivery = followups.Delivery(self.run)
        self._trace = _begin_trace(self.run) if claimed.trace_next else None
        self.task = asyncio.create_task(self._run_and_store())

    def interrupt(self, interruption: Interruption, *, force: bool = False) -> None:
        """Stop the job. Unless forced, a submit that has started finishes first."""
        if (self.run.interrupt(interruption) or force) and self._performing:
            self.task.cancel()

    def cancel(self) -> None:
        """A person has cancelled the job, or overruled this run. The store knows which."""
        self.interrupt(Interruption("it was cancelled"))

    async def _run_and_store(self) -> None:
        run = self.run
        try:
            outcome = await self._outcome()
            if self._trace:
                await _store_trace(run, self._trace, outcome)
            await self._store(outcome)
        except LeaseLost:
            pass  # Whoever ends the lease in the store puts the job back.
        except Exception as error:
            # Left as it is, the job would stay running for as long as the lease is renewed.
            log.exception("Job %d could not be ended", run.id)
            run.held.validity.end(f"job {run.id} could not be ended: {evidence.summary(error)}")
        finally:
            run.end()
            self._free()
            await run.remove_files()

    async def _outcome(self) -> transitions.Success | AttemptOutcome:
        run = self.run
        try:
            done = await self._perform()
            outcome = await self._package(done) if isinstance(done, phases.Result) else done
            await self._save_login()
            went_well = isinstance(done, phases.Result) or done.failure is None
            # Code that is still in its `job.lock` block must lose its tab before the lock.
            if went_well and not run.locks.held_by(run.id):
                await run.pass_page_on(run.chain)
            return outcome
        except BaseException as error:
            if isinstance(error, LeaseLost | KeyboardInterrupt | GeneratorExit):
                raise
            run.held.validity.ensure()
            if isinstance(error, Exception):
                await run.capture_page()
            await self._save_login()
            await self._let_go()
            return await diagnosis.diagnose(run, error)
        finally:
            await self._let_go()

    async def _let_go(self) -> None:
        await self.run.close_page()
        # Code that was abandoned, or left running, never leaves its `job.lock` block.
        self.run.locks.release_all(self.run.id)

    async def _save_login(self) -> None:
        try:
            await self.run.save_login()
        except StorageError as error:
            # The browser still has the login, and its next save may pass.
            self.run.warn(f"The login could not be saved with the job's end. {error}")

    async def _perform(self) -> phases.Result | AttemptOutcome:
        self._performing = True
        try:
            if self.run.interruption:
                raise asyncio.CancelledError
            await self.run.resolve_references()
            return await phases.perform(self.run)
        except Asked as asked:
            self.run.readiness.note_progress()
            why = "it has asked a person a question"
            return AttemptOutcome(why=why, excused=True, question=asked.question)
        finally:
            self._performing = False
            while self.task.uncancel():
                pass

    async def _package(self, result: phases.Result) -> transitions.Success:
        run = self.run
        try:
            stored = results.stored(run.held.resources.backend.cipher, run.mask, result.value)
        except InvalidInput as error:
            raise Failed(Cause.ERROR, str(error)) from None
        if stored.sealed:
            run.warn(f"{results.MASKED}, which is shown as {MASK}. result_of gives it whole.")
        return transitions.Success(
            run.id, stored.shown, await self._delivery.upload(), stored.sealed
        )

    async def _store(self, outcome: transitions.Success | AttemptOutcome) -> None:
        run, writer = self.run, self.run.held.writer
        if job := vars(run).get("job"):
            cast(RunningJob, job).flush()
        if isinstance(outcome, AttemptOutcome):
            outcome = dataclasses.replace(
                outcome,
                halt_after=run.options.halt_after,
                begun=run.begun,
                moves_on=run.payment.unpaid or run.unplaced,
            )
            if outcome.resubmit:
                await run.reach("before_resubmit", done=True)
            if run.receipt and (outcome.resubmit or outcome.no_retry):
                run.payment.end_back_off()
            if outcome.failure and outcome.halt_after and run.receipt:
                self._unproven.add(run.spec.name)
            ended = writer.submit(transitions.end, run.id, outcome, job=run.id)
            self._free()
            if state := await ended:
                self._report(state, outcome)
                if outcome.resubmit:
                    await run.reach("after_resubmit", done=True)
                if outcome.failure and outcome.halt_after:
                    await self._report_pause()
            else:
                self._report_dropped()
            return
        if outcome.followups:
            try:
                counted = await self._succeed_with_followups(outcome)
            except LeasewrightError as error:
                await self._store(await diagnosis.diagnose(run, error))
                return
        self.succeeded = True
        in_question = self._unproven & {run.spec.name}
        self._unproven.discard(run.spec.name)
        run.readiness.note_progress()
        run.payment.end_back_off()
        if outcome.followups:
            self._free()
        else:
            succeeded = writer.submit(transitions.succeed, outcome, job=run.id)
            self._free()
            counted = await succeeded
        if counted:
            self._report(State.SUCCEEDED, None)
        else:
            self._unproven.update(in_question)
            self._report_dropped()

    async def _succeed_with_followups(self, success: transitions.Success) -> bool:
        """It keeps its place meanwhile, so that its lease is kept and it can be told to stop."""
        run = self.run
        while True:
            try:
                return await run.held.writer.submit(transitions.succeed, success, job=run.id)
            except LeasewrightError as error:
                if not await self._delivery.wait_out(error):
                    if phases.may_pass(error):
                        raise
                    why = f"It did its work, but its follow-ups could not be stored. {error}"
                    raise Failed(Cause.ERROR, why) from None
            success = success._replace(followups=await self._delivery.upload())

    def _free(self) -> None:
        on_free, self._on_free = self._on_free, None
        if on_free:
            if self._trace:
                self.run.readiness.trace = None
            on_free(self)

    def _report(self, state: State, ending: AttemptOutcome | None) -> None:
        run = self.run
        self._endings[state] += 1
        # `run` gives its own account of how the job has ended.
        if ending is None or (state in FINAL_STATES and run.held.resources.attended):
            level = logging.INFO
        elif ending.failure or ending.interrupted or state is State.IN_DOUBT:
            level = logging.WARNING
        else:
            polled_again = state is State.WAITING and run.claimed.receipt is not None
            level = logging.DEBUG if polled_again and not ending.question else logging.INFO
        if log.isEnabledFor(level):
            profile = run.held.lease.profile
            hint = ending.failure.hint if ending and ending.failure else None
            why = f": {with_hint(ending.why, hint)}" if ending else ""
            if ending and ending.question and state not in FINAL_STATES:
                state = State.BLOCKED
            facts = {"job": run.id, "task": run.spec.name, "profile": profile, "state": state.value}
            log.log(level, "Job %d (%s on %s) %s%s", *facts.values(), why, extra=facts)

    def _report_dropped(self) -> None:
        id = self.run.id
        log.info("Job %d: this run is dropped, since a person resolved it", id, extra={"job": id})

    async def _report_pause(self) -> None:
        """If this job's failure was the one that paused its task."""
        run, name = self.run, self.run.spec.name
        with contextlib.suppress(StorageError):
            held = await asyncio.to_thread(run.held.resources.backend.db.read, task_pauses.states)
            if (task := held.get(name)) and task.mode is Mode.PAUSED and run.id in task.failed_jobs:
                then = f"Once it is mended: leasewright task resume {name}"
                log.error("Task %s is paused: %s. %s", name, str(task.cause).rstrip("."), then)


def _begin_trace(run: JobRun) -> Trace | None:
    """None under `run --trace`, which has a trace of its own."""
    if run.readiness.trace:
        return None
    path = run.held.resources.scratch / f"trace-{secrets.token_hex(8)}.zip"
    run.readiness.trace = Trace(path, run.warn)
    return run.readiness.trace


async def _store_trace(run: JobRun, trace: Trace, outcome: object) -> None:
    """A run that got nowhere, such as a poll that found nothing, leaves the next to be traced."""
    await trace.stop()
    sealed, submitted = None, run.receipt is not None and run.claimed.receipt is None
    try:
        if isinstance(outcome, AttemptOutcome) and not (outcome.failure or submitted):
            return
        if trace.written:
            sealed = await asyncio.to_thread(_upload_trace, run, trace)
    except (StorageError, OSError) as error:
        run.warn(f"Its trace could not be stored. {error}")
    finally:
        trace.path.unlink(missing_ok=True)
    await run.held.writer.write(runs.store_trace, run.id, sealed, job=run.id)


def _upload_trace(run: JobRun, trace: Trace) -> StoredFile:
    if trace.path.stat().st_size > limits.TRACE_BYTES:
        raise StorageError(f"It is over the limit of {limits.TRACE_BYTES // limits.GB} GiB.")
    backend, sealed = run.held.resources.backend, trace.path.with_suffix(".sealed")
    try:
        backend.cipher.seal_file(trace.path, sealed, files.TRACE)
        return backend.store_file(sealed, files.TRACE)
    finally:
        sealed.unlink(missing_ok=True)
