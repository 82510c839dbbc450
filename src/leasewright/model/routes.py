"""Where a job may run.

A *route* is `profile:NAME`, `account:NAME` or `tag:NAME`. From its intent on, a job has the route
`submitted:PROFILE`. A *lane* is a task, a required region, the batches that the job is in or waits
for, the profile that it has begun on, the agent that asked for it, and a price that could not be
paid. Jobs with the same route and lane pass or fail the gate together, so the gate costs the same
for one job as for a million.

Where there are many batches, a worker puts a mark before their lanes: see `store/runs/lines.py`.
Each function here that makes a lane leaves the mark out, so a job that changes is found again.
"""

from functools import lru_cache
from typing import NamedTuple

PROFILE = "profile"
ACCOUNT = "account"
TAG = "tag"
SUBMITTED = "submitted"

SHARED = "!"
PARKED = "#"
# In byte order, this is after both marks and before any task's name.
AFTER_MARKS = "$"
_MARKS = SHARED + PARKED
# Each claim asks about the same few lanes and profiles many times.
_REMEMBERED = 1024


def route(kind: str, name: str) -> str:
    return f"{kind}:{name}"


@lru_cache(maxsize=_REMEMBERED)
def of_profile(name: str, account: str, tags: str) -> tuple[str, ...]:
    own = route(SUBMITTED, name), route(PROFILE, name), route(ACCOUNT, account)
    return *own, *(route(TAG, tag) for tag in tags.split())


def split_route(text: str) -> tuple[str, str]:
    kind, _, name = text.partition(":")
    return kind, name


def is_submitted(text: str) -> bool:
    return text.startswith(SUBMITTED)


class Terms(NamedTuple):
    """What a lane has beyond a task and a region. A name is empty where there is none."""

    batch: str = ""
    trial: bool = False
    after_batch: str = ""
    begun_on: str = ""
    """The profile on which its jobs last began, if their route has others."""
    agent: str = ""
    """The profile that an agent named in the call which its jobs come from."""
    agent_budget: str = ""
    """The name of that agent's budget. See `store/money/agent_budgets.py`."""
    price: str = ""
    """Its jobs could not be paid for, and cost at least this amount, as it is stored."""


NO_TERMS = Terms()


def lane(task: str, region: str | None, terms: Terms = NO_TERMS) -> str:
    """Without terms it is part of a job's stored digest, so that form cannot change."""
    if terms != NO_TERMS:
        task = f"{task}/{terms.batch}/{'trial' * terms.trial}/{terms.after_batch}"
        task += f"/{terms.begun_on}/{terms.agent}/{terms.agent_budget}/{terms.price}".rstrip("/")
    return f"{task} {(region or '').casefold()}"


def begun_on(text: str, profile: str) -> str:
    return lane(*split_lane(text), terms_of(text)._replace(begun_on=profile))


def for_agent(text: str, profile: str, budget: str) -> str:
    return lane(*split_lane(text), terms_of(text)._replace(agent=profile, agent_budget=budget))


def is_agents(text: str) -> bool:
    """Whether an MCP server sent the lane's jobs, or the jobs that they follow from."""
    return bool(terms_of(text).agent)


def spender(text: str) -> str | None:
    """The profile under which agents' budgets count the lane's jobs, if they do."""
    terms = terms_of(text)
    return terms.agent if terms.agent_budget else None


def priced(text: str, price: int | None) -> str:
    return lane(*split_lane(text), terms_of(text)._replace(price=str(price or "")))


def priced_lanes(text: str) -> tuple[str, str]:
    """In byte order, the lanes that `priced` makes of this one lie between these two."""
    start = priced(text, 1).partition(" ")[0].removesuffix("1")
    return start, f"{start}:"


def unmarked(text: str) -> str:
    return text.lstrip(_MARKS)


def line_of(text: str) -> str:
    """What a lane has in common with those that differ from it only in their batches."""
    return lane(*split_lane(text), terms_of(text)._replace(batch="", trial=False, after_batch=""))


@lru_cache(maxsize=_REMEMBERED)
def split_lane(text: str) -> tuple[str, str]:
    """The task, and the required region in lower case, or an empty string."""
    task, _, region = text.lstrip(_MARKS).partition(" ")
    return task.partition("/")[0], region


@lru_cache(maxsize=_REMEMBERED)
def terms_of(text: str) -> Terms:
    _, *terms = text.partition(" ")[0].split("/")
    return Terms(terms[0], bool(terms[1]), *terms[2:]) if terms else NO_TERMS
