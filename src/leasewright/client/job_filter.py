"""Chooses jobs by a filter, and reads any number of them a page at a time."""

from collections.abc import Iterator

from leasewright.errors import InvalidInput, NotFound
from leasewright.model import limits, routes
from leasewright.model.records import NEEDS_DECISION, REPLACED, BlockReason, Cause, JobRecord, State
from leasewright.model.values import check_integer, check_name, clip, quoted
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches
from leasewright.store.leases import workers
from leasewright.store.profiles import profile_states, profiles
from leasewright.store.views import job_views
from leasewright.store.views.job_views import Filter

JobFilter = Filter

_REASONS = (*BlockReason, *Cause, NEEDS_DECISION, REPLACED)
_PAGE_JOBS = 5_000
_PAGE_BYTES = 4 * limits.MB


def check_id(id: object) -> int:
    return check_integer("A job's id", id, 0, limits.JOB_ID)


def job_filter(
    state: str | None,
    reason: str | None,
    task: str | None,
    profile: str | None,
    account: str | None,
    search: str | None,
    batch: str | None,
    before: int | None = None,
) -> Filter:
    if state is not None and state not in tuple(State):
        raise InvalidInput(f"{quoted(state)} is not a state. Use one of: {', '.join(State)}.")
    texts = (text and clip(text) for text in (reason, task, profile, account, search))
    last = None if before is None else check_id(before)
    named = None if batch is None else check_name("batch", batch)
    return Filter._make([state and State(state), *texts, last, named, False, None, None])


def pages(db: Database, wanted: Filter, most: int | None) -> Iterator[list[JobRecord]]:
    """Newest first. Each page is a transaction of its own, so a slow reader holds none open."""
    left, ask = most or limits.JOB_ID, _PAGE_JOBS
    while left and (page := db.read(job_views.listed, wanted, min(ask, left), _PAGE_BYTES)):
        wanted, left = wanted._replace(before=page[-1].id), left - len(page)
        # Where jobs are large, do not measure thousands of them to read a few.
        ask = min(4 * len(page), _PAGE_JOBS)
        yield page


def refuse_unknown(tx: Tx, wanted: Filter) -> None:
    """Refuse a name that is probably misspelt. One that only old jobs have is still known."""
    if wanted.reason is not None and wanted.reason not in _REASONS:
        raise InvalidInput(
            f"{quoted(wanted.reason)} is not a reason. Use one of: {', '.join(_REASONS)}."
        )
    if wanted.batch is not None:
        batches.one(tx, wanted.batch)
    for kind, name, alone, missing in (
        (routes.PROFILE, wanted.profile, Filter(profile=wanted.profile), profile_states.no_profile),
        (routes.ACCOUNT, wanted.account, Filter(account=wanted.account), profile_states.no_account),
    ):
        if name is None or job_views.listed(tx, alone, 1):
            continue
        if routes.route(kind, name) not in profiles.route_spellings(tx).values():
            raise missing(name)
    if wanted.task is not None and not job_views.listed(tx, Filter(task=wanted.task), 1):
        offered = [task.name for task in workers.described_tasks(tx)]
        if wanted.task not in offered:
            raise NotFound(
                f"No job has the task {quoted(wanted.task)}, and no worker has offered it. "
                + (f"Workers have offered: {', '.join(offered)}." if offered else "Check its name.")
            )
