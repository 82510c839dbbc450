"""Follows an agent's jobs, and sees that some worker will run them."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from leasewright.agents.launcher import WorkerFailed
from leasewright.agents.permissions import Permissions
from leasewright.agents.presence import NAME_PREFIX
from leasewright.agents.tool import Call
from leasewright.client.client import Client
from leasewright.client.connection import Patience
from leasewright.errors import LeasewrightError, with_hint
from leasewright.model import gate
from leasewright.model.records import AGENT_TAB, BlockReason, JobRecord, State, WorkerRecord

_PASSES_BY_ITSELF = (BlockReason.COOLDOWN,)


class NeedsPerson(LeasewrightError):
    def __init__(self, job: JobRecord, then: str) -> None:
        if job.question is not None or job.reason == BlockReason.NEEDS_ANSWER:
            then = f"Only a person may answer, so do not answer for them. {then}"
        super().__init__(f"A person must act, so tell your user. {job.detail}\n{then}")


def needs_person(job: JobRecord) -> bool:
    if job.question is not None:
        return True  # Also while it is running, or in doubt.
    return job.state is State.BLOCKED and job.reason not in _PASSES_BY_ITSELF


class AgentsJobs:
    def __init__(
        self,
        client: Client,
        permissions: Permissions,
        ensure_worker: Callable[[bool], None],
        wait: float,
    ) -> None:
        self.client = client
        self.permissions = permissions
        self.wait = wait
        """How long one call may wait for a job or a lock."""
        self._ensure_worker = ensure_worker

    def find_worker(self, task: str, *, anew: bool = True) -> None:
        """Call it before sending a job, so that the job has a worker however soon we are killed."""
        if not any(_would_run(each, task) for each in self.client.workers()):
            self._ensure_worker(anew)

    def deadline(self, call: Call) -> float:
        return call.arrived_at + self.wait

    async def watch(self, id: int, call: Call) -> AsyncIterator[JobRecord]:
        """The job, again and again, until the call's time is up."""
        patience, until = Patience(None), self.deadline(call)
        while True:
            job = await asyncio.to_thread(self._look, id)
            call.status = job.progress_text or job.detail or f"Job {id} is in phase {job.phase}."
            yield job
            if (left := until - time.monotonic()) <= 0:
                return
            await asyncio.sleep(min(patience.pause(call.status), left))

    def _look(self, id: int) -> JobRecord:
        job = self.client.jobs.get(id)
        try:
            if not job.final:
                self.find_worker(job.task, anew=False)
        except WorkerFailed as failed:
            then = (
                "Afterwards, call open_tab again."
                if job.task.startswith(AGENT_TAB)
                else f"The job is kept. Afterwards, call get_job with id {id}, or repeat this call "
                "with the same key."
            )
            raise LeasewrightError(
                f"A person must act, so tell your user. No worker could be started for job {id}: "
                f"{failed}\n{then}"
            ) from None
        if job.state in (State.RUNNING, State.IN_DOUBT) and not (job.question or job.reason):
            # The job that found its profile signed out is running while the login hook asks.
            waiting = self.client.questions.list(profile=job.profile, expiring=True)
            for asked in (each for each in waiting if each.job is None and job.profile):
                block = gate.needs_answer(f"profile {asked.profile}", asked.id)
                detail = with_hint(f"Job {id} cannot go on: {block.cause}.", block.hint)
                return replace(job, question=asked.id, detail=detail)
        return job


def _would_run(worker: WorkerRecord, task: str) -> bool:
    """Not one that a server started, which stays only for the servers that have joined it."""
    if worker.stopping or worker.name.startswith(NAME_PREFIX):
        return False
    if task.startswith(AGENT_TAB):
        return worker.agent_tabs and worker.host == socket.gethostname()
    return task in worker.tasks
