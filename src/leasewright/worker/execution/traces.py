"""The trace of an attempt that was claimed to run alone in its browser."""

import asyncio
import secrets

from leasewright.browser.trace import Trace
from leasewright.errors import StorageError
from leasewright.model import limits
from leasewright.model.work import AttemptOutcome, StoredFile
from leasewright.store import files
from leasewright.store.runs import runs
from leasewright.worker.execution.run import JobRun


def begin(run: JobRun) -> Trace | None:
    """None under `run --trace`, which has a trace of its own."""
    if run.readiness.trace:
        return None
    path = run.held.resources.scratch / f"trace-{secrets.token_hex(8)}.zip"
    run.readiness.trace = Trace(path, run.warn)
    return run.readiness.trace


async def store(run: JobRun, trace: Trace, outcome: object) -> None:
    """A run that got nowhere, such as a poll that found nothing, leaves the next to be traced."""
    await trace.stop()
    sealed, submitted = None, run.receipt is not None and run.claimed.receipt is None
    try:
        if isinstance(outcome, AttemptOutcome) and not (outcome.failure or submitted):
            return
        if trace.written:
            sealed = await asyncio.to_thread(_upload, run, trace)
    except (StorageError, OSError) as error:
        run.warn(f"Its trace could not be stored. {error}")
    finally:
        trace.path.unlink(missing_ok=True)
    await run.held.writer.write(runs.store_trace, run.id, sealed, job=run.id)


def _upload(run: JobRun, trace: Trace) -> StoredFile:
    if trace.path.stat().st_size > limits.TRACE_BYTES:
        raise StorageError(f"It is over the limit of {limits.TRACE_BYTES // limits.GB} GiB.")
    backend, sealed = run.held.resources.backend, trace.path.with_suffix(".sealed")
    try:
        backend.cipher.seal_file(trace.path, sealed, files.TRACE)
        return backend.store_file(sealed, files.TRACE)
    finally:
        sealed.unlink(missing_ok=True)
