"""What a sender is told of each row."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.backend import Backend
from leasewright.model import quotes, routes
from leasewright.model.masking import Mask
from leasewright.model.money import Price, exact
from leasewright.model.quotes import Quote
from leasewright.model.record_marks import shows, stands_for
from leasewright.model.rows import NOWHERE, Counts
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


@stands_for("job", "id")
@shows("id", "new", if_set=["replaced", "resubmitted", "cost", "unit", "source"])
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


def with_stored_names(backend: Backend, jobs: Iterable[NewJob]) -> Iterator[NewJob]:
    """Spreadsheets capitalise what is typed, and no two names differ by case alone."""
    spellings = backend.db.read(profiles.route_spellings)
    for job in jobs:
        job.route = spellings.get(job.route.casefold(), job.route)
        yield job


def prices_of(backend: Backend, task: str, app: "App | None") -> Prices:
    described = backend.db.read(purses.prices).get(task)
    if app is None:
        return Prices(None, described)
    from leasewright.tasks.app import registry_of

    return Prices(registry_of(app).find(task), described)


def told(sent: Outcomes, prices: Prices) -> tuple[list[BatchRow], Quote]:
    priced = [prices.of(row.job) if row.runs else None for row in sent.rows]
    each = [
        _batch_row(row, price, sent.secrets) for row, price in zip(sent.rows, priced, strict=True)
    ]
    running = (price for row, price in zip(sent.rows, priced, strict=True) if row.runs)
    return each, _quote(sent, running)


def quote_of(sent: Outcomes, prices: Prices) -> Quote:
    """What `told` gives beside the rows, for a sender that needs none of those."""
    if prices.vary:
        return _quote(sent, (prices.of(row.job) for row in sent.rows if row.runs))
    return _quote(sent, repeat(prices.of(sent.rows[0].job), sent.runs))


def _quote(sent: Outcomes, prices: Iterable[Price | None]) -> Quote:
    return quotes.quote(prices, sent.resubmitted, sent.capped.left if sent.capped else {})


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
    row, counts = Outcome(id, job, new, runs=new), Counts(0, new, 0, 0)
    return told(Outcomes([row], [id or 0], counts, new, [], set(), capped=capped), prices)
