"""A tool for each task of the app, and `get_job`."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from leasewright.agents.answers import GET_PART
from leasewright.agents.budget import Budget
from leasewright.agents.job_files import write_files
from leasewright.agents.jobs import AgentsJobs, NeedsPerson, needs_person
from leasewright.agents.names import tool_names
from leasewright.agents.schemas import EXACT
from leasewright.agents.slow_work import SlowWork
from leasewright.agents.task_schemas import arguments_of, task_tool
from leasewright.agents.tool import Answer, Call, Effect, Tool, ToolArguments, typed_tool
from leasewright.client.client import backend_of
from leasewright.client.jobs import calls, mending
from leasewright.client.jobs.mending import Changes, left_out
from leasewright.errors import Conflict, InvalidInput, LeasewrightError, NotFound
from leasewright.model.money import spell
from leasewright.model.records import (
    NEEDS_DECISION,
    BlockReason,
    Boundary,
    Cause,
    JobRecord,
    State,
    is_settled,
)
from leasewright.tasks.app import App, registry_of
from leasewright.tasks.spec import TaskSpec

_HOW = (
    "It returns the job's id, and its result if that comes within the call. If not, call get_job. "
    "The same key never pays twice: a repeated call gives the first call's job, even after a "
    "restart. So repeat the key when you retry, or correct a job that failed, and use a new one "
    "only for new work."
)
_NO_NEW_KEY = "Do not send it again under a new key, which could pay twice."
_GET_JOB = "Call get_job."
_BEING_SENT = {
    "detail": "The job is still being stored, with its files. That goes on, and it will then run.",
    "next": "Repeat this call exactly, which gives that job and makes no second one.",
}
_UNPAID: dict[str, str] = {
    BlockReason.OVER_BUDGET: "the budget allows it, which only a person may raise",
    BlockReason.OUT_OF_CREDIT: "a worker finds that the account has the credit",
}


class _Job(ToolArguments):
    id: Annotated[int, Field(ge=1, le=EXACT)]
    """The `job` that a task's tool returned."""


