"""Enqueues jobs as rows, rehearses them, and tells which were sent before."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from leasewright.backend import Backend
from leasewright.model import routes
from leasewright.model.secret_arguments import masked
from leasewright.model.values import moment_or_none
from leasewright.model.work import ROW_KEY, NewJob, as_stored, stored_digests
from leasewright.sheets.sending import sending
from leasewright.store.jobs import enqueue
from leasewright.store.profiles import profiles


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchRow:
    """A row of a batch file, and its job."""

    source: str | None
    """Such as `jobs.csv, row 4`."""
    id: int | None
    """None in a dry run, unless the row was sent before."""
    new: bool
    profile: str | None
    account: str | None
    tag: str | None
    args: dict[str, Any]
    files: Mapping[str, Path | list[Path]]
    region: str | None
    key: str | None
    priority: int
    run_at: datetime | None
    replaced: bool = False
    """Its batch had the row with other arguments, and these took their place."""


def enqueue_jobs(
    backend: Backend, jobs: list[NewJob], *, skip_sent: bool = False, dry_run: bool = False
) -> list[BatchRow]:
    """The jobs are of one task."""
    jobs = with_stored_names(backend, jobs)
    jobs, sent = _match_sent(backend, jobs) if skip_sent else (jobs, {})
    rest = [job for index, job in enumerate(jobs) if index not in sent]
    outcomes = iter((_rehearse if dry_run else sending.send)(backend, rest))
    return [
        batch_row(job, *((sent[index], False) if index in sent else next(outcomes)))
        for index, job in enumerate(jobs)
    ]


def with_stored_names(backend: Backend, jobs: list[NewJob]) -> list[NewJob]:
    """Spreadsheets capitalise what is typed, and no two names differ by case alone."""
    spellings = backend.db.read(profiles.route_spellings)
    stored = (spellings.get(job.route.casefold(), job.route) for job in jobs)
    return [
        job if route == job.route else replace(job, route=route)
        for job, route in zip(jobs, stored, strict=True)
    ]


def _rehearse(backend: Backend, jobs: list[NewJob]) -> list[tuple[int | None, bool]]:
    keys: set[str | None] = set()
    outcomes = []
    for job, id in zip(jobs, sending.rehearse(backend, jobs), strict=True):
        outcomes.append((id, id is None and (job.key is None or job.key not in keys)))
        keys.add(job.key)
    return outcomes


def _match_sent(backend: Backend, jobs: list[NewJob]) -> tuple[list[NewJob], dict[int, int]]:
    """Give each row a key made from what it says, so that its place in the file does not matter.

    Also returns, by index, the stored job of each row that was sent earlier without such a key.
    """
    digests = backend.read_batch(jobs).digests
    seen: Counter[str] = Counter()
    identities: dict[int, str] = {}
    keyed = list(jobs)
    for index, job in enumerate(jobs):
        if job.key is None:
            identity = identities[index] = job.identity(digests, backend.cipher)
            seen[identity] += 1
            key = ROW_KEY.format(identity=identity, occurrence=seen[identity])
            keyed[index] = replace(job, key=key)
    unkeyed = _unkeyed(backend, jobs[0].task, seen.keys())
    if not unkeyed:
        return keyed, {}
    stored = sending.rehearse(backend, keyed)
    return keyed, {
        index: unkeyed[identity].popleft()
        for index, identity in identities.items()
        if stored[index] is None and unkeyed.get(identity)
    }


def _unkeyed(backend: Backend, task: str, wanted: Collection[str]) -> dict[str, deque[int]]:
    """The ids of the task's jobs that have no key, oldest first, by identity."""
    found: dict[str, deque[int]] = defaultdict(deque)
    after = 0
    while page := backend.db.read(enqueue.unkeyed, task, after):
        for row in page:
            job = as_stored(row, backend.cipher)
            as_sent = row.fingerprint.split()[:1] if row.edited else []
            for identity in [*as_sent, job.identity(stored_digests(job), backend.cipher)]:
                if identity in wanted:
                    found[identity].append(row.id)
                    break
        after = page[-1].id
    return found


def batch_row(job: NewJob, id: int | None, new: bool, replaced: bool = False) -> BatchRow:
    kind, name = routes.split_route(job.route)
    return BatchRow(
        source=job.source,
        id=id,
        new=new,
        profile=name if kind == routes.PROFILE else None,
        account=name if kind == routes.ACCOUNT else None,
        tag=name if kind == routes.TAG else None,
        args=masked(json.loads(job.args), job.secrets),
        files=cast(Any, job.files),
        region=job.region,
        key=job.key,
        priority=job.priority,
        run_at=moment_or_none(job.run_at),
        replaced=replaced,
    )
