"""Says how a job that was run by hand has ended, for `client.run` and `leasewright run`."""

from collections.abc import Iterator

from leasewright.client.jobs import Jobs
from leasewright.errors import with_hint
from leasewright.model.money import spell
from leasewright.model.records import Cause, Failure, JobRecord, State
from leasewright.tasks.app import App, registry_of
from leasewright.worker.foreground.rehearsal import Rehearsal


def of_job(jobs: Jobs, job: JobRecord, app: App) -> str:
    if job.state is State.SUCCEEDED:
        return "\n".join(cost(job))
    lines = [*_failure(job.error), *unfinished(jobs, job, app, f"client.run({job.id}, app=app)")]
    if job.intent_at and not job.key:
        lines.append("The same call again would be a new job, with a submission of its own.")
    return "\n".join(lines)


def of_rehearsal(found: Rehearsal) -> str:
    return "\n".join([*_failure(found.error), *rehearsed(found)])


def rehearsed(found: Rehearsal) -> Iterator[str]:
    if error := found.error:
        yield f"The rehearsal failed in {error.phase}: {with_hint(error.summary, error.hint)}"
        return
    yield "The rehearsal stopped before submit. Nothing was submitted."
    if found.cost is not None:
        yield f"Nothing was paid. The job would cost {spell(found.cost, found.unit or '')}."


def unfinished(jobs: Jobs, job: JobRecord, app: App, go_on: str) -> Iterator[str]:
    """Why it has not succeeded, what it cost, and how to go on."""
    yield job.detail or _why_unsent(jobs, job) or f"Job {job.id} is {job.state}."
    yield from cost(job)
    if not job.submissions and registry_of(app).find(job.task).flags.unit:
        yield "Nothing was paid."
    if job.final and job.receipt is not None and job.error and job.error.cause is Cause.NO_RESULT:
        yield "It was not submitted again, since run makes one attempt."
    else:
        yield f"{'' if job.final else 'A worker will go on with it. '}To go on here: {go_on}"


def cost(job: JobRecord) -> Iterator[str]:
    if job.cost:
        doubt = job.intent_at and job.receipt is None
        yield f"It {'may have cost' if doubt else 'cost'} {spell(job.cost, job.unit or '')}."
    elif any(each.refunded for each in job.submissions):
        yield "The site gave its price back."


def _failure(error: Failure | None) -> Iterator[str]:
    if error:
        yield f"\n{(error.traceback or error.message).rstrip()}\n"
        yield from (f"Page has: {each}" for each in error.page_has)


def _why_unsent(jobs: Jobs, job: JobRecord) -> str | None:
    """A job that a worker would put back is cancelled, and only its history says why."""
    last = jobs.events(job.id)[-1]
    if job.intent_at or last.kind != State.CANCELLED or not (why := last.data.get("why")):
        return None
    return f"Job {job.id} was stopped, and no worker will run it: {why.rstrip('.')}."
