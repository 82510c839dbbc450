"""What some work will cost, said before it is paid for."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from leasewright.model.money import Price, exact, spell
from leasewright.model.record_marks import shows, stands_for
from leasewright.model.values import count


@shows("jobs", "cost", "fits", if_set=["unpriced"], counted=["resubmitted"])
@dataclass(frozen=True, slots=True, kw_only=True)
class Quote:
    """This says what some jobs will cost if each submits once. Follow-ups are not foreseen."""

    jobs: int
    resubmitted: list[int]
    """These of them failed after their receipt, and are paid for again."""
    cost: dict[str, Decimal]
    """This is the sum of the prices that are known, by unit."""
    unpriced: int
    """This many of the jobs have a price that is not known yet."""
    budget_left: dict[str, Decimal]
    """This is what their batch's budget has left, for them and for its other unfinished jobs."""
    fits: bool | None
    """It is None if no budget has their unit, or if the answer depends on unknown prices."""
    last_failed_at: datetime | None = None
    """The last of `resubmitted` failed then. The quote does not cover a later failure."""


@stands_for("quote", "id")
@shows("cost", "fits", if_set=["unpriced", "followups"])
@dataclass(frozen=True, slots=True, kw_only=True)
class RowQuote(Quote):
    """This says what it costs to have one row made again."""

    id: str
    """It stands for the row and its price as they are now, and pays for one job at most."""
    followups: int
    """The row has this many. Its new job may add others, whose prices are not in `cost`."""
    followup_cost: dict[str, Decimal]
    """This is what those that it has have cost, by unit."""


def quote(
    prices: Iterable[Price | None], resubmitted: Sequence[int], left: Mapping[str, int]
) -> Quote:
    """A job whose task has no cost has None for its price."""
    each, cost = Counter(prices), Counter[str]()
    for price, jobs in each.items():
        if price and price.amount is not None:
            cost[price.unit] += price.amount * jobs
    unpriced = sum(jobs for price, jobs in each.items() if price and price.amount is None)
    fitting = [cost[unit] <= left[unit] for unit in cost if unit in left]
    return Quote(
        jobs=each.total(),
        resubmitted=[*resubmitted],
        cost={unit: exact(amount) for unit, amount in sorted(cost.items())},
        unpriced=unpriced,
        budget_left={unit: exact(amount) for unit, amount in sorted(left.items())},
        fits=all(fitting) and (True if fitting and not unpriced else None),
    )


def amounts(by_unit: Mapping[str, Decimal]) -> str:
    return " and ".join(spell(amount, unit) for unit, amount in sorted(by_unit.items()))


def describe(quote: Quote) -> str:
    """In whole sentences. It is empty for new work that has no cost."""
    said = []
    if again := len(quote.resubmitted):
        said += [f"{count(again, 'job')} will be submitted and paid for again."]
    if quote.cost:
        priced = count(quote.jobs - quote.unpriced, "job")
        said += [f"The price of {priced} is {amounts(quote.cost)}."]
    if quote.unpriced:
        more = "more job" if quote.cost else "job"
        said += [f"The price of {count(quote.unpriced, more)} is not known yet."]
    if quote.budget_left and (quote.cost or quote.unpriced):
        verdict = {True: ", so that fits", False: ", so not all of them will run", None: ""}
        said += [f"The budget has {amounts(quote.budget_left)} left{verdict[quote.fits]}."]
    return " ".join(said)


def row_price(quote: RowQuote) -> str:
    """It follows the words "Make again"."""
    if quote.cost:
        price = f"for {amounts(quote.cost)}"
    elif quote.unpriced:
        price = "at a price that is not known here"
    else:
        return "(only its follow-ups have a price)" if quote.followup_cost else "(no price)"
    return price + ", plus its follow-ups" * bool(quote.followups)


def row_remarks(quote: RowQuote) -> str:
    """What else bears on that price, in whole sentences."""
    said = [] if quote.cost or quote.unpriced else ["Its task has no price."]
    if quote.followups:
        cost = amounts(quote.followup_cost) or "nothing"
        said += [f"Its {count(quote.followups, 'follow-up')} cost {cost} last time."]
    if quote.fits is False:
        said += [f"The budget has {amounts(quote.budget_left)} left, so it will wait for more."]
    return " ".join(said)
