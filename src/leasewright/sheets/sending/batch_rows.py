"""What a sender is told of each row."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.backend import Backend
from leasewright.model import quotes, routes
from leasewright.model.masking import Mask
from leasewright.model.money import Price, exact
from leasewright.model.quotes import Quote
from leasewright.model.rows import NOWHERE
from leasewright.model.secret_arguments import masked
from leasewright.model.secrets import MASK
from leasewright.model.values import moment_or_none
from leasewright.model.work import NewJob, map_files
from leasewright.sheets.sending import sending
from leasewright.sheets.sending.prices import Prices
from leasewright.store.money import purses
from leasewright.store.profiles import profiles
from leasewright.store.sheets import budgets
from leasewright.store.sheets.sending import Outcome, Outcomes
from leasewright.store.sheets.sheet import Cap

if TYPE_CHECKING:
    from leasewright.tasks.app import App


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
    resubmitted: bool = False
    """Its job had failed after its receipt, and is paid for again with these arguments."""
    cost: Decimal | None = None
    """This is its price, if that is known and this send gives it a job to run."""
    unit: str | None = None
    """If it has a unit and no `cost`, its price is not known yet."""


def with_stored_names(backend: Backend, jobs: list[NewJob]) -> list[NewJob]:
    """Spreadsheets capitalise what is typed, and no two names differ by case alone."""
    spellings = backend.db.read(profiles.route_spellings)
    stored = (spellings.get(job.route.casefold(), job.route) for job in jobs)
    return [
        job if route == job.route else replace(job, route=route)
        for job, route in zip(jobs, stored, strict=True)
    ]


def prices_of(backend: Backend, task: str, app: "App | None") -> Prices:
    described = backend.db.read(purses.prices).get(task)
    if app is None:
        return Prices(None, described)
    from leasewright.tasks.app import registry_of

    return Prices(registry_of(app).find(task), described)


def told(sent: Outcomes, prices: Prices) -> tuple[list[BatchRow], Quote]:
    priced = [(row, prices.of(row.job) if row.runs else None) for row in sent.rows]
    quote = quotes.quote(
        (price for row, price in priced if row.runs),
        [row.id for row in sent.rows if row.resubmitted and row.id],
        sent.capped.left if sent.capped else {},
    )
    return [_batch_row(row, price, sent.secrets) for row, price in priced], quote


def _batch_row(row: Outcome, price: Price | None, secrets: Set[str]) -> BatchRow:
    job = row.job
    args = masked(json.loads(job.args), job.secrets | secrets)
    if job.carried:
        mask = Mask.of(job.carried)
        args = {name: MASK if mask.secrets_in(value) else value for name, value in args.items()}
    kind, name = routes.split_route(job.route) if job.route != NOWHERE else ("", "")
    return BatchRow(
        source=job.source,
        id=row.id,
        new=row.new,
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
        replaced=row.replaced,
        resubmitted=row.resubmitted,
        cost=None if price is None or price.amount is None else exact(price.amount),
        unit=price.unit if price else None,
    )


def rehearse_one(
    backend: Backend, job: NewJob, app: "App | None", cap: Cap | None
) -> tuple[list[BatchRow], Quote]:
    (id,) = sending.rehearse(backend, [job])
    prices, new, capped = prices_of(backend, job.task, app), id is None, None
    if job.batch:
        cap = (cap or Cap(job.batch))._replace(unit=prices.unit)
        capped = backend.db.read(budgets.rehearse, cap, new)
    return told(Outcomes([Outcome(id, job, new, runs=new)], set(), capped=capped), prices)
