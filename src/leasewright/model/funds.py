"""Whether a job can be paid for: by the budgets of its batch, agent and account, and the balance.

As at the gate, the answer is derived for a whole lane. Only a worker can work out a price that
differs from job to job. So a job that turns out not to fit is passed over: it moves to a lane that
has the least price of such jobs, and the next is tried. Once `LOOK_AHEAD` jobs wait in that way,
the rest are taken to cost as much, so a backlog of any length costs no more writes than that.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from leasewright.model import routes
from leasewright.model.gate import Block
from leasewright.model.money import Price, spell
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import BlockReason
from leasewright.model.values import spell_seconds, spell_time

LOOK_AHEAD = 20
BALANCE_LASTS = 3600.0
FIRST_RECHECK = 5.0
SLOWEST_RECHECK = 300.0

_NAMED = 3
_UNCOUNTED = (
    "may have spent more than the restored store knows, until its jobs have been looked for"
)


def of_batch(name: str) -> str:
    return f"batch:{name}"


def of_account(name: str) -> str:
    return f"account:{name}"


def of_agent(budget: str) -> str:
    return f"agent:{budget}"


def agent_on(profiles: Sequence[str]) -> str:
    more = f" and {len(profiles) - _NAMED:,} more" if len(profiles) > _NAMED else ""
    return f"the agent on {', '.join(profiles[:_NAMED])}{more}"


def spell_budget(amount: int, unit: str, period: float | None) -> str:
    return spell(amount, unit) + (f" per {spell_seconds(period)}" if period else "")


class Purse(NamedTuple):
    """What one batch, agent or account has in one unit."""

    owner: str = ""
    unit: str = ""
    budget: int | None = None
    period: float | None = None
    spent: int = 0
    balance: int | None = None
    read_at: float = 0
    """When the balance hook last ran, or 0 if what it said no longer counts."""
    check_at: float = 0
    """When it runs again for a job that waits for credit."""
    trouble: str | None = None
    """Why it gave no balance."""
    short_of: int = 0
    """The price of the last job that the account could not pay for."""
    profiles: str | None = None
    """Of an agent's server, with spaces between."""
    counted: int = 0
    """What counts against the budget: all that is spent, or what is within the period."""
    reserved: int = 0
    """For jobs that run, and have yet to submit."""
    uncounted: bool = False
    """Since a restore, some jobs have not shown what they spent."""

    @property
    def left(self) -> float:
        return math.inf if self.budget is None else self.budget - self.counted - self.reserved

    @property
    def credit(self) -> float:
        known = self.balance is not None and self.read_at
        return (self.balance or 0) - self.reserved if known else math.inf

    def is_due(self, need: int, now: float) -> bool:
        """Whether the balance is to be read before a job that needs so much is judged."""
        if self.trouble or self.credit < need:
            return self.check_at <= now
        return self.read_at <= now - BALANCE_LASTS


_EMPTY = Purse()


class Dry(NamedTuple):
    """The site has said that an account is out of credit in a unit."""

    until: float
    pause: float
    """How long it was given, unless the site named the time: then 0."""
    tasks: list[str]
    """Those that were told so. It holds them back even if they have no cost."""
    price: int | None
    """Of the job that was told last, unless one of those tasks had none."""


@lru_cache(maxsize=1024)
def dry_units(stored: str | None) -> Mapping[str, Dry]:
    return {unit: Dry._make(dry) for unit, dry in json.loads(stored or "{}").items()}


def next_pause(last: float) -> float:
    return min(max(2 * last, FIRST_RECHECK), SLOWEST_RECHECK)


class Need(NamedTuple):
    unit: str
    least: int
    words: str
    """They end a sentence that says what is left."""


def need_of(unit: str, amount: int) -> Need:
    return Need(unit, amount, f", and the job costs {spell(amount)}")


