"""Gets a job's follow-ups ready to be stored with its success, which none of them may cost it."""

import asyncio
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leasewright.backend import Backend
from leasewright.errors import InvalidInput, StorageError
from leasewright.model import limits
from leasewright.model.records import Phase
from leasewright.model.references import Followup, InputFile
from leasewright.model.work import NewJob, NewJobs, each_file, new_job
from leasewright.store.jobs import waits
from leasewright.tasks.job import stored_form
from leasewright.worker import delays
from leasewright.worker.execution import phases
from leasewright.worker.execution.run import JobRun


def ask_for(
    run: JobRun, task: str, args: Mapping[str, Any] | None, options: dict[str, Any]
) -> Followup:
    """What can be refused now is, while the job's code can still do something about it."""
    if run.phase not in (Phase.RUN, Phase.COLLECT):
        raise InvalidInput(
            "Call job.enqueue from collect: follow-ups are stored with the job's success, "
            f"and {run.phase} may run long before it, on another machine."
        )
    if len(run.followups) >= limits.FOLLOWUPS:
        raise InvalidInput(f"One job may enqueue up to {limits.FOLLOWUPS:,} follow-ups.")
    if all(options.get(kind) is None for kind in ("profile", "account", "tag")):
        options |= {"profile": run.held.lease.profile, "follows_parent": True}
    spec = run.registry.tasks.get(task)
    if isinstance(args, Mapping):
        # To an argument that takes no file, an artifact is its name, size and digest.
        args = {
            name: stored_form(value) if spec is None or spec.arguments.takes_files(name) else value
            for name, value in args.items()
        }
    handle = Followup(task, len(run.followups))
    job = new_job(task, args, source="A follow-up", handle=handle, **options)
    mask = run.held.vault.mask
    # Masked, it would run with the wrong input.
    if mask and mask.value(given := [json.loads(job.args), job.key]) != given:
        raise InvalidInput(
            "A follow-up's arguments and key are stored in clear, and these hold a secret of the "
            "profile. Have the follow-up call job.profile.secret."
        )
    batch = job.batch or run.claimed.batch
    if batch and batch.casefold() == (job.after_batch or "").casefold():
        raise InvalidInput(waits.waits_for_itself(batch))
    # They are read after the job's code has ended, and its working folder with it.
    job = dataclasses.replace(job, files={k: _absolute(v) for k, v in job.files.items()})
    if spec:
        spec.arguments.check(job)
    run.add_followup(job)
    return handle


def _absolute(given: Any) -> Any:
    if isinstance(given, list):
        return [*map(_absolute, given)]
    return given.absolute() if isinstance(given, Path) else given


async def upload(run: JobRun) -> NewJobs | None:
    if not run.followups:
        return None
    backend = run.held.resources.backend
    batch, refusals = await asyncio.to_thread(_read, backend, run.followups)
    for refusal in refusals:
        run.warn(refusal)
    while True:
        try:
            return await asyncio.to_thread(backend.upload_batch, batch)
        except StorageError as error:
            # Any other job can run again when the disk has room.
            if not (run.options.keep_page and phases.may_pass(error)) or run.interruption:
                raise
            await run.readiness.set_back(str(error))
        await asyncio.sleep(delays.poll_interval(run.options, 0))


def _read(backend: Backend, followups: list[NewJob]) -> tuple[NewJobs, list[str]]:
    """Those whose files can be read, and what is wrong with the rest."""
    readable, refusals = [], []
    digests: dict[InputFile, str] = {}
    for job in followups:
        try:
            if any(path not in digests for path in each_file(job.files)):
                digests |= backend.read_batch([job]).digests
        except InvalidInput as error:
            refusals.append(job.refusal(error))
        else:
            readable.append(job)
    return NewJobs(readable, digests, {}), refusals
