"""Chooses jobs by a filter, and reads any number of them a page at a time."""

from collections.abc import Iterator, Sequence
from typing import cast

from leasewright.errors import InvalidInput, NotFound
from leasewright.model import declared, limits, routes
from leasewright.model.job_options import JobFilter
from leasewright.model.records import NEEDS_DECISION, REPLACED, BlockReason, Cause, JobRecord
from leasewright.model.values import check_integer, quoted
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches
from leasewright.store.leases import workers
from leasewright.store.profiles import profile_states, profiles
from leasewright.store.views import job_views
from leasewright.store.views.job_views import Filter as Filter

_REASONS = (*BlockReason, *Cause, NEEDS_DECISION, REPLACED)
_PAGE_JOBS = 5_000
_PAGE_IDS = 100


def check_id(id: object) -> int:
    return check_integer("A job's id", id, 0, limits.JOB_ID)


def job_filter(given: JobFilter, before: int | None = None) -> Filter:
    wanted = cast(Filter, declared.checked(JobFilter, given))
    return wanted if before is None else wanted | {"before": check_id(before)}


def refuse_all(wanted: Filter) -> None:
    """Empty text narrows nothing, so it must not pass for a choice of the jobs to change."""
    if not any(wanted.values()):
        raise InvalidInput(
            "Say which jobs, by their ids or by a filter.",
            hint="Give one such as --task or --state.",
        )


def pages(db: Database, wanted: Filter, most: int | None) -> Iterator[list[JobRecord]]:
    """Newest first. Each page is a transaction of its own, so a slow reader holds none open."""
    left, ask = most or limits.JOB_ID, _PAGE_JOBS
    while left:
        page, before = db.read(job_views.page, wanted, min(ask, left))
        if page:
            yield page
        if before is None:
            return
        wanted, left = wanted | {"before": before}, left - len(page)
        # Where jobs are large, do not measure thousands of them to read a few.
        ask = min(4 * len(page) + 1, _PAGE_JOBS)


def pages_of(db: Database, ids: Sequence[int]) -> Iterator[list[JobRecord]]:
    """These jobs, in the order given."""
    done = 0
    while done < len(ids):
        page = db.read_indexed(job_views.first_of, ids[done : done + _PAGE_IDS])
        done += len(page)
        yield page


def refuse_unknown(tx: Tx, wanted: Filter) -> None:
    """Refuse a name that is probably misspelt. One that only old jobs have is still known."""
    reason, task, batch = wanted.get("reason"), wanted.get("task"), wanted.get("batch")
    profile, account = wanted.get("profile"), wanted.get("account")
    if reason is not None and reason not in _REASONS:
        raise InvalidInput(f"{quoted(reason)} is not a reason. Use one of: {', '.join(_REASONS)}.")
    if batch is not None:
        batches.one(tx, batch)
    for kind, name, alone, missing in (
        (routes.PROFILE, profile, Filter(profile=profile), profile_states.no_profile),
        (routes.ACCOUNT, account, Filter(account=account), profile_states.no_account),
    ):
        if name is None or job_views.listed(tx, alone, 1):
            continue
        if routes.route(kind, name) not in profiles.route_spellings(tx).values():
            raise missing(name)
    if task is not None and not job_views.listed(tx, Filter(task=task), 1):
        offered = [task.name for task in workers.described_tasks(tx)]
        if task not in offered:
            raise NotFound(
                f"No job has the task {quoted(task)}, and no worker has offered it. "
                + (f"Workers have offered: {', '.join(offered)}." if offered else "Check its name.")
            )
