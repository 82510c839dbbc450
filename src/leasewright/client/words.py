"""A job or a batch in a few words, for a table or a line of progress."""

from decimal import Decimal

from leasewright.client.terminal import one_line, value
from leasewright.model.money import spell
from leasewright.model.records import BatchRecord, JobRecord, State


def activity(job: JobRecord) -> str:
    """What the job is doing or waiting for, or how it ended, in a few words."""
    if job.state is State.RUNNING and (job.cancel_requested or not job.detail):
        percent = None if job.progress is None else f"{job.progress:.0%}"
        return " ".join(filter(None, [job.phase, percent, job.progress_text]))
    if job.state is State.SUCCEEDED:
        result = [] if job.result is None else [one_line(value(job.result), 100)]
        return ", ".join(result + [artifact.name for artifact in job.artifacts])
    detail = (job.detail or "").removeprefix(f"Job {job.id} ").removeprefix("is ")
    return detail.removeprefix("blocked: ").removeprefix("failed ")


def route(job: JobRecord) -> str:
    return job.profile or (f"tag {job.tag}" if job.tag else f"account {job.account}")


def why(job: JobRecord) -> str:
    return job.detail or f"Job {job.id} is in its {job.phase} phase."


def spent(batch: BatchRecord) -> str:
    """Such as `480 of 500 credits`. It is empty for a batch with no cost and no budget."""
    each = []
    for unit in sorted({*batch.budget, *(unit for unit, sum in batch.spent.items() if sum)}):
        amount, budget = batch.spent.get(unit, Decimal(0)), batch.budget.get(unit)
        each += [spell(amount, unit if budget is None else f"of {spell(budget, unit)}")]
    return " and ".join(each)


def time_left(seconds: float | None) -> str | None:
    if not seconds:
        return None
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"about {hours} h {minutes} min" if hours else f"about {minutes} min"
