"""Gets a job's follow-ups ready to be stored with its success, which none of them may cost it."""

import asyncio
import contextlib
import dataclasses
import json
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import Any

from leasewright.errors import InvalidInput, StorageError
from leasewright.model import limits
from leasewright.model.job_options import ROUTE_FIELDS, JobOptions
from leasewright.model.masking import Mask
from leasewright.model.records import Phase
from leasewright.model.references import Followup, InputFile, StoredFile
from leasewright.model.secrets import MASK
from leasewright.model.work import NewJob, NewJobs, each_file, new_job
from leasewright.store.jobs import waits, workspaces
from leasewright.tasks.job import stored_form
from leasewright.worker.execution import phases
from leasewright.worker.execution.run import JobRun

# Only trouble with storage is waited out for longer, and only until the job is told to stop.
_TRIES = 3
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


def ask_for(
    run: JobRun,
    task: str,
    args: Mapping[str, Any] | None,
    options: JobOptions,
    answers: Sequence[tuple[Any, str]],
) -> Followup:
    """What can be refused now is, while the job's code can still do something about it."""
    if run.phase not in (Phase.RUN, Phase.COLLECT):
        raise InvalidInput(
            "Call job.enqueue from collect: follow-ups are stored with the job's success, "
            f"and {run.phase} may run long before it, on another machine."
        )
    if len(run.followups) >= limits.FOLLOWUPS:
        raise InvalidInput(f"One job may enqueue up to {limits.FOLLOWUPS:,} follow-ups.")
    if follows_parent := all(options.get(kind) is None for kind in ROUTE_FIELDS):
        options["profile"] = run.held.lease.profile
    spec = run.registry.tasks.get(task)
    if isinstance(args, Mapping):
        # To an argument that takes no file, an artifact is its name, size and digest.
        args = {
            name: stored_form(value) if spec is None or spec.arguments.takes_files(name) else value
            for name, value in args.items()
        }
    handle = Followup(task, len(run.followups))
    facts = {"source": "A follow-up", "handle": handle, "follows_parent": follows_parent}
    job = new_job(task, args, facts, **options)
    if run.mask:
        job = _with_secrets(job, run.mask)
    batch = job.batch or run.claimed.batch
    if batch and batch.casefold() == (job.after_batch or "").casefold():
        raise InvalidInput(waits.waits_for_itself(batch))
    if answers:
        job = dataclasses.replace(job, answers=tuple(_carried(job, answers)))
    # They are read after the job's code has ended, and its working folder with it.
    job = dataclasses.replace(job, files={k: _absolute(v) for k, v in job.files.items()})
    if spec:
        spec.arguments.check(job)
    run.add_followup(job)
    return handle


def _carried(job: NewJob, answers: Sequence[tuple[Any, str]]) -> list[str]:
    files, args = [*each_file(job.files)], json.dumps(json.loads(job.args))
    return [
        mark
        for value, mark in answers
        if stored_form(value) in files or json.dumps(mark)[1:-1] in args
    ]


def _with_secrets(job: NewJob, mask: Mask) -> NewJob:
    """Its arguments can carry secrets encrypted. The rest of it is stored in clear, and shown."""
    if job.key and mask.name(job.key, MASK) != job.key:
        raise InvalidInput(
            "A follow-up's key is stored in clear, and this one holds a secret. Make the key from "
            "something else, such as job.workspace."
        )
    references = json.loads(job.stored_references(lambda _: None) or "{}")
    for name, given in references.items():
        for item in each_file({name: given}):
            path = json.dumps([item.get("file"), item.get("result")])
            if mask.secrets_in(item.get("value")) or mask.name(path, MASK) != path:
                raise InvalidInput(
                    f"The follow-up's argument {name} has file_of or result_of in it, so it is "
                    "stored in clear, and it holds a secret. Pass that in an argument of its own."
                )
    return dataclasses.replace(job, carried=tuple(mask.secrets_in(json.loads(job.args))))


def _absolute(given: Any) -> Any:
    if isinstance(given, list):
        return [*map(_absolute, given)]
    return given.absolute() if isinstance(given, Path) else given


class Delivery:
    """Takes the follow-ups of a job whose code has ended to the store, however long that is out."""

    def __init__(self, run: JobRun) -> None:
        self._run = run
        self._backend = run.held.resources.backend
        self._failures = 0

    async def upload(self) -> NewJobs | None:
        while self._run.followups:
            try:
                return await asyncio.to_thread(self._upload)
            except (StorageError, InvalidInput, OSError) as error:
                if not await self.wait_out(error):
                    return await asyncio.to_thread(self._upload_what_can_be)
        return None

    async def wait_out(self, error: Exception) -> bool:
        """Whether to try again now. It raises the error if the job can wait in the store."""
        run = self._run
        self._failures += 1
        outage = isinstance(error, StorageError)
        if phases.may_pass(error) and run.spec.flags.flow and not run.options.keep_page:
            raise error  # It has its receipt, and collect may be repeated.
        if self._failures >= _TRIES and (run.interruption or not outage):
            return False
        if outage and self._failures == 1:
            why = f"Job {run.id} has done its work, and waits to store its follow-ups. {error}"
            with contextlib.suppress(StorageError):
                await run.readiness.set_back(why)
        await asyncio.sleep(min(_FIRST_PAUSE * self._failures**2, _LONGEST_PAUSE))
        run.held.validity.ensure()
        return True

    def _upload(self) -> NewJobs:
        digests: dict[InputFile, str] = {}
        jobs = self._with_files(lambda one: digests.update(one.digests), digests)
        return self._backend.upload_batch(NewJobs(jobs, digests, {}))

    def _upload_what_can_be(self) -> NewJobs:
        """Running the job again could pay again, so a person must give the files that are left."""
        digests: dict[InputFile, str] = {}
        stored: dict[InputFile, StoredFile] = {}
        outage: list[StorageError] = []

        def upload(one: NewJobs) -> None:
            paths = ", ".join(str(each) for each in one.digests if isinstance(each, Path))
            try:
                if paths and outage:
                    raise outage[0]
                stored.update(self._backend.upload_batch(one).stored)
            except (StorageError, OSError) as error:
                outage.extend([error] if isinstance(error, StorageError) else [])
                raise InvalidInput(f"{paths} could not be stored. {error}") from None
            digests.update(one.digests)

        return NewJobs(self._with_files(upload, digests), digests, stored)

    def _with_files(
        self, take: Callable[[NewJobs], None], taken: Container[InputFile]
    ) -> list[NewJob]:
        """Give `take` the files of each argument. One whose files cannot be had is refused."""
        jobs = []
        for job in self._run.followups:
            for name, given in job.files.items():
                try:
                    if any(each not in taken for each in each_file({name: given})):
                        take(self._read(dataclasses.replace(job, files={name: given})))
                except InvalidInput as error:
                    job = job.refuse_argument(name, self._run.held.redact(str(error)), self._run.id)
            jobs.append(dataclasses.replace(job, gist=workspaces.gist(job)))
        return jobs

    def _read(self, job: NewJob) -> NewJobs:
        try:
            return self._backend.read_batch([job])
        except StorageError as error:
            raise InvalidInput(str(error)) from None  # It is the file, and not the store.
