"""Adds jobs: all of a batch or none, and each key once."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Integer, bindparam, literal, select, true

from leasewright.errors import Conflict, NotFound
from leasewright.model import routes
from leasewright.model.records import State
from leasewright.model.values import quoted
from leasewright.model.work import Batch, NewJob, each_file
from leasewright.store import files, sql, standings
from leasewright.store.schema import jobs, profiles
from leasewright.store.transaction import CHUNK, Tx

_COLUMNS = [
    "task",
    "args",
    "files",
    "from_table",
    "target",
    "route",
    "lane",
    "region",
    "key",
    "fingerprint",
    "priority",
    "workspace",
    "parent",
    "profile",
    "account",
    "due_at",
    "wake_at",
    "run_at",
]
_new = sql.rows("new", position=Integer, **{name: jobs.c[name].type for name in _COLUMNS})
_SOURCE = (
    select(
        *(_new.c[name] for name in _COLUMNS),
        literal(State.QUEUED.value),
        bindparam("now", type_=jobs.c.created_at.type),
    )
    .where(true())
    .order_by(_new.c.position)
)
_ACCOUNTS = select(profiles.c.name, profiles.c.account).where(sql.among(profiles.c.name, "names"))
_IN_USE = select(profiles.c.account).where(sql.among(profiles.c.account, "names"))
_KEYED = select(jobs.c.key, jobs.c.id, jobs.c.fingerprint).where(sql.among(jobs.c.key, "keys"))
_statements: dict[bool, Any] = {}


def check(tx: Tx, batch: Batch) -> list[int | None]:
    """Refuse what `insert` would refuse. Return, for each job, the one that has its key."""
    _check_routes(batch.jobs, _accounts_by_route(tx, batch.jobs))
    known = _known_keys(tx, batch.jobs)
    fingerprints = {key: fingerprint for key, (_, fingerprint) in known.items()}
    for job in batch.jobs:
        if job.key is not None:
            fingerprint = job.fingerprint(batch.digests)
            if fingerprints.setdefault(job.key, fingerprint) != fingerprint:
                raise _key_taken(job, known[job.key][0] if job.key in known else None)
    return [known[job.key][0] if job.key in known else None for job in batch.jobs]


def unkeyed(tx: Tx, task: str, after: int) -> Sequence[Any]:
    """The next page of the task's jobs that have no key, oldest first."""
    asked = select(jobs.c.id, jobs.c.target, jobs.c.region, jobs.c.args, jobs.c.files).where(
        jobs.c.id > after, jobs.c.task == task, jobs.c.key.is_(None), jobs.c.pruned.is_(False)
    )
    return tx.all(asked.order_by(jobs.c.id).limit(CHUNK))


def insert(tx: Tx, batch: Batch, parent: int | None = None) -> list[tuple[int, bool]]:
    """Each job's id, and whether it is new.

    Follow-ups (those with a `parent`) are never refused: their parent's success must stand. One
    whose profile has gone is blocked, and one whose key is taken is the job that took it.
    """
    strict = parent is None
    accounts = _accounts_by_route(tx, batch.jobs)
    if strict:
        _check_routes(batch.jobs, accounts)
    outcome: list[tuple[int, bool]] = []
    for start in range(0, len(batch.jobs), CHUNK):
        chunk = batch.jobs[start : start + CHUNK]
        added = _insert_new(tx, chunk, batch, accounts, parent)
        known = _known_keys(tx, [job for job, id in zip(chunk, added, strict=True) if id is None])
        for job, id in zip(chunk, added, strict=True):
            if id is not None:
                outcome.append((id, True))
                continue
            owner, fingerprint = known[str(job.key)]
            if strict and fingerprint != job.fingerprint(batch.digests):
                raise _key_taken(job, owner)
            outcome.append((owner, False))
    return outcome


def _insert_new(
    tx: Tx, chunk: list[NewJob], batch: Batch, accounts: dict[str, str], parent: int | None
) -> list[int | None]:
    # A letter first, so that no site or spreadsheet takes it for a number.
    workspaces = [f"w{secrets.token_hex(10)}" for _ in chunk]
    rows = []
    for position, job in enumerate(chunk):
        kind, name = routes.split_route(job.route)
        later = job.run_at is not None and job.run_at > tx.now
        rows.append(
            (
                position,
                job.task,
                job.args,
                _describe_files(job, batch),
                job.from_table,
                job.route,
                job.route,
                routes.lane(job.task, job.region),
                job.region,
                job.key,
                None if job.key is None else job.fingerprint(batch.digests),
                job.priority,
                workspaces[position],
                parent,
                name if kind == routes.PROFILE else None,
                accounts.get(job.route),
                None if later else tx.now,
                job.run_at if later else None,
                job.run_at,
            )
        )
    inserted = tx.all(_statement(tx), new=sql.pack(rows), now=tx.now)
    ids = dict(inserted)
    added = [ids.get(workspace) for workspace in workspaces]
    inputs = []
    for job, id in zip(chunk, added, strict=True):
        if id is not None:
            inputs += [(id, batch.stored[path]) for path in each_file(job.files)]
            tx.emit("enqueued", id)
            tx.notify("" if job.run_at else job.route)
    files.attach_inputs(tx, inputs)
    return added


def _statement(tx: Tx) -> Any:
    if tx.postgresql not in _statements:
        _statements[tx.postgresql] = (
            tx.upsert(jobs)
            .from_select([*_COLUMNS, "state", "created_at"], _SOURCE)
            .on_conflict_do_nothing(index_elements=["key"], index_where=jobs.c.key.is_not(None))
            .returning(jobs.c.workspace, jobs.c.id)
        )
    return _statements[tx.postgresql]


def _describe_files(job: NewJob, batch: Batch) -> str | None:
    if not job.files:
        return None
    return json.dumps(
        {
            name: [batch.stored[path]._asdict() for path in value]
            if isinstance(value, list)
            else batch.stored[value]._asdict()
            for name, value in job.files.items()
        }
    )


def _accounts_by_route(tx: Tx, new: Sequence[NewJob]) -> dict[str, str]:
    """The account behind each profile route and account route that exists."""
    targets = [routes.split_route(route) for route in {job.route for job in new}]
    found = {}
    if names := [name for kind, name in targets if kind == routes.PROFILE]:
        for name, account in tx.all(_ACCOUNTS, names=sql.pack_each(names)):
            found[routes.route(routes.PROFILE, name)] = account
    if names := [name for kind, name in targets if kind == routes.ACCOUNT]:
        for (account,) in tx.all(_IN_USE, names=sql.pack_each(names)):
            found[routes.route(routes.ACCOUNT, account)] = account
    return found


def _check_routes(new: Sequence[NewJob], accounts: dict[str, str]) -> None:
    for job in new:
        if job.route not in accounts:
            kind, name = routes.split_route(job.route)
            if kind != routes.TAG:
                missing = standings.no_profile if kind == routes.PROFILE else standings.no_account
                raise NotFound(job.complaint(str(missing(name))))


def _known_keys(tx: Tx, new: Sequence[NewJob]) -> dict[str, tuple[int, str]]:
    keys = {job.key for job in new if job.key is not None}
    rows = tx.all(_KEYED, keys=sql.pack_each(keys)) if keys else []
    return {key: (id, fingerprint) for key, id, fingerprint in rows}


def _key_taken(job: NewJob, owner: int | None) -> Conflict:
    other = "an earlier job of this batch" if owner is None else f"job {owner}"
    return Conflict(
        job.complaint(
            f"The key {quoted(job.key)} belongs to {other}, which has another task, route, "
            "arguments or files. Use a new key for new work."
        )
    )
