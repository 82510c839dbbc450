"""What a sender is told of each row."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.backend import Backend
from leasewright.model import routes
from leasewright.model.masking import Mask
from leasewright.model.rows import NOWHERE
from leasewright.model.secret_arguments import masked
from leasewright.model.secrets import MASK
from leasewright.model.values import moment_or_none
from leasewright.model.work import NewJob, map_files
from leasewright.sheets.sending import sending
from leasewright.store.profiles import profiles

if TYPE_CHECKING:
    from leasewright.store.sheets.sending import Outcomes


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchRow:
    """This is a row of a file that `enqueue_file` read, with the id of its job."""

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


def with_stored_names(backend: Backend, jobs: list[NewJob]) -> list[NewJob]:
    """Spreadsheets capitalise what is typed, and no two names differ by case alone."""
    spellings = backend.db.read(profiles.route_spellings)
    stored = (spellings.get(job.route.casefold(), job.route) for job in jobs)
    return [
        job if route == job.route else replace(job, route=route)
        for job, route in zip(jobs, stored, strict=True)
    ]


def told(sent: "Outcomes") -> list[BatchRow]:
    return [batch_row(*each, sent.secrets) for each in sent.rows]


def batch_row(
    id: int | None, job: NewJob, new: bool, replaced: bool = False, secrets: Set[str] = frozenset()
) -> BatchRow:
    args = masked(json.loads(job.args), job.secrets | secrets)
    if job.carried:
        mask = Mask.of(job.carried)
        args = {name: MASK if mask.secrets_in(value) else value for name, value in args.items()}
    kind, name = routes.split_route(job.route) if job.route != NOWHERE else ("", "")
    return BatchRow(
        source=job.source,
        id=id,
        new=new,
        profile=name if kind == routes.PROFILE else None,
        account=name if kind == routes.ACCOUNT else None,
        tag=name if kind == routes.TAG else None,
        args=args,
        files=map_files(
            job.files, lambda file: file if isinstance(file, Path) else Path(file.name)
        ),
        region=job.region,
        key=job.key,
        priority=job.priority,
        run_at=moment_or_none(job.run_at),
        replaced=replaced,
    )


def send_one(backend: Backend, job: NewJob, *, dry_run: bool) -> BatchRow:
    jobs = with_stored_names(backend, [job])
    if dry_run:
        (id,) = sending.rehearse(backend, jobs)
        return batch_row(id, jobs[0], id is None)
    ((id, new),) = sending.send(backend, jobs)
    return batch_row(id, jobs[0], new)
