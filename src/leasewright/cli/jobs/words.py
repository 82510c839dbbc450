"""A job in a few words, for a table."""

from leasewright.cli import output
from leasewright.model.records import JobRecord, State


def activity(job: JobRecord) -> str:
    """What the job is doing or waiting for, or how it ended, in a few words."""
    if job.state is State.RUNNING and (job.cancel_requested or not job.detail):
        percent = None if job.progress is None else f"{job.progress:.0%}"
        return " ".join(filter(None, [job.phase, percent, job.progress_text]))
    if job.state is State.SUCCEEDED:
        result = [] if job.result is None else [output.one_line(output.value(job.result), 100)]
        return ", ".join(result + [artifact.name for artifact in job.artifacts])
    detail = (job.detail or "").removeprefix(f"Job {job.id} ").removeprefix("is ")
    return detail.removeprefix("blocked: ").removeprefix("failed ")


def route(job: JobRecord) -> str:
    return job.profile or (f"tag {job.tag}" if job.tag else f"account {job.account}")
