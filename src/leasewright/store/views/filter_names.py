"""Finds what a name in a filter means, since phones capitalize and people misspell.

A name that something has means that. Any other means the one name that differs from it only in
letter case, and if there are two of those it means nothing. Only what the caller may see counts.
"""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, cast

from sqlalchemy import exists, select

from leasewright.errors import InvalidInput, LeasewrightError, NotFound, hint_of, message_of
from leasewright.model.job_options import JobFilter
from leasewright.model.records import NEEDS_DECISION, REPLACED, BlockReason, Cause
from leasewright.model.values import quoted
from leasewright.store import scope
from leasewright.store.db import schema
from leasewright.store.db.schema import jobs, profiles, tenures
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, task_pauses
from leasewright.store.profiles import profile_states

Kind = Literal["profile", "account", "task", "tag", "batch", "reason"]
F = TypeVar("F", bound=JobFilter)

_OF_JOBS: tuple[Kind, ...] = ("profile", "account", "task")
_REASONS = [*dict.fromkeys(map(str, (*BlockReason, *Cause, NEEDS_DECISION, REPLACED)))]
_UNPRUNED = jobs.c.pruned.is_(False)
_MOST_TASKS = 500
_MOST_TRIED = 5


class Unknown(NamedTuple):
    kind: Kind
    near: list[str]
    """The names that may have been meant."""
    error: LeasewrightError


def meant(tx: Tx, kind: Kind, name: str) -> str:
    """The stored name, or else the name as it was given."""
    if _is_known(tx, kind, name):
        return name
    alike = _alike(tx, kind, name)
    return alike[0] if len(alike) == 1 else name


def as_meant(tx: Tx, wanted: F) -> F:
    given: Mapping[str, Any] = wanted
    names = {kind: meant(tx, kind, given[kind]) for kind in _OF_JOBS if given.get(kind)}
    return cast(F, {**given, **names})


def unknown(tx: Tx, wanted: JobFilter) -> Unknown | None:
    """The first name that means nothing. One that only old jobs have is still known."""
    given: Mapping[str, Any] = wanted
    kinds: tuple[Kind, ...] = ("reason", "batch", *_OF_JOBS)
    for kind in kinds:
        if (name := given.get(kind)) is None or _is_known(tx, kind, name):
            continue
        if len(alike := _alike(tx, kind, name)) > 1:
            which = f"The {kind} {quoted(name)} could be {' or '.join(alike)}."
            return Unknown(kind, alike, InvalidInput(f"{which} Give it in its own letter case."))
        if not alike:
            near, error = _nearest(tx, kind, name), _missing(tx, kind, name)
            words = " ".join([message_of(error), *(f"Did you mean {each}?" for each in near)])
            return Unknown(kind, near, type(error)(words, hint=hint_of(error)))
    return None


def refuse_unknown(tx: Tx, wanted: JobFilter) -> None:
    if found := unknown(tx, wanted):
        raise found.error


def unused_tags(tx: Tx, tags: Iterable[str]) -> list[str]:
    """A sentence for each of these that no profile has in that very spelling."""
    return [
        f"No profile has the tag {quoted(tag)}."
        + "".join(f" The nearest is {quoted(near)}." for near in _nearest(tx, "tag", tag))
        for tag in sorted({*tags} - {*present(tx, "tag")})
    ]


def _missing(tx: Tx, kind: Kind, name: str) -> LeasewrightError:
    if kind == "reason":
        return InvalidInput(f"{quoted(name)} is not a reason. Use one of: {', '.join(_REASONS)}.")
    if kind == "task":
        offered = ", ".join(present(tx, kind))
        return NotFound(
            f"No job has the task {quoted(name)}, and no worker has offered it."
            + (f" Workers have offered: {offered}." if offered else "")
        )
    if kind == "batch":
        return batches.no_batch(name)
    return (profile_states.no_profile if kind == "profile" else profile_states.no_account)(name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _alike(tx: Tx, kind: Kind, name: str) -> list[str]:
    same = _by_folded(tx, kind).get(_folded(name), ())
    return [each for each in same if _is_known(tx, kind, each)]


def _nearest(tx: Tx, kind: Kind, name: str) -> list[str]:
    names = _by_folded(tx, kind)
    close = difflib.get_close_matches(_folded(name), names, _MOST_TRIED)
    known = ([each for each in names[folded] if _is_known(tx, kind, each)] for folded in close)
    return next(filter(None, known), [])[:1]


def _by_folded(tx: Tx, kind: Kind) -> dict[str, list[str]]:
    """With some that nothing has any more, or that the caller may not see."""
    names = {*present(tx, kind)}
    if kind == "task":
        names.update(_tasks_of_jobs(tx))
    elif kind == "batch":
        names.update(tx.run(select(schema.batches.c.name)).scalars())
    elif kind in ("profile", "account"):
        names.update(tx.run(select(_column(tenures, kind))).scalars())
    found: dict[str, list[str]] = {}
    for name in sorted(names):
        found.setdefault(_folded(name), []).append(name)
    return found


def _column(table: Any, kind: Kind) -> Any:
    return table.c[{"profile": "name", "tag": "tags"}.get(kind, kind)]


def present(tx: Tx, kind: Kind) -> list[str]:
    if kind in ("reason", "batch"):
        return _REASONS if kind == "reason" else []
    if kind == "task":
        return sorted({*tx.run(select(schema.tasks.c.name)).scalars(), *task_pauses.states(tx)})
    found = tx.run(select(_column(profiles, kind)).where(scope.profiles(tx)).distinct()).scalars()
    return [name for each in found for name in each.split()]


def _is_known(tx: Tx, kind: Kind, name: str) -> bool:
    if kind == "batch":
        own = schema.batches.c
        its = select(own.name).where(own.folded_name == name.casefold(), scope.batches(tx))
        return tx.first(its) is not None
    if kind in ("profile", "account"):
        is_there = tx.scalar(
            select(exists().where(_column(profiles, kind) == name, scope.profiles(tx)))
        )
    else:
        is_there = name in present(tx, kind)
    return bool(is_there) or (kind in _OF_JOBS and _has_job(tx, kind, name))


def _has_job(tx: Tx, kind: Kind, name: str) -> bool:
    column = jobs.c[kind]
    if _first(tx, column, column >= name) != name:
        return False
    return tx.scope is None or _first(tx, column, column == name, scope.jobs(tx)) is not None


def _first(tx: Tx, column: Any, *where: Any) -> Any:
    """In order, so that the column's index serves it whatever the planner believes."""
    return tx.scalar(select(column).where(_UNPRUNED, *where).order_by(column, jobs.c.id).limit(1))


def _tasks_of_jobs(tx: Tx) -> Iterator[str]:
    """One step in the index for each task, however many jobs it has."""
    name = ""
    for _ in range(_MOST_TASKS):
        if (name := _first(tx, jobs.c.task, jobs.c.task > name)) is None:
            return
        yield name