class TaskTools:
    def __init__(self, app: App, jobs: AgentsJobs, budget: Budget | None = None) -> None:
        self._app, self._jobs, self._permissions = app, jobs, jobs.permissions
        self._specs = registry_of(app).tasks
        self._budget = budget or Budget(jobs.client, app)
        self._slow = SlowWork(jobs.wait)

    def tools(self, taken: set[str]) -> list[Tool]:
        described = "Wait for a job, and return its state, and its result once it has one."
        found = [typed_tool("get_job", described, _Job, self._get_job, Effect.READS)]
        for task, name in tool_names(self._specs, {*taken, "get_job", GET_PART}).items():
            spec = self._specs[task]
            terms, run = [self._budget.describe(spec), _HOW], partial(self._send, spec)
            found.append(task_tool(spec, name, terms, self._permissions, run))
        return [replace(each, run=partial(self._in_time, each)) for each in found]

    async def _in_time(self, tool: Tool, call: Call) -> Answer:
        return await self._slow.answer(call, tool.run(call))

    async def _send(self, spec: TaskSpec, call: Call) -> Answer:
        given = dict(call.arguments)
        profile = self._permissions.profile(given.pop("profile", None))
        key = given.pop("key", None)
        if key is None and spec.flags.flow:
            raise InvalidInput(f"{spec.name} may cost money, so it needs a key. {_HOW}")
        given = arguments_of(spec, given, self._permissions)
        call.so_far = _BEING_SENT
        enqueue = partial(self._enqueue, spec.name, given, profile, key)
        job = await self._slow.once((spec.name, repr(sorted(call.arguments.items()))), enqueue)
        call.so_far = _unread(job.id)
        if await asyncio.to_thread(self._is_of_a_namesake, job):
            raise Conflict(
                f"The key belongs to job {job.id}, of an earlier profile named {profile}. "
                f"A person can see it with: leasewright job show {job.id}. {_NO_NEW_KEY}"
            )
        return await self._follow(job.id, call) | await self._budget.left()

    def _enqueue(self, task: str, args: dict[str, Any], profile: str, key: str | None) -> JobRecord:
        """Other arguments under the key of a job that failed unsent correct that job.

        Under a new key they would leave it to be retried, and so to be paid for beside them.
        """
        self._jobs.find_worker(task)
        client, backend = self._jobs.client, backend_of(self._jobs.client)
        caller = calls.Caller(self._app, profile, self._budget.stored)
        enqueue = partial(calls.send, backend, caller, task, args, key)
        try:
            return client.jobs.get(enqueue())
        except Conflict:
            if key is None or (id := mending.owner_of(backend, key)) is None:
                raise
            seen, old = mending.standing_of(backend, id).version, client.jobs.get(id)
        if old.task != task or not (_failed_unsent(old) and self._is_ours(old)):
            # The same correction may have been made this moment.
            return client.jobs.get(enqueue())
        changes = Changes(args, left_out([*old.args, *old.files], args), {"profile": profile})
        return client.jobs.get(calls.correct(backend, caller, id, changes, seen))

    async def _get_job(self, wanted: _Job, call: Call) -> Answer:
        call.so_far = _unread(wanted.id)
        await asyncio.to_thread(self._refuse_foreign, wanted.id)
        return await self._follow(wanted.id, call) | await self._budget.left()

    def _refuse_foreign(self, id: int) -> None:
        if not self._is_ours(self._jobs.client.jobs.get(id)):
            raise NotFound(f"Job {id} is not one of this server's tasks and profiles.")

    def _is_ours(self, job: JobRecord) -> bool:
        permitted = job.profile in self._permissions.profiles and job.task in self._specs
        return permitted and not self._is_of_a_namesake(job)

    def _is_of_a_namesake(self, job: JobRecord) -> bool:
        """Whether it had ended before the profile that now has its profile's name was added."""
        if job.finished_at is None:
            return False
        profile = self._jobs.client.profiles.get(str(job.profile))
        return job.finished_at < profile.created_at

    async def _follow(self, id: int, call: Call) -> Answer:
        async for job in self._jobs.watch(id, call):
            if needs_person(job) or job.reason == NEEDS_DECISION:
                then = f"Afterwards, call get_job with id {id}. {_NO_NEW_KEY}"
                if when := _UNPAID.get(job.reason or ""):
                    then = f"The job is kept, and runs by itself once {when}. {then}"
                elif job.question is not None or job.reason == BlockReason.NEEDS_ANSWER:
                    then = f"The job goes on by itself once the answer is given. {then}"
                raise NeedsPerson(job, _paid(job) + then)
            facts = {"job": id, "state": job.state, "detail": call.status, "next": _GET_JOB}
            call.so_far = facts | _cost(job)
            if is_settled(job.state, job.reason):
                return await self._outcome(job, call)
        return call.so_far

    async def _outcome(self, job: JobRecord, call: Call) -> Answer:
        if job.replaced_by is not None:
            raise LeasewrightError(
                f"{job.detail}\nCall get_job with id {job.replaced_by}. {_NO_NEW_KEY}"
            )
        if job.state is not State.SUCCEEDED:
            correct = "To correct it, call again with other arguments and the same key.\n"
            retry = f"A person can run it again with: leasewright job retry {job.id}"
            if job.state is State.FAILED and job.receipt is not None:
                retry = "The site took it. Tell your user, who alone may have it submitted again."
            raise LeasewrightError(
                f"{job.detail or f'Job {job.id} was {job.state}.'}\n"
                f"{correct if job.key and _failed_unsent(job) else ''}"
                f"{_paid(job)}{retry} {_NO_NEW_KEY}"
            )
        answer = {"job": job.id, "state": job.state, "result": job.result} | _cost(job)
        answer |= {"warnings": job.warnings} if job.warnings else {}
        call.status = "The job's files are being written."
        call.so_far = answer | {"detail": call.status, "next": "Call get_job for them."}
        call.so_far = answer | await self._slow.once(job.id, partial(write_files, job, self._jobs))
        return call.so_far


def _unread(id: int) -> Answer:
    return {"job": id, "detail": "The store has not answered yet.", "next": _GET_JOB}


def _cost(job: JobRecord) -> Answer:
    return {} if job.cost is None else {"cost": str(job.cost), "unit": job.unit}


def _paid(job: JobRecord) -> str:
    if job.cost:
        doubt = job.intent_at and job.receipt is None
        return f"It {'may have' if doubt else 'has'} cost {spell(job.cost, job.unit or '')}. "
    if any(each.refunded for each in job.submissions):
        return "The site gave its price back. "
    return "Nothing has been paid for it. " if job.reason in _UNPAID and not job.submissions else ""


def _failed_unsent(job: JobRecord) -> bool:
    """A plain task that has run may have done its work, and a person's cancel must stand."""
    # After `Resubmit` a job has no intent, though it has been paid for.
    if job.state is not State.FAILED or job.error is None or job.submissions or job.restored:
        return False
    return job.error.boundary is not Boundary.TASK or job.error.cause is Cause.INVALID_ARGUMENTS
