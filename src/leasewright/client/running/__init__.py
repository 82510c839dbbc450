"""`client.run`: one job here and now, as `leasewright run` does it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from leasewright.client.connection import Connection
from leasewright.errors import InvalidInput
from leasewright.model.job_options import TaskLike, task_name
from leasewright.model.records import AccountLike, BatchLike, JobRecord, ProfileLike, TaskRecord
from leasewright.model.references import JobLike, job_id
from leasewright.model.work import NewJob, new_job

if TYPE_CHECKING:
    from leasewright.client.running.attended import AttendedRun
    from leasewright.tasks.app import App
    from leasewright.worker.foreground.rehearsal import Rehearsal


class RunOptions(TypedDict, total=False):
    """The keywords of `run`. Those up to `key` are for a new job, and are as for `enqueue`."""

    profile: ProfileLike | None
    account: AccountLike | None
    tag: str | None
    region: str | None
    batch: BatchLike | None
    key: str | None
    headless: bool
    timeout: float | timedelta | str | None
    """Playwright waits this long for an element or a page. The job itself has no time limit."""
    trace: str | os.PathLike[str] | None
    """A Playwright trace is written to this file. It has cookies."""


class Running:
    _connection: Connection

    @overload
    def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: Literal[False] = False,
        **options: Unpack[RunOptions],
    ) -> JobRecord: ...

    @overload
    def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: Literal[True],
        **options: Unpack[RunOptions],
    ) -> Rehearsal: ...

    @overload
    def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: bool,
        **options: Unpack[RunOptions],
    ) -> JobRecord | Rehearsal: ...

    def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: bool = False,
        **options: Unpack[RunOptions],
    ) -> JobRecord | Rehearsal:
        """Run one job here, with one attempt, and return its record however it has ended.

        `task` and `args` are as for `enqueue`. Given a stored job in their place, or the `key` of
        one, it goes on from what is stored. What the job does, what it waits for and why it failed
        are written to standard error or under the cell, and its questions are asked here.

        With `rehearse`, a flow stops before `submit`, and no job is stored.

        Ctrl-C cancels a job that has not begun to submit, and lets a started submit store its
        receipt. `KeyboardInterrupt` is raised once the account is free.
        """
        return _attended(self._connection, app, task, args, rehearse, options).wait()


class AsyncRunning:
    _connection: Connection

    @overload
    async def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: Literal[False] = False,
        **options: Unpack[RunOptions],
    ) -> JobRecord: ...

    @overload
    async def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: Literal[True],
        **options: Unpack[RunOptions],
    ) -> Rehearsal: ...

    @overload
    async def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: bool,
        **options: Unpack[RunOptions],
    ) -> JobRecord | Rehearsal: ...

    async def run(
        self,
        task: TaskLike | JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App,
        rehearse: bool = False,
        **options: Unpack[RunOptions],
    ) -> JobRecord | Rehearsal:
        """This is `Client.run`, awaited. Cancelling it acts as a first Ctrl-C does.

        The job has an event loop of its own, so it cannot use what is bound to the caller's.
        """
        return await _attended(self._connection, app, task, args, rehearse, options).wait_async()


def _attended(
    connection: Connection,
    app: App,
    task: object,
    args: Mapping[str, Any] | None,
    rehearse: bool,
    options: RunOptions,
) -> AttendedRun:
    from leasewright.client.running.attended import AttendedRun
    from leasewright.worker.foreground.runner import Order

    if unknown := [name for name in options if name not in RunOptions.__annotations__]:
        known = ", ".join(RunOptions.__annotations__)
        raise TypeError(
            f"Got an unexpected keyword argument {unknown[0]!r}. RunOptions has: {known}. "
            "The task's arguments go in args."
        )
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    headless, timeout, trace = (
        given.pop("headless", True),
        given.pop("timeout", None),
        given.pop("trace", None),
    )
    job: NewJob | int
    if isinstance(task, str | TaskRecord) or callable(task):
        if callable(name := task_name(task)):
            called = getattr(task, "__name__", "That")
            raise InvalidInput(f"{called} is not a task. Mark it with @app.task.")
        job = new_job(name, args, **given)
    elif isinstance(task_name(type(task)), str):
        flow = type(task).__name__
        raise InvalidInput(f"Give the class and its arguments: run({flow}, {{NAME: VALUE}}, ...)")
    else:
        job = job_id(task)
        if args or given:
            raise InvalidInput(
                f"Job {job} has its own profile and arguments. To change an argument: "
                f"client.jobs.edit({job}, {{NAME: VALUE}})"
            )
    return AttendedRun(connection, app, Order.check(job, rehearse, timeout, trace), headless)
