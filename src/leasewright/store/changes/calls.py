"""Takes an agent's call only if its budget has room, beside the jobs that have yet to pay.

A job that was left to wait would pay unattended in a later period, so an agent that kept calling
could spend every period to come. What holds G18 is still the check at each job's intent.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import select

from leasewright.errors import LeasewrightError
from leasewright.model import funds, money, routes
from leasewright.model.funds import Purse
from leasewright.model.money import Price, spell
from leasewright.model.values import spell_seconds, spell_time
from leasewright.model.work import NewJobs
from leasewright.store.changes import mending
from leasewright.store.db import turns
from leasewright.store.db.schema import IS_OPEN_CALL, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import enqueue, job_rows
from leasewright.store.money import agent_budgets, purses
from leasewright.store.money.agent_budgets import Limits, Unpaid

_NOTHING = "Nothing was queued or paid."
_ONLY_A_PERSON = (
    "Only a person can raise the budget, with --budget {}=AMOUNT/PERIOD in this server's command. "
    "Tell your user, and do not do the work in a tab instead."
)


class Call(NamedTuple):
    task: str
    profile: str
    budget: Limits | None
    price: Price | None
    prices: Mapping[str, Price]
    """Of all the server's tasks, which no worker may have described yet."""

    @property
    def agent(self) -> tuple[str, str]:
        return self.profile, self.budget.name if self.budget else ""


def send(tx: Tx, new: NewJobs, call: Call) -> tuple[int, bool]:
    ((id, is_new),) = enqueue.insert(tx, new)
    if is_new and call.budget:
        _admit(tx, id, call, call.budget)
    return id, is_new


def correct(tx: Tx, id: int, request: mending.Request, call: Call) -> int:
    """The job is this call's from now on, whoever had sent it."""
    sent = mending.send_again(tx, id, request)
    if not sent.repeated:
        lane = tx.scalar(select(jobs.c.lane).where(jobs.c.id == sent.id))
        job_rows.change(tx, [{"id": sent.id, "lane": routes.for_agent(lane, *call.agent)}])
        if call.budget:
            _admit(tx, sent.id, call, call.budget)
    return sent.id


def under_other_budget(tx: Tx, id: int, call: Call) -> dict[int, str]:
    """The lanes of what is unfinished of the call that made this job, if its budget was another."""
    found = tx.all(select(*jobs.c["id", "lane"]).where(IS_OPEN_CALL, jobs.c.agent_call == id))
    others = "", call.agent[1]
    return {job: lane for job, lane in found if routes.terms_of(lane).agent_budget not in others}


def take_over(tx: Tx, id: int, call: Call) -> None:
    """A call that is repeated after a person has changed the budget goes on under the new one."""
    assert call.budget
    turns.take(tx)
    lanes = under_other_budget(tx, id, call).items()
    job_rows.change(tx, [{"id": n, "lane": routes.for_agent(its, *call.agent)} for n, its in lanes])
    agent_budgets.store(tx, call.budget)
    tx.notify()


def left(tx: Tx, budget: Limits, prices: Mapping[str, Price]) -> dict[str, Decimal]:
    """By unit, what a new call may cost."""
    own, unpaid = _standing(tx, budget, prices)
    rooms = {unit: _room(own[unit], unpaid) for unit in own}
    return {u: money.exact(max(rooms.get(u, most), 0)) for u, (most, _) in budget.by_unit.items()}


def _standing(
    tx: Tx, budget: Limits, prices: Mapping[str, Price]
) -> tuple[dict[str, Purse], list[Unpaid]]:
    own = purses.read(tx, [funds.of_agent(budget.name)]).values()
    unpaid = agent_budgets.unpaid(tx, {**purses.prices(tx), **prices})
    return {each.unit: each for each in own}, unpaid


def _room(purse: Purse, unpaid: Sequence[Unpaid]) -> int:
    return (purse.budget or 0) - purse.counted - agent_budgets.set_aside(purse, unpaid)


def _admit(tx: Tx, id: int, call: Call, budget: Limits) -> None:
    """The job is stored by now, since purses are locked last. A refusal takes it back."""
    # One that is being corrected must not count against itself.
    job_rows.change(tx, [{"id": id, "agent_call": None}])
    agent_budgets.store(tx, budget)
    own, unpaid = _standing(tx, budget, call.prices)
    if call.price and (price := 1 if call.price.amount is None else call.price.amount):
        unit = call.price.unit
        if unit not in own:
            raise LeasewrightError(
                f"This call costs {spell(price, unit)}, and this server's budget allows no {unit}. "
                f"{_NOTHING} {_ONLY_A_PERSON.format(unit)}"
            )
        if price > _room(own[unit], unpaid):
            raise LeasewrightError(_no_room(tx, own[unit], unpaid, price))
    # What its follow-ups will cost cannot be known, but the last ones show whether they would wait.
    for each in unpaid:
        theirs = each.follow == call.task and each.profile in budget.profiles
        if theirs and _must_wait(each, own.get(each.unit), unpaid):
            raise LeasewrightError(
                f"Follow-ups of an earlier call of {call.task} need more {each.unit} than this "
                "server's budget has left, so no such call is taken until they have run. "
                f"{_NOTHING} {_ONLY_A_PERSON.format(each.unit)}"
            )
    quote = call.price.amount if call.price else None
    job_rows.change(tx, [{"id": id, "agent_call": id, "agent_quote": quote}])


def _must_wait(each: Unpaid, purse: Purse | None, unpaid: Sequence[Unpaid]) -> bool:
    if each.price == 0 or purse is None:
        return each.price != 0
    if each.price is None:
        return _room(purse, unpaid) <= 0
    return each.price > (purse.budget or 0) or _room(purse, unpaid) < 0


def _no_room(tx: Tx, purse: Purse, unpaid: Sequence[Unpaid], price: int) -> str:
    assert purse.budget is not None and purse.period
    room, aside = _room(purse, unpaid), agent_budgets.set_aside(purse, unpaid)
    waiting = f", {spell(aside)} set aside for jobs that have yet to submit," if aside else ""
    if price > purse.budget:
        when = "It costs more than the whole budget, so waiting will not help."
    elif at := agent_budgets.freed_at(tx, purse, price - room):
        when = f"There is room for it from {spell_time(at + 1)}."
    else:
        when = (
            f"There is room for it {spell_seconds(purse.period)} after the site has taken the jobs "
            "that are under way, or sooner if they turn out to cost less."
        )
    return (
        f"This call costs {spell(price, purse.unit)}, which does not fit this server's budget of "
        f"{funds.spell_budget(purse.budget, purse.unit, purse.period)}: {spell(purse.counted)} "
        f"spent{waiting} and {spell(max(room, 0))} left. {_NOTHING} {when} "
        f"{_ONLY_A_PERSON.format(purse.unit)}"
    )
