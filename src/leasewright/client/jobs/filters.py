"""Chooses jobs by a filter, and reads any number of them a page at a time."""

from collections.abc import Iterator, Sequence
from typing import cast

from leasewright.errors import InvalidInput
from leasewright.model import declared, limits
from leasewright.model.job_options import JobFilter
from leasewright.model.records import JobRecord
from leasewright.model.references import JobLike, job_id
from leasewright.store.db.database import Database
from leasewright.store.views import job_views
from leasewright.store.views.filter_names import refuse_unknown as refuse_unknown
from leasewright.store.views.job_views import Filter as Filter

_PAGE_JOBS = 5_000
_PAGE_IDS = 100


def job_filter(given: JobFilter, before: JobLike | None = None) -> Filter:
    wanted = cast(Filter, declared.checked(JobFilter, given))
    return wanted if before is None else wanted | {"before": job_id(before)}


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
