"""Enqueues a batch file, rehearses it, and tells which of its rows were sent before."""

import hashlib
import json
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from leasewright.backend import Backend
from leasewright.client import batch_rows, enqueueing
from leasewright.errors import InvalidInput
from leasewright.model import routes
from leasewright.model.values import check_name, moment_or_none, safe_file_name
from leasewright.model.work import NewJob, StoredFile, each_file, new_job
from leasewright.store import enqueue, profiles
from leasewright.tasks.app import App, registry_of

# Stored in jobs. A change to `_identity` would send every remembered row again.
_ROW_KEY = "row-1:{identity}:{occurrence}"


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


def enqueue_file(
    backend: Backend,
    task: str,
    path: Path,
    defaults: Mapping[str, Any],
    *,
    file_columns: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    app: App | None = None,
    skip_sent: bool = False,
    dry_run: bool = False,
) -> list[BatchRow]:
    each = read_file(
        backend, task, path, defaults, file_columns, encoding=encoding, sheet=sheet, app=app
    )
    return enqueue_jobs(backend, gather(path, each, app), skip_sent=skip_sent, dry_run=dry_run)


def read_file(
    backend: Backend,
    task: str,
    path: Path,
    defaults: Mapping[str, Any],
    file_columns: Collection[str],
    *,
    encoding: str | None,
    sheet: str | None,
    app: App | None,
    table: type[batch_rows.TableJobs] = batch_rows.TableJobs,
) -> Iterator[NewJob]:
    """`defaults` has the fields of a row, for rows that leave them out."""
    defaults = {name: value for name, value in defaults.items() if value is not None}
    _check_defaults(task, defaults)
    file_columns = [file_columns] if isinstance(file_columns, str) else file_columns
    if path.suffix.lower() in batch_rows.JSON_SUFFIXES:
        if file_columns or sheet is not None:
            raise InvalidInput(
                f"{path} has no columns or sheets. Name a row's files in its files field."
            )
        return batch_rows.from_json_lines(task, path, defaults, encoding)
    return table(
        task,
        path,
        file_columns=file_columns,
        encoding=encoding,
        sheet=sheet,
        schema=None if app is None else registry_of(app).find(task).arguments.schema(),
        existing=backend.db.read(profiles.route_spellings),
    ).read(defaults)


def gather(path: Path, each: Iterable[NewJob], app: App | None) -> list[NewJob]:
    if not (jobs := enqueueing.gather(each, app)):
        raise InvalidInput(f"{path} has no rows, so there is nothing to enqueue.")
    return jobs


def enqueue_jobs(
    backend: Backend, jobs: list[NewJob], *, skip_sent: bool = False, dry_run: bool = False
) -> list[BatchRow]:
    """The jobs are of one task."""
    jobs = _with_stored_names(backend, jobs)
    jobs, sent = _match_sent(backend, jobs) if skip_sent else (jobs, {})
    rest = [job for index, job in enumerate(jobs) if index not in sent]
    outcomes = iter((_rehearse if dry_run else enqueueing.send)(backend, rest))
    return [
        _row(job, *((sent[index], False) if index in sent else next(outcomes)))
        for index, job in enumerate(jobs)
    ]


def _check_defaults(task: str, defaults: Mapping[str, Any]) -> None:
    """A bad default is not the fault of the first row that uses it."""
    check_name("task", task)
    routed = any(name in defaults for name in enqueueing.ROUTE_FIELDS)
    new_job(task, **(defaults if routed else {**defaults, "tag": "any"}))


def _with_stored_names(backend: Backend, jobs: list[NewJob]) -> list[NewJob]:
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
    for job, id in zip(jobs, enqueueing.rehearse(backend, jobs), strict=True):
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
            files = {
                name: [
                    (safe_file_name(path.name), digests[path]) for path in each_file({"": paths})
                ]
                for name, paths in job.files.items()
            }
            identity = identities[index] = _identity(
                job.task, job.route, job.region, job.args, files
            )
            seen[identity] += 1
            key = _ROW_KEY.format(identity=identity, occurrence=seen[identity])
            keyed[index] = replace(job, key=key)
    unkeyed = _unkeyed(backend, jobs[0].task, seen.keys())
    if not unkeyed:
        return keyed, {}
    stored = enqueueing.rehearse(backend, keyed)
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
        for id, route, region, args, described in page:
            stored: dict[str, Any] = json.loads(described or "{}")
            files = {
                name: [(file["name"], StoredFile(**file).sha256) for file in each_file({"": given})]
                for name, given in stored.items()
            }
            if (identity := _identity(task, route, region, args, files)) in wanted:
                found[identity].append(id)
        after = page[-1][0]
    return found


def _identity(
    task: str, route: str, region: str | None, args: str, files: Mapping[str, list[tuple[str, str]]]
) -> str:
    facts = [task, route, (region or "").casefold(), json.loads(args), files]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def _row(job: NewJob, id: int | None, new: bool) -> BatchRow:
    kind, name = routes.split_route(job.route)
    return BatchRow(
        source=job.source,
        id=id,
        new=new,
        profile=name if kind == routes.PROFILE else None,
        account=name if kind == routes.ACCOUNT else None,
        tag=name if kind == routes.TAG else None,
        args=json.loads(job.args),
        files=job.files,
        region=job.region,
        key=job.key,
        priority=job.priority,
        run_at=moment_or_none(job.run_at),
    )
