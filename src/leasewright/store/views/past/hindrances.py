"""What is stored of the things that may have held some jobs back.

Every limit here drops the oldest events, so whatever is read to have begun is also read to end.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Row, func, or_, select

from leasewright.model import limits, routes
from leasewright.model.money import Price
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import FINAL_STATES, BlockReason, Event, Phase
from leasewright.store.db import sql
from leasewright.store.db.schema import IS_GATE_CHANGE, dependencies, events, jobs, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import task_pauses
from leasewright.store.money import agent_budgets, purses
from leasewright.store.profiles import profile_states
from leasewright.store.views import timelines
from leasewright.store.views.events import record
from leasewright.store.views.timelines import LOOK_BACK

MOST_PROFILES = 100
_MOST_CHANGES = 5_000
_MOST_STARTS = 1_000
_MOST_UPSTREAM = 200
_BOOKS_LOOK_BACK = 200_000
_MOVES = ("profile_changed", "profile_moved", "profile_removed")
_MONEY_KINDS = ("budget_changed", "charged", "balance_read", "out_of_credit", "resumed")
_JOB = jobs.c["id", "task", "target", "lane", "run_at", "unmet", "foreground", "restored"]
_kind, _data = events.c.kind, events.c.data
_TAKES_OR_FREES = or_(
    timelines.is_start(events),
    _kind.in_(["receipt", "requeued", "in_doubt", "resolved", *map(str, FINAL_STATES)]),
    (_kind == "phase") & _data.contains(f'"{Phase.COLLECT}"'),
    (_kind == "waiting") & _data.contains(f'"{BlockReason.NEEDS_ANSWER}"', autoescape=True),
)


class Neighbour(NamedTuple):
    task: str
    polled: bool
    """A poll found its result, and so gave up its place before `collect`."""


class Hindrances(NamedTuple):
    jobs: Mapping[int, Row[Any]]
    upstream: Mapping[int, Sequence[tuple[float, float]]]
    """By job, from when until when something that it waited for was unfinished."""
    profiles: Mapping[str, ProfileState | None]
    """Each that is or was on one of their routes, as it is now."""
    crowded: Collection[str]
    """The routes with too many profiles to weigh."""
    changes: Sequence[Event]
    """Of those profiles, their accounts, and batches and tasks. Oldest first, like all below."""
    known_since: float
    """Of the time before this, changes are missing."""
    paused_tasks: Collection[str]
    runs: Sequence[Event]
    """Those that take and free the places and the pace of the accounts that have limits."""
    neighbours: Mapping[int, Neighbour]
    """The jobs of `runs`."""
    books: Sequence[Event]
    prices: Mapping[str, Price]
    agent_budgets: Sequence[Row[Any]] = ()


def of_jobs(
    tx: Tx, own: Sequence[Event], still_waiting: bool, until: datetime | None = None
) -> Hindrances:
    """For the jobs that have these events, which the caller may see.

    What other jobs used of an account's limits is read back from `until`, where the chart ends.
    A job can wait for a profile outside the scope, so only the kind of a cause may be shown.
    """
    ids = sql.pack_each({event.job for event in own if event.job})
    rows = tx.all(select(*_JOB).where(sql.among(jobs.c.id, "ids")), ids=ids)
    claims = [event for event in own if event.kind == "claimed"]
    wanted = {row.target for row in rows}
    wanted |= {routes.route(routes.PROFILE, str(claim.profile)) for claim in claims}
    floor = _known_since(tx)
    names, crowded = _on_routes(tx, wanted)
    since = max(floor, min(event.at for event in own).timestamp())
    moves = _changes(tx, since, lambda event: event.kind.in_(_MOVES))
    names |= {str(event.profile) for event in moves if _was_on(event, wanted)}
    states = profile_states.named(tx, names)
    accounts = {each.account for each in states.values()}
    accounts |= {str(event.account) for event in moves if event.profile in names}
    changes = _changes(tx, floor, lambda e: e.account.is_(None) | e.account.in_(accounts))
    for read in (moves, changes):
        floor = max(floor, read[0].at.timestamp()) if len(read) == _MOST_CHANGES else floor

    last = limits.JOB_ID if still_waiting else max(event.id for event in own)
    limited = {each.account for each in states.values() if each.has_max_pending or each.paced}
    limited |= {str(event.account) for event in changes if event.kind == "account_changed"}
    prices = purses.prices(tx)
    costs = any(row.task in prices for row in rows) or any(e.kind == "charged" for e in own)
    began = {claim.job: claim.at.timestamp() for claim in sorted(claims, key=lambda e: -e.id)}
    return Hindrances(
        {row.id: row for row in rows},
        {row.id: _upstream(tx, row, began[row.id]) for row in rows if row.id in began},
        {name: states.get(name) for name in names},
        crowded,
        changes,
        floor,
        task_pauses.states(tx).keys(),
        *_runs(tx, limited, max(e.id for e in own if e.at < until) if until else last),
        _books(tx, last) if costs else [],
        prices,
        agent_budgets.every(tx) if any(routes.spender(row.lane) for row in rows) else (),
    )


def _known_since(tx: Tx) -> float:
    """Pruning removes the events that are of no job in order, and leaves gaps among the ids."""
    ordered = select(events.c.at).where(IS_GATE_CHANGE)
    if at := tx.scalar(ordered.order_by(events.c.at.desc()).offset(LOOK_BACK).limit(1)):
        return float(at)
    oldest = select(*events.c["id", "at", "job"]).order_by(events.c.id).limit(_MOST_STARTS)
    head = oldest.subquery()
    first = tx.first(select(head).where(head.c.job.is_(None)).order_by(head.c.id).limit(1))
    if first is None:
        return float(tx.scalar(ordered.order_by(events.c.at).limit(1)) or tx.now)
    earlier = tx.scalar(select(func.count()).select_from(events).where(events.c.id < first.id))
    return 0 if earlier == first.id - 1 else float(first.at)


def _on_routes(tx: Tx, wanted: Collection[str]) -> tuple[set[str], set[str]]:
    names: set[str] = set()
    crowded = set()
    for route in wanted:
        kind, name = routes.split_route(route)
        if kind == routes.PROFILE:
            names.add(name)
            continue
        tagged = (" " + profiles.c.tags + " ").contains(f" {name} ", autoescape=True)
        which = tagged if kind == routes.TAG else profiles.c.account == name
        found = tx.all(select(profiles.c.name).where(which).limit(MOST_PROFILES + 1))
        if len(found) > MOST_PROFILES:
            crowded.add(route)
        else:
            names.update(row.name for row in found)
    return names, crowded


def _was_on(change: Event, wanted: Collection[str]) -> bool:
    """Whether the change may have taken its profile off one of these routes."""
    if change.kind == "profile_changed" and "tags" not in change.data.get("settings", ()):
        return False
    tags = change.data.get("was", {}).get("tags")
    had = routes.of_profile(str(change.profile), str(change.account), tags or "")
    return any(route in had or (tags is None and route.startswith(routes.TAG)) for route in wanted)


def _changes(tx: Tx, since: float, which: Callable[[Any], Any]) -> list[Event]:
    # A subquery, so that no other index is taken for `which`.
    ordered = select(events).where(IS_GATE_CHANGE, events.c.at >= since)
    latest = ordered.order_by(events.c.at.desc()).limit(LOOK_BACK + 1).subquery()
    query = select(latest).where(which(latest.c)).order_by(latest.c.id.desc())
    return [*map(record, reversed(tx.all(query.limit(_MOST_CHANGES))))]


def _upstream(tx: Tx, job: Row[Any], began: float) -> list[tuple[float, float]]:
    spans = []
    if job.unmet is not None:
        ended = select(jobs.c.finished_at).where(jobs.c.id == dependencies.c.upstream)
        last = select(func.max(ended.scalar_subquery())).select_from(dependencies)
        spans.append((0.0, tx.scalar(last.where(dependencies.c.job == job.id)) or 0.0))
    if batch := routes.terms_of(job.lane).after_batch:
        lives = select(*jobs.c["created_at", "finished_at"])
        lives = lives.where(jobs.c.batch == batch, jobs.c.finished_at <= began + 1)
        found = tx.all(lives.order_by(jobs.c.finished_at.desc()).limit(_MOST_UPSTREAM))
        spans += [(row.created_at, row.finished_at) for row in found]
    return spans


def _runs(tx: Tx, accounts: Collection[str], last: int) -> tuple[list[Event], dict[int, Neighbour]]:
    if not accounts:
        return [], {}
    ids = {*tx.run(timelines.pending_on(accounts).limit(_MOST_STARTS)).scalars()}
    for account in accounts:
        recent = timelines.latest_of(account, last, math.ceil(LOOK_BACK / len(accounts))).subquery()
        starts = select(recent.c.job).where(timelines.is_start(recent)).order_by(recent.c.id.desc())
        ids.update(tx.run(starts.limit(math.ceil(_MOST_STARTS / len(accounts)))).scalars())
    given = sql.pack_each(ids)
    rows = timelines.of_jobs(tx, ids, _TAKES_OR_FREES)
    facts = select(*jobs.c["id", "task", "not_ready_for"]).where(sql.among(jobs.c.id, "ids"))
    found = {id: Neighbour(task, left is None) for id, task, left in tx.all(facts, ids=given)}
    return [record(row) for row in reversed(rows) if row.job in found], found


def _books(tx: Tx, last: int) -> list[Event]:
    last = min(last, tx.scalar(select(func.max(events.c.id))))
    among = events.c.id.between(last - _BOOKS_LOOK_BACK, last), _kind.in_(_MONEY_KINDS)
    rows = tx.all(select(events).where(*among).order_by(events.c.id.desc()).limit(_MOST_CHANGES))
    return [*map(record, reversed(rows))]
