"""Quotes what paying again would cost, and keeps a retry to the quote that a person has seen."""

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import Query

from leasewright.client.client import Client, backend_of
from leasewright.client.jobs import actions
from leasewright.client.jobs.filters import Filter
from leasewright.errors import Conflict, InvalidInput
from leasewright.model.quotes import Quote
from leasewright.model.records import State
from leasewright.store.views import money_views
from leasewright.web.api.common import Changed

Resubmit = Annotated[
    bool, Query(description="Submit and pay again for jobs that failed after their receipt.")
]
QuoteId = Annotated[
    str | None,
    Query(
        pattern=r"^[0-9]{1,12}\.[0-9]{1,20}-[0-9a-f]{16}$",
        description="With `resubmit`, the `id` of a quote. Only its jobs are retried, and none if "
        "they or their price have changed. So the request is safe to repeat.",
    ),
]


@dataclass(frozen=True, slots=True, kw_only=True)
class RetryQuote(Quote):
    """This says which jobs a retry with `resubmit` pays for again, and how much."""

    id: str


@dataclass
class Resubmitted(Changed):
    quote: Quote


def quote(
    client: Client, wanted: Filter, cause: str | None = None, failed_by: float | None = None
) -> RetryQuote:
    """Its id has a time, so that jobs which fail while a person thinks do not spoil it."""
    db = backend_of(client).db
    ends = db.read_indexed(
        money_views.paid_failures, actions.to_retry(db, wanted, cause), failed_by
    )
    found = db.read_indexed(money_views.quote, sorted(ends))
    facts = [(id, ends[id]) for id in found.resubmitted], found.cost, found.unpriced
    digest = hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:16]
    return RetryQuote(**asdict(found), id=f"{max(ends.values(), default=0.0)!r}-{digest}")


def agreed(
    client: Client, wanted: Filter, cause: str | None, resubmit: bool, id: str | None
) -> RetryQuote | None:
    """What a retry may pay for again."""
    if not resubmit:
        if id is not None:
            raise InvalidInput("A quote is for paying again. Set resubmit too, or leave it out.")
        return None
    now = quote(client, wanted, cause, None if id is None else float(id.partition("-")[0]))
    if id not in (None, now.id):
        raise Conflict(
            "Nothing was paid for again: these jobs or their price have changed since the quote. "
            "Someone may have retried them. Look at them again."
        )
    return now


def retry(
    client: Client,
    wanted: Filter,
    resubmit: bool,
    id: str | None,
    *,
    cause: str | None = None,
    at_most: int | None = None,
) -> Resubmitted | Changed:
    price = agreed(client, wanted, cause, resubmit, id)
    if price and id:
        wanted = wanted | {"ids": price.resubmitted, "state": State.FAILED}
    db = backend_of(client).db
    done = actions.retry(db, wanted, cause=cause, at_most=at_most, resubmit=price or False)
    return Resubmitted(done, price) if price else Changed(done)
