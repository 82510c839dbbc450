"""Remembers profiles as they were, so that a name or a tag does not carry their past with it."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import exists, func, select

from leasewright.errors import Conflict
from leasewright.model import routes
from leasewright.model.access import Tenure
from leasewright.model.records import State
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, profiles, tenures
from leasewright.store.db.transaction import Tx

_its_own = tenures.c.name == profiles.c.name
_last_change = select(func.max(tenures.c.until)).where(_its_own).scalar_subquery()
_PRESENT = select(*profiles.c["name", "account", "tags", "created_at"], _last_change)


def _present(row: Any) -> Tenure:
    name, account, tags, created_at, changed_at = row
    return Tenure(name, account, tags, max(created_at, changed_at or 0))


def every(tx: Tx) -> list[Tenure]:
    # In this order, so that a change in between is seen twice, and its past is never missed.
    present = [*map(_present, tx.all(_PRESENT))]
    past = [*map(Tenure._make, tx.all(select(*tenures.c[Tenure._fields])))]
    ended = {(each.name, each.since) for each in past if each.since < each.until}
    return past + [each for each in present if (each.name, each.since) not in ended]


def end(tx: Tx, name: str) -> None:
    """Call this before the profile's tags or account change, or it is removed."""
    tenure = _present(tx.first(_PRESENT.where(profiles.c.name == name)))
    ended = tenure._replace(until=max(tx.now, tenure.since))
    tx.run(tx.upsert(tenures).on_conflict_do_nothing(), **ended._asdict())


def reused_at(tx: Tx, name: str) -> float | None:
    """When the profile was added, if it is in scope and has the name of one that was removed."""
    if tx.scope is not None and name not in tx.scope.profiles:
        return None
    earlier = exists().where(_its_own, tenures.c.since < profiles.c.created_at)
    added: float | None = tx.scalar(
        select(profiles.c.created_at).where(profiles.c.name == name, earlier)
    )
    return added


def orphans(tx: Tx, found: Collection[Any]) -> set[int]:
    """Those of these jobs whose submission was made by a profile that has been removed."""
    submitted = [job for job in found if job.intent_at is not None]
    if not submitted:
        return set()
    named = select(*profiles.c["name", "created_at"]).where(sql.among(profiles.c.name, "names"))
    added = dict(tx.all(named, names=sql.pack_each({job.profile for job in submitted})))
    return {
        job.id
        for job in submitted
        if job.profile not in added or added[job.profile] > job.intent_at
    }


def orphaned(job: Any) -> Conflict:
    unsure = f"If the site never took it, run: leasewright job resolve {job.id} --not-submitted"
    return Conflict(
        f"Job {job.id} cannot go on: it went to the site through a profile {job.profile} that has "
        "been removed, and a new profile of that name may be another user. Nothing was changed. "
        "Look for its result on the site.",
        hint=unsure * (job.receipt is None),
    )


def refuse_heirs(tx: Tx, names: Iterable[str]) -> None:
    """A new profile must not poll for, or look for, what a removed one of its name submitted."""
    pinned = sql.within(jobs.c.route, [routes.route(routes.SUBMITTED, name) for name in names])
    resting = jobs.c.state.in_([State.WAITING.value, State.IN_DOUBT.value])
    removed = ~exists().where(profiles.c.name == jobs.c.profile)
    if job := tx.first(select(*jobs.c["id", "profile"]).where(resting, pinned, removed).limit(1)):
        raise Conflict(
            f"Job {job.id} went to the site through a profile {job.profile} that has been removed, "
            "and a new one cannot finish it. Choose another name, or cancel such jobs.",
            hint=f"Find them with: leasewright job list --profile {job.profile}",
        )