class Funds(NamedTuple):
    prices: Mapping[str, Price] = {}
    """By task."""
    purses: Mapping[tuple[str, str], Purse] = {}
    """By owner and unit."""
    passed_over: Mapping[tuple[str, str], int] = {}
    """By route and lane, the price of the last of the `LOOK_AHEAD` jobs that wait before it."""
    withheld: frozenset[str] = frozenset()
    """The accounts, and the owners of agents' purses, whose figures the reader may not see."""

    def purse(self, owner: str, unit: str) -> Purse:
        return self.purses.get((owner, unit), _EMPTY)

    def settled(self) -> "Funds":
        """What running jobs have set aside may come back, and a restore's gaps will be filled."""
        found = self.purses.items()
        return self._replace(
            purses={key: purse._replace(reserved=0, uncounted=False) for key, purse in found}
        )

    def need(self, route: str, lane: str) -> Need | None:
        price = self.prices.get(routes.split_lane(lane)[0])
        if price is None or routes.is_submitted(route):
            return None
        known = int(routes.terms_of(lane).price or 0)
        if known > (price.amount or 0):
            return Need(price.unit, known, f", and the job costs {spell(known)} or more")
        if price.amount is not None:
            return need_of(price.unit, price.amount)
        if least := self.passed_over.get((route, lane)):
            return Need(price.unit, least, ", which is too little for the jobs ahead of it")
        return Need(price.unit, 1, "")

    def check_lane(self, route: str, lane: str) -> Block | None:
        """What holds a lane's jobs back on every account."""
        need = self.need(route, lane) if self.purses else None
        return need and (
            self.check_batch(routes.terms_of(lane).batch, need) or self.check_agent(lane, need)
        )

    def on(
        self, route: str, lane: str, now: float, *, hopeful: bool = False
    ) -> Callable[[ProfileState], Block | None]:
        """What holds a lane's jobs back on a profile's account.

        To a `hopeful` worker, a balance that is due to be read is no obstacle: the job reads it.
        """

        def check(profile: ProfileState) -> Block | None:
            if not (self.purses or profile.dry) or routes.is_submitted(route):
                return None
            task, need = routes.split_lane(lane)[0], self.need(route, lane)
            return self.check_account(profile, task, need, now, hopeful=hopeful)

        return check

    def is_poor(self, route: str, lane: str, profile: ProfileState, now: float) -> bool:
        """Whether its account would most likely only find out the price of a lane's next job."""
        need = self.need(route, lane) if self.purses else None
        if need is None or need.words:
            return False
        purse = self.purse(of_account(profile.account), need.unit)
        short = purse.credit < purse.short_of and not purse.is_due(purse.short_of, now)
        return short or purse.left < purse.short_of

    def check_batch(self, name: str | None, need: Need) -> Block | None:
        if name and (why := _over_budget(self.purse(of_batch(name), need.unit), need)):
            hint = f"Raise it with: leasewright batch set {name} --budget {need.unit}=AMOUNT"
            return Block(
                BlockReason.OVER_BUDGET, f"batch {name} {why}", hint, name, None, need.words
            )
        return None

    def check_agent(self, lane: str, need: Need) -> Block | None:
        """An agent that has a budget may spend nothing in a unit that the budget leaves out."""
        terms = routes.terms_of(lane)
        # A job is priced before it is held back, since a call that costs nothing is always taken.
        if not (terms.agent_budget and need.least and need.words):
            return None
        purse = self.purse(owner := of_agent(terms.agent_budget), need.unit)
        why = _over_budget(purse, need) if purse.profiles else f"has no budget in {need.unit}"
        if not why:
            return None
        who = agent_on((purse.profiles or terms.agent).split())
        if owner in self.withheld:
            who, why = "its agent", "cannot pay for it"
        hint = (
            f"{'Wait, or raise' if purse.profiles else 'Add'} --budget {need.unit}=AMOUNT/PERIOD "
            "in the agent's leasewright mcp command. After a restart, have the agent repeat its "
            "call with the same key"
        )
        return Block(BlockReason.OVER_BUDGET, f"{who} {why}", hint, of_job=need.words, agent=who)

    def check_account(
        self, profile: ProfileState, task: str, need: Need | None, now: float, *, hopeful: bool
    ) -> Block | None:
        name = profile.account
        purse = self.purse(of_account(name), need.unit) if need else _EMPTY
        if need and (why := _over_budget(purse, need)):
            reason, option = BlockReason.OVER_BUDGET, f"--budget {need.unit}=AMOUNT/PERIOD"
            hint = f"Wait, or raise it with: leasewright account set {name} {option}"
        else:
            why = _told_dry(profile, task, need, now)
            if need and not (why or (hopeful and purse.is_due(need.least, now))):
                why = _short(purse, need)
            reason = BlockReason.OUT_OF_CREDIT
            hint = f"Workers keep looking. To look at once: leasewright account resume {name}"
        if not why:
            return None
        why = "cannot pay for it" if name in self.withheld else why
        return Block(reason, f"account {name} {why}", hint, None, name, need.words if need else "")


NO_FUNDS = Funds()


def _over_budget(purse: Purse, need: Need) -> str | None:
    if purse.budget is None or not need.least:
        return None
    if purse.uncounted:
        return _UNCOUNTED
    if purse.left >= need.least:
        return None
    budget = f"its budget of {spell_budget(purse.budget, purse.unit, purse.period)}"
    if purse.left <= 0:
        return f"has used up {budget}"
    return f"has {spell(int(purse.left))} left of {budget}{need.words}"


def _told_dry(profile: ProfileState, task: str, need: Need | None, now: float) -> str | None:
    for unit, dry in dry_units(profile.dry).items():
        if dry.until > now and (task in dry.tasks or (need and need.least and need.unit == unit)):
            return f"is out of {unit}" + ("" if dry.pause else f" until {spell_time(dry.until)}")
    return None


def _short(purse: Purse, need: Need) -> str | None:
    if not need.least:
        return None
    if purse.trouble:
        return f"has no known balance: {purse.trouble.rstrip('.')}"
    if purse.credit >= need.least:
        return None
    spare = " that running jobs do not need" if purse.reserved else ""
    return f"has {spell(int(purse.credit), purse.unit)}{spare}{need.words}"
