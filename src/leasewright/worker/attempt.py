"""Sees one claimed job through: run it, interrupt it if need be, and store how it ended."""

import asyncio
import logging
import time
from collections.abc import Callable

from leasewright.errors import Conflict, InvalidInput, LeaseLost, NotFound
from leasewright.model.records import Cause, State
from leasewright.model.values import to_json
from leasewright.model.work import Batch, Ending
from leasewright.store import endings, enqueue
from leasewright.worker import evidence, judging, phases
from leasewright.worker.evidence import Failed
from leasewright.worker.run import Interruption, Run
from leasewright.worker.running_job import RunningJob

log = logging.getLogger("leasewright.worker")


class Attempt:
    def __init__(self, run: Run, on_free: Callable[["Attempt"], None]) -> None:
        """`on_free` is called when the tab is closed and the ending is on its way to the store."""
        self.run = run
        self.started = time.monotonic()
        self.succeeded = False
        self._on_free: Callable[[Attempt], None] | None = on_free
        self._job = run.job = RunningJob(run)
        self._performing = False
        self.task = asyncio.create_task(self._see_through())

    def interrupt(self, interruption: Interruption, *, force: bool = False) -> None:
        """Stop the job. Unless forced, a submit that has started finishes first."""
        run = self.run
        first = run.interruption is None
        if first or interruption.crash:
            run.interruption = interruption
        if self._performing and (force or (first and not run.protected)):
            self.task.cancel()

    async def _see_through(self) -> None:
        run = self.run
        try:
            outcome = await self._outcome()
            await self._store(outcome)
        except LeaseLost:
            pass  # Whoever ends the lease in the store puts the job back.
        except Exception as error:
            # Left as it is, the job would stay running for as long as the lease is renewed.
            log.exception("Job %d could not be ended", run.id)
            run.held.trust.end(f"job {run.id} could not be ended: {evidence.summary(error)}")
        finally:
            self._free()
            await run.remove_files()

    async def _outcome(self) -> endings.Success | Ending:
        run = self.run
        try:
            done = await self._perform()
            outcome = await self._package(done) if isinstance(done, phases.Result) else done
            await run.save_login()
            return outcome
        except BaseException as error:
            if isinstance(error, LeaseLost | KeyboardInterrupt | GeneratorExit):
                raise
            run.held.trust.ensure()
            if run.sight is None and isinstance(error, Exception):
                run.sight = await evidence.look(run.page)
            await run.save_login()
            await run.close_page()
            return await judging.judge(run, error)
        finally:
            await run.close_page()

    async def _perform(self) -> phases.Result | Ending:
        self._performing = True
        try:
            if self.run.interruption:
                raise asyncio.CancelledError
            return await phases.perform(self.run)
        finally:
            self._performing = False
            while self.task.uncancel():
                pass

    async def _package(self, result: phases.Result) -> endings.Success:
        run = self.run
        try:
            stored = to_json("The result", result.value)
            followups = await asyncio.to_thread(self._upload_followups) if run.followups else None
        except (InvalidInput, NotFound, Conflict) as error:
            raise Failed(Cause.ERROR, str(error)) from None
        return endings.Success(run.id, stored, followups)

    def _upload_followups(self) -> Batch:
        backend = self.run.held.bench.backend
        batch = backend.read_batch(self.run.followups)
        backend.db.read(enqueue.check, batch)
        return backend.upload_batch(batch)

    async def _store(self, outcome: endings.Success | Ending) -> None:
        run, writer = self.run, self.run.held.writer
        self._job.flush()
        if isinstance(outcome, endings.Success):
            self.succeeded = True
            run.account.readiness.note_progress()
            succeeded = writer.submit(endings.succeed, outcome, job=run.id)
            self._free()
            await succeeded
            self._report(State.SUCCEEDED, None)
        else:
            ended = writer.submit(endings.end, run.id, outcome, job=run.id)
            self._free()
            if state := await ended:
                self._report(state, outcome)

    def _free(self) -> None:
        on_free, self._on_free = self._on_free, None
        if on_free:
            on_free(self)

    def _report(self, state: State, ending: Ending | None) -> None:
        run = self.run
        if ending is None:
            level = logging.INFO
        elif ending.failure or ending.interrupted or state is State.IN_DOUBT:
            level = logging.WARNING
        else:
            polled_again = state is State.WAITING and run.claimed.receipt is not None
            level = logging.DEBUG if polled_again else logging.INFO
        if log.isEnabledFor(level):
            profile = run.held.lease.profile
            why = f": {ending.why}" if ending else ""
            facts = {"job": run.id, "task": run.spec.name, "profile": profile, "state": state.value}
            log.log(level, "Job %d (%s on %s) %s%s", *facts.values(), why, extra=facts)
