"""Keeps a transaction within its scope. To it, whatever lies outside does not exist.

A job that has run belongs to the profiles that ran it, as they were then. One that has not belongs
to whoever had all the profiles of its route while it waited. So no later change to a profile moves
a job's past from one token to another.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Double, case, exists, func, literal, or_, select, true

from leasewright.errors import Forbidden
from leasewright.model import access, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import OPEN_STATES
from leasewright.store import tenures
from leasewright.store.db import schema, sql
from leasewright.store.db.transaction import Tx

_WITHHELD = "this token cannot see why"


def of_tags(tx: Tx, tags: Collection[str]) -> access.Scope:
    return access.scope_of(tags, tenures.every(tx))


def profiles(tx: Tx, name: Any = schema.profiles.c.name) -> ColumnElement[bool]:
    return true() if tx.scope is None else sql.within(name, tx.scope.profiles)


def jobs(tx: Tx) -> ColumnElement[bool]:
    if tx.scope is None:
        return true()
    job = schema.jobs.c
    ended = func.coalesce(job.finished_at, access.NO_END)
    # Not LIKE, which ignores letter case in SQLite.
    has_tag = (func.replace(job.ran_tags, f" {tag} ", "") != job.ran_tags for tag in tx.scope.tags)
    return case(
        (job.ran_tags.is_(None), _had_route(tx.scope, job.target, job.created_at, ended)),
        # The pattern would do for one run too, but SQLite calls into Python for it.
        (job.ran_tags.contains(")("), ~job.ran_tags.regexp_match(tx.scope.foreign_run)),
        else_=or_(*has_tag),
    )


def has_job(tx: Tx, job: Any) -> bool:
    """As `jobs`, for a row that has been read."""
    if tx.scope is None:
        return True
    if job.ran_tags is not None:
        return not re.search(tx.scope.foreign_run, job.ran_tags)
    return job.target in tx.scope.lasting or any(
        span.sent_since <= job.created_at <= span.until
        and span.since <= (job.finished_at or access.NO_END)
        for span in tx.scope.spans
        if span.route == job.target
    )


def _had_route(scope: access.Scope, route: Any, start: Any, end: Any) -> ColumnElement[bool]:
    """Whether the route was the token's at any time from `start` to `end`."""
    always = sql.within(route, scope.lasting)
    if not scope.spans:
        return always
    times = dict.fromkeys(access.Span._fields[1:], Double)
    span = sql.rows(literal(sql.pack(scope.spans)), route=schema.Name, **times)
    meets = span.c.route == route, start.between(span.c.sent_since, span.c.until)
    once = exists().where(*meets, span.c.since <= end).correlate_except(span)
    return always | (sql.within(route, {each.route for each in scope.spans}) & once)


def had_profile(tx: Tx, name: Any, at: Any) -> ColumnElement[bool]:
    route = routes.route(routes.PROFILE, "") + name
    return true() if tx.scope is None else _had_route(tx.scope, route, at, at)


def has_route(tx: Tx, route: str) -> bool:
    return tx.scope is None or route in tx.scope.routes


def stays_within(tx: Tx, job: Any) -> bool:
    """Whether the job would go on within the scope. One from a token's past need not."""
    return has_route(tx, job.route if routes.is_submitted(job.route) else job.target)


def refuse_leaving(tx: Tx, job: Any) -> None:
    if not stays_within(tx, job):
        raise left_by(job.id)


def left_by(job: int) -> Forbidden:
    return Forbidden(
        f"Job {job} would go on where this token does not reach. Nothing was changed. "
        "Ask someone whose token has no tags."
    )


def restartable(tx: Tx, found: Sequence[Any], strict: bool) -> list[Any]:
    """Those that would not go on with someone else's login. If `strict`, any other is refused."""
    orphans = tenures.orphans(tx, found)
    for job in found if strict else ():
        if job.id in orphans:
            raise tenures.orphaned(job)
        refuse_leaving(tx, job)
    return [job for job in found if job.id not in orphans and stays_within(tx, job)]


def batches(tx: Tx) -> ColumnElement[bool]:
    """Only a batch that is wholly in scope, since its sheet and its pause concern every row."""
    if tx.scope is None:
        return true()
    name, row = schema.batches.c.name, schema.batch_rows.c
    its_jobs = exists().where(schema.jobs.c.batch == name)
    # A batch whose rows were all sent before has their cells, and no job of its own.
    foreign_rows = exists().where(row.batch == name, schema.jobs.c.id == row.job, ~jobs(tx))
    return case((its_jobs, ~its_jobs.where(~jobs(tx))), else_=~foreign_rows)


def events(tx: Tx) -> ColumnElement[bool]:
    if tx.scope is None:
        return true()
    event = schema.events.c
    route = func.coalesce(
        routes.route(routes.PROFILE, "") + event.profile,
        routes.route(routes.ACCOUNT, "") + event.account,
    )
    of_job = exists().where(schema.jobs.c.id == event.job, jobs(tx))
    return of_job | (event.job.is_(None) & _had_route(tx.scope, route, event.at, event.at))


def as_told(tx: Tx, found: list[ProfileState]) -> list[ProfileState]:
    """A job may wait for a profile outside the scope, whose troubles may quote its site."""
    if (scope := tx.scope) is None:
        return found
    return [each if each.name in scope.profiles else _without_words(each) for each in found]


def _without_words(profile: ProfileState) -> ProfileState:
    return profile._replace(
        review=profile.review and _WITHHELD,
        review_hint="",
        trouble=profile.trouble and f"{_WITHHELD}.",
        route_error=profile.route_error and _WITHHELD,
    )


def refuse_widening(tx: Tx, name: str, tags: Iterable[str], account: str) -> None:
    """Through another tag or account, or a name that is free again, it would get others' jobs."""
    if tx.scope is None:
        return
    in_use = select(exists().where(schema.profiles.c.account == account, ~profiles(tx)))
    if not (given := set(tags)) or given - tx.scope.tags:
        own = ", ".join(sorted(tx.scope.tags))
        raise Forbidden(f"With this token, a profile needs a tag, and may have only: {own}.")
    if not tx.scope.has_whole(account) and tx.scalar(in_use):
        raise Forbidden(f"With this token, a profile cannot join the account {account}.")
    gained = {routes.route(routes.PROFILE, name), routes.route(routes.ACCOUNT, account)}
    job = schema.jobs.c
    unfinished = job.state.in_([state.value for state in OPEN_STATES])
    # Spelled so that the indexes by profile and by account serve it.
    theirs = job.pruned.is_(False) & ((job.profile == name) | (job.account == account))
    waiting = theirs, unfinished, job.target.in_(gained - tx.scope.routes), ~jobs(tx)
    if tx.scalar(select(exists().where(*waiting))):
        raise Forbidden(f"With this token, the name {name} or the account {account} is not free.")
