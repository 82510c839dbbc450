"""Adds jobs: all that are sent together or none, and each key once."""

import json
import secrets
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import Integer, bindparam, literal, select, true

from leasewright.errors import Conflict, Forbidden, placed
from leasewright.model import routes
from leasewright.model.records import State
from leasewright.model.rows import identity, row_key
from leasewright.model.values import quoted
from leasewright.model.work import NewJob, NewJobs, each_file
from leasewright.store import files, scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, profiles
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import batches, dependencies, secret_arguments, waits
from leasewright.store.profiles import profile_states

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
    "batch",
    "row",
    "after_batch",
    "unmet",
    "notation",
    "refs",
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
_by_id = itemgetter(1)
_statements: dict[bool, Any] = {}


def check(tx: Tx, sent: NewJobs) -> list[int | None]:
    """Refuse what `insert` would refuse. Return, for each job, the one that has its key."""
    check_routes(tx, sent.jobs)
    refuse_endless_waits(tx, sent.jobs)
    known = _known_keys(tx, sent.jobs)
    for job in _clashing(tx, sent, known).values():
        raise _key_taken(job, known[job.key][0] if job.key in known else None)
    return [known[job.key][0] if job.key in known else None for job in sent.jobs]


def refuse_endless_waits(tx: Tx, new: Sequence[NewJob]) -> None:
    judge = waits.Judge(tx, new)
    for job in new:
        if refusal := judge.refusal(job):
            raise refusal


def taken_keys(tx: Tx, new: NewJobs) -> dict[int, str]:
    """By position, what is to be said of each job whose key belongs to other work."""
    known = _known_keys(tx, new.jobs)
    return {
        position: _taken(job, known[job.key][0] if job.key in known else None)
        for position, job in _clashing(tx, new, known).items()
    }


def unrouted(tx: Tx, added: Sequence[tuple[int, NewJob]]) -> list[str]:
    """The new follow-ups whose profile or account does not exist, in sentences for their parent."""
    accounts = _accounts_by_route(tx, [job for _, job in added])
    return [
        f"The follow-up {job.task} (job {id}) is blocked: there is no {kind} {name}."
        for id, job in added
        for kind, name in [routes.split_route(job.route)]
        if kind != routes.TAG and job.route not in accounts
    ]


def _clashing(tx: Tx, new: NewJobs, known: dict[str, tuple[int, str]]) -> dict[int, NewJob]:
    """By position, the jobs whose key belongs to other work."""
    fingerprints = {key: fingerprint for key, (_, fingerprint) in known.items()}
    return {
        position: job
        for position, job in enumerate(new.jobs)
        if job.key is not None
        and (own := job.fingerprint(new.digests, tx.cipher))
        not in fingerprints.setdefault(job.key, own)
    }


def insert(tx: Tx, sent: NewJobs, parent: int | None = None) -> list[tuple[int, bool]]:
    """Each job's id, and whether it is new.

    Follow-ups (those with a `parent`) are judged by `followups`, and never refused here: their
    parent's success must stand. One whose profile has gone is blocked.
    """
    strict = parent is None
    accounts = check_routes(tx, sent.jobs) if strict else _accounts_by_route(tx, sent.jobs)
    if strict:
        refuse_endless_waits(tx, sent.jobs)
    placed = sent.jobs
    if any(job.batch or job.after_batch for job in placed):
        placed = batches.give_rows(tx, placed)
    outcome: list[tuple[int, bool]] = []
    for start in range(0, len(placed), CHUNK):
        chunk = placed[start : start + CHUNK]
        added = _insert_new(tx, chunk, sent, accounts, parent)
        known = _known_keys(tx, [job for job, id in zip(chunk, added, strict=True) if id is None])
        for job, id in zip(chunk, added, strict=True):
            if id is not None:
                outcome.append((id, True))
                continue
            owner, fingerprint = known[str(job.key)]
            if strict and job.fingerprint(sent.digests, tx.cipher) not in fingerprint:
                raise _key_taken(job, owner)
            outcome.append((owner, False))
    stored = list(zip(sent.jobs, placed, outcome, strict=True))
    batches.add_rows(
        tx,
        (
            {"batch": job.batch, "row": job.row, "position": job.row, "job": id}
            | {
                "key": row_key(job.task, job.key),
                "fingerprint": identity(job, sent.digests, tx.cipher),
            }
            for asked, job, (id, new) in stored
            if new and asked.row != job.row
        ),
    )
    if waiting := [(id, job) for _, job, (id, new) in stored if new and job.after]:
        dependencies.add(tx, waiting, {job.handle: id for _, job, (id, _) in stored})
    return outcome


def _insert_new(
    tx: Tx, chunk: list[NewJob], sent: NewJobs, accounts: dict[str, str], parent: int | None
) -> list[int | None]:
    # A letter first, so that no site or spreadsheet takes it for a number.
    workspaces = [f"w{secrets.token_hex(10)}" for _ in chunk]
    hidden = secret_arguments.of_jobs(tx, chunk)
    rows = (
        (position, *columns(tx, job, sent, accounts, hidden, workspaces[position], parent).values())
        for position, job in enumerate(chunk)
    )
    by_workspace = dict(zip(workspaces, chunk, strict=True))
    ids: dict[str, int] = {}
    for part in sql.pack_in_parts(rows):
        added = sorted(tx.direct(_statement(tx), new=part, now=tx.now), key=_by_id)
        for workspace, id in added:
            job, ids[workspace] = by_workspace[workspace], id
            tx.emit("enqueued", id)
            tx.notify("" if job.run_at else job.route)
        attach_inputs(tx, ((id, by_workspace[workspace]) for workspace, id in added), sent)
    return [ids.get(workspace) for workspace in workspaces]


