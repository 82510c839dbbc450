"""`AttendedRun`: a `Foreground` worker on a thread of its own, while the caller attends to it.

The caller's thread may have an event loop that is running, or one that cannot start a browser.
"""

import asyncio
import contextlib
import contextvars
import logging
import queue
import threading
from collections.abc import Callable

from leasewright.client.connection import Connection
from leasewright.client.jobs import Jobs
from leasewright.client.prompt import note, notebook
from leasewright.client.questions import Questions
from leasewright.client.running import ctrl_c, report
from leasewright.errors import Conflict, LeasewrightError
from leasewright.lease import asker
from leasewright.model.records import JobRecord, State
from leasewright.model.secrets import redact
from leasewright.system import console
from leasewright.tasks.app import App
from leasewright.worker import process, worker
from leasewright.worker.containment.scope import GRACE
from leasewright.worker.foreground.rehearsal import Rehearsal
from leasewright.worker.foreground.runner import Foreground, Order

log = logging.getLogger("leasewright.worker")

_LOOK_EVERY = 0.05
_AT_EACH_STOP = (
    "Stopping after any submit that has started. Interrupt again to force it.",
    "Stopping now. A submit that is cut short leaves its job in doubt.",
    "No longer waiting. The job ends, and its account is free, when its code stops blocking.",
)


class AttendedRun:
    def __init__(self, connection: Connection, app: App, order: Order, headless: bool) -> None:
        self._worker = Foreground(app, order, connection.settings, self._tell, headless=headless)
        self._jobs, self._app = Jobs(connection), app
        self._prompt = _Prompt(Questions(connection), self._goes_on)
        self._asked: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=[self._work],
            name="leasewright-run",
            daemon=True,
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        self._error: BaseException | None = None
        self._ended = False
        self._told = ""
        self._stops = self._heeded = self._announced = 0

    def wait(self) -> JobRecord | Rehearsal:
        if stalled := worker.on_this_thread(leasing=True):
            raise Conflict(
                f"Worker {stalled[0]} has an account on this event loop, and could neither go on "
                "nor give way while this call blocks. Use: await AsyncClient().run(...)"
            )
        raised: BaseException | None = None
        with ctrl_c.heard_by(self._stop, pass_on=False):
            self._thread.start()
            while self._goes_on():
                try:
                    with contextlib.suppress(queue.Empty):
                        self._prompt.see_through(self._asked.get(timeout=_LOOK_EVERY))
                except BaseException as error:
                    # Such as the exit that a program's handler of SIGTERM raises.
                    raised = raised or error
                    self._stop()
            return self._outcome(self._report(), raised or KeyboardInterrupt())

    async def wait_async(self) -> JobRecord | Rehearsal:
        raised: BaseException | None = None
        with ctrl_c.heard_by(self._stop, pass_on=True) as would_raise:
            self._thread.start()
            try:
                while self._goes_on():
                    try:
                        await self._attend()
                    except asyncio.CancelledError as error:
                        # Never a second stop: a cancel scope cancels again at every `await`.
                        raised = raised or error
                        self._stop_once()
            except BaseException:
                self._stop_once()
                raise
        raised = raised or (KeyboardInterrupt() if would_raise else asyncio.CancelledError())
        return self._outcome(await asyncio.to_thread(self._report), raised)

    async def _attend(self) -> None:
        if self._asked.empty():
            await asyncio.sleep(_LOOK_EVERY)
        elif notebook.has_input() and not worker.on_this_thread():
            self._prompt.see_through(self._asked.get())
        else:
            await asyncio.to_thread(self._prompt.see_through, self._asked.get())

    def _goes_on(self) -> bool:
        while self._announced < min(self._stops, len(_AT_EACH_STOP)):
            self._announced += 1
            self._tell(_AT_EACH_STOP[self._announced - 1])
        return not self._ended and self._stops < len(_AT_EACH_STOP)

    def _report(self) -> JobRecord | Rehearsal | None:
        if not self._ended or self._error:
            return None
        self._thread.join(_LOOK_EVERY)
        if rehearsed := self._worker.rehearsed:
            note(report.of_rehearsal(rehearsed), trouble=bool(rehearsed.error))
            return rehearsed
        if self._worker.job_id is None or self._worker.order.rehearse:
            note("No job was stored, and nothing was submitted.")
            return None
        job = self._jobs.get(self._worker.job_id)
        if words := report.of_job(self._jobs, job, self._app):
            note(words, trouble=job.state is not State.SUCCEEDED)
        return job

    def _outcome(
        self, found: JobRecord | Rehearsal | None, if_stopped: BaseException
    ) -> JobRecord | Rehearsal:
        if self._stops:
            raise if_stopped from self._error
        if isinstance(self._error, LeasewrightError):
            # Its text is complete, and the frames of the worker's thread would fill a screen.
            raise self._error.with_traceback(None)
        if self._error:
            raise self._error
        assert found
        return found

    def _tell(self, line: str) -> None:
        """No logger is changed, so this is for the log only if the program shows that."""
        if line == self._told:
            return
        self._told = line
        if log.isEnabledFor(logging.INFO) and log.hasHandlers():
            log.info("%s", line)
        else:
            note(redact(line))

    def _stop_once(self) -> None:
        if not self._stops:
            self._stop()

    def _stop(self) -> None:
        """A signal's handler calls this, so it takes no lock."""
        self._stops += 1
        # At once, since the job may be blocking its loop.
        self._worker._preemption.hurry(force=self._stops > 1)
        if self._loop:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._heed)

    def _heed(self) -> None:
        while self._heeded < self._stops:
            self._heeded += 1
            self._worker.stop()

    def _work(self) -> None:
        asker.listener.set(self._asked.put)
        # Closing the loop waits for every task and thread that the job has left running.
        patience = threading.Timer(GRACE, setattr, [self, "_ended", True])
        patience.daemon = True
        try:
            with asyncio.Runner(loop_factory=console.LOOP_FACTORY) as runner:
                self._loop = runner.get_loop()
                self._heed()
                try:
                    process.see_through(self._loop.create_task(self._worker.run()))
                except BaseException as error:
                    self._error = error
                patience.start()
        except Exception as error:
            self._error = self._error or error
        finally:
            patience.cancel()
            self._ended = True


class _Prompt(notebook.NotebookPrompt):
    def __init__(self, questions: Questions, goes_on: Callable[[], bool]) -> None:
        super().__init__(questions)
        self._goes_on = goes_on

    def _wanted(self) -> bool:
        return self._goes_on() and super()._wanted()