def columns(
    tx: Tx,
    job: NewJob,
    sent: NewJobs,
    accounts: dict[str, str],
    hidden: dict[str, set[str]],
    workspace: str = "",
    parent: int | None = None,
) -> dict[str, Any]:
    """In the order of `_COLUMNS`."""
    kind, name = routes.split_route(job.route)
    later = job.run_at is not None and job.run_at > tx.now
    return {
        "task": job.task,
        "args": secret_arguments.stored(tx, job, hidden),
        "files": describe_files(job, sent),
        "from_table": job.from_table,
        "target": job.route,
        "route": job.route,
        "lane": job.lane,
        "region": job.region,
        "key": job.key,
        "fingerprint": None if job.key is None else job.fingerprint(sent.digests, tx.cipher),
        "priority": job.priority,
        "workspace": workspace,
        "parent": parent,
        "profile": name if kind == routes.PROFILE else None,
        "account": accounts.get(job.route),
        "due_at": None if later or job.after else tx.now,
        "wake_at": job.run_at if later and not job.after else None,
        "run_at": job.run_at,
        "batch": job.batch,
        "row": job.row,
        "after_batch": job.after_batch,
        "unmet": len(job.after) or None,
        "notation": job.notation,
        # Follow-ups have no ids yet. `dependencies.add` puts those in.
        "refs": job.stored_references(lambda each: each if isinstance(each, int) else None),
    }


def attach_inputs(tx: Tx, added: Iterable[tuple[int, NewJob]], sent: NewJobs) -> None:
    inputs = [(id, sent.stored[path]) for id, job in added for path in each_file(job.files)]
    files.attach_inputs(tx, inputs)


def _statement(tx: Tx) -> Any:
    if tx.postgresql not in _statements:
        _statements[tx.postgresql] = (
            tx.upsert(jobs)
            .from_select([*_COLUMNS, "state", "created_at"], _SOURCE)
            .on_conflict_do_nothing(index_elements=["key"], index_where=jobs.c.key.is_not(None))
            .returning(jobs.c.workspace, jobs.c.id)
        )
    return _statements[tx.postgresql]


def describe_files(job: NewJob, sent: NewJobs) -> str | None:
    if not job.files:
        return None
    return json.dumps(
        {
            name: [sent.stored[path]._asdict() for path in value]
            if isinstance(value, list)
            else sent.stored[value]._asdict()
            for name, value in job.files.items()
        }
    )


def _accounts_by_route(tx: Tx, new: Sequence[NewJob]) -> dict[str, str]:
    """The account behind each profile route and account route that exists."""
    targets = [routes.split_route(route) for route in {job.route for job in new}]
    found = {}
    if names := [name for kind, name in targets if kind == routes.PROFILE]:
        for name, account in tx.direct(_ACCOUNTS, names=sql.pack_each(names)):
            found[routes.route(routes.PROFILE, name)] = account
    if names := [name for kind, name in targets if kind == routes.ACCOUNT]:
        for (account,) in tx.all(_IN_USE, names=sql.pack_each(names)):
            found[routes.route(routes.ACCOUNT, account)] = account
    return found


def check_routes(tx: Tx, new: Sequence[NewJob]) -> dict[str, str]:
    """Refuse a profile or an account that does not exist. Returns each route's account."""
    accounts = _accounts_by_route(tx, new)
    if tx.scope is not None:
        for batch in {name for job in new for name in (job.batch, job.after_batch) if name}:
            batches.refuse_if_foreign(tx, batch)
    for job in new:
        if not scope.has_route(tx, job.route):
            where = job.route.replace(":", " ")
            raise Forbidden(job.complaint(f"With this token, no job can be sent to {where}."))
        if job.route not in accounts:
            kind, name = routes.split_route(job.route)
            if kind != routes.TAG:
                missing = (
                    profile_states.no_profile
                    if kind == routes.PROFILE
                    else profile_states.no_account
                )
                raise placed(job.source, missing(name))
    return accounts


def has_key(tx: Tx, key: str) -> bool:
    return bool(tx.all(_KEYED, keys=sql.pack_each([key])))


def _known_keys(tx: Tx, new: Sequence[NewJob]) -> dict[str, tuple[int, str]]:
    return key_owners(tx, {job.key for job in new if job.key is not None})


def key_owners(tx: Tx, keys: Iterable[str]) -> dict[str, tuple[int, str]]:
    """The job that has each key, and its fingerprint. One that was edited has two in that text."""
    return {
        key: (id, fingerprint)
        for part in sql.pack_in_parts((key,) for key in keys)
        for key, id, fingerprint in tx.all(_KEYED, keys=part)
    }


def _key_taken(job: NewJob, owner: int | None) -> Conflict:
    return Conflict(job.complaint(_taken(job, owner)))


def _taken(job: NewJob, owner: int | None) -> str:
    other = "an earlier job of this batch" if owner is None else f"job {owner}"
    # Under a new key, a correction would leave the old job to be retried and paid for as well.
    correct = "" if owner is None else " To correct that job, edit it."
    return (
        f"The key {quoted(job.key)} belongs to {other}, which has another task, route, "
        f"arguments or files.{correct} Use a new key only for new work."
    )
